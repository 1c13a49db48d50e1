//! The parts that a neural process is assembled from, and the named assemblies.

use serde::{Deserialize, Serialize};

use super::{Axis, GridSettings};
use crate::heads::HeadSettings;

/// How the rows of a context become what the decoder sees beside a query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Aggregator {
    /// One code for all queries, from the mean of the rows' codes (Garnelo et al. 2018).
    Mean,
    /// Each query weighs the rows' codes by their inputs (Kim et al. 2019).
    Attention {
        /// They must divide the width.
        heads: usize,
        /// Whether the rows attend to each other first.
        self_attention: bool,
    },
    /// Rows and queries attend to the rows, layer after layer (Nguyen and Grover 2022).
    Transformer {
        /// They must divide the width; with `wavelengths`, into even sizes.
        heads: usize,
        /// The number of layers.
        layers: usize,
        /// The shortest and the longest, in the units of the inputs. With them the inputs are
        /// rotary positions and nothing else, so shifting all inputs alike changes no prediction.
        wavelengths: Option<[f64; 2]>,
    },
    /// Convolutions on a fixed grid over the inputs (Gordon et al. 2020). Away from its edges,
    /// shifting all inputs by whole steps changes no prediction. No gradient reaches the inputs.
    Grid(GridSettings),
    /// Bayesian linear regression in a learned basis, on rows that a network shifts and weighs,
    /// beside the mean of their codes (after Volpp et al. 2021).
    Bayesian {
        /// The number of basis functions, which are affine in the inputs or in their features.
        basis: usize,
    },
}

/// The lower bound on ln p(Q | C) that trains a latent path, for a context C and queries Q.
/// Both draw z from q(z | C ∪ Q), and take q(z | C) for its prior.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    /// E ln p(Q | z) − KL(q(z | C ∪ Q) ‖ q(z | C)) (Garnelo et al. 2018).
    Elbo,
    /// E ln mean p(Q | z)·q(z | C)/q(z | C ∪ Q), which tightens with more draws (Burda et al. 2016).
    ImportanceWeighted,
}

/// A Gaussian code z for the whole task. Each draw of it is a function.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Latent {
    /// The width of z.
    pub width: usize,
    /// What training maximises.
    pub bound: Bound,
    /// Draws for each task in training.
    pub training_samples: usize,
    /// Functions in a prediction.
    pub samples: usize,
}

impl Default for Latent {
    fn default() -> Self {
        Self { width: 32, bound: Bound::ImportanceWeighted, training_samples: 4, samples: 32 }
    }
}

/// The settings of a [`NeuralProcess`](super::NeuralProcess). The default is [`Self::tnp`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProcessSettings {
    /// Wavelengths, in the units of the inputs or of their features. The sine and the cosine of
    /// each input at each of them are further inputs, which teach fine detail far sooner.
    pub waves: Vec<f64>,
    /// The width of a row's code.
    pub width: usize,
    /// The dense layers that make that code.
    pub encoder: usize,
    /// How the codes meet a query.
    pub aggregator: Aggregator,
    /// A latent path beside the aggregator.
    pub latent: Option<Latent>,
    /// The widths of the decoder's hidden layers.
    pub decoder: Vec<usize>,
    /// By default, [`HeadSettings::for_target`].
    pub head: Option<HeadSettings>,
    /// Whether training scores the context's own rows beside the queries.
    pub scores_context: bool,
    /// The share of training tasks whose context is hidden. They teach the prior.
    pub prior_share: f64,
}

impl ProcessSettings {
    /// The conditional neural process.
    pub fn cnp() -> Self {
        Self {
            waves: Vec::new(),
            width: 64,
            encoder: 4,
            aggregator: Aggregator::Mean,
            latent: None,
            decoder: vec![64; 3],
            head: None,
            scores_context: false,
            prior_share: 0.02,
        }
    }

    /// The neural process: [`Self::cnp`] and a latent path.
    pub fn np() -> Self {
        Self { latent: Some(Latent::default()), ..Self::cnp() }
    }

    /// The attentive neural process.
    pub fn anp() -> Self {
        Self { aggregator: Aggregator::Attention { heads: 4, self_attention: true }, ..Self::np() }
    }

    /// The convolutional conditional neural process, with one of `axes` for each input.
    pub fn convcnp(axes: Vec<Axis>) -> Self {
        let aggregator = Aggregator::Grid(GridSettings::new(axes));
        Self { width: 32, encoder: 1, aggregator, decoder: vec![64], ..Self::cnp() }
    }

    /// The transformer neural process with independent queries, TNP-D.
    pub fn tnp() -> Self {
        let aggregator = Aggregator::Transformer { heads: 4, layers: 6, wavelengths: None };
        Self { aggregator, decoder: vec![128], ..Self::cnp() }
    }
}

impl Default for ProcessSettings {
    fn default() -> Self {
        Self::tnp()
    }
}
