//! Bayesian linear regression on tensors, for methods that learn its basis.

use burn::tensor::Tensor;
use priorwise_infer::inverse;
use priorwise_models::host;

/// The share by which the diagonal of ΦᵀΛΦ is raised. Where precise rows crowd together, rounding in
/// `f32` would otherwise outweigh the prior and leave a matrix that does not factorise.
const ROUNDING: f64 = 1e-5;

/// The posterior of weights w ~ N(a, I), given rows y ~ N(φ·w, 1/λ).
#[derive(Clone, Debug)]
pub struct Weights {
    /// a + Σ·ΦᵀΛ(y − Φa), `[tasks, basis, columns]`.
    pub mean: Tensor<3>,
    /// Σ = (I + ΦᵀΛΦ)⁻¹, `[tasks, basis, basis]`.
    pub covariance: Tensor<3>,
}

impl Weights {
    /// From the prior's mean `centre`, φ `[tasks, rows, basis]`, y `[tasks, rows, columns]` and
    /// λ `[tasks, rows, 1]`, which is zero on padding.
    pub(crate) fn around(
        centre: Tensor<3>,
        basis: Tensor<3>,
        values: Tensor<3>,
        precisions: Tensor<3>,
    ) -> Self {
        let surprise = values - basis.clone().matmul(centre.clone());
        let prior = host::identity(basis.dims()[2], &basis);
        let weighted = (basis.clone() * precisions).transpose();
        let evidence = weighted.clone().matmul(basis) * (prior.clone() * ROUNDING + 1.0);
        let covariance = inverse(evidence + prior);
        Self { mean: covariance.clone().matmul(weighted.matmul(surprise)) + centre, covariance }
    }

    /// The mean of φ·w, `[tasks, rows, columns]`, and its variance, `[tasks, rows, 1]`.
    pub(crate) fn at(&self, basis: Tensor<3>) -> (Tensor<3>, Tensor<3>) {
        let variance = (basis.clone().matmul(self.covariance.clone()) * basis.clone()).sum_dim(2);
        (basis.matmul(self.mean.clone()), variance.clamp_min(0.0))
    }
}
