//! The few-shot methods, through their public API.

mod alpaca;
mod bayesian_lda;
mod black_box;
mod conformance;
mod early_stopping;
mod ensemble;
mod evaluation;
mod gradient;
mod gradient_equations;
mod gradient_particles;
mod grid;
mod heads;
mod information_gain;
mod joint;
mod optimise;
mod prediction;
mod process;
mod protonet;
mod recommend;
mod toy;
mod versa;
