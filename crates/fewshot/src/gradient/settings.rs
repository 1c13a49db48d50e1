//! The settings that several methods share.

use priorwise_core::{SettingError, settings::within};
use priorwise_ops::Order;
use serde::{Deserialize, Serialize};

/// The most gradient steps on one task.
pub(super) const MOST_STEPS: usize = 10_000;
/// The most members, particles or samples for one task.
pub(super) const MOST_FUNCTIONS: usize = 1_000;

/// The inner loop: which weights adapt to a task, and how far.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Adaptation {
    /// The size of a step.
    pub rate: f64,
    /// Steps on each training task.
    pub steps: usize,
    /// Steps on a new task.
    pub test_steps: usize,
    /// On every new task, shortens any step that overshoots so far that descent would diverge.
    /// Training may learn to overshoot, so this can cost a little accuracy. Without it, only a task
    /// whose descent has blown up is adapted again in that way.
    pub guarded: bool,
    /// Whether meta-gradients pass through the network's gradients, or take them as constants.
    pub order: Order,
    /// Adapts the last layer alone. The layers before it then run once for each task.
    pub last_layer: bool,
    /// Scales the first values of the matrices that adapt. Small ones keep early steps stable.
    pub initial_gain: f64,
}

impl Default for Adaptation {
    fn default() -> Self {
        Self {
            rate: 0.01,
            steps: 1,
            test_steps: 1,
            guarded: false,
            order: Order::Exact,
            last_layer: false,
            initial_gain: 0.5,
        }
    }
}

/// One run of the inner loop.
#[derive(Clone, Copy)]
pub(super) struct Steps {
    pub count: usize,
    pub guarded: bool,
}

impl Adaptation {
    /// `steps` steps of size `rate`, in training and after it.
    pub fn new(steps: usize, rate: f64) -> Self {
        Self { rate, steps, test_steps: steps, ..Self::default() }
    }

    pub(super) fn in_training(&self) -> Steps {
        Steps { count: self.steps, guarded: false }
    }

    pub(super) fn at_test(&self) -> Steps {
        Steps { count: self.test_steps, guarded: self.guarded }
    }

    pub(super) fn check(&self) -> Result<(), SettingError> {
        within("rate", self.rate, 0.0..=1e3)?;
        within("steps", self.steps, 0..=MOST_STEPS)?;
        within("test_steps", self.test_steps, 0..=MOST_STEPS)?;
        within("initial_gain", self.initial_gain, 0.0..=1e3)
    }
}

/// How many sets of weights are drawn for each task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Samples {
    /// In training.
    pub training: usize,
    /// For a new task.
    pub test: usize,
}

impl Default for Samples {
    fn default() -> Self {
        Self { training: 1, test: 10 }
    }
}

impl Samples {
    pub(super) fn check(&self) -> Result<(), SettingError> {
        within("samples.training", self.training, 1..=MOST_FUNCTIONS)?;
        within("samples.test", self.test, 1..=MOST_FUNCTIONS)
    }

    pub(super) fn most(&self) -> usize {
        self.training.max(self.test)
    }
}

/// A prior on a precision τ, with density proportional to τ^(shape − 1)·exp(−rate·τ).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Gamma {
    pub shape: f64,
    pub rate: f64,
}

impl Gamma {
    pub(super) fn check(&self) -> Result<(), SettingError> {
        within("prior.shape", self.shape, 1e-9..=1e9)?;
        within("prior.rate", self.rate, 1e-9..=1e9)
    }
}
