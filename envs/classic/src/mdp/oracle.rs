//! What is known of an MDP given its task, and the scores that follow from it.

use priorwise_core::{
    Agent, EnvironmentError, Key, Oracle, Summary,
    evaluation::{Gaps, evaluate_each},
    family::task_of,
};

use super::{Mdp, MdpSettings, MdpTask};

impl Mdp {
    /// The agent's return on `trials` tasks: the mean of [`Self::return_estimates`].
    pub fn expected_return(
        &self,
        agent: &dyn Agent,
        trials: usize,
        key: Key,
    ) -> Result<Summary, EnvironmentError> {
        Ok(Summary::of(&self.return_estimates(agent, trials, key)?))
    }

    /// An unbiased estimate of the agent's expected return from each of `trials` tasks: that task's
    /// estimate of [`Self::known_task_return`], less the agent's summed gaps.
    ///
    /// They are far less noisy than sums of rewards. Agents scored with the same `key` meet the
    /// same tasks in the same order, so their estimates may be paired.
    pub fn return_estimates(
        &self,
        agent: &dyn Agent,
        trials: usize,
        key: Key,
    ) -> Result<Vec<f64>, EnvironmentError> {
        let [_, regrets] = evaluate_each(self, Some(self), agent, trials, key)?;
        let optima = self.optimum_estimates(trials, key);
        Ok(optima.into_iter().zip(regrets).map(|(optimum, regret)| optimum - regret).collect())
    }

    /// The expected return of an agent that knows the task, estimated on `tasks` tasks.
    pub fn known_task_return(&self, tasks: usize, key: Key) -> Summary {
        Summary::of(&self.optimum_estimates(tasks, key))
    }

    /// The expected return of always taking the action with the highest mean reward:
    /// n·H·(mean + deviation·E max of A standard normals). It is exact, because where such an agent
    /// goes is independent of how high the highest means are.
    pub fn myopic_return(&self) -> f64 {
        let MdpSettings { actions, episodes, horizon, reward_mean, reward_deviation, .. } =
            self.settings;
        let step = f64::from(reward_mean) + f64::from(reward_deviation) * expected_maximum(actions);
        (episodes * horizon) as f64 * step
    }

    /// n·(V* − V_myopic) + E n·V_myopic on each task. The control variate removes nearly all of the
    /// spread of V* between tasks, which would otherwise swamp that of the gaps.
    fn optimum_estimates(&self, tasks: usize, key: Key) -> Vec<f64> {
        let MdpSettings { actions, episodes, .. } = self.settings;
        let myopic_return = self.myopic_return();
        let estimate = |key| {
            let task = task_of(self, key);
            let myopic: Vec<usize> = task.rewards.chunks(actions).map(highest).collect();
            let gain = self.induct(&task, |_, values| values[highest(values)])
                - self.induct(&task, |state, values| values[myopic[state]]);
            myopic_return + episodes as f64 * f64::from(gain)
        };
        key.indices(0..tasks).into_iter().map(estimate).collect()
    }

    /// Backward induction: Q(s, a) = μ(s, a) + Σ P(s′ | s, a)·V(s′), and V(s) = `value(s, Q(s, ·))`,
    /// called for each state from the last step to the first. Returns the start's value.
    fn induct(&self, task: &MdpTask, mut value: impl FnMut(usize, &[f32]) -> f32) -> f32 {
        let MdpSettings { states, actions, horizon, .. } = self.settings;
        let (mut values, mut action_values) = (vec![0.0; states], task.rewards.clone());
        for _ in 0..horizon {
            let pairs = task.rewards.iter().zip(task.transitions.chunks_exact(states));
            for (slot, (reward, chances)) in action_values.iter_mut().zip(pairs) {
                *slot = reward + chances.iter().zip(&values).map(|(p, v)| p * v).sum::<f32>();
            }
            for (state, action_values) in action_values.chunks_exact(actions).enumerate() {
                values[state] = value(state, action_values);
            }
        }
        values[0]
    }
}

impl Oracle for Mdp {
    /// V*ₕ(s) − Q*ₕ(s, a) at step h of an episode.
    fn gaps(&self, key: Key) -> Gaps {
        let MdpSettings { states, actions, horizon, .. } = self.settings;
        let mut gaps = Vec::with_capacity(horizon * states * actions);
        self.induct(&task_of(self, key), |_, values| {
            let best = values[highest(values)];
            gaps.extend(values.iter().map(|value| best - value));
            best
        });
        let mut later_steps = (0..horizon).rev().cycle();
        Box::new(move |observation, action| {
            let row = later_steps.next().unwrap_or(0) * states + observation[0] as usize;
            f64::from(gaps[row * actions + action.index()])
        })
    }
}

fn highest(values: &[f32]) -> usize {
    (1..values.len()).fold(0, |best, at| if values[at] > values[best] { at } else { best })
}

/// E max of `count` standard normals, ∫ x dΦ(x)ᶜᵒᵘⁿᵗ, by the midpoint rule.
fn expected_maximum(count: usize) -> f64 {
    const CELLS: usize = 1 << 14;
    let middles = (0..CELLS).map(|cell| 16.0 * (cell as f64 + 0.5) / CELLS as f64 - 8.0);
    let density = |x: f64| (-0.5 * x * x).exp();
    let total: f64 = middles.clone().map(density).sum();
    let (mut below, mut all_below, mut mean) = (0.0, 0.0, 0.0);
    for x in middles {
        below += density(x) / total;
        let next = f64::powi(below, count as i32);
        mean += x * (next - all_below);
        all_below = next;
    }
    mean
}
