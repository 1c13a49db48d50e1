//! A prior over tasks that can be listed in full, for exact inference and planning.

use crate::{Rows, Spec};

/// One thing that a step can do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Branch {
    /// Its probability.
    pub chance: f64,
    /// The reward, exactly as the environment gives it.
    pub reward: f32,
    /// The state that it reaches.
    pub next: usize,
    /// Whether it ends the episode. Time limits are applied for you.
    pub terminal: bool,
}

/// One task that may be the hidden one.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    /// Its prior probability.
    pub chance: f64,
    /// What a step can do, for each pair `state * actions + action`.
    pub branches: Vec<Vec<Branch>>,
}

/// Every task of a family with discrete actions and finitely many states, rewards and tasks.
///
/// It says which tasks there are and never which one was drawn, so an agent may receive it.
#[derive(Clone, Debug, PartialEq)]
pub struct FinitePrior {
    /// The environment that it describes.
    pub spec: Spec,
    /// What the agent sees in each state. No two are the same.
    pub observations: Rows,
    /// The state in which every episode starts.
    pub start: usize,
    /// The tasks.
    pub candidates: Vec<Candidate>,
}
