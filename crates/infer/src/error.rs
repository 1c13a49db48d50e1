//! Why inference cannot start or go on.

use priorwise_core::{SettingError, fewshot::ShapeError};

/// A wrong input, or a computation that left the finite numbers.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InferError {
    /// A setting or a size is out of range.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// Host arrays do not go together.
    #[error(transparent)]
    Arrays(#[from] ShapeError),
    /// A tensor has the wrong shape.
    #[error("the shape of {what} is {found:?}, but must be {expected:?}")]
    Shape {
        /// The tensor.
        what: &'static str,
        /// The shape needed.
        expected: Vec<usize>,
        /// The shape given.
        found: Vec<usize>,
    },
    /// A tensor differs from those that it must meet in its type or its device.
    #[error("{what} must have the type and device of {like}")]
    Mixed {
        /// The tensor.
        what: &'static str,
        /// What it must meet.
        like: &'static str,
    },
    /// A value is infinite or NaN.
    #[error("{what} is not finite in task {task}")]
    NonFinite {
        /// The quantity.
        what: &'static str,
        /// The first task in which it is not.
        task: usize,
    },
    /// An optimiser's gradient is infinite or NaN, although the target's is not.
    #[error("the objective's gradient is not finite at step {step}; lower the learning rate")]
    Diverged {
        /// The step, counted from 1. The state is that before it.
        step: usize,
    },
    /// burn has no path from the points to the log-density.
    #[error("the log-density has no gradient: compute it from the points with tensor operations")]
    NoGradient,
    /// A Laplace approximation was asked for where the density does not curve down.
    #[error("the point of task {task} is not a maximum: the Hessian is not negative definite")]
    NotAMaximum {
        /// The first such task.
        task: usize,
    },
    /// The method does not apply to this model or these data.
    #[error("{method} needs {needs}")]
    Unsuitable {
        /// What was asked for.
        method: &'static str,
        /// What would suit.
        needs: &'static str,
    },
}
