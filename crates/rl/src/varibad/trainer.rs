//! VariBAD's training: PPO on fresh trials, then the belief model on recent ones, in turn.

use std::sync::Arc;

use priorwise_core::{
    Arrays, Environment, Key, Scalars, SettingError, Spec, TrainError, Trainer,
    arrays::MissingArray, settings::within,
};
use priorwise_models::cosine_decay;
use serde::{Deserialize, Serialize};

use super::{Varibad, buffer::Buffer};
use crate::{
    SetupError,
    belief::{BeliefReport, BeliefTrainer},
    policy::Policy,
    ppo::{Ppo, PpoSettings},
};

/// The trials from which each iteration updates the whitening of beliefs, and their weight.
const WHITENING_TRIALS: usize = 8;
const WHITENING_SHARE: f64 = 0.05;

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

    /// Updates the model from the buffer, and reports the last update.
    fn learn_belief(&mut self, iteration: usize) -> Result<BeliefReport, TrainError> {
        let BeliefSchedule { belief_trials, belief_updates, belief_rate, .. } = self.schedule;
        let rate = belief_rate * cosine_decay(iteration as f64 / self.belief_iterations() as f64);
        let mut report = BeliefReport::default();
        for number in iteration * belief_updates..(iteration + 1) * belief_updates {
            let key = self.key.index(number as u64);
            let batch = self.buffer.sample(belief_trials, key.child("batch"));
            report = self.belief.update(&batch, number, rate, key.child("elbo"))?;
        }
        self.hand_over(iteration)?;
        Ok(report)
    }

    /// Gives the policy the latest model, and a whitening that keeps up with it.
    fn hand_over(&mut self, iteration: usize) -> Result<(), TrainError> {
        let (model, key) =
            (self.belief.model(), self.key.child("whitening").index(iteration as u64));
        let beliefs = model.beliefs(&self.buffer.sample(WHITENING_TRIALS, key))?;
        let rows: Vec<_> =
            beliefs.iter().flat_map(|rows| rows.values().chunks(rows.width())).collect();
        let (senses, share) = (&mut self.ppo.policy_mut().senses, 1.0 / (iteration + 1) as f64);
        let whitening = senses.whitening.following(&rows, share.max(WHITENING_SHARE));
        senses.whitening = Arc::new(whitening.ok_or(TrainError::NonFinite { term: "belief" })?);
        senses.model = Arc::new(model.clone());
        Ok(())
    }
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
        let rest = [self.policy().senses.whitening.to_array(), self.buffer.to_array()];
        self.ppo.state().into_iter().chain(self.belief.state()).chain(rest).collect()
    }

    fn restore(&mut self, state: &Arrays) -> Result<(), MissingArray> {
        *self.ppo.policy_mut() = self.policy().restored(state)?;
        self.ppo.restore(state)?;
        self.belief.restore(state)?;
        self.buffer.restore(state)
    }
}
