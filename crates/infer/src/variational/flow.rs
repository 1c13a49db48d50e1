//! A normalising flow of affine couplings (Dinh, Sohl-Dickstein and Bengio 2017).

use burn::{
    module::{Module, Param},
    tensor::Tensor,
};
use priorwise_core::{Key, settings::within};
use priorwise_models::{DiagonalGaussian, host, initial_weights};
use priorwise_ops::{Activation, Network};
use serde::{Deserialize, Serialize};

use super::{Diagonal, Family};
use crate::{InferError, check, density::log_normal};

/// The size of a [`Flow`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FlowSettings {
    /// The couplings. They move the even and the odd coordinates in turn.
    pub couplings: usize,
    /// The width of the two hidden layers of each coupling's network.
    pub hidden: usize,
}

impl Default for FlowSettings {
    fn default() -> Self {
        Self { couplings: 6, hidden: 32 }
    }
}

/// For each task, couplings and then a [`Diagonal`]. A coupling scales and shifts half of the
/// coordinates by functions of the others, so its inverse and its determinant are cheap.
#[derive(Module, Debug)]
pub struct Flow {
    /// Each coupling's weights, `[tasks, parameters]`.
    couplings: Vec<Param<Tensor<2>>>,
    last: Diagonal,
    #[module(skip)]
    network: Network,
}

impl Flow {
    /// A flow that starts out equal to `start`. It needs two dimensions or more.
    pub fn new(start: Diagonal, settings: FlowSettings, key: Key) -> Result<Self, InferError> {
        let (like, FlowSettings { couplings, hidden }) = (start.gaussian().mean.inner(), settings);
        let [tasks, _, size] = like.dims();
        within("dimensions", size, 2..=1_000_000)?;
        within("couplings", couplings, 1..=1_000)?;
        within("hidden", hidden, 1..=4_096)?;
        let network = Network::dense(&[size, hidden, hidden, 2 * size], Activation::Tanh);
        let shape = [tasks, network.parameters()];
        within("weights of the flow", couplings * tasks * shape[1], 1..=check::MAX_VALUES)?;
        let coupling = |key| {
            let weights = initial_weights(&network, 0.0, key).repeat(tasks);
            let weights = weights.into_iter().map(f64::from).collect();
            Param::from_tensor(host::tensor(weights, shape, &like))
        };
        let couplings = key.indices(0..couplings).into_iter().map(coupling).collect();
        Ok(Self { couplings, last: start, network })
    }

    /// ln q at `points`, `[tasks, count, dimensions]`, as `[tasks, count]`. It is differentiable,
    /// so a flow can also be fitted to data by maximum likelihood.
    pub fn log_prob(&self, points: Tensor<3>) -> Result<Tensor<2>, InferError> {
        let DiagonalGaussian { mean, log_sd } = self.last.gaussian();
        let shape = [mean.dims()[0], points.dims()[1], mean.dims()[2]];
        check::points(shape)?;
        check::shape("the points", &points, shape)?;
        check::alike(("the points", &points), ("the flow", &mean))?;
        let mut points = (points - mean) * (-log_sd.clone()).exp();
        let mut log_scales = log_sd;
        for index in (0..self.couplings.len()).rev() {
            let (shift, log_scale) = self.coupling(index, points.clone());
            points = (points - shift) * (-log_scale.clone()).exp();
            log_scales = log_scales + log_scale;
        }
        Ok(log_normal(points, 1.0) - log_scales.sum_dim(2).squeeze_dim(2))
    }

    /// A coupling's shift and log scale, in the shape of `points`. Both are zero on the
    /// coordinates that it reads, so they are the same before it and after.
    fn coupling(&self, index: usize, points: Tensor<3>) -> (Tensor<3>, Tensor<3>) {
        let size = points.dims()[2];
        let read = (0..size).map(|axis| ((axis + index) % 2) as f64).collect();
        let read = host::tensor(read, [1, 1, size], &points.clone().inner());
        let moved = -read.clone() + 1.0;
        let outputs = self.network.forward(self.couplings[index].val(), points * read);
        let (shift, raw) = (outputs.clone().narrow(2, 0, size), outputs.narrow(2, size, size));
        // A log scale within ±2 keeps a stack of couplings from overflowing.
        let log_scale = raw.clone() / (raw.abs() * 0.5 + 1.0);
        (shift * moved.clone(), log_scale * moved)
    }
}

impl Family for Flow {
    fn noise(&self, count: usize, key: Key) -> Result<Tensor<3>, InferError> {
        self.last.noise(count, key)
    }

    fn transform(&self, noise: Tensor<3>) -> (Tensor<3>, Tensor<2>) {
        let (mut log_scales, mut points) = (noise.zeros_like(), noise);
        for index in 0..self.couplings.len() {
            let (shift, log_scale) = self.coupling(index, points.clone());
            points = points * log_scale.clone().exp() + shift;
            log_scales = log_scales + log_scale;
        }
        let (points, log_det) = self.last.transform(points);
        (points, log_scales.sum_dim(2).squeeze_dim::<2>(2) + log_det)
    }
}
