//! The hierarchical Gaussian process and its place behind the few-shot traits.

mod adapt;
mod evidence;
mod fit;
mod hyper;
mod prior;
mod sample;
mod screen;
#[cfg(test)]
mod tests;

use faer::Mat;
use priorwise_core::Key;
use priorwise_core::fewshot::{FewShot, Labelled, Ragged, ShapeError};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use self::fit::FitInfo;
use self::{adapt::Posterior, evidence::Model, hyper::Hyper, prior::Caution};
use crate::features::Encoder;
use crate::linalg::{Whitener, stored};
use crate::warp::Warp;
use crate::{GpError, WarpedNormals};

/// The most inputs that a model may have.
pub const MAX_FEATURES: usize = 1024;
/// The most rows in one task's context.
pub const MAX_CONTEXT: usize = 200_000;
/// The largest magnitude of an input or a label.
pub const MAX_MAGNITUDE: f64 = 1e250;

/// A prior over regression tasks, learned by empirical Bayes:
///
/// `warp(y) = shared(x) + task_t(x) + noise`.
///
/// The shared mean is linear plus a sparse Matérn GP, and is integrated out. Each task adds an
/// offset, correlated slopes and a Matérn GP of its own. Inputs and labels may be on any scale.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HierarchicalGp {
    encoder: Encoder,
    warp: Warp,
    hyper: Hyper,
    caution: Caution,
    #[serde(with = "stored")]
    inducing: Mat<f64>,
    /// Of the inducing points' correlation matrix.
    inducing_whitener: Whitener,
    /// The least share of the shared GP's variance that they capture at a training row.
    least_captured: f64,
    /// The posterior mean of the shared weights.
    #[serde(with = "stored")]
    weights: Mat<f64>,
    /// Of their posterior precision.
    weights_whitener: Whitener,
}

/// The posteriors of a batch of tasks.
#[derive(Debug, Clone)]
pub struct Adapted(Vec<Posterior>);

impl HierarchicalGp {
    fn model(&self) -> Model<'_> {
        Model { hyper: &self.hyper, groups: &self.encoder.groups, inducing: &self.inducing }
    }
}

/// Both steps are deterministic and ignore their key.
impl FewShot for HierarchicalGp {
    type Adapted = Adapted;
    type Prediction = WarpedNormals;
    type Error = GpError;

    fn adapt(&self, context: &Labelled, _: Key) -> Result<Adapted, GpError> {
        check_inputs(context.inputs(), self.encoder.width)?;
        check_labels(context.labels())?;
        let posteriors = (0..context.labels().tasks()).into_par_iter().map(|task| {
            let rows = context.labels().rows_of(task);
            if rows.len() > MAX_CONTEXT {
                return Err(GpError::ContextTooLong(rows.len()));
            }
            self.condition(context, &rows.collect::<Vec<_>>())
        });
        posteriors.collect::<Result<_, _>>().map(Adapted)
    }

    fn predict(
        &self,
        adapted: &Adapted,
        queries: &Ragged,
        _: Key,
    ) -> Result<WarpedNormals, GpError> {
        check_inputs(queries, self.encoder.width)?;
        if queries.tasks() != adapted.0.len() {
            return Err(ShapeError::Rows.into());
        }
        let tasks = adapted.0.iter().enumerate();
        let rows: Vec<_> = tasks
            .flat_map(|(task, posterior)| queries.rows_of(task).map(move |row| (posterior, row)))
            .collect();
        let normals =
            rows.into_par_iter().map(|(posterior, row)| self.latent(posterior, queries, row));
        let (means, latent_sd): (Vec<f64>, Vec<f64>) = normals.unzip();
        Ok(WarpedNormals {
            warp: self.warp.clone(),
            latent_mean: queries.map_rows(|row| means[row]),
            latent_sd,
        })
    }
}

fn check_inputs(inputs: &Ragged, width: usize) -> Result<(), GpError> {
    inputs.check_width(width)?;
    refuse(inputs, |x| x.abs() > MAX_MAGNITUDE)
}

fn check_labels(labels: &Ragged) -> Result<(), GpError> {
    labels.check_width(1)?;
    refuse(labels, |y| y.is_nan() || y.abs() > MAX_MAGNITUDE)
}

fn refuse(array: &Ragged, is_bad: impl Fn(f64) -> bool) -> Result<(), GpError> {
    match array.values().iter().enumerate().find(|&(_, &value)| is_bad(value)) {
        Some((index, &value)) => Err(GpError::OutOfRange { row: index / array.width(), value }),
        None => Ok(()),
    }
}
