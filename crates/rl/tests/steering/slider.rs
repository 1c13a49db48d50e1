//! A family in which nothing works without adaptation, and the learner that is exact for it.

use priorwise_core::{
    Action, Key, Outcome, Rng, Space, Spec, TaskFamily,
    fewshot::{FewShot, Labelled, Predictive, Ragged, Regression, ShapeError},
};
use priorwise_rl::control::{Column, Encoding};
use rand::RngExt;

pub const HORIZON: usize = 10;

/// x ← x + g·a from x = 2, where the hidden gain g is 1 or −1. A step earns −|x|.
pub struct Slider;

pub fn reward(reached: &[f64], _: &[f64]) -> f64 {
    -reached[0].abs()
}

pub fn encoding() -> Encoding {
    Encoding::new(&Slider.spec(), &[Column::Ignored { change: 0.5 }]).unwrap()
}

impl TaskFamily for Slider {
    type Task = f64;
    type State = f64;

    fn spec(&self) -> Spec {
        let (observation, action) = (Space::Continuous(1), Space::Continuous(1));
        Spec { observation, action, rewards: None, episodes: 2, horizon: HORIZON }
    }

    fn sample_task(&self, rng: &mut Rng) -> f64 {
        if rng.random() { 1.0 } else { -1.0 }
    }

    fn start(&self, _: &f64, _: &mut Rng) -> f64 {
        2.0
    }

    fn advance(&self, gain: &f64, place: &mut f64, action: Action<'_>, _: &mut Rng) -> Outcome {
        let Action::Continuous(action) = action else { unreachable!() };
        *place += gain * f64::from(action[0]);
        Outcome { reward: -place.abs() as f32, terminal: false }
    }

    fn observe(&self, place: &f64, observation: &mut [f32]) {
        observation[0] = *place as f32;
    }
}

/// Least squares through the origin, for one task of one input, with a weak pull to the slope 2.
/// Its deviation is `doubt` times the size of the input.
pub struct Slope {
    pub doubt: f64,
}

pub struct Moments(Ragged, Ragged);

impl FewShot for Slope {
    type Adapted = f64;
    type Prediction = Moments;
    type Error = ShapeError;

    fn adapt(&self, context: &Labelled, _: Key) -> Result<f64, ShapeError> {
        context.inputs().check_width(1)?;
        let pairs = context.inputs().values().iter().zip(context.labels().values());
        let (xy, xx) = pairs.fold((2e-6, 1e-6), |(xy, xx), (x, y)| (xy + x * y, xx + x * x));
        Ok(xy / xx)
    }

    fn predict(&self, slope: &f64, queries: &Ragged, _: Key) -> Result<Moments, ShapeError> {
        let mean = queries.map_rows(|row| slope * queries.row(row)[0]);
        Ok(Moments(mean, queries.map_rows(|row| self.doubt * queries.row(row)[0].abs())))
    }
}

impl Predictive for Moments {
    fn log_prob(&self, _: &Ragged) -> Result<Vec<f64>, ShapeError> {
        unreachable!("a planner needs only moments")
    }

    fn sample(&self, _: Key) -> Ragged {
        unreachable!("a planner needs only moments")
    }
}

impl Regression for Moments {
    fn mean(&self) -> Ragged {
        self.0.clone()
    }

    fn sd(&self) -> Ragged {
        self.1.clone()
    }

    fn quantile(&self, _: f64) -> Ragged {
        unreachable!("a planner needs only moments")
    }
}
