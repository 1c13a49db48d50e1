//! Inner loops: gradients of a loss, and descent along them, that are themselves differentiable.

mod kernel;
mod loss;

use burn::tensor::Tensor;
pub use loss::Loss;
use serde::{Deserialize, Serialize};

use super::{Network, for_each_task};
use crate::cpu;

/// Past this many rows in a task, whole passes share them among threads and keep them in cache.
const MOST_FUSED_ROWS: usize = 512;

/// How a meta-gradient treats the gradients of an inner loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// It differentiates them, with Hessian-vector products.
    #[default]
    Exact,
    /// It takes them for constants.
    First,
}

/// The labelled rows of a batch of tasks. No gradient reaches the labels or the shares.
#[derive(Clone, Debug)]
pub struct Examples {
    /// `[tasks, rows, inputs]`.
    pub inputs: Tensor<3>,
    /// `[tasks, rows, outputs]`.
    pub labels: Tensor<3>,
    /// Each row's weight in the loss, `[tasks, rows, 1]`: 0 for padding.
    pub shares: Tensor<3>,
}

/// Gradient descent: `steps` times, θ ← θ − `rate`·∇loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Descent {
    /// What it descends.
    pub loss: Loss,
    /// The size of a step.
    pub rate: f64,
    /// The number of steps.
    pub steps: usize,
    /// How a meta-gradient passes through them.
    pub order: Order,
}

type Forward = fn(&Network, Tensor<2>, Tensor<3>) -> Tensor<3>;
type Pullback = fn(&Network, Tensor<2>, Tensor<3>, Tensor<3>) -> Tensor<2>;

const WHOLE: (Forward, Pullback) = (Network::forward, Network::pullback);
const PORTABLE: (Forward, Pullback) = (Network::portable_forward, Network::portable_pullback);

impl Network {
    /// Each task's Σ share·loss over its rows, `[tasks]`.
    pub fn loss(&self, weights: Tensor<2>, examples: &Examples, loss: Loss) -> Tensor<1> {
        let outputs = self.forward(weights, examples.inputs.clone());
        let terms = loss.of(outputs, examples.labels.clone().detach());
        (terms * examples.shares.clone().detach()).sum_dim(1).flatten(0, 2)
    }

    /// The gradient of each task's [`Network::loss`], `[tasks, parameters]`.
    pub fn gradient(
        &self,
        weights: Tensor<2>,
        examples: &Examples,
        loss: Loss,
        order: Order,
    ) -> Tensor<2> {
        if !self.fuses(&weights, examples) {
            return self.gradient_by(WHOLE, weights, examples, loss, order);
        }
        self.fused(weights, examples, Descent { loss, rate: -1.0, steps: 1, order }, false)
    }

    /// Each task's weights after descent on its [`Network::loss`], `[tasks, parameters]`.
    pub fn descend(&self, weights: Tensor<2>, examples: &Examples, descent: Descent) -> Tensor<2> {
        if descent.steps == 0 || !self.fuses(&weights, examples) {
            return self.descend_by(WHOLE, weights, examples, descent);
        }
        self.fused(weights, examples, descent, true)
    }

    /// The definition of [`Network::gradient`].
    pub fn portable_gradient(
        &self,
        weights: Tensor<2>,
        examples: &Examples,
        loss: Loss,
        order: Order,
    ) -> Tensor<2> {
        self.gradient_by(PORTABLE, weights, examples, loss, order)
    }

    /// The definition of [`Network::descend`].
    pub fn portable_descend(
        &self,
        weights: Tensor<2>,
        examples: &Examples,
        descent: Descent,
    ) -> Tensor<2> {
        self.descend_by(PORTABLE, weights, examples, descent)
    }

    fn gradient_by(
        &self,
        (forward, pullback): (Forward, Pullback),
        weights: Tensor<2>,
        examples: &Examples,
        loss: Loss,
        order: Order,
    ) -> Tensor<2> {
        let Examples { inputs, labels, shares } = examples.clone();
        let (weights, inputs) = match order {
            Order::Exact => (weights, inputs),
            Order::First => (weights.without_autodiff(), inputs.without_autodiff()),
        };
        let outputs = forward(self, weights.clone(), inputs.clone());
        let slope = loss.slope(outputs, labels.without_autodiff()) * shares.without_autodiff();
        pullback(self, weights, inputs, slope)
    }

    fn descend_by(
        &self,
        passes: (Forward, Pullback),
        weights: Tensor<2>,
        examples: &Examples,
        Descent { loss, rate, steps, order }: Descent,
    ) -> Tensor<2> {
        let [tasks, _] = self.check(&weights, &examples.inputs);
        (0..steps).fold(for_each_task(weights, tasks), |weights, _| {
            weights.clone() - self.gradient_by(passes, weights, examples, loss, order) * rate
        })
    }

    fn fuses(&self, weights: &Tensor<2>, examples: &Examples) -> bool {
        let rows = examples.inputs.dims()[1];
        cpu::serves(weights) && (rows <= MOST_FUSED_ROWS || self.couples_rows())
    }

    /// The sum of the steps, added to the weights if `from_weights`.
    fn fused(
        &self,
        weights: Tensor<2>,
        examples: &Examples,
        descent: Descent,
        from_weights: bool,
    ) -> Tensor<2> {
        let Examples { mut inputs, labels, shares } = examples.clone();
        let [tasks, rows] = self.check(&weights, &inputs);
        assert_eq!(
            (labels.dims(), shares.dims()),
            ([tasks, rows, self.outputs()], [tasks, rows, 1]),
            "the shapes of the labels and the shares"
        );
        if descent.order == Order::First {
            inputs = inputs.without_autodiff();
        }
        let constant = descent.order == Order::First && !from_weights;
        let weights = if constant { weights.without_autodiff() } else { weights };
        let [labels, shares] = [labels, shares].map(|of| of.without_autodiff().into_dispatch());
        cpu::run(
            kernel::Steps { network: self.clone(), descent, from_weights, tasks, rows },
            [weights.into_dispatch(), inputs.into_dispatch(), labels, shares],
            [tasks, self.parameters()],
        )
    }
}
