//! A [`FinitePrior`], checked and indexed.

use std::collections::{BTreeMap, HashMap};

use priorwise_core::{
    SettingError, Space, Spec,
    finite_prior::{Branch, FinitePrior},
    settings::within,
};

use super::belief::LogWeight;
use crate::SetupError;

/// How far from 1 a sum of chances may be. Chances that were once `f32` pass.
const TOLERANCE: f64 = 1e-5;

/// All that an agent sees of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Seen {
    reward_bits: u32,
    pub next: usize,
    pub terminal: bool,
}

impl Seen {
    pub fn new(reward: f32, next: usize, terminal: bool) -> Self {
        Self { reward_bits: bits(reward), next, terminal }
    }

    pub fn reward(self) -> f64 {
        f32::from_bits(self.reward_bits).into()
    }
}

/// Adding zero gives −0 the bits of 0.
fn bits(value: f32) -> u32 {
    (value + 0.0).to_bits()
}

/// A [`Branch`] of positive chance that no other branch of its step looks like.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub seen: Seen,
    pub chance: f64,
    pub log_chance: LogWeight,
}

#[derive(Debug)]
pub(super) struct Tables {
    pub spec: Spec,
    pub states: usize,
    pub actions: usize,
    pub start: usize,
    /// The prior probability of each candidate.
    pub chances: Vec<f64>,
    /// `[candidate, state, action]`.
    edges: Vec<Vec<Edge>>,
    state_by_observation: HashMap<Vec<u32>, usize>,
}

impl Tables {
    pub fn new(prior: &FinitePrior) -> Result<Self, SetupError> {
        let FinitePrior { spec, observations, start, candidates } = prior;
        let Space::Discrete(actions @ 1..) = spec.action else {
            return Err(SetupError::Unsuitable { needs: "discrete actions", spec: spec.clone() });
        };
        let states = observations.len();
        within("observations", states, 1..=usize::MAX)?;
        within("start", *start, 0..=states - 1)?;
        within("horizon", spec.horizon, 1..=usize::MAX)?;
        let mut state_by_observation = HashMap::new();
        for (state, row) in (0..states).map(|state| (state, observations.row(state))) {
            let again = state_by_observation.insert(row.iter().copied().map(bits).collect(), state);
            if again.is_some() || !spec.observation.contains(row) {
                let value = format!("{row:?} in state {state}");
                let expected = format!("distinct elements of {:?}", spec.observation);
                return Err(SettingError::new("observations", value, expected).into());
            }
        }
        let chances: Vec<f64> = candidates.iter().map(|candidate| candidate.chance).collect();
        let total = total_chance(chances.iter().copied(), || "the candidates".into())?;
        let mut edges = Vec::new();
        for (number, candidate) in candidates.iter().enumerate() {
            if Some(candidate.branches.len()) != states.checked_mul(actions) {
                let value = format!("{} lists in candidate {number}", candidate.branches.len());
                let expected = format!("one for each of {states} states and {actions} actions");
                return Err(SettingError::new("branches", value, expected).into());
            }
            for (pair, branches) in candidate.branches.iter().enumerate() {
                let (state, action) = (pair / actions, pair % actions);
                let place = || format!("candidate {number}, state {state}, action {action}");
                edges.push(merge(branches, states, place)?);
            }
        }
        let chances = chances.iter().map(|chance| chance / total).collect();
        let (spec, start) = (spec.clone(), *start);
        Ok(Self { spec, states, actions, start, chances, edges, state_by_observation })
    }

    pub fn edges(&self, candidate: usize, state: usize, action: usize) -> &[Edge] {
        &self.edges[(candidate * self.states + state) * self.actions + action]
    }

    /// The number of edges of all candidates.
    pub fn size(&self) -> usize {
        self.edges.iter().map(Vec::len).sum()
    }

    pub fn state_of(&self, observation: &[f32]) -> Option<usize> {
        let key: Vec<u32> = observation.iter().copied().map(bits).collect();
        self.state_by_observation.get(&key).copied()
    }
}

/// The sum of `chances`, if they are a distribution.
fn total_chance(
    chances: impl Iterator<Item = f64> + Clone,
    place: impl Fn() -> String,
) -> Result<f64, SettingError> {
    let total: f64 = chances.clone().sum();
    if chances.clone().all(|chance| chance >= 0.0) && (total - 1.0).abs() <= TOLERANCE {
        return Ok(total);
    }
    let least = chances.reduce(f64::min).unwrap_or(0.0);
    let value = format!("{total} in all and {least} at least for {}", place());
    Err(SettingError::new("chance", value, "1 in all and never negative"))
}

/// The edges of one step.
fn merge(
    branches: &[Branch],
    states: usize,
    place: impl Fn() -> String,
) -> Result<Vec<Edge>, SettingError> {
    let total = total_chance(branches.iter().map(|branch| branch.chance), &place)?;
    let mut chances = BTreeMap::new();
    for &Branch { chance, reward, next, terminal } in branches {
        if next >= states || !reward.is_finite() {
            let value = format!("the reward {reward} and the state {next} for {}", place());
            let expected = format!("finite rewards and states below {states}");
            return Err(SettingError::new("branches", value, expected));
        }
        *chances.entry(Seen::new(reward, next, terminal)).or_insert(0.0) += chance / total;
    }
    let edge = |(seen, chance)| Edge { seen, chance, log_chance: LogWeight::of(chance) };
    Ok(chances.into_iter().filter(|&(_, chance)| chance > 0.0).map(edge).collect())
}
