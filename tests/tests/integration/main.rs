//! The product through its public interfaces and its command.

mod agents;
mod commands;
mod learning;
mod mazes;
mod repeatability;
mod support;
mod tables;
