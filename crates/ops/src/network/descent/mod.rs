//! Inner loops: gradients of a loss, and descent along them, that are themselves differentiable.

mod adapted_loss;
mod kernel;
mod loss;

use burn::{backend::DispatchTensor, tensor::Tensor};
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

    /// The objective of MAML, `[1]`: the tasks' mean loss on `query` after descent on `support`.
    /// If the network couples rows, `query` must begin with the support rows, at a share of 0.
    pub fn adapted_loss(
        &self,
        weights: Tensor<2>,
        [support, query]: [&Examples; 2],
        descent: Descent,
    ) -> Tensor<1> {
        let simple = |of: &Examples| self.fuses(&weights, of) && !of.inputs.is_tracked();
        if descent.steps == 0 || weights.dims()[0] > 1 || !simple(support) || !simple(query) {
            return self.loss(self.descend(weights, support, descent), query, descent.loss).mean();
        }
        let ([tasks, rows], [inputs, labels, shares]) = self.unpack(&weights, support);
        let ([query_tasks, query_rows], [asked, answers, worth]) = self.unpack(&weights, query);
        assert_eq!(tasks, query_tasks, "the tasks of the support and the query sets");
        let inner =
            kernel::Steps { network: self.clone(), descent, from_weights: true, tasks, rows };
        let arguments = [weights.into_dispatch(), inputs, labels, shares, asked, answers, worth];
        cpu::run(adapted_loss::AdaptedLoss { inner, query_rows }, arguments, [1])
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

    /// The tasks and rows of `examples`, and their three tensors as a kernel takes them.
    fn unpack(
        &self,
        weights: &Tensor<2>,
        examples: &Examples,
    ) -> ([usize; 2], [DispatchTensor; 3]) {
        let Examples { inputs, labels, shares } = examples.clone();
        let [tasks, rows] = self.check(weights, &inputs);
        assert_eq!(
            (labels.dims(), shares.dims()),
            ([tasks, rows, self.outputs()], [tasks, rows, 1]),
            "the shapes of the labels and the shares"
        );
        let tensors = [inputs, labels.without_autodiff(), shares.without_autodiff()];
        ([tasks, rows], tensors.map(Tensor::into_dispatch))
    }

    /// The sum of the steps, added to the weights if `from_weights`.
    fn fused(
        &self,
        mut weights: Tensor<2>,
        examples: &Examples,
        descent: Descent,
        from_weights: bool,
    ) -> Tensor<2> {
        let mut examples = examples.clone();
        if descent.order == Order::First {
            examples.inputs = examples.inputs.without_autodiff();
            weights = if from_weights { weights } else { weights.without_autodiff() };
        }
        let ([tasks, rows], [inputs, labels, shares]) = self.unpack(&weights, &examples);
        cpu::run(
            kernel::Steps { network: self.clone(), descent, from_weights, tasks, rows },
            [weights.into_dispatch(), inputs, labels, shares],
            [tasks, self.parameters()],
        )
    }
}
