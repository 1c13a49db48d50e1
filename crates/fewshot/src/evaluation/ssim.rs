//! The structural similarity of images (Wang, Bovik, Sheikh and Simoncelli 2004).

use std::array;

use priorwise_core::{fewshot::Ragged, images::ImageShape, settings::within};

use super::{PerTask, metrics::check_labels};
use crate::Error;

/// The paper's window: a Gaussian, cut off to a square.
const SIDE: usize = 11;
const SD: f64 = 1.5;

/// The paper's constants for values in [0, 1].
const C1: f64 = 0.01 * 0.01;
const C2: f64 = 0.03 * 0.03;

/// The mean SSIM of each task's `images` and `truths`, whose rows are images of `shape` in [0, 1].
///
/// An image's figure is the mean over channels and over the 11×11 windows that lie wholly inside
/// it. It is 1 for equal images.
pub fn ssim(images: &Ragged, truths: &Ragged, shape: ImageShape) -> Result<PerTask, Error> {
    shape.check()?;
    within("height", shape.height, SIDE..=4096)?;
    within("width", shape.width, SIDE..=4096)?;
    images.check_width(shape.values()).map_err(|cause| Error::Array { array: "images", cause })?;
    check_labels(truths, images, shape.values())?;
    PerTask::of_rows(truths, |row| of_pair(images.row(row), truths.row(row), shape))
}

fn of_pair(first: &[f64], second: &[f64], shape: ImageShape) -> f64 {
    let products = first.iter().zip(second).map(|(&x, &y)| [x, y, x * x, y * y, x * y]);
    let line = shape.width * shape.channels;
    let moments = blur(&products.collect::<Vec<_>>(), line);
    let moments: Vec<_> = moments.chunks(line).flat_map(|row| blur(row, shape.channels)).collect();
    moments.iter().map(of_window).sum::<f64>() / moments.len() as f64
}

/// Equation 13, from a window's means of x, y, x², y² and xy.
fn of_window(&[x, y, xx, yy, xy]: &[f64; 5]) -> f64 {
    let (variances, covariance) = (xx - x * x + yy - y * y, xy - x * y);
    (2.0 * x * y + C1) * (2.0 * covariance + C2) / ((x * x + y * y + C1) * (variances + C2))
}

/// The window's weighted means along one axis, on which neighbours lie `stride` apart.
fn blur(values: &[[f64; 5]], stride: usize) -> Vec<[f64; 5]> {
    let offset = |tap: usize| (tap as f64 - (SIDE / 2) as f64) / SD;
    let weights: [f64; SIDE] = array::from_fn(|tap| (-0.5 * offset(tap).powi(2)).exp());
    let total: f64 = weights.iter().sum();
    let mean = |window: &[[f64; 5]]| {
        let taps = || window.iter().step_by(stride).zip(weights);
        array::from_fn(|at| taps().map(|(value, weight)| weight * value[at]).sum::<f64>() / total)
    };
    values.windows((SIDE - 1) * stride + 1).map(mean).collect()
}
