#![doc = include_str!("../README.md")]

mod columns;
mod error;
mod input;
mod model;
mod note;
pub mod output;
mod tasks;

pub use columns::{Kind, LeftOut, MAX_FEATURES, Roles};
pub use error::TableError;
pub use model::{FitReport, Prediction, Predictions, TableModel};
pub use note::Note;
pub use priorwise_data::Table;
