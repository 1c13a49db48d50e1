//! Neural processes: a context is encoded once, and a decoder reads it beside each query.
//!
//! | [`ProcessSettings`] | [`Aggregator`] | [`Latent`] |
//! |---|---|---|
//! | `cnp` | the mean of the rows | |
//! | `np` | the mean of the rows | yes |
//! | `anp` | attention | yes |
//! | `convcnp` | convolutions on a grid | |
//! | `tnp` | a transformer | |
//!
//! Any aggregator goes with or without a latent path, and with any [`Head`].

mod aggregate;
mod attentive;
mod bayesian;
mod grid;
mod latent;
mod settings;
mod transformer;
mod waves;

use aggregate::{Memory, Parts, Path, Reading};
use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
pub use grid::{Axis, GridSettings};
use latent::LatentPath;
use priorwise_core::{Key, SettingError, episodes::TaskShape, fewshot::Ragged, settings::within};
use priorwise_models::host;
use priorwise_ops::Network;
pub use settings::{Aggregator, Bound, Latent, ProcessSettings};
use waves::with_waves;

use crate::{
    Error, Method, Points, Prediction, Queries,
    black_box::{Architecture, Decoder, Embedding, FrozenEmbedding, hide_some},
    heads::{Head, HeadSettings},
};

/// The most rows, counted over tasks and functions, that are decoded at once.
const DECODED_ROWS: usize = 1 << 14;
/// The most pairs of a query and a context row among them. A GPU holds a score for each pair.
const DECODED_PAIRS: usize = 1 << 22;

/// A learned stochastic process, for inputs and labels of any width.
#[derive(Module, Debug)]
pub struct NeuralProcess {
    embedding: Embedding,
    path: Path,
    latent: Option<LatentPath>,
    decoder: Decoder,
    head: Head,
    scores_context: bool,
    prior_share: f64,
    #[module(skip)]
    waves: Vec<f64>,
    #[module(skip)]
    shape: TaskShape,
}

/// What a [`NeuralProcess`] keeps of a batch of contexts.
#[derive(Clone, Debug)]
pub struct Encoded {
    embedding: FrozenEmbedding,
    memory: Memory,
    /// One for each sampled function, `[tasks, functions, width]`.
    codes: Option<Tensor<3>>,
    context_rows: usize,
}

impl NeuralProcess {
    /// An untrained process for tasks of `shape`. All inputs pass through `inputs` first, if given.
    pub fn new(
        shape: TaskShape,
        inputs: Option<Network>,
        settings: ProcessSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let ProcessSettings { width, encoder, decoder, scores_context, prior_share, .. } = settings;
        within("width", width, 1..=1 << 12)?;
        within("encoder", encoder, 1..=64)?;
        within("prior_share", prior_share, 0.0..=1.0)?;
        if let (Aggregator::Grid(_), Some(_)) = (&settings.aggregator, &inputs) {
            let expected = "none for a grid, which lies in the inputs' own space";
            return Err(SettingError::new("inputs", "a network", expected).into());
        }
        let waves = settings.waves;
        waves::check(&waves, &settings.aggregator)?;
        let head = settings.head.unwrap_or_else(|| HeadSettings::for_target(shape.target));
        let head = Head::new(shape.target, &head, key.child("head"), device)?;
        let embedding = Embedding::new(shape.inputs, inputs, key.child("inputs"), device)?;
        let outputs = shape.target.outputs();
        let inputs = embedding.width() * (1 + 2 * waves.len());
        let parts = Parts { inputs, outputs, width, depth: encoder };
        let (path, [shared, each]) =
            Path::new(parts, &settings.aggregator, key.child("path"), device)?;
        let latent = |latent| LatentPath::new(parts, latent, key.child("latent"), device);
        let latent = settings.latent.map(latent).transpose()?;
        let code = shared + latent.as_ref().map_or(0, LatentPath::width);
        let layers = Architecture { code, decoder, ..Architecture::default() };
        let decoder =
            Decoder::new(each, &layers, head.density().width(), key.child("decoder"), device)?;
        Ok(Self {
            embedding,
            path,
            latent,
            decoder,
            head,
            scores_context,
            prior_share,
            waves,
            shape,
        })
    }

