//! The layer-wise pieces of a network's Fisher information, which for both losses is the
//! Gauss-Newton matrix Σ share·JᵀΛJ, with Λ the likelihood's curvature in the outputs.

use std::ops::Range;

use burn::tensor::{Tensor, activation::log_softmax};
use priorwise_core::Key;
use priorwise_models::host;
use priorwise_ops::{Examples, Loss, Network};
use rand::RngExt;

/// Up to this many outputs have a backward pass each. More share these passes.
const MAX_PASSES: usize = 32;

/// What one dense or convolution layer sees. n is rows × positions.
pub(crate) struct LayerPasses {
    /// Where its weights, `[fan_in + 1, fan_out]` row-major, lie among the network's.
    pub span: Range<usize>,
    /// `[tasks, n, fan_in + 1]`.
    pub inputs: Tensor<3>,
    /// `[tasks, n, fan_out]` for each pass, scaled by √(share·`noise_precision`).
    pub slopes: Vec<Tensor<3>>,
}

/// Sends the columns of a square root of Λ back through the network. Differentiable in `weights`.
pub(crate) fn layer_passes(
    network: &Network,
    weights: Tensor<2>,
    examples: &Examples,
    loss: Loss,
    noise_precision: f64,
) -> Vec<LayerPasses> {
    let [tasks, rows, outputs] = examples.labels.dims();
    let scale = (examples.shares.clone().inner() * noise_precision).sqrt();
    let log_probabilities = matches!(loss, Loss::CrossEntropy)
        .then(|| log_softmax(network.forward(weights.clone(), examples.inputs.clone()), 2));

    let mut layers: Vec<LayerPasses> = Vec::new();
    for pass in 0..outputs.min(MAX_PASSES) {
        let probe = host::tensor(probe(pass, rows, outputs), [1, rows, outputs], &scale);
        let slope = match &log_probabilities {
            Some(log_probabilities) => categorical_root(log_probabilities.clone(), probe),
            None => probe.expand([tasks, rows, outputs]),
        };
        let found =
            network.factors(weights.clone(), examples.inputs.clone(), slope * scale.clone());
        for (index, factors) in found.into_iter().enumerate() {
            if pass == 0 {
                let span = network.span(factors.layer);
                layers.push(LayerPasses { span, inputs: factors.inputs, slopes: Vec::new() });
            }
            layers[index].slopes.push(factors.slopes);
        }
    }
    layers
}

/// The outputs that `pass` serves, `[rows, outputs]`. Those that share it get fixed random signs,
/// so that their cross terms have mean zero.
fn probe(pass: usize, rows: usize, outputs: usize) -> Vec<f64> {
    let mut rng = Key::new(pass as u64).child("fisher signs").rng();
    let entry = |index: usize| match index % outputs {
        output if output == pass => 1.0,
        output if output % MAX_PASSES == pass => [-1.0, 1.0][rng.random_range(0..2_usize)],
        _ => 0.0,
    };
    (0..rows * outputs).map(entry).collect()
}

/// R·`probe` along the last axis, where R = diag √p − p √pᵀ, so that RRᵀ = diag p − ppᵀ = Λ.
fn categorical_root(log_probabilities: Tensor<3>, probe: Tensor<3>) -> Tensor<3> {
    let weighted = (log_probabilities.clone() * 0.5).exp() * probe;
    weighted.clone() - log_probabilities.exp() * weighted.sum_dim(2)
}
