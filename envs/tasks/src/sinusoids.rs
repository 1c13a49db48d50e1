//! Regression on sine waves.

use std::{
    f64::consts::{PI, TAU},
    ops::RangeInclusive,
};

use priorwise_core::{
    Key, Rng, SettingError,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    settings::within,
};
use serde::{Deserialize, Serialize};

use crate::draw::{MAX_VALUE, check_range, check_rows, count, episodes, uniform};

/// The function `amplitude · sin(frequency · x − phase)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wave {
    /// The height of a crest.
    pub amplitude: f64,
    /// In radians.
    pub phase: f64,
    /// In radians per unit of x.
    pub frequency: f64,
}

impl Wave {
    /// Its value at `x`, to single precision.
    pub fn at(&self, x: f64) -> f64 {
        self.amplitude * f64::from(((self.frequency * x - self.phase) as f32).sin())
    }
}

/// Sine waves whose parameters are uniform on ranges. The default is [`Sinusoids::maml`] at 10 shots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sinusoids {
    /// The range of [`Wave::amplitude`].
    pub amplitude: RangeInclusive<f64>,
    /// The range of [`Wave::phase`].
    pub phase: RangeInclusive<f64>,
    /// The range of [`Wave::frequency`].
    pub frequency: RangeInclusive<f64>,
    /// The range of x.
    pub inputs: RangeInclusive<f64>,
    /// The standard deviation of the noise on a label is `noise + relative_noise · |amplitude|`.
    pub noise: f64,
    /// See `noise`.
    pub relative_noise: f64,
    /// Each task draws its number of support points from this range.
    pub support: RangeInclusive<usize>,
    /// Query points in a task.
    pub queries: usize,
    /// Whether query labels have noise too.
    pub noisy_queries: bool,
}

impl Default for Sinusoids {
    fn default() -> Self {
        Self::maml(10)
    }
}

impl Sinusoids {
    /// The tasks of Finn, Abbeel and Levine 2017: no noise, and as many queries as `shots`.
    pub fn maml(shots: usize) -> Self {
        Self {
            amplitude: 0.1..=5.0,
            phase: 0.0..=PI,
            frequency: 1.0..=1.0,
            inputs: -5.0..=5.0,
            noise: 0.0,
            relative_noise: 0.0,
            support: shots..=shots,
            queries: shots,
            noisy_queries: true,
        }
    }

    /// The training tasks of Yoon et al. 2018, with twice as many queries as `shots`: half for the
    /// leader and half to score. Their evaluation turns `noisy_queries` off.
    pub fn bmaml(shots: usize) -> Self {
        Self {
            phase: 0.0..=TAU,
            frequency: 0.5..=2.0,
            relative_noise: 0.01,
            queries: shots.saturating_mul(2),
            ..Self::maml(shots)
        }
    }

    /// Refuses a range that is reversed or not finite, negative noise, and too many rows.
    pub fn check(&self) -> Result<(), SettingError> {
        check_range("amplitude", &self.amplitude)?;
        check_range("phase", &self.phase)?;
        check_range("frequency", &self.frequency)?;
        check_range("inputs", &self.inputs)?;
        within("noise", self.noise, 0.0..=MAX_VALUE)?;
        within("relative_noise", self.relative_noise, 0.0..=MAX_VALUE)?;
        check_rows(&self.support, self.queries)
    }

    /// A wave from the prior.
    pub fn task(&self, rng: &mut Rng) -> Wave {
        Wave {
            amplitude: uniform(&self.amplitude, rng),
            phase: uniform(&self.phase, rng),
            frequency: uniform(&self.frequency, rng),
        }
    }

    /// The standard deviation of the noise on the labels of `wave`.
    pub fn noise_sd(&self, wave: &Wave) -> f64 {
        self.noise + self.relative_noise * wave.amplitude.abs()
    }

    /// [`TaskSource::episodes`], with each task's wave.
    pub fn draw(&self, tasks: usize, key: Key) -> (Episodes, Vec<Wave>) {
        episodes([1, 1], tasks, key, |support, query, rng| {
            let wave = self.task(rng);
            let sd = self.noise_sd(&wave);
            let query_sd = if self.noisy_queries { sd } else { 0.0 };
            support.add_curve(|x| wave.at(x), count(&self.support, rng), &self.inputs, sd, rng);
            query.add_curve(|x| wave.at(x), self.queries, &self.inputs, query_sd, rng);
            wave
        })
    }
}

impl TaskSource for Sinusoids {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: 1, target: Target::Real(1) }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        self.draw(tasks, key).0
    }
}
