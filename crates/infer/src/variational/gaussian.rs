//! The Gaussian families.

use burn::{
    module::{Module, Param},
    tensor::Tensor,
};
use priorwise_core::{Key, settings::within};
use priorwise_models::{DiagonalGaussian, host};

use super::{Family, noise_around};
use crate::{InferError, check};

/// [`Family::transform`] for a Gaussian of shape `[tasks, 1, dimensions]`.
pub(super) fn scale_and_shift(q: DiagonalGaussian<3>, noise: Tensor<3>) -> (Tensor<3>, Tensor<2>) {
    let log_det = q.log_sd.clone().sum_dim(2).squeeze_dim(2);
    (q.sample(noise), log_det)
}

/// Independent Gaussians. At best each has its coordinate's spread with the others held fixed,
/// which is too small where they are correlated.
#[derive(Module, Debug)]
pub struct Diagonal {
    mean: Param<Tensor<3>>,
    log_sd: Param<Tensor<3>>,
}

impl Diagonal {
    /// N(`mean`, `sd`²I), for `mean` `[tasks, 1, dimensions]`.
    pub fn new(mean: Tensor<3>, sd: f64) -> Result<Self, InferError> {
        let [tasks, _, dimensions] = mean.dims();
        check::points(mean.dims())?;
        check::shape("the mean", &mean, [tasks, 1, dimensions])?;
        within("sd", sd, 1e-12..=1e12)?;
        let mean = mean.inner();
        let log_sd = Param::from_tensor(mean.full_like(sd.ln()));
        Ok(Self { mean: Param::from_tensor(mean), log_sd })
    }

    /// The means and log standard deviations, `[tasks, 1, dimensions]`.
    pub fn gaussian(&self) -> DiagonalGaussian<3> {
        DiagonalGaussian { mean: self.mean.val(), log_sd: self.log_sd.val() }
    }
}

impl Family for Diagonal {
    fn noise(&self, count: usize, key: Key) -> Result<Tensor<3>, InferError> {
        noise_around(self.mean.val(), count, key)
    }

    fn transform(&self, noise: Tensor<3>) -> (Tensor<3>, Tensor<2>) {
        scale_and_shift(self.gaussian(), noise)
    }
}

/// A Gaussian with any covariance: a [`Diagonal`] after a unit triangular map, whose determinant
/// is 1 and whose entries have no units.
#[derive(Module, Debug)]
pub struct FullRank {
    diagonal: Diagonal,
    /// `[tasks, dimensions, dimensions]`, of which the part above the diagonal is used.
    shear: Param<Tensor<3>>,
}

impl FullRank {
    /// N(`mean`, `sd`²I), for `mean` `[tasks, 1, dimensions]`.
    pub fn new(mean: Tensor<3>, sd: f64) -> Result<Self, InferError> {
        let [tasks, _, size] = mean.dims();
        let diagonal = Diagonal::new(mean.clone(), sd)?;
        within("dimensions", size, 1..=((1 << 26) / tasks).isqrt())?;
        let shear =
            host::tensor(vec![0.0; tasks * size * size], [tasks, size, size], &mean.inner());
        Ok(Self { diagonal, shear: Param::from_tensor(shear) })
    }

    /// `[tasks, 1, dimensions]`.
    pub fn mean(&self) -> Tensor<3> {
        self.diagonal.mean.val()
    }

    /// `[tasks, dimensions, dimensions]`.
    pub fn covariance(&self) -> Tensor<3> {
        let identity = self.shear.val().ones_like().triu(0).tril(0);
        let root = (identity + self.shear.val().triu(1)) * self.diagonal.log_sd.val().exp();
        root.clone().transpose().matmul(root)
    }
}

impl Family for FullRank {
    fn noise(&self, count: usize, key: Key) -> Result<Tensor<3>, InferError> {
        self.diagonal.noise(count, key)
    }

    fn transform(&self, noise: Tensor<3>) -> (Tensor<3>, Tensor<2>) {
        self.diagonal.transform(noise.clone() + noise.matmul(self.shear.val().triu(1)))
    }
}
