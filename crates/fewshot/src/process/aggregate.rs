//! The deterministic path of a neural process: any aggregator behind one pair of calls.

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, SettingError, settings::within};
use priorwise_models::Net;
use priorwise_ops::{KeysAndValues, Transformer};

use super::{
    Aggregator,
    attentive::{Attended, Attentive},
    bayesian::{Bayesian, Evidence},
    grid::Grid,
    transformer::Transforming,
};
use crate::{
    Error, Points,
    black_box::{Architecture, Embedding, SetEncoder, perceptron},
};

/// The sizes that all parts of a process share.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    /// The columns of an input.
    pub(super) inputs: usize,
    /// The columns of a label, with classes one-hot.
    pub(super) outputs: usize,
    /// The width of a row's code.
    pub(super) width: usize,
    /// The dense layers that make that code.
    pub(super) depth: usize,
}

impl Parts {
    /// From rows of `columns` to their codes.
    pub(super) fn row_encoder(
        self,
        columns: usize,
        key: Key,
        device: &Device,
    ) -> Result<Net, Error> {
        Ok(perceptron(columns, &vec![self.width; self.depth - 1], self.width, 1.0, key, device)?)
    }

    /// From a context to `outputs` numbers.
    pub(super) fn set_encoder(
        self,
        outputs: usize,
        key: Key,
        device: &Device,
    ) -> Result<SetEncoder, Error> {
        let (rows, pooled) = (vec![self.width; self.depth], vec![self.width]);
        let architecture = Architecture { rows, pooled, ..Architecture::default() };
        let labels = Embedding::new(self.outputs, None, key, device)?;
        SetEncoder::new(self.inputs, labels, &architecture, outputs, key, device)
    }

    /// Refuses heads that do not divide the width or, if `rotary`, its pairs of columns.
    pub(super) fn transformer(
        self,
        heads: usize,
        layers: usize,
        rotary: bool,
    ) -> Result<Transformer, SettingError> {
        within("heads", heads, 1..=self.width)?;
        within("layers", layers, 1..=64)?;
        let unit = if rotary { 2 * heads } else { heads };
        if !self.width.is_multiple_of(unit) {
            let expected = format!("a multiple of {unit}, for {heads} heads");
            return Err(SettingError::new("width", self.width, expected));
        }
        let shape = Transformer { width: self.width, heads, hidden: 2 * self.width, layers };
        within("weights of a transformer", shape.parameters(), 1..=1 << 28).map(|()| shape)
    }
}

#[derive(Module, Debug)]
pub(super) enum Path {
    Mean(SetEncoder),
    Attention(Attentive),
    Transformer(Transforming),
    Grid(Grid),
    Bayesian(Bayesian),
}

/// What a [`Path`] of the same name keeps of a batch of contexts.
#[derive(Clone, Debug)]
pub(super) enum Memory {
    Mean(Tensor<3>),
    Attention(Attended),
    Transformer(KeysAndValues),
    Grid(Tensor<3>),
    Bayesian(Evidence),
}

/// What the decoder sees of a context.
pub(super) struct Reading {
    /// For all queries alike, `[tasks, 1, width]`.
    pub(super) shared: Option<Tensor<3>>,
    /// For each query, `[tasks, rows, width]`.
    pub(super) each: Tensor<3>,
}

impl Path {
    /// The path, and the widths of the shared part of its readings and of each query's.
    pub(super) fn new(
        parts: Parts,
        aggregator: &Aggregator,
        key: Key,
        device: &Device,
    ) -> Result<(Self, [usize; 2]), Error> {
        let Parts { inputs, width, .. } = parts;
        Ok(match *aggregator {
            Aggregator::Mean => {
                (Self::Mean(parts.set_encoder(width, key, device)?), [width, inputs])
            }
            Aggregator::Attention { heads, self_attention } => {
                let path = Attentive::new(parts, heads, self_attention, key, device)?;
                (Self::Attention(path), [0, width + inputs])
            }
            Aggregator::Transformer { heads, layers, wavelengths } => {
                let path = Transforming::new(parts, [heads, layers], wavelengths, key, device)?;
                (Self::Transformer(path), [0, width])
            }
            Aggregator::Bayesian { basis } => {
                let (path, widths) = Bayesian::new(parts, basis, key, device)?;
                (Self::Bayesian(path), widths)
            }
            Aggregator::Grid(ref settings) => {
                (Self::Grid(Grid::new(parts, settings, key, device)?), [0, width])
            }
        })
    }

    pub(super) fn encode(&self, context: &Points) -> Memory {
        match self {
            Self::Mean(path) => Memory::Mean(path.forward(context)),
            Self::Attention(path) => Memory::Attention(path.encode(context)),
            Self::Transformer(path) => Memory::Transformer(path.encode(context)),
            Self::Bayesian(path) => Memory::Bayesian(path.encode(context)),
            Self::Grid(path) => Memory::Grid(path.encode(context)),
        }
    }

    pub(super) fn read(&self, memory: &Memory, queries: Tensor<3>) -> Reading {
        let (shared, each) = match (self, memory) {
            (Self::Mean(_), Memory::Mean(code)) => (Some(code.clone()), queries),
            (Self::Attention(path), Memory::Attention(memory)) => {
                (None, path.read(memory, queries))
            }
            (Self::Transformer(path), Memory::Transformer(memory)) => {
                (None, path.read(memory, queries))
            }
            (Self::Grid(path), Memory::Grid(memory)) => (None, path.read(memory, queries)),
            (Self::Bayesian(path), Memory::Bayesian(memory)) => return path.read(memory, queries),
            _ => panic!("the context was encoded by another kind of process"),
        };
        Reading { shared, each }
    }

    /// Encodes and reads within a graph.
    pub(super) fn forward(&self, context: &Points, queries: Tensor<3>) -> Reading {
        match self {
            Self::Transformer(path) => {
                Reading { shared: None, each: path.forward(context, queries) }
            }
            _ => self.read(&self.encode(context), queries),
        }
    }
}
