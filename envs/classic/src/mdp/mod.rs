//! Random tabular MDPs (Duan et al. 2016, section 3.2).

mod oracle;
#[cfg(test)]
mod tests;

use priorwise_core::{
    Action, Outcome, Rng, SettingError, Space, Spec, TaskFamily, settings::within,
};
use rand::RngExt;
use rand_distr::{Gamma, StandardNormal};
use serde::{Deserialize, Serialize};

/// The most numbers in one table of a task, since a batch holds hundreds of tasks at once.
const MAX_ENTRIES: usize = 500_000;

/// The size of an [`Mdp`] and the distribution of its tasks. The defaults are the paper's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MdpSettings {
    /// The number of states.
    pub states: usize,
    /// The number of actions.
    pub actions: usize,
    /// Episodes in a trial, n.
    pub episodes: usize,
    /// Steps in an episode.
    pub horizon: usize,
    /// The Dirichlet parameter of each next state. Small values make moves nearly deterministic.
    pub concentration: f64,
    /// The mean of the mean rewards.
    pub reward_mean: f32,
    /// The standard deviation of the mean rewards.
    pub reward_deviation: f32,
    /// The standard deviation of a reward about its mean.
    pub reward_noise: f32,
}

impl Default for MdpSettings {
    fn default() -> Self {
        Self {
            states: 10,
            actions: 5,
            episodes: 10,
            horizon: 10,
            concentration: 1.0,
            reward_mean: 1.0,
            reward_deviation: 1.0,
            reward_noise: 1.0,
        }
    }
}

/// One MDP. Its tables are indexed by the pair `state * actions + action`.
#[derive(Clone, Debug, PartialEq)]
pub struct MdpTask {
    /// The mean reward of each pair.
    pub rewards: Vec<f32>,
    /// The chance of each next state after each pair, `[pair, next]`.
    pub transitions: Vec<f32>,
}

/// MDPs with Dirichlet transitions and normal rewards whose means are normal too.
///
/// The observation is the state. Every episode starts in state 0 and runs to its time limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mdp {
    settings: MdpSettings,
    weight: Gamma<f64>,
}

impl Mdp {
    /// A family of MDPs of the given size.
    pub fn new(settings: MdpSettings) -> Result<Self, SettingError> {
        let MdpSettings { states, actions, .. } = settings;
        within("states", states, 1..=MAX_ENTRIES.isqrt())?;
        within("actions", actions, 1..=(MAX_ENTRIES / (states * states)).min(10_000))?;
        within("episodes", settings.episodes, 1..=100_000)?;
        within("horizon", settings.horizon, 1..=MAX_ENTRIES / (states * actions))?;
        within("concentration", settings.concentration, 0.01..=1e6)?;
        within("reward_mean", settings.reward_mean, -1e6..=1e6)?;
        within("reward_deviation", settings.reward_deviation, 0.0..=1e6)?;
        within("reward_noise", settings.reward_noise, 0.0..=1e6)?;
        let weight = Gamma::new(settings.concentration, 1.0).expect("the shape is positive");
        Ok(Self { settings, weight })
    }

    /// The settings that it was made with.
    pub fn settings(&self) -> &MdpSettings {
        &self.settings
    }
}

impl TaskFamily for Mdp {
    type Task = MdpTask;
    type State = usize;

    fn spec(&self) -> Spec {
        let MdpSettings { states, actions, episodes, horizon, .. } = self.settings;
        let (observation, action) = (Space::Discrete(states), Space::Discrete(actions));
        Spec { observation, action, rewards: None, episodes, horizon }
    }

    fn sample_task(&self, rng: &mut Rng) -> MdpTask {
        let MdpSettings { states, actions, reward_mean, reward_deviation, .. } = self.settings;
        let reward = |_| reward_mean + reward_deviation * rng.sample::<f32, _>(StandardNormal);
        let rewards = (0..states * actions).map(reward).collect();
        let mut transitions = Vec::with_capacity(states * actions * states);
        let mut weights = vec![0.0; states];
        for _ in 0..states * actions {
            // At a small concentration every weight of a row may underflow.
            weights.fill_with(|| rng.sample(self.weight) + 1e-300);
            let scale = weights.iter().sum::<f64>().recip();
            transitions.extend(weights.iter().map(|weight| (weight * scale) as f32));
        }
        MdpTask { rewards, transitions }
    }

    fn start(&self, _: &MdpTask, _: &mut Rng) -> usize {
        0
    }

    fn advance(
        &self,
        task: &MdpTask,
        state: &mut usize,
        action: Action<'_>,
        rng: &mut Rng,
    ) -> Outcome {
        let MdpSettings { states, actions, reward_noise, .. } = self.settings;
        let pair = *state * actions + action.index();
        // Counting has no branch to mispredict, and the last state takes any rounding error.
        let mut left: f32 = rng.random();
        let passed = |&chance: &f32| {
            left -= chance;
            usize::from(left >= 0.0)
        };
        *state = task.transitions[pair * states..][..states - 1].iter().map(passed).sum();
        let noise = reward_noise * rng.sample::<f32, _>(StandardNormal);
        Outcome { reward: task.rewards[pair] + noise, terminal: false }
    }

    fn observe(&self, state: &usize, observation: &mut [f32]) {
        observation[0] = *state as f32;
    }
}
