//! The settings of a belief model.

use priorwise_core::{SettingError, settings::within};
use serde::{Deserialize, Serialize};

/// What the reward decoder is told of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RewardInputs {
    /// The observation that the step reached, which is enough where rewards belong to places.
    Reached,
    /// The observation, the action and the observation reached.
    Transition,
}

/// How the reward decoder is scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RewardLoss {
    /// The squared error, in `reward_unit`s.
    Squared,
    /// The cross-entropy of the reward's place between its two bounds. It suits rewards that take
    /// two values, and a rare one most of all.
    Bernoulli,
}

/// The shape of a [`BeliefModel`](super::BeliefModel), and its objective.
///
/// The terms are summed over prefixes and steps, so the weights depend on a trial's length.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BeliefSettings {
    /// The width of the ReLU layer between a step and the GRU.
    pub embedding: usize,
    /// The width of the GRU.
    pub memory: usize,
    /// The width of the task's code, z.
    pub latent: usize,
    /// The width of each decoder's two hidden layers. Multiples of 16 are the fastest.
    pub decoder: usize,
    /// The weight of the rewards' loss, or 0 for no reward decoder.
    pub reward_weight: f64,
    /// The weight of the reached observations' loss, or 0 for no transition decoder.
    pub transition_weight: f64,
    /// The weight of each belief's divergence from the one before.
    pub kl_weight: f64,
    /// How many prefixes of each trial an update decodes from, or 0 for all.
    pub prefixes: usize,
    /// How many steps of each trial an update decodes, or 0 for all.
    pub decoded: usize,
    /// What the reward decoder is told of a step.
    pub reward_inputs: RewardInputs,
    /// How the reward decoder is scored.
    pub reward_loss: RewardLoss,
    /// The size of a typical reward. The model divides rewards by it.
    pub reward_unit: f64,
    /// The size of a continuous observation's typical change in one step. The transition decoder
    /// predicts the change in this unit, so that a small drift is not lost beside the position.
    pub change_unit: f64,
    /// The limit on the norm of the model's whole gradient.
    pub belief_gradient_norm: f64,
}

impl Default for BeliefSettings {
    fn default() -> Self {
        Self {
            embedding: 32,
            memory: 64,
            latent: 5,
            decoder: 32,
            reward_weight: 1.0,
            transition_weight: 0.0,
            kl_weight: 0.1,
            prefixes: 0,
            decoded: 0,
            reward_inputs: RewardInputs::Transition,
            reward_loss: RewardLoss::Squared,
            reward_unit: 1.0,
            change_unit: 0.1,
            belief_gradient_norm: 1.0,
        }
    }
}

impl BeliefSettings {
    pub(super) fn check(&self) -> Result<(), SettingError> {
        within("embedding", self.embedding, 1..=2048)?;
        within("memory", self.memory, 1..=2048)?;
        within("latent", self.latent, 1..=1024)?;
        within("decoder", self.decoder, 1..=2048)?;
        within("reward_weight", self.reward_weight, 0.0..=1e6)?;
        within("transition_weight", self.transition_weight, 0.0..=1e6)?;
        within("kl_weight", self.kl_weight, 0.0..=1e6)?;
        within("reward_unit", self.reward_unit, 1e-9..=1e9)?;
        within("change_unit", self.change_unit, 1e-9..=1e9)?;
        within("belief_gradient_norm", self.belief_gradient_norm, 1e-6..=1e12)?;
        if self.reward_weight + self.transition_weight == 0.0 {
            let expected = "positive when `transition_weight` is 0, or nothing is decoded";
            return Err(SettingError::new("reward_weight", 0, expected));
        }
        Ok(())
    }

    /// The weights of the objective's terms: rewards, transitions and divergences.
    pub(super) fn term_weights(&self) -> [f64; 3] {
        [self.reward_weight, self.transition_weight, self.kl_weight]
    }
}
