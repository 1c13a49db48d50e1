//! Active learning: choosing which rows of a pool to have labelled.
//!
//! [`choose`] and [`acquire`] pick by a row's own entropy, and [`InformationGain`] by what its label
//! would tell of the other rows.

mod estimator;
mod information;

pub use estimator::{Estimator, Quantiles, Sampled};
pub use information::{Gain, InformationGain};
use priorwise_core::{
    Key,
    episodes::Episodes,
    fewshot::{FewShot, Labelled, Predictive, Ragged},
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::{
    Error,
    evaluation::{Failure, Tasks, first_least},
};

/// How the next row is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pick {
    /// The row whose predictive distribution has the highest entropy, the first of equals.
    Entropy,
    /// Any row, with equal chances.
    Random,
}

/// For each task, which of its `candidates` to label next, counted within the task.
pub fn choose<L: FewShot>(
    learner: &L,
    context: &Labelled,
    candidates: &Ragged,
    pick: Pick,
    key: Key,
) -> Result<Vec<usize>, Failure<L::Error>> {
    check_tasks(context, candidates)?;
    check_pool(candidates)?;
    if pick == Pick::Random {
        let mut rng = key.rng();
        return Ok(candidates.lengths().map(|rows| rng.random_range(0..rows)).collect());
    }
    let prediction = (learner.adapt(context, key.child("adapt")))
        .and_then(|adapted| learner.predict(&adapted, candidates, key.child("predict")))
        .map_err(|cause| Failure::Learner { first: 0, cause })?;
    let entropies = prediction.entropy(key.child("entropy"));
    let highest = |task| first_least(candidates.rows_of(task).map(|row| -entropies[row]));
    Ok((0..candidates.tasks()).map(highest).collect())
}

/// One round of simulated active learning, in which each task's queries are its pool: the row that
/// [`choose`] names moves, with its label, from the queries to the end of the support set.
pub fn acquire<L: FewShot>(
    learner: &L,
    episodes: &Episodes,
    pick: Pick,
    key: Key,
) -> Result<Episodes, Failure<L::Error>> {
    let pool = episodes.query.inputs();
    check_pool(pool)?;
    let mut chosen = Vec::new();
    for (tasks, batch) in Tasks::Fixed(episodes).batches()? {
        let key = key.index(tasks.start as u64);
        let rows = match choose(learner, &batch.support, batch.query.inputs(), pick, key) {
            Err(Failure::Learner { cause, .. }) => {
                Err(Failure::Learner { first: tasks.start, cause })
            }
            rows => rows,
        };
        chosen.extend(rows?.into_iter().map(|row| vec![row]));
    }
    Ok(reveal(episodes, &chosen)?)
}

/// Moves each task's `chosen` queries, counted within the task, to the end of its support set.
fn reveal(episodes: &Episodes, chosen: &[Vec<usize>]) -> Result<Episodes, Error> {
    let pool = episodes.query.inputs();
    let through_all = |(task, rows): (usize, &Vec<usize>)| {
        rows.iter().map(|row| pool.rows_of(task).start + row).collect()
    };
    let chosen: Vec<Vec<usize>> = chosen.iter().enumerate().map(through_all).collect();
    let mut is_open = vec![true; pool.rows()];
    chosen.iter().flatten().for_each(|&row| is_open[row] = false);
    let open = (0..pool.tasks()).map(|task| pool.rows_of(task).filter(|&row| is_open[row]));
    Ok(Episodes {
        support: episodes.support.joined(&episodes.query.gather(chosen))?,
        query: episodes.query.gather(open),
    })
}

fn check_tasks(context: &Labelled, candidates: &Ragged) -> Result<(), Error> {
    let refuse = |cause| Error::Array { array: "candidates", cause };
    candidates.check_tasks(context.inputs().tasks()).map_err(refuse)
}

fn check_pool(candidates: &Ragged) -> Result<(), Error> {
    let empty = candidates.lengths().position(|rows| rows == 0);
    empty.map_or(Ok(()), |task| Err(Error::EmptyPool { task }))
}
