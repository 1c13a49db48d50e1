#![doc = include_str!("../README.md")]

pub mod cli;
mod error;
pub mod plot;
mod recipe;
pub mod registry;
mod trained;

pub use error::Error;
pub use priorwise_core::{Action, Agent, End, Key, Player, Scores, Summary, splits::Split};
pub use priorwise_ops::DeviceName;
pub use recipe::Recipe;
pub use trained::Trained;
