//! What sampled functions say about some rows: the likelihoods that all methods share.

use burn::tensor::{Tensor, activation::log_softmax};
use priorwise_models::DiagonalGaussian;

use crate::Points;

/// One distribution for each function and row. Tensors are `[tasks, functions, rows, outputs]`.
#[derive(Clone, Debug)]
pub enum Outputs {
    /// Of real labels. The deviation, which is the observation noise, may broadcast.
    Gaussian(DiagonalGaussian<4>),
    /// Of classes.
    Logits(Tensor<4>),
}

impl Outputs {
    /// [`Points::marginal_nll`] of these outputs.
    pub fn nll(&self, points: &Points) -> Tensor<1> {
        points.marginal_nll(self.log_prob(points))
    }

    /// The log-likelihood of each label, `[tasks, functions, rows]`: 0 on padding.
    pub fn log_prob(&self, points: &Points) -> Tensor<3> {
        let labels = points.labels.clone().unsqueeze_dim(1);
        let terms = match self {
            Self::Gaussian(gaussian) => gaussian.log_prob(labels),
            Self::Logits(logits) => log_softmax(logits.clone(), 3) * labels,
        };
        terms.sum_dim(3).squeeze_dim::<3>(3) * points.mask().transpose()
    }
}
