//! The categorical and the Gaussian head.

use std::sync::Arc;

use burn::{
    module::Module,
    tensor::{
        Tensor,
        activation::{log_softmax, sigmoid},
    },
};
use priorwise_core::{SettingError, settings::within};
use priorwise_models::{DiagonalGaussian, host};
use serde::{Deserialize, Serialize};

use super::Density;
use crate::{Hypothesis, Outputs};

/// A softmax over the code.
#[derive(Module, Debug)]
pub struct CategoricalHead {
    classes: usize,
}

impl CategoricalHead {
    /// Refuses fewer than two classes.
    pub fn new(classes: usize) -> Result<Self, SettingError> {
        within("classes", classes, 2..=1 << 16).map(|()| Self { classes })
    }
}

impl Density for CategoricalHead {
    fn width(&self) -> usize {
        self.classes
    }

    fn log_prob(&self, codes: Tensor<2>, labels: Tensor<2>) -> Tensor<2> {
        (log_softmax(codes, 1) * labels).sum_dim(1)
    }

    fn hypothesis(&self, codes: Tensor<2>) -> Arc<dyn Hypothesis> {
        categorical(codes)
    }
}

/// The softmax of `logits`, `[rows, classes]`, on the host.
pub(super) fn categorical(logits: Tensor<2>) -> Arc<dyn Hypothesis> {
    let rows = logits.dims()[0];
    Outputs::Logits(logits.unsqueeze()).predict(&[rows]).hypotheses().remove(0)
}

/// Where a Gaussian head's deviation comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Noise {
    /// The code gives one for each column, above this floor.
    AtLeast(f64),
    /// It is always this one.
    Fixed(f64),
    /// It is fixed, and a sigmoid keeps the means between 0 and 1.
    Pixels {
        /// The deviation.
        sd: f64,
        /// The mean at a code of zero, where training starts: best near the usual brightness.
        start: f64,
    },
}

impl Default for Noise {
    fn default() -> Self {
        Self::AtLeast(0.01)
    }
}

/// Independent normal columns.
#[derive(Module, Debug)]
pub struct GaussianHead {
    columns: usize,
    #[module(skip)]
    noise: Noise,
}

impl GaussianHead {
    /// Refuses a deviation that is not positive.
    pub fn new(columns: usize, noise: Noise) -> Result<Self, SettingError> {
        let (Noise::AtLeast(sd) | Noise::Fixed(sd) | Noise::Pixels { sd, .. }) = noise;
        if let Noise::Pixels { start, .. } = noise {
            within("start", start, 1e-6..=0.999_999)?;
        }
        within("label columns", columns, 1..=1 << 20)?;
        within("noise", sd, 1e-6..=1e6)?;
        Ok(Self { columns, noise })
    }

    fn gaussian<const D: usize>(&self, codes: Tensor<D>) -> DiagonalGaussian<D> {
        let (mean, sd) = match self.noise {
            Noise::AtLeast(least_sd) => return DiagonalGaussian::from_outputs(codes, least_sd),
            Noise::Fixed(sd) => (codes, sd),
            Noise::Pixels { sd, start } => (sigmoid(codes + (start / (1.0 - start)).ln()), sd),
        };
        DiagonalGaussian { log_sd: host::tensor(vec![sd.ln()], [1; D], &mean), mean }
    }
}

impl Density for GaussianHead {
    fn width(&self) -> usize {
        match self.noise {
            Noise::AtLeast(_) => 2 * self.columns,
            Noise::Fixed(_) | Noise::Pixels { .. } => self.columns,
        }
    }

    fn log_prob(&self, codes: Tensor<2>, labels: Tensor<2>) -> Tensor<2> {
        self.gaussian(codes).log_prob(labels).sum_dim(1)
    }

    fn hypothesis(&self, codes: Tensor<2>) -> Arc<dyn Hypothesis> {
        let rows = codes.dims()[0];
        Outputs::Gaussian(self.gaussian(codes.unsqueeze())).predict(&[rows]).hypotheses().remove(0)
    }
}
