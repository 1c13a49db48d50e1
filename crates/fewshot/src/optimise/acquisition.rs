//! How promising a point is, given a learner's prediction there.

use std::f64::consts::FRAC_1_SQRT_2;

use priorwise_core::{SettingError, settings::within};
use priorwise_models::LOG_ROOT_TWO_PI;
use serde::{Deserialize, Serialize};

/// Which values are better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Goal {
    /// Lower ones.
    Minimise,
    /// Higher ones.
    Maximise,
}

impl Goal {
    /// `value`, with the sign under which higher is better.
    pub(super) fn merit(self, value: f64) -> f64 {
        match self {
            Self::Minimise => -value,
            Self::Maximise => value,
        }
    }
}

/// How the next point is chosen. The first two rules read a prediction's mean and standard
/// deviation, observation noise included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Acquisition {
    /// The most expected improvement on the best value told; before any is told, the best mean.
    ExpectedImprovement,
    /// The best optimistic bound (Srinivas et al. 2010).
    Ucb {
        /// How many standard deviations the bound lies from the mean.
        sds: f64,
    },
    /// The best point of one function drawn from the posterior (Thompson 1933).
    ///
    /// The function is the learner's mean after it has also seen a [joint draw](crate::joint) at a
    /// shortlist of promising points. For an exact learner with little noise, that is an exact draw
    /// where the shortlist covers the domain. A neural process should have been trained on
    /// contexts of that length.
    Thompson {
        /// The points that are drawn. Each costs one adaptation.
        shortlist: usize,
    },
    /// Any point, with equal chances. The learner is not called.
    Random,
}

impl Acquisition {
    pub(super) fn check(self) -> Result<(), SettingError> {
        match self {
            Self::Ucb { sds } => within("sds", sds, 0.0..=1e6),
            Self::Thompson { shortlist } => within("shortlist", shortlist, 1..=4096),
            Self::ExpectedImprovement | Self::Random => Ok(()),
        }
    }

    /// Higher is better, in the result as in `mean` and `best`.
    pub(super) fn score(self, mean: f64, sd: f64, best: Option<f64>) -> f64 {
        match (self, best) {
            (Self::ExpectedImprovement, Some(best)) => log_expected_improvement(mean - best, sd),
            (Self::Ucb { sds }, _) => mean + sds * sd,
            _ => mean,
        }
    }
}

/// `ln E max(0, gain + sd · ε) = ln sd + ln(φ(z) + z Φ(z))` for a standard normal `ε`, where
/// `z = gain / sd` (Jones, Schonlau and Welch 1998).
///
/// The logarithm keeps points in order where the improvement itself would underflow.
pub fn log_expected_improvement(gain: f64, sd: f64) -> f64 {
    let z = gain / sd;
    if !z.is_finite() {
        return gain.max(0.0).ln();
    }
    let log_density = -0.5 * z * z - LOG_ROOT_TWO_PI;
    if z < -30.0 {
        let small = 1.0 / (z * z);
        return sd.ln() + log_density + (small * (1.0 - small * (3.0 - 15.0 * small))).ln();
    }
    sd.ln() + (log_density.exp() + 0.5 * z * libm::erfc(-z * FRAC_1_SQRT_2)).ln()
}
