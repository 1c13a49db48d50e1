//! The predictive distribution of a warped Gaussian process.

use std::sync::LazyLock;

use priorwise_core::Key;
use priorwise_core::fewshot::{Predictive, Ragged, Regression, ShapeError};
use rand_distr::{Distribution, StandardNormal};

use crate::statistics::{HALF_LOG_TAU, normal_quantile};
use crate::warp::Warp;

const NODES: usize = 33;

/// Nodes and weights of the trapezoid rule for a standard normal over ±6.4. Unlike Gauss–Hermite,
/// it is dense where the inverse warp's curvature jumps.
static QUADRATURE: LazyLock<[(f64, f64); NODES]> = LazyLock::new(|| {
    let nodes: [f64; NODES] = std::array::from_fn(|i| 0.4 * (i as f64 - (NODES / 2) as f64));
    let density = |x: f64| (-0.5 * x * x).exp();
    let total: f64 = nodes.into_iter().map(density).sum();
    nodes.map(|x| (x, density(x) / total))
});

/// For each query, a label that is normal after the model's output warp.
#[derive(Debug, Clone, PartialEq)]
pub struct WarpedNormals {
    pub(crate) warp: Warp,
    pub(crate) latent_mean: Ragged,
    pub(crate) latent_sd: Vec<f64>,
}

impl WarpedNormals {
    /// The label whose latent value lies `score` standard deviations above the latent mean.
    fn label(&self, row: usize, score: f64) -> f64 {
        self.warp.inverse(self.latent_mean.values()[row] + score * self.latent_sd[row])
    }

    /// The mean and standard deviation of one label.
    fn moments(&self, row: usize) -> (f64, f64) {
        let labels = QUADRATURE.map(|(score, _)| self.label(row, score));
        // Sums in units of the range cannot overflow or underflow.
        let median = labels[NODES / 2];
        let unit = (labels[NODES - 1] - labels[0]).max(f64::MIN_POSITIVE);
        let (mut first, mut second) = (0.0, 0.0);
        // Mirrored nodes go together, so that a symmetric spread leaves no rounding in the mean.
        for (node, (_, weight)) in QUADRATURE[..NODES / 2].iter().enumerate() {
            let [low, high] = [node, NODES - 1 - node].map(|node| (labels[node] - median) / unit);
            first += weight * (low + high);
            second += weight * (low * low + high * high);
        }
        (median + unit * first, unit * (second - first * first).sqrt())
    }
}

impl Predictive for WarpedNormals {
    fn log_prob(&self, labels: &Ragged) -> Result<Vec<f64>, ShapeError> {
        labels.check_width(1)?;
        labels.check_rows(&self.latent_mean)?;
        let normals = self.latent_mean.values().iter().zip(&self.latent_sd);
        let densities = labels.values().iter().zip(normals).map(|(&label, (mean, sd))| {
            let score = (self.warp.forward(label) - mean) / sd;
            self.warp.log_slope(label) - 0.5 * score * score - sd.ln() - HALF_LOG_TAU
        });
        Ok(densities.collect())
    }

    fn sample(&self, key: Key) -> Ragged {
        let mut rng = key.rng();
        self.latent_mean.map_rows(|row| self.label(row, StandardNormal.sample(&mut rng)))
    }
}

impl Regression for WarpedNormals {
    fn mean(&self) -> Ragged {
        self.latent_mean.map_rows(|row| self.moments(row).0)
    }

    fn sd(&self) -> Ragged {
        self.latent_mean.map_rows(|row| self.moments(row).1)
    }

    fn quantile(&self, probability: f64) -> Ragged {
        let score = normal_quantile(probability);
        self.latent_mean.map_rows(|row| self.label(row, score))
    }
}
