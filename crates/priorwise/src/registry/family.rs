//! From a task family of a known type to the [`Tasks`] of one of its splits.

use std::{fmt::Debug, sync::Arc};

use priorwise_core::{
    Environment, Key, Oracle, SettingError, TaskFamily,
    family::task_of,
    finite_prior::FinitePrior,
    splits::{Split, SplitSettings, Splits, Subfamily},
};

use crate::{Error, plot::TopView};

/// The tasks of one split of a registered environment, and what is known about them.
#[derive(Clone)]
pub struct Tasks {
    /// The source of trials.
    pub environment: Arc<dyn Environment>,
    /// Scores regret, if the family can.
    pub oracle: Option<Arc<dyn Oracle>>,
    hidden: Arc<dyn Hidden>,
}

impl Tasks {
    /// The task of the trial that `key` starts, seen from above, if the family has such a view.
    pub fn top_view(&self, key: Key) -> Option<TopView> {
        self.hidden.top_view(key)
    }

    /// Every task of the whole family, if they can be listed.
    pub fn finite_prior(&self) -> Option<Result<FinitePrior, SettingError>> {
        self.hidden.finite_prior()
    }

    /// Whether some keys draw the same tasks from both.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let agree = |&key: &Key| self.hidden.spelled(key) == other.hidden.spelled(key);
        Key::new(0).indices(0..32).iter().all(agree)
    }
}

trait Hidden: Send + Sync {
    fn top_view(&self, key: Key) -> Option<TopView>;
    fn finite_prior(&self) -> Option<Result<FinitePrior, SettingError>>;
    fn spelled(&self, key: Key) -> String;
}

/// Which tasks to take.
pub(crate) type Choice = (SplitSettings, Split);

type View<F> = fn(&F, &<F as TaskFamily>::Task) -> TopView;
type ListPrior<F> = fn(&F) -> Result<FinitePrior, SettingError>;

/// One split of a family, with whatever else the family offers.
pub(super) struct Family<F: TaskFamily> {
    split: Subfamily<F>,
    oracle: Option<Arc<dyn Oracle>>,
    view: Option<View<F>>,
    prior: Option<ListPrior<F>>,
}

impl<F: TaskFamily<Task: Debug> + 'static> Family<F> {
    pub(super) fn new(family: F, (settings, split): Choice) -> Result<Self, Error> {
        let split = Splits::new(family, settings)?.get(split).map_err(|_| {
            Error::Split(format!("no task is left for {split}: the other splits take them all"))
        })?;
        Ok(Self { split, oracle: None, view: None, prior: None })
    }

    pub(super) fn oracle(self) -> Self
    where
        F: Oracle,
    {
        Self { oracle: Some(Arc::new(self.split.clone())), ..self }
    }

    pub(super) fn view(self, view: View<F>) -> Self {
        Self { view: Some(view), ..self }
    }

    pub(super) fn prior(self, prior: ListPrior<F>) -> Self {
        Self { prior: Some(prior), ..self }
    }

    pub(super) fn tasks(self) -> Tasks {
        let (environment, oracle) = (Arc::new(self.split.clone()), self.oracle.clone());
        Tasks { environment, oracle, hidden: Arc::new(self) }
    }
}

impl<F: TaskFamily<Task: Debug>> Hidden for Family<F> {
    fn top_view(&self, key: Key) -> Option<TopView> {
        Some(self.view?(self.split.family(), &task_of(&self.split, key)))
    }

    fn finite_prior(&self) -> Option<Result<FinitePrior, SettingError>> {
        Some(self.prior?(self.split.family()))
    }

    fn spelled(&self, key: Key) -> String {
        format!("{:?}", task_of(&self.split, key))
    }
}
