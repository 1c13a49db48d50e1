//! Random grid mazes, and navigation in them: cell by cell with a bearing to the goal, or from images.

mod body;
mod camera;
mod layout;
mod route;
mod visual;

use std::sync::Arc;

pub use body::Pose;
pub use camera::VIEW;
use layout::MAX_ROOMS;
pub use layout::{Cell, Layout};
use priorwise_core::{
    Action, Outcome, Rng, SettingError, Space, Spec, TaskFamily, settings::within,
};
use rand::RngExt;
pub use route::Route;
use serde::{Deserialize, Serialize};
pub use visual::{Errand, Layouts, VisualMaze, VisualMazeSettings};

/// The mazes of a [`Maze`], and what an agent sees of them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MazeSettings {
    /// The rooms along a side. See [`Layout::random`].
    pub rooms: usize,
    /// The chance that a wall between two rooms is open although the maze does not need it to be.
    pub loops: f64,
    /// How many cells far the agent sees in each direction.
    pub sight: usize,
    /// The time limit of an episode, in steps.
    pub horizon: usize,
    /// The episodes of a trial, all on the same route.
    pub episodes: usize,
}

impl Default for MazeSettings {
    fn default() -> Self {
        Self { rooms: 5, loops: 0.2, sight: 1, horizon: 64, episodes: 1 }
    }
}

/// Walk from one room of a random maze to another.
///
/// The actions are a step north, east, south and west; one into a wall goes nowhere. The step
/// that reaches the goal is free and ends the episode, and every other earns −1.
///
/// The agent sees the unit vector towards the goal (south, east), its distance in sides of the
/// maze, and then, row by row, 1 for each wall and 0 for each open cell of the square around it.
#[derive(Clone, Debug, PartialEq)]
pub struct Maze {
    settings: MazeSettings,
    pinned: Option<Route>,
}

impl Maze {
    /// A family that draws a new layout, start and goal for each trial.
    pub fn new(settings: MazeSettings) -> Result<Self, SettingError> {
        within("rooms", settings.rooms, 2..=MAX_ROOMS)?;
        within("loops", settings.loops, 0.0..=1.0)?;
        within("sight", settings.sight, 0..=20)?;
        within("horizon", settings.horizon, 1..=100_000)?;
        within("episodes", settings.episodes, 1..=1_000)?;
        Ok(Self { settings, pinned: None })
    }

    /// The same family with `route` as its only task.
    #[must_use]
    pub fn pinned(&self, route: Route) -> Self {
        Self { settings: self.settings, pinned: Some(route) }
    }

    /// The cells that the `actions` of one episode lead through, from the start of `route`.
    pub fn walk(route: &Route, actions: impl IntoIterator<Item = usize>) -> Vec<Cell> {
        let mut cells = vec![route.start];
        for action in actions {
            cells.push(moved(&route.layout, cells[cells.len() - 1], action));
        }
        cells
    }
}

fn moved(layout: &Layout, cell: Cell, action: usize) -> Cell {
    cell.neighbours().get(action).copied().filter(|&next| layout.is_open(next)).unwrap_or(cell)
}

impl TaskFamily for Maze {
    type Task = Route;
    /// The task, and the agent's cell.
    type State = (Route, Cell);

    fn spec(&self) -> Spec {
        let MazeSettings { sight, horizon, episodes, .. } = self.settings;
        Spec {
            observation: Space::Continuous(3 + (2 * sight + 1).pow(2)),
            action: Space::Discrete(4),
            rewards: Some([-1.0, 0.0]),
            episodes,
            horizon,
        }
    }

    fn sample_task(&self, rng: &mut Rng) -> Route {
        if let Some(route) = &self.pinned {
            return route.clone();
        }
        let layout = Layout::random(self.settings.rooms, self.settings.loops, rng);
        let layout = Arc::new(layout.expect("the settings were checked"));
        let mut rooms = layout.rooms();
        let [start, goal] = [(); 2].map(|()| rooms.swap_remove(rng.random_range(0..rooms.len())));
        Route { layout, start, goal }
    }

    fn start(&self, route: &Route, _: &mut Rng) -> (Route, Cell) {
        (route.clone(), route.start)
    }

    fn advance(
        &self,
        route: &Route,
        (_, cell): &mut (Route, Cell),
        action: Action<'_>,
        _: &mut Rng,
    ) -> Outcome {
        *cell = moved(&route.layout, *cell, action.index());
        let terminal = *cell == route.goal;
        Outcome { reward: if terminal { 0.0 } else { -1.0 }, terminal }
    }

    fn observe(&self, (route, cell): &(Route, Cell), observation: &mut [f32]) {
        let (bearing, view) = observation.split_at_mut(3);
        let distance = cell.distance(route.goal) as f32;
        bearing[0] = (route.goal.row - cell.row) as f32 / distance.max(1.0);
        bearing[1] = (route.goal.column - cell.column) as f32 / distance.max(1.0);
        bearing[2] = distance / route.layout.side() as f32;
        let sight = self.settings.sight as i32;
        for (line, rows) in view.chunks_exact_mut(2 * self.settings.sight + 1).zip(-sight..) {
            for (wall, columns) in line.iter_mut().zip(-sight..) {
                *wall = f32::from(!route.layout.is_open(cell.shifted(rows, columns)));
            }
        }
    }
}
