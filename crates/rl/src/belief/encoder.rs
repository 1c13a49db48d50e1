//! q(z | the trial so far): a GRU over the steps, with a linear map to a mean and a log variance.

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Action, Key, Space, Spec, trace::Trace};
use priorwise_models::{Net, Recurrent};
use priorwise_ops::{Activation, Gru, Layers};

use super::{BeliefSettings, constant, one_hot_gain};

/// One step, as the encoder is told it.
pub(super) struct Step<'a> {
    pub(super) action: Action<'a>,
    pub(super) reward: f32,
    pub(super) reached: &'a [f32],
    pub(super) ended: bool,
    /// What the step before reached, unless this one began an episode.
    pub(super) before: Option<&'a [f32]>,
}

#[derive(Module, Debug)]
pub(super) struct Encoder {
    embedding: Net,
    memory: Recurrent,
    head: Net,
    #[module(skip)]
    pub(super) layout: Layout,
}

/// How a step becomes an input.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    observation: Space,
    actions: usize,
    /// How many numbers give the change of the observation. It follows from the rest, but a GRU is
    /// slow to learn a small difference, so a model of continuous dynamics is given it.
    changes: usize,
    reward_unit: f32,
    change_unit: f32,
}

impl Layout {
    pub(super) fn width(&self) -> usize {
        2 + self.actions + self.observation.encoded_width() + self.changes
    }

    /// Fills `input`, which starts as zeros.
    pub(super) fn encode(&self, step: Step<'_>, input: &mut [f32]) {
        (input[0], input[1]) = (step.reward / self.reward_unit, step.ended.into());
        let (action, rest) = input[2..].split_at_mut(self.actions);
        let (reached, changes) = rest.split_at_mut(self.observation.encoded_width());
        step.action.encode(action);
        self.observation.encode(step.reached, reached);
        let ends = step.reached.iter().zip(step.before.unwrap_or_default());
        for (change, (to, from)) in changes.iter_mut().zip(ends) {
            *change = (to - from) / self.change_unit;
        }
    }
}

impl Encoder {
    pub(super) fn new(spec: &Spec, settings: &BeliefSettings, key: Key, device: &Device) -> Self {
        let BeliefSettings { embedding, memory, latent, .. } = *settings;
        let layout = Layout {
            observation: spec.observation.clone(),
            actions: spec.action.encoded_width(),
            changes: match spec.observation {
                Space::Continuous(width) if settings.transition_weight > 0.0 => width,
                _ => 0,
            },
            reward_unit: settings.reward_unit as f32,
            change_unit: settings.change_unit as f32,
        };
        let active = 1 + spec.action.width() + spec.observation.width() + layout.changes;
        let layers = Layers::vector(layout.width()).dense(embedding).activate(Activation::Relu);
        Self {
            embedding: Net::new(
                layers.build().expect("the widths were checked"),
                one_hot_gain(layout.width(), active),
                key.child("embedding"),
                device,
            ),
            memory: Recurrent::new(
                Gru { inputs: embedding, hidden: memory },
                embedding.div_ceil(2),
                spec.trial_steps(),
                key.child("memory"),
                device,
            ),
            head: Net::dense(
                &[memory, 2 * latent],
                Activation::Identity,
                1.0,
                key.child("head"),
                device,
            ),
            layout,
        }
    }

    /// A tensor of the model's type on its device.
    pub(super) fn like(&self) -> Tensor<2> {
        self.head.weights()
    }

    /// The memory after each step of `inputs`, `[trials, time, inputs]`, from `start` or from zeros.
    pub(super) fn remember(&self, inputs: Tensor<3>, start: Option<Tensor<2>>) -> Tensor<3> {
        self.memory.forward(each_row(&self.embedding, inputs), start)
    }

    /// `[trials, time, memory]` to the beliefs, `[trials, time, 2·latent]`.
    pub(super) fn believe(&self, memories: Tensor<3>) -> Tensor<3> {
        each_row(&self.head, memories)
    }

    /// The belief of an empty memory, `[trials, 1, 2·latent]`.
    pub(super) fn prior(&self, trials: usize) -> Tensor<3> {
        let width = self.head.network().inputs();
        self.believe(constant(vec![0.0; trials * width], [trials, 1, width], &self.like()))
    }

    /// The beliefs after 0, 1, 2, … steps of each trace, `[trials, longest + 1, 2·latent]`.
    /// A short trace is padded at its end, where that cannot change earlier beliefs.
    pub(super) fn beliefs(&self, traces: &[&Trace]) -> Tensor<3> {
        let time = traces.iter().map(|trace| trace.len()).fold(1, usize::max);
        let width = self.layout.width();
        let mut inputs = vec![0.0; traces.len() * time * width];
        for (trace, inputs) in traces.iter().zip(inputs.chunks_exact_mut(time * width)) {
            let mut before = None;
            for (at, input) in inputs.chunks_exact_mut(width).take(trace.len()).enumerate() {
                let (action, reward) = (trace.actions.get(at), trace.rewards[at]);
                let (reached, ended) = (trace.reached.row(at), trace.ends[at].is_some());
                self.layout.encode(Step { action, reward, reached, ended, before }, input);
                before = (!ended).then_some(reached);
            }
        }
        let inputs = constant(inputs, [traces.len(), time, width], &self.like());
        Tensor::cat(vec![self.prior(traces.len()), self.believe(self.remember(inputs, None))], 1)
    }
}

/// `net` on all rows as one batch, however short the trials are.
fn each_row(net: &Net, rows: Tensor<3>) -> Tensor<3> {
    let [trials, time, width] = rows.dims();
    let outputs = net.forward(rows.reshape([1, trials * time, width]));
    outputs.reshape([trials, time, net.network().outputs()])
}
