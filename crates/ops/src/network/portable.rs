//! A network in plain tensor operations: the definition of its kernels, and what a GPU runs.

use burn::tensor::Tensor;

use super::{
    Channelwise, Layer, Moments, Network, for_each_task,
    layer::{Pulled, Traced, WeightSlope},
    one_or_each,
};

/// The two sides of a dense or convolutional layer's gradient, which is inputsᵀ·slopes.
///
/// A convolution has an entry for each window of each row, and a dense layer one for each row.
#[derive(Clone, Debug)]
pub struct Factors {
    /// The layer's index.
    pub layer: usize,
    /// What the weights multiply, with a 1 appended for the bias, `[tasks, entries, fan_in + 1]`.
    pub inputs: Tensor<3>,
    /// The slopes of the values before the activation, `[tasks, entries, fan_out]`.
    pub slopes: Tensor<3>,
}

type Back = Box<dyn FnOnce(Tensor<3>) -> Pulled>;

impl Network {
    /// The definition of [`Network::forward`].
    pub fn portable_forward(&self, weights: Tensor<2>, inputs: Tensor<3>) -> Tensor<3> {
        self.trace(weights, inputs).0
    }

    /// The definition of [`Network::pullback`].
    pub fn portable_pullback(
        &self,
        weights: Tensor<2>,
        inputs: Tensor<3>,
        slope: Tensor<3>,
    ) -> Tensor<2> {
        let gradient = |part| match part {
            WeightSlope::None => None,
            WeightSlope::Whole(gradient) => Some(gradient),
            WeightSlope::Factored([inputs, slopes]) => {
                Some(inputs.transpose().matmul(slopes).flatten(1, 2))
            }
        };
        Tensor::cat(self.pull(weights, inputs, slope).filter_map(gradient).collect(), 1)
    }

    /// The factors of [`Network::pullback`] for each dense or convolutional layer, as K-FAC needs
    /// them. They are differentiable.
    pub fn factors(&self, weights: Tensor<2>, inputs: Tensor<3>, slope: Tensor<3>) -> Vec<Factors> {
        let factors = |(layer, part)| match part {
            WeightSlope::Factored([inputs, slopes]) => Some(Factors { layer, inputs, slopes }),
            _ => None,
        };
        self.pull(weights, inputs, slope).enumerate().filter_map(factors).collect()
    }

    /// A network that treats each row on its own, and weights with which it gives what this one
    /// gives beside the support rows of `inputs`. The weights are outside any graph.
    pub fn freeze(&self, weights: Tensor<2>, inputs: Tensor<3>) -> (Self, Tensor<2>) {
        let [tasks, rows] = self.check(&weights, &inputs);
        let (mut weights, mut values) = (weights.without_autodiff(), inputs.without_autodiff());
        let (mut layers, mut done) = (self.layers.to_vec(), 0);
        for index in 0..layers.len() {
            let Some(layer) = layers[index].coupling() else { continue };
            weights = for_each_task(weights, tasks);
            if index > done {
                let between = Self::new(layers[done..index].to_vec());
                let own = self.span(done).start..self.span(index).start;
                values = match own.is_empty() {
                    true => between.trace_from(None, values).0,
                    false => between.forward(weights.clone().slice_dim(1, own), values),
                };
            }
            let groups =
                layer.groups(&values, &self.supports(tasks, rows)).expect("it has moments");
            let [mean, inverse] = groups.moments(layer.by_pixel(values.clone()));
            let [scale, shift] =
                layer.scale_and_shift(weights.clone().slice_dim(1, self.span(index)));
            let scale = scale * inverse;
            let folded = Tensor::cat(vec![scale.clone(), shift - mean * scale], 3).flatten(1, 3);
            weights = weights.slice_assign([0..tasks, self.span(index)], folded);
            layers[index] =
                Layer::Channelwise(Channelwise { moments: Some(Moments::Frozen), ..layer });
            done = index;
        }
        (Self::new(layers), weights)
    }

    fn supports(&self, tasks: usize, rows: usize) -> Vec<usize> {
        (0..tasks).map(|task| self.support_of(task, rows)).collect()
    }

    /// The outputs, and each layer's way back.
    fn trace(&self, weights: Tensor<2>, inputs: Tensor<3>) -> (Tensor<3>, Vec<Back>) {
        let [tasks, _] = self.check(&weights, &inputs);
        self.trace_from(Some(one_or_each(weights, tasks)), inputs)
    }

    /// A tensor cannot be empty, so layers without any weights take `None`.
    fn trace_from(
        &self,
        weights: Option<Tensor<2>>,
        mut values: Tensor<3>,
    ) -> (Tensor<3>, Vec<Back>) {
        let [tasks, rows, _] = values.dims();
        let (support, mut backs) = (self.supports(tasks, rows), Vec::new());
        for (index, layer) in self.layers.iter().enumerate() {
            let own = weights.clone().filter(|_| layer.parameters() > 0);
            let own = own.map(|weights| weights.slice_dim(1, self.span(index)));
            let Traced { output, back } = match (layer, own) {
                (Layer::Dense(dense), Some(own)) => dense.trace(own, values),
                (Layer::Conv(conv), Some(own)) => conv.trace(own, values),
                (Layer::Channelwise(layer), own) => layer.trace(own, values, &support),
                _ => unreachable!("these layers have weights"),
            };
            backs.push(back);
            values = output;
        }
        (values, backs)
    }

    /// What `slope` gives for each layer's weights, input first.
    fn pull(
        &self,
        weights: Tensor<2>,
        inputs: Tensor<3>,
        mut slope: Tensor<3>,
    ) -> impl Iterator<Item = WeightSlope> {
        let mut parts = Vec::new();
        for back in self.trace(weights, inputs).1.into_iter().rev() {
            let Pulled { input_slope, weights } = back(slope);
            parts.push(weights);
            slope = input_slope;
        }
        parts.into_iter().rev()
    }
}
