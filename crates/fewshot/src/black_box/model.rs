//! The encoder and the decoder, put together as all black-box learners use them.

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, episodes::TaskShape, settings::within};
use priorwise_models::{DiagonalGaussian, host};
use priorwise_ops::Network;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Decoder, Embedding, FrozenEmbedding, SetEncoder};
use crate::{
    Error, Points, Prediction, Queries,
    heads::{Head, HeadSettings},
};

/// The widths of a black-box learner's ReLU layers, and its head.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Architecture {
    /// The layers on each support row. The last one is averaged over the rows.
    pub rows: Vec<usize>,
    /// Whether the number of rows goes beside that average, which alone cannot tell much
    /// evidence from little. Turn it off to use sizes that training never showed.
    pub sees_size: bool,
    /// The hidden layers from that average to the code.
    pub pooled: Vec<usize>,
    /// The width of a task's code.
    pub code: usize,
    /// The hidden layers from the code and a query to the head.
    pub decoder: Vec<usize>,
    /// Scales the first weights of the hidden layers. √2 keeps a signal's size (He et al. 2015).
    pub hidden_gain: f32,
    /// Scales the first weights of the decoder's last layer.
    pub output_gain: f32,
    /// By default, [`HeadSettings::for_target`].
    pub head: Option<HeadSettings>,
}

impl Default for Architecture {
    fn default() -> Self {
        Self {
            rows: vec![64; 3],
            sees_size: true,
            pooled: vec![64],
            code: 32,
            decoder: vec![64; 3],
            hidden_gain: 1.0,
            output_gain: 1.0,
            head: None,
        }
    }
}

/// Networks that rows pass through first, such as convolutions for images. By default, none.
#[derive(Clone, Debug, Default)]
pub struct FeatureNetworks {
    /// For the inputs of support rows and queries.
    pub inputs: Option<Network>,
    /// For the labels of support rows.
    pub labels: Option<Network>,
}

/// What a black-box learner keeps of a batch of support sets.
#[derive(Clone, Debug)]
pub struct Codes {
    /// One code for each sampled function, `[tasks, functions, code]`.
    pub codes: Tensor<3>,
    embedding: FrozenEmbedding,
}

#[derive(Module, Debug)]
pub(super) struct Model {
    pub embedding: Embedding,
    pub encoder: SetEncoder,
    decoder: Decoder,
    head: Head,
    #[module(skip)]
    pub shape: TaskShape,
}

impl Model {
    /// The encoder gives `statistics` numbers for each entry of the code.
    pub fn new(
        shape: TaskShape,
        networks: FeatureNetworks,
        architecture: &Architecture,
        statistics: usize,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let Architecture { code, head, .. } = architecture;
        within("code", *code, 1..=1 << 16)?;
        let head = head.clone().unwrap_or_else(|| HeadSettings::for_target(shape.target));
        let head = Head::new(shape.target, &head, key.child("head"), device)?;
        let embedding = Embedding::new(shape.inputs, networks.inputs, key.child("inputs"), device)?;
        let labels =
            Embedding::new(shape.target.outputs(), networks.labels, key.child("labels"), device)?;
        let (inputs, summary, outputs) =
            (embedding.width(), statistics * code, head.density().width());
        let encoder =
            SetEncoder::new(inputs, labels, architecture, summary, key.child("encoder"), device)?;
        let decoder = Decoder::new(inputs, architecture, outputs, key.child("decoder"), device)?;
        Ok(Self { embedding, encoder, decoder, head, shape })
    }

    /// ln p(label | input, code), `[tasks, functions, rows]`: 0 on padding. `codes` are
    /// `[tasks, functions, 1 or rows, code]`, and the inputs of `points` are features.
    pub fn log_likelihood(&self, codes: Tensor<4>, points: &Points) -> Tensor<3> {
        self.head.log_prob(self.decoder.forward(codes, points.inputs.clone()), points)
    }

    /// Keeps what `encode` makes of the support set's features.
    pub fn condition(&self, support: &Points, encode: impl FnOnce(&Points) -> Tensor<3>) -> Codes {
        let (embedding, features) = self.embedding.frozen(support);
        Codes { codes: encode(&features), embedding }
    }

    pub fn predict(&self, posterior: &Codes, queries: &Queries) -> Prediction {
        let features = posterior.embedding.forward(queries.inputs.clone());
        let outputs = self.decoder.forward(posterior.codes.clone().unsqueeze_dim(2), features);
        self.head.predict(outputs, &queries.counts)
    }
}

/// Reparameterised draws from `latent`, `[tasks, 1, code]`, as `[tasks, samples, code]`.
pub(crate) fn draw(latent: &DiagonalGaussian<3>, samples: usize, key: Key) -> Tensor<3> {
    let [tasks, _, code] = latent.mean.dims();
    latent.sample(host::standard_normal([tasks, samples, code], key, &latent.mean))
}

/// Takes all rows from each task with probability `share`, so that the prior is trained too.
pub(crate) fn hide_some(support: &Points, share: f64, key: Key) -> Points {
    let mut rng = key.child("hidden").rng();
    let counts = support.counts.iter().map(|&count| if rng.random_bool(share) { 0 } else { count });
    Points { counts: counts.collect(), ..support.clone() }
}
