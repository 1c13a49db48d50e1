//! Planning and model-free control, through the public API.

mod bayes_adaptive;
mod belief;
mod control;
mod slider;
mod tabular;
mod tabular_learning;
mod varibad;
