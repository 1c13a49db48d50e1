//! Beliefs and classical agents for environments with discrete observations and actions.

mod model;
mod posterior;

pub use model::{Model, Plan};
pub use posterior::{Posterior, Prior};
