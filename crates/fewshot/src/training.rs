//! Meta-training: Adam on any method's objective, with early stopping on validation tasks.

use std::sync::Arc;

use priorwise_core::{
    Array, Arrays, Key, Scalars, SettingError, TrainError, Trainer,
    arrays::{MissingArray, find},
    episodes::TaskSource,
    settings::within,
};
use priorwise_models::{Adam, cosine_decay, parameters};
use priorwise_ops::{AdamStep, read};
use serde::{Deserialize, Serialize};

use crate::{Error, Learner, Method};

/// The budget and the optimiser.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Training {
    /// Updates in a whole run.
    pub iterations: usize,
    /// Tasks in an update.
    pub tasks: usize,
    /// Adam's first rate.
    pub learning_rate: f64,
    /// The share of that rate which is left at the end, along a cosine. 1 keeps it constant.
    pub final_rate_share: f64,
    /// A gradient of greater norm is scaled down to this one.
    pub max_norm: f64,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            iterations: 10_000,
            tasks: 25,
            learning_rate: 1e-3,
            final_rate_share: 0.0,
            max_norm: 10.0,
        }
    }
}

impl Training {
    fn check(&self) -> Result<(), SettingError> {
        within("iterations", self.iterations, 1..=1 << 40)?;
        within("tasks", self.tasks, 1..=100_000)?;
        within("learning_rate", self.learning_rate, 0.0..=10.0)?;
        within("final_rate_share", self.final_rate_share, 0.0..=1.0)?;
        within("max_norm", self.max_norm, 1e-9..=f64::INFINITY)
    }

    fn rate(&self, iteration: usize) -> f64 {
        let left = cosine_decay(iteration as f64 / self.iterations as f64);
        self.learning_rate * (self.final_rate_share + (1.0 - self.final_rate_share) * left)
    }
}

/// A learner's error on validation tasks: lower is better.
pub type Criterion<M> = Box<dyn Fn(&Learner<M>) -> Result<f64, Error> + Send + Sync>;

struct EarlyStopping<M> {
    criterion: Criterion<M>,
    every: usize,
    best: Learner<M>,
    best_error: f32,
}

/// The prefix of the best weights so far, and the name of their error, in a checkpoint.
const BEST: &str = "best.";
const BEST_ERROR: &str = "best_error";

/// Trains a [`Method`] on a [`TaskSource`]. Hand it to a training loop, or call [`MetaTrainer::run`].
pub struct MetaTrainer<M> {
    learner: Learner<M>,
    adam: Adam,
    source: Arc<dyn TaskSource>,
    training: Training,
    key: Key,
    stopping: Option<EarlyStopping<M>>,
}

impl<M: Method> MetaTrainer<M> {
    /// Starts from the weights of `method`.
    pub fn new(
        method: M,
        source: Arc<dyn TaskSource>,
        training: Training,
        key: Key,
    ) -> Result<Self, Error> {
        training.check()?;
        let (found, built) = (source.shape(), method.shape());
        if found != built {
            let expected = format!("{built:?}, as the method was built");
            return Err(SettingError::new("task shape", format!("{found:?}"), expected).into());
        }
        let adam = Adam::new(&method);
        Ok(Self { learner: Learner::new(method), adam, source, training, key, stopping: None })
    }

    /// Measures `criterion` at `checks` even intervals, the last at the end, and keeps the best.
    #[must_use]
    pub fn early_stopping(mut self, checks: usize, criterion: Criterion<M>) -> Self {
        let every = self.training.iterations.div_ceil(checks.max(1));
        let best = self.learner.clone();
        self.stopping = Some(EarlyStopping { criterion, every, best, best_error: f32::MAX });
        self
    }

    /// The best learner on the validation tasks or, without any check so far, the latest.
    pub fn learner(&self) -> &Learner<M> {
        let checked = self.stopping.as_ref().filter(|stopping| stopping.best_error < f32::MAX);
        checked.map_or(&self.learner, |stopping| &stopping.best)
    }

    /// The whole run, without checkpoints or progress.
    pub fn run(mut self) -> Result<Learner<M>, TrainError> {
        for iteration in 0..self.training.iterations {
            TrainError::unless_finite(&self.step(iteration)?)?;
        }
        Ok(self.learner().clone())
    }

    /// The validation error, if a check is due after `done` updates and no prediction diverges.
    fn validate(&mut self, done: usize) -> Result<Option<f64>, Error> {
        let last = done == self.training.iterations;
        let due = |stopping: &&mut EarlyStopping<M>| last || done.is_multiple_of(stopping.every);
        let Some(stopping) = self.stopping.as_mut().filter(due) else { return Ok(None) };
        let error = match (stopping.criterion)(&self.learner) {
            Err(Error::Diverged { .. }) => return Ok(None),
            error => error?,
        };
        if (error as f32) < stopping.best_error {
            (stopping.best, stopping.best_error) = (self.learner.clone(), error as f32);
        }
        Ok(error.is_finite().then_some(error))
    }
}

impl<M: Method> Trainer for MetaTrainer<M> {
    fn iterations(&self) -> usize {
        self.training.iterations
    }

    fn step(&mut self, iteration: usize) -> Result<Scalars, TrainError> {
        let refused = |cause: Error| TrainError::Tasks(cause.into());
        let key = self.key.index(iteration as u64);
        let episodes = self.source.episodes(self.training.tasks, key.child("tasks"));
        let (support, query) = self.learner.points(&episodes).map_err(refused)?;

        let mut value = f64::NAN;
        let gradient = parameters::gradient(self.learner.method(), |method| {
            let loss = method.loss(&support, &query, key.child("noise"));
            value = read(loss.clone())[0].into();
            loss
        });
        let (rate, max_norm) = (self.training.rate(iteration), self.training.max_norm);
        let step = AdamStep { rate, number: iteration + 1, max_norm };
        let norm = self.adam.step(self.learner.method_mut(), gradient, step);

        let mut scalars = vec![("loss", value), ("gradient_norm", read(norm)[0].into())];
        scalars.extend(self.validate(iteration + 1).map_err(refused)?.map(|at| ("validation", at)));
        Ok(scalars)
    }

    fn state(&self) -> Arrays {
        let mut arrays = parameters::to_arrays(self.learner.method());
        arrays.extend(self.adam.to_arrays());
        if let Some(EarlyStopping { best, best_error, .. }) = &self.stopping {
            let best = parameters::to_arrays(best.method()).into_iter();
            arrays.extend(best.map(|(path, array)| (format!("{BEST}{path}"), array)));
            arrays.insert(BEST_ERROR.into(), Array { shape: vec![1], values: vec![*best_error] });
        }
        arrays
    }

    fn restore(&mut self, state: &Arrays) -> Result<(), MissingArray> {
        self.learner = Learner::new(parameters::from_arrays(self.learner.method(), state)?);
        self.adam.restore(state)?;
        if let Some(stopping) = &mut self.stopping {
            let own = |(path, array): (&String, &Array)| {
                Some((path.strip_prefix(BEST)?.to_owned(), array.clone()))
            };
            let best = state.iter().filter_map(own).collect();
            stopping.best = Learner::new(parameters::from_arrays(self.learner.method(), &best)?);
            stopping.best_error = find(state, BEST_ERROR, &[1])?.values[0];
        }
        Ok(())
    }
}
