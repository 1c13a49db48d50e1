//! Swing-up of a pole on a cart, both of unknown mass (Galashov et al. 2019).
//!
//! The pole is a uniform rod on a free hinge, and the cart has viscous friction. A state is
//! `[x, ẋ, θ, θ̇]` in metres, radians and seconds. θ is 0 when the pole hangs, and is not wrapped.

use std::array;

use priorwise_core::{
    Action, Outcome, Rng, SettingError, Space, Spec, TaskFamily, settings::within,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

/// The pole's length, in metres.
pub const LENGTH: f64 = 0.6;
/// The force of the action 1, in newtons. Actions are clamped to [−1, 1].
pub const MOST_FORCE: f64 = 20.0;
/// The seconds of one step, through which the force is constant.
pub const STEP: f64 = 0.1;
/// In N·s/m.
const FRICTION: f64 = 0.1;
const GRAVITY: f64 = 9.82;
/// Each number of a first state is uniform within this distance of 0.
const START_SPREAD: f64 = 0.1;

/// `[x, ẋ, θ, θ̇]`.
pub type State = [f64; 4];

/// The hidden task, in kilograms. It is also the true model of the task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Masses {
    /// M, from U(0.1, 3).
    pub cart: f64,
    /// m, from U(0.01, 1).
    pub pole: f64,
}

impl Masses {
    /// The time derivative of `state` under the force F, from Lagrange's equations:
    ///
    /// ```text
    /// (M + m)·ẍ + ½·m·l·(θ̈·cos θ − θ̇²·sin θ) = F − b·ẋ        ⅔·l·θ̈ + ẍ·cos θ + g·sin θ = 0
    /// ```
    fn slope(self, [_, speed, angle, spin]: State, force: f64) -> State {
        let (sin, cos) = angle.sin_cos();
        let pull = self.pole * sin * (0.5 * LENGTH * spin * spin + 0.75 * GRAVITY * cos);
        let inertia = self.cart + self.pole * (1.0 - 0.75 * cos * cos);
        let acceleration = (force - FRICTION * speed + pull) / inertia;
        [speed, acceleration, spin, -1.5 / LENGTH * (acceleration * cos + GRAVITY * sin)]
    }

    /// The state one [`STEP`] after `state` under `action`, by the classical Runge–Kutta method.
    pub fn advance(self, mut state: State, action: f64) -> State {
        const RADIANS_A_PART: f64 = 0.3;
        const MOST_PARTS: f64 = 200.0;
        let force = MOST_FORCE * action.clamp(-1.0, 1.0);
        // A light cart whirls the pole many times faster than a heavy one, and needs finer parts.
        let turn = STEP * (state[3].abs() + STEP * self.slope(state, force)[3].abs());
        let parts = (2.0 + turn / RADIANS_A_PART).min(MOST_PARTS) as usize;
        let time = STEP / parts as f64;
        for _ in 0..parts {
            let ahead = |slope: State, by: f64| array::from_fn(|at| state[at] + by * slope[at]);
            let a = self.slope(state, force);
            let b = self.slope(ahead(a, time / 2.0), force);
            let c = self.slope(ahead(b, time / 2.0), force);
            let d = self.slope(ahead(c, time), force);
            state = ahead(array::from_fn(|at| a[at] + 2.0 * (b[at] + c[at]) + d[at]), time / 6.0);
        }
        state
    }
}

/// exp(−d²/l²), where d is the distance of the pole's tip from its place upright above x = 0.
///
/// It is 1 there, and 0.018 for a pole that hangs at x = 0.
pub fn reward([place, _, angle, _]: State) -> f64 {
    let (sin, cos) = angle.sin_cos();
    (-(place / LENGTH + sin).powi(2) - (1.0 + cos).powi(2)).exp()
}

/// The size of a [`CartPole`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CartPoleSettings {
    /// Episodes in a trial.
    pub episodes: usize,
    /// Steps in an episode.
    pub horizon: usize,
    /// The number of evenly spaced forces to choose from, or 0 for a continuous action.
    pub forces: usize,
}

impl Default for CartPoleSettings {
    fn default() -> Self {
        Self { episodes: 3, horizon: 40, forces: 0 }
    }
}

/// Each episode starts with the pole hanging. A step earns the [`reward`] of the state it reaches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CartPole {
    settings: CartPoleSettings,
    only: Option<Masses>,
}

impl CartPole {
    /// The family over all masses.
    pub fn new(settings: CartPoleSettings) -> Result<Self, SettingError> {
        within("episodes", settings.episodes, 1..=10_000)?;
        within("horizon", settings.horizon, 1..=10_000)?;
        if settings.forces != 0 {
            within("forces", settings.forces, 2..=1_000)?;
        }
        Ok(Self { settings, only: None })
    }

    /// The family whose every task has these masses.
    pub fn only(self, masses: Masses) -> Result<Self, SettingError> {
        within("cart", masses.cart, 0.05..=1e3)?;
        within("pole", masses.pole, 0.0..=20.0 * masses.cart)?;
        Ok(Self { only: Some(masses), ..self })
    }
}

impl TaskFamily for CartPole {
    type Task = Masses;
    type State = State;

