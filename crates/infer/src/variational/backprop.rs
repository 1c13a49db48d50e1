//! Bayes by backprop (Blundell, Cornebise, Kavukcuoglu and Wierstra 2015).

use burn::module::Module;
use priorwise_core::Key;
use serde::{Deserialize, Serialize};

use super::{Bound, Diagonal, ViSettings};
use crate::{Climb, InferError, Inference, NetworkPosterior, Schedule};

/// How [`BayesByBackprop`] runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackpropSettings {
    /// Adam's steps.
    pub schedule: Schedule,
    /// The networks drawn for each task in a step.
    pub particles: usize,
    /// The rows of each task in a step.
    pub batch_rows: usize,
    /// Every weight's first standard deviation. A small one lets the means fit the data first.
    pub initial_sd: f64,
}

impl Default for BackpropSettings {
    fn default() -> Self {
        let schedule = Schedule { steps: 2_000, learning_rate: 0.02 };
        Self { schedule, particles: 4, batch_rows: 128, initial_sd: 0.02 }
    }
}

/// A [`Diagonal`] over a network's weights, fitted on minibatches of rows. The prior enters
/// through draws, so it may be a [`Prior::ScaleMixture`](crate::Prior::ScaleMixture).
#[derive(Clone, Debug)]
pub struct BayesByBackprop {
    posterior: NetworkPosterior,
    bound: Bound<Diagonal>,
    batch_rows: usize,
}

impl BayesByBackprop {
    /// Starts around the network's usual initial weights.
    pub fn new(
        posterior: &NetworkPosterior,
        settings: BackpropSettings,
        key: Key,
    ) -> Result<Self, InferError> {
        let BackpropSettings { schedule, particles, batch_rows, initial_sd } = settings;
        let start = Diagonal::new(posterior.initial(1, key)?, initial_sd)?;
        let bound = Bound::new(start, ViSettings { schedule, particles, annealing: 0.0 })?;
        Ok(Self { posterior: posterior.clone(), bound, batch_rows })
    }

    /// q as it stands.
    pub fn approximation(&self) -> Diagonal {
        self.bound.optimiser.module.valid()
    }
}

impl Inference for BayesByBackprop {
    type Info = Climb;

    fn progress(&self) -> (usize, usize) {
        self.bound.optimiser.progress()
    }

    fn step(&mut self, key: Key) -> Result<Climb, InferError> {
        let batch = self.posterior.minibatch(self.batch_rows, key.child("rows"))?;
        self.bound.raise(&batch, key.child("weights"))
    }
}
