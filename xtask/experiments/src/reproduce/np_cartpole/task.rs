//! The cart-pole as all methods meet it, and the trials that they share.

use std::cell::OnceCell;

use priorwise_classic::cart_pole::{self, CartPole, CartPoleSettings, Masses, State};
use priorwise_core::{Environment, Key};
use priorwise_rl::control::{
    CemSettings, Column, Dynamics, Encoding, Known, Planner, PlannerSettings, Trajectory,
};
use serde::Serialize;

use crate::reproduce::{
    Setup, Tier,
    few_shot::{Keys, once},
};

/// Of x, ẋ, θ and θ̇: about their sizes in a swing-up with middling masses.
const COLUMNS: [Column; 4] = [
    Column::Ignored { change: 0.25 },
    Column::Plain { scale: 2.0, change: 1.0 },
    Column::Angle { change: 0.5 },
    Column::Plain { scale: 5.0, change: 2.5 },
];

/// The sizes that all methods share.
#[derive(Clone, Copy, Serialize)]
pub struct Protocol {
    pub seed: u64,
    pub family: CartPoleSettings,
    pub planner: PlannerSettings,
    pub test_tasks: usize,
    /// The trials that are recorded for meta-training.
    pub training_tasks: usize,
    /// The planner that plays those, in their true models.
    pub collector: PlannerSettings,
}

impl Protocol {
    pub fn new(setup: &Setup) -> Self {
        let search = CemSettings::default();
        let cheap = CemSettings { depth: 13, samples: 20, elites: 3, rounds: 2, ..search };
        let tiny = CemSettings { depth: 1, samples: 4, elites: 2, rounds: 1, ..search };
        let (episodes, horizon, test_tasks, training_tasks, search, cheap) = match setup.tier {
            Tier::Smoke => (2, 2, 2, 4, tiny, tiny),
            Tier::Quick => (3, 40, 16, 300, search, cheap),
            Tier::Full => (4, 40, 100, 1000, search, cheap),
        };
        let planner = PlannerSettings { search, ..PlannerSettings::default() };
        let collector =
            PlannerSettings { search: cheap, random_episodes: 1, exploration: 0.5, ..planner };
        let family = CartPoleSettings { episodes, horizon, forces: 0 };
        Self { seed: setup.seed, family, planner, test_tasks, training_tasks, collector }
    }
}

/// A protocol, with the trials that several cells need. Each set is played once in a run.
pub struct Task {
    pub protocol: Protocol,
    pub family: CartPole,
    pub keys: Keys,
    training: OnceCell<Vec<Trajectory>>,
    oracle: OnceCell<Vec<Trajectory>>,
}

pub fn encoding(family: &CartPole) -> anyhow::Result<Encoding> {
    Ok(Encoding::new(&family.spec(), &COLUMNS)?)
}

/// The dynamics do not depend on x, but the reward does, so a policy must see it.
pub fn policy_encoding(family: &CartPole) -> anyhow::Result<Encoding> {
    let mut columns = COLUMNS;
    columns[0] = Column::Plain { scale: 1.0, change: 0.25 };
    Ok(Encoding::new(&family.spec(), &columns)?.compressed(true))
}

fn state(values: &[f64]) -> State {
    values.try_into().expect("an observation is a state")
}

fn true_step(masses: &Masses, values: &mut [f64], action: &[f64]) {
    let reached = masses.advance(state(values), action[0]);
    values.copy_from_slice(&reached);
}

impl Task {
    pub fn new(protocol: Protocol) -> anyhow::Result<Self> {
        let family = CartPole::new(protocol.family)?;
        let keys = Keys::new(protocol.seed, super::EXPERIMENT.id);
        Ok(Self { protocol, family, keys, training: OnceCell::new(), oracle: OnceCell::new() })
    }

    pub fn test_keys(&self) -> Vec<Key> {
        self.keys.test.indices(0..self.protocol.test_tasks)
    }

    /// Plays the trials of `keys` by planning in `dynamics`, with the true reward function.
    pub fn plan_in(
        &self,
        dynamics: impl Dynamics,
        settings: PlannerSettings,
        keys: &[Key],
    ) -> anyhow::Result<Vec<Trajectory>> {
        let reward = |reached: &[f64], _: &[f64]| cart_pole::reward(state(reached));
        Ok(Planner::new(dynamics, reward, settings)?.record(&self.family, keys)?)
    }

    /// The trials for meta-training.
    pub fn training(&self) -> anyhow::Result<&Vec<Trajectory>> {
        let keys = self.keys.training.child("trials").indices(0..self.protocol.training_tasks);
        once(&self.training, || self.plan_in_truth(self.protocol.collector, &keys))
    }

    /// The test trials, as the planner plays them when it knows the masses.
    pub fn oracle(&self) -> anyhow::Result<&Vec<Trajectory>> {
        once(&self.oracle, || self.plan_in_truth(self.protocol.planner, &self.test_keys()))
    }

    fn plan_in_truth(
        &self,
        settings: PlannerSettings,
        keys: &[Key],
    ) -> anyhow::Result<Vec<Trajectory>> {
        self.plan_in(Known::new(&self.family, keys, true_step), settings, keys)
    }
}
