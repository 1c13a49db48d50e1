//! What keeps empirical Bayes from overfitting: priors on the hyperparameters, and an allowance for
//! their having been estimated.

use serde::{Deserialize, Serialize};

use super::hyper::Hyper;
use crate::features::Encoder;
use crate::kernel::Matern32;
use crate::warp::Shape;

/// For each of [`Hyper::per_input`], the value above which the prior falls like a normal's. Heavy
/// tails alone would let a search drift to where no matrix factorises.
const CEILINGS: [f64; 4] = [0.5, 2.5, 0.0, 2.5];
const CEILING_SD: f64 = 0.5;
/// The Student-t prior's degrees of freedom.
const FREEDOM: f64 = 2.0;

/// Weak normal priors on the hyperparameters, except those that weigh single inputs.
///
/// Each of those has a Student-t prior around a learned typical value, narrower the more inputs
/// there are. Inputs are then treated alike unless the data insist, which among many inputs a
/// chance pattern does not.
pub struct HyperPrior {
    pub mean: Hyper,
    /// Infinite where the Student-t prior applies.
    sd: Hyper,
    scale: f64,
}

/// Factors on the predictive variance. Estimated variances are as often too small as too large, and
/// intervals that took them as known would cover too little where tasks or rows are few.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Caution {
    /// On the variance of the task's function.
    pub function: f64,
    /// On that of the noise.
    pub noise: f64,
}

impl HyperPrior {
    /// Priors for labels of unit variance. The more inputs there are, the less each is expected to
    /// matter, so that the variance which they explain together stays the same.
    pub fn new(encoder: &Encoder) -> Self {
        let slopes = encoder.groups.last().copied().unwrap_or(0);
        let share = 1.0 / (slopes.max(1) as f64).sqrt();
        let per_column =
            |constant: f64, slope: f64, count: usize| [vec![constant], vec![slope; count]].concat();
        let kernel = |log_amplitude, log_rate| Matern32 {
            log_amplitude,
            log_rates: vec![log_rate; encoder.kernel_inputs()],
            numeric: encoder.numbers(),
        };
        let typical = [0.4, 0.5, 0.15, 0.5].map(|total: f64| (total * share).ln());
        let mean = Hyper {
            shape: Shape { shift: 0.0, log_width: 2.0 },
            log_noise: -1.0,
            shared_log_sds: per_column(0.0, typical[0], slopes),
            shared_kernel: kernel(-1.2, typical[1]),
            task_log_sds: per_column(-1.0, typical[2], slopes),
            loadings: per_column(1.0, 0.0, encoder.numbers()),
            task_kernel: kernel(-1.5, typical[3]),
            typical,
        };
        let sd = Hyper {
            shape: Shape { shift: 4.0, log_width: 2.0 },
            log_noise: 1.5,
            shared_log_sds: per_column(0.5, f64::INFINITY, slopes),
            shared_kernel: kernel(1.5, f64::INFINITY),
            task_log_sds: per_column(1.0, f64::INFINITY, slopes),
            loadings: per_column(1.0, 1.5 * share, encoder.numbers()),
            task_kernel: kernel(1.5, f64::INFINITY),
            typical: [1.2; 4],
        };
        Self { mean, sd, scale: 1.5 * share }
    }

    /// Minus the log prior density, up to a constant, and its gradient.
    pub fn penalty(&self, hyper: &Hyper) -> (f64, Vec<f64>) {
        let normals = self.mean.to_vec().into_iter().zip(self.sd.to_vec());
        let terms = hyper
            .to_vec()
            .into_iter()
            .zip(normals)
            .map(|(value, (mean, sd))| normal_penalty(value - mean, sd));
        let (penalties, gradient): (Vec<f64>, Vec<f64>) = terms.unzip();
        let (mut total, mut gradient) = (penalties.iter().sum(), hyper.with(gradient));
        let mut hyper = hyper.clone();
        for (list, typical) in hyper.typical.into_iter().enumerate() {
            for (input, value) in hyper.per_input()[list].iter().enumerate() {
                let (penalty, slope) = student_penalty(value - typical, self.scale);
                let (wall, push) = normal_penalty((value - CEILINGS[list]).max(0.0), CEILING_SD);
                total += penalty + wall;
                gradient.per_input()[list][input] += slope + push;
                gradient.typical[list] -= slope;
            }
        }
        (total, gradient.to_vec())
    }
}

impl Caution {
    /// Akaike's final prediction error, `(n + p) / (n − p)`, for one variance between
    /// `tasks`, and to first order for five hyperparameters that compete with the noise for `rows`.
    pub fn new(tasks: usize, rows: usize) -> Self {
        let (tasks, rows) = (tasks as f64, rows as f64);
        Self { function: (tasks + 1.0) / (tasks - 1.0), noise: 1.0 + 10.0 / rows }
    }
}

/// `−ln N(gap; 0, sd²)` up to a constant, and its derivative.
fn normal_penalty(gap: f64, sd: f64) -> (f64, f64) {
    (0.5 * (gap / sd).powi(2), gap / (sd * sd))
}

/// The same for Student's t with this `scale`.
fn student_penalty(gap: f64, scale: f64) -> (f64, f64) {
    let spread = FREEDOM * scale * scale;
    (
        0.5 * (FREEDOM + 1.0) * (gap * gap / spread).ln_1p(),
        (FREEDOM + 1.0) * gap / (spread + gap * gap),
    )
}
