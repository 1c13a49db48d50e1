//! A check of a finished search for curves that it missed. Among many inputs, the shared kernel can
//! fade out before it has found the few that matter, and no gradient then leads back.

use super::evidence::Block;
use super::hyper::Hyper;

const BINS: usize = 12;
/// A chi-squared variable with `BINS` degrees of freedom passes this once in a thousand. Each
/// e-fold in the number of inputs tested raises the bar by about `PER_E_FOLD`.
const THRESHOLD: f64 = 33.0;
const PER_E_FOLD: f64 = 2.8;

/// A start that gives the shared kernel detail along each number on which the `residuals`, one a
/// row of `blocks`, still depend. `None` if there is no such number.
pub fn restart(
    found: &Hyper,
    prior_mean: &Hyper,
    blocks: &[Block],
    residuals: &[f64],
) -> Option<Hyper> {
    let numbers = found.shared_kernel.numeric;
    let bar = THRESHOLD + PER_E_FOLD * (numbers as f64).ln();
    let designs = || blocks.iter().flat_map(|block| &block.tasks);
    let ranks =
        |input| designs().flat_map(move |design| design.points.col_as_slice(input)).copied();
    let missed: Vec<usize> =
        (0..numbers).filter(|&input| dependence(ranks(input), residuals) > bar).collect();
    let mut start = found.clone();
    let kernel = &mut start.shared_kernel;
    kernel.log_amplitude = kernel.log_amplitude.max(prior_mean.shared_kernel.log_amplitude);
    for &input in &missed {
        kernel.log_rates[input] = (kernel.log_rates[input] + 1.0).max(0.0);
    }
    (!missed.is_empty()).then_some(start)
}

/// `Σ_bins (Σ r)² / Σ r²`, which is about chi-squared if the residuals ignore the ranks.
fn dependence(ranks: impl Iterator<Item = f64>, residuals: &[f64]) -> f64 {
    let mut bins = [(0.0, f64::MIN_POSITIVE); BINS];
    for (rank, residual) in ranks.zip(residuals) {
        let share = 0.5 + rank / 12_f64.sqrt();
        let (sum, squares) = &mut bins[((share * BINS as f64) as usize).min(BINS - 1)];
        *sum += residual;
        *squares += residual * residual;
    }
    bins.iter().map(|(sum, squares)| sum * sum / squares).sum()
}
