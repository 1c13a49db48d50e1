//! The sparse semi-circle of Dorfman et al. 2021 (BOReL).

mod posterior;
mod search;

pub use posterior::GoalPosterior;
use priorwise_core::{
    Action, Agent, Outcome, Rng, SettingError, Spec, TaskFamily, settings::within,
};
use rand::RngExt;
pub use search::Search;
use serde::{Deserialize, Serialize};

use crate::{
    point_robot::{self, Homing, Position, distance, drive},
    scripted::Scripted,
};

/// Where the goals of a [`SemiCircle`] lie, and the length of its trials.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SemiCircleSettings {
    /// The distance from the start to the goal.
    pub radius: f64,
    /// How near to the goal a step must end to be paid.
    pub goal_radius: f64,
    /// Where the arc of goals begins, in degrees anticlockwise from the x axis.
    pub first_angle: f64,
    /// Where it ends.
    pub last_angle: f64,
    /// The steps of an episode.
    pub horizon: usize,
    /// The episodes of a trial.
    pub episodes: usize,
}

impl Default for SemiCircleSettings {
    fn default() -> Self {
        Self {
            radius: 1.0,
            goal_radius: 0.2,
            first_angle: 0.0,
            last_angle: 180.0,
            horizon: 60,
            episodes: 2,
        }
    }
}

impl SemiCircleSettings {
    /// The ends of the arc of goals, in radians.
    pub fn arc(&self) -> [f64; 2] {
        [self.first_angle, self.last_angle].map(f64::to_radians)
    }

    /// The goal at `angle` radians.
    pub fn goal_at(&self, angle: f64) -> Position {
        polar(self.radius, angle)
    }
}

fn polar(radius: f64, angle: f64) -> Position {
    [angle.cos(), angle.sin()].map(|part| (radius * part) as f32)
}

/// Find an unseen goal on an arc around the start, and return to it in later episodes.
///
/// The agent sees its position, which starts at the origin. Each of its two actions, clamped to ±1,
/// moves it by a tenth as much along one axis. A step that ends near the goal earns 1, any other 0.
#[derive(Clone, Debug, PartialEq)]
pub struct SemiCircle {
    settings: SemiCircleSettings,
    spec: Spec,
}

impl SemiCircle {
    /// A family whose goal is drawn evenly from the arc.
    pub fn new(settings: SemiCircleSettings) -> Result<Self, SettingError> {
        let SemiCircleSettings { radius, goal_radius, first_angle, last_angle, .. } = settings;
        within("radius", radius, 0.01..=100.0)?;
        within("goal_radius", goal_radius, 0.001..=radius)?;
        within("first_angle", first_angle, -360.0..=360.0)?;
        within("last_angle", last_angle, first_angle..=first_angle + 360.0)?;
        Ok(Self { settings, spec: point_robot::spec(settings.episodes, settings.horizon)? })
    }

    /// What the family was made from.
    pub fn settings(&self) -> SemiCircleSettings {
        self.settings
    }

    /// The reward for a step that ends on `reached`.
    pub fn reward(&self, goal: Position, reached: Position) -> f32 {
        f32::from(distance(reached, goal) <= self.settings.goal_radius as f32)
    }

    /// The oracle that is told the goal. No agent reaches it sooner.
    pub fn knowing(&self, goal: Position) -> impl Agent + use<> {
        Scripted { spec: self.spec(), script: Homing(goal) }
    }

    /// An agent that knows the prior but not the goal, and keeps the exact [`GoalPosterior`].
    pub fn searching(&self, search: Search) -> impl Agent + use<> {
        Scripted { spec: self.spec(), script: search::Searcher::new(self.settings, search) }
    }
}

impl TaskFamily for SemiCircle {
    /// The goal.
    type Task = Position;
    type State = Position;

    fn spec(&self) -> Spec {
        self.spec.clone()
    }

    fn sample_task(&self, rng: &mut Rng) -> Position {
        let [first, last] = self.settings.arc();
        self.settings.goal_at(rng.random_range(first..=last))
    }

    fn start(&self, _: &Position, _: &mut Rng) -> Position {
        [0.0; 2]
    }

    fn advance(
        &self,
        &goal: &Position,
        position: &mut Position,
        action: Action<'_>,
        _: &mut Rng,
    ) -> Outcome {
        drive(position, action);
        Outcome { reward: self.reward(goal, *position), terminal: false }
    }

    fn observe(&self, position: &Position, observation: &mut [f32]) {
        observation.copy_from_slice(position);
    }
}
