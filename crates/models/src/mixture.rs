//! Gaussians and their mixtures, read from a network's outputs.

use burn::tensor::{
    Tensor,
    activation::{log_softmax, softplus},
};

use crate::{DiagonalGaussian, log_sum_exp};

impl<const D: usize> DiagonalGaussian<D> {
    /// Halves the last axis of `outputs` into μ and r, with σ = `least_sd` + softplus(r).
    pub fn from_outputs(outputs: Tensor<D>, least_sd: f64) -> Self {
        let half = outputs.dims()[D - 1] / 2;
        let sd = softplus(outputs.clone().narrow(D - 1, half, half), 1.0) + least_sd;
        Self { mean: outputs.narrow(D - 1, 0, half), log_sd: sd.log() }
    }
}

/// For each row, a mixture of diagonal Gaussians (Bishop 1994).
#[derive(Clone, Debug)]
pub struct GaussianMixture {
    /// ln π, `[rows, components]`.
    pub log_weights: Tensor<2>,
    /// `[rows, components, columns]`.
    pub components: DiagonalGaussian<3>,
}

impl GaussianMixture {
    /// The width of the outputs that [`GaussianMixture::from_outputs`] reads.
    pub fn width(components: usize, columns: usize) -> usize {
        components * (1 + 2 * columns)
    }

    /// Reads `[rows, width]` as each component's logit, and then its
    /// [`DiagonalGaussian::from_outputs`].
    pub fn from_outputs(outputs: Tensor<2>, components: usize, least_sd: f64) -> Self {
        let [rows, width] = outputs.dims();
        let each = width / components;
        let outputs = outputs.reshape([rows, components, each]);
        Self {
            log_weights: log_softmax(
                outputs.clone().narrow(2, 0, 1).reshape([rows, components]),
                1,
            ),
            components: DiagonalGaussian::from_outputs(outputs.narrow(2, 1, each - 1), least_sd),
        }
    }

    /// ln Σₖ πₖ·N(x; μₖ, σₖ²) for `values` `[rows, columns]`, as `[rows, 1]`.
    pub fn log_prob(&self, values: Tensor<2>) -> Tensor<2> {
        let each = self.components.log_prob(values.unsqueeze_dim(1)).sum_dim(2).squeeze_dim(2);
        log_sum_exp(self.log_weights.clone() + each, 1)
    }
}

#[cfg(test)]
mod tests {
    use priorwise_ops::{DeviceName, read};

    use super::*;

    #[test]
    fn a_mixture_gives_its_closed_form() {
        // ¼·N(0, 1) + ¾·N(2, 1) at 0, where softplus(r) = ½ and the least deviation is ½.
        let r = (0.5_f32.exp() - 1.0).ln();
        let device = DeviceName::Cpu.open().unwrap();
        let outputs = Tensor::from_floats([[0.0, 0.0, r, 3.0_f32.ln(), 2.0, r]], &device);
        let mixture = GaussianMixture::from_outputs(outputs, 2, 0.5);
        let density = read(mixture.log_prob(Tensor::zeros([1, 1], &device)))[0].exp();
        assert!((density - (0.25 * 0.398_942 + 0.75 * 0.053_991)).abs() < 1e-5);
    }
}
