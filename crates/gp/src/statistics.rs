//! Summaries of a sample, and the standard normal distribution.

/// `½ ln 2π`.
pub const HALF_LOG_TAU: f64 = 0.918_938_533_204_672_8;

/// The values in increasing order.
pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// The member of a sorted, non-empty sample that has `share` of it below.
pub fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted[(share * (sorted.len() - 1) as f64).round() as usize]
}

/// The arithmetic mean.
pub fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.map(|value| value / count).sum()
}

/// The mean and standard deviation, free of overflow and underflow at any scale.
pub fn mean_and_sd(values: &[f64]) -> (f64, f64) {
    let centre = mean(values.iter().copied());
    let reach = values.iter().fold(f64::MIN_POSITIVE, |most, x| (x - centre).abs().max(most));
    let variance = mean(values.iter().map(|x| ((x - centre) / reach).powi(2)));
    (centre, reach * variance.sqrt())
}

/// The third standardised moment of a sample that is not constant.
pub fn skewness(values: &[f64]) -> f64 {
    let (centre, sd) = mean_and_sd(values);
    mean(values.iter().map(|x| ((x - centre) / sd).powi(3)))
}

/// `ln Σ exp(term)`, free of overflow.
pub fn log_sum_exp(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let most = terms.clone().fold(f64::MIN, f64::max);
    most + terms.map(|term| (term - most).exp()).sum::<f64>().ln()
}

/// `Φ⁻¹(probability)`, by bisection in the nearer tail; NaN outside (0, 1).
pub fn normal_quantile(probability: f64) -> f64 {
    let tail = probability.min(1.0 - probability);
    if tail.is_nan() || tail <= 0.0 {
        return f64::NAN;
    }
    let (mut near, mut far) = (0.0, 40.0);
    for _ in 0..64 {
        let middle = 0.5 * (near + far);
        if 0.5 * libm::erfc(middle * std::f64::consts::FRAC_1_SQRT_2) > tail {
            near = middle;
        } else {
            far = middle;
        }
    }
    near.copysign(probability - 0.5)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normal_quantiles_match_the_tables() {
        assert!((normal_quantile(0.975) - 1.959_963_984_540_054).abs() < 1e-12);
        assert!((normal_quantile(0.05) + 1.644_853_626_951_472).abs() < 1e-12);
        assert_eq!(normal_quantile(0.5), 0.0);
        assert!([0.0, 1.0, f64::NAN].into_iter().all(|p| normal_quantile(p).is_nan()));
    }

    #[test]
    fn moments_survive_extreme_scales() {
        for scale in [1e-250, 1.0, 1e250] {
            let (centre, sd) = mean_and_sd(&[scale, 3.0 * scale]);
            assert!((centre / scale - 2.0).abs() + (sd / scale - 1.0).abs() < 1e-14);
        }
    }
}
