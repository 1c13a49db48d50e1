#![doc = include_str!("../README.md")]

mod error;
mod features;
mod hierarchical;
pub mod kernel;
pub mod lbfgs;
pub mod linalg;
mod plain;
mod prediction;
mod stationary;
mod statistics;
mod warp;

pub use error::GpError;
pub use features::Feature;
pub use hierarchical::{
    Adapted, FitInfo, HierarchicalGp, MAX_CONTEXT, MAX_FEATURES, MAX_MAGNITUDE,
};
pub use plain::{
    Amplitude, Conditioned, ExactGp, IntegratedGp, MAX_EXACT_ROWS, NormalMixtures, RefittedGp,
    Weighed,
};
pub use prediction::WarpedNormals;
