//! The gradient of the PPO objective on some whole trials.

use burn::tensor::{Tensor, TensorData};
use priorwise_core::Space;
use priorwise_models::{host, parameters};
use priorwise_ops::{PpoTarget, PpoTerms};
use rayon::prelude::*;

use super::collect::Trial;
use crate::{
    policy::Policy,
    shards::{Graded, shard_size, sum_shards},
};

/// An update's shard has at most this many trials, or as many as make `SHARD_STEPS` steps.
const SHARD_TRIALS: usize = 16;
const SHARD_STEPS: usize = 1024;

/// The objective: the four [`PpoTerms`] with their weights, and for continuous actions the
/// [`overshoot`].
pub(super) struct Objective {
    pub(super) clip: f32,
    pub(super) term_weights: Tensor<1>,
    pub(super) overshoot_weight: f32,
}

impl Objective {
    /// The gradient for each parameter, and the mean of each term over the steps of `trials`.
    pub(super) fn gradient<P: Policy>(&self, policy: &P, trials: &[&Trial]) -> Graded {
        let standardise = standardiser(trials);
        let most = SHARD_TRIALS.max(SHARD_STEPS / policy.spec().trial_steps());
        let size = shard_size(trials.len(), most, &self.term_weights.device());
        // Trials of like length share a shard, so that little of it is padding.
        let mut trials = trials.to_vec();
        trials.sort_by_key(|trial| trial.targets.len());
        let shards: Vec<_> = trials
            .par_chunks(size)
            .map(|shard| self.shard_gradient(policy, shard, &standardise))
            .collect();
        sum_shards(shards)
    }

    fn shard_gradient<P: Policy>(
        &self,
        policy: &P,
        trials: &[&Trial],
        standardise: &impl Fn(&PpoTarget) -> PpoTarget,
    ) -> Graded {
        // Short trials are padded at the end, where they cannot change earlier outputs.
        let time = trials.iter().map(|trial| trial.targets.len()).max().unwrap_or(0);
        let padded = |width: usize, part: fn(&Trial) -> &[f32]| {
            let mut values = Vec::with_capacity(trials.len() * time * width);
            for (index, trial) in trials.iter().enumerate() {
                values.extend_from_slice(part(trial));
                values.resize((index + 1) * time * width, 0.0);
            }
            let data = TensorData::new(values, [trials.len(), time, width]);
            Tensor::<3>::from_data(data, &self.term_weights.device())
        };
        let inputs = padded(policy.inputs(), |trial| &trial.inputs);
        let mut targets = Vec::with_capacity(trials.len() * time);
        for (index, trial) in trials.iter().enumerate() {
            targets.extend(trial.targets.iter().map(standardise));
            targets.resize((index + 1) * time, PpoTarget::default());
        }

        let mut means = self.term_weights.zeros_like();
        let gradient = parameters::gradient(policy, |policy| {
            let outputs = policy.forward(inputs, &mut None).flatten(0, 1);
            let terms = PpoTerms { clip: self.clip, targets: targets.into() };
            let mut penalty = None;
            let terms = match policy.spec().action {
                Space::Discrete(_) => terms.apply(outputs),
                ref space => {
                    let actions = padded(space.width(), |trial| &trial.vectors);
                    penalty = (self.overshoot_weight > 0.0)
                        .then(|| overshoot(outputs.clone(), space.width(), &terms.targets));
                    terms.apply_normal(outputs, actions.flatten(0, 1))
                }
            };
            means = terms.clone().inner();
            let loss = (terms * self.term_weights.clone()).sum();
            penalty.into_iter().fold(loss, |loss, penalty| loss + penalty * self.overshoot_weight)
        });
        (gradient, means)
    }
}

/// The squared distances by which a normal policy's means lie beyond ±1 and its log deviations
/// beyond their bounds, summed with the steps' weights. `outputs` is `[steps, 2·width + 1]`.
fn overshoot(outputs: Tensor<2>, width: usize, targets: &[PpoTarget]) -> Tensor<1> {
    let weights = targets.iter().map(|target| target.weight.into()).collect();
    let weights = host::tensor(weights, [targets.len(), 1], &outputs);
    let beyond = |first: usize, [least, most]: [f32; 2]| {
        let offsets = outputs.clone().narrow(1, first, width) - least.midpoint(most);
        (offsets.abs() - (most - least) / 2.0).clamp_min(0.0).square()
    };
    ((beyond(0, [-1.0, 1.0]) + beyond(width, PpoTerms::LOG_DEVIATIONS)) * weights).sum()
}

/// Gives the steps of `trials` equal weights that sum to 1, and advantages of mean 0 and variance 1.
fn standardiser(trials: &[&Trial]) -> impl Fn(&PpoTarget) -> PpoTarget + Sync + use<> {
    let advantages =
        || trials.iter().flat_map(|trial| &trial.targets).map(|target| f64::from(target.advantage));
    let count = trials.iter().map(|trial| trial.targets.len()).sum::<usize>() as f64;
    let mean = advantages().sum::<f64>() / count;
    let deviation =
        (advantages().map(|advantage| (advantage - mean).powi(2)).sum::<f64>() / count).sqrt();
    let (weight, mean, scale) =
        ((1.0 / count) as f32, mean as f32, (1.0 / (deviation + 1e-8)) as f32);
    move |target| PpoTarget { weight, advantage: (target.advantage - mean) * scale, ..*target }
}
