//! A fitted model of a table: its columns, their encodings and the learned prior.

use priorwise_core::Key;
use priorwise_core::fewshot::{FewShot, Regression};
use priorwise_data::Table;
use priorwise_gp::{FitInfo, HierarchicalGp, MAX_CONTEXT};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::input::{Input, numbers};
use crate::note::{Note, alike};
use crate::tasks::Tasks;
use crate::{Kind, LeftOut, Roles, TableError};

/// A prior over a table's tasks, with all that is needed to apply it to another table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TableModel {
    task: String,
    target: String,
    inputs: Vec<Input>,
    /// No training target was below zero.
    non_negative: bool,
    gp: HierarchicalGp,
}

/// What a fit understood of its table.
#[derive(Debug, Clone, PartialEq)]
pub struct FitReport {
    /// Tasks with at least one target.
    pub tasks: usize,
    /// Rows with a target.
    pub rows: usize,
    /// Rows skipped for want of one.
    pub skipped: usize,
    /// Each feature's name, its kind and, for text, its number of levels.
    pub features: Vec<(String, Kind, usize)>,
    /// Columns that did not become features, and why.
    pub left_out: Vec<(String, LeftOut)>,
    /// What the user should check.
    pub notes: Vec<Note>,
    /// The learner's diagnostics.
    pub info: FitInfo,
}

/// The predictive distribution of one row's target, noise included.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Prediction {
    /// The row of the table, counted from zero below the header.
    pub row: usize,
    /// The mean.
    pub mean: f64,
    /// The standard deviation.
    pub sd: f64,
    /// The median.
    pub median: f64,
    /// The lower end of the 90% interval.
    pub q05: f64,
    /// Its upper end.
    pub q95: f64,
    /// The rows of the same task that have a target.
    pub n_context: usize,
}

/// The predictions for a table.
#[derive(Debug, Clone, PartialEq)]
pub struct Predictions {
    /// One for each row without a target, in the table's order.
    pub rows: Vec<Prediction>,
    /// What the user should check.
    pub notes: Vec<Note>,
}

impl Prediction {
    /// `[mean, sd, median, q05, q95]`.
    pub fn summaries(&self) -> [f64; 5] {
        [self.mean, self.sd, self.median, self.q05, self.q95]
    }
}

impl TableModel {
    /// Learns a hierarchical GP from the rows that have a target.
    pub fn fit(table: &Table, roles: &Roles, key: Key) -> Result<(Self, FitReport), TableError> {
        let (ids, target) = (table.column(&roles.task)?, table.column(&roles.target)?);
        let all = Tasks::group(ids)?;
        all.refuse_total(ids)?;
        let selection = roles.select(table, &all)?;
        let targets = numbers(target)?;
        let mut training = all.filter(|row| !targets[row].is_nan());
        training.rows.retain(|rows| !rows.is_empty());
        let (task, target, tasks) = (ids.name().into(), target.name().into(), training.rows.len());
        if tasks < 2 {
            return Err(TableError::TooFewTasks {
                file: table.file().into(),
                task,
                target,
                found: tasks,
            });
        }

        let (mut inputs, mut columns) = (vec![], vec![]);
        let mut notes = Vec::from_iter(alike(ids));
        for (column, kind) in selection.features {
            notes.extend((kind == Kind::Text).then(|| alike(column)).flatten());
            let (input, encoded) = Input::fit(column, kind, &training, &targets)?;
            inputs.push(input);
            columns.extend(encoded);
        }
        let data = training.labelled(&columns, &targets)?;
        drop(columns);
        let kinds: Vec<_> = inputs.iter().flat_map(Input::kinds).copied().collect();
        let (gp, info) = HierarchicalGp::fit(&data, &kinds, key)?;

        let describe = |input: &Input| (input.name.clone(), input.kind, input.levels.len());
        let rows = data.labels().rows();
        let report = FitReport {
            tasks,
            rows,
            skipped: table.rows() - rows,
            features: inputs.iter().map(describe).collect(),
            left_out: selection.left_out,
            notes,
            info,
        };
        let non_negative = data.labels().values().iter().all(|&y| y >= 0.0);
        Ok((Self { task, target, inputs, non_negative, gp }, report))
    }

    /// Predicts each row that has no target, from the rows of its task that have one.
    ///
    /// Where neither training nor the task's context has a negative target, the mean and the
    /// quantiles are cut off at zero.
    pub fn predict(&self, table: &Table, key: Key) -> Result<Predictions, TableError> {
        let (ids, target) = (table.column(&self.task)?, table.column(&self.target)?);
        let targets = numbers(target)?;
        let (mut columns, mut notes) = (vec![], Vec::from_iter(alike(ids)));
        for input in &self.inputs {
            let column = table.column(&input.name)?;
            columns.extend(input.encode(column)?);
            notes.extend(input.unseen(column));
        }

        let mut tasks = Tasks::group(ids)?.rows;
        tasks.retain(|rows| rows.iter().any(|&row| targets[row].is_nan()));
        notes.extend(tasks.is_empty().then(|| Note::NothingToPredict(self.target.clone())));
        let context_rows =
            |rows: &[usize]| rows.iter().filter(|&&row| !targets[row].is_nan()).count();
        if let Some(rows) = tasks.iter().find(|rows| context_rows(rows) > MAX_CONTEXT) {
            return Err(TableError::ContextTooLong(ids.place(rows[0])));
        }
        // A task at a time, so that memory holds only the posteriors in use.
        let answers = tasks.into_par_iter().enumerate().map(|(index, rows)| {
            self.predict_task(
                &Tasks { rows: vec![rows] },
                &columns,
                &targets,
                key.index(index as u64),
            )
        });
        let mut rows = answers.collect::<Result<Vec<_>, _>>()?.concat();
        rows.sort_unstable_by_key(|prediction| prediction.row);
        match rows.iter().find(|row| row.summaries().iter().any(|value| !value.is_finite())) {
            Some(bad) => Err(TableError::NotFinite(target.place(bad.row))),
            None => Ok(Predictions { rows, notes }),
        }
    }

    fn predict_task(
        &self,
        task: &Tasks,
        columns: &[Vec<f64>],
        targets: &[f64],
        key: Key,
    ) -> Result<Vec<Prediction>, TableError> {
        let context = task.filter(|row| !targets[row].is_nan()).labelled(columns, targets)?;
        let queries = task.filter(|row| targets[row].is_nan());
        let adapted = self.gp.adapt(&context, key.child("adapt"))?;
        let predicted =
            self.gp.predict(&adapted, &queries.gather(columns)?, key.child("predict"))?;
        let (mean, sd) = (predicted.mean(), predicted.sd());
        let quantiles = [0.5, 0.05, 0.95].map(|probability| predicted.quantile(probability));
        let known = context.labels().values();
        let non_negative = self.non_negative && known.iter().all(|&y| y >= 0.0);
        let cut = |value: f64| {
            if non_negative && value < 0.0 { 0.0 } else { value }
        };
        let summarise = |(at, row): (usize, usize)| {
            let [median, q05, q95] = quantiles.each_ref().map(|values| cut(values.values()[at]));
            Prediction {
                row,
                mean: cut(mean.values()[at]),
                sd: sd.values()[at],
                median,
                q05,
                q95,
                n_context: known.len(),
            }
        };
        Ok(queries.all_rows().enumerate().map(summarise).collect())
    }
}
