//! What the few-shot experiments share: keys, training, tuning, tables and plots.

use std::{cell::OnceCell, sync::Arc};

use anyhow::anyhow;
use priorwise_core::{
    Key, TrainError,
    episodes::Episodes,
    fewshot::{FewShot, Labelled, Ragged},
};
use priorwise_fewshot::{
    Criterion, Error, Learner, MetaTrainer, Method, Prediction,
    evaluation::{self, Failure, PerTask},
};
use priorwise_run::{
    RunError,
    report::{Chart, Point, Table},
};

use super::{
    Row,
    cell::{Finished, Measured},
    workplace::Bench,
};

/// The name of an experiment's sole or main setting.
pub const DEFAULT: &str = "default";

/// The streams of one family of tasks. All methods use the same, and so meet the same tasks.
#[derive(Clone, Copy)]
pub struct Keys {
    /// For initial weights.
    pub weights: Key,
    /// For training tasks.
    pub training: Key,
    /// For the tasks that tune and stop training.
    pub validation: Key,
    /// For the tasks that are reported.
    pub test: Key,
    /// For a learner's own draws when it adapts and predicts.
    pub sampling: Key,
}

impl Keys {
    pub fn new(seed: u64, family: &str) -> Self {
        let [weights, training, validation, test, sampling] =
            ["weights", "training", "validation", "test", "sampling"]
                .map(|name| Key::new(seed).child(family).child(name));
        Self { weights, training, validation, test, sampling }
    }
}

/// What `cell` holds, which the first caller makes.
pub fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<&T> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}

/// [`Bench::train`], which returns the trained learner.
pub fn train<M: Method>(
    bench: &Bench,
    name: &str,
    mut trainer: MetaTrainer<M>,
) -> anyhow::Result<Learner<M>> {
    bench.train(name, &mut trainer)?;
    Ok(trainer.learner().clone())
}

/// Stops early by the mean of `metric`, such as [`evaluation::nll`], on the `validation` tasks.
pub fn criterion<M: Method>(
    metric: fn(&Prediction, &Ragged) -> Result<PerTask, Error>,
    validation: Arc<Episodes>,
    key: Key,
) -> Criterion<M> {
    Box::new(move |learner| Ok(evaluation::score(learner, &*validation, key, metric)?.mean()))
}

/// The candidate with the lowest validation error, and what `fit` made of it. One that diverges
/// loses. `fit` also gets a name for the candidate's training, and returns its error last.
pub fn tune<C, T>(
    candidates: impl IntoIterator<Item = C>,
    mut fit: impl FnMut(&C, &str) -> anyhow::Result<(T, f64)>,
) -> anyhow::Result<(C, T)> {
    let mut least = f64::INFINITY;
    let mut best = Err(anyhow!("no candidate has a finite validation error"));
    for (index, candidate) in candidates.into_iter().enumerate() {
        match fit(&candidate, &format!("candidate-{index}")) {
            Ok((fitted, error)) if error < least => {
                (best, least) = (Ok((candidate, fitted)), error)
            }
            Ok(_) => {}
            Err(error) if diverged(&error) => best = best.or(Err(error)),
            Err(error) => return Err(error),
        }
    }
    best
}

pub fn diverged(error: &anyhow::Error) -> bool {
    let stopped = error.downcast_ref();
    matches!(stopped, Some(RunError::Stopped { cause: TrainError::NonFinite { .. }, .. }))
        || matches!(error.downcast_ref(), Some(Error::Diverged { .. }))
        || matches!(
            error.downcast_ref(),
            Some(Failure::Learner { cause: Error::Diverged { .. }, .. })
        )
}

/// A column's title, setting and metric.
pub type Column<'a> = (&'a str, &'a str, &'a str);

/// A line for each method and a column for each of `columns`, less those without any result.
///
/// `published` lists methods with a figure for each column, or "". They stand in parentheses.
pub fn table(rows: &[Row], columns: &[Column], published: &[(&str, &[&str])]) -> Table {
    table_showing(rows, columns, published, |row| row.score.to_string())
}

