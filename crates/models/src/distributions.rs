//! Distributions and their equations, on tensors.

use burn::tensor::Tensor;

/// ½·ln 2π.
pub const LOG_ROOT_TWO_PI: f64 = 0.918_938_533_204_672_7;

/// Independent normal entries. All results are entry by entry, and arguments broadcast.
#[derive(Clone, Debug)]
pub struct DiagonalGaussian<const D: usize> {
    /// μ.
    pub mean: Tensor<D>,
    /// ln σ.
    pub log_sd: Tensor<D>,
}

impl<const D: usize> DiagonalGaussian<D> {
    /// μ + σ·ε for standard normal `noise` ε, so that gradients reach μ and σ.
    pub fn sample(&self, noise: Tensor<D>) -> Tensor<D> {
        noise * self.log_sd.clone().exp() + self.mean.clone()
    }

    /// ln N(x; μ, σ²).
    pub fn log_prob(&self, values: Tensor<D>) -> Tensor<D> {
        let standardised = (values - self.mean.clone()) * self.log_sd.clone().neg().exp();
        standardised.square() * -0.5 - (self.log_sd.clone() + LOG_ROOT_TWO_PI)
    }

    /// KL(self ‖ other).
    pub fn kl(&self, other: &Self) -> Tensor<D> {
        let log_ratio = self.log_sd.clone() - other.log_sd.clone();
        let shift = (self.mean.clone() - other.mean.clone()) * other.log_sd.clone().neg().exp();
        (shift.square() + ((log_ratio.clone() * 2.0).exp() - 1.0)) * 0.5 - log_ratio
    }
}

/// ln Σ exp along `axis`, which is kept with length one.
pub fn log_sum_exp<const D: usize>(values: Tensor<D>, axis: usize) -> Tensor<D> {
    let most = values.clone().detach().max_dim(axis);
    (values - most.clone()).exp().sum_dim(axis).log() + most
}

#[cfg(test)]
mod tests {
    use priorwise_ops::{DeviceName, read};

    use super::*;

    #[test]
    fn the_equations_give_their_closed_forms() {
        let device = DeviceName::Cpu.open().unwrap();
        let of = |value: f32| Tensor::<1>::from_floats([value], &device);
        let near = |found, expected: f32| assert!((read::<1>(found)[0] - expected).abs() < 1e-4);
        let standard = DiagonalGaussian { mean: of(0.0), log_sd: of(0.0) };
        let wide = DiagonalGaussian { mean: of(1.0), log_sd: of(2.0).log() };
        near(standard.kl(&wide), 0.443_147);
        near(wide.log_prob(of(3.0)), -2.112_086);
        near(wide.sample(of(-1.5)), -2.0);
        near(log_sum_exp(Tensor::from_floats([100.0, 100.0], &device), 0), 100.693_15);
    }
}
