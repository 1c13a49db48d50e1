//! Model-based control: at each step, plan in a model of the dynamics and take the first action.
//!
//! | part | job |
//! |---|---|
//! | [`Trajectory`] | the transitions and returns of one trial |
//! | [`Encoding`] | a transition as the input and the label of a regression |
//! | [`Transitions`] | trajectories as few-shot tasks, for meta-training |
//! | [`Learned`], [`Known`] | [`Dynamics`] from any few-shot learner, or from the true task |
//! | [`Cem`] | the search over sequences of actions |
//! | [`Planner`] | the agent |
//!
//! The observation must be the whole state, each column of an action lies in [−1, 1], and the
//! reward function is given. Plans take no account of terminal states.

mod cem;
mod dynamics;
mod encoding;
mod planner;
mod trajectory;
mod transitions;

pub use cem::{Cem, CemSettings};
pub use dynamics::{Dynamics, Known, Learned, LearnedSettings};
pub use encoding::{Column, Encoding};
pub use planner::{Planner, PlannerSettings};
use priorwise_core::{EnvironmentError, Spec, fewshot::ShapeError};
pub use trajectory::{Trajectory, Transition};
pub use transitions::{TransitionSettings, Transitions};

/// Why a planner could not go on.
#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    /// The environment broke its contract.
    #[error(transparent)]
    Environment(#[from] EnvironmentError),
    /// The planner was made for other spaces or lengths.
    #[error("the agent was made for {expected:?}, but the environment has {found:?}")]
    Mismatch {
        /// The agent's.
        expected: Box<Spec>,
        /// The environment's.
        found: Box<Spec>,
    },
    /// Transitions or predictions have other widths than the encoding.
    #[error("the dynamics model and its encoding do not fit: {0}")]
    Shape(#[from] ShapeError),
    /// The learner refused its context or its queries.
    #[error("the dynamics model failed: {0}")]
    Learner(Box<dyn std::error::Error + Send + Sync>),
    /// The true model was not made for this trial's key.
    #[error("the true model does not know this trial; make it from the keys that are played")]
    UnknownTrial,
    /// No plan had a finite value.
    #[error("no plan has a finite value; check the reward function and the model")]
    NoFinitePlan,
}
