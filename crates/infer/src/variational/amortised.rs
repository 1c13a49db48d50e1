//! One encoder in place of a q for each task.

use burn::{module::Module, tensor::Tensor};
use priorwise_core::{Key, SettingError};
use priorwise_models::{DiagonalGaussian, Net};

use super::{Family, Vi, gaussian::scale_and_shift, noise_around};
use crate::{Climb, InferError, LogDensity, check};

/// Diagonal Gaussians whose means and log standard deviations an encoder computes from each
/// task's observations. Once trained, it answers for new tasks in one pass.
#[derive(Module, Debug)]
pub struct Amortised {
    encoder: Net,
    /// `[tasks, inputs]`: a constant.
    observations: Tensor<2>,
}

impl Amortised {
    /// The distributions for `observations`, `[tasks, inputs]`. The encoder's outputs are the
    /// means and then the log standard deviations.
    pub fn new(encoder: Net, observations: Tensor<2>) -> Result<Self, InferError> {
        let (network, tasks) = (encoder.network(), observations.dims()[0]);
        if !network.outputs().is_multiple_of(2) {
            return Err(SettingError::new("encoder outputs", network.outputs(), "even").into());
        }
        if network.couples_rows() {
            let needs = "an encoder that treats each row alone";
            return Err(InferError::Unsuitable { method: "amortised inference", needs });
        }
        check::points([tasks, 1, network.inputs()])?;
        check::shape("the observations", &observations, [tasks, network.inputs()])?;
        check::alike(("the observations", &observations), ("the encoder", &encoder.weights()))?;
        check::finite("an observation", &observations)?;
        Ok(Self { encoder, observations: observations.inner() })
    }

    /// The same encoder on other tasks' `observations`.
    pub fn given(&self, observations: Tensor<2>) -> Result<Self, InferError> {
        Self::new(self.encoder.clone(), observations)
    }

    /// The encoder.
    pub fn encoder(&self) -> &Net {
        &self.encoder
    }

    /// The means and log standard deviations, `[tasks, 1, dimensions]`.
    pub fn gaussian(&self) -> DiagonalGaussian<3> {
        // Tasks go in as the rows of one batch, which share their matrix products.
        let outputs = self.encoder.forward(self.observations.clone().unsqueeze()).swap_dims(0, 1);
        let size = outputs.dims()[2] / 2;
        let (mean, log_sd) = (outputs.clone().narrow(2, 0, size), outputs.narrow(2, size, size));
        DiagonalGaussian { mean, log_sd }
    }
}

impl Family for Amortised {
    fn noise(&self, count: usize, key: Key) -> Result<Tensor<3>, InferError> {
        let shape = [self.observations.dims()[0], 1, self.encoder.network().outputs() / 2];
        let like = self.observations.clone().narrow(1, 0, 1).unsqueeze_dim::<3>(2);
        noise_around(like.expand(shape), count, key)
    }

    fn transform(&self, noise: Tensor<3>) -> (Tensor<3>, Tensor<2>) {
        scale_and_shift(self.gaussian(), noise)
    }
}

impl Vi<'_, Amortised> {
    /// A step on other tasks than those given at the start: a minibatch, or fresh simulations.
    pub fn step_on(
        &mut self,
        target: &dyn LogDensity,
        observations: Tensor<2>,
        key: Key,
    ) -> Result<Climb, InferError> {
        let batch = self.bound.optimiser.module.given(observations)?.observations;
        let own = std::mem::replace(&mut self.bound.optimiser.module.observations, batch);
        let climb = self.bound.raise(target, key);
        self.bound.optimiser.module.observations = own;
        climb
    }
}
