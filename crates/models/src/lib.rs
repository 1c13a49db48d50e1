#![doc = include_str!("../README.md")]

mod adam;
mod distributions;
pub mod host;
mod layers;
mod mixture;
pub mod parameters;

pub use adam::{Adam, cosine_decay};
pub use distributions::{DiagonalGaussian, LOG_ROOT_TWO_PI, log_sum_exp};
pub use layers::{Net, Recurrent, SetTransformer, initial_weights};
pub use mixture::GaussianMixture;
