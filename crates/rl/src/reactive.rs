//! A policy without memory: the model-free learner of a single task.

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Actions, Key, Space, Spec, Steps, settings::within};
use priorwise_models::Net;
use priorwise_ops::Activation;

use crate::{
    SetupError,
    control::Encoding,
    policy::{History, Policy},
};

/// Two perceptrons, for the logits and for the value. Both see the encoded observation and the
/// elapsed share of the trial.
#[derive(Module, Debug)]
pub struct Reactive {
    logits: Net,
    value: Net,
    hidden: usize,
    #[module(skip)]
    encoding: Encoding,
}

impl Reactive {
    /// An untrained policy for discrete actions, with two tanh layers of the width `hidden`.
    pub fn new(
        encoding: Encoding,
        hidden: usize,
        key: Key,
        device: &Device,
    ) -> Result<Self, SetupError> {
        let Space::Discrete(actions @ 1..) = encoding.spec().action else {
            let spec = encoding.spec().clone();
            return Err(SetupError::Unsuitable { needs: "discrete actions", spec });
        };
        within("hidden", hidden, 1..=2048)?;
        let network = |outputs, name| {
            let widths = [encoding.state_inputs() + 1, hidden, hidden, outputs];
            Net::dense(&widths, Activation::Tanh, 0.01, key.child(name), device)
        };
        let (logits, value) = (network(actions, "logits"), network(1, "value"));
        Ok(Self { logits, value, hidden, encoding })
    }
}

impl Policy for Reactive {
    type History = Encoding;

    fn spec(&self) -> &Spec {
        self.encoding.spec()
    }

    fn inputs(&self) -> usize {
        self.logits.network().inputs()
    }

    fn activations(&self) -> usize {
        4 * (self.hidden + self.logits.network().outputs())
    }

    fn history(&self, _: usize) -> Encoding {
        self.encoding.clone()
    }

    fn forward(&self, inputs: Tensor<3>, _: &mut Option<Tensor<2>>) -> Tensor<3> {
        Tensor::cat(vec![self.logits.forward(inputs.clone()), self.value.forward(inputs)], 2)
    }
}

/// The history that remembers nothing.
impl History for Encoding {
    fn encode(&self, _: usize, step: usize, observation: &[f32], input: &mut [f32]) -> f32 {
        let state: Vec<f64> = observation.iter().copied().map(f64::from).collect();
        let mut inputs = vec![step as f64 / self.spec().trial_steps() as f64];
        self.push_state(&state, &mut inputs);
        input.iter_mut().zip(inputs).for_each(|(input, value)| *input = value as f32);
        0.0
    }

    fn update(&mut self, _: &Actions, _: &Steps) {}
}
