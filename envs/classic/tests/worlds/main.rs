//! The task families against their closed forms and their oracles.

mod gridworld;
mod point_robots;
