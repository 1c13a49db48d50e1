//! A stack of layers over flat weights, so that tasks and particles batch alike.

mod dense;
mod kernel;
mod sweep;

use std::{ops::Range, sync::Arc};

use burn::tensor::Tensor;
use dense::Unpacked;
pub use dense::{Activation, Dense};

use crate::cpu;

/// The shape of a feed-forward network. Its flat weights are its layers', in order.
///
/// Every operation takes weights `[sets, parameters]` and inputs `[tasks, rows, inputs]`. There is
/// one set of weights for each task, or one for all. They panic on other shapes and on empty axes.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    layers: Arc<[Dense]>,
}

impl Network {
    /// Dense layers between successive `widths`, with `activation` after all but the last.
    ///
    /// # Panics
    /// With fewer than two widths, or a width of zero.
    pub fn dense(widths: &[usize], activation: Activation) -> Self {
        let layer = |(index, pair): (usize, &[usize])| {
            let activation =
                if index + 2 == widths.len() { Activation::Identity } else { activation };
            Dense { inputs: pair[0], outputs: pair[1], activation }
        };
        Self::new(widths.windows(2).enumerate().map(layer).collect())
    }

    /// The given layers, in order.
    ///
    /// # Panics
    /// If there are none, one is empty, or their widths do not meet.
    pub fn new(layers: Vec<Dense>) -> Self {
        let chained = layers.windows(2).all(|pair| pair[0].outputs == pair[1].inputs);
        let filled =
            !layers.is_empty() && layers.iter().all(|layer| layer.inputs * layer.outputs > 0);
        assert!(chained && filled, "these layers make no network: {layers:?}");
        Self { layers: layers.into() }
    }

    /// The layers, input first.
    pub fn layers(&self) -> &[Dense] {
        &self.layers
    }

    /// The width of an input.
    pub fn inputs(&self) -> usize {
        self.layers[0].inputs
    }

    /// The width of an output.
    pub fn outputs(&self) -> usize {
        self.layers[self.layers.len() - 1].outputs
    }

    /// The number of weights.
    pub fn parameters(&self) -> usize {
        self.layers.iter().map(Dense::parameters).sum()
    }

    /// The outputs, `[tasks, rows, outputs]`.
    pub fn forward(&self, weights: Tensor<2>, inputs: Tensor<3>) -> Tensor<3> {
        if !cpu::serves(&weights) {
            return self.portable_forward(weights, inputs);
        }
        let [tasks, rows] = self.check(&weights, &inputs);
        let batch = kernel::Batch::new(self, weights.dims()[0], tasks * rows);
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
        let shape = [tasks, self.parameters()];
        let tensors =
            [weights.expand(shape).into_dispatch(), inputs.into_dispatch(), slope.into_dispatch()];
        cpu::run(kernel::Pullback(kernel::Batch::new(self, tasks, tasks * rows)), tensors, shape)
    }

    /// [`Network::forward`] in plain tensor operations: its definition, and what a GPU runs.
    pub fn portable_forward(&self, weights: Tensor<2>, inputs: Tensor<3>) -> Tensor<3> {
        self.portable_values(&weights, inputs).1.swap_remove(self.layers.len())
    }

    /// [`Network::pullback`] in plain tensor operations: its definition, and what a GPU runs.
    pub fn portable_pullback(
        &self,
        weights: Tensor<2>,
        inputs: Tensor<3>,
        mut slope: Tensor<3>,
    ) -> Tensor<2> {
        let (unpacked, values) = self.portable_values(&weights, inputs);
        let mut parts = Vec::new();
        for (index, (layer, weights)) in self.layers.iter().zip(unpacked).enumerate().rev() {
            slope = layer.activation.chain(slope, values[index + 1].clone());
            parts.push(slope.clone().sum_dim(1));
            parts.push(values[index].clone().transpose().matmul(slope.clone()));
            slope = slope.matmul(weights.matrix.transpose());
        }
        Tensor::cat(parts.into_iter().rev().map(|part| part.flatten(1, 2)).collect(), 1)
    }

    /// Each layer's weights, and the input followed by each layer's output.
    fn portable_values(
        &self,
        weights: &Tensor<2>,
        inputs: Tensor<3>,
    ) -> (Vec<Unpacked>, Vec<Tensor<3>>) {
        self.check(weights, &inputs);
        let (mut unpacked, mut values) = (Vec::new(), vec![inputs]);
        for (index, layer) in self.layers.iter().enumerate() {
            unpacked.push(layer.unpack(weights, self.span(index).start));
            values.push(layer.activation.apply(unpacked[index].apply(values[index].clone())));
        }
        (unpacked, values)
    }

    /// Where a layer's weights lie among the network's.
    fn span(&self, layer: usize) -> Range<usize> {
        let start = self.layers[..layer].iter().map(Dense::parameters).sum();
        start..start + self.layers[layer].parameters()
    }

    fn check(&self, weights: &Tensor<2>, inputs: &Tensor<3>) -> [usize; 2] {
        let ([sets, parameters], [tasks, rows, width]) = (weights.dims(), inputs.dims());
        assert!(
            tasks * rows > 0 && (sets == 1 || sets == tasks),
            "{sets} sets of weights for {tasks} tasks of {rows} rows"
        );
        assert_eq!(
            (parameters, width),
            (self.parameters(), self.inputs()),
            "the widths of the weights and the input"
        );
        [tasks, rows]
    }
}
