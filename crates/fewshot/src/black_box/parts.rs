//! The networks that black-box learners are made of.

use std::iter;

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, SettingError, settings::within};
use priorwise_models::{Net, host, parameters};
use priorwise_ops::{Activation, Layer, Network};

use super::Architecture;
use crate::{
    Error, Points,
    features::{self, Frozen},
};

/// ReLU layers of the `hidden` widths, and then a linear one.
pub(crate) fn perceptron(
    inputs: usize,
    hidden: &[usize],
    outputs: usize,
    output_gain: f32,
    key: Key,
    device: &Device,
) -> Result<Net, SettingError> {
    within("hidden layers", hidden.len(), 0..=64)?;
    let widths = [&[inputs], hidden, &[outputs]].concat();
    widths.iter().try_for_each(|&width| within("layer width", width, 1..=1 << 22))?;
    let weights: u64 = widths.windows(2).map(|pair| pair[0] as u64 * pair[1] as u64).sum();
    within("weights of a network", weights, 1..=1 << 28)?;
    Ok(Net::dense(&widths, Activation::Relu, output_gain, key, device))
}

impl Architecture {
    /// A [`perceptron`] whose hidden layers start at this architecture's gain.
    fn net(
        &self,
        inputs: usize,
        hidden: &[usize],
        outputs: usize,
        output_gain: f32,
        key: Key,
        device: &Device,
    ) -> Result<Net, SettingError> {
        within("hidden_gain", self.hidden_gain, 1e-3..=1e3)?;
        within("output_gain", output_gain, 0.0..=1e3)?;
        let net = perceptron(inputs, hidden, outputs, output_gain / self.hidden_gain, key, device)?;
        Ok(parameters::map(&net, |weights| Some(weights.values * self.hidden_gain)))
    }
}

/// An optional feature network that normalises by the support set alone. Without one, rows pass
/// through as they are.
#[derive(Module, Debug)]
pub struct Embedding {
    net: Option<Net>,
    width: usize,
}

/// An [`Embedding`] with the moments of one batch of support sets.
#[derive(Clone, Debug)]
pub struct FrozenEmbedding(Option<Frozen>);

impl Embedding {
    /// Refuses a network that does not take rows of `columns`.
    pub fn new(
        columns: usize,
        network: Option<Network>,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        within("columns", columns, 1..=1 << 22)?;
        let Some(network) = network else { return Ok(Self { net: None, width: columns }) };
        if network.inputs() != columns {
            let expected = format!("{columns}, the width of the rows");
            return Err(SettingError::new("network inputs", network.inputs(), expected).into());
        }
        Ok(Self { width: network.outputs(), net: Some(Net::new(network, 1.0, key, device)) })
    }

    /// The width of a row's features.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The support set with features for inputs.
    pub fn of_support(&self, support: &Points) -> Points {
        let Some(net) = &self.net else { return support.clone() };
        let network = net.network().with_support(&support.counts);
        support.with_inputs(network.forward(net.weights(), support.inputs.clone()))
    }

    /// Both sets with features for inputs, in training: gradients reach the moments.
    pub fn of_both(&self, support: &Points, query: &Points) -> (Points, Points) {
        let Some(net) = &self.net else { return (support.clone(), query.clone()) };
        let (of_support, of_query) =
            features::of_both(net.network(), net.weights(), support, query.inputs.clone());
        (support.with_inputs(of_support), query.with_inputs(of_query))
    }

    /// Takes the moments of `support`, outside any graph, and gives it features for inputs.
    pub fn frozen(&self, support: &Points) -> (FrozenEmbedding, Points) {
        let freeze = |net: &Net| Frozen::new(net.network(), net.weights(), support);
        let frozen = FrozenEmbedding(self.net.as_ref().map(freeze));
        let features = support.with_inputs(frozen.forward(support.inputs.clone()));
        (frozen, features)
    }
}

impl FrozenEmbedding {
    /// `[tasks, rows, columns]` to `[tasks, rows, width]`, each row on its own.
    pub fn forward(&self, inputs: Tensor<3>) -> Tensor<3> {
        match &self.0 {
            Some(frozen) => frozen.forward(inputs),
            None => inputs,
        }
    }
}

/// ρ(mean of φ(input, label), size): a function of a set, whatever its order (Zaheer et al. 2017).
#[derive(Module, Debug)]
pub struct SetEncoder {
    labels: Embedding,
    /// φ.
    rows: Net,
    /// ρ.
    pooled: Net,
    sees_size: bool,
}

impl SetEncoder {
    /// For rows whose inputs have the width `inputs`. `architecture` gives the layers of φ and ρ.
    pub fn new(
        inputs: usize,
        labels: Embedding,
        architecture: &Architecture,
        outputs: usize,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let (rows, pooled) = (&architecture.rows, &architecture.pooled);
        let sees_size = architecture.sees_size;
        let empty = || SettingError::new("rows", "empty", "at least one layer's width");
        let (&width, hidden) = rows.split_last().ok_or_else(empty)?;
        let summary = width.saturating_add(sees_size.into());
        Ok(Self {
            sees_size,
            rows: architecture.net(
                inputs + labels.width(),
                hidden,
                width,
                1.0,
                key.child("rows"),
                device,
            )?,
            pooled: architecture.net(summary, pooled, outputs, 1.0, key.child("pooled"), device)?,
            labels,
        })
    }

    /// Each task's summary, `[tasks, 1, outputs]`. The mean of no rows is zero.
    pub fn forward(&self, support: &Points) -> Tensor<3> {
        self.summarise(support.mean(self.rows(support)), &support.counts)
    }

