//! The fused operations as burn modules, with weights drawn from keyed streams.

use std::iter;

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, Rng};
use priorwise_ops::{Activation, Gru, KeysAndValues, Layer, Network, Tokens, Transformer};
use rand::RngExt;
use rand_distr::StandardNormal;

/// A normal matrix in which an output's variance is `gain`² times the inputs', and zero biases.
fn affine_weights([fan_in, fan_out]: [usize; 2], gain: f32, rng: &mut Rng) -> Vec<f32> {
    let deviation = gain / (fan_in as f32).sqrt();
    let matrix = iter::repeat_with(|| deviation * rng.sample::<f32, _>(StandardNormal));
    matrix.take(fan_in * fan_out).chain(iter::repeat_n(0.0, fan_out)).collect()
}

/// Unit scales, and then zero shifts.
fn norm_weights(channels: usize) -> Vec<f32> {
    [1.0, 0.0].map(|value| vec![value; channels]).concat()
}

/// Flat weights to start from. The last layer's matrix is `output_gain` times its usual size.
pub fn initial_weights(network: &Network, output_gain: f32, key: Key) -> Vec<f32> {
    let (layers, mut rng) = (network.layers(), key.rng());
    let draw = |(index, layer): (usize, &Layer)| match layer.fans() {
        Some(fans) if index + 1 == layers.len() => affine_weights(fans, output_gain, &mut rng),
        Some(fans) => affine_weights(fans, 1.0, &mut rng),
        None => norm_weights(layer.parameters() / 2),
    };
    layers.iter().enumerate().flat_map(draw).collect()
}

/// A feed-forward network with its weights.
#[derive(Module, Debug)]
pub struct Net {
    weights: Param<Tensor<1>>,
    #[module(skip)]
    network: Network,
}

impl Net {
    /// `network` with its [`initial_weights`].
    pub fn new(network: Network, output_gain: f32, key: Key, device: &Device) -> Self {
        let weights = initial_weights(&network, output_gain, key);
        Self { weights: Param::from_tensor(Tensor::from_data(weights.as_slice(), device)), network }
    }

    /// Dense layers between successive `widths`.
    pub fn dense(
        widths: &[usize],
        activation: Activation,
        output_gain: f32,
        key: Key,
        device: &Device,
    ) -> Self {
        Self::new(Network::dense(widths, activation), output_gain, key, device)
    }

    /// The layers.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// `[1, parameters]`.
    pub fn weights(&self) -> Tensor<2> {
        self.weights.val().unsqueeze()
    }

    /// `[batch, rows, inputs]` to `[batch, rows, outputs]`.
    pub fn forward(&self, inputs: Tensor<3>) -> Tensor<3> {
        self.network.forward(self.weights(), inputs)
    }
}

/// A gated recurrent layer.
#[derive(Module, Debug)]
pub struct Recurrent {
    weights: Param<Tensor<1>>,
    #[module(skip)]
    gru: Gru,
}

impl Recurrent {
    /// A layer whose units start out remembering for 1 to `longest_memory` steps: their update
    /// gates' biases are ln U(1, `longest_memory`) (Tallec and Ollivier 2018).
    ///
    /// `active_inputs` is how many inputs are non-zero at once, which sets the input weights' size.
    pub fn new(
        gru: Gru,
        active_inputs: usize,
        longest_memory: usize,
        key: Key,
        device: &Device,
    ) -> Self {
        let mut rng = key.rng();
        let [from_input, from_state] = gru.projections();
        let mut weights = affine_weights(
            [from_input.inputs, from_input.outputs],
            (gru.inputs as f32 / active_inputs as f32).sqrt(),
            &mut rng,
        );
        let update_biases = from_input.parameters() - 2 * gru.hidden;
        for bias in &mut weights[update_biases..][..gru.hidden] {
            *bias = rng.random_range(1.0..=longest_memory.max(1) as f32).ln();
        }
        weights.extend(affine_weights([from_state.inputs, from_state.outputs], 1.0, &mut rng));
        Self { weights: Param::from_tensor(Tensor::from_data(weights.as_slice(), device)), gru }
    }

    /// The state after each step of `inputs`, `[batch, time, inputs]`, as `[batch, time, hidden]`.
    /// It starts from `start`, `[batch, hidden]`, or from zeros.
    pub fn forward(&self, inputs: Tensor<3>, start: Option<Tensor<2>>) -> Tensor<3> {
        self.gru.sequence(self.weights.val(), inputs, start, None)
    }
}

/// A [`Transformer`] with its weights.
#[derive(Module, Debug)]
pub struct SetTransformer {
    weights: Param<Tensor<1>>,
    #[module(skip)]
    shape: Transformer,
}

impl SetTransformer {
    /// Its matrices start small, so that each layer starts near the identity.
    pub fn new(shape: Transformer, key: Key, device: &Device) -> Self {
        const GAIN: f32 = 0.6;
        let mut rng = key.rng();
        let draw = |fans: Option<[usize; 2]>| match fans {
            Some(fans) => affine_weights(fans, GAIN, &mut rng),
            None => norm_weights(shape.width),
        };
        let weights: Vec<_> = (0..shape.layers).flat_map(|_| shape.fans()).flat_map(draw).collect();
        Self { weights: Param::from_tensor(Tensor::from_data(weights.as_slice(), device)), shape }
    }

    /// [`Transformer::forward`].
    pub fn forward(&self, tokens: Tokens, context: usize, counts: &[usize]) -> Tensor<3> {
        self.shape.forward(self.weights.val(), tokens, context, counts)
    }

    /// [`Transformer::remember`].
    pub fn remember(&self, tokens: Tokens, counts: &[usize]) -> KeysAndValues {
        self.shape.remember(self.weights.val(), tokens, counts)
    }

    /// [`Transformer::read`].
    pub fn read(&self, memory: &KeysAndValues, tokens: Tokens) -> Tensor<3> {
        self.shape.read(self.weights.val(), memory, tokens)
    }
}
