#![doc = include_str!("../README.md")]

mod bandit;
mod bandit_optimum;
pub mod cart_pole;
mod gridworld;
mod gridworld_prior;
pub mod maze;
mod point_robot;
mod scripted;
pub mod semi_circle;
mod wind;
pub mod mdp;

pub use bandit::{Bandit, BanditSettings};
pub use gridworld::{GridCell, Gridworld, GridworldSettings};
pub use point_robot::Position;
pub use semi_circle::{SemiCircle, SemiCircleSettings};
pub use wind::{Wind, WindSettings};
