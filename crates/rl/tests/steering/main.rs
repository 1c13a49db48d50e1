//! Planning and model-free control, through the public API.

mod belief;
mod control;
mod slider;
mod tabular_learning;
