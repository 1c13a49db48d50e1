//! The fused operations against their definitions, finite differences and PyTorch.

mod gru;
mod harness;
mod network;
mod ppo;
mod pytorch;
