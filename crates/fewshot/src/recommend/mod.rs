//! Recommendation: a task is one user's ratings of the items of a catalogue.
//!
//! A row's first input is the item's number, from zero. Any further inputs are the user's traits,
//! and the label is the rating. A catalogue is one task with a row of features for each item.
//!
//! | type | what it is |
//! |---|---|
//! | [`Users`] | The ratings: folds, splits, and features of items from who rated them |
//! | [`UserTasks`] | Users as tasks for meta-training |
//! | [`Embedded`] | Any method, on a learned embedding of the item |
//! | [`RatingProcess`] | Such a method: a neural process that learns from few users |
//! | [`SvdPlusPlus`] | Another: matrix factorisation with implicit feedback |
//! | [`RatingGp`] | A Gaussian prior over rating functions, by empirical Bayes |

mod audience;
mod embedded;
mod rating_gp;
mod rating_process;
mod svd_plus_plus;
mod users;

pub use embedded::{Embedded, EmbeddingSettings};
use priorwise_core::{
    SettingError,
    episodes::{Target, TaskShape},
    fewshot::Ragged,
    settings::within,
};
pub use rating_gp::{RatingGp, RatingGpSettings, RatingPosterior};
pub use rating_process::{RatingProcess, RatingProcessSettings, Tastes};
pub use svd_plus_plus::SvdPlusPlus;
pub use users::{UserTasks, Users};

use crate::{Error, points};

/// Refuses a catalogue without items or features, or with a value that is not finite.
fn check_catalogue(catalogue: &Ragged) -> Result<(), Error> {
    // Item numbers pass through `f32`, which is exact up to here.
    within("items", catalogue.rows(), 1..=1 << 24)?;
    within("features of an item", catalogue.width(), 1..=1 << 12)?;
    points::check("item features", catalogue, catalogue.width())
}

/// Refuses a row that does not start with the number of one of the `items`.
fn check_items(inputs: &Ragged, items: usize) -> Result<(), Error> {
    for task in 0..inputs.tasks() {
        for (row, at) in inputs.rows_of(task).enumerate() {
            let item = inputs.row(at).first().copied().unwrap_or(f64::NAN);
            if item as usize as f64 != item || item as usize >= items {
                return Err(Error::UnknownItem { task, row, item, items });
            }
        }
    }
    Ok(())
}

fn check_target(TaskShape { target, .. }: TaskShape) -> Result<(), SettingError> {
    let refuse = || SettingError::new("target", format!("{target:?}"), "one real rating");
    (target == Target::Real(1)).then_some(()).ok_or_else(refuse)
}
