//! Which of a user's ratings are known and which are scored, and how they are chosen.

use priorwise_core::{
    Key,
    episodes::Episodes,
    fewshot::{FewShot, Labelled, Regression},
};
use priorwise_data::movielens::MovieLens;
use priorwise_fewshot::{
    Prediction,
    active::{InformationGain, Quantiles},
    evaluation::{self, PerTask},
};
use serde::{Deserialize, Serialize};

/// The percentage of a user's ratings that are not held out.
const POOL: usize = 80;

/// How many of a user's ratings are known.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Known {
    Count(usize),
    Percent(usize),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Scored {
    /// All the ratings that are not known, as in the paper.
    Remainder,
    /// A fifth that is the same for all methods, and that none may ask for.
    HeldOut,
}

pub type Setting = (Scored, Known);

pub fn name((scored, known): Setting) -> String {
    let scored = if scored == Scored::HeldOut { "held-out" } else { "remainder" };
    format!("scored={scored},known={}", known.title())
}

impl Known {
    pub fn title(self) -> String {
        match self {
            Self::Count(count) => count.to_string(),
            Self::Percent(percent) => format!("{percent}%"),
        }
    }

    fn of(self, ratings: usize) -> usize {
        match self {
            Self::Count(count) => count.min(ratings * POOL / 100),
            Self::Percent(percent) => ratings * percent / 100,
        }
    }
}

impl Scored {
    /// The users' ratings in an order for each turn, so that each of `turns` holds out other ones.
    pub fn orders(self, ratings: &Labelled, turns: usize) -> Vec<Labelled> {
        let inputs = ratings.inputs();
        let order = |turn: usize| {
            ratings.gather((0..inputs.tasks()).map(|user| inputs.rows_of(user)).map(|own| {
                let first = own.start + own.len() * turn * (100 - POOL) / 100;
                (first..own.end).chain(own.start..first)
            }))
        };
        (0..if self == Self::HeldOut { turns } else { 1 }).map(order).collect()
    }
}

/// The users' first ratings are the known ones. Their order is random.
pub fn at_random(ratings: &Labelled, (scored, known): Setting) -> Episodes {
    let inputs = ratings.inputs();
    let all = || (0..inputs.tasks()).map(|user| inputs.rows_of(user));
    let unscored = if scored == Scored::HeldOut { Known::Percent(POOL) } else { known };
    Episodes {
        support: ratings.gather(all().map(|own| own.start..own.start + known.of(own.len()))),
        query: ratings.gather(all().map(|own| own.start + unscored.of(own.len())..own.end)),
    }
}

/// A search that starts from no ratings, and adds some in each round.
#[derive(Clone, Serialize, Deserialize)]
pub struct Search {
    pub scored: Scored,
    pub gain: InformationGain,
    /// What is known after each round.
    pub rounds: Vec<Known>,
}

impl Search {
    /// The tasks after each round, when `learner` picks the ratings.
    pub fn run(
        &self,
        learner: &impl FewShot<Prediction = Prediction>,
        ratings: &Labelled,
        key: Key,
    ) -> anyhow::Result<Vec<(Setting, Episodes)>> {
        let Episodes { support, query: fixed } = at_random(ratings, (self.scored, Known::Count(0)));
        let pool = match self.scored {
            Scored::HeldOut => at_random(ratings, (self.scored, Known::Percent(POOL))).support,
            Scored::Remainder => fixed.clone(),
        };
        let (mut state, mut found) = (Episodes { support, query: pool }, Vec::new());
        for (&known, key) in self.rounds.iter().zip(key.indices(0..self.rounds.len())) {
            let sizes = ratings.inputs().lengths().zip(state.support.inputs().lengths());
            let counts: Vec<_> = sizes.map(|(all, have)| known.of(all) - have).collect();
            state = self.gain.acquire(learner, &state, &counts, Quantiles, key)?;
            let query = if self.scored == Scored::HeldOut { &fixed } else { &state.query };
            let tasks = Episodes { support: state.support.clone(), query: query.clone() };
            found.push(((self.scored, known), tasks));
        }
        Ok(found)
    }
}

/// Each user's mean squared error, and the number of ratings that it is over.
#[derive(Clone, Default)]
pub struct Errors(PerTask, Vec<usize>);

impl Errors {
    /// Over the `turns`, which are of the same users and score equally many of their ratings.
    /// Predictions are clipped to the scale of one to five stars.
    pub fn of(
        learner: &impl FewShot<Prediction = Prediction>,
        turns: &[Episodes],
        key: Key,
    ) -> anyhow::Result<Self> {
        let [low, high] = [1.0, 5.0].map(|stars| stars - MovieLens::USUAL_STARS);
        let mut means = vec![0.0; turns[0].tasks()];
        for tasks in turns {
            let PerTask(errors) = evaluation::score(learner, tasks, key, |prediction, labels| {
                let stars = prediction.mean();
                let clipped = stars.map_rows(|row| stars.row(row)[0].clamp(low, high));
                evaluation::squared_error(&clipped, labels)
            })?;
            means
                .iter_mut()
                .zip(errors)
                .for_each(|(mean, error)| *mean += error / turns.len() as f64);
        }
        Ok(Self(PerTask(means), turns[0].query.inputs().lengths().collect()))
    }

    /// Appends further users.
    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
        self.1.extend(more.1);
    }

    /// Figures whose mean is the RMSE over all ratings.
    pub fn rmse(&self) -> anyhow::Result<PerTask> {
        Ok(self.0.pooled_root(&self.1)?)
    }
}
