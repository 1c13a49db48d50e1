//! Proximal policy optimisation (Schulman et al. 2017) over whole trials.

mod advantage;
mod collect;
mod minibatch;
mod settings;

use std::sync::Arc;

pub use advantage::generalised_advantages;
use burn::tensor::Tensor;
use collect::{Trial, collect};
use minibatch::Objective;
use priorwise_core::{
    Arrays, Environment, Key, Scalars, SettingError, Trace, TrainError, Trainer,
    arrays::MissingArray,
};
use priorwise_models::{Adam, cosine_decay, parameters};
use priorwise_ops::{AdamStep, read};
use rand::seq::SliceRandom;
use rayon::prelude::*;
pub use settings::PpoSettings;

use crate::{
    SetupError,
    policy::{Policy, device_of},
    shards::shard_size,
};

/// The most memory that the trials of one iteration may take.
const MAX_BYTES: f64 = 8e9;

/// What one iteration saw. Losses are means over its updates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PpoReport {
    /// The mean undiscounted return of the collected trials.
    pub mean_return: f64,
    /// The clipped surrogate loss.
    pub policy_loss: f64,
    /// The value's squared error.
    pub value_loss: f64,
    /// The policy's entropy, in nats.
    pub entropy: f64,
    /// An estimate of the divergence from the policy that collected the trials.
    pub divergence: f64,
    /// The gradient's norm before clipping.
    pub gradient_norm: f64,
}

impl PpoReport {
    /// The figures by name.
    pub fn scalars(&self) -> Scalars {
        vec![
            ("return", self.mean_return),
            ("policy_loss", self.policy_loss),
            ("value_loss", self.value_loss),
            ("entropy", self.entropy),
            ("divergence", self.divergence),
            ("gradient_norm", self.gradient_norm),
        ]
    }
}

/// Meta-trains a [`Policy`] on an environment's tasks.
pub struct Ppo<P> {
    environment: Arc<dyn Environment>,
    policy: P,
    adam: Adam,
    settings: PpoSettings,
    key: Key,
}

impl<P: Policy> Ppo<P> {
    /// Prepares to train `policy`, drawing tasks and actions from `key`.
    pub fn new(
        environment: Arc<dyn Environment>,
        policy: P,
        settings: PpoSettings,
        key: Key,
    ) -> Result<Self, SetupError> {
        settings.check()?;
        let spec = environment.spec();
        if spec != *policy.spec() || spec.trial_steps() == 0 {
            return Err(SetupError::Unsuitable {
                needs: "the environment that its policy was made for, with at least one step",
                spec,
            });
        }
        let per_step = (policy.inputs() + 10) as f64
            + policy.activations() as f64 / settings.minibatches as f64;
        let most_trials = (MAX_BYTES / (4.0 * per_step * spec.trial_steps() as f64)) as usize;
        if settings.trials > most_trials {
            let expected =
                format!("at most {most_trials} at these sizes, to keep an iteration within 8 GB");
            return Err(SettingError::new("trials", settings.trials, expected).into());
        }
        Ok(Self { environment, adam: Adam::new(&policy), policy, settings, key })
    }

    /// The policy as trained so far.
    pub fn policy(&self) -> &P {
        &self.policy
    }

    /// The policy, to change what PPO does not train, or to start from other weights.
    pub fn policy_mut(&mut self) -> &mut P {
        &mut self.policy
    }

    /// Collects fresh trials and learns from them. Iterations count from zero.
    pub fn iterate(&mut self, iteration: usize) -> Result<PpoReport, TrainError> {
        Ok(self.learn(iteration, false)?.0)
    }

    /// [`Ppo::iterate`], which also returns the trials that it collected.
    pub fn iterate_recording(
        &mut self,
        iteration: usize,
    ) -> Result<(PpoReport, Vec<Trace>), TrainError> {
        self.learn(iteration, true)
    }

