//! The optimal values of each candidate, as if it were known.

use super::{
    belief::Belief,
    tables::{Edge, Tables},
};
use crate::SetupError;

const MAX_BACKUPS: usize = 50_000_000;

#[derive(Debug)]
pub(super) struct KnownTasks {
    /// V* − Q*, `[candidate, later steps, state, action]`.
    gaps: Vec<f64>,
    /// Horizon, states and actions.
    shape: [usize; 3],
    /// The expected return of a trial.
    pub expected_return: f64,
}

impl KnownTasks {
    /// Backward induction through one episode of each candidate.
    pub fn solve(tables: &Tables) -> Result<Self, SetupError> {
        let &Tables { ref spec, states, actions, .. } = tables;
        if tables.size().saturating_mul(spec.horizon) > MAX_BACKUPS {
            let needs = "a prior whose branches × horizon are at most 50,000,000";
            return Err(SetupError::Unsuitable { needs, spec: spec.clone() });
        }
        let mut gaps = Vec::with_capacity(tables.chances.len() * spec.horizon * states * actions);
        let mut expected_return = 0.0;
        for (candidate, chance) in tables.chances.iter().enumerate() {
            let mut later = vec![0.0; states];
            for _ in 0..spec.horizon {
                let worth = |Edge { seen, chance, .. }: &Edge| {
                    chance * (seen.reward() + if seen.terminal { 0.0 } else { later[seen.next] })
                };
                let value = |state| {
                    let edges = |action| tables.edges(candidate, state, action);
                    let first = gaps.len();
                    gaps.extend((0..actions).map(|by| edges(by).iter().map(worth).sum::<f64>()));
                    let best = gaps[first..].iter().copied().fold(f64::MIN, f64::max);
                    gaps[first..].iter_mut().for_each(|value| *value = best - *value);
                    best
                };
                later = (0..states).map(value).collect();
            }
            expected_return += spec.episodes as f64 * chance * later[tables.start];
        }
        Ok(Self { gaps, shape: [spec.horizon, states, actions], expected_return })
    }

    /// What each action gives up in `candidate`, after `step` steps of an episode.
    pub fn gaps(&self, candidate: usize, step: usize, state: usize) -> &[f64] {
        let [horizon, states, actions] = self.shape;
        let later = (horizon - 1).saturating_sub(step);
        &self.gaps[((candidate * horizon + later) * states + state) * actions..][..actions]
    }

    /// Each action with its gap averaged over `belief`, the least first.
    pub fn ranked_actions(&self, belief: &Belief, step: usize, state: usize) -> Vec<(usize, f64)> {
        let mut ranked: Vec<_> = (0..self.shape[2]).map(|action| (action, 0.0)).collect();
        for (candidate, chance) in belief.chances() {
            let gaps = self.gaps(candidate, step, state);
            ranked.iter_mut().zip(gaps).for_each(|((_, mean), gap)| *mean += chance * gap);
        }
        ranked.sort_by(|left, right| left.1.total_cmp(&right.1));
        ranked
    }
}
