//! The fused operations against their definitions, finite differences and PyTorch.

mod descent;
mod gru;
mod harness;
mod layers;
mod network;
mod pairs;
mod particles;
mod ppo;
mod pytorch;
mod stencil;
mod transformer;
