//! Why a table cannot be fitted or predicted.

use priorwise_core::fewshot::ShapeError;
use priorwise_data::{DataError, Place};
use priorwise_gp::{GpError, MAX_CONTEXT, MAX_MAGNITUDE};

use crate::MAX_FEATURES;

/// A table, or a choice of its columns, that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum TableError {
    /// A column is missing, or a cell is unreadable.
    #[error(transparent)]
    Data(#[from] DataError),
    /// A feature column has mostly numbers or dates, and a cell that is not one.
    #[error("{0}. If the column holds codes, mark it as categorical")]
    MixedColumn(DataError),
    /// The named column was chosen twice.
    #[error("column `{0}` is named twice among the task, the target and the features")]
    TwoRoles(String),
    /// The named column is marked as categorical, which would have no effect.
    #[error("column `{0}` is marked as categorical, but is not among the features")]
    NotAFeature(String),
    /// More than [`MAX_FEATURES`] features.
    #[error("{file}: {found} features exceed the limit of {MAX_FEATURES}; choose fewer")]
    TooManyFeatures {
        /// The file's name.
        file: String,
        /// The features chosen.
        found: usize,
    },
    /// A row belongs to no task.
    #[error("{0}: the cell is empty, but every row must name its task")]
    NoTask(Place),
    /// The last task is a single row called `Total` or the like.
    #[error("{0}: this looks like a row of totals; delete it, or rename the task if it is one")]
    TotalRow(Place),
    /// There is too little to learn a prior from.
    #[error(
        "{file}: fitting needs at least 2 tasks in column `{task}` with a value in column \
         `{target}`, found {found}"
    )]
    TooFewTasks {
        /// The file's name.
        file: String,
        /// The column of task ids.
        task: String,
        /// The target column.
        target: String,
        /// Tasks with a target.
        found: usize,
    },
    /// The task in this cell has too long a context.
    #[error("{0}: this task has more than {MAX_CONTEXT} rows with a target; keep a sample of them")]
    ContextTooLong(Place),
    /// A number is too large to compute with.
    #[error("{0}: the value is beyond ±{MAX_MAGNITUDE:e}; leave it empty if it is missing")]
    TooLarge(Place),
    /// A prediction overflowed.
    #[error("{0}: no finite prediction; this task's values are far outside those of training")]
    NotFinite(Place),
    /// The learner failed.
    #[error(transparent)]
    Learner(#[from] GpError),
    /// Encoded arrays do not fit together.
    #[error(transparent)]
    Shape(#[from] ShapeError),
}
