//! The aggregator of the transformer neural process (Nguyen and Grover 2022).

use std::f64::consts::TAU;

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor, TensorData},
};
use priorwise_core::{Key, settings::within};
use priorwise_models::{Net, SetTransformer, host};
use priorwise_ops::{KeysAndValues, Tokens};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::aggregate::Parts;
use crate::{Error, Points};

/// A context row is the token (input, label, 1), and a query is (input, 0, 0).
#[derive(Module, Debug)]
pub(super) struct Transforming {
    tokens: Net,
    /// With it, the tokens hold no inputs.
    rotary: Option<Rotary>,
    transformer: SetTransformer,
    outputs: usize,
}

/// Turns an input into angles: its position along learned directions, in fixed wavelengths.
#[derive(Module, Debug)]
struct Rotary {
    /// `[inputs, angles]`.
    directions: Param<Tensor<2>>,
    #[module(skip)]
    frequencies: Vec<f64>,
}

impl Rotary {
    /// The wavelengths are evenly spaced on a log scale, and dealt to the heads in turn.
    fn new(
        Parts { inputs, width, .. }: Parts,
        heads: usize,
        [shortest, longest]: [f64; 2],
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        within("the shortest wavelength", shortest, 1e-9..=1e12)?;
        within("the longest wavelength", longest, shortest..=1e12)?;
        let (angles, each, mut rng) = (width / 2, width / 2 / heads, key.rng());
        let frequency = |angle: usize| {
            let rank = angle % each * heads + angle / each;
            TAU / longest * (longest / shortest).powf(rank as f64 / (angles - 1).max(1) as f64)
        };
        let direction = |_| {
            let draws: Vec<f32> = (0..inputs).map(|_| rng.sample(StandardNormal)).collect();
            let length = draws.iter().map(|draw| draw * draw).sum::<f32>().sqrt();
            draws.into_iter().map(move |draw| draw / length)
        };
        let directions =
            TensorData::new((0..angles).flat_map(direction).collect(), [angles, inputs]);
        Ok(Self {
            directions: Param::from_tensor(Tensor::from_data(directions, device).transpose()),
            frequencies: (0..angles).map(frequency).collect(),
        })
    }

    fn angles(&self, inputs: Tensor<3>) -> Tensor<3> {
        let (directions, [tasks, rows, _]) = (self.directions.val(), inputs.dims());
        let count = self.frequencies.len();
        let waves = directions * host::tensor(self.frequencies.clone(), [1, count], &inputs);
        inputs.flatten::<2>(0, 1).matmul(waves).reshape([tasks, rows, count])
    }
}

impl Transforming {
    pub(super) fn new(
        parts: Parts,
        [heads, layers]: [usize; 2],
        wavelengths: Option<[f64; 2]>,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let shape = parts.transformer(heads, layers, wavelengths.is_some())?;
        let rotary = |range| Rotary::new(parts, heads, range, key.child("rotary"), device);
        let columns = parts.outputs + 1 + if wavelengths.is_some() { 0 } else { parts.inputs };
        Ok(Self {
            tokens: parts.row_encoder(columns, key.child("tokens"), device)?,
            rotary: wavelengths.map(rotary).transpose()?,
            transformer: SetTransformer::new(shape, key.child("layers"), device),
            outputs: parts.outputs,
        })
    }

    /// `known` holds each row's label and then a 1, or zeros for a query.
    fn tokens(&self, inputs: Tensor<3>, known: Tensor<3>) -> Tokens {
        let (columns, angles) = match &self.rotary {
            Some(rotary) => (known, Some(rotary.angles(inputs))),
            None => (Tensor::cat(vec![inputs, known], 2), None),
        };
        Tokens { values: self.tokens.forward(columns), angles }
    }

    fn unknown(&self, queries: &Tensor<3>) -> Tensor<3> {
        let [tasks, rows, _] = queries.dims();
        let shape = [tasks, rows, self.outputs + 1];
        host::tensor(vec![0.0; shape.iter().product()], shape, queries)
    }

    pub(super) fn encode(&self, context: &Points) -> KeysAndValues {
        let tokens = self.tokens(context.inputs.clone(), known(context));
        self.transformer.remember(tokens, &context.counts)
    }

    pub(super) fn read(&self, memory: &KeysAndValues, queries: Tensor<3>) -> Tensor<3> {
        self.transformer.read(memory, self.tokens(queries.clone(), self.unknown(&queries)))
    }

    /// [`Self::encode`] and [`Self::read`] as one differentiable operation.
    pub(super) fn forward(&self, context: &Points, queries: Tensor<3>) -> Tensor<3> {
        let known = Tensor::cat(vec![known(context), self.unknown(&queries)], 1);
        let tokens = self.tokens(Tensor::cat(vec![context.inputs.clone(), queries], 1), known);
        self.transformer.forward(tokens, context.rows(), &context.counts)
    }
}

fn known(context: &Points) -> Tensor<3> {
    Tensor::cat(vec![context.labels.clone(), context.mask()], 2)
}
