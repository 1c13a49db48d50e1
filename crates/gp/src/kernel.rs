//! Covariance functions over points stored as the rows of a matrix.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

pub use crate::stationary::{Correlation, Stationary};

/// The Matérn-3/2 kernel with one rate (inverse length scale) per input:
/// `k(a, b) = amplitude² (1 + s) e⁻ˢ`, where `s² = 3 Σ (rate_d δ_d)²`.
///
/// The first `numeric` inputs have `δ = a − b`. The rest are category codes, with `δ = 0` where
/// they are equal and 1 where they are not.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Matern32 {
    /// The logarithm of the function's standard deviation.
    pub log_amplitude: f64,
    /// The logarithm of each input's rate.
    pub log_rates: Vec<f64>,
    /// How many of the inputs are numbers.
    pub numeric: usize,
}

/// A kernel's values between two sets of points, with what their gradient needs.
#[derive(Debug, Clone)]
pub struct Gram {
    /// `k(aᵢ, bⱼ)`.
    pub values: Mat<f64>,
    /// `amplitude² e⁻ˢ`.
    decay: Mat<f64>,
}

impl Matern32 {
    /// `k(x, x)`.
    pub fn variance(&self) -> f64 {
        (2.0 * self.log_amplitude).exp()
    }

    /// The kernel between the rows of `a` and of `b`. Fastest when `a` is the longer.
    pub fn gram(&self, a: &Mat<f64>, b: &Mat<f64>) -> Gram {
        let mut values = Mat::<f64>::zeros(a.nrows(), b.nrows());
        let mut decay = values.clone();
        let variance = self.variance();
        for (input, log_rate) in self.log_rates.iter().enumerate() {
            let weight = 3.0 * (2.0 * log_rate).exp();
            for j in 0..b.nrows() {
                let terms = a.col_as_slice(input).iter().map(|&x| (x, weight));
                self.add_gaps(values.col_as_slice_mut(j), input, terms, b[(j, input)]);
            }
        }
        for j in 0..b.nrows() {
            let columns = values.col_as_slice_mut(j).iter_mut().zip(decay.col_as_slice_mut(j));
            for (value, decay) in columns {
                let distance = value.sqrt();
                // The cap keeps subnormal numbers, which are slow, out of later products.
                *decay = variance * (-distance.min(100.0)).exp();
                *value = (1.0 + distance) * *decay;
            }
        }
        Gram { values, decay }
    }

    /// Adds the gradient of `Σᵢⱼ weightᵢⱼ k(aᵢ, bⱼ)` to the fields of `gradient`, given
    /// `gram = self.gram(a, b)`. It uses `∂k/∂ln rate_d = −3 amplitude² e⁻ˢ (rate_d δ_d)²`.
    pub fn add_gradient(
        &self,
        (a, b): (&Mat<f64>, &Mat<f64>),
        gram: &Gram,
        weight: MatRef<f64>,
        gradient: &mut Self,
    ) {
        gradient.log_amplitude += 2.0 * crate::linalg::inner(weight, gram.values.as_ref());
        let pull = Mat::from_fn(a.nrows(), b.nrows(), |i, j| weight[(i, j)] * gram.decay[(i, j)]);
        // One running sum per row of `a` lets the inner loop vectorise.
        let mut sums = vec![0.0; a.nrows()];
        for (input, log_rate) in self.log_rates.iter().enumerate() {
            sums.fill(0.0);
            for j in 0..b.nrows() {
                let terms = a.col_as_slice(input).iter().zip(pull.col_as_slice(j));
                self.add_gaps(&mut sums, input, terms.map(|(&x, &pull)| (x, pull)), b[(j, input)]);
            }
            gradient.log_rates[input] -= 3.0 * (2.0 * log_rate).exp() * sums.iter().sum::<f64>();
        }
    }

    /// `sumᵢ += weightᵢ δ(xᵢ, to)²` for `terms` of `(x, weight)`. The branch stands outside the
    /// loops so that they vectorise.
    #[inline(always)]
    fn add_gaps(
        &self,
        sums: &mut [f64],
        input: usize,
        terms: impl Iterator<Item = (f64, f64)>,
        to: f64,
    ) {
        let terms = sums.iter_mut().zip(terms);
        if input < self.numeric {
            terms.for_each(|(sum, (x, weight))| *sum += weight * (x - to) * (x - to));
        } else {
            terms.for_each(|(sum, (x, weight))| *sum += if x == to { 0.0 } else { weight });
        }
    }

    /// `δ²` along one input.
    pub(crate) fn squared_gap(&self, input: usize, a: f64, b: f64) -> f64 {
        if input < self.numeric { (a - b) * (a - b) } else { f64::from(a != b) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_formula_on_numbers_and_categories() {
        let kernel =
            Matern32 { log_amplitude: 2_f64.ln(), log_rates: vec![0.5_f64.ln(), 0.0], numeric: 1 };
        let points = faer::mat![[0.0, 7.0], [2.0, 7.0], [0.0, 900.0], [2.0, 8.0]];
        let values = kernel.gram(&points, &faer::mat![[0.0, 7.0]]).values;
        let formula = |squared: f64| 4.0 * (1.0 + squared.sqrt()) * (-squared.sqrt()).exp();
        for (row, squared) in [0.0, 3.0, 3.0, 6.0].into_iter().enumerate() {
            assert!((values[(row, 0)] - formula(squared)).abs() < 1e-14);
        }
    }
}
