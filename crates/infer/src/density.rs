//! The target of inference.

use burn::tensor::Tensor;
use priorwise_models::LOG_ROOT_TWO_PI;

use crate::{InferError, check};

/// A log-density for each task, known up to a constant.
///
/// Any closure from points `[tasks, particles, dimensions]` to `[tasks, particles]` is one, and
/// burn differentiates it. A point's value must not depend on the other points.
pub trait LogDensity {
    /// The log-density at `points` and its gradient. Neither need be finite.
    fn evaluate(&self, points: Tensor<3>) -> Result<Evaluation, InferError>;
}

/// A [`LogDensity`] at some points, outside any graph.
#[derive(Clone, Debug)]
pub struct Evaluation {
    /// `[tasks, particles]`.
    pub log_density: Tensor<2>,
    /// Its gradient, `[tasks, particles, dimensions]`.
    pub score: Tensor<3>,
}

impl<F: Fn(Tensor<3>) -> Tensor<2>> LogDensity for F {
    fn evaluate(&self, points: Tensor<3>) -> Result<Evaluation, InferError> {
        let points = points.inner().autodiff().require_grad();
        let log_density = self(points.clone());
        if !log_density.is_tracked() {
            return Err(InferError::NoGradient);
        }
        let score = points.grad(&log_density.clone().sum().backward());
        let score = score.ok_or(InferError::NoGradient)?;
        Ok(Evaluation { log_density: log_density.inner(), score })
    }
}

impl Evaluation {
    /// `target` at `points`, with the shapes of both checked.
    pub(crate) fn of(target: &dyn LogDensity, points: Tensor<3>) -> Result<Self, InferError> {
        let shape = points.dims();
        check::points(shape)?;
        let found = target.evaluate(points.inner())?;
        check::shape("the log-density", &found.log_density, [shape[0], shape[1]])?;
        check::shape("the log-density's gradient", &found.score, shape)?;
        Ok(found)
    }

    /// Refuses values that are not finite.
    pub(crate) fn finite(self) -> Result<Self, InferError> {
        check::finite("the log-density", &self.log_density)?;
        // A sum is not finite if a term is not, and is less to read from the device.
        check::finite("the log-density's gradient", &self.score.clone().sum_dim(2))?;
        Ok(self)
    }
}

/// Σ x² over the last axis of `[tasks, particles, dimensions]`.
pub(crate) fn squared_length(points: Tensor<3>) -> Tensor<2> {
    points.square().sum_dim(2).squeeze_dim(2)
}

/// ln N(x; 0, sd²I) over the last axis of `[tasks, particles, dimensions]`.
pub(crate) fn log_normal(points: Tensor<3>, sd: f64) -> Tensor<2> {
    let constant = points.dims()[2] as f64 * log_normaliser(sd);
    squared_length(points) * (-0.5 / (sd * sd)) - constant
}

/// ln √(2π sd²).
pub(crate) fn log_normaliser(sd: f64) -> f64 {
    LOG_ROOT_TWO_PI + sd.ln()
}
