//! Why a Gaussian process refuses an input.

use priorwise_core::fewshot::ShapeError;

use crate::{MAX_CONTEXT, MAX_FEATURES, MAX_MAGNITUDE};

/// A refused input or a failed factorisation.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum GpError {
    /// The arrays do not fit each other or the model.
    #[error(transparent)]
    Shape(#[from] ShapeError),
    /// One task cannot show how tasks differ.
    #[error("learning a prior needs at least 2 tasks with labelled rows, found {0}")]
    TooFewTasks(usize),
    /// More than [`MAX_FEATURES`] inputs.
    #[error("{0} features exceed the limit of {MAX_FEATURES}; choose fewer")]
    TooManyFeatures(usize),
    /// More than [`MAX_CONTEXT`] rows in one context.
    #[error("a context of {0} rows exceeds the limit of {MAX_CONTEXT}; pass a sample of them")]
    ContextTooLong(usize),
    /// A NaN label, or a value beyond [`MAX_MAGNITUDE`].
    #[error("row {row} holds {value:e}; values must lie within ±{MAX_MAGNITUDE:e}")]
    OutOfRange {
        /// The row, numbered from zero through all tasks.
        row: usize,
        /// The value.
        value: f64,
    },
    /// A covariance matrix has no Cholesky factor in floating point.
    #[error("a covariance matrix is not positive definite; check the inputs for extreme values")]
    NotPositiveDefinite,
}
