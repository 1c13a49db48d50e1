//! A network's loss on some rows of each task, as a function of its weights.

use burn::tensor::Tensor;
use priorwise_models::host;
use priorwise_ops::{Descent, Examples, Loss, Network, Order};

use super::settings::Steps;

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

    /// The gradient times its [`safe_share`], outside any graph. Task t steps at `rates[t % len]`.
    pub fn guarded_gradient(&self, weights: Tensor<2>, rates: &[f64]) -> Tensor<2> {
        let gradient = self.gradient(weights.clone());
        let losses = host::values(self.value(weights));
        let squares = host::values(gradient.clone().square().sum_dim(1));
        let tasks = losses.iter().zip(squares).zip(rates.iter().cycle());
        let shares = tasks.map(|((&loss, square), &rate)| safe_share(loss, square, rate));
        host::tensor(shares.collect(), [losses.len(), 1], &gradient) * gradient
    }

    /// For each run of `count` sets of weights, whether any is ten times worse than outputs of zero,
    /// or not finite. `None` if none is.
    pub fn blown(&self, weights: &Tensor<2>, count: usize) -> Option<Vec<bool>> {
        let Examples { labels, shares, .. } = self.examples.clone();
        let blank = host::values((self.loss.of(labels.zeros_like(), labels) * shares).sum_dim(1));
        let losses = host::values(self.value(weights.clone()));
        let sound: Vec<_> =
            losses.iter().zip(blank).map(|(&loss, blank)| loss <= 10.0 * blank).collect();
        sound.contains(&false).then(|| sound.chunks(count).map(|of| of.contains(&false)).collect())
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
    pub fn descend(&self, weights: Tensor<2>, rate: f64, steps: Steps) -> Tensor<2> {
        if !steps.guarded {
            let descent = Descent { loss: self.loss, rate, steps: steps.count, order: self.order };
            return self.network.descend(weights, &self.examples, descent);
        }
        let copies = self.examples.inputs.dims()[0] / weights.dims()[0];
        let step = |at: Tensor<2>, _| at.clone() - self.guarded_gradient(at, &[rate]) * rate;
        (0..steps.count).fold(weights.repeat_dim(0, copies), step)
    }
}

/// The share of a step to take, given the loss L and the gradient's squared norm.
///
/// For a linear model with squared errors, a step of size η changes the squared distance to any
/// perfect fit by η²·|g|² − 4·η·L. A step that would add to it gives way to the best, 2·L/|g|².
fn safe_share(loss: f64, square: f64, rate: f64) -> f64 {
    if rate * square > 4.0 * loss.max(0.0) { 2.0 * loss / (rate * square) } else { 1.0 }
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
