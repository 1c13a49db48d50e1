#![doc = include_str!("../README.md")]

pub mod active;
mod alpaca;
mod bayesian_lda;
pub mod black_box;
mod ensemble;
mod error;
pub mod evaluation;
pub mod features;
pub mod gradient;
pub mod heads;
pub mod joint;
mod learner;
pub mod optimise;
mod outputs;
mod points;
mod prediction;
pub mod process;
pub mod protonet;
pub mod recommend;
mod ridge;
mod training;
mod versa;

pub use alpaca::{Alpaca, LastLayer};
pub use bayesian_lda::{BayesianLda, Discriminants};
pub use ensemble::{Ensemble, EnsembleSettings};
pub use error::Error;
pub use learner::{Adapted, Learner, Method};
pub use outputs::Outputs;
pub use points::{Points, Queries};
pub use prediction::{Hypothesis, Prediction};
pub use training::{Criterion, MetaTrainer, Training};
pub use versa::{Classifiers, Versa, VersaSettings};
