//! What the training loop needs from an algorithm.

use crate::{Arrays, EnvironmentError, arrays::MissingArray};

/// The named figures of one iteration, headline first.
pub type Scalars = Vec<(&'static str, f64)>;

/// Why an iteration failed.
#[derive(Debug, thiserror::Error)]
pub enum TrainError {
    /// A term of the objective overflowed or became NaN.
    #[error("`{term}` is not finite; try a smaller `learning_rate`")]
    NonFinite {
        /// The first such term.
        term: &'static str,
    },
    /// The same, in a model with a learning rate of its own.
    #[error("`{term}` is not finite; try a smaller {rate}")]
    Diverged {
        /// The first such term.
        term: &'static str,
        /// What the rate is called.
        rate: &'static str,
    },
    /// The environment broke its contract.
    #[error(transparent)]
    Environment(#[from] EnvironmentError),
    /// The learner refused a batch of few-shot tasks.
    #[error(transparent)]
    Tasks(Box<dyn std::error::Error + Send + Sync>),
}

impl TrainError {
    /// Names the first of `scalars` that is not finite.
    pub fn unless_finite(scalars: &Scalars) -> Result<(), Self> {
        let first = scalars.iter().find(|(_, value)| !value.is_finite());
        first.map_or(Ok(()), |&(term, _)| Err(Self::NonFinite { term }))
    }
}

/// An algorithm that learns in numbered iterations.
///
/// An iteration depends only on its number and on [`Trainer::state`], which is what makes a
/// resumed run equal an unbroken one.
pub trait Trainer {
    /// The length of a whole run.
    fn iterations(&self) -> usize;

    /// Runs the iteration numbered `iteration`, counted from zero.
    fn step(&mut self, iteration: usize) -> Result<Scalars, TrainError>;

    /// Everything learned so far, optimiser state included.
    fn state(&self) -> Arrays;

    /// Returns to a state that [`Trainer::state`] gave.
    fn restore(&mut self, state: &Arrays) -> Result<(), MissingArray>;
}
