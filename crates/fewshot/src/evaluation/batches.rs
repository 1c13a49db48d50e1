//! Going through many tasks a few at a time, so that memory does not grow with their number.

use std::ops::Range;

use priorwise_core::{
    Key,
    episodes::{Episodes, TaskSource},
    fewshot::FewShot,
    settings::within,
};

use crate::Error;

/// Why an evaluation failed. `E` is the learner's error.
#[derive(Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Failure<E> {
    #[error("{cause} (in the batch whose task 0 is task {first})")]
    Learner { first: usize, cause: E },
    #[error(transparent)]
    Tasks(#[from] Error),
}

impl From<Failure<Error>> for Error {
    fn from(failure: Failure<Error>) -> Self {
        let (Failure::Learner { cause, .. } | Failure::Tasks(cause)) = failure;
        cause
    }
}

/// The tasks of an evaluation. Every learner meets the same ones, in the same batches.
#[derive(Clone, Copy)]
pub enum Tasks<'a> {
    /// These tasks. A `&Episodes` converts into this.
    Fixed(&'a Episodes),
    /// This many tasks from a source, which are never all in memory.
    Drawn(&'a dyn TaskSource, usize, Key),
}

impl<'a> From<&'a Episodes> for Tasks<'a> {
    fn from(episodes: &'a Episodes) -> Self {
        Self::Fixed(episodes)
    }
}

/// How many tasks like those of `example` make a batch.
fn batch_size(example: &Episodes) -> usize {
    // Sampled weights grow with the tasks, and activations with the rows and their width.
    const TASKS: usize = 32;
    const ROWS: usize = 1 << 12;
    const VALUES: usize = 1 << 19;
    let (support, query) = (example.support.inputs(), example.query.inputs());
    let rows = support.lengths().zip(query.lengths()).fold(1, |most, (a, b)| most.max(a + b));
    (ROWS / rows).min(VALUES / (rows * query.width().max(1))).clamp(1, TASKS)
}

impl<'a> Tasks<'a> {
    /// Each batch, with the numbers of its tasks.
    pub fn batches(self) -> Result<impl Iterator<Item = (Range<usize>, Episodes)> + 'a, Error> {
        let (count, size) = match self {
            Self::Fixed(all) => {
                let refuse = |cause| Error::Array { array: "queries", cause };
                all.query.inputs().check_tasks(all.tasks()).map_err(refuse)?;
                (all.tasks(), batch_size(all))
            }
            Self::Drawn(source, count, key) => (count, batch_size(&source.episodes(1, key))),
        };
        within("tasks", count, 1..=1 << 30)?;
        Ok((0..count).step_by(size).map(move |first| {
            let tasks = first..count.min(first + size);
            let episodes = match self {
                Self::Fixed(all) => all.select(&tasks.clone().collect::<Vec<_>>()),
                Self::Drawn(source, _, key) => {
                    source.episodes(tasks.len(), key.index(first as u64))
                }
            };
            (tasks, episodes)
        }))
    }
}

/// Adapts to each batch's support sets, and shows `visit` the prediction of its queries.
pub fn each_batch<'a, L: FewShot>(
    learner: &L,
    tasks: impl Into<Tasks<'a>>,
    key: Key,
    mut visit: impl FnMut(&L::Prediction, &Episodes) -> Result<(), Error>,
) -> Result<(), Failure<L::Error>> {
    for (Range { start: first, .. }, episodes) in tasks.into().batches()? {
        let (key, queries) = (key.index(first as u64), episodes.query.inputs());
        if let Some(task) = queries.lengths().position(|rows| rows == 0) {
            return Err(Error::NoQueries { task: first + task }.into());
        }
        let prediction = (learner.adapt(&episodes.support, key.child("adapt")))
            .and_then(|adapted| learner.predict(&adapted, queries, key.child("predict")))
            .map_err(|cause| Failure::Learner { first, cause })?;
        visit(&prediction, &episodes)?;
    }
    Ok(())
}
