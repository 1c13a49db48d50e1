//! A network's loss on some rows of each task, as a function of its weights.

use burn::tensor::Tensor;
use priorwise_ops::{Descent, Examples, Loss, Network, Order};

/// Weights are `[sets, parameters]`, and task t uses set t % sets.
pub(super) struct Objective {
    /// Takes its moments, if any, from the support rows, which come first in `examples`.
    pub network: Network,
    pub examples: Examples,
    pub loss: Loss,
    pub order: Order,
}

impl Objective {
    /// `[tasks]`.
    pub fn value(&self, weights: Tensor<2>) -> Tensor<1> {
        self.network.loss(weights, &self.examples, self.loss)
    }

    /// `[tasks, parameters]`: a constant to meta-gradients of the first order.
    pub fn gradient(&self, weights: Tensor<2>) -> Tensor<2> {
        self.network.gradient(weights, &self.examples, self.loss, self.order)
    }

    /// The mean over the tasks, after `steps` steps against the gradient on `support`, `[1]`.
    pub fn mean_after(
        &self,
        weights: Tensor<2>,
        support: &Examples,
        rate: f64,
        steps: usize,
    ) -> Tensor<1> {
        let descent = Descent { loss: self.loss, rate, steps, order: self.order };
        self.network.adapted_loss(weights, [support, &self.examples], descent)
    }

    /// The weights after `steps` steps against the gradient.
    pub fn descend(&self, weights: Tensor<2>, rate: f64, steps: usize) -> Tensor<2> {
        let descent = Descent { loss: self.loss, rate, steps, order: self.order };
        if steps == 0 { weights } else { self.network.descend(weights, &self.examples, descent) }
    }
}

/// Each task's rows in `first`, and then in `second`, padding included.
pub(super) fn joined(first: Examples, second: Examples) -> Examples {
    let join = |first, second| Tensor::cat(vec![first, second], 1);
    Examples {
        inputs: join(first.inputs, second.inputs),
        labels: join(first.labels, second.labels),
        shares: join(first.shares, second.shares),
    }
}
