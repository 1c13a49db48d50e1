//! The Gaussian and the categorical hypothesis, and their way from tensors to the host.

use std::{f64::consts::SQRT_2, sync::Arc};

use burn::tensor::{Tensor, activation::log_softmax};
use priorwise_core::{Key, episodes::Target, fewshot::Ragged};
use priorwise_models::{LOG_ROOT_TWO_PI, host};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Hypothesis, Prediction};
use crate::Outputs;

impl Outputs {
    /// The even mixture of the functions, for tasks of `counts` rows.
    pub fn predict(self, counts: &[usize]) -> Prediction {
        match self {
            Self::Gaussian(gaussian) => {
                let shape = gaussian.mean.dims();
                let [means, log_sds] = [gaussian.mean, gaussian.log_sd.expand(shape)]
                    .map(|values| without_padding(values, counts));
                let part = |(mean, log_sd)| -> Arc<dyn Hypothesis> {
                    Arc::new(Gaussian { columns: shape[3], mean, log_sd })
                };
                let parts = means.into_iter().zip(log_sds).map(part).collect();
                Prediction::new(counts, Target::Real(shape[3]), parts)
            }
            Self::Logits(logits) => {
                let classes = logits.dims()[3];
                let part = |log_probs| -> Arc<dyn Hypothesis> {
                    Arc::new(Categorical { classes, log_probs })
                };
                let parts = without_padding(log_softmax(logits, 3), counts).into_iter().map(part);
                Prediction::new(counts, Target::Class(classes), parts.collect())
            }
        }
    }
}

impl Prediction {
    /// One normal label for each row, for tasks of `counts` rows.
    pub(crate) fn of_normals(counts: &[usize], mean: Vec<f64>, log_sd: Vec<f64>) -> Self {
        Self::new(counts, Target::Real(1), vec![Arc::new(Gaussian { columns: 1, mean, log_sd })])
    }

    /// One classifier with these `probabilities`, `[task, row, class]`.
    pub(crate) fn of_classes(probabilities: &Ragged) -> Self {
        let (classes, counts) = (probabilities.width(), Vec::from_iter(probabilities.lengths()));
        let log_probs = probabilities.values().iter().map(|probability| probability.ln()).collect();
        Self::new(
            &counts,
            Target::Class(classes),
            vec![Arc::new(Categorical { classes, log_probs })],
        )
    }
}

/// Each function's part of `[tasks, functions, rows, width]`, for tasks of `counts` rows.
pub(crate) fn without_padding(tensor: Tensor<4>, counts: &[usize]) -> Vec<Vec<f64>> {
    let [_, functions, rows, width] = tensor.dims();
    let mut parts = vec![Vec::with_capacity(counts.iter().sum::<usize>() * width); functions];
    for (at, padded) in host::values(tensor).chunks_exact(rows * width).enumerate() {
        parts[at % functions].extend(&padded[..counts[at / functions] * width]);
    }
    parts
}

/// The entropy of a normal distribution, ln σ + ½·ln 2πe.
pub(crate) fn normal_entropy(log_sd: f64) -> f64 {
    log_sd + LOG_ROOT_TWO_PI + 0.5
}

struct Gaussian {
    columns: usize,
    mean: Vec<f64>,
    log_sd: Vec<f64>,
}

impl Gaussian {
    fn standardised(&self, at: usize, value: f64) -> f64 {
        (value - self.mean[at]) * (-self.log_sd[at]).exp()
    }

    fn entries(&self, row: usize) -> std::ops::Range<usize> {
        row * self.columns..(row + 1) * self.columns
    }
}

impl Hypothesis for Gaussian {
    fn log_prob(&self, labels: &[f64]) -> Vec<f64> {
        let term = |at: usize| {
            -0.5 * self.standardised(at, labels[at]).powi(2) - self.log_sd[at] - LOG_ROOT_TWO_PI
        };
        (0..labels.len() / self.columns).map(|row| self.entries(row).map(term).sum()).collect()
    }

    fn sample(&self, rows: &[usize], key: Key) -> Vec<f64> {
        let mut rng = key.rng();
        let draw = |at: usize| {
            self.mean[at] + self.log_sd[at].exp() * rng.sample::<f64, _>(StandardNormal)
        };
        rows.iter().flat_map(|&row| self.entries(row)).map(draw).collect()
    }

    fn mean(&self) -> Vec<f64> {
        self.mean.clone()
    }

    fn variance(&self) -> Vec<f64> {
        self.log_sd.iter().map(|log_sd| (2.0 * log_sd).exp()).collect()
    }

    fn cdf(&self, values: &[f64]) -> Vec<f64> {
        let below = |(at, &value)| 0.5 * libm::erfc(-self.standardised(at, value) / SQRT_2);
        values.iter().enumerate().map(below).collect()
    }

    fn entropy(&self) -> Option<Vec<f64>> {
        let of = |log_sds: &[f64]| log_sds.iter().copied().map(normal_entropy).sum();
        Some(self.log_sd.chunks_exact(self.columns).map(of).collect())
    }
}

struct Categorical {
    classes: usize,
    log_probs: Vec<f64>,
}

impl Hypothesis for Categorical {
    /// A label that is no class has probability zero.
    fn log_prob(&self, labels: &[f64]) -> Vec<f64> {
        let of = |(row, &label): (&[f64], &f64)| {
            let class = (label as usize as f64 == label).then_some(label as usize);
            class.and_then(|class| row.get(class)).copied().unwrap_or(f64::NEG_INFINITY)
        };
        self.log_probs.chunks_exact(self.classes).zip(labels).map(of).collect()
    }

    fn sample(&self, rows: &[usize], key: Key) -> Vec<f64> {
        let mut rng = key.rng();
        let draw = |&row: &usize| {
            let mut left = rng.random::<f64>();
            let spent = |log_prob: &f64| {
                left -= log_prob.exp();
                left < 0.0
            };
            let class = self.log_probs[row * self.classes..][..self.classes].iter().position(spent);
            class.unwrap_or(self.classes - 1) as f64
        };
        rows.iter().map(draw).collect()
    }

    fn mean(&self) -> Vec<f64> {
        self.log_probs.iter().map(|log_prob| log_prob.exp()).collect()
    }

    fn variance(&self) -> Vec<f64> {
        self.mean().into_iter().map(|p| p * (1.0 - p)).collect()
    }

    fn cdf(&self, values: &[f64]) -> Vec<f64> {
        let below = |(p, &value): (f64, &f64)| {
            (1.0 - p) * f64::from(value >= 0.0) + p * f64::from(value >= 1.0)
        };
        self.mean().into_iter().zip(values).map(below).collect()
    }
}
