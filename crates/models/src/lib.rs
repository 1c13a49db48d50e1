#![doc = include_str!("../README.md")]

mod adam;
mod layers;
pub mod parameters;

pub use adam::Adam;
pub use layers::{Mlp, Recurrent};
