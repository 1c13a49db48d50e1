#![doc = include_str!("../README.md")]

pub mod bandit;
pub mod bayes_adaptive;
pub mod belief;
pub mod control;
mod error;
mod learned_index;
pub mod policy;
pub mod ppo;
pub mod probe;
mod reactive;
mod rl2;
mod shards;
mod sight;
pub mod tabular;
pub mod testing;
pub mod varibad;

pub use error::SetupError;
pub use learned_index::{LearnedIndex, LearnedIndexSettings};
pub use reactive::{Reactive, ReactiveSettings};
pub use rl2::{Rl2, Rl2Settings};
pub use sight::SightSettings;
