//! Passes through a network that normalises by the support set alone, so that a prediction never
//! depends on the other queries. Weights are `[sets, parameters]`, and task t uses set t % sets.

use burn::tensor::Tensor;
use priorwise_ops::Network;

use crate::Points;

/// The outputs for the support set and for `queries`, in training: gradients reach the moments.
pub fn of_both(
    network: &Network,
    weights: Tensor<2>,
    support: &Points,
    queries: Tensor<3>,
) -> (Tensor<3>, Tensor<3>) {
    let (split, rest) = (support.rows(), queries.dims()[1]);
    let inputs = Tensor::cat(vec![support.inputs.clone(), queries], 1);
    let outputs = network.with_support(&support.counts).forward(weights, inputs);
    (outputs.clone().narrow(1, 0, split), outputs.narrow(1, split, rest))
}

/// The second half of [`of_both`], without a pass over the support set unless moments need it.
pub fn of_queries(
    network: &Network,
    weights: Tensor<2>,
    support: &Points,
    queries: Tensor<3>,
) -> Tensor<3> {
    match network.couples_rows() {
        true => of_both(network, weights, support, queries).1,
        false => network.forward(weights, queries),
    }
}

/// A network with its weights and its support set's moments, outside any graph.
#[derive(Clone, Debug)]
pub struct Frozen {
    network: Network,
    weights: Tensor<2>,
}

impl Frozen {
    /// Takes the moments of `support`.
    pub fn new(network: &Network, weights: Tensor<2>, support: &Points) -> Self {
        let (network, weights) =
            network.with_support(&support.counts).freeze(weights, support.inputs.clone());
        Self { network, weights }
    }

    /// `[tasks, rows, inputs]` to `[tasks, rows, outputs]`, each row on its own.
    pub fn forward(&self, inputs: Tensor<3>) -> Tensor<3> {
        self.network.forward(self.weights.clone(), inputs)
    }
}
