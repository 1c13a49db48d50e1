//! VariBAD's training: PPO on fresh trials, then the belief model on recent ones, in turn.

use std::sync::Arc;

use priorwise_core::{
    Arrays, Environment, Key, Scalars, SettingError, Spec, Trace, TrainError, Trainer,
    arrays::MissingArray, settings::within, trace::record,
};
use priorwise_models::cosine_decay;
use serde::{Deserialize, Serialize};

use super::{Varibad, buffer::Buffer};
use crate::{
    SetupError,
    belief::{BeliefReport, BeliefTrainer},
    policy::{Policy, PolicyAgent},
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
    /// The updates in each iteration.
    pub belief_updates: usize,
    /// The share of the run, at its start, in which the model learns from the untrained policy's
    /// trials and the policy learns nothing.
    pub warm_up: f64,
    /// Adam's rate at the start of the warm-up. It falls to `belief_rate` on a cosine.
    pub warm_up_rate: f64,
    /// Adam's rate when the policy starts to learn. It falls to zero on a cosine.
    pub belief_rate: f64,
    /// The share of the policy's training in which it does so. Then the policy has steady inputs.
    pub belief_share: f64,
}

impl Default for BeliefSchedule {
    fn default() -> Self {
        Self {
            buffer: 100_000,
            belief_trials: 16,
            belief_updates: 3,
            warm_up: 0.05,
            warm_up_rate: 1e-2,
            belief_rate: 4e-3,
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
        within("warm_up", self.warm_up, 0.0..=0.9)?;
        within("warm_up_rate", self.warm_up_rate, 0.0..=10.0)?;
        within("belief_rate", self.belief_rate, 0.0..=10.0)?;
        within("belief_share", self.belief_share, 0.0..=1.0)
    }
}

/// Meta-trains a [`Varibad`] agent on an environment's tasks.
pub struct VaribadTrainer {
    environment: Arc<dyn Environment>,
    /// The trials of an iteration.
    trials: usize,
    /// The iterations before PPO's first.
    warm_up: usize,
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
        settings.check()?;
        policy.belief_model().check_room(schedule.belief_trials)?;
        let iteration_steps = settings.trials.saturating_mul(policy.spec().trial_steps());
        let warm_up =
            (schedule.warm_up * settings.steps as f64 / iteration_steps.max(1) as f64) as usize;
        let rest = PpoSettings { steps: settings.steps - warm_up * iteration_steps, ..settings };
        Ok(Self {
            belief: BeliefTrainer::new(policy.belief_model().clone()),
            buffer: Buffer::new(policy.spec(), schedule.buffer),
            ppo: Ppo::new(environment.clone(), policy, rest, key.child("policy"))?,
            environment,
            trials: settings.trials,
            warm_up,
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
        self.warm_up + (self.schedule.belief_share * self.ppo.iterations() as f64).ceil() as usize
    }

    fn rate(&self, iteration: usize) -> f64 {
        let BeliefSchedule { warm_up_rate, belief_rate, .. } = self.schedule;
        let left = |done: usize, all: usize| cosine_decay(done as f64 / all as f64);
        match iteration.checked_sub(self.warm_up) {
            None => belief_rate + (warm_up_rate - belief_rate) * left(iteration, self.warm_up),
            Some(done) => belief_rate * left(done, self.belief_iterations() - self.warm_up),
        }
    }

    /// Plays an iteration's trials, from which the policy learns unless the model is warming up.
    fn play(&mut self, iteration: usize) -> Result<(Scalars, Vec<Trace>), TrainError> {
        if let Some(iteration) = iteration.checked_sub(self.warm_up) {
            let (report, traces) = self.ppo.iterate_recording(iteration)?;
            return Ok((report.scalars(), traces));
        }
        let agent = PolicyAgent { policy: self.policy().clone(), greedy: false };
        let keys = self.key.child("warm-up").index(iteration as u64).indices(0..self.trials);
        let traces = record(self.environment.as_ref(), &agent, &keys)?;
        let total: f64 = traces.iter().flat_map(Trace::episode_returns).sum();
        Ok((vec![("return", total / self.trials as f64)], traces))
    }

    /// Updates the model from the buffer, and reports the last update.
    fn learn_belief(&mut self, iteration: usize) -> Result<BeliefReport, TrainError> {
        let BeliefSchedule { belief_trials, belief_updates, .. } = self.schedule;
        let rate = self.rate(iteration);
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
        self.warm_up + self.ppo.iterations()
    }

    fn step(&mut self, iteration: usize) -> Result<Scalars, TrainError> {
        if iteration >= self.belief_iterations() {
            return self.ppo.step(iteration - self.warm_up);
        }
        let (played, traces) = self.play(iteration)?;
        self.buffer.extend(traces);
        let believed = self.learn_belief(iteration).map_err(|error| match error {
            TrainError::NonFinite { term } => {
                TrainError::Diverged { term, rate: "`warm_up_rate` and `belief_rate`" }
            }
            other => other,
        })?;
        if iteration + 1 == self.belief_iterations() {
            self.buffer.clear();
        }
        Ok([played, believed.scalars()].concat())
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
