#![doc = include_str!("../README.md")]

mod log;
pub mod progress;
pub mod report;
mod run;
pub mod store;
mod tensorboard;

pub use run::{Checkpoint, Run, RunError};
