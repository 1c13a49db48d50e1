//! Where a search may look.

use std::ops::RangeInclusive;

use priorwise_core::{Rng, SettingError, fewshot::Ragged, settings::within};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::{Error, points::check};

/// The points that may be asked for.
#[derive(Clone, Debug, PartialEq)]
pub enum Domain {
    /// These rows: one task that all searches share, or one task for each search. Equal rows are
    /// one point, so give candidates that differ a column that tells them apart.
    Candidates(Ragged),
    /// Any point with each input in its range.
    Box(Vec<RangeInclusive<f64>>),
}

impl Domain {
    /// The columns of a point.
    pub fn width(&self) -> usize {
        match self {
            Self::Candidates(rows) => rows.width(),
            Self::Box(ranges) => ranges.len(),
        }
    }

    pub(super) fn check(&self, searches: usize) -> Result<(), Error> {
        within("inputs of the domain", self.width(), 1..=1 << 20)?;
        match self {
            Self::Candidates(rows) => {
                if rows.tasks() != 1 {
                    let refuse = |cause| Error::Array { array: "candidates", cause };
                    rows.check_tasks(searches).map_err(refuse)?;
                }
                if let Some(task) = rows.lengths().position(|rows| rows == 0) {
                    return Err(Error::EmptyPool { task });
                }
                check("candidates", rows, rows.width())
            }
            Self::Box(ranges) => {
                let finite = |end: &f64| (*end as f32).is_finite();
                let unusable = |range: &RangeInclusive<f64>| {
                    range.is_empty() || !finite(range.start()) || !finite(range.end())
                };
                let Some(input) = ranges.iter().position(unusable) else { return Ok(()) };
                let value = format!("{:?} along input {input}", ranges[input]);
                Err(SettingError::new("box", value, "a finite range from low to high").into())
            }
        }
    }
}

/// A uniform point of the box.
pub(super) fn anywhere(ranges: &[RangeInclusive<f64>], rng: &mut Rng) -> Vec<f64> {
    ranges.iter().map(|range| rng.random_range(range.clone())).collect()
}

/// A normal step from `centre`, of `radius` times each side of the box, cut short at its walls.
pub(super) fn near(
    ranges: &[RangeInclusive<f64>],
    centre: &[f64],
    radius: f64,
    rng: &mut Rng,
) -> Vec<f64> {
    let moved = |(range, x): (&RangeInclusive<f64>, &f64)| {
        let (&low, &high) = (range.start(), range.end());
        (x + radius * (high - low) * rng.sample::<f64, _>(StandardNormal)).clamp(low, high)
    };
    ranges.iter().zip(centre).map(moved).collect()
}
