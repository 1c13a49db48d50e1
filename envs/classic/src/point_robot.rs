//! A point in the plane whose action is its velocity.

use priorwise_core::{Action, Rng, SettingError, Space, Spec, settings::within};

use crate::scripted::Script;

/// A place or a displacement in the plane: x, then y.
pub type Position = [f32; 2];

/// How far an action of 1 moves the robot along its axis.
pub const SPEED: f32 = 0.1;

/// The spec of a robot that sees its position and earns from 0 to 1 a step.
pub(crate) fn spec(episodes: usize, horizon: usize) -> Result<Spec, SettingError> {
    within("episodes", episodes, 1..=10_000)?;
    within("horizon", horizon, 1..=100_000)?;
    let [observation, action] = [Space::Continuous(2), Space::Continuous(2)];
    Ok(Spec { observation, action, rewards: Some([0.0, 1.0]), episodes, horizon })
}

pub(crate) fn position(observation: &[f32]) -> Position {
    [observation[0], observation[1]]
}

pub(crate) fn distance(from: Position, to: Position) -> f32 {
    ((to[0] - from[0]).powi(2) + (to[1] - from[1]).powi(2)).sqrt()
}

pub(crate) fn drive(position: &mut Position, action: Action<'_>) {
    for (coordinate, push) in position.iter_mut().zip(action.vector()) {
        *coordinate += SPEED * push.clamp(-1.0, 1.0);
    }
}

/// The action that ends nearest to `target`.
pub(crate) fn towards(target: Position, from: Position) -> [f32; 2] {
    [0, 1].map(|axis| ((target[axis] - from[axis]) / SPEED).clamp(-1.0, 1.0))
}

/// Always drives [`towards`] one place.
#[derive(Clone)]
pub(crate) struct Homing(pub(crate) Position);

impl Script for Homing {
    type Choice = [f32; 2];

    fn act(&mut self, observation: &[f32], _: &mut Rng) -> [f32; 2] {
        towards(self.0, position(observation))
    }
}
