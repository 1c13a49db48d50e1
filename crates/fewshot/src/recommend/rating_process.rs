//! A neural process for ratings: Bayesian aggregation (Volpp et al. 2021) and a neural decoder.
//!
//! ```text
//! c = the mean over the context of h(x, m, y)      w ~ N(a(c), I)      y ~ N(m(x) + φ(x)·w, σ(x)²)
//! mean = m + φ·E[w] + decoder(x, m, φ·E[w], E[w], c)        variance = σ² + Var[φ·w]
//! ```
//!
//! The decoder learns what no Gaussian can, such as the ends of the scale and a user's habits on it.
//! It has no say in the variance: if it had, information gain would pick the rows that sway the
//! decoder instead of those that tell most about w.

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, episodes::TaskShape, settings::within};
use priorwise_models::{DiagonalGaussian, Net};
use serde::{Deserialize, Serialize};

use super::check_target;
use crate::{
    Error, Method, Outputs, Points, Prediction, Queries, black_box::perceptron, ridge::Weights,
};

/// The settings of [`RatingProcess`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RatingProcessSettings {
    /// The width of φ and of w.
    pub basis: usize,
    /// The width of c, and of the hidden layers of h and of the decoder.
    pub width: usize,
    /// Whether h sees x, and so learns from which items a user chose to rate. That misleads it
    /// where someone else chose them.
    pub implicit: bool,
}

impl Default for RatingProcessSettings {
    fn default() -> Self {
        Self { basis: 32, width: 32, implicit: true }
    }
}

/// m, ln σ and φ are affine in a row's inputs, which [`Embedded`](super::Embedded) makes of its item.
#[derive(Module, Debug)]
pub struct RatingProcess {
    prior: Net,
    /// h.
    encoder: Net,
    /// a.
    centre: Net,
    decoder: Net,
    implicit: bool,
    #[module(skip)]
    shape: TaskShape,
}

/// What a [`RatingProcess`] keeps of a batch of users.
#[derive(Clone, Debug)]
pub struct Tastes {
    weights: Weights,
    /// E\[w\], c and how full the context is, `[tasks, 1, basis + width + 1]`.
    summary: Tensor<3>,
}

impl RatingProcess {
    /// An untrained process.
    pub fn new(
        shape: TaskShape,
        RatingProcessSettings { basis, width, implicit }: RatingProcessSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        check_target(shape)?;
        within("basis", basis, 1..=1024)?;
        within("width", width, 1..=4096)?;
        let net = |name, inputs, hidden: &[usize], outputs, gain| {
            perceptron(inputs, hidden, outputs, gain, key.child(name), device)
        };
        Ok(Self {
            prior: net("prior", shape.inputs, &[], 2 + basis, 0.3)?,
            encoder: net(
                "encoder",
                2 + usize::from(implicit) * shape.inputs,
                &[width],
                width,
                0.2,
            )?,
            centre: net("centre", width, &[], basis, 0.05)?,
            decoder: net("decoder", shape.inputs + 2 + basis + width + 1, &[width], 1, 0.1)?,
            implicit,
            shape,
        })
    }

    /// m, ln σ and φ.
    fn prior_at(&self, inputs: Tensor<3>) -> [Tensor<3>; 3] {
        let all = self.prior.forward(inputs);
        let parts = [(0, 1), (1, 1), (2, all.dims()[2] - 2)];
        parts.map(|(first, columns)| all.clone().narrow(2, first, columns))
    }

    fn encode(&self, context: &Points) -> Tastes {
        let [expected, log_noise, basis] = self.prior_at(context.inputs.clone());
        let mut seen = vec![expected.clone(), context.labels.clone()];
        seen.extend(self.implicit.then(|| context.inputs.clone()));
        let (code, fullness) = context.fading_mean(self.encoder.forward(Tensor::cat(seen, 2)));
        let centre = self.centre.forward(code.clone()).transpose();

        let precisions = (log_noise * -2.0).exp() * context.mask();
        let weights = Weights::around(centre, basis, context.labels.clone() - expected, precisions);
        let summary = Tensor::cat(vec![weights.mean.clone().transpose(), code, fullness], 2);
        Tastes { weights, summary }
    }

    fn decode(&self, Tastes { weights, summary }: &Tastes, queries: Tensor<3>) -> Outputs {
        let [expected, log_noise, basis] = self.prior_at(queries.clone());
        let (shift, doubt) = weights.at(basis);
        let ([tasks, rows, _], linear) = (queries.dims(), expected.clone() + shift);
        let summary = summary.clone().expand([tasks, rows, summary.dims()[2]]);
        let seen = Tensor::cat(vec![queries, expected, linear.clone(), summary], 2);
        let mean = linear + self.decoder.forward(seen);
        let log_sd = ((log_noise * 2.0).exp() + doubt).log() * 0.5;
        let [mean, log_sd] = [mean, log_sd].map(|part| part.unsqueeze_dim(1));
        Outputs::Gaussian(DiagonalGaussian { mean, log_sd })
    }
}

impl Method for RatingProcess {
    type Posterior = Tastes;

    fn shape(&self) -> TaskShape {
        self.shape
    }

    fn loss(&self, support: &Points, query: &Points, _: Key) -> Tensor<1> {
        self.decode(&self.encode(support), query.inputs.clone()).nll(query)
    }

    fn condition(&self, support: &Points, _: Key) -> Tastes {
        self.encode(support)
    }

    fn predict(&self, tastes: &Tastes, queries: &Queries, _: Key) -> Prediction {
        self.decode(tastes, queries.inputs.clone()).predict(&queries.counts)
    }
}
