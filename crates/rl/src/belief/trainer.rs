//! Gradient steps on stored trials, from whatever agent or log they came.

use std::iter;

use burn::tensor::Tensor;
use priorwise_core::{Arrays, Key, Scalars, TrainError, arrays::MissingArray, trace::Trace};
use priorwise_models::{Adam, host, parameters};
use priorwise_ops::AdamStep;
use rayon::prelude::*;

use super::BeliefModel;
use crate::shards::{Graded, sum_shards};

/// What one update saw, before it moved the model. Terms are unweighted means over the trials.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BeliefReport {
    /// The weighted sum of the three terms: the negative bound.
    pub loss: f64,
    /// The rewards' loss, summed over prefixes and steps.
    pub reward_loss: f64,
    /// The reached observations' loss, summed over prefixes and steps.
    pub transition_loss: f64,
    /// Each belief's divergence from the one before, summed over prefixes.
    pub kl: f64,
    /// The gradient's norm before clipping.
    pub gradient_norm: f64,
}

impl BeliefReport {
    /// The figures, under names that can stand beside those of a policy's training.
    pub fn scalars(&self) -> Scalars {
        vec![
            ("belief_loss", self.loss),
            ("reward_loss", self.reward_loss),
            ("transition_loss", self.transition_loss),
            ("belief_kl", self.kl),
            ("belief_gradient_norm", self.gradient_norm),
        ]
    }
}

/// A [`BeliefModel`] and its optimiser.
#[derive(Clone, Debug)]
pub struct BeliefTrainer {
    model: BeliefModel,
    adam: Adam,
}

impl BeliefTrainer {
    /// Prepares to train `model`.
    pub fn new(model: BeliefModel) -> Self {
        Self { adam: Adam::new(&model), model }
    }

    /// The model as trained so far.
    pub fn model(&self) -> &BeliefModel {
        &self.model
    }

    /// One Adam step at `rate` on [`BeliefModel::elbo_terms`] of `traces` and `key`. Updates are
    /// numbered from zero. One that fails leaves the trainer as it was.
    pub fn update(
        &mut self,
        traces: &[&Trace],
        number: usize,
        rate: f64,
        key: Key,
    ) -> Result<BeliefReport, TrainError> {
        self.model.check_lessons(traces)?;
        let (gradient, terms) = gradient(&self.model, traces, key);
        let (mut next, settings) = (self.clone(), self.model.settings);
        let step = AdamStep { rate, number: number + 1, max_norm: settings.belief_gradient_norm };
        let norm = next.adam.step(&mut next.model, gradient, step);

        let figures = host::values(Tensor::cat(vec![terms, norm], 0));
        let report = BeliefReport {
            loss: iter::zip(&figures, settings.term_weights()).map(|(term, by)| term * by).sum(),
            reward_loss: figures[0],
            transition_loss: figures[1],
            kl: figures[2],
            gradient_norm: figures[3],
        };
        // The sum goes last, so that the error names the term at fault.
        let mut scalars = report.scalars();
        scalars.rotate_left(1);
        TrainError::unless_finite(&scalars)?;
        *self = next;
        Ok(report)
    }

    /// The weights and the optimiser's state. The paths are the model's, and `adam.` before each.
    pub fn state(&self) -> Arrays {
        parameters::to_arrays(&self.model).into_iter().chain(self.adam.to_arrays()).collect()
    }

    /// Returns to a state that [`BeliefTrainer::state`] gave. Other arrays may lie beside it.
    pub fn restore(&mut self, state: &Arrays) -> Result<(), MissingArray> {
        self.model = parameters::from_arrays(&self.model, state)?;
        self.adam.restore(state)
    }
}

/// The gradient of the weighted terms for each parameter, and the terms, as means over `traces`.
fn gradient(model: &BeliefModel, traces: &[&Trace], key: Key) -> Graded {
    let weights = host::tensor(model.settings.term_weights().into(), [3], &model.encoder.like());
    let of_shard = |(shard, keys): (&[&Trace], &[Key])| {
        let mut terms = None;
        let gradient = parameters::gradient(model, |model| {
            let means = model.summed_terms(shard, keys) / traces.len() as f64;
            terms = Some(means.clone().inner());
            (means * weights.clone()).sum()
        });
        (gradient, terms.expect("the loss was taken"))
    };
    let (size, keys) = (model.shard_size(traces.len()), key.indices(0..traces.len()));
    let shards: Vec<_> = traces.par_chunks(size).zip(keys.par_chunks(size)).map(of_shard).collect();
    sum_shards(shards)
}
