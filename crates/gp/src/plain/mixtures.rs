//! The predictive distribution of a GP with a stationary kernel.

use std::f64::consts::FRAC_1_SQRT_2;

use priorwise_core::Key;
use priorwise_core::fewshot::{Predictive, Ragged, Regression, ShapeError, sampled_entropy};
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::{BLOCK_ROWS, values_of};
use crate::statistics::{HALF_LOG_TAU, log_sum_exp, normal_quantile};

/// One normal of a mixture.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Component {
    pub weight: f64,
    pub mean: f64,
    pub sd: f64,
}

/// For each query and each output, a mixture of normals: one for each setting of the
/// hyperparameters that the context leaves plausible. The outputs are independent.
#[derive(Debug, Clone, PartialEq)]
pub struct NormalMixtures {
    /// The tasks and their rows, without columns.
    layout: Ragged,
    outputs: usize,
    /// Runs of rows: the size of each mixture, and the components `[row, output, component]`.
    blocks: Vec<(usize, Vec<Component>)>,
}

impl NormalMixtures {
    /// Gathers `predict(task, points)`, `[row, output, component]`, over short runs of `queries`.
    pub(super) fn in_blocks(
        queries: &Ragged,
        outputs: usize,
        predict: impl Fn(usize, &[f64]) -> Vec<Component> + Sync,
    ) -> Self {
        let width = queries.width();
        let runs = |task| values_of(queries, task).chunks(BLOCK_ROWS * width);
        let runs = (0..queries.tasks()).flat_map(|task| runs(task).map(move |run| (task, run)));
        let blocks = runs.collect::<Vec<_>>().into_par_iter().map(|(task, points)| {
            let components = predict(task, points);
            (components.len() / (points.len() / width * outputs), components)
        });
        let layout = queries.with_values(0, Vec::new()).expect("it has no columns");
        Self { layout, outputs, blocks: blocks.collect() }
    }

    /// `[row, output]`.
    fn mixtures(&self) -> impl Iterator<Item = &[Component]> {
        self.blocks.iter().flat_map(|(size, components)| components.chunks_exact(*size))
    }

    fn map(&self, value: impl FnMut(&[Component]) -> f64) -> Ragged {
        let values = self.mixtures().map(value).collect();
        self.layout.with_values(self.outputs, values).expect("a value for each output")
    }

    fn sum_outputs(&self, terms: &[f64]) -> Vec<f64> {
        terms.chunks_exact(self.outputs).map(|row| row.iter().sum()).collect()
    }
}

fn mean(mixture: &[Component]) -> f64 {
    mixture.iter().map(|part| part.weight * part.mean).sum()
}

fn sd(mixture: &[Component]) -> f64 {
    let (centre, unit) = (mean(mixture), mixture[0].sd);
    let spread =
        |part: &Component| (part.sd / unit).powi(2) + ((part.mean - centre) / unit).powi(2);
    unit * mixture.iter().map(|part| part.weight * spread(part)).sum::<f64>().sqrt()
}

fn log_density(mixture: &[Component], label: f64) -> f64 {
    let term = |part: &Component| {
        (part.weight / part.sd).ln() - 0.5 * ((label - part.mean) / part.sd).powi(2)
    };
    log_sum_exp(mixture.iter().map(term)) - HALF_LOG_TAU
}

/// By bisection between the components' own quantiles, which lie `score` sds above their means.
fn quantile(mixture: &[Component], probability: f64, score: f64) -> f64 {
    const HALVINGS: usize = 48;
    let own = || mixture.iter().map(|part| part.mean + score * part.sd);
    let (mut low, mut high) = (own().fold(f64::NAN, f64::min), own().fold(f64::NAN, f64::max));
    for _ in 0..if low < high { HALVINGS } else { 0 } {
        let middle = low.midpoint(high);
        let below = |part: &Component| {
            part.weight * 0.5 * libm::erfc((part.mean - middle) / part.sd * FRAC_1_SQRT_2)
        };
        let too_low = mixture.iter().map(below).sum::<f64>() < probability;
        *(if too_low { &mut low } else { &mut high }) = middle;
    }
    low.midpoint(high)
}

impl Predictive for NormalMixtures {
    fn log_prob(&self, labels: &Ragged) -> Result<Vec<f64>, ShapeError> {
        labels.check_width(self.outputs)?;
        labels.check_rows(&self.layout)?;
        let terms = self.mixtures().zip(labels.values()).map(|(parts, &y)| log_density(parts, y));
        Ok(self.sum_outputs(&terms.collect::<Vec<_>>()))
    }

    fn sample(&self, key: Key) -> Ragged {
        let mut rng = key.rng();
        self.map(|mixture| {
            let mut left = rng.random::<f64>();
            let spent = |part: &&Component| {
                left -= part.weight;
                left < 0.0
            };
            let part = mixture.iter().find(spent).unwrap_or(&mixture[0]);
            part.mean + part.sd * rng.sample::<f64, _>(StandardNormal)
        })
    }

    /// Exact unless hyperparameters are integrated out.
    fn entropy(&self, key: Key) -> Vec<f64> {
        if self.blocks.iter().any(|(size, _)| *size > 1) {
            return sampled_entropy(self, key);
        }
        self.sum_outputs(self.map(|normal| normal[0].sd.ln() + HALF_LOG_TAU + 0.5).values())
    }
}

impl Regression for NormalMixtures {
    fn mean(&self) -> Ragged {
        self.map(mean)
    }

    fn sd(&self) -> Ragged {
        self.map(sd)
    }

    fn quantile(&self, probability: f64) -> Ragged {
        let score = normal_quantile(probability);
        self.map(|mixture| quantile(mixture, probability, score))
    }
}
