//! The learned output warp `z ∝ asinh((y − shift) / width)`, which makes labels look Gaussian.
//! A large width leaves them as they are, a shift beyond
//! one end takes a logarithm, and a shift in the middle draws in heavy tails.

use serde::{Deserialize, Serialize};

use crate::statistics::{mean, mean_and_sd, quantile, sorted};

/// Labels with at most this many distinct values are too coarse to show a shape.
const COARSE: usize = 5;
/// The share of the labels from which a repeated value counts as a point mass.
const POINT_MASS: f64 = 0.02;
/// Labels closer than this share of their spread differ only by rounding, as `0.1 + 0.2 − 0.3` does
/// from zero.
const ROUNDING: f64 = 1e-12;

/// What is fixed before a warp is learned: the labels' units and range.
#[derive(Debug, Clone, PartialEq)]
pub struct WarpFamily {
    centre: f64,
    unit: f64,
    /// The least and the greatest label, in units from the centre.
    range: [f64; 2],
    min_width: f64,
}

/// The learned part of a warp, in its family's units.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub shift: f64,
    /// The logarithm of the width's excess over the family's minimum.
    pub log_width: f64,
}

/// An increasing map from labels to latent values. A little past the training labels it continues
/// in straight lines, so that its inverse cannot blow up a wide prediction exponentially.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Warp {
    shift: f64,
    width: f64,
    /// The mean and standard deviation of the training labels' `asinh`.
    centre: f64,
    spread: f64,
    /// The values of `asinh` at which the straight lines begin.
    bends: [f64; 2],
}

impl WarpFamily {
    /// The family for a non-empty sample of finite labels.
    pub fn new(labels: &[f64]) -> Self {
        let labels = sorted(labels.iter().copied());
        let centre = quantile(&labels, 0.5);
        let constant_unit = if centre == 0.0 { 1.0 } else { centre.abs() };
        let gaps = distances_from(centre, 0.0, &labels);
        let unit = gaps.get(gaps.len() / 2).copied().unwrap_or(constant_unit);
        let range = [0.0, 1.0].map(|share| (quantile(&labels, share) - centre) / unit);
        let min_width = (resolution(&labels) / unit).max(1.0 / labels.len().min(1000) as f64);
        Self { centre, unit, range, min_width }
    }

    /// Shapes to start a search from: nearly straight, heavy-tailed, and skewed either way.
    pub fn starts(&self) -> [Shape; 4] {
        let [low, high] = self.range;
        [(0.0, 2.0), (0.0, 0.0), (low, -2.0), (high, -2.0)]
            .map(|(shift, log_width)| Shape { shift, log_width })
    }

    /// The warp of this `shape` under which `labels` have mean zero and variance one.
    pub fn warp(&self, shape: Shape, labels: &[f64]) -> Warp {
        let shift = self.centre + self.unit * shape.shift;
        let width = self.min_width + shape.log_width.exp();
        let curved: Vec<f64> =
            labels.iter().map(|y| ((y - shift) / (width * self.unit)).asinh()).collect();
        let (centre, sd) = mean_and_sd(&curved);
        // The floor matters only for constant labels.
        let spread = sd.max(1e-6 / width);
        let [low, high] = self.range.map(|end| ((end - shape.shift) / width).asinh());
        let margin = spread.min(1.0);
        Warp {
            shift,
            width: width * self.unit,
            centre,
            spread,
            bends: [low - margin, high + margin],
        }
    }

    /// The gradient of `f(z) − Σ ln dz/dy` in `shape`, given `pull = ∂f/∂z`, where
    /// `z = self.warp(shape, labels).forward(y)`.
    pub fn gradient(&self, shape: Shape, labels: &[f64], pull: &[f64]) -> Shape {
        let warp = self.warp(shape, labels);
        let latent: Vec<f64> = labels.iter().map(|&y| warp.forward(y)).collect();
        let mean_pull = mean(pull.iter().copied());
        let mean_stretch = mean(pull.iter().zip(&latent).map(|(pull, z)| pull * z));
        let (mut by_shift, mut by_width) = (0.0, 0.0);
        for ((y, z), pull) in labels.iter().zip(&latent).zip(pull) {
            let x = (y - warp.shift) / warp.width;
            let slope = 1.0 / x.hypot(1.0);
            // Through the standardisation, whose spread is also a factor of each Jacobian.
            let by_curved = (pull - mean_pull + z * (1.0 - mean_stretch)) / warp.spread;
            let by_x = (by_curved + x * slope) * slope;
            by_shift -= by_x;
            by_width += 1.0 - by_x * x;
        }
        let width = warp.width / self.unit;
        Shape { shift: by_shift / width, log_width: by_width * shape.log_width.exp() / width }
    }
}

