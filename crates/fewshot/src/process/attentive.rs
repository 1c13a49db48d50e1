//! The aggregator of the attentive neural process (Kim et al. 2019).

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::Key;
use priorwise_models::{Net, SetTransformer};
use priorwise_ops::{Tokens, attention};

use super::aggregate::Parts;
use crate::{Error, Points, black_box::perceptron};

/// Keys and queries come from the inputs alone, and values from the labelled rows.
#[derive(Module, Debug)]
pub(super) struct Attentive {
    /// One network serves both, so that a query starts out attending to inputs like its own.
    places: Net,
    values: Net,
    among_rows: Option<SetTransformer>,
    heads: usize,
}

/// The keys and the values of a batch of contexts, `[tasks, rows, width]`.
#[derive(Clone, Debug)]
pub(super) struct Attended {
    keys_and_values: [Tensor<3>; 2],
    counts: Vec<usize>,
}

impl Attentive {
    pub(super) fn new(
        parts: Parts,
        heads: usize,
        self_attention: bool,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let Parts { inputs, outputs, width, .. } = parts;
        let layer = parts.transformer(heads, 1, false)?;
        Ok(Self {
            places: perceptron(inputs, &[width; 2], width, 3.0, key.child("places"), device)?,
            values: parts.row_encoder(inputs + outputs, key.child("values"), device)?,
            among_rows: self_attention
                .then(|| SetTransformer::new(layer, key.child("rows"), device)),
            heads,
        })
    }

    pub(super) fn encode(&self, context: &Points) -> Attended {
        let rows = Tensor::cat(vec![context.inputs.clone(), context.labels.clone()], 2);
        let mut values = self.values.forward(rows);
        if let Some(layer) = &self.among_rows {
            // The rows stand twice: as the context, and as its queries.
            let tokens = Tokens { values: Tensor::cat(vec![values; 2], 1), angles: None };
            values = layer.forward(tokens, context.rows(), &context.counts);
        }
        let keys = self.places.forward(context.inputs.clone());
        Attended { keys_and_values: [keys, values], counts: context.counts.clone() }
    }

    /// Each query's mix of the values, and then its own inputs.
    pub(super) fn read(&self, memory: &Attended, queries: Tensor<3>) -> Tensor<3> {
        let (places, source) =
            (self.places.forward(queries.clone()), memory.keys_and_values.clone());
        Tensor::cat(vec![attention(places, source, self.heads, &memory.counts), queries], 2)
    }
}
