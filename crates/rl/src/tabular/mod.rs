//! Beliefs, classical agents and a learned index for environments with discrete observations and actions.

mod agent;
mod features;
mod index;
mod model;
mod optimism;
mod posterior;
mod rules;

pub use agent::RuleAgent;
pub use index::TabularIndex;
pub use model::{Model, Plan};
pub use posterior::{Posterior, Prior};
pub use rules::Rule;