impl Warp {
    /// The latent value of a label.
    pub fn forward(&self, label: f64) -> f64 {
        let (x, anchor) = self.locate(label);
        let beyond = (x - anchor) / anchor.hypot(1.0);
        (anchor.asinh() + beyond - self.centre) / self.spread
    }

    /// `ln dz/dy` at a label.
    pub fn log_slope(&self, label: f64) -> f64 {
        let (_, anchor) = self.locate(label);
        -(anchor.hypot(1.0) * self.spread).ln() - self.width.ln()
    }

    /// The label of a latent value.
    pub fn inverse(&self, latent: f64) -> f64 {
        let curved = self.centre + self.spread * latent;
        let anchor = curved.max(self.bends[0]).min(self.bends[1]);
        let beyond = if curved == anchor { 0.0 } else { (curved - anchor) * anchor.cosh() };
        self.shift + self.width * (anchor.sinh() + beyond)
    }

    /// The argument of `asinh`, and the nearest one on the curved part.
    fn locate(&self, label: f64) -> (f64, f64) {
        let x = (label - self.shift) / self.width;
        (x, x.max(self.bends[0].sinh()).min(self.bends[1].sinh()))
    }
}

/// The sorted distances from `value` to the labels that are more than `grain` away.
fn distances_from(value: f64, grain: f64, labels: &[f64]) -> Vec<f64> {
    sorted(labels.iter().map(|y| (y - value).abs()).filter(|&gap| gap > grain))
}

/// The least width for the `sorted` labels. Given a point mass, such as the zeros among counts, the
/// likelihood always gains from a narrower warp. That squashes the other labels, and with them the
/// predicted mean and spread.
///
/// So the warp stays straight over a share of the labels' total distance from the point mass: little
/// of it for chance ties, and all of it once half of the labels are tied.
fn resolution(sorted: &[f64]) -> f64 {
    let grain = ROUNDING * (quantile(sorted, 0.99) - quantile(sorted, 0.01));
    let ties = || sorted.chunk_by(|a, b| b - a <= grain);
    if ties().count() <= COARSE {
        return 10.0 * (quantile(sorted, 1.0) - quantile(sorted, 0.0));
    }
    let tie = ties().max_by_key(|tie| tie.len()).unwrap_or(sorted);
    let share = tie.len() as f64 / sorted.len() as f64;
    if tie.len() == 1 || share < POINT_MASS {
        return 0.0;
    }
    let mut gaps = distances_from(tie[0], grain, sorted);
    // A few wrong values must not set the width.
    gaps.truncate(gaps.len() - 1 - gaps.len() / 100);
    let mut left = (2.0 * share).powi(2) * gaps.iter().sum::<f64>();
    let widest = gaps[gaps.len() - 1];
    let reached = gaps.into_iter().find(|gap| {
        left -= gap;
        left <= 0.0
    });
    reached.unwrap_or(widest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skewed() -> Warp {
        let labels: Vec<f64> = (0..50).map(|i| (0.1 * f64::from(i)).exp()).collect();
        let family = WarpFamily::new(&labels);
        family.warp(family.starts()[2], &labels)
    }

    #[test]
    fn inverse_and_slope_agree_with_forward_on_the_curve_and_beyond() {
        let warp = skewed();
        for label in [-1e4, -3.0, 1.0, 20.0, 140.0, 1e6] {
            assert!((warp.inverse(warp.forward(label)) / label - 1.0).abs() < 1e-12);
            let step = 1e-6 * label.abs();
            let slope = (warp.forward(label + step) - warp.forward(label - step)) / (2.0 * step);
            assert!((slope.ln() - warp.log_slope(label)).abs() < 1e-6);
        }
    }

    #[test]
    fn the_inverse_grows_only_linearly_past_the_labels() {
        let [near, middle, far] = [10.0, 20.0, 30.0].map(|latent| skewed().inverse(latent));
        assert!(((far - middle) / (middle - near) - 1.0).abs() < 1e-12);
    }

    #[test]
    fn a_point_mass_sets_the_resolution() {
        let continuous: Vec<f64> = (1..=100).map(f64::from).collect();
        assert_eq!(resolution(&continuous), 0.0);
        let with_zeros =
            |count, wrong| resolution(&[&vec![0.0; count], &continuous[1..], &[wrong]].concat());
        assert_eq!([with_zeros(25, 101.0), with_zeros(900, 101.0)], [40.0, 99.0]);
        assert_eq!(with_zeros(900, 1e9), 99.0);
    }
}
