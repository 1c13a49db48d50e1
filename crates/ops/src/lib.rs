#![doc = include_str!("../README.md")]

mod adam;
mod attention;
mod cpu;
mod device;
mod gru;
mod network;
mod pairs;
mod particles;
mod ppo;
mod transformer;

pub use adam::{AdamStep, squared_norm};
pub use attention::{attention, portable_attention};
pub use cpu::{is_host, matrix_product_peak};
pub use device::{DeviceError, DeviceName, read};
pub use gru::Gru;
pub use network::{
    Activation, Channelwise, Conv, Dense, Descent, Examples, Factors, Layer, LayerError, Layers,
    Loss, Moments, Network, Order, Stencil,
};
pub use pairs::{Likelihood, PairLoss};
pub use particles::{mix, portable_squared_distances, squared_distances};
pub use ppo::{PpoTarget, PpoTerms};
pub use transformer::{KeysAndValues, Tokens, Transformer};
