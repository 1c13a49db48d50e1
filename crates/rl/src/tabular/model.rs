//! One tabular MDP, and backward induction in it.

/// An MDP whose tables are indexed by the pair `state * actions + action`.
///
/// A step leads to one of the states or ends the episode. The weights of these outcomes are stored
/// without normalisation, so that Dirichlet counts and gamma draws serve as they are, and outcome by
/// outcome, so that a backup runs along all pairs at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub(super) states: usize,
    pub(super) actions: usize,
    /// `[pair]`.
    pub(super) rewards: Vec<f32>,
    /// `[outcome, pair]`. The last outcome is the end of the episode.
    pub(super) weights: Vec<f32>,
    /// The weights summed over outcomes, `[pair]`.
    pub(super) totals: Vec<f32>,
}

impl Model {
    /// The number of states.
    pub fn states(&self) -> usize {
        self.states
    }

    /// The number of actions.
    pub fn actions(&self) -> usize {
        self.actions
    }

    /// The mean reward of each pair.
    pub fn rewards(&self) -> &[f32] {
        &self.rewards
    }

    /// The chance that `pair` leads to the state `next`, or with `None` that it ends the episode.
    pub fn chance(&self, pair: usize, next: Option<usize>) -> f32 {
        self.weights[next.unwrap_or(self.states) * self.totals.len() + pair] / self.totals[pair]
    }

    /// One Bellman backup, Q(s, a) = r(s, a) + Σ P(s′ | s, a)·V(s′). The episode's end is worth 0.
    ///
    /// `rewards` and `out` are `[pair]`, and `values` is `[state]`.
    pub fn backup(&self, rewards: &[f32], values: &[f32], out: &mut [f32]) {
        out.fill(0.0);
        for (weights, &value) in self.weights.chunks_exact(self.totals.len()).zip(values) {
            out.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight * value);
        }
        for ((sum, reward), total) in out.iter_mut().zip(rewards).zip(&self.totals) {
            *sum = reward + *sum / total;
        }
    }
}

/// Action values for each number of steps left. Solving again reuses the memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    actions: usize,
    /// `[steps left − 1, pair]`.
    action_values: Vec<f32>,
    /// `[state]`, for the most steps.
    values: Vec<f32>,
}

impl Plan {
    /// Backward induction over `steps` steps of `model`'s transitions, with `rewards` `[pair]`.
    pub fn solve(&mut self, model: &Model, rewards: &[f32], steps: usize) {
        self.solve_with(model, steps, |left, values, out| match left {
            1 => out.copy_from_slice(rewards),
            _ => model.backup(rewards, values, out),
        });
    }

    /// Backward induction with a backup of your own. It is given the steps left, from 1 up, and the
    /// values `[state]` one step later, and fills the action values `[pair]`.
    pub fn solve_with(
        &mut self,
        model: &Model,
        steps: usize,
        mut backup: impl FnMut(usize, &[f32], &mut [f32]),
    ) {
        self.actions = model.actions;
        self.action_values.resize(steps * model.rewards.len(), 0.0);
        self.values.clear();
        self.values.resize(model.states, 0.0);
        for (left, out) in (1..).zip(self.action_values.chunks_exact_mut(model.rewards.len())) {
            backup(left, &self.values, out);
            for (value, choices) in self.values.iter_mut().zip(out.chunks_exact(model.actions)) {
                *value = greatest(choices);
            }
        }
    }

    /// Q(`state`, ·) with `left` steps to go, this one included.
    ///
    /// # Panics
    /// Unless `left` is from 1 to the steps that were solved for.
    pub fn action_values(&self, left: usize, state: usize) -> &[f32] {
        let row = (left - 1) * self.values.len() + state;
        &self.action_values[row * self.actions..][..self.actions]
    }

    /// V(·) with all the steps to go.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// Keeps the greater of each action value and its counterpart in `other`, of the same size.
    pub(super) fn raise_to(&mut self, other: &Self) {
        let ours = self.action_values.iter_mut().chain(&mut self.values);
        for (ours, theirs) in ours.zip(other.action_values.iter().chain(&other.values)) {
            *ours = ours.max(*theirs);
        }
    }
}

/// A plain comparison is one instruction; `f32::max` also looks for NaN.
pub(super) fn greatest(values: &[f32]) -> f32 {
    values.iter().fold(f32::MIN, |best, &value| if best > value { best } else { value })
}
