#![doc = include_str!("../README.md")]

mod error;
pub mod features;
mod learner;
mod outputs;
mod points;
mod prediction;
pub mod protonet;
mod training;

pub use error::Error;
pub use learner::{Adapted, Learner, Method};
pub use outputs::Outputs;
pub use points::{Points, Queries};
pub use prediction::{Hypothesis, Prediction};
pub use training::{Criterion, MetaTrainer, Training};
