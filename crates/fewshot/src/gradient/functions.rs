//! From adapted weights to predictions.

use burn::tensor::Tensor;
use priorwise_core::Key;
use priorwise_models::{DiagonalGaussian, host};

use crate::{Outputs, features::Frozen};

/// The posterior of every gradient-based method: equally likely networks for each task.
#[derive(Clone, Debug)]
pub struct Functions {
    pub(super) body: Option<Frozen>,
    /// Each task's functions in a row.
    pub(super) head: Frozen,
    pub(super) count: usize,
    /// ln of the noise's deviation, `[tasks or 1, functions or 1, 1, 1]`. Classes have none.
    pub(super) log_noise: Option<Tensor<4>>,
}

impl Functions {
    /// What each function says about `inputs`, `[tasks, rows, inputs]`.
    pub fn outputs(&self, inputs: Tensor<3>) -> Outputs {
        let features = self.body.iter().fold(inputs, |inputs, body| body.forward(inputs));
        let values = self.head.forward(host::repeat_each(features, self.count));
        outputs(values, self.count, self.log_noise.clone())
    }
}

/// The likelihoods that a network's `values`, `[tasks × functions, rows, outputs]`, stand for.
pub(super) fn outputs(
    values: Tensor<3>,
    functions: usize,
    log_noise: Option<Tensor<4>>,
) -> Outputs {
    let [sets, rows, width] = values.dims();
    let values = values.reshape([sets / functions, functions, rows, width]);
    match log_noise {
        Some(log_sd) => Outputs::Gaussian(DiagonalGaussian { mean: values, log_sd }),
        None => Outputs::Logits(values),
    }
}

/// `count` reparameterised draws from each task's Gaussian, `[tasks × count, parameters]`. The
/// mean is `[tasks, parameters]`, and the deviation may be shared.
pub(super) fn draw(weights: &DiagonalGaussian<2>, count: usize, key: Key) -> Tensor<2> {
    let [tasks, size] = weights.mean.dims();
    let [mean, log_sd] = [&weights.mean, &weights.log_sd].map(|part| part.clone().unsqueeze_dim(1));
    let noise = host::standard_normal([tasks, count, size], key, &weights.mean);
    DiagonalGaussian { mean, log_sd }.sample(noise).reshape([tasks * count, size])
}
