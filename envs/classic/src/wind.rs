//! A point robot in an unknown wind: tasks that differ in their dynamics alone.

use priorwise_core::{
    Action, Agent, Outcome, Rng, SettingError, Spec, TaskFamily, settings::within,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::{
    point_robot::{self, Homing, Position, distance, drive},
    scripted::Scripted,
};

/// The winds of a [`Wind`], and the length of its trials.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WindSettings {
    /// The most that a trial's steady wind moves the robot along each axis in a step.
    pub wind: f64,
    /// The most that a gust adds along each axis. Gusts are drawn anew at each step.
    pub gust: f64,
    /// The steps of an episode.
    pub horizon: usize,
    /// The episodes of a trial.
    pub episodes: usize,
}

impl Default for WindSettings {
    fn default() -> Self {
        Self { wind: 0.08, gust: 0.01, horizon: 30, episodes: 2 }
    }
}

/// Hold still on a known goal in an unknown wind.
///
/// The robot is that of the [`SemiCircle`](crate::SemiCircle), and moves at most 0.1 along each
/// axis in a step. The wind and a gust then move it further. A step that ends at the distance d
/// from the goal earns 0.05 / (0.05 + d), so a robot that does not aim upwind loses about half.
#[derive(Clone, Debug, PartialEq)]
pub struct Wind {
    settings: WindSettings,
    spec: Spec,
}

impl Wind {
    /// The goal of every task. Episodes start at the origin.
    pub const GOAL: Position = [0.0, 0.5];

    /// A family whose wind is drawn evenly from a square.
    pub fn new(settings: WindSettings) -> Result<Self, SettingError> {
        within("wind", settings.wind, 0.0..=10.0)?;
        within("gust", settings.gust, 0.0..=10.0)?;
        Ok(Self { settings, spec: point_robot::spec(settings.episodes, settings.horizon)? })
    }

    /// The reward for a step that ends on `reached`.
    pub fn reward(reached: Position) -> f32 {
        const HALVING_DISTANCE: f32 = 0.05;
        HALVING_DISTANCE / (HALVING_DISTANCE + distance(reached, Self::GOAL))
    }

    /// The agent that aims upwind of the goal by `wind`. Told the true wind, it is the oracle.
    pub fn knowing(&self, wind: Position) -> impl Agent + use<> {
        let aim = [0, 1].map(|axis| Self::GOAL[axis] - wind[axis]);
        Scripted { spec: self.spec(), script: Homing(aim) }
    }
}

/// A point drawn evenly from the square of ±`limit`.
fn in_square(limit: f64, rng: &mut Rng) -> Position {
    [(); 2].map(|()| limit as f32 * (2.0 * rng.random::<f32>() - 1.0))
}

impl TaskFamily for Wind {
    /// What the steady wind adds to the position at each step.
    type Task = Position;
    type State = Position;

    fn spec(&self) -> Spec {
        self.spec.clone()
    }

    fn sample_task(&self, rng: &mut Rng) -> Position {
        in_square(self.settings.wind, rng)
    }

    fn start(&self, _: &Position, _: &mut Rng) -> Position {
        [0.0; 2]
    }

    fn advance(
        &self,
        wind: &Position,
        position: &mut Position,
        action: Action<'_>,
        rng: &mut Rng,
    ) -> Outcome {
        drive(position, action);
        let gust = in_square(self.settings.gust, rng);
        *position = [0, 1].map(|axis| position[axis] + wind[axis] + gust[axis]);
        Outcome { reward: Self::reward(*position), terminal: false }
    }

    fn observe(&self, position: &Position, observation: &mut [f32]) {
        observation.copy_from_slice(position);
    }
}
