//! Models of what an action does.

use std::collections::HashMap;

use priorwise_core::{
    Key, SettingError, Spec, TaskFamily,
    agent::agent_keys,
    family::task_of,
    fewshot::{FewShot, Regression},
    settings::within,
};
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::{ControlError, Encoding, Transition};

/// What a [`Planner`](super::Planner) plans in.
pub trait Dynamics: Send + Sync {
    /// What it makes of one trial so far.
    type Belief: Send;

    /// The environment that it models.
    fn spec(&self) -> &Spec;

    /// How many paths it imagines for each plan. Their rows follow each other.
    fn paths(&self) -> usize {
        1
    }

    /// Takes in all that was `seen` in the trial whose agent has the stream `trial`.
    fn condition(&self, seen: &[Transition], trial: Key) -> Result<Self::Belief, ControlError>;

    /// Moves each of the row-major `states` on by its row of `actions`.
    fn advance(
        &self,
        belief: &Self::Belief,
        states: &mut [f64],
        actions: &[f64],
        key: Key,
    ) -> Result<(), ControlError>;
}

/// How a learner serves as a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LearnedSettings {
    /// The context is the latest transitions, up to this many. With 0 the model never adapts.
    pub memory: usize,
    /// Paths that are drawn for each plan, from Gaussians with the moments of each prediction.
    /// With 0, one path follows the means.
    pub particles: usize,
}

impl Default for LearnedSettings {
    fn default() -> Self {
        Self { memory: 1_000, particles: 0 }
    }
}

/// Any few-shot regression learner, whose context is the trial's transitions.
#[derive(Clone, Debug)]
pub struct Learned<L> {
    learner: L,
    encoding: Encoding,
    settings: LearnedSettings,
}

impl<L> Learned<L> {
    /// `learner` must suit [`Encoding::shape`].
    pub fn new(
        learner: L,
        encoding: Encoding,
        settings: LearnedSettings,
    ) -> Result<Self, SettingError> {
        within("particles", settings.particles, 0..=1_000)?;
        Ok(Self { learner, encoding, settings })
    }
}

fn refused(cause: impl std::error::Error + Send + Sync + 'static) -> ControlError {
    ControlError::Learner(cause.into())
}

impl<L> Dynamics for Learned<L>
where
    L: FewShot<Adapted: Send, Prediction: Regression> + Send + Sync,
{
    type Belief = L::Adapted;

    fn spec(&self) -> &Spec {
        self.encoding.spec()
    }

    fn paths(&self) -> usize {
        self.settings.particles.max(1)
    }

    fn condition(&self, seen: &[Transition], trial: Key) -> Result<L::Adapted, ControlError> {
        let latest = &seen[seen.len().saturating_sub(self.settings.memory)..];
        let key = trial.child("belief").index(seen.len() as u64);
        self.learner.adapt(&self.encoding.rows(&[latest])?, key).map_err(refused)
    }

    fn advance(
        &self,
        belief: &L::Adapted,
        states: &mut [f64],
        actions: &[f64],
        key: Key,
    ) -> Result<(), ControlError> {
        let queries = self.encoding.queries(states, actions)?;
        let prediction = self.learner.predict(belief, &queries, key).map_err(refused)?;
        let means = prediction.mean();
        means.check_width(self.spec().observation.width())?;
        if self.settings.particles == 0 {
            self.encoding.apply(states, means.values().iter().copied());
            return Ok(());
        }
        // All plans meet the same noise. Otherwise the search would pick the luckiest.
        let draws = key.child("noise").rng().sample_iter(StandardNormal);
        let noise: Vec<f64> = draws.take(self.settings.particles * means.width()).collect();
        let sds = prediction.sd();
        let terms = means.values().iter().zip(sds.values()).zip(noise.iter().cycle());
        self.encoding.apply(states, terms.map(|((mean, sd), noise)| mean + sd * noise));
        Ok(())
    }
}

/// The true dynamics of some trials: an oracle, which reads their hidden tasks.
#[derive(Clone, Debug)]
pub struct Known<T> {
    spec: Spec,
    /// Each trial's task, by its agent's stream.
    tasks: HashMap<Key, T>,
    step: fn(&T, &mut [f64], &[f64]),
}

impl<T> Known<T> {
    /// For the trials that `keys` start. `step` moves one state on by one action, in a task.
    pub fn new<F: TaskFamily<Task = T>>(
        family: &F,
        keys: &[Key],
        step: fn(&T, &mut [f64], &[f64]),
    ) -> Self {
        let tasks = keys.iter().map(|&key| task_of(family, key));
        Self { spec: family.spec(), tasks: agent_keys(keys).into_iter().zip(tasks).collect(), step }
    }
}

impl<T: Clone + Send + Sync> Dynamics for Known<T> {
    type Belief = T;

    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn condition(&self, _: &[Transition], trial: Key) -> Result<T, ControlError> {
        self.tasks.get(&trial).cloned().ok_or(ControlError::UnknownTrial)
    }

    fn advance(
        &self,
        task: &T,
        states: &mut [f64],
        actions: &[f64],
        _: Key,
    ) -> Result<(), ControlError> {
        let states = states.chunks_exact_mut(self.spec.observation.width());
        for (state, action) in states.zip(actions.chunks_exact(self.spec.action.width())) {
            (self.step)(task, state, action);
        }
        Ok(())
    }
}
