//! Which of a user's ratings are known and which are scored, and how they are chosen.

use priorwise_core::{
    Key,
    episodes::Episodes,
    fewshot::{FewShot, Regression},
};
use priorwise_data::movielens::MovieLens;
use priorwise_fewshot::{
    Prediction,
    active::{InformationGain, Quantiles},
    evaluation::{self, PerTask},
    recommend::Users,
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
    /// The same fifth, which no method may ask for.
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

/// The users' first ratings are the known ones. Their order is random.
pub fn at_random(users: &Users, (scored, known): Setting) -> Episodes {
    let (ratings, inputs) = (users.ratings(), users.ratings().inputs());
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
        users: &Users,
        key: Key,
    ) -> anyhow::Result<Vec<(Setting, Episodes)>> {
        let Episodes { support, query: fixed } = at_random(users, (self.scored, Known::Count(0)));
        let pool = match self.scored {
            Scored::HeldOut => at_random(users, (self.scored, Known::Percent(POOL))).support,
            Scored::Remainder => fixed.clone(),
        };
        let (mut state, mut found) = (Episodes { support, query: pool }, Vec::new());
        for (&known, key) in self.rounds.iter().zip(key.indices(0..self.rounds.len())) {
            let sizes = users.ratings().inputs().lengths().zip(state.support.inputs().lengths());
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
    /// Adds the users of `tasks`. Predictions are clipped to the scale of one to five stars.
    pub fn add(
        &mut self,
        learner: &impl FewShot<Prediction = Prediction>,
        tasks: &Episodes,
        key: Key,
    ) -> anyhow::Result<()> {
        let [low, high] = [1.0, 5.0].map(|stars| stars - MovieLens::USUAL_STARS);
        self.0.extend(evaluation::score(learner, tasks, key, |prediction, labels| {
            let means = prediction.mean();
            evaluation::squared_error(
                &means.map_rows(|at| means.row(at)[0].clamp(low, high)),
                labels,
            )
        })?);
        self.1.extend(tasks.query.inputs().lengths());
        Ok(())
    }

    /// The RMSE of `learner` on `tasks` alone.
    pub fn of(
        learner: &impl FewShot<Prediction = Prediction>,
        tasks: &Episodes,
        key: Key,
    ) -> anyhow::Result<f64> {
        let mut errors = Self::default();
        errors.add(learner, tasks, key)?;
        Ok(errors.rmse()?.mean())
    }

    /// Figures whose mean is the RMSE over all ratings.
    pub fn rmse(&self) -> anyhow::Result<PerTask> {
        Ok(self.0.pooled_root(&self.1)?)
    }
}
