//! A policy without memory: the model-free learner of a single task, and the task-blind baseline.

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Actions, Key, Spec, Steps, settings::within};
use priorwise_models::Net;
use priorwise_ops::Activation;
use serde::{Deserialize, Serialize};

use crate::{
    SetupError,
    control::Encoding,
    policy::{History, Policy, action_outputs},
    sight::{Retina, Sight, SightSettings},
};

/// The shape of a [`Reactive`] network.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReactiveSettings {
    /// The width of its two tanh layers.
    pub hidden: usize,
    /// How it looks at images.
    #[serde(flatten)]
    pub sight: SightSettings,
}

impl Default for ReactiveSettings {
    fn default() -> Self {
        Self { hidden: 64, sight: SightSettings::default() }
    }
}

/// Two perceptrons, for the action and for the value. Both see the observation and the elapsed
/// share of the trial.
#[derive(Module, Debug)]
pub struct Reactive {
    sight: Sight,
    logits: Net,
    value: Net,
    hidden: usize,
    #[module(skip)]
    glance: Glance,
}

impl Reactive {
    /// An untrained policy for any environment.
    pub fn plain(
        spec: &Spec,
        settings: ReactiveSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, SetupError> {
        Self::build(spec, None, settings, key, device)
    }

    /// An untrained policy that sees its observations through `encoding`, with two tanh layers of
    /// the width `hidden`.
    pub fn new(
        encoding: Encoding,
        hidden: usize,
        key: Key,
        device: &Device,
    ) -> Result<Self, SetupError> {
        let (spec, settings) =
            (encoding.spec().clone(), ReactiveSettings { hidden, ..<_>::default() });
        Self::build(&spec, Some(encoding), settings, key, device)
    }

    fn build(
        spec: &Spec,
        encoding: Option<Encoding>,
        ReactiveSettings { hidden, sight }: ReactiveSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, SetupError> {
        within("hidden", hidden, 1..=2048)?;
        let sight = Sight::new(&spec.observation, sight, key.child("sight"), device)?;
        let seen = encoding.as_ref().map_or(sight.outputs(), Encoding::state_inputs);
        let network = |outputs, name| {
            let widths = [seen + 1, hidden, hidden, outputs];
            Net::dense(&widths, Activation::Tanh, 0.01, key.child(name), device)
        };
        let (logits, value) = (network(action_outputs(spec)?, "logits"), network(1, "value"));
        let glance = Glance { spec: spec.clone(), retina: sight.retina().clone(), encoding };
        Ok(Self { sight, logits, value, hidden, glance })
    }
}

impl Policy for Reactive {
    type History = Glance;

    fn spec(&self) -> &Spec {
        &self.glance.spec
    }

    fn inputs(&self) -> usize {
        1 + self.glance.encoding.as_ref().map_or(self.glance.retina.width(), Encoding::state_inputs)
    }

    fn activations(&self) -> usize {
        self.sight.activations() + 4 * (self.hidden + self.logits.network().outputs())
    }

    fn history(&self, _: usize) -> Glance {
        self.glance.clone()
    }

    fn forward(&self, inputs: Tensor<3>, _: &mut Option<Tensor<2>>) -> Tensor<3> {
        let inputs = self.sight.forward(inputs);
        Tensor::cat(vec![self.logits.forward(inputs.clone()), self.value.forward(inputs)], 2)
    }
}

/// The history that remembers nothing.
#[derive(Clone, Debug)]
pub struct Glance {
    spec: Spec,
    retina: Retina,
    encoding: Option<Encoding>,
}

impl History for Glance {
    fn encode(&self, _: usize, step: usize, observation: &[f32], input: &mut [f32]) -> f32 {
        let clock = step as f64 / self.spec.trial_steps() as f64;
        if let Some(encoding) = &self.encoding {
            let state: Vec<f64> = observation.iter().copied().map(f64::from).collect();
            let mut inputs = vec![clock];
            encoding.push_state(&state, &mut inputs);
            input.iter_mut().zip(inputs).for_each(|(input, value)| *input = value as f32);
        } else {
            self.retina.encode(observation, input);
            input[self.retina.width()] = clock as f32;
        }
        0.0
    }

    fn update(&mut self, _: &Actions, _: &Steps) {}
}