    /// φ of each support row, `[tasks, rows, width]`.
    pub fn rows(&self, support: &Points) -> Tensor<3> {
        let labels = self.labels.of_support(&support.with_inputs(support.labels.clone()));
        self.row_codes(support, labels.inputs)
    }

    /// φ of each support row and of each query row, `[tasks, rows, width]`.
    pub fn rows_of_both(&self, support: &Points, query: &Points) -> (Tensor<3>, Tensor<3>) {
        let labels = |points: &Points| points.with_inputs(points.labels.clone());
        let (of_support, of_query) = self.labels.of_both(&labels(support), &labels(query));
        (self.row_codes(support, of_support.inputs), self.row_codes(query, of_query.inputs))
    }

    /// The summaries of the support set, and of it and the queries together.
    pub fn of_support_and_union(&self, support: &Points, query: &Points) -> [Tensor<3>; 2] {
        let (of_support, of_query) = self.rows_of_both(support, query);
        let (of_support, of_query) = (support.mean(of_support), query.mean(of_query));
        let sizes: Vec<_> = support.counts.iter().zip(&query.counts).map(|(a, b)| a + b).collect();
        let share =
            query.counts.iter().zip(&sizes).map(|(&rows, &all)| rows as f64 / all.max(1) as f64);
        let share = host::tensor(share.collect(), [query.tasks(), 1, 1], &of_query);
        let of_union = of_support.clone() + (of_query - of_support.clone()) * share;
        let of_union = self.summarise(of_union, &sizes);
        [self.summarise(of_support, &support.counts), of_union]
    }

    /// ρ of each of `means`, `[tasks, sets, width]`. The sets of task t have `sizes[t]` rows.
    pub fn summarise(&self, means: Tensor<3>, sizes: &[usize]) -> Tensor<3> {
        if !self.sees_size {
            return self.pooled.forward(means);
        }
        // Bounded, and shrinks as a posterior's deviation does.
        let sizes = sizes.iter().map(|&size| (1.0 + size as f64).powf(-0.5)).collect();
        let [tasks, sets, _] = means.dims();
        let sizes = host::tensor(sizes, [tasks, 1, 1], &means).expand([tasks, sets, 1]);
        self.pooled.forward(Tensor::cat(vec![means, sizes], 2))
    }

    fn row_codes(&self, points: &Points, labels: Tensor<3>) -> Tensor<3> {
        self.rows.forward(Tensor::cat(vec![points.inputs.clone(), labels], 2))
    }
}

/// A network on a task's code and a query, side by side.
#[derive(Module, Debug)]
pub struct Decoder {
    net: Net,
}

impl Decoder {
    /// For queries of width `inputs`. `architecture` gives the width of a code, and the layers.
    pub fn new(
        inputs: usize,
        architecture: &Architecture,
        outputs: usize,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let Architecture { code, decoder, output_gain, .. } = architecture;
        let inputs = code.saturating_add(inputs);
        Ok(Self { net: architecture.net(inputs, decoder, outputs, *output_gain, key, device)? })
    }

    /// `codes`, `[tasks, functions, 1 or rows, code]`, and `queries`, `[tasks, rows, inputs]`, to
    /// `[tasks, functions, rows, outputs]`.
    pub fn forward(&self, codes: Tensor<4>, queries: Tensor<3>) -> Tensor<4> {
        let ([tasks, functions, _, code], [_, rows, inputs]) = (codes.dims(), queries.dims());
        let pairs = vec![
            codes.expand([tasks, functions, rows, code]),
            queries.unsqueeze_dim::<4>(1).expand([tasks, functions, rows, inputs]),
        ];
        let outputs = self.net.forward(Tensor::cat(pairs, 3).flatten(1, 2));
        outputs.reshape([tasks, functions, rows, self.net.network().outputs()])
    }

    /// [`Decoder::forward`] for `codes` that all rows share, `[tasks, functions, code]`. Beside many
    /// rows, a code enters once, as a shift of the first layer's bias.
    pub fn forward_shared(&self, codes: Tensor<3>, queries: Tensor<3>) -> Tensor<4> {
        let ([tasks, functions, code], [_, rows, inputs]) = (codes.dims(), queries.dims());
        let network = self.net.network();
        if rows * code < network.parameters() {
            return self.forward(codes.unsqueeze_dim(2), queries);
        }
        let widths: Vec<_> =
            iter::once(inputs).chain(network.layers().iter().map(Layer::outputs)).collect();
        let (rest, sets, first) =
            (Network::dense(&widths, Activation::Relu), tasks * functions, widths[1]);
        let sizes =
            vec![code * first, inputs * first, first, rest.parameters() - (inputs + 1) * first];
        let mut parts = self.net.weights().split_with_sizes(sizes, 1);
        let shift = codes.flatten::<2>(0, 1).matmul(parts.remove(0).reshape([code, first]));
        parts[1] = parts[1].clone() + shift;
        let each = |part: Tensor<2>| part.clone().expand([sets, part.dims()[1]]);
        let weights = Tensor::cat(parts.into_iter().map(each).collect(), 1);
        let outputs = rest.forward(weights, host::repeat_each(queries, functions));
        outputs.reshape([tasks, functions, rows, rest.outputs()])
    }

    /// For a decoder whose code has no width: `[tasks, rows, inputs]` to `[tasks, 1, rows, outputs]`.
    pub fn forward_alone(&self, queries: Tensor<3>) -> Tensor<4> {
        self.net.forward(queries).unsqueeze_dim(1)
    }
}
