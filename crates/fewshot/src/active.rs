//! Active learning: choosing which rows of a pool to have labelled.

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
    let refuse = |cause| Error::Array { array: "candidates", cause };
    candidates.check_tasks(context.inputs().tasks()).map_err(refuse)?;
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
        chosen.extend(tasks.zip(rows?).map(|(task, row)| pool.rows_of(task).start + row));
    }
    let labelled = episodes.query.gather(chosen.iter().map(|&row| [row]));
    let others = |(task, &row): (usize, &usize)| pool.rows_of(task).filter(move |&at| at != row);
    Ok(Episodes {
        support: episodes.support.joined(&labelled).map_err(Error::from)?,
        query: episodes.query.gather(chosen.iter().enumerate().map(others)),
    })
}

fn check_pool(candidates: &Ragged) -> Result<(), Error> {
    let empty = candidates.lengths().position(|rows| rows == 0);
    empty.map_or(Ok(()), |task| Err(Error::EmptyPool { task }))
}
