//! Why a learner refuses its settings or its input.

use priorwise_core::{SettingError, fewshot::ShapeError};
use priorwise_infer::InferError;
use priorwise_ops::LayerError;

/// Tasks and rows are counted from zero.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error(transparent)]
    Layer(#[from] LayerError),
    #[error(transparent)]
    Infer(#[from] InferError),
    #[error(transparent)]
    Shape(#[from] ShapeError),
    #[error("the {array} do not fit: {cause}")]
    Array { array: &'static str, cause: ShapeError },
    #[error("the {array} of task {task}, row {row} hold {value}, which is no finite 32-bit number")]
    NotFinite { array: &'static str, task: usize, row: usize, value: f64 },
    #[error("task {task}, row {row} has the label {label}, but the classes are 0 to {}", classes - 1)]
    UnknownClass { task: usize, row: usize, label: f64, classes: usize },
    #[error(
        "task {task}, row {row} has {value} for input {column}, but the grid spans {low} to {high}"
    )]
    OutsideGrid { task: usize, row: usize, column: usize, value: f64, low: f64, high: f64 },
    #[error("task {task}, row {row} names the item {item}, but the items are 0 to {}", items - 1)]
    UnknownItem { task: usize, row: usize, item: f64, items: usize },
    #[error("the support set of task {task} has no row of class {class}")]
    AbsentClass { task: usize, class: usize },
    #[error(
        "one task has {longest} rows and the {tasks} tasks have {rows} in all; batch tasks of like length"
    )]
    Uneven { tasks: usize, rows: usize, longest: usize },
    #[error("the prediction for task {task} is not finite; scale its data like the training tasks")]
    Diverged { task: usize },
    #[error("task {task} has no queries to score")]
    NoQueries { task: usize },
    #[error("task {task} has no candidates left to label")]
    EmptyPool { task: usize },
    #[error("the told point of task {search}, row {row} does not fit: {cause}")]
    Told { search: usize, row: usize, cause: ShapeError },
}
