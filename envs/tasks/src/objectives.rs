//! Shifted and scaled test functions, whose minima are known.

use std::{f64::consts::PI, ops::RangeInclusive};

use priorwise_core::{
    Key, Rng, SettingError,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    settings::within,
};
use serde::{Deserialize, Serialize};

use crate::draw::{MAX_VALUE, check_range, check_rows, count, episodes, uniform};

/// The longest shift that keeps a minimum of either function inside the unit cube.
const MAX_SHIFT: f64 = 0.11;

/// A test function for global minimisation (Dixon and Szegő 1978), on the unit cube.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TestFunction {
    /// Two inputs, which stand for [−5, 10] × [0, 15], and three equal minima.
    Branin,
    /// Three inputs and four wells.
    Hartmann3,
}

impl TestFunction {
    /// The columns of an input.
    pub fn dimensions(self) -> usize {
        self.minimiser().len()
    }

    /// Where it is least; of Branin's three such points, the middle one.
    pub fn minimiser(self) -> &'static [f64] {
        match self {
            Self::Branin => &[(PI + 5.0) / 15.0, 2.275 / 15.0],
            Self::Hartmann3 => &[0.114_588_88, 0.555_648_89, 0.852_546_98],
        }
    }

    /// Its value at `point`; NaN if that has the wrong width.
    pub fn at(self, point: &[f64]) -> f64 {
        match (self, point) {
            (Self::Branin, &[u, v]) => branin(15.0 * u - 5.0, 15.0 * v),
            (Self::Hartmann3, &[u, v, w]) => hartmann3([u, v, w]),
            _ => f64::NAN,
        }
    }

    /// Its mean and standard deviation over the unit cube, rounded.
    fn moments(self) -> (f64, f64) {
        match self {
            Self::Branin => (54.0, 51.0),
            Self::Hartmann3 => (-0.94, 0.96),
        }
    }
}

fn branin(x: f64, y: f64) -> f64 {
    let valley = y - 5.1 / (4.0 * PI * PI) * x * x + 5.0 / PI * x - 6.0;
    valley * valley + 10.0 * (1.0 - 1.0 / (8.0 * PI)) * x.cos() + 10.0
}

fn hartmann3(point: [f64; 3]) -> f64 {
    /// The depth, the rates and the centre of each.
    const WELLS: [(f64, [f64; 3], [f64; 3]); 4] = [
        (1.0, [3.0, 10.0, 30.0], [0.3689, 0.1170, 0.2673]),
        (1.2, [0.1, 10.0, 35.0], [0.4699, 0.4387, 0.7470]),
        (3.0, [3.0, 10.0, 30.0], [0.1091, 0.8732, 0.5547]),
        (3.2, [0.1, 10.0, 35.0], [0.0381, 0.5743, 0.8828]),
    ];
    let well = |(depth, rates, centre): (f64, [f64; 3], [f64; 3])| {
        -depth * (-(0..3).map(|d| rates[d] * (point[d] - centre[d]).powi(2)).sum::<f64>()).exp()
    };
    WELLS.into_iter().map(well).sum()
}

/// `scale · (f(x − shift) − m) / s`, where `m` and `s` are the mean and the standard deviation of
/// `f` over the unit cube.
#[derive(Clone, Debug, PartialEq)]
pub struct Objective {
    /// `f`.
    pub function: TestFunction,
    /// One value for each input.
    pub shift: Vec<f64>,
    /// Positive.
    pub scale: f64,
}

impl Objective {
    /// Its value at `point`; NaN if that has the wrong width.
    pub fn at(&self, point: &[f64]) -> f64 {
        let (mean, sd) = self.function.moments();
        let moved: Vec<f64> = point.iter().zip(&self.shift).map(|(x, shift)| x - shift).collect();
        let value = if moved.len() == point.len() { self.function.at(&moved) } else { f64::NAN };
        self.scale * (value - mean) / sd
    }

    /// A point of the unit cube at which it is least.
    pub fn minimiser(&self) -> Vec<f64> {
        self.function.minimiser().iter().zip(&self.shift).map(|(x, shift)| x + shift).collect()
    }

    /// How far `value` is above the minimum, in the units of the original function.
    pub fn regret(&self, value: f64) -> f64 {
        (value - self.at(&self.minimiser())) / self.scale * self.function.moments().1
    }
}

/// Shifted and scaled copies of a test function, seen without noise at uniform points of the unit
/// cube.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Objectives {
    /// The original function.
    pub function: TestFunction,
    /// The range of each [`Objective::shift`], within ±0.11 so that a minimum stays in the cube.
    pub shift: RangeInclusive<f64>,
    /// The range of [`Objective::scale`].
    pub scale: RangeInclusive<f64>,
    /// Each task draws its number of support points from this range.
    pub support: RangeInclusive<usize>,
    /// Query points in a task.
    pub queries: usize,
}

impl Default for Objectives {
    fn default() -> Self {
        Self::new(TestFunction::Branin)
    }
}

impl Objectives {
    /// Shifts of up to a tenth of the cube, and scales from a half to one and a half.
    pub fn new(function: TestFunction) -> Self {
        Self { function, shift: -0.1..=0.1, scale: 0.5..=1.5, support: 0..=20, queries: 20 }
    }

    /// Refuses a range that is reversed or out of bounds, and too many rows.
    pub fn check(&self) -> Result<(), SettingError> {
        within("shift", *self.shift.start(), -MAX_SHIFT..=MAX_SHIFT)?;
        within("shift", *self.shift.end(), *self.shift.start()..=MAX_SHIFT)?;
        within("scale", *self.scale.start(), 1.0 / MAX_VALUE..=MAX_VALUE)?;
        check_range("scale", &self.scale)?;
        check_rows(&self.support, self.queries)
    }

    /// An objective from the prior.
    pub fn task(&self, rng: &mut Rng) -> Objective {
        let shift = (0..self.function.dimensions()).map(|_| uniform(&self.shift, rng)).collect();
        Objective { function: self.function, shift, scale: uniform(&self.scale, rng) }
    }

    /// [`TaskSource::episodes`], with each task's objective.
    pub fn draw(&self, tasks: usize, key: Key) -> (Episodes, Vec<Objective>) {
        let width = self.function.dimensions();
        episodes([width, 1], tasks, key, |support, query, rng| {
            let objective = self.task(rng);
            for (part, rows) in [(support, count(&self.support, rng)), (query, self.queries)] {
                let first = part.inputs.len();
                part.lengths.push(rows);
                part.inputs.extend((0..rows * width).map(|_| uniform(&(0.0..=1.0), rng)));
                part.labels.extend(part.inputs[first..].chunks(width).map(|x| objective.at(x)));
            }
            objective
        })
    }
}

impl TaskSource for Objectives {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: self.function.dimensions(), target: Target::Real(1) }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        self.draw(tasks, key).0
    }
}
