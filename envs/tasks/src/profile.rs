//! Least squares and evidence for a family of curves with two uniform parameters.
//!
//! The curves are linear in one parameter, the scale, so at each value of the other, the shift, the
//! squared error is a parabola in the scale.

use std::ops::RangeInclusive;

use crate::draw::along;

/// Midpoints along the shift, and along the scale at each shift.
const SHIFTS: usize = 2048;
const SCALES: usize = 64;
/// The likelihood is negligible beyond this many standard deviations.
const REACH: f64 = 7.0;

/// The sum of squared errors `square · a² + 2 · cross · a + constant` at scale a and one shift.
struct Parabola {
    shift: f64,
    square: f64,
    cross: f64,
    constant: f64,
}

impl Parabola {
    fn at(&self, scale: f64) -> f64 {
        (self.square * scale + 2.0 * self.cross) * scale + self.constant
    }

    /// The best scale in `range`. A flat parabola gives NaN, which `max` turns into the start.
    fn lowest(&self, range: &RangeInclusive<f64>) -> f64 {
        (-self.cross / self.square).max(*range.start()).min(*range.end())
    }
}

/// The squared error of every curve of a family on some points.
pub(crate) struct Profile {
    scales: RangeInclusive<f64>,
    parabolas: Vec<Parabola>,
}

impl Profile {
    /// Each row is two basis functions at x, and y. With `(scaled, fixed) = parts(shift)`, the
    /// curve's coefficients on that basis are `scale · scaled + fixed`.
    pub(crate) fn new(
        rows: impl Iterator<Item = [f64; 3]>,
        scales: &RangeInclusive<f64>,
        shifts: &RangeInclusive<f64>,
        parts: impl Fn(f64) -> ([f64; 2], [f64; 2]),
    ) -> Self {
        let mut gram = [0.0; 9];
        for row in rows {
            gram.iter_mut().enumerate().for_each(|(at, sum)| *sum += row[at / 3] * row[at % 3]);
        }
        let product =
            |a: [f64; 3], b: [f64; 3]| (0..9).map(|at| a[at / 3] * gram[at] * b[at % 3]).sum();
        let parabola = |shift| {
            let ([s0, s1], [f0, f1]) = parts(shift);
            let (scaled, residual) = ([s0, s1, 0.0], [f0, f1, -1.0]);
            Parabola {
                shift,
                square: product(scaled, scaled),
                cross: product(scaled, residual),
                constant: product(residual, residual),
            }
        };
        let parabolas = midpoints(shifts.clone(), SHIFTS).map(parabola).collect();
        Self { scales: scales.clone(), parabolas }
    }

    /// The best curve's scale, shift and sum of squared errors.
    pub(crate) fn best(&self) -> (f64, f64, f64) {
        let lowest = self.parabolas.iter().map(|parabola| {
            let scale = parabola.lowest(&self.scales);
            (scale, parabola.shift, parabola.at(scale).abs())
        });
        lowest.min_by(|a, b| a.2.total_cmp(&b.2)).expect("there are shifts")
    }

    /// ln E[exp(−error / 2 sd²)] over the prior: the log evidence, less a term all families share.
    pub(crate) fn log_evidence(&self, sd: f64) -> f64 {
        let (least, twice_variance) = (self.best().2, 2.0 * sd * sd);
        let (start, end) = (*self.scales.start(), *self.scales.end());
        let mean_over_scales = |parabola: &Parabola| {
            let centre = parabola.lowest(&self.scales);
            if parabola.at(centre) - least > (REACH * sd).powi(2) {
                return 0.0;
            }
            // The points go where the likelihood is, however narrow it is.
            let reach = REACH * sd / parabola.square.abs().sqrt();
            let (from, to) = (start.max(centre - reach), end.min(centre + reach));
            let share = if end > start { (to - from) / (end - start) } else { 1.0 };
            let likelihood = |scale| ((least - parabola.at(scale)) / twice_variance).exp();
            share * midpoints(from..=to, SCALES).map(likelihood).sum::<f64>() / SCALES as f64
        };
        let mean = self.parabolas.iter().map(mean_over_scales).sum::<f64>() / SHIFTS as f64;
        mean.ln() - least / twice_variance
    }
}

fn midpoints(range: RangeInclusive<f64>, cells: usize) -> impl Iterator<Item = f64> {
    (0..cells).map(move |cell| along(&range, (cell as f64 + 0.5) / cells as f64))
}