    fn spec(&self) -> Spec {
        let CartPoleSettings { episodes, horizon, forces } = self.settings;
        let action = if forces == 0 { Space::Continuous(1) } else { Space::Discrete(forces) };
        let rewards = Some([0.0, 1.0]);
        Spec { observation: Space::Continuous(4), action, rewards, episodes, horizon }
    }

    fn sample_task(&self, rng: &mut Rng) -> Masses {
        let (cart, pole) = (rng.random_range(0.1..3.0), rng.random_range(0.01..1.0));
        self.only.unwrap_or(Masses { cart, pole })
    }

    fn start(&self, _: &Masses, rng: &mut Rng) -> State {
        array::from_fn(|_| rng.random_range(-START_SPREAD..START_SPREAD))
    }

    fn advance(
        &self,
        masses: &Masses,
        state: &mut State,
        action: Action<'_>,
        _: &mut Rng,
    ) -> Outcome {
        let action = match action {
            Action::Continuous(values) => f64::from(values[0]),
            Action::Discrete(index) => 2.0 * index as f64 / (self.settings.forces - 1) as f64 - 1.0,
        };
        *state = masses.advance(*state, action);
        Outcome { reward: reward(*state) as f32, terminal: false }
    }

    fn observe(&self, state: &State, observation: &mut [f32]) {
        observation.copy_from_slice(&state.map(|value| value as f32));
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use priorwise_core::{Actions, Environment, Key, Rows, family::task_of};

    use super::*;

    /// The expected states are from SciPy's DOP853 at a tolerance of 1e-12, on Newton's laws for
    /// the two bodies with the hinge's force as an unknown.
    #[test]
    fn steps_match_an_independent_integration() {
        for (cart, pole, start, action, expected) in [
            (3.0, 1.0, [0.0, 0.0, 0.0, 0.0], 1.0, [0.03059, 0.60827, -0.07489, -1.45790]),
            (1.0, 0.3, [0.2, -1.0, 3.0, 0.5], -0.4, [0.06211, -1.75748, 2.93870, -1.74657]),
            (0.1, 1.0, [0.0, 2.0, 1.0, -12.0], 0.7, [0.52736, 4.38947, -0.89728, -17.24134]),
            (0.1, 0.01, [0.0, 0.0, 0.1, 0.0], 1.0, [0.90923, 17.09190, -1.90847, -29.14612]),
        ] {
            let found = Masses { cart, pole }.advance(start, action);
            for (found, expected) in found.into_iter().zip::<State>(expected) {
                let error = (found - expected).abs() / (1.0 + expected.abs());
                assert!(error < 2e-3, "{found} for {expected}, on a cart of {cart} kg");
            }
        }
    }

    #[test]
    fn energy_changes_at_the_power_of_the_force_and_the_friction() {
        let masses @ Masses { cart, pole } = Masses { cart: 0.7, pole: 0.4 };
        let energy = |[_, speed, angle, spin]: State| {
            let (across, up) =
                (0.5 * LENGTH * spin * angle.cos(), 0.5 * LENGTH * spin * angle.sin());
            let rod = (speed + across).powi(2) + up * up + (LENGTH * spin).powi(2) / 12.0;
            0.5 * (cart * speed * speed + pole * rod - pole * GRAVITY * LENGTH * angle.cos())
        };
        for (state, force) in [([0.0, 1.5, 0.8, -4.0], 3.0), ([1.0, -2.0, 2.9, 7.0], 12.0)] {
            let slope = masses.slope(state, force);
            let at = |time: f64| energy(array::from_fn(|at| state[at] + time * slope[at]));
            let power = (force - FRICTION * state[1]) * state[1];
            assert!(((at(1e-6) - at(-1e-6)) / 2e-6 - power).abs() < 1e-6);
        }
    }

    #[test]
    fn only_an_upright_pole_in_the_middle_earns_everything() {
        assert!((reward([0.0, 0.0, -3.0 * PI, 0.0]) - 1.0).abs() < 1e-12);
        assert!((reward([LENGTH, 0.0, PI, 0.0]) - (-1.0_f64).exp()).abs() < 1e-12);
        assert!((reward([-LENGTH, 0.0, PI / 2.0, 0.0]) - (-1.0_f64).exp()).abs() < 1e-12);
        assert!((reward([0.0; 4]) - (-4.0_f64).exp()).abs() < 1e-12);
    }

    #[test]
    fn a_trial_follows_its_hidden_masses_under_either_kind_of_action() {
        let (key, mut beyond_the_limit) = (Key::new(3), Rows::zeros(1, 1));
        beyond_the_limit.row_mut(0)[0] = -7.0;
        for (forces, actions, action) in
            [(0, Actions::Continuous(beyond_the_limit), -1.0), (5, Actions::Discrete(vec![3]), 0.5)]
        {
            let family = CartPole::new(CartPoleSettings { forces, ..<_>::default() }).unwrap();
            let mut trials = family.begin(&[key]).unwrap();
            let start = array::from_fn(|at| trials.observations().row(0)[at].into());
            let expected = task_of(&family, key).advance(start, action);
            let steps = trials.step(&actions).unwrap();
            let near = |found: f32, expected: f64| (f64::from(found) - expected).abs() < 1e-5;
            assert!((0..4).all(|at| near(steps.reached.row(0)[at], expected[at])));
            assert!(near(steps.reward[0], reward(expected)));
        }
        assert!(CartPole::new(CartPoleSettings { forces: 1, ..<_>::default() }).is_err());
    }
}
