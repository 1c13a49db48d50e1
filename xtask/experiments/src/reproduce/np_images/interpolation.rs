//! The baseline: a stationary GP, tuned for one setting.

use priorwise_core::{Key, episodes::Episodes};
use priorwise_fewshot::evaluation;
use priorwise_gp::{
    ExactGp,
    kernel::{Correlation, Stationary},
};

use crate::reproduce::few_shot;

/// Ways to move one hyperparameter by a factor. The scale takes the noise along, which leaves the
/// predicted mean as it is.
const MOVES: [fn(&mut ExactGp, f64); 5] = [
    |gp, by| gp.kernel.lengths[0] *= by,
    |gp, by| gp.kernel.lengths[1] *= by,
    |gp, by| (gp.scale, gp.noise) = (gp.scale * by, gp.noise * by),
    |gp, by| gp.noise *= by.powi(3),
    |gp, by| gp.mean *= by,
];

/// The kernel and the hyperparameters with the least NLL on `validation`, by a compass search whose
/// steps are each of `factors` in turn.
pub fn tuned(validation: &Episodes, factors: &[f64], key: Key) -> anyhow::Result<ExactGp> {
    let error =
        |gp: &ExactGp| anyhow::Ok(evaluation::score(gp, validation, key, evaluation::nll)?.mean());
    let search = |&correlation: &Correlation, _: &str| {
        let kernel = Stationary::isotropic(correlation, 2, 0.15);
        let mut best = ExactGp { kernel, mean: 0.12, scale: 0.28, noise: 0.04 };
        let mut least = error(&best)?;
        for (&factor, step) in factors.iter().flat_map(|factor| MOVES.map(|step| (factor, step))) {
            for by in [factor, factor.recip()] {
                let before = least;
                loop {
                    let mut moved = best.clone();
                    step(&mut moved, by);
                    match error(&moved)? {
                        found if found < least - 1e-4 => (best, least) = (moved, found),
                        _ => break,
                    }
                }
                if least < before {
                    break;
                }
            }
        }
        Ok((best, least))
    };
    Ok(few_shot::tune([Correlation::Matern52, Correlation::Rbf], search)?.1)
}