    fn learn(
        &mut self,
        iteration: usize,
        recording: bool,
    ) -> Result<(PpoReport, Vec<Trace>), TrainError> {
        // On a thread of the pool, each fork keeps this thread working instead of waiting.
        rayon::scope(|_| {
            let key = self.key.index(iteration as u64);
            let (trials, traces) = self.collect(key.child("trials"), recording)?;
            let [policy_loss, value_loss, entropy, divergence, gradient_norm] =
                self.update(&trials, iteration, key.child("order"));
            let rewards =
                trials.iter().flat_map(|trial| &trial.rewards).map(|&reward| f64::from(reward));
            let mean_return = rewards.sum::<f64>() / trials.len() as f64;
            let report = PpoReport {
                mean_return,
                policy_loss,
                value_loss,
                entropy,
                divergence,
                gradient_norm,
            };
            TrainError::unless_finite(&report.scalars()).map(|()| (report, traces))
        })
    }

    fn collect(&self, key: Key, recording: bool) -> Result<(Vec<Trial>, Vec<Trace>), TrainError> {
        // A rollout takes one step at a time, so it needs more trials together than an update does.
        const MOST_TRIALS: usize = 128;
        let size = shard_size(self.settings.trials, MOST_TRIALS, &device_of(&self.policy));
        let play = |keys| {
            collect(self.environment.as_ref(), &self.policy, keys, &self.settings, recording)
        };
        let shards: Result<Vec<_>, _> =
            key.indices(0..self.settings.trials).par_chunks(size).map(play).collect();
        let (trials, traces): (Vec<_>, Vec<_>) = shards?.into_iter().unzip();
        Ok((trials.into_iter().flatten().collect(), traces.into_iter().flatten().collect()))
    }

    /// Returns the means over the updates of the four terms and of the gradient's norm.
    fn update(&mut self, trials: &[Trial], iteration: usize, key: Key) -> [f64; 5] {
        let PpoSettings { epochs, minibatches, .. } = self.settings;
        let progress = iteration as f64 / self.iterations() as f64;
        let rate = self.settings.learning_rate * cosine_decay(progress);
        let entropy_weight = self.settings.entropy_weight * (1.0 - progress);
        let device = device_of(&self.policy);
        let term_weights =
            Tensor::from_floats([1.0, self.settings.value_weight, -entropy_weight, 0.0], &device);
        let objective = Objective {
            clip: self.settings.clip as f32,
            term_weights,
            overshoot_weight: self.settings.overshoot_weight as f32,
        };

        let (mut order, mut rng): (Vec<&Trial>, _) = (trials.iter().collect(), key.rng());
        let mut sums = Tensor::<1>::zeros([5], &device);
        let updates = epochs * minibatches;
        for update in 0..updates {
            let part = update % minibatches;
            if part == 0 {
                order.shuffle(&mut rng);
            }
            let minibatch =
                &order[part * trials.len() / minibatches..(part + 1) * trials.len() / minibatches];
            let (gradient, terms) = objective.gradient(&self.policy, minibatch);
            let step = AdamStep {
                rate,
                number: iteration * updates + update + 1,
                max_norm: self.settings.max_gradient_norm,
            };
            let norm = self.adam.step(&mut self.policy, gradient, step);
            sums = sums + Tensor::cat(vec![terms, norm], 0);
        }
        let sums = read(sums);
        std::array::from_fn(|at| f64::from(sums[at]) / updates as f64)
    }
}

impl<P: Policy> Trainer for Ppo<P> {
    fn iterations(&self) -> usize {
        self.settings.steps.div_ceil(self.settings.trials * self.policy.spec().trial_steps())
    }

    fn step(&mut self, iteration: usize) -> Result<Scalars, TrainError> {
        Ok(self.iterate(iteration)?.scalars())
    }

    fn state(&self) -> Arrays {
        parameters::to_arrays(&self.policy).into_iter().chain(self.adam.to_arrays()).collect()
    }

    fn restore(&mut self, state: &Arrays) -> Result<(), MissingArray> {
        self.policy = parameters::from_arrays(&self.policy, state)?;
        self.adam.restore(state)
    }
}