/// [`table`], in which `show` writes our figures.
pub fn table_showing(
    rows: &[Row],
    columns: &[Column],
    published: &[(&str, &[&str])],
    show: fn(&Row) -> String,
) -> Table {
    let is_in =
        |row: &Row, &(_, setting, metric): &Column| row.setting == setting && row.metric == metric;
    let filled = |(_, column): &(usize, &Column)| rows.iter().any(|row| is_in(row, column));
    let shown: Vec<_> = columns.iter().enumerate().filter(filled).collect();
    let mut table = Table { header: vec!["method".into()], rows: Vec::new() };
    table.header.extend(shown.iter().map(|(_, (title, ..))| title.to_string()));
    for Row { method, .. } in rows.iter().filter(|row| columns.iter().any(|at| is_in(row, at))) {
        let entry = |&(at, column): &(usize, &Column)| {
            let ours = rows.iter().find(|row| row.method == *method && is_in(row, column));
            let ours = ours.map_or("–".into(), show);
            let theirs = published.iter().find(|(name, _)| name == method);
            match theirs.and_then(|(_, figures)| figures.get(at)) {
                Some(figure) if !figure.is_empty() => format!("{ours} ({figure})"),
                _ => ours,
            }
        };
        if table.rows.iter().all(|line| line[0] != *method) {
            table.rows.push([method.clone()].into_iter().chain(shown.iter().map(entry)).collect());
        }
    }
    table
}

/// `count` evenly spaced values from `low` to `high`.
pub fn ticks(low: f64, high: f64, count: usize) -> Vec<f64> {
    (0..count).map(|at| low + (high - low) * at as f64 / (count - 1) as f64).collect()
}

/// The first input and the first label of each of a task's rows.
pub fn points(rows: &Labelled, task: usize) -> Vec<Point> {
    let point = |row| (rows.inputs().row(row)[0], rows.labels().row(row)[0]);
    rows.inputs().rows_of(task).map(point).collect()
}

/// Adapts to one task of `support`, and predicts the row-major `inputs`.
pub fn predict_one<L: FewShot>(
    learner: &L,
    support: &Labelled,
    task: usize,
    inputs: Vec<f64>,
    key: Key,
) -> anyhow::Result<L::Prediction> {
    let (width, key) = (support.inputs().width(), key.index(task as u64));
    let adapted = learner.adapt(&support.gather([support.inputs().rows_of(task)]), key)?;
    let queries = Ragged::new(width, [inputs.len() / width], inputs)?;
    Ok(learner.predict(&adapted, &queries, key.child("predict"))?)
}

/// Up to 20 of a learner's functions on x in [−5, 5], with the truth and a task's support points.
pub fn sampled_functions(
    title: impl Into<String>,
    learner: &impl FewShot<Prediction = Prediction>,
    (support, task): (&Labelled, usize),
    truth: impl Fn(f64) -> f64,
    key: Key,
) -> anyhow::Result<Chart> {
    let grid = ticks(-5.0, 5.0, 61);
    let functions = predict_one(learner, support, task, grid.clone(), key)?.functions();
    let line = |values: &Ragged| grid.iter().copied().zip(values.values().to_vec()).collect();
    let chart = Chart::new(title, "x", "y").small().x_range(-5.0, 5.0);
    Ok((chart.samples(functions.iter().take(20).map(line)))
        .reference("", grid.iter().map(|&x| (x, truth(x))))
        .points("", points(support, task)))
}

/// Adds to `chart` a line for each method that kept a curve called `curve`.
pub fn compare(chart: Chart, finished: &[Finished], curve: &str) -> Chart {
    let curves = finished.iter().filter_map(|cell| Some((&cell.method, cell.curves.get(curve)?)));
    curves.fold(chart, |chart, (method, points)| chart.line(method, points.clone()))
}

impl Measured {
    /// Reports `nll`, `mse` and `coverage90`.
    pub fn regression(
        &mut self,
        setting: &str,
        scores: &evaluation::RegressionScores,
    ) -> &mut Self {
        self.score(setting, "nll", scores.nll.summary())
            .score(setting, "mse", scores.mse.summary())
            .score(setting, "coverage90", scores.coverage90.summary())
    }

    /// Reports `accuracy`, `nll`, `ece` and `mce`, and keeps the curve for [`reliability`].
    pub fn classification(
        &mut self,
        setting: &str,
        scores: &evaluation::ClassificationScores,
    ) -> &mut Self {
        let calibration = &scores.calibration;
        self.score(setting, "accuracy", scores.accuracy.summary())
            .score(setting, "nll", scores.nll.summary())
            .score(setting, "ece", calibration.ece)
            .score(setting, "mce", calibration.mce)
            .curve(&format!("reliability {setting}"), calibration.diagram.clone())
    }
}

/// The reliability diagram of each method that reported [`Measured::classification`] in `setting`.
pub fn reliability(title: &str, finished: &[Finished], setting: &str) -> Chart {
    compare(Chart::reliability(title), finished, &format!("reliability {setting}"))
}
