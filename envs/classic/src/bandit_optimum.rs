//! The Bayes-optimal return of short bandit trials, by dynamic programming over beliefs.

use std::collections::HashMap;

use crate::Bandit;

/// Beyond this, beliefs are too many to list.
const MAX_PULLS: usize = 20;

/// Successes and failures of each arm, sorted because arms are exchangeable.
type Belief = Vec<(u8, u8)>;

impl Bandit {
    /// The greatest expected return of any agent, for trials of at most 20 pulls.
    pub fn bayes_optimal_return(&self) -> Option<f64> {
        // A trial cannot touch more arms than it has pulls.
        let untried = vec![(0, 0); self.arms.min(self.pulls)];
        (self.pulls <= MAX_PULLS).then(|| optimal_value(untried, self.pulls, &mut HashMap::new()))
    }
}

/// V(b) = maxₐ pₐ·(1 + V(b after a success)) + (1 − pₐ)·V(b after a failure).
fn optimal_value(mut belief: Belief, pulls_left: usize, known: &mut HashMap<Belief, f64>) -> f64 {
    if pulls_left == 0 {
        return 0.0;
    }
    belief.sort_unstable();
    if let Some(&value) = known.get(&belief) {
        return value;
    }
    let mut best = 0.0_f64;
    for arm in (0..belief.len()).filter(|&arm| arm == 0 || belief[arm] != belief[arm - 1]) {
        let (successes, failures) = belief[arm];
        let chance = f64::from(successes + 1) / f64::from(successes + failures + 2);
        let mut after = |counts| {
            let mut next = belief.clone();
            next[arm] = counts;
            optimal_value(next, pulls_left - 1, known)
        };
        let value = chance * (1.0 + after((successes + 1, failures)))
            + (1.0 - chance) * after((successes, failures + 1));
        best = best.max(value);
    }
    known.insert(belief, best);
    best
}

#[cfg(test)]
mod tests {
    use crate::{Bandit, BanditSettings};

    fn optimum(pulls: usize, arms: usize) -> Option<f64> {
        Bandit::new(BanditSettings { arms, pulls }).unwrap().bayes_optimal_return()
    }

    #[test]
    fn matches_known_values() {
        // One arm leaves no choice. With two pulls, stay after a success and move after a failure.
        let two_pulls = 0.5 + 0.5 * (2.0 / 3.0) + 0.5 * 0.5;
        for (pulls, arms, expected) in
            [(7, 1, 3.5), (2, 2, two_pulls), (10, 5, 6.6600), (10, 10, 6.7140), (10, 50, 6.7140)]
        {
            assert!((optimum(pulls, arms).unwrap() - expected).abs() < 5e-5, "n={pulls}, k={arms}");
        }
        assert_eq!(optimum(21, 2), None);
    }
}
