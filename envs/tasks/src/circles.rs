//! Classification of points in the plane, from positive examples alone.

use std::{f64::consts::TAU, ops::RangeInclusive};

use priorwise_core::{
    Key, Rng, SettingError,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    settings::within,
};
use serde::{Deserialize, Serialize};

use crate::draw::{MAX_VALUE, check_range, check_rows, count, episodes, uniform};

/// A disc in the plane.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Circle {
    /// Its two coordinates.
    pub centre: [f64; 2],
    /// Half its diameter.
    pub radius: f64,
}

impl Circle {
    /// Whether `point` is inside, which is class 1.
    pub fn contains(&self, [x, y]: [f64; 2]) -> bool {
        (x - self.centre[0]).powi(2) + (y - self.centre[1]).powi(2) <= self.radius.powi(2)
    }

    /// A point inside, uniform in distance from the centre and in angle.
    fn inner_point(&self, rng: &mut Rng) -> [f64; 2] {
        let distance = uniform(&(0.0..=self.radius), rng);
        let (sin, cos) = uniform(&(0.0..=TAU), rng).sin_cos();
        [self.centre[0] + distance * cos, self.centre[1] + distance * sin]
    }
}

/// Is a point inside a hidden circle? The default follows Finn, Xu and Levine 2018.
///
/// The support holds only points inside the circle, uniform in distance and angle. Queries are
/// uniform on the square.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Circles {
    /// The range of each coordinate of the centre.
    pub centre: RangeInclusive<f64>,
    /// The range of the radius. Some implementations draw the diameter from the default range.
    pub radius: RangeInclusive<f64>,
    /// The range of each coordinate of a query.
    pub inputs: RangeInclusive<f64>,
    /// Each task draws its number of support points from this range.
    pub support: RangeInclusive<usize>,
    /// Query points in a task.
    pub queries: usize,
}

impl Default for Circles {
    fn default() -> Self {
        Self {
            centre: 1.0..=4.0,
            radius: 0.1..=2.0,
            inputs: 0.0..=5.0,
            support: 1..=1,
            queries: 20,
        }
    }
}

impl Circles {
    /// Refuses a range that is reversed or not finite, a negative radius, and too many rows.
    pub fn check(&self) -> Result<(), SettingError> {
        check_range("centre", &self.centre)?;
        within("radius", *self.radius.start(), 0.0..=MAX_VALUE)?;
        check_range("radius", &self.radius)?;
        check_range("inputs", &self.inputs)?;
        check_rows(&self.support, self.queries)
    }

    /// A circle from the prior.
    pub fn task(&self, rng: &mut Rng) -> Circle {
        let centre = [uniform(&self.centre, rng), uniform(&self.centre, rng)];
        Circle { centre, radius: uniform(&self.radius, rng) }
    }

    /// [`TaskSource::episodes`], with each task's circle.
    pub fn draw(&self, tasks: usize, key: Key) -> (Episodes, Vec<Circle>) {
        episodes([2, 1], tasks, key, |support, query, rng| {
            let (circle, shots) = (self.task(rng), count(&self.support, rng));
            support.lengths.push(shots);
            for _ in 0..shots {
                support.inputs.extend(circle.inner_point(rng));
                support.labels.push(1.0);
            }
            query.lengths.push(self.queries);
            for _ in 0..self.queries {
                let point = [uniform(&self.inputs, rng), uniform(&self.inputs, rng)];
                query.inputs.extend(point);
                query.labels.push(circle.contains(point).into());
            }
            circle
        })
    }
}

impl TaskSource for Circles {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: 2, target: Target::Class(2) }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        self.draw(tasks, key).0
    }
}
