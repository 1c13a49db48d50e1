//! Classical agents for Bernoulli bandits with a uniform prior on each arm.

mod gittins;
mod posterior;
mod rules;

pub use gittins::{FiniteGittins, Gittins};
pub use posterior::Posterior;
pub(crate) use posterior::{Posteriors, arms_of};
pub use rules::{Rule, RuleAgent};
