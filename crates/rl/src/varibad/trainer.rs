//! VariBAD's training: PPO on fresh trials, then the belief model on recent ones, in turn.

use std::sync::Arc;

use priorwise_core::{
    Arrays, Environment, Key, Rows, Scalars, SettingError, Spec, Trace, TrainError, Trainer,
    arrays::MissingArray, settings::within,
};
use priorwise_models::cosine_decay;
use serde::{Deserialize, Serialize};

use super::{Varibad, buffer::Buffer, history::join};
use crate::{
    SetupError,
    belief::{BeliefModel, BeliefReport, BeliefTrainer},
    policy::Policy,
    ppo::{Ppo, PpoSettings},
};

/// The trials from which each iteration updates the scale of the policy's inputs, and their weight.
const SCALE_TRIALS: usize = 4;
const SCALE_SHARE: f32 = 0.02;

/// How a [`VaribadTrainer`] trains the belief model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BeliefSchedule {
    /// The steps of the latest trials that are kept to learn from.
    pub buffer: usize,
    /// The trials in one update.
    pub belief_trials: usize,
    /// The updates after each iteration of PPO.
    pub belief_updates: usize,
    /// Adam's first rate. It falls to zero on a cosine.
    pub belief_rate: f64,
    /// The share of the run in which it does so. After that the policy has steady inputs.
    pub belief_share: f64,
}

impl Default for BeliefSchedule {
    fn default() -> Self {
        Self {
            buffer: 100_000,
            belief_trials: 16,
            belief_updates: 3,
            belief_rate: 5e-3,
            belief_share: 0.6,
        }
    }
}

impl BeliefSchedule {
    fn check(&self, spec: &Spec) -> Result<(), SettingError> {
        // The buffer is written with every checkpoint: at most 1 GB.
        within("buffer", self.buffer, 1..=250_000_000 / Buffer::step_width(spec))?;
        within("belief_trials", self.belief_trials, 1..=100_000)?;
        within("belief_updates", self.belief_updates, 1..=10_000)?;
        within("belief_rate", self.belief_rate, 0.0..=10.0)?;
        within("belief_share", self.belief_share, 0.0..=1.0)
    }
}

/// Meta-trains a [`Varibad`] agent on an environment's tasks.
pub struct VaribadTrainer {
    ppo: Ppo<Varibad>,
    belief: BeliefTrainer,
    buffer: Buffer,
    schedule: BeliefSchedule,
    key: Key,
}

impl VaribadTrainer {
    /// Prepares to train `policy` and its belief model, drawing tasks, actions and batches from `key`.
    pub fn new(
        environment: Arc<dyn Environment>,
        policy: Varibad,
        settings: PpoSettings,
        schedule: BeliefSchedule,
        key: Key,
    ) -> Result<Self, SetupError> {
        schedule.check(policy.spec())?;
        Ok(Self {
            belief: BeliefTrainer::new(policy.belief_model().clone()),
            buffer: Buffer::new(policy.spec(), schedule.buffer),
            ppo: Ppo::new(environment, policy, settings, key.child("policy"))?,
            schedule,
            key: key.child("belief"),
        })
    }

    /// The agent as trained so far.
    pub fn policy(&self) -> &Varibad {
        self.ppo.policy()
    }

    /// How many of the first iterations train the belief model.
    fn belief_iterations(&self) -> usize {
        (self.schedule.belief_share * self.iterations() as f64).ceil() as usize
    }

    /// Updates the model from the buffer and hands it to the policy. Reports the last update.
    fn learn_belief(&mut self, iteration: usize) -> Result<BeliefReport, TrainError> {
        let BeliefSchedule { belief_trials, belief_updates, belief_rate, .. } = self.schedule;
        let rate = belief_rate * cosine_decay(iteration as f64 / self.belief_iterations() as f64);
        let mut report = BeliefReport::default();
        for number in iteration * belief_updates..(iteration + 1) * belief_updates {
            let key = self.key.index(number as u64);
            let batch = self.buffer.sample(belief_trials, key.child("batch"));
            report = self.belief.update(&batch, number, rate, key.child("elbo"))?;
        }
        let key = self.key.child("scale").index(iteration as u64);
        let inputs = inputs_in(self.belief.model(), &self.buffer.sample(SCALE_TRIALS, key))?;
        let policy = self.ppo.policy_mut();
        policy.belief = Arc::new(self.belief.model().clone());
        policy.scale.follow(&inputs, SCALE_SHARE.max(1.0 / (iteration + 1) as f32));
        Ok(report)
    }
}

/// The observation and the belief at each step of `traces`.
fn inputs_in(model: &BeliefModel, traces: &[&Trace]) -> Result<Rows, TrainError> {
    let (spec, steps) = (model.spec(), traces.iter().map(|trace| trace.len()).sum());
    let (mut inputs, mut row) =
        (Rows::zeros(steps, spec.observation.encoded_width() + model.width()), 0);
    for (trace, beliefs) in traces.iter().zip(model.beliefs(traces)?) {
        for step in 0..trace.len() {
            join(spec, trace.observations.row(step), beliefs.row(step), inputs.row_mut(row));
            row += 1;
        }
    }
    Ok(inputs)
}

impl Trainer for VaribadTrainer {
    fn iterations(&self) -> usize {
        self.ppo.iterations()
    }

    fn step(&mut self, iteration: usize) -> Result<Scalars, TrainError> {
        if iteration >= self.belief_iterations() {
            return self.ppo.step(iteration);
        }
        let (played, traces) = self.ppo.iterate_recording(iteration)?;
        self.buffer.extend(traces);
        let believed = self.learn_belief(iteration)?;
        if iteration + 1 == self.belief_iterations() {
            self.buffer.clear();
        }
        Ok([played.scalars(), believed.scalars()].concat())
    }

    fn state(&self) -> Arrays {
        let rest = [self.policy().scale.to_array(), self.buffer.to_array()];
        self.ppo.state().into_iter().chain(self.belief.state()).chain(rest).collect()
    }

    fn restore(&mut self, state: &Arrays) -> Result<(), MissingArray> {
        *self.ppo.policy_mut() = self.policy().restored(state)?;
        self.ppo.restore(state)?;
        self.belief.restore(state)?;
        self.buffer.restore(state)
    }
}
