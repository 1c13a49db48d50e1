//! Planning and model-free control, through the public API.

mod control;
mod slider;
