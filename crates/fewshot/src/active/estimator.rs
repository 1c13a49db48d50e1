//! How information gain imagines labels and measures entropy.

use priorwise_core::{
    Key,
    fewshot::{Predictive, Ragged, Regression},
};

use crate::prediction::normal_entropy;

/// The two things that [`InformationGain`](super::InformationGain) asks of a prediction `P`.
pub trait Estimator<P> {
    /// Number `draw` of `draws` equally weighted labels for each row.
    fn labels(&self, prediction: &P, draw: usize, draws: usize, key: Key) -> Ragged;

    /// The entropy of each row's label, in nats.
    fn entropies(&self, prediction: &P, key: Key) -> Vec<f64>;
}

/// Independent draws, and the prediction's own entropy. It suits any labels, classes included.
#[derive(Clone, Copy, Debug)]
pub struct Sampled;

impl<P: Predictive> Estimator<P> for Sampled {
    fn labels(&self, prediction: &P, draw: usize, _: usize, key: Key) -> Ragged {
        prediction.sample(key.index(draw as u64))
    }

    fn entropies(&self, prediction: &P, key: Key) -> Vec<f64> {
        prediction.entropy(key)
    }
}

/// Evenly spaced quantiles, and the entropy of a Gaussian with the prediction's deviation. Neither
/// is random, so one or two labels rank as well as many draws.
///
/// The entropy is exact for a Gaussian and too high otherwise. All columns of a label move together.
#[derive(Clone, Copy, Debug)]
pub struct Quantiles;

impl<P: Regression> Estimator<P> for Quantiles {
    fn labels(&self, prediction: &P, draw: usize, draws: usize, _: Key) -> Ragged {
        prediction.quantile((draw as f64 + 0.5) / draws as f64)
    }

    fn entropies(&self, prediction: &P, _: Key) -> Vec<f64> {
        let (sds, entropy) = (prediction.sd(), |sd: &f64| normal_entropy(sd.ln()));
        (0..sds.rows()).map(|row| sds.row(row).iter().map(entropy).sum()).collect()
    }
}
