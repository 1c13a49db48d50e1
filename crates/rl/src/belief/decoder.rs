//! p(reward | z, step) or p(reached | z, observation, action): a network of two hidden layers.

use burn::{
    module::Module,
    tensor::{
        Device, Tensor,
        activation::{relu, sigmoid},
    },
};
use priorwise_core::{Key, trace::Trace};
use priorwise_models::Net;
use priorwise_ops::{Activation, Likelihood, PairLoss};

use super::{BeliefSettings, Transition, constant, one_hot_gain, question::Question};

/// The part of one trial that an update decodes.
pub(super) struct Selection<'a> {
    pub(super) trace: &'a Trace,
    /// The lengths of the prefixes to decode from.
    pub(super) prefixes: Vec<usize>,
    /// The steps to decode.
    pub(super) steps: Vec<usize>,
}

impl Selection<'_> {
    /// How many of the trial's pairs each selected one stands for, which keeps the sum unbiased.
    fn share(&self) -> f64 {
        let length = self.trace.len();
        ((length + 1) * length) as f64 / (self.prefixes.len() * self.steps.len()) as f64
    }
}

/// The first layer is split in two, so that it runs once for each z and once for each step.
#[derive(Module, Debug)]
pub(super) struct Decoder {
    from_latent: Net,
    from_step: Net,
    rest: Net,
    #[module(skip)]
    pub(super) question: Question,
}

impl Decoder {
    pub(super) fn new(
        question: Question,
        settings: &BeliefSettings,
        key: Key,
        device: &Device,
    ) -> Self {
        let linear = |name: &str, inputs: usize, active: usize| {
            let (widths, gain) = ([inputs, settings.decoder], one_hot_gain(inputs, active));
            Net::dense(&widths, Activation::Identity, gain, key.child(name), device)
        };
        let rest = PairLoss::network(settings.decoder, question.outputs());
        Self {
            from_latent: linear("latent", settings.latent, settings.latent),
            from_step: linear("step", question.inputs(), question.active_inputs()),
            rest: Net::new(rest, 0.1, key.child("rest"), device),
            question,
        }
    }

    /// Σ loss(step | z) over each trial's pairs of a prefix and a step, `[1]`.
    /// `latents` is `[prefixes, latent]`, with a row for each prefix of each of `selections`.
    pub(super) fn loss(&self, latents: Tensor<2>, selections: &[Selection<'_>]) -> Tensor<1> {
        let mut queries = Queries::default();
        selections.iter().for_each(|selection| queries.add(&self.question, selection));
        let Queries { inputs, targets, shares, groups, scatter } = queries;
        let inputs = constant(inputs, [1, shares.len(), self.question.inputs()], &latents);
        let pairs = PairLoss {
            width: self.rest.network().inputs(),
            outputs: self.question.outputs(),
            likelihood: self.question.likelihood,
            groups: groups.into(),
            targets: targets.into(),
            shares: shares.into(),
        };
        let codes = self.from_latent.forward(latents.unsqueeze()).squeeze_dim(0);
        pairs.apply(self.rest.weights(), codes, self.from_step.forward(inputs).squeeze_dim(0))
            + scatter
    }

    /// The mean target of each of `steps` under each of its `latents`, `[draws, steps, latent]`,
    /// averaged over the draws: `[1, steps, 1]`. It is for the reward decoder.
    pub(super) fn mean<'a>(
        &self,
        latents: Tensor<3>,
        steps: impl ExactSizeIterator<Item = Transition<'a>>,
    ) -> Tensor<3> {
        let shape = [1, steps.len(), self.question.inputs()];
        let queries = self.from_step.forward(constant(self.question.ask(steps), shape, &latents));
        let outputs = self.rest.forward(relu(self.from_latent.forward(latents) + queries));
        match self.question.likelihood {
            Likelihood::Bernoulli => sigmoid(outputs).mean_dim(0),
            _ => outputs.mean_dim(0),
        }
    }
}

/// The steps to decode, with those of a trial that ask the same question merged into one.
///
/// That is exact. n cross-entropies are n times that of the mean target, and n squared errors are n
/// times that of the mean target, plus the targets' scatter about their mean.
#[derive(Default)]
struct Queries {
    inputs: Vec<f32>,
    targets: Vec<f32>,
    shares: Vec<f32>,
    groups: Vec<[usize; 2]>,
    scatter: f64,
}

impl Queries {
    fn add(&mut self, question: &Question, selection: &Selection<'_>) {
        let Selection { trace, prefixes, steps } = selection;
        let inputs = question.ask(steps.iter().map(|&step| Transition::of(trace, step)));
        let targets = question.answers(trace, steps);
        let mut rows: Vec<_> =
            inputs.chunks(question.inputs()).zip(targets.chunks(question.outputs())).collect();
        rows.sort_by(|(a, _), (b, _)| a.partial_cmp(b).expect("the steps were checked"));

        let (first, share) = (self.shares.len(), selection.share());
        for alike in rows.chunk_by(|(a, _), (b, _)| a == b) {
            self.inputs.extend(alike[0].0);
            self.shares.push((share * alike.len() as f64) as f32);
            for output in 0..question.outputs() {
                let values = || alike.iter().map(|(_, target)| f64::from(target[output]));
                let mean = values().sum::<f64>() / alike.len() as f64;
                self.targets.push(mean as f32);
                if question.likelihood == Likelihood::Gaussian {
                    let scatter: f64 = values().map(|value| (value - mean).powi(2)).sum();
                    self.scatter += share * prefixes.len() as f64 * scatter;
                }
            }
        }
        self.groups.push([prefixes.len(), self.shares.len() - first]);
    }
}
