//! Gittins indices by calibration (Gittins, Glazebrook and Weber 2011).
//!
//! An arm's index is the sure reward λ at which pulling it, with the option to retire to the sure
//! reward later, is worth as much as retiring now. Backward induction finds the advantage of
//! pulling on a grid of λ, and the index is where the advantage crosses zero.

use rayon::prelude::*;

use super::Posterior;

/// Intervals between the values of λ.
const GRID: usize = 256;

/// The advantage of pulling over retiring, at each λ.
type Advantages = [f32; GRID + 1];

/// Indices for an endless trial with discounted rewards.
#[derive(Clone, Debug)]
pub struct Gittins(Vec<f32>);

impl Gittins {
    /// Tabulates every posterior of fewer than `pulls` pulls. `discount` is below 1.
    pub fn new(pulls: usize, discount: f32) -> Self {
        let effective_horizon = 1.0 / (1.0 - discount);
        let lookahead = (4.0 * effective_horizon) as usize;
        Self(calibrate(pulls + lookahead, pulls, discount, effective_horizon))
    }

    /// The index of a tabulated posterior.
    pub fn index(&self, arm: Posterior) -> f32 {
        self.0[place(arm).1]
    }
}

/// Indices for a trial with a known number of pulls left and no discount.
#[derive(Clone, Debug)]
pub struct FiniteGittins(Vec<Vec<f32>>);

impl FiniteGittins {
    /// Tabulates every state of a trial of `pulls` pulls, in 4·pulls³/6 bytes.
    pub fn new(pulls: usize) -> Self {
        // A pull keeps the sum of an arm's pulls and the pulls left, so each sum stands alone.
        Self((0..=pulls).into_par_iter().map(|sum| calibrate(sum, sum, 1.0, 0.0)).collect())
    }

    /// The index of `arm` with `pulls_left` pulls to go, the next included.
    pub fn index(&self, arm: Posterior, pulls_left: usize) -> f32 {
        let (pulls, at) = place(arm);
        self.0[pulls + pulls_left][at]
    }
}

/// An arm's pulls, and its place in a triangular table by pulls and then successes.
fn place(arm: Posterior) -> (usize, usize) {
    let (pulls, successes) = ((arm.count() - 1.5) as usize, (arm.alpha - 0.5) as usize);
    (pulls, triangle(pulls) + successes.min(pulls))
}

fn triangle(side: usize) -> usize {
    side * (side + 1) / 2
}

/// The indices of all posteriors of fewer than `kept` pulls, looking ahead to `depth` pulls.
/// There learning stops, and the arm is worth `tail` more pulls at its posterior mean.
fn calibrate(depth: usize, kept: usize, discount: f32, tail: f32) -> Vec<f32> {
    let sure: Advantages = std::array::from_fn(|at| at as f32 / GRID as f32);
    let chance = |successes: usize, pulls: usize| (successes + 1) as f32 / (pulls + 2) as f32;
    let at_depth = |successes| sure.map(|sure| tail * (chance(successes, depth) - sure));
    let mut by_successes: Vec<Advantages> = (0..=depth).map(at_depth).collect();
    let mut indices = vec![0.0; triangle(kept)];
    for pulls in (0..depth).rev() {
        for successes in 0..=pulls {
            let chance = chance(successes, pulls);
            let (lower, higher) = by_successes.split_at_mut(successes + 1);
            let here = &mut lower[successes];
            for ((advantage, after_success), sure) in here.iter_mut().zip(&higher[0]).zip(&sure) {
                let later = chance * after_success.max(0.0) + (1.0 - chance) * advantage.max(0.0);
                *advantage = chance - sure + discount * later;
            }
            if pulls < kept {
                indices[triangle(pulls) + successes] = crossing(here);
            }
        }
    }
    indices
}

/// Where the advantage, positive at λ = 0 and negative at λ = 1, crosses zero.
fn crossing(advantages: &Advantages) -> f32 {
    let after = advantages.partition_point(|&advantage| advantage > 0.0);
    let (above, below) = (advantages[after - 1], advantages[after]);
    ((after - 1) as f32 + above / (above - below)) / GRID as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_horizons_match_their_closed_forms() {
        let table = FiniteGittins::new(12);
        for (alpha, beta) in [(1.0, 1.0), (4.0, 2.0), (1.0, 9.0)] {
            let arm = Posterior { alpha, beta };
            let (now, after_success) = (arm.mean(), Posterior { alpha: alpha + 1.0, beta }.mean());
            assert!((table.index(arm, 1) - now).abs() < 1e-5);
            assert!((table.index(arm, 2) - now * (1.0 + after_success) / (1.0 + now)).abs() < 1e-5);
        }
    }

    #[test]
    fn discounted_indices_match_the_classical_table() {
        for (discount, alpha, beta, expected) in [
            (0.9, 1.0, 1.0, 0.7029),
            (0.9, 2.0, 1.0, 0.8001),
            (0.9, 1.0, 2.0, 0.5001),
            (0.99, 1.0, 1.0, 0.8699),
        ] {
            let index = Gittins::new(3, discount).index(Posterior { alpha, beta });
            assert!((index - expected).abs() < 3e-4, "{index} for {expected}");
        }
    }
}
