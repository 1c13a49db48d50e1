//! Selection by information gain, bootstrapped from the learner's own predictions (Galashov et al.
//! 2019).
//!
//! ```text
//! gain(i) = Σ_{j ≠ i} H[y_j | C] − E_{ŷ ~ p(y_i | C)} H[y_j | C ∪ {(x_i, ŷ)}]
//! ```
//!
//! C is the context, and j runs over the other rows of the pool.

use std::ops::Range;

use priorwise_core::{
    Key, SettingError,
    episodes::Episodes,
    fewshot::{FewShot, Labelled, Ragged},
    settings::within,
};
use rand::seq::index::sample;
use serde::{Deserialize, Serialize};

use super::{Estimator, check_pool, check_tasks, reveal};
use crate::{Error, evaluation::Failure};

/// The most tasks, rows and input values in one call of the learner, unless one task needs more.
const MOST_TASKS: usize = 128;
const MOST_ROWS: usize = 1 << 13;
const MOST_VALUES: usize = 1 << 20;

/// What a ranking may cost. A task is adapted (`candidates` + 1)·`draws` times, and each time it
/// predicts `targets` rows. A pool that is larger than either limit is sampled at random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InformationGain {
    /// The labels that are imagined for each candidate.
    pub draws: usize,
    /// The most rows of a pool that are tried.
    pub candidates: usize,
    /// The most rows of a pool whose entropy is measured.
    pub targets: usize,
}

impl Default for InformationGain {
    fn default() -> Self {
        Self { draws: 4, candidates: 64, targets: 64 }
    }
}

/// A row of a pool, and what its label would tell of the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gain {
    /// Counted within the task.
    pub row: usize,
    /// The expected fall in the summed entropy of the pool's other rows.
    pub nats: f64,
}

impl InformationGain {
    /// For each task, the candidates that were tried, the most informative first.
    pub fn rank<L: FewShot>(
        &self,
        learner: &L,
        context: &Labelled,
        pool: &Ragged,
        estimator: impl Estimator<L::Prediction>,
        key: Key,
    ) -> Result<Vec<Vec<Gain>>, Failure<L::Error>> {
        check_pool(pool)?;
        self.rank_at_least(&vec![1; pool.tasks()], learner, (context, pool), &estimator, key)
    }

    /// One round of simulated active learning, in which each task's queries are its pool: its best
    /// `counts[task]` rows move, with their labels, to the end of the support set.
    ///
    /// At least that many candidates are tried, and rows of one round may repeat each other's news.
    /// A task whose count is zero is skipped, and its pool may be empty.
    pub fn acquire<L: FewShot>(
        &self,
        learner: &L,
        episodes: &Episodes,
        counts: &[usize],
        estimator: impl Estimator<L::Prediction>,
        key: Key,
    ) -> Result<Episodes, Failure<L::Error>> {
        let (context, pool) = (&episodes.support, episodes.query.inputs());
        let ranked = self.rank_at_least(counts, learner, (context, pool), &estimator, key)?;
        let best = |(gains, &count): (&Vec<Gain>, &usize)| {
            gains[..count].iter().map(|gain| gain.row).collect()
        };
        Ok(reveal(episodes, &ranked.iter().zip(counts).map(best).collect::<Vec<_>>())?)
    }

    fn check(&self, counts: &[usize], pool: &Ragged) -> Result<(), SettingError> {
        within("draws", self.draws, 1..=256)?;
        within("candidates", self.candidates, 1..=usize::MAX)?;
        within("targets", self.targets, 2..=usize::MAX)?;
        within("number of counts", counts.len(), pool.tasks()..=pool.tasks())?;
        let mut pairs = counts.iter().zip(pool.lengths());
        pairs.try_for_each(|(&count, rows)| within("rows to take from a pool", count, 0..=rows))
    }

    fn rank_at_least<L: FewShot>(
        &self,
        counts: &[usize],
        learner: &L,
        (context, pool): (&Labelled, &Ragged),
        estimator: &impl Estimator<L::Prediction>,
        key: Key,
    ) -> Result<Vec<Vec<Gain>>, Failure<L::Error>> {
        check_tasks(context, pool)?;
        self.check(counts, pool).map_err(Error::from)?;
        let mut ranked = Vec::with_capacity(pool.tasks());
        while ranked.len() < pool.tasks() {
            if counts[ranked.len()] == 0 {
                ranked.push(Vec::new());
                continue;
            }
            let tasks = self.batch_from(ranked.len(), counts, (context, pool));
            let (first, key) = (tasks.start, key.index(tasks.start as u64));
            let context = context.gather(tasks.clone().map(|task| context.inputs().rows_of(task)));
            let pool = pool.gather(tasks.clone().map(|task| pool.rows_of(task)));
            let batch = self.rank_batch(&counts[tasks], learner, (&context, &pool), estimator, key);
            ranked.extend(batch.map_err(|cause| Failure::Learner { first, cause })?);
        }
        Ok(ranked)
    }

