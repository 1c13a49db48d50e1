//! Bayesian optimisation by ask and tell, with any learner of one real label as the surrogate.
//!
//! [`Optimiser`] is one search, and [`Searches`] a batch of independent ones.
//!
//! ```
//! use priorwise_core::Key;
//! use priorwise_fewshot::optimise::{Domain, Optimiser, SearchSettings};
//! use priorwise_gp::RefittedGp;
//!
//! let domain = Domain::Box(vec![-2.0..=2.0]);
//! let mut optimiser = Optimiser::new(domain, SearchSettings::default(), Key::new(0))?;
//! for _ in 0..12 {
//!     let point = optimiser.ask(&RefittedGp::default())?.point;
//!     optimiser.tell(&point, (point[0] - 0.7).powi(2))?;
//! }
//! assert!(optimiser.best().is_some_and(|best| best.value < 0.01));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod acquisition;
mod domain;
mod propose;
mod searches;

pub use acquisition::{Acquisition, Goal, log_expected_improvement};
pub use domain::Domain;
use priorwise_core::{
    Key, SettingError,
    fewshot::{FewShot, Regression},
    settings::within,
};
pub use searches::Searches;
use serde::{Deserialize, Serialize};

use crate::{Error, evaluation::Failure};

/// How a search proceeds. The default minimises by expected improvement.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SearchSettings {
    /// Which values are better.
    pub goal: Goal,
    /// How the next point is chosen.
    pub acquisition: Acquisition,
    /// Until it has been told this many values, a search asks at random. Searches with the same
    /// key and domain get the same such points, whatever their learner.
    pub random_starts: usize,
    /// Whether a point that has been told may be asked for again, as suits a noisy objective.
    pub repeats: bool,
    /// In a box, the uniform points at which the acquisition is first computed.
    pub samples: usize,
    /// In a box, the further looks near the best points, each with an eighth of `samples` and at
    /// half the distance of the last.
    pub refinements: usize,
}

impl Default for SearchSettings {
    fn default() -> Self {
        Self {
            goal: Goal::Minimise,
            acquisition: Acquisition::ExpectedImprovement,
            random_starts: 0,
            repeats: false,
            samples: 512,
            refinements: 5,
        }
    }
}

impl SearchSettings {
    fn check(&self) -> Result<(), SettingError> {
        self.acquisition.check()?;
        within("samples", self.samples, 1..=1 << 20)?;
        within("refinements", self.refinements, 0..=50)
    }
}

/// A point to evaluate.
#[derive(Clone, Debug, PartialEq)]
pub struct Suggestion {
    /// One value for each input.
    pub point: Vec<f64>,
    /// Its row among the search's candidates; none in a box.
    pub candidate: Option<usize>,
}

impl Suggestion {
    fn free(point: Vec<f64>) -> Self {
        Self { point, candidate: None }
    }
}

/// A point that has been evaluated.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    /// One value for each input.
    pub point: Vec<f64>,
    /// The objective there.
    pub value: f64,
}

/// One search.
#[derive(Clone, Debug)]
pub struct Optimiser(Searches);

impl Optimiser {
    /// Refuses a domain without points or with a non-finite value, and settings out of range.
    pub fn new(domain: Domain, settings: SearchSettings, key: Key) -> Result<Self, Error> {
        Searches::new(domain, 1, settings, key).map(Self)
    }

    /// The next point to evaluate. Until another value is told, it stays the same.
    pub fn ask<L: FewShot<Prediction: Regression>>(
        &self,
        learner: &L,
    ) -> Result<Suggestion, Failure<L::Error>> {
        Ok(self.0.ask(learner)?.swap_remove(0))
    }

    /// Records the `value` at `point`, which need not have been asked for. After an error nothing
    /// has changed.
    pub fn tell(&mut self, point: &[f64], value: f64) -> Result<(), Error> {
        self.0.tell(0, point, value)
    }

    /// All that it has been told, in order.
    pub fn told(&self) -> &[Observation] {
        self.0.told(0)
    }

    /// The best of those, the first of equals.
    pub fn best(&self) -> Option<&Observation> {
        self.0.best(0)
    }
}
