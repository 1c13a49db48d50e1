//! A stack of layers over flat weights, so that tasks and particles batch alike.

mod activation;
mod builder;
mod channelwise;
mod conv;
mod dense;
mod descent;
mod kernel;
mod layer;
mod linear;
mod portable;
mod stencil;
mod sweep;
mod windows;

use std::{ops::Range, sync::Arc};

pub use activation::Activation;
pub use builder::{LayerError, Layers};
use burn::tensor::Tensor;
pub(crate) use channelwise::EPSILON;
pub use channelwise::{Channelwise, Moments};
pub use conv::Conv;
pub use dense::Dense;
pub use descent::{Descent, Examples, Loss, Order};
pub use layer::Layer;
pub(crate) use linear::Unpacked;
pub use portable::Factors;
pub use stencil::Stencil;

use crate::cpu;

/// The shape of a feed-forward network. Its flat weights are its layers', in order.
///
/// Every operation takes weights `[sets, parameters]` and inputs `[tasks, rows, inputs]`. `sets`
/// divides `tasks`, and task t uses set t % sets. They panic on other shapes and on empty axes.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    layers: Arc<[Layer]>,
    /// Where each layer starts, and then the totals.
    starts: Arc<[Start]>,
    /// How many of each task's first rows are its support set, unless all are.
    support: Option<Arc<[usize]>>,
}

/// A layer's place among the weights, and among the numbers that a pass keeps for a row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Start {
    weight: usize,
    kept: usize,
}

impl Network {
    /// Dense layers between successive `widths`, with `activation` after all but the last.
    /// [`Layers`] builds any other network.
    ///
    /// # Panics
    /// With fewer than two widths, or a width of zero.
    pub fn dense(widths: &[usize], activation: Activation) -> Self {
        let hidden = |layers: Layers, &width| layers.dense(width).activate(activation);
        let [inputs, between @ .., outputs] = widths else { panic!("{}", LayerError::NoWeights) };
        let layers = between.iter().fold(Layers::vector(*inputs), hidden).dense(*outputs);
        layers.build().unwrap_or_else(|cause| panic!("{cause}"))
    }

    fn new(layers: Vec<Layer>) -> Self {
        let mut starts = vec![Start::default()];
        for layer in &layers {
            let Start { weight, kept } = starts[starts.len() - 1];
            starts.push(Start { weight: weight + layer.parameters(), kept: kept + layer.kept() });
        }
        Self { layers: layers.into(), starts: starts.into(), support: None }
    }

    /// The layers, input first.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The width of an input.
    pub fn inputs(&self) -> usize {
        self.layers[0].inputs()
    }

    /// The width of an output.
    pub fn outputs(&self) -> usize {
        self.layers[self.layers.len() - 1].outputs()
    }

    /// The number of weights.
    pub fn parameters(&self) -> usize {
        self.starts[self.layers.len()].weight
    }

    /// Where a layer's weights lie among the network's.
    pub fn span(&self, layer: usize) -> Range<usize> {
        self.starts[layer].weight..self.starts[layer + 1].weight
    }

    /// The body, if any layer of it has weights, and the rest from the last dense or convolutional
    /// layer on. Their weights, one after the other, are the network's.
    pub fn split_last(&self) -> (Option<Self>, Self) {
        let last = self.layers.iter().rposition(|layer| layer.fans().is_some());
        match last.filter(|&last| self.starts[last].weight > 0) {
            Some(last) => (Some(self.part(0..last)), self.part(last..self.layers.len())),
            None => (None, self.clone()),
        }
    }

    fn part(&self, layers: Range<usize>) -> Self {
        Self { support: self.support.clone(), ..Self::new(self.layers[layers].to_vec()) }
    }

    /// Whether a row's output depends on the task's other rows, through [`Moments::Support`].
    pub fn couples_rows(&self) -> bool {
        self.layers.iter().any(|layer| layer.coupling().is_some())
    }

    /// The same network, for tasks whose first `counts[task]` rows alone are the support set.
    #[must_use]
    pub fn with_support(&self, counts: &[usize]) -> Self {
        Self { support: self.couples_rows().then(|| counts.into()), ..self.clone() }
    }

    /// The outputs, `[tasks, rows, outputs]`.
    pub fn forward(&self, weights: Tensor<2>, inputs: Tensor<3>) -> Tensor<3> {
        if !cpu::serves(&weights) {
            return self.portable_forward(weights, inputs);
        }
        let [tasks, rows] = self.check(&weights, &inputs);
        let weights = one_or_each(weights, tasks);
        let batch = kernel::Batch::new(self, weights.dims()[0], [tasks, rows]);
        cpu::run(
            kernel::Forward(batch),
            [weights.into_dispatch(), inputs.into_dispatch()],
            [tasks, rows, self.outputs()],
        )
    }

    /// Each task's gradient of Σ `slope`·outputs with respect to its weights, `[tasks, parameters]`.
    ///
    /// With `slope` the derivative of a loss, `[tasks, rows, outputs]`, this is the loss's gradient.
    /// It is itself differentiable in all three arguments, which gives exact meta-gradients.
    pub fn pullback(&self, weights: Tensor<2>, inputs: Tensor<3>, slope: Tensor<3>) -> Tensor<2> {
        if !cpu::serves(&weights) {
            return self.portable_pullback(weights, inputs, slope);
        }
        let [tasks, rows] = self.check(&weights, &inputs);
        assert_eq!(slope.dims(), [tasks, rows, self.outputs()], "the shape of the slope");
        let weights = for_each_task(weights, tasks).into_dispatch();
        cpu::run(
            kernel::Pullback(kernel::Batch::new(self, tasks, [tasks, rows])),
            [weights, inputs.into_dispatch(), slope.into_dispatch()],
            [tasks, self.parameters()],
        )
    }

    /// The numbers that a pass keeps for each row.
    fn kept(&self) -> usize {
        self.starts[self.layers.len()].kept
    }

    /// Roughly, the multiplications of a forward pass for one row.
    fn cost(&self) -> usize {
        self.layers.iter().map(Layer::cost).sum()
    }

    /// The support rows of a task that has `rows` in all.
    fn support_of(&self, task: usize, rows: usize) -> usize {
        self.support.as_ref().map_or(rows, |counts| counts[task])
    }

    fn check(&self, weights: &Tensor<2>, inputs: &Tensor<3>) -> [usize; 2] {
        let ([sets, parameters], [tasks, rows, width]) = (weights.dims(), inputs.dims());
        assert!(
            tasks * rows > 0 && tasks.is_multiple_of(sets),
            "{sets} sets of weights for {tasks} tasks of {rows} rows"
        );
        assert_eq!(
            (parameters, width),
            (self.parameters(), self.inputs()),
            "the widths of the weights and the input"
        );
        if let Some(counts) = &self.support {
            assert!(
                counts.len() == tasks && counts.iter().all(|&count| count <= rows),
                "support sets of {counts:?} rows in {tasks} tasks of {rows}"
            );
        }
        [tasks, rows]
    }
}

/// `[sets, parameters]` as `[tasks, parameters]`.
fn for_each_task(weights: Tensor<2>, tasks: usize) -> Tensor<2> {
    match weights.dims() {
        [sets, _] if sets == tasks => weights,
        [sets, parameters] => weights
            .unsqueeze::<3>()
            .expand([tasks / sets, sets, parameters])
            .reshape([tasks, parameters]),
    }
}

/// One set of weights for all tasks, or one for each.
fn one_or_each(weights: Tensor<2>, tasks: usize) -> Tensor<2> {
    if weights.dims()[0] == 1 { weights } else { for_each_task(weights, tasks) }
}
