#![doc = include_str!("../README.md")]

pub mod calibration;
mod chains;
mod check;
mod density;
mod ensemble;
mod error;
mod fisher;
mod inference;
mod inverse;
pub mod kfac;
mod laplace;
mod particles;
mod posterior;
pub mod stein;
mod variational;

pub use calibration::{Reliability, ReliabilityPoint, Temperature};
pub use chains::{ChainInfo, ChainSettings, Chains, Draws, Transition};
pub use density::{Evaluation, LogDensity};
pub use ensemble::{Diversity, Ensemble, EnsembleSettings};
pub use error::InferError;
pub use inference::{Climb, Inference, Schedule};
pub use inverse::{inverse, preconditioner};
pub use kfac::Kfac;
pub use laplace::Laplace;
pub use particles::{Ascent, Svgd, SvgdSettings};
pub use posterior::{Likelihood, NetworkPosterior, Prior};
pub use variational::{
    Amortised, BackpropSettings, BayesByBackprop, Diagonal, Family, Flow, FlowSettings, FullRank,
    Vi, ViSettings,
};
