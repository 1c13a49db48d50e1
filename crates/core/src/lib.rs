#![doc = include_str!("../README.md")]

pub mod agent;
pub mod arrays;
pub mod attributes;
pub mod checked;
pub mod classes;
pub mod conformance;
pub mod environment;
pub mod episodes;
pub mod evaluation;
pub mod family;
pub mod fewshot;
pub mod finite_prior;
pub mod images;
mod key;
pub mod names;
pub mod pixels;
mod random;
pub mod settings;
pub mod space;
pub mod splits;
pub mod summary;
pub mod trace;
pub mod trainer;

pub use agent::{Actor, Agent, Belief, Player};
pub use arrays::{Array, Arrays};
pub use environment::{End, Environment, EnvironmentError, Spec, Steps, Trials};
pub use evaluation::{Oracle, Scores, evaluate};
pub use family::{Outcome, TaskFamily};
pub use key::{Key, Rng};
pub use random::RandomAgent;
pub use settings::SettingError;
pub use space::{Action, Actions, Rows, Space};
pub use summary::Summary;
pub use trace::Trace;
pub use trainer::{Scalars, TrainError, Trainer};
