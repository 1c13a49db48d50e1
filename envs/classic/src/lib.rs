#![doc = include_str!("../README.md")]

mod bandit;
mod bandit_optimum;
pub mod cart_pole;
mod gridworld;
mod gridworld_prior;
pub mod maze;
pub mod mdp;
mod point_robot;
mod scripted;
pub mod semi_circle;
mod wind;

pub use bandit::{Bandit, BanditSettings};
pub use gridworld::{GridCell, Gridworld, GridworldSettings};
pub use point_robot::{Position, SPEED};
pub use semi_circle::{SemiCircle, SemiCircleSettings};
pub use wind::{Wind, WindSettings};
