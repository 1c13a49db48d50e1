//! The latent path: a Gaussian over a task's code, and the bounds that train it.

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, settings::within};
use priorwise_models::{DiagonalGaussian, log_sum_exp};

use super::{Bound, Latent, aggregate::Parts};
use crate::{
    Error, Points,
    black_box::{SetEncoder, draw, latent_from},
};

#[derive(Module, Debug)]
pub(super) struct LatentPath {
    encoder: SetEncoder,
    #[module(skip)]
    settings: Latent,
}

/// Draws of z for training, and the two distributions that a bound compares.
pub(super) struct Proposal {
    /// `[tasks, samples, width]`.
    pub(super) codes: Tensor<3>,
    /// q(z | context).
    prior: DiagonalGaussian<3>,
    /// q(z | context ∪ queries).
    posterior: DiagonalGaussian<3>,
    bound: Bound,
}

impl LatentPath {
    pub(super) fn new(
        parts: Parts,
        settings: Latent,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        within("latent width", settings.width, 1..=1 << 12)?;
        within("training_samples", settings.training_samples, 1..=10_000)?;
        within("samples", settings.samples, 1..=10_000)?;
        Ok(Self { encoder: parts.set_encoder(2 * settings.width, key, device)?, settings })
    }

    pub(super) fn width(&self) -> usize {
        self.settings.width
    }

    /// The codes of the functions that a prediction mixes, `[tasks, samples, width]`.
    pub(super) fn sample(&self, context: &Points, key: Key) -> Tensor<3> {
        draw(&latent_from(self.encoder.forward(context)), self.settings.samples, key)
    }

    pub(super) fn propose(&self, context: &Points, query: &Points, key: Key) -> Proposal {
        let [prior, posterior] = self.encoder.of_support_and_union(context, query).map(latent_from);
        let codes = draw(&posterior, self.settings.training_samples, key);
        Proposal { codes, prior, posterior, bound: self.settings.bound }
    }
}

impl Proposal {
    /// Each task's bound, `[tasks, 1, 1]`, from the `log_likelihood` of all its scored rows under
    /// each code, `[tasks, samples, 1]`.
    pub(super) fn bound(self, log_likelihood: Tensor<3>) -> Tensor<3> {
        let Self { codes, prior, posterior, bound } = self;
        match bound {
            Bound::Elbo => log_likelihood.mean_dim(1) - posterior.kl(&prior).sum_dim(2),
            Bound::ImportanceWeighted => {
                let log_count = (codes.dims()[1] as f64).ln();
                let log_ratio = prior.log_prob(codes.clone()) - posterior.log_prob(codes);
                log_sum_exp(log_likelihood + log_ratio.sum_dim(2), 1) - log_count
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use priorwise_models::host;
    use priorwise_ops::DeviceName;

    use super::*;

    /// With z ~ N(0, 1) and y ~ N(z, 1), the evidence of y = 1 is N(1; 0, 2) and the posterior is
    /// N(½, ½). The ELBO falls short by the KL from the proposal to that posterior.
    #[test]
    fn the_bounds_reach_the_evidence_of_a_conjugate_model() {
        let like = Tensor::<1>::zeros([1], &DeviceName::Cpu.open().unwrap());
        let normal = |mean: f64, variance: f64| DiagonalGaussian {
            mean: host::tensor(vec![mean], [1; 3], &like),
            log_sd: host::tensor(vec![variance.ln() / 2.0], [1; 3], &like),
        };
        let value = |bound, posterior: DiagonalGaussian<3>, samples| {
            let codes = draw(&posterior, samples, Key::new(0));
            let log_likelihood = normal(1.0, 1.0).log_prob(codes.clone());
            let proposal = Proposal { codes, prior: normal(0.0, 1.0), posterior, bound };
            host::values(proposal.bound(log_likelihood))[0]
        };
        let evidence = -0.25 - (4.0 * std::f64::consts::PI).ln() / 2.0;
        let gap = 0.75 - 2_f64.ln() / 2.0;
        assert!((value(Bound::ImportanceWeighted, normal(0.5, 0.5), 3) - evidence).abs() < 1e-5);
        assert!(
            (value(Bound::ImportanceWeighted, normal(1.0, 1.0), 50_000) - evidence).abs() < 0.02
        );
        assert!((value(Bound::Elbo, normal(1.0, 1.0), 50_000) - (evidence - gap)).abs() < 0.02);
    }
}
