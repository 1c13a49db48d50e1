//! Regression on a mixture of sine waves and lines, which a few noisy points may not tell apart.

use std::{f64::consts::PI, ops::RangeInclusive};

use priorwise_core::{
    Key, Rng, SettingError,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    settings::within,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::{
    Wave,
    draw::{MAX_VALUE, check_range, check_rows, count, episodes, uniform},
    profile::Profile,
};

/// The function `slope · x + intercept`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line {
    /// The rise per unit of x.
    pub slope: f64,
    /// The value at 0.
    pub intercept: f64,
}

impl Line {
    /// Its value at `x`.
    pub fn at(&self, x: f64) -> f64 {
        self.slope * x + self.intercept
    }
}

/// One task of [`SinesAndLines`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Curve {
    /// A wave of frequency 1.
    Sine(Wave),
    /// A line.
    Line(Line),
}

impl Curve {
    /// Its value at `x`.
    pub fn at(&self, x: f64) -> f64 {
        match self {
            Self::Sine(wave) => wave.at(x),
            Self::Line(line) => line.at(x),
        }
    }
}

/// The wave and the line of the family that are nearest to some points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fits {
    /// The best wave.
    pub sine: Wave,
    /// Its mean squared residual.
    pub sine_mse: f64,
    /// The best line.
    pub line: Line,
    /// Its mean squared residual.
    pub line_mse: f64,
}

impl Fits {
    /// Whether the wave fits better than the line.
    pub fn is_sine(&self) -> bool {
        self.sine_mse < self.line_mse
    }
}

/// Half waves and half lines. The default follows Finn, Xu and Levine 2018.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SinesAndLines {
    /// The range of [`Wave::amplitude`].
    pub amplitude: RangeInclusive<f64>,
    /// The range of [`Wave::phase`].
    pub phase: RangeInclusive<f64>,
    /// The range of [`Line::slope`].
    pub slope: RangeInclusive<f64>,
    /// The range of [`Line::intercept`].
    pub intercept: RangeInclusive<f64>,
    /// The range of x.
    pub inputs: RangeInclusive<f64>,
    /// The standard deviation of the noise on a label, at least 0.01.
    pub noise: f64,
    /// Each task draws its number of support points from this range.
    pub support: RangeInclusive<usize>,
    /// Query points in a task.
    pub queries: usize,
    /// Whether query labels have noise too.
    pub noisy_queries: bool,
}

impl Default for SinesAndLines {
    fn default() -> Self {
        Self {
            amplitude: 0.1..=5.0,
            phase: 0.0..=PI,
            slope: -3.0..=3.0,
            intercept: -3.0..=3.0,
            inputs: -5.0..=5.0,
            noise: 0.3,
            support: 5..=5,
            queries: 50,
            noisy_queries: true,
        }
    }
}

impl SinesAndLines {
    /// Refuses a range that is reversed or not finite, too little noise, and too many rows.
    pub fn check(&self) -> Result<(), SettingError> {
        check_range("amplitude", &self.amplitude)?;
        check_range("phase", &self.phase)?;
        check_range("slope", &self.slope)?;
        check_range("intercept", &self.intercept)?;
        check_range("inputs", &self.inputs)?;
        within("noise", self.noise, 0.01..=MAX_VALUE)?;
        check_rows(&self.support, self.queries)
    }

    /// A curve from the prior.
    pub fn task(&self, rng: &mut Rng) -> Curve {
        if rng.random() {
            let (amplitude, phase) = (uniform(&self.amplitude, rng), uniform(&self.phase, rng));
            Curve::Sine(Wave { amplitude, phase, frequency: 1.0 })
        } else {
            let (slope, intercept) = (uniform(&self.slope, rng), uniform(&self.intercept, rng));
            Curve::Line(Line { slope, intercept })
        }
    }

    /// [`TaskSource::episodes`], with each task's curve.
    pub fn draw(&self, tasks: usize, key: Key) -> (Episodes, Vec<Curve>) {
        let query_sd = if self.noisy_queries { self.noise } else { 0.0 };
        episodes([1, 1], tasks, key, |support, query, rng| {
            let (curve, shots) = (self.task(rng), count(&self.support, rng));
            support.add_curve(|x| curve.at(x), shots, &self.inputs, self.noise, rng);
            query.add_curve(|x| curve.at(x), self.queries, &self.inputs, query_sd, rng);
            curve
        })
    }

    /// The least-squares wave and line through `points`, each `(x, y)`, within the family's ranges.
    pub fn fit(&self, points: &[(f64, f64)]) -> Fits {
        let (amplitude, phase, sine_error) = self.sines(points).best();
        let (slope, intercept, line_error) = self.lines(points).best();
        let rows = points.len().max(1) as f64;
        Fits {
            sine: Wave { amplitude, phase, frequency: 1.0 },
            sine_mse: sine_error / rows,
            line: Line { slope, intercept },
            line_mse: line_error / rows,
        }
    }

    /// The posterior probability that the noisy `points`, each `(x, y)`, came from a wave.
    ///
    /// This is Bayes' rule, with each family's two parameters integrated out numerically.
    pub fn sine_probability(&self, points: &[(f64, f64)]) -> f64 {
        let sine = self.sines(points).log_evidence(self.noise);
        let line = self.lines(points).log_evidence(self.noise);
        1.0 / (1.0 + (line - sine).exp())
    }

    /// A sin(x − b) = A (cos b · sin x − sin b · cos x).
    fn sines(&self, points: &[(f64, f64)]) -> Profile {
        let rows = points.iter().map(|&(x, y)| [x.sin(), x.cos(), y]);
        let parts = |phase: f64| ([phase.cos(), -phase.sin()], [0.0, 0.0]);
        Profile::new(rows, &self.amplitude, &self.phase, parts)
    }

    fn lines(&self, points: &[(f64, f64)]) -> Profile {
        let rows = points.iter().map(|&(x, y)| [x, 1.0, y]);
        Profile::new(rows, &self.slope, &self.intercept, |height| ([1.0, 0.0], [0.0, height]))
    }
}

impl TaskSource for SinesAndLines {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: 1, target: Target::Real(1) }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        self.draw(tasks, key).0
    }
}
