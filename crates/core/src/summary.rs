//! Means with intervals.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The mean of independent values, with its 95% normal interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The sample mean.
    pub mean: f64,
    /// Half the interval's width, 1.96·s/√n. It is NaN for fewer than two values.
    pub ci95: f64,
    /// The number of values.
    pub n: usize,
}

impl Summary {
    /// Summarises `values`.
    pub fn of(values: &[f64]) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self::of_spread(values.len(), mean, squares)
    }

    /// Summarises a few values, such as one for each training seed. The interval is Student's,
    /// which allows for the doubt about their spread.
    pub fn of_few(values: &[f64]) -> Self {
        const QUANTILES: [f64; 5] = [f64::NAN, 12.706, 4.303, 3.182, 2.776];
        let (normal, freedom) = (Self::of(values), values.len().saturating_sub(1));
        // Further on, the expansion of Abramowitz and Stegun (26.7.5) is within 0.2%.
        let series =
            [2.556, 2.823, 2.372, 1.96].iter().fold(0.0, |sum, c| sum / freedom as f64 + c);
        let quantile = QUANTILES.get(freedom).copied().unwrap_or(series);
        Self { ci95: normal.ci95 * quantile / 1.96, ..normal }
    }

    /// Summarises `n` values from their sum and the sum of their squares.
    pub(crate) fn of_sums(n: usize, sum: f64, squares: f64) -> Self {
        let mean = sum / n as f64;
        Self::of_spread(n, mean, (squares - sum * mean).max(0.0))
    }

    /// `squares` is the sum of squared distances from the mean.
    fn of_spread(n: usize, mean: f64, squares: f64) -> Self {
        let count = n as f64;
        Self { mean, ci95: 1.96 * (squares / (count - 1.0) / count).sqrt(), n }
    }
}

impl fmt::Display for Summary {
    /// Shows as many decimals as the interval makes meaningful.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = (-self.ci95.log10().floor()).clamp(1.0, 4.0) as usize;
        out.pad(&format!("{:.decimals$} ± {:.decimals$}", self.mean, self.ci95))
    }
}

#[cfg(test)]
mod tests {
    use super::Summary;

    #[test]
    fn matches_the_closed_form() {
        let summary = Summary::of(&[1.0, 2.0, 3.0, 6.0]);
        assert_eq!((summary.mean, summary.n), (3.0, 4));
        assert!((summary.ci95 - 1.96 * (14.0_f64 / 12.0).sqrt()).abs() < 1e-12);
        for (n, student) in [(2, 12.706), (5, 2.776), (6, 2.571), (11, 2.228), (31, 2.042)] {
            let values: Vec<f64> = (0..n).map(f64::from).collect();
            let quantile = 1.96 * Summary::of_few(&values).ci95 / Summary::of(&values).ci95;
            assert!((quantile / student - 1.0).abs() < 0.002, "{n} values: {quantile}");
        }
        assert_eq!(Summary { mean: 6.6601, ci95: 0.0042, n: 9 }.to_string(), "6.660 ± 0.004");
    }
}
