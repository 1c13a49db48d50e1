//! Distribution heads: a network's outputs for a row become a distribution over that row's label.
//!
//! | head | labels | fits | normalised |
//! |---|---|---|---|
//! | categorical | classes | anything | exactly |
//! | Gaussian | real | one mode, independent columns | exactly |
//! | mixture | real | a few modes | exactly |
//! | autoregressive | up to 256 real columns | columns that depend on each other | exactly |
//! | energy | up to 3 real columns | any shape that its grid resolves | on the grid |

mod autoregressive;
mod energy;
mod mixture;
mod simple;

use std::sync::Arc;

pub use autoregressive::{AutoregressiveHead, AutoregressiveSettings};
use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
pub use energy::{EnergyHead, EnergySettings};
pub use mixture::{MixtureHead, MixtureSettings};
use priorwise_core::{Key, SettingError, episodes::Target};
use serde::{Deserialize, Serialize};
pub use simple::{CategoricalHead, GaussianHead, Noise};

use crate::{Error, Hypothesis, Outputs, Points, Prediction, points::select_rows};

/// A family of distributions, each member named by a row of `codes`, `[rows, width]`.
pub trait Density {
    /// The width of a code.
    fn width(&self) -> usize;

    /// The differentiable log density of `labels`, `[rows, outputs]` with classes one-hot, as
    /// `[rows, 1]`.
    fn log_prob(&self, codes: Tensor<2>, labels: Tensor<2>) -> Tensor<2>;

    /// The same distributions on the host.
    fn hypothesis(&self, codes: Tensor<2>) -> Arc<dyn Hypothesis>;
}

/// Which head to use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HeadSettings {
    /// The head for classes.
    Categorical,
    /// Independent normal columns.
    Gaussian(Noise),
    /// A mixture of diagonal Gaussians.
    Mixture(MixtureSettings),
    /// Each column given those before it.
    Autoregressive(AutoregressiveSettings),
    /// A network scores each candidate label.
    Energy(EnergySettings),
}

impl HeadSettings {
    /// Categorical for classes, and Gaussian for real labels.
    pub fn for_target(target: Target) -> Self {
        match target {
            Target::Class(_) => Self::Categorical,
            Target::Real(_) => Self::Gaussian(Noise::default()),
        }
    }
}

#[derive(Module, Debug)]
enum Family {
    Categorical(CategoricalHead),
    Gaussian(GaussianHead),
    Mixture(MixtureHead),
    Autoregressive(AutoregressiveHead),
    Energy(EnergyHead),
}

/// Any of the heads, on padded batches of codes `[tasks, functions, rows, width]`.
#[derive(Module, Debug)]
pub struct Head {
    family: Family,
    #[module(skip)]
    target: Target,
}

impl Head {
    /// Refuses a head that does not suit `target`.
    pub fn new(
        target: Target,
        settings: &HeadSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        use HeadSettings::*;
        let family = match (target, settings) {
            (Target::Class(classes), Categorical) => {
                Family::Categorical(CategoricalHead::new(classes)?)
            }
            (Target::Real(columns), Gaussian(noise)) => {
                Family::Gaussian(GaussianHead::new(columns, *noise)?)
            }
            (Target::Real(columns), Mixture(settings)) => {
                Family::Mixture(MixtureHead::new(columns, *settings)?)
            }
            (Target::Real(columns), Autoregressive(settings)) => {
                Family::Autoregressive(AutoregressiveHead::new(columns, *settings, key, device)?)
            }
            (Target::Real(columns), Energy(settings)) => {
                Family::Energy(EnergyHead::new(columns, *settings, key, device)?)
            }
            _ => {
                let expected = "categorical for classes, and another head for real labels";
                return Err(SettingError::new("head", format!("{settings:?}"), expected).into());
            }
        };
        Ok(Self { family, target })
    }

    /// The family of distributions, on rows without padding.
    pub fn density(&self) -> &dyn Density {
        match &self.family {
            Family::Categorical(head) => head,
            Family::Gaussian(head) => head,
            Family::Mixture(head) => head,
            Family::Autoregressive(head) => head,
            Family::Energy(head) => head,
        }
    }

    /// The log-likelihood of each label, `[tasks, functions, rows]`: 0 on padding.
    pub fn log_prob(&self, codes: Tensor<4>, points: &Points) -> Tensor<3> {
        let [tasks, functions, rows, _] = codes.dims();
        let labels = points.labels.clone().unsqueeze_dim::<4>(1);
        let labels = labels.expand([tasks, functions, rows, self.target.outputs()]);
        let terms = self.density().log_prob(codes.flatten(0, 2), labels.flatten(0, 2));
        terms.reshape([tasks, functions, rows]) * points.mask().transpose()
    }

    /// The even mixture of the functions, for tasks of `counts` rows.
    pub fn predict(&self, codes: Tensor<4>, counts: &[usize]) -> Prediction {
        let [_, functions, rows, _] = codes.dims();
        let hypotheses = if counts.iter().all(|&count| count == 0) {
            // A tensor cannot be empty, and without rows all families are alike.
            Outputs::Logits(codes).predict(counts).hypotheses()
        } else {
            let codes = codes.flatten::<2>(0, 2);
            let hypothesis = |function: usize| {
                let kept = counts.iter().enumerate().flat_map(|(task, count)| {
                    let first = (task * functions + function) * rows;
                    first..first + count
                });
                self.density().hypothesis(select_rows(codes.clone(), kept))
            };
            (0..functions).map(hypothesis).collect()
        };
        Prediction::new(counts, self.target, hypotheses)
    }
}
