//! The mixture-of-Gaussians head (Bishop 1994).

use std::sync::Arc;

use burn::{module::Module, tensor::Tensor};
use priorwise_core::{Key, SettingError, settings::within};
use priorwise_models::{DiagonalGaussian, GaussianMixture};
use serde::{Deserialize, Serialize};

use super::{Density, simple::categorical};
use crate::{
    Hypothesis, Outputs,
    prediction::{log_add, squared_distance},
};

/// The size of a mixture.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MixtureSettings {
    /// Gaussians in it.
    pub components: usize,
    /// The floor of their deviations, which keeps one from collapsing onto a single label.
    pub least_sd: f64,
}

impl Default for MixtureSettings {
    fn default() -> Self {
        Self { components: 5, least_sd: 0.01 }
    }
}

/// The code holds the weight, the means and the deviations of each component.
#[derive(Module, Debug)]
pub struct MixtureHead {
    columns: usize,
    #[module(skip)]
    settings: MixtureSettings,
}

impl MixtureHead {
    /// Refuses a mixture without components.
    pub fn new(columns: usize, settings: MixtureSettings) -> Result<Self, SettingError> {
        within("label columns", columns, 1..=1 << 20)?;
        within("components", settings.components, 1..=1024)?;
        within("least_sd", settings.least_sd, 1e-6..=1e6)?;
        Ok(Self { columns, settings })
    }

    fn mixture(&self, codes: Tensor<2>) -> GaussianMixture {
        GaussianMixture::from_outputs(codes, self.settings.components, self.settings.least_sd)
    }
}

impl Density for MixtureHead {
    fn width(&self) -> usize {
        GaussianMixture::width(self.settings.components, self.columns)
    }

    fn log_prob(&self, codes: Tensor<2>, labels: Tensor<2>) -> Tensor<2> {
        self.mixture(codes).log_prob(labels)
    }

    fn hypothesis(&self, codes: Tensor<2>) -> Arc<dyn Hypothesis> {
        let rows = codes.dims()[0];
        let GaussianMixture { log_weights, components } = self.mixture(codes);
        let [mean, log_sd] =
            [components.mean, components.log_sd].map(|part| part.swap_dims(0, 1).unsqueeze());
        let components = Outputs::Gaussian(DiagonalGaussian { mean, log_sd }).predict(&[rows]);
        let (choice, components) = (categorical(log_weights), components.hypotheses());
        Arc::new(Mixture { rows, columns: self.columns, choice, components })
    }
}

/// A mixture whose weights differ from row to row.
struct Mixture {
    rows: usize,
    columns: usize,
    /// Over the components.
    choice: Arc<dyn Hypothesis>,
    components: Vec<Arc<dyn Hypothesis>>,
}

impl Mixture {
    fn expectation(&self, of: impl Fn(&dyn Hypothesis) -> Vec<f64>) -> Vec<f64> {
        let (weights, mut sums) = (self.choice.mean(), vec![0.0; self.rows * self.columns]);
        for (index, component) in self.components.iter().enumerate() {
            for (at, value) in of(component.as_ref()).into_iter().enumerate() {
                sums[at] += weights[at / self.columns * self.components.len() + index] * value;
            }
        }
        sums
    }
}

impl Hypothesis for Mixture {
    fn log_prob(&self, labels: &[f64]) -> Vec<f64> {
        let mut sums = vec![f64::NEG_INFINITY; self.rows];
        for (index, component) in self.components.iter().enumerate() {
            let log_weights = self.choice.log_prob(&vec![index as f64; self.rows]);
            for (row, term) in component.log_prob(labels).into_iter().enumerate() {
                sums[row] = log_add(sums[row], log_weights[row] + term);
            }
        }
        sums
    }

    fn sample(&self, rows: &[usize], key: Key) -> Vec<f64> {
        let draw = |(at, chosen): (usize, f64)| {
            self.components[chosen as usize].sample(&rows[at..=at], key.index(at as u64))
        };
        self.choice.sample(rows, key).into_iter().enumerate().flat_map(draw).collect()
    }

    fn mean(&self) -> Vec<f64> {
        self.expectation(|component| component.mean())
    }

    fn variance(&self) -> Vec<f64> {
        let mean = self.mean();
        self.expectation(|component| squared_distance(component, &mean))
    }

    fn cdf(&self, values: &[f64]) -> Vec<f64> {
        self.expectation(|component| component.cdf(values))
    }
}
