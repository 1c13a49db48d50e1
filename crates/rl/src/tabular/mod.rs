//! Beliefs and classical agents for environments with discrete observations and actions.

mod agent;
mod model;
mod optimism;
mod posterior;
mod rules;

pub use agent::RuleAgent;
pub use model::{Model, Plan};
pub use posterior::{Posterior, Prior};
pub use rules::Rule;
