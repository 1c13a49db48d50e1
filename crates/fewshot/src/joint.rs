//! Joint predictions from any learner, by the chain rule (Bruinsma et al. 2023).
//!
//! ```text
//! p(y₁ … yₙ | context) = ∏ᵢ p(yᵢ | context, (x₁, y₁) … (xᵢ₋₁, yᵢ₋₁))
//! ```
//!
//! Each factor is one marginal prediction, so a learner needs no further training. Queries are taken
//! in their given order. Only an exact Bayesian learner gives the same joint distribution in every
//! order; for others a random order usually serves best.

use std::ops::Range;

use priorwise_core::{
    Key, SettingError,
    fewshot::{FewShot, Labelled, Predictive, Ragged, ShapeError},
    settings::within,
};
use serde::{Deserialize, Serialize};

use crate::{
    Error,
    evaluation::{Failure, PerTask, Tasks},
    points::check,
};

/// How many queries are predicted together, independently of each other, before they join the
/// context. Each block costs one adaptation, and any blocks give a normalised density.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Blocks {
    /// The fewest queries in a block.
    pub size: usize,
    /// A block is at least this share of the queries before it, so that n queries take about
    /// ln n / `growth` blocks. The first queries, which say most about the others, stay apart.
    pub growth: f64,
}

impl Default for Blocks {
    fn default() -> Self {
        Self::SINGLE
    }
}

impl Blocks {
    /// One query at a time: the whole chain rule.
    pub const SINGLE: Self = Self::of(1);

    /// Blocks of `size` queries.
    pub const fn of(size: usize) -> Self {
        Self { size, growth: 0.0 }
    }

    /// Blocks that start from one query and grow.
    pub const fn growing(growth: f64) -> Self {
        Self { size: 1, growth }
    }

    fn check(self) -> Result<(), SettingError> {
        within("size", self.size, 1..=usize::MAX)?;
        within("growth", self.growth, 0.0..=1e6)
    }

    /// The blocks of a task with `queries` queries. Those of a shorter task are these, cut short.
    fn cut(self, queries: usize) -> impl Iterator<Item = Range<usize>> {
        let from = move |start: usize| {
            let size = self.size.max((self.growth * start as f64) as usize);
            (start < queries).then(|| start..start + size.min(queries - start))
        };
        std::iter::successors(from(0), move |block| from(block.end))
    }
}

/// One joint draw of the labels of each task's `queries`, `[task, row, label]`. Repeat a task to
/// have several.
pub fn sample<L: FewShot>(
    learner: &L,
    context: &Labelled,
    queries: &Ragged,
    blocks: Blocks,
    key: Key,
) -> Result<Ragged, Failure<L::Error>> {
    let width = context.labels().width();
    let mut labels = vec![0.0; queries.rows() * width];
    chain(learner, context, queries, blocks, key, |prediction, rows, key| {
        let drawn = prediction.sample(key);
        drawn.check_width(width)?;
        for (at, row) in rows.iter().cloned().flatten().enumerate() {
            labels[row * width..][..width].copy_from_slice(drawn.row(at));
        }
        Ok(drawn)
    })?;
    Ok(queries.with_values(width, labels).map_err(Error::from)?)
}

/// The log density of each label of `query` given the context and the earlier blocks, in row
/// order. A task's terms add up to the joint log density of its labels.
pub fn log_prob<L: FewShot>(
    learner: &L,
    context: &Labelled,
    query: &Labelled,
    blocks: Blocks,
    key: Key,
) -> Result<Vec<f64>, Failure<L::Error>> {
    check("labels", query.labels(), context.labels().width())?;
    let mut terms = vec![0.0; query.labels().rows()];
    chain(learner, context, query.inputs(), blocks, key, |prediction, rows, _| {
        let labels = query.labels().gather(rows.iter().cloned());
        for (row, term) in rows.iter().cloned().flatten().zip(prediction.log_prob(&labels)?) {
            terms[row] = term;
        }
        Ok(labels)
    })?;
    Ok(terms)
}

/// The joint log density of a task's query labels over their number, for each of `tasks`.
pub fn log_likelihood<'a, L: FewShot>(
    learner: &L,
    tasks: impl Into<Tasks<'a>>,
    blocks: Blocks,
    key: Key,
) -> Result<PerTask, Failure<L::Error>> {
    let mut scores = PerTask::default();
    for (Range { start: first, .. }, batch) in tasks.into().batches()? {
        let labels = batch.query.labels();
        if let Some(task) = labels.lengths().position(|rows| rows == 0) {
            return Err(Error::NoQueries { task: first + task }.into());
        }
        let terms =
            log_prob(learner, &batch.support, &batch.query, blocks, key.index(first as u64));
        let terms = terms.map_err(|failure| match failure {
            Failure::Learner { cause, .. } => Failure::Learner { first, cause },
            Failure::Tasks(Error::NotFinite { array, task, row, value }) => {
                Error::NotFinite { array, task: first + task, row, value }.into()
            }
            failure => failure,
        })?;
        scores.extend(PerTask::of_rows(labels, |row| terms[row])?);
    }
    Ok(scores)
}

/// Predicts block after block, and adds each to the context with the labels that `label` gives.
/// That is shown the prediction, and its rows of `queries` for each task that still has some.
fn chain<L: FewShot>(
    learner: &L,
    context: &Labelled,
    queries: &Ragged,
    blocks: Blocks,
    key: Key,
    mut label: impl FnMut(&L::Prediction, &[Range<usize>], Key) -> Result<Ragged, ShapeError>,
) -> Result<(), Failure<L::Error>> {
    blocks.check().map_err(Error::from)?;
    let refuse = |cause| Error::Array { array: "queries", cause };
    queries.check_tasks(context.inputs().tasks()).map_err(refuse)?;
    check("inputs", queries, context.inputs().width())?;

    let (mut seen, mut tasks) = (context.clone(), Vec::from_iter(0..queries.tasks()));
    for block in blocks.cut(queries.lengths().fold(0, usize::max)) {
        let key = key.index(block.start as u64);
        let predict = |seen: &Labelled, inputs: &Ragged| {
            let adapted = learner.adapt(seen, key.child("adapt"))?;
            learner.predict(&adapted, inputs, key.child("predict"))
        };
        let rows_of = |task: usize| {
            let Range { start, end } = queries.rows_of(task);
            end.min(start + block.start)..end.min(start + block.end)
        };

        let unfinished = |at: &usize| !rows_of(tasks[*at]).is_empty();
        let kept: Vec<_> = (0..tasks.len()).filter(unfinished).collect();
        seen = seen.gather(kept.iter().map(|&at| seen.inputs().rows_of(at)));
        tasks = kept.into_iter().map(|at| tasks[at]).collect();

        let rows: Vec<_> = tasks.iter().map(|&task| rows_of(task)).collect();
        let inputs = queries.gather(rows.iter().cloned());
        let prediction = predict(&seen, &inputs).map_err(|cause| {
            // The learner names a task by its place, so ask again with the finished ones in theirs.
            let own =
                |task| tasks.binary_search(&task).map_or(0..0, |at| seen.inputs().rows_of(at));
            let all = 0..queries.tasks();
            let again =
                predict(&seen.gather(all.clone().map(own)), &queries.gather(all.map(rows_of)));
            Failure::Learner { first: 0, cause: again.err().unwrap_or(cause) }
        })?;
        seen = label(&prediction, &rows, key.child("sample"))
            .and_then(|labels| seen.joined(&Labelled::new(inputs, labels)?))
            .map_err(|cause| Error::Array { array: "labels", cause })?;
    }
    Ok(())
}