    fn with_waves(&self, rows: Points) -> Points {
        rows.with_inputs(with_waves(rows.inputs.clone(), &self.waves))
    }

    /// What the head takes, `[tasks, functions, rows, width]`.
    fn decode(&self, Reading { shared, each }: Reading, codes: Option<Tensor<3>>) -> Tensor<4> {
        let codes = match (shared, codes) {
            (Some(shared), Some(codes)) => {
                Some(Tensor::cat(vec![shared.repeat_dim(1, codes.dims()[1]), codes], 2))
            }
            (shared, codes) => shared.or(codes),
        };
        match codes {
            Some(codes) => self.decoder.forward_shared(codes, each),
            None => self.decoder.forward_alone(each),
        }
    }
}

impl Method for NeuralProcess {
    type Posterior = Encoded;

    fn shape(&self) -> TaskShape {
        self.shape
    }

    fn admit(&self, inputs: &Ragged) -> Result<(), Error> {
        if let Path::Grid(grid) = &self.path { grid.admit(inputs) } else { Ok(()) }
    }

    /// Minus the log-likelihood of the scored rows, or its bound, for each such row.
    fn loss(&self, support: &Points, query: &Points, key: Key) -> Tensor<1> {
        let (context, query) =
            self.embedding.of_both(&hide_some(support, self.prior_share, key), query);
        let [context, query] = [context, query].map(|rows| self.with_waves(rows));
        let scored = if self.scores_context { vec![&query, &context] } else { vec![&query] };
        let inputs = Tensor::cat(scored.iter().map(|rows| rows.inputs.clone()).collect(), 1);
        let proposal = self.latent.as_ref().map(|latent| latent.propose(&context, &query, key));
        let codes = proposal.as_ref().map(|proposal| proposal.codes.clone());
        let outputs = self.decode(self.path.forward(&context, inputs), codes);

        let outputs = outputs.split_with_sizes(scored.iter().map(|rows| rows.rows()).collect(), 2);
        let terms = outputs.into_iter().zip(&scored).map(|(of, rows)| self.head.log_prob(of, rows));
        let log_likelihood = Tensor::cat(terms.collect(), 2).sum_dim(2);
        let bound = match proposal {
            Some(proposal) => proposal.bound(log_likelihood),
            None => log_likelihood,
        };
        let rows = |task: usize| scored.iter().map(|rows| rows.counts[task]).sum::<usize>().max(1);
        let shares = (0..query.tasks()).map(|task| -1.0 / rows(task) as f64).collect();
        (host::tensor(shares, [query.tasks(), 1, 1], &bound) * bound).mean()
    }

    fn condition(&self, support: &Points, key: Key) -> Encoded {
        let (embedding, context) = self.embedding.frozen(support);
        let context = self.with_waves(context);
        let codes = self.latent.as_ref().map(|latent| latent.sample(&context, key));
        Encoded {
            embedding,
            memory: self.path.encode(&context),
            codes,
            context_rows: context.rows(),
        }
    }

    fn predict(&self, encoded: &Encoded, queries: &Queries, _: Key) -> Prediction {
        let functions = encoded.codes.as_ref().map_or(1, |codes| codes.dims()[1]);
        let rows = (DECODED_ROWS / functions).min(DECODED_PAIRS / encoded.context_rows);
        let rows = rows.div_ceil(queries.counts.len()).max(1);
        let decode = |inputs| {
            let inputs = with_waves(encoded.embedding.forward(inputs), &self.waves);
            self.decode(self.path.read(&encoded.memory, inputs), encoded.codes.clone())
        };
        let parts = queries.inputs.clone().split(rows, 1).into_iter().map(decode);
        self.head.predict(Tensor::cat(parts.collect(), 2), &queries.counts)
    }
}
