//! The product through its public interfaces and its command.

mod agents;
mod broken;
mod commands;
mod learning;
mod mazes;
mod registry;
mod repeatability;
mod rollouts;
mod support;
mod tables;
mod visual_maze;
