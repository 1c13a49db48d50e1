//! The fused operations as burn modules, with weights drawn from keyed streams.

use std::iter;

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, Rng};
use priorwise_ops::{Activation, Dense, Gru, Network};
use rand::RngExt;
use rand_distr::StandardNormal;

/// A normal matrix in which an output's variance is `gain`² times the inputs', and zero biases.
fn initial_weights(layer: &Dense, gain: f32, rng: &mut Rng) -> Vec<f32> {
    let deviation = gain / (layer.inputs as f32).sqrt();
    let matrix = iter::repeat_with(|| deviation * rng.sample::<f32, _>(StandardNormal));
    matrix.take(layer.inputs * layer.outputs).chain(iter::repeat_n(0.0, layer.outputs)).collect()
}

/// A feed-forward network.
#[derive(Module, Debug)]
pub struct Mlp {
    weights: Param<Tensor<1>>,
    #[module(skip)]
    network: Network,
}

impl Mlp {
    /// Dense layers between successive `widths`. The last starts `output_gain` times its usual size.
    pub fn new(
        widths: &[usize],
        activation: Activation,
        output_gain: f32,
        key: Key,
        device: &Device,
    ) -> Self {
        let network = Network::dense(widths, activation);
        let mut rng = key.rng();
        let draw = |(index, layer)| {
            initial_weights(
                layer,
                if index + 2 == widths.len() { output_gain } else { 1.0 },
                &mut rng,
            )
        };
        let weights: Vec<f32> = network.layers().iter().enumerate().flat_map(draw).collect();
        Self { weights: Param::from_tensor(Tensor::from_data(weights.as_slice(), device)), network }
    }

    /// `[batch, rows, inputs]` to `[batch, rows, outputs]`.
    pub fn forward(&self, inputs: Tensor<3>) -> Tensor<3> {
        self.network.forward(self.weights.val().unsqueeze(), inputs)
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
        let mut weights = initial_weights(
            &from_input,
            (gru.inputs as f32 / active_inputs as f32).sqrt(),
            &mut rng,
        );
        let update_biases = from_input.parameters() - 2 * gru.hidden;
        for bias in &mut weights[update_biases..][..gru.hidden] {
            *bias = rng.random_range(1.0..=longest_memory.max(1) as f32).ln();
        }
        weights.extend(initial_weights(&from_state, 1.0, &mut rng));
        Self { weights: Param::from_tensor(Tensor::from_data(weights.as_slice(), device)), gru }
    }

    /// The state after each step of `inputs`, `[batch, time, inputs]`, as `[batch, time, hidden]`.
    /// It starts from `start`, `[batch, hidden]`, or from zeros.
    pub fn forward(&self, inputs: Tensor<3>, start: Option<Tensor<2>>) -> Tensor<3> {
        self.gru.sequence(self.weights.val(), inputs, start, None)
    }
}
