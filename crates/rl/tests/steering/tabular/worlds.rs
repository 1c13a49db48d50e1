//! Small environments for the tabular agents.

use priorwise_classic::mdp::{Mdp, MdpSettings, MdpTask};
use priorwise_core::{Action, Outcome, Rng, Space, Spec, TaskFamily};
use rand::RngExt;

use super::reference::{ACTIONS, STATES};

/// A random MDP in which some steps into the last state end the episode.
pub struct Leaky(Mdp);

impl Leaky {
    pub fn new() -> Self {
        let size = MdpSettings { states: STATES, actions: ACTIONS, horizon: 3, ..<_>::default() };
        let settings = MdpSettings { episodes: 12, concentration: 0.4, reward_mean: 0.3, ..size };
        Self(Mdp::new(settings).unwrap())
    }
}

impl TaskFamily for Leaky {
    type Task = MdpTask;
    type State = usize;

    fn spec(&self) -> Spec {
        self.0.spec()
    }

    fn sample_task(&self, rng: &mut Rng) -> MdpTask {
        self.0.sample_task(rng)
    }

    fn start(&self, _: &MdpTask, _: &mut Rng) -> usize {
        0
    }

    fn advance(
        &self,
        task: &MdpTask,
        at: &mut usize,
        action: Action<'_>,
        rng: &mut Rng,
    ) -> Outcome {
        let outcome = self.0.advance(task, at, action, rng);
        Outcome { terminal: *at == STATES - 1 && rng.random(), ..outcome }
    }

    fn observe(&self, state: &usize, observation: &mut [f32]) {
        self.0.observe(state, observation);
    }
}

/// In each state a hidden action goes on, and the other pays 0.02 and returns to the start.
/// Going on from the last state pays 1 and ends the episode, which leaves no step to spare.
pub struct Chain;

impl Chain {
    pub const LENGTH: usize = 10;
}

impl TaskFamily for Chain {
    type Task = [bool; Self::LENGTH];
    type State = usize;

    fn spec(&self) -> Spec {
        let (observation, action) = (Space::Discrete(Self::LENGTH), Space::Discrete(2));
        Spec { observation, action, rewards: Some([0.0, 1.0]), episodes: 80, horizon: Self::LENGTH }
    }

    fn sample_task(&self, rng: &mut Rng) -> Self::Task {
        rng.random()
    }

    fn start(&self, _: &Self::Task, _: &mut Rng) -> usize {
        0
    }

    fn advance(
        &self,
        task: &Self::Task,
        at: &mut usize,
        action: Action<'_>,
        _: &mut Rng,
    ) -> Outcome {
        let goes_on = action.index() == usize::from(task[*at]);
        let terminal = goes_on && *at == Self::LENGTH - 1;
        *at = if goes_on && !terminal { *at + 1 } else { 0 };
        Outcome { reward: if goes_on { terminal.into() } else { 0.02 }, terminal }
    }

    fn observe(&self, state: &usize, observation: &mut [f32]) {
        observation[0] = *state as f32;
    }
}
