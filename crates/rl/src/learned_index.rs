//! A bandit policy that scores every arm's posterior with one small shared network.

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Actions, Belief, Key, Spec, Steps, settings::within};
use priorwise_models::Net;
use priorwise_ops::Activation;
use serde::{Deserialize, Serialize};

use crate::{
    SetupError,
    bandit::{Posterior, Posteriors, arms_of},
    policy::{History, Policy},
};

/// An arm's mean, deviation and log count, and the log of the pulls left.
const FEATURES: usize = 4;

/// The value sees the leading arm, its strongest rival, and the promise of all rivals together.
const VALUE_FEATURES: usize = 3 * FEATURES;

/// Small differences between indices must decide the choice.
const SHARPNESS: f32 = 20.0;

/// The shape of a [`LearnedIndex`] network.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LearnedIndexSettings {
    /// The width of its two hidden layers.
    pub hidden: usize,
}

impl Default for LearnedIndexSettings {
    fn default() -> Self {
        Self { hidden: 16 }
    }
}

/// An index policy learned from rewards alone, with no teacher.
#[derive(Module, Debug)]
pub struct LearnedIndex {
    index: Net,
    value: Net,
    arms: usize,
    hidden: usize,
    #[module(skip)]
    spec: Spec,
}

impl LearnedIndex {
    /// An untrained policy for bandits with rewards from 0 to 1.
    pub fn new(
        spec: &Spec,
        LearnedIndexSettings { hidden }: LearnedIndexSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, SetupError> {
        within("hidden", hidden, 1..=2048)?;
        let network = |inputs, name| {
            Net::dense(
                &[inputs, hidden, hidden, 1],
                Activation::Relu,
                0.01,
                key.child(name),
                device,
            )
        };
        Ok(Self {
            index: network(FEATURES, "index"),
            value: network(VALUE_FEATURES, "value"),
            arms: arms_of(spec)?,
            hidden,
            spec: spec.clone(),
        })
    }
}

impl Policy for LearnedIndex {
    type History = ArmStatistics;

    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn inputs(&self) -> usize {
        self.arms * FEATURES + VALUE_FEATURES
    }

    fn activations(&self) -> usize {
        (self.arms + 1) * (2 * self.hidden + 12)
    }

    fn history(&self, trials: usize) -> ArmStatistics {
        ArmStatistics { posteriors: Posteriors::new(trials, self.arms), pulls: self.spec.episodes }
    }

    fn forward(&self, inputs: Tensor<3>, _: &mut Option<Tensor<2>>) -> Tensor<3> {
        let [trials, time, _] = inputs.dims();
        let arms = inputs.clone().narrow(2, VALUE_FEATURES, self.arms * FEATURES);
        let indices = self.index.forward(arms.reshape([trials, time * self.arms, FEATURES]));
        let value = self.value.forward(inputs.narrow(2, 0, VALUE_FEATURES));
        Tensor::cat(vec![indices.reshape([trials, time, self.arms]) * SHARPNESS, value], 2)
    }
}

/// The posterior of every arm.
pub struct ArmStatistics {
    posteriors: Posteriors,
    pulls: usize,
}

impl History for ArmStatistics {
    fn encode(&self, trial: usize, step: usize, _: &[f32], input: &mut [f32]) -> f32 {
        let arms = self.posteriors.of_trial(trial);
        let log_left = ((self.pulls - step) as f32).ln();
        let (for_value, for_arms) = input.as_chunks_mut::<FEATURES>().0.split_at_mut(3);
        for (input, &arm) in for_arms.iter_mut().zip(arms) {
            *input = features(arm, log_left);
        }
        let leader = best(arms, None, Posterior::mean);
        let rival = best(arms, Some(leader), |arm| arm.mean() + arm.deviation());
        for_value.copy_from_slice(&[for_arms[leader], for_arms[rival], promise(arms, leader)]);
        arms[leader].mean()
    }

    fn update(&mut self, taken: &Actions, steps: &Steps) {
        self.posteriors.update(taken, steps);
    }

    fn belief(&self, trial: usize) -> Option<Belief> {
        Some(self.posteriors.belief(trial))
    }
}

/// Each is shifted and scaled to lie within about ±1.
fn features(arm: Posterior, log_left: f32) -> [f32; FEATURES] {
    [
        4.0 * arm.mean() - 2.5,
        7.0 * arm.deviation() - 1.0,
        arm.count().ln() / 3.0 - 1.0,
        log_left / 3.0 - 1.0,
    ]
}

/// The norm of the amounts by which the other arms would pass the leader, were each better than its
/// mean by 1, 2, 3 and 4 deviations.
fn promise(arms: &[Posterior], leader: usize) -> [f32; FEATURES] {
    let mut squares = [0.0_f32; FEATURES];
    for (_, arm) in arms.iter().enumerate().filter(|&(at, _)| at != leader) {
        let (lead, deviation) = (arms[leader].mean() - arm.mean(), arm.deviation());
        for (square, deviations) in squares.iter_mut().zip([1.0, 2.0, 3.0, 4.0]) {
            *square += (deviations * deviation - lead).max(0.0).powi(2);
        }
    }
    squares.map(f32::sqrt)
}

/// The arm of highest `score` other than `except`, or the only arm.
fn best(arms: &[Posterior], except: Option<usize>, score: impl Fn(Posterior) -> f32) -> usize {
    let scored = arms
        .iter()
        .enumerate()
        .filter(|&(at, _)| Some(at) != except)
        .map(|(at, &arm)| (at, score(arm)));
    scored.reduce(|best, other| if other.1 > best.1 { other } else { best }).map_or(0, |(at, _)| at)
}
