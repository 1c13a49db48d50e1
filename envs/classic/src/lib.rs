#![doc = include_str!("../README.md")]

mod bandit;
mod bandit_optimum;
pub mod cart_pole;
pub mod maze;

pub use bandit::{Bandit, BanditSettings};
