//! The gridworld with a hidden goal of Zintgraf et al. 2020 (VariBAD, section 5.1).

use priorwise_core::{
    Action, Agent, Key, Oracle, Outcome, Rng, SettingError, Space, Spec, TaskFamily,
    evaluation::Gaps, family::task_of, settings::within,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::scripted::{Script, Scripted};

/// The reward for a step that ends on the goal, and for any other.
const HIT: f32 = 1.0;
const MISS: f32 = -0.1;

/// What each action adds to x and y: stay, up, right, down, left.
const MOVES: [[isize; 2]; 5] = [[0, 0], [0, 1], [1, 0], [0, -1], [-1, 0]];

/// The size of a [`Gridworld`], where its goals lie, and what an agent sees.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GridworldSettings {
    /// The cells along a side.
    pub side: usize,
    /// The side of the square around the start that never holds the goal.
    pub margin: usize,
    /// Whether the observation is the cell's [number](Gridworld::number), and not its x and y.
    pub numbered: bool,
    /// The steps of an episode.
    pub horizon: usize,
    /// The episodes of a trial.
    pub episodes: usize,
}

impl Default for GridworldSettings {
    fn default() -> Self {
        Self { side: 5, margin: 2, numbered: false, horizon: 15, episodes: 4 }
    }
}

/// A cell of a [`Gridworld`]. The default is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct GridCell {
    /// The column, from the left.
    pub x: usize,
    /// The row, from the bottom.
    pub y: usize,
}

impl GridCell {
    fn distance(self, other: Self) -> usize {
        self.x.abs_diff(other.x) + self.y.abs_diff(other.y)
    }
}

/// Find an unseen goal in an open grid, and return to it in later episodes.
///
/// Each episode starts in the corner (0, 0). The actions are stay, up, right, down and left, and a
/// step off the grid goes nowhere. A step that ends on the goal earns 1, and any other −0.1.
#[derive(Clone, Debug, PartialEq)]
pub struct Gridworld {
    settings: GridworldSettings,
    goals: Vec<GridCell>,
}

impl Gridworld {
    /// A family whose goal is drawn evenly from the cells outside the margin.
    pub fn new(settings: GridworldSettings) -> Result<Self, SettingError> {
        let GridworldSettings { side, margin, horizon, episodes, .. } = settings;
        within("side", side, 2..=100)?;
        within("margin", margin, 0..=side - 1)?;
        within("horizon", horizon, 1..=100_000)?;
        within("episodes", episodes, 1..=10_000)?;
        let cells = (0..side).flat_map(|y| (0..side).map(move |x| GridCell { x, y }));
        Ok(Self { settings, goals: cells.filter(|cell| cell.x.max(cell.y) >= margin).collect() })
    }

    /// What the family was made from.
    pub fn settings(&self) -> GridworldSettings {
        self.settings
    }

    /// The possible goals, in the order of their numbers.
    pub fn goals(&self) -> &[GridCell] {
        &self.goals
    }

    /// x + side · y.
    pub fn number(&self, cell: GridCell) -> usize {
        cell.x + self.settings.side * cell.y
    }

    /// The cell that `observation` shows.
    pub fn cell(&self, observation: &[f32]) -> GridCell {
        let (first, side) = (observation[0] as usize, self.settings.side);
        match self.settings.numbered {
            true => GridCell { x: first % side, y: first / side },
            false => GridCell { x: first, y: observation[1] as usize },
        }
    }

    /// The cell that `action` leads to from `cell`.
    pub fn moved(&self, cell: GridCell, action: usize) -> GridCell {
        let shift = |at: usize, by| at.saturating_add_signed(by).min(self.settings.side - 1);
        let [right, up] = MOVES[action];
        GridCell { x: shift(cell.x, right), y: shift(cell.y, up) }
    }

    /// The reward for a step that ends on `reached`.
    pub fn reward(goal: GridCell, reached: GridCell) -> f32 {
        if reached == goal { HIT } else { MISS }
    }

    /// For each of the [goals](Self::goals), the first key below `key` whose trial has it.
    /// A deterministic agent's mean return over these trials is exact.
    pub fn key_of_each_goal(&self, key: Key) -> Vec<Key> {
        let mut keys = vec![None; self.settings.side.pow(2)];
        let (mut missing, mut candidates) = (self.goals.len(), (0..).map(|at| key.index(at)));
        while missing > 0 {
            let candidate = candidates.next().expect("the candidates never end");
            let slot = &mut keys[self.number(task_of(self, candidate))];
            missing -= usize::from(slot.is_none());
            slot.get_or_insert(candidate);
        }
        keys.into_iter().flatten().collect()
    }

    /// The oracle that is told the goal: it takes a shortest path there and stays.
    pub fn knowing(&self, goal: GridCell) -> impl Agent + use<> {
        Scripted { spec: self.spec(), script: ShortestPath { world: self.clone(), goal } }
    }
}

#[derive(Clone)]
struct ShortestPath {
    world: Gridworld,
    goal: GridCell,
}

impl Script for ShortestPath {
    type Choice = usize;

    fn act(&mut self, observation: &[f32], _: &mut Rng) -> usize {
        let cell = self.world.cell(observation);
        let left = |&action: &usize| self.world.moved(cell, action).distance(self.goal);
        (0..MOVES.len()).min_by_key(left).expect("there are actions")
    }
}

impl Oracle for Gridworld {
    fn gaps(&self, key: Key) -> Gaps {
        let (world, goal, mut step) = (self.clone(), task_of(self, key), 0);
        Box::new(move |observation, action| {
            let (cell, horizon) = (world.cell(observation), world.settings.horizon);
            let steps_left = horizon - step % horizon;
            step += 1;
            // The steps that must still miss the goal, this one included.
            let fewest = cell.distance(goal).saturating_sub(1).min(steps_left);
            let chosen = world.moved(cell, action.index()).distance(goal).min(steps_left);
            f64::from(HIT - MISS) * (chosen - fewest) as f64
        })
    }
}

impl TaskFamily for Gridworld {
    /// The goal.
    type Task = GridCell;
    type State = GridCell;

    fn spec(&self) -> Spec {
        let GridworldSettings { side, numbered, horizon, episodes, .. } = self.settings;
        Spec {
            observation: if numbered { Space::Discrete(side * side) } else { Space::Continuous(2) },
            action: Space::Discrete(MOVES.len()),
            rewards: Some([MISS, HIT]),
            episodes,
            horizon,
        }
    }

    fn sample_task(&self, rng: &mut Rng) -> GridCell {
        self.goals[rng.random_range(0..self.goals.len())]
    }

    fn start(&self, _: &GridCell, _: &mut Rng) -> GridCell {
        GridCell::default()
    }

    fn advance(
        &self,
        &goal: &GridCell,
        cell: &mut GridCell,
        action: Action<'_>,
        _: &mut Rng,
    ) -> Outcome {
        *cell = self.moved(*cell, action.index());
        Outcome { reward: Self::reward(goal, *cell), terminal: false }
    }

    fn observe(&self, &cell: &GridCell, observation: &mut [f32]) {
        match self.settings.numbered {
            true => observation[0] = self.number(cell) as f32,
            false => observation.copy_from_slice(&[cell.x as f32, cell.y as f32]),
        }
    }
}
