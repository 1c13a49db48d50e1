//! Why a Gaussian process refuses an input.

use priorwise_core::{SettingError, fewshot::ShapeError};

use crate::{MAX_CONTEXT, MAX_EXACT_ROWS, MAX_FEATURES, MAX_MAGNITUDE};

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
    /// A hyperparameter or another setting that cannot be used.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// One array has the wrong width or number of tasks.
    #[error("the {array} do not fit: {cause}")]
    Array {
        /// Which array.
        array: &'static str,
        /// What is wrong with it.
        cause: ShapeError,
    },
    /// A value that a GP with a stationary kernel cannot use.
    #[error("the {array} of task {task}, row {row} hold {value:e}; values must lie within ±1e100")]
    NotFinite {
        /// Which array.
        array: &'static str,
        /// The task, numbered from zero.
        task: usize,
        /// The row, numbered from zero within the task.
        row: usize,
        /// The value.
        value: f64,
    },
    /// More than [`MAX_EXACT_ROWS`] rows in one task of a GP with a stationary kernel.
    #[error(
        "task {task} has {rows} rows, over the limit of {MAX_EXACT_ROWS}; pass a sample of them"
    )]
    TooManyRows {
        /// The task, numbered from zero.
        task: usize,
        /// Its rows.
        rows: usize,
    },
}
