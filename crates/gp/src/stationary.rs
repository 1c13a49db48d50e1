//! Stationary correlation functions with one length for each input.

use std::f64::consts::TAU;

use faer::Mat;
use priorwise_core::{SettingError, settings::within};
use serde::{Deserialize, Serialize};

use crate::MAX_FEATURES;

/// The largest magnitude of a value or a setting of a plain GP, whose square must be finite.
pub(crate) const MAX_VALUE: f64 = 1e100;
/// Exponents are cut off here, which keeps subnormal numbers, which are slow, out of products.
const MAX_DECAY: f64 = 100.0;

/// How correlation falls with `r² = Σ (δ_d / length_d)²`, where `δ = a − b` (Rasmussen and
/// Williams 2006, section 4.2).
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Correlation {
    /// `exp(−r²/2)`.
    Rbf,
    /// `(1 + √5 r + 5r²/3) exp(−√5 r)`.
    Matern52,
    /// `exp(−r²/2)` with `δ = 2 sin(π (a − b) / period)`.
    Periodic {
        /// The same along every input.
        period: f64,
    },
}

impl Correlation {
    /// The correlation at `r²`, and its derivative in `r²`.
    #[inline(always)]
    pub(crate) fn at(self, squared: f64) -> (f64, f64) {
        if self == Self::Matern52 {
            let root = (5.0 * squared).sqrt().min(MAX_DECAY);
            let decay = (-root).exp();
            return ((1.0 + root + root * root / 3.0) * decay, -5.0 / 6.0 * (1.0 + root) * decay);
        }
        let decay = (-(0.5 * squared).min(MAX_DECAY)).exp();
        (decay, -0.5 * decay)
    }

    pub(crate) fn check(self) -> Result<(), SettingError> {
        let Self::Periodic { period } = self else { return Ok(()) };
        check_positive("period", period)
    }
}

/// A kernel of unit variance that depends only on the difference of two points.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stationary {
    /// Its form.
    pub correlation: Correlation,
    /// One length for each input.
    pub lengths: Vec<f64>,
}

impl Stationary {
    /// The same `length` along each of `inputs`.
    pub fn isotropic(correlation: Correlation, inputs: usize, length: f64) -> Self {
        Self { correlation, lengths: vec![length; inputs] }
    }

    /// Refuses no inputs or too many, and a length or a period that is not positive and finite.
    pub fn check(&self) -> Result<(), SettingError> {
        within("number of lengths", self.lengths.len(), 1..=MAX_FEATURES)?;
        self.lengths.iter().try_for_each(|&length| check_positive("length", length))?;
        self.correlation.check()
    }

    /// Row-major `points` as `[row, feature]`, where `r` is the Euclidean distance. A periodic
    /// input becomes two neighbouring features, a point on a circle.
    pub(crate) fn embed(&self, points: &[f64]) -> Mat<f64> {
        let inputs = self.lengths.len();
        let rows = points.len() / inputs;
        let Correlation::Periodic { period } = self.correlation else {
            return Mat::from_fn(rows, inputs, |i, d| points[i * inputs + d] / self.lengths[d]);
        };
        let mut features = Mat::zeros(rows, 2 * inputs);
        for (at, x) in points.iter().enumerate() {
            let (i, d) = (at / inputs, at % inputs);
            let (sine, cosine) = (TAU * (x / period).fract()).sin_cos();
            features[(i, 2 * d)] = sine / self.lengths[d];
            features[(i, 2 * d + 1)] = cosine / self.lengths[d];
        }
        features
    }

    /// The correlations `[row of a, row of b]` of embedded points.
    pub(crate) fn between(&self, a: &Mat<f64>, b: &Mat<f64>) -> Mat<f64> {
        self.columns(a, b, |_| 0)
    }

    /// The lower triangle of the correlations among embedded points, with `nugget` added to the
    /// diagonal.
    pub(crate) fn among(&self, points: &Mat<f64>, nugget: f64) -> Mat<f64> {
        let mut lower = self.columns(points, points, |j| j + 1);
        (0..lower.nrows()).for_each(|i| lower[(i, i)] = 1.0 + nugget);
        lower
    }

    /// Each column `j` of the correlations from row `first(j)` down, and zeros above.
    fn columns(&self, a: &Mat<f64>, b: &Mat<f64>, first: impl Fn(usize) -> usize) -> Mat<f64> {
        let mut values = Mat::zeros(a.nrows(), b.nrows());
        for j in 0..b.nrows() {
            let column = &mut values.col_as_slice_mut(j)[first(j)..];
            for feature in 0..a.ncols() {
                let to = b[(j, feature)];
                let terms = column.iter_mut().zip(&a.col_as_slice(feature)[first(j)..]);
                terms.for_each(|(sum, x)| *sum += (x - to) * (x - to));
            }
            column.iter_mut().for_each(|value| *value = self.correlation.at(*value).0);
        }
        values
    }

    /// The gradient of `Σᵢⱼ weightᵢⱼ k(xᵢ, xⱼ)` in the logarithms of the lengths, for embedded
    /// points and a symmetric `weight`. It uses `∂r²/∂ln length_d = −2 (δ_d / length_d)²`.
    pub(crate) fn length_gradient(&self, points: &Mat<f64>, weight: &Mat<f64>) -> Vec<f64> {
        let (rows, features) = points.shape();
        let mut gradient = vec![0.0; self.lengths.len()];
        let features_per_input = features / gradient.len();
        for j in 0..rows {
            let gaps = |feature| {
                let column = points.col_as_slice(feature);
                column[j + 1..].iter().map(move |x| (x - column[j]) * (x - column[j]))
            };
            let mut pulls = vec![0.0; rows - j - 1];
            for feature in 0..features {
                pulls.iter_mut().zip(gaps(feature)).for_each(|(sum, gap)| *sum += gap);
            }
            for (pull, weight) in pulls.iter_mut().zip(&weight.col_as_slice(j)[j + 1..]) {
                *pull = weight * self.correlation.at(*pull).1;
            }
            for feature in 0..features {
                let sum: f64 = pulls.iter().zip(gaps(feature)).map(|(pull, gap)| pull * gap).sum();
                gradient[feature / features_per_input] -= 4.0 * sum;
            }
        }
        gradient
    }
}

/// Refuses a setting that is not positive, or whose square would overflow or underflow.
pub(crate) fn check_positive(name: &'static str, value: f64) -> Result<(), SettingError> {
    let usable = (1.0 / MAX_VALUE..=MAX_VALUE).contains(&value);
    usable.then_some(()).ok_or_else(|| SettingError::new(name, value, "from 1e-100 to 1e100"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_formulas_at_a_known_distance() {
        let periodic = Correlation::Periodic { period: 0.3 };
        for (correlation, expected) in [
            (Correlation::Rbf, 0.457833),
            (Correlation::Matern52, 0.391056),
            (periodic, 8.48182e-5),
        ] {
            let kernel = Stationary::isotropic(correlation, 1, 0.4);
            let value = kernel.between(&kernel.embed(&[0.2]), &kernel.embed(&[0.7]))[(0, 0)];
            assert!((value / expected - 1.0).abs() < 2e-6, "{correlation:?}: {value}");
        }
    }
}
