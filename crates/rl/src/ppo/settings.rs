//! The settings of PPO.

use priorwise_core::{SettingError, settings::within};
use serde::{Deserialize, Serialize};

/// How [`Ppo`](super::Ppo) trains.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PpoSettings {
    /// The budget in environment steps, rounded up to whole iterations of full-length trials.
    pub steps: usize,
    /// Trials collected in an iteration.
    pub trials: usize,
    /// Passes over those trials.
    pub epochs: usize,
    /// Updates in a pass, each on whole trials.
    pub minibatches: usize,
    /// Adam's first rate. It falls to zero on a cosine.
    pub learning_rate: f64,
    /// γ, applied through the whole trial.
    pub discount: f64,
    /// GAE's λ for advantages.
    pub advantage_lambda: f64,
    /// GAE's λ for the value's targets.
    pub value_lambda: f64,
    /// How far a probability ratio may move from 1 and still gain.
    pub clip: f64,
    /// The first weight of the entropy bonus. It falls linearly to zero.
    pub entropy_weight: f64,
    /// The weight of the value's squared error.
    pub value_weight: f64,
    /// The size of a usual value, by which the network's output is multiplied. With 0, the output
    /// is a reward for each step that is left, which suits trials of one length.
    pub value_scale: f64,
    /// The weight of the square by which a continuous action's mean lies beyond ±1, or its log
    /// deviation beyond its bounds. Both are clamped there, so nothing else would bring them back.
    pub overshoot_weight: f64,
    /// The limit on the norm of the whole gradient.
    pub max_gradient_norm: f64,
}

impl PpoSettings {
    /// Settings that suit [`Rl2`](crate::Rl2).
    pub const FOR_RL2: Self = Self {
        steps: 30_000_000,
        trials: 128,
        epochs: 1,
        minibatches: 4,
        learning_rate: 6e-3,
        discount: 0.99,
        advantage_lambda: 0.3,
        value_lambda: 0.9,
        clip: 0.2,
        entropy_weight: 0.1,
        value_weight: 0.02,
        value_scale: 0.0,
        overshoot_weight: 0.01,
        max_gradient_norm: 0.5,
    };

    /// Settings that suit [`LearnedIndex`](crate::LearnedIndex).
    pub const FOR_LEARNED_INDEX: Self = Self {
        steps: 10_000_000,
        trials: 32,
        learning_rate: 1e-2,
        discount: 1.0,
        advantage_lambda: 0.4,
        entropy_weight: 0.01,
        value_weight: 0.002,
        ..Self::FOR_RL2
    };

    pub(crate) fn check(&self) -> Result<(), SettingError> {
        within("steps", self.steps, 1..=1 << 50)?;
        within("trials", self.trials, 1..=1_000_000)?;
        within("epochs", self.epochs, 1..=1_000)?;
        within("minibatches", self.minibatches, 1..=self.trials)?;
        within("learning_rate", self.learning_rate, 0.0..=10.0)?;
        within("discount", self.discount, 0.0..=1.0)?;
        within("advantage_lambda", self.advantage_lambda, 0.0..=1.0)?;
        within("value_lambda", self.value_lambda, 0.0..=1.0)?;
        within("clip", self.clip, 0.0..=1.0)?;
        within("entropy_weight", self.entropy_weight, 0.0..=100.0)?;
        within("value_weight", self.value_weight, 0.0..=1e6)?;
        within("value_scale", self.value_scale, 0.0..=1e12)?;
        within("overshoot_weight", self.overshoot_weight, 0.0..=1e6)?;
        within("max_gradient_norm", self.max_gradient_norm, 1e-6..=1e12)
    }
}