    /// As many tasks as fit in one call, padded to the longest.
    fn batch_from(
        &self,
        first: usize,
        counts: &[usize],
        (context, pool): (&Labelled, &Ragged),
    ) -> Range<usize> {
        let (most_rows, mut longest) = (MOST_ROWS.min(MOST_VALUES / pool.width().max(1)), 0);
        let fits = |&task: &usize| {
            let (known, open) = (context.inputs().rows_of(task).len(), pool.rows_of(task).len());
            longest = longest.max(known + open);
            longest = longest.max(self.draws * (known + 1 + open.min(self.targets)));
            let tasks = task + 1 - first;
            counts[task] > 0 && tasks * longest <= most_rows && tasks * self.draws <= MOST_TASKS
        };
        first..first + (first..pool.tasks()).take_while(fits).count().max(1)
    }

    /// Each call of the learner tries one candidate of every task, with all its imagined labels.
    /// All calls share their keys and their layout, so the learner's noise cancels between them.
    fn rank_batch<L: FewShot>(
        &self,
        counts: &[usize],
        learner: &L,
        (context, pool): (&Labelled, &Ragged),
        estimator: &impl Estimator<L::Prediction>,
        key: Key,
    ) -> Result<Vec<Vec<Gain>>, L::Error> {
        let predict = |context: &Labelled, queries: &Ragged| {
            let adapted = learner.adapt(context, key.child("adapt"))?;
            learner.predict(&adapted, queries, key.child("predict"))
        };
        let (draws, now) = (self.draws, predict(context, pool)?);
        let imagine = |draw| estimator.labels(&now, draw, draws, key.child("labels"));
        let labels = (1..draws).fold(imagine(0), |labels, draw| {
            labels.joined(&imagine(draw)).expect("the draws have one shape")
        });
        let limit = |task: usize| self.candidates.max(counts[task]);
        let candidates = subsets(pool, limit, key.child("candidates"));
        let targets = subsets(pool, |_| self.targets, key.child("targets"));

        // Each task once for each draw.
        let copies = || (0..pool.tasks()).flat_map(|task| (0..draws).map(move |draw| (task, draw)));
        let at = |task, row| pool.rows_of(task).start + row;
        let known = context.gather(copies().map(|(task, _)| context.inputs().rows_of(task)));
        let queries = pool
            .gather(copies().map(|(task, _)| targets[task].iter().map(move |&row| at(task, row))));
        let entropies = |context: &Labelled| {
            predict(context, &queries).map(|new| estimator.entropies(&new, key.child("entropy")))
        };

        let (before, mut ranked) = (entropies(&known)?, vec![Vec::new(); pool.tasks()]);
        for turn in 0..candidates.iter().map(Vec::len).max().unwrap_or(0) {
            // A task that has run out of candidates keeps its place with its last.
            let tried = |task: usize| candidates[task][turn.min(candidates[task].len() - 1)];
            let label = |(task, draw)| {
                [labels.rows_of(task).start + draw * pool.rows_of(task).len() + tried(task)]
            };
            let inputs = pool.gather(copies().map(|(task, _)| [at(task, tried(task))]));
            let added = Labelled::new(inputs, labels.gather(copies().map(label)));
            let grown = added.and_then(|added| known.joined(&added));
            let after = entropies(&grown.expect("the learner took these widths"))?;
            for task in (0..pool.tasks()).filter(|&task| turn < candidates[task].len()) {
                let rows =
                    (task * draws..(task + 1) * draws).flat_map(|copy| queries.rows_of(copy));
                let others =
                    rows.zip(targets[task].iter().cycle()).filter(|at| *at.1 != tried(task));
                let falls: Vec<_> = others.map(|(row, _)| before[row] - after[row]).collect();
                let mean = falls.iter().sum::<f64>() / falls.len().max(1) as f64;
                let nats = mean * (pool.rows_of(task).len() - 1) as f64;
                ranked[task].push(Gain { row: tried(task), nats });
            }
        }
        // A gain that is not a number comes last.
        let merit = |gain: &Gain| gain.nats.max(f64::MIN);
        ranked.iter_mut().for_each(|gains| gains.sort_by(|a, b| merit(b).total_cmp(&merit(a))));
        Ok(ranked)
    }
}

/// For each task, at most `limit(task)` of its rows, in order and counted within the task.
fn subsets(pool: &Ragged, limit: impl Fn(usize) -> usize, key: Key) -> Vec<Vec<usize>> {
    let mut rng = key.rng();
    let subset = |(task, rows): (usize, usize)| {
        let mut subset = sample(&mut rng, rows, limit(task).min(rows)).into_vec();
        subset.sort_unstable();
        subset
    };
    pool.lengths().enumerate().map(subset).collect()
}
