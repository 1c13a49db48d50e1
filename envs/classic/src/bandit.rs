//! Bernoulli bandits (Duan et al. 2016, section 3.1).

use priorwise_core::{
    Action, Agent, EnvironmentError, Key, Oracle, Outcome, Rng, SettingError, Space, Spec, Summary,
    TaskFamily, evaluate, evaluation::Gaps, family::task_of, settings::within,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

/// The size of a [`Bandit`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BanditSettings {
    /// The number of arms, k.
    pub arms: usize,
    /// The number of pulls in a trial, n.
    pub pulls: usize,
}

impl Default for BanditSettings {
    fn default() -> Self {
        Self { arms: 5, pulls: 100 }
    }
}

/// Arms that pay 1 or 0, each with its own chance drawn from U(0, 1).
///
/// One pull is one episode, and the observation is always 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bandit {
    pub(crate) arms: usize,
    pub(crate) pulls: usize,
}

impl Bandit {
    /// A family of bandits of the given size.
    pub fn new(BanditSettings { arms, pulls }: BanditSettings) -> Result<Self, SettingError> {
        within("arms", arms, 1..=10_000)?;
        within("pulls", pulls, 1..=100_000)?;
        Ok(Self { arms, pulls })
    }

    /// The expected return of an agent that knows the best arm: n·k/(k + 1).
    pub fn known_arm_return(&self) -> f64 {
        (self.pulls * self.arms) as f64 / (self.arms + 1) as f64
    }

    /// The agent's return on `trials` tasks, as [`Self::known_arm_return`] less its summed gaps.
    ///
    /// That is unbiased, and far less noisy than a sum of rewards.
    pub fn expected_return(
        &self,
        agent: &dyn Agent,
        trials: usize,
        key: Key,
    ) -> Result<Summary, EnvironmentError> {
        let regret =
            evaluate(self, Some(self), agent, trials, key)?.regret.expect("there was an oracle");
        Ok(Summary { mean: self.known_arm_return() - regret.mean, ..regret })
    }
}

impl Oracle for Bandit {
    fn gaps(&self, key: Key) -> Gaps {
        let chances = task_of(self, key);
        let best = chances.iter().copied().fold(0.0, f32::max);
        Box::new(move |_, action| f64::from(best - chances[action.index()]))
    }
}

impl TaskFamily for Bandit {
    /// Each arm's chance of paying.
    type Task = Vec<f32>;
    type State = ();

    fn spec(&self) -> Spec {
        Spec {
            observation: Space::Discrete(1),
            action: Space::Discrete(self.arms),
            rewards: Some([0.0, 1.0]),
            episodes: self.pulls,
            horizon: 1,
        }
    }

    fn sample_task(&self, rng: &mut Rng) -> Vec<f32> {
        (0..self.arms).map(|_| rng.random()).collect()
    }

    fn start(&self, _: &Vec<f32>, _: &mut Rng) {}

    fn advance(
        &self,
        chances: &Vec<f32>,
        (): &mut (),
        action: Action<'_>,
        rng: &mut Rng,
    ) -> Outcome {
        let paid = rng.random::<f32>() < chances[action.index()];
        Outcome { reward: paid.into(), terminal: true }
    }

    fn observe(&self, (): &(), observation: &mut [f32]) {
        observation[0] = 0.0;
    }
}
