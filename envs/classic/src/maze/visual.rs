//! Visual navigation (Duan et al. 2016, section 3.3): find a red block from first-person images.

use std::{iter, sync::Arc};

use priorwise_core::{
    Action, Key, Outcome, Rng, SettingError, Space, Spec, TaskFamily, settings::within,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{
    Layout, Route,
    body::{Body, Pose},
    camera::{VIEW, render},
    layout::MAX_ROOMS,
};

/// What touching a wall costs.
const WALL_COST: f32 = 0.001;

/// Which layouts a [`VisualMaze`] draws. See [`Layout::is_held_out`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Layouts {
    All,
    Training,
    HeldOut,
}

/// The mazes of a [`VisualMaze`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct VisualMazeSettings {
    /// The rooms along a side: 3 for a maze of 5 × 5 cells within its outer wall, 5 for 9 × 9.
    pub rooms: usize,
    /// The chance that a wall between two rooms is open although the maze does not need it to be.
    pub loops: f64,
    /// Small mazes have few layouts, so new tasks are new mazes only if layouts are held out.
    pub layouts: Layouts,
    /// Decides which layouts are held out.
    pub layout_seed: u64,
    /// The actions that cross a cell, or turn a right angle.
    pub moves: usize,
    /// What each step costs.
    pub step_cost: f64,
    /// The time limit of an episode, in steps.
    pub horizon: usize,
    /// The episodes of a trial, all from the same pose to the same goal.
    pub episodes: usize,
}

impl Default for VisualMazeSettings {
    fn default() -> Self {
        Self {
            rooms: 3,
            loops: 0.0,
            layouts: Layouts::All,
            layout_seed: 0,
            moves: 5,
            step_cost: 0.04,
            horizon: 250,
            episodes: 2,
        }
    }
}

/// One task of a [`VisualMaze`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Errand {
    /// The maze, the start and the goal.
    pub route: Route,
    /// The way that the walker first faces: north, east, south or west, from 0.
    pub facing: usize,
}

/// Walk to a red block that fills one cell of a random maze, seeing only a [`VIEW`].
///
/// The start and the goal are two open cells. The actions are forward, a small turn left and a
/// small turn right. Entering the goal's cell earns 1 and ends the episode. Every step costs
/// `step_cost`, and 0.001 more if it touches a wall.
#[derive(Clone, Debug, PartialEq)]
pub struct VisualMaze {
    settings: VisualMazeSettings,
    body: Body,
}

impl VisualMaze {
    /// A family that draws a new layout, start, heading and goal for each trial.
    pub fn new(settings: VisualMazeSettings) -> Result<Self, SettingError> {
        within("rooms", settings.rooms, 2..=MAX_ROOMS)?;
        within("loops", settings.loops, 0.0..=1.0)?;
        within("moves", settings.moves, 1..=100)?;
        within("step_cost", settings.step_cost, 0.0..=1.0)?;
        within("horizon", settings.horizon, 1..=100_000)?;
        within("episodes", settings.episodes, 1..=1_000)?;
        let (maze, mut rng) =
            (Self { settings, body: Body::new(settings.moves) }, Key::new(0).rng());
        if (0..200).all(|_| maze.draw_layout(&mut rng).is_none()) {
            let expected = "`all`, as these mazes have too few layouts to hold any out";
            return Err(SettingError::new("layouts", format!("{:?}", settings.layouts), expected));
        }
        Ok(maze)
    }

    /// A random layout, if it is of the wanted kind.
    fn draw_layout(&self, rng: &mut Rng) -> Option<Layout> {
        let VisualMazeSettings { rooms, loops, layouts, layout_seed, .. } = self.settings;
        Layout::random(rooms, loops, rng).ok().filter(|layout| {
            layouts == Layouts::All
                || layout.is_held_out(layout_seed) == (layouts == Layouts::HeldOut)
        })
    }

    /// The actions of the shortest path along the middles of the corridors, with turns on the spot.
    pub fn corridor_steps(&self, errand: &Errand) -> usize {
        self.body.corridor_steps(&errand.route, errand.facing % 4)
    }

    /// The fewest actions that a search over poses finds. It cuts corners and slides along walls.
    pub fn fewest_steps(&self, errand: &Errand) -> usize {
        self.body.fewest_steps(&errand.route, errand.facing % 4)
    }

    /// The poses that the `actions` of one episode lead through, from the start of `errand`.
    pub fn walk(&self, errand: &Errand, actions: impl IntoIterator<Item = usize>) -> Vec<Pose> {
        let mut pose = self.first_pose(errand);
        let mut poses = vec![pose];
        for action in actions {
            self.body.act(&errand.route.layout, &mut pose, action);
            poses.push(pose);
        }
        poses
    }

    fn first_pose(&self, errand: &Errand) -> Pose {
        self.body.standing(errand.route.start, errand.facing % 4)
    }
}

impl TaskFamily for VisualMaze {
    type Task = Errand;
    type State = (Route, Pose);

    fn spec(&self) -> Spec {
        let VisualMazeSettings { step_cost, horizon, episodes, .. } = self.settings;
        Spec {
            observation: Space::Image(VIEW),
            action: Space::Discrete(3),
            rewards: Some([-WALL_COST - step_cost as f32, 1.0]),
            episodes,
            horizon,
        }
    }

    fn sample_task(&self, rng: &mut Rng) -> Errand {
        let layout = iter::repeat_with(|| self.draw_layout(rng)).flatten().next();
        let layout = Arc::new(layout.expect("the draws never end"));
        let mut cells = layout.open_cells();
        let [start, goal] = [(); 2].map(|()| cells.swap_remove(rng.random_range(0..cells.len())));
        Errand { route: Route { layout, start, goal }, facing: rng.random_range(0..4) }
    }

    fn start(&self, errand: &Errand, _: &mut Rng) -> (Route, Pose) {
        (errand.route.clone(), self.first_pose(errand))
    }

    fn advance(
        &self,
        _: &Errand,
        (route, pose): &mut (Route, Pose),
        action: Action<'_>,
        _: &mut Rng,
    ) -> Outcome {
        let touched = self.body.act(&route.layout, pose, action.index());
        let terminal = pose.cell() == route.goal;
        let earned = f32::from(terminal) - f32::from(touched) * WALL_COST;
        Outcome { reward: earned - self.settings.step_cost as f32, terminal }
    }

    fn observe(&self, (route, pose): &(Route, Pose), observation: &mut [f32]) {
        render(route, *pose, self.body.ahead(*pose), observation);
    }
}
