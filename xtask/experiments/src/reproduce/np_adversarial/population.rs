//! The maze agents, and their returns on mazes that no two of them share.

use std::{cell::OnceCell, ops::Range, sync::Arc};

use priorwise_classic::maze::{Layout, Maze, MazeSettings, Route};
use priorwise_core::{Environment, Key, fewshot::Labelled};
use priorwise_rl::{
    Rl2, Rl2Settings,
    policy::PolicyAgent,
    ppo::{Ppo, PpoSettings},
    testing::tabulate,
};
use rand::seq::{IndexedRandom, SliceRandom};
use serde::Serialize;
use serde_json::json;

use crate::reproduce::{Tier, cell::Cell, workplace::Bench};

#[derive(Clone, Copy)]
pub enum Split {
    Training,
    Validation,
    Test,
}

/// The sizes of a tier. Arrays have an entry for each [`Split`].
#[derive(Clone, Copy, Serialize)]
pub struct Sizes {
    pub maze: MazeSettings,
    agents: [usize; 3],
    /// The mazes of each agent.
    mazes: [usize; 3],
    /// The routes that are tabulated in a training maze. In the others, all are.
    training_routes: usize,
    /// Its budget is that of the agents that train least.
    ppo: PpoSettings,
}

impl Sizes {
    pub fn of(tier: Tier) -> Self {
        let ppo = PpoSettings {
            steps: 2_000_000,
            trials: 64,
            learning_rate: 1e-2,
            discount: 0.95,
            advantage_lambda: 0.8,
            entropy_weight: 0.02,
            value_weight: 0.1,
            ..PpoSettings::FOR_RL2
        };
        let maze = MazeSettings::default();
        let full =
            Self { maze, agents: [12, 4, 12], mazes: [200, 30, 40], training_routes: 128, ppo };
        match tier {
            Tier::Full => full,
            Tier::Quick => Self {
                agents: [3, 1, 4],
                mazes: [200, 20, 15],
                ppo: PpoSettings { steps: 1_200_000, ..ppo },
                ..full
            },
            Tier::Smoke => Self {
                maze: MazeSettings { rooms: 2, horizon: 2, ..maze },
                agents: [1, 1, 2],
                mazes: [4, 1, 1],
                training_routes: 12,
                ppo: PpoSettings { steps: 1, trials: 4, minibatches: 1, ..ppo },
            },
        }
    }

    /// The numbers of a split's agents.
    fn members(&self, split: Split) -> Range<usize> {
        let first = self.agents[..split as usize].iter().sum();
        first..first + self.agents[split as usize]
    }

    /// Any twelve successive agents have each of four widths with each of three budgets.
    fn recipe(&self, agent: usize) -> (Rl2Settings, PpoSettings) {
        let hidden = [16, 24, 32, 48][agent % 4];
        let network = Rl2Settings { hidden, head: 32, reward_by_action: false, ..<_>::default() };
        (network, PpoSettings { steps: self.ppo.steps * (2 + agent % 3) / 2, ..self.ppo })
    }
}

/// An agent, its routes in each of its mazes, and a table of its returns for each maze.
pub struct Tested {
    pub agent: PolicyAgent<Rl2>,
    pub routes: Vec<Vec<Route>>,
    pub tables: Labelled,
}

/// Trains and tabulates each split once, when a cell first needs it.
pub struct Population {
    pub sizes: Sizes,
    pub maze: Arc<Maze>,
    key: Key,
    splits: [OnceCell<Vec<Tested>>; 3],
}

fn training_name(agent: usize) -> String {
    format!("agent-{agent}")
}

impl Population {
    pub fn new(sizes: Sizes, key: Key) -> anyhow::Result<Self> {
        Ok(Self { sizes, maze: Arc::new(Maze::new(sizes.maze)?), key, splits: Default::default() })
    }

    /// Lets `cell` share the agents' trainings with the other cells.
    pub fn shared_with(&self, cell: Cell) -> Cell {
        (0..self.sizes.members(Split::Test).end).fold(cell, |cell, agent| {
            cell.sharing(&training_name(agent), json!([self.sizes.maze, self.sizes.recipe(agent)]))
        })
    }

    pub fn tested(&self, split: Split, bench: &Bench) -> anyhow::Result<&[Tested]> {
        let kept = &self.splits[split as usize];
        if let Some(tested) = kept.get() {
            return Ok(tested);
        }
        let tested = self.sizes.members(split).map(|agent| self.test(agent, split, bench));
        let tested = tested.collect::<anyhow::Result<_>>()?;
        Ok(kept.get_or_init(|| tested))
    }

    fn test(&self, number: usize, split: Split, bench: &Bench) -> anyhow::Result<Tested> {
        let ((network, budget), key) = (self.sizes.recipe(number), self.key.index(number as u64));
        let policy = Rl2::new(&self.maze.spec(), network, key.child("weights"), &bench.device)?;
        let mut ppo = Ppo::new(self.maze.clone(), policy, budget, key.child("training"))?;
        bench.train(&training_name(number), &mut ppo)?;
        let agent = PolicyAgent { policy: ppo.policy().clone(), greedy: true };

        let (MazeSettings { rooms, loops, .. }, mut rng) =
            (self.sizes.maze, key.child("mazes").rng());
        let mut routes = Vec::new();
        for _ in 0..self.sizes.mazes[split as usize] {
            let layout = Arc::new(Layout::random(rooms, loops, &mut rng)?);
            let mut all: Vec<_> = Route::all(&layout).collect();
            // No method can then gain from the order in which it meets equal routes.
            all.shuffle(&mut rng);
            if matches!(split, Split::Training) {
                // A search spends its evaluations on long routes.
                let weight = |route: &Route| (route.shortest_path().len() as f64).powi(2);
                let drawn = all.sample_weighted(&mut rng, self.sizes.training_routes, weight)?;
                all = drawn.cloned().collect();
            }
            routes.push(all);
        }
        let tables = tabulate(&*self.maze, &agent, &routes, Route::features, key.child("tables"))?;
        Ok(Tested { agent, routes, tables })
    }
}
