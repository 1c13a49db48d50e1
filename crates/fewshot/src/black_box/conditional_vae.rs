//! A conditional variational autoencoder (Kingma et al. 2014) as a few-shot learner: the baseline
//! of VERSA's view reconstruction (Gordon et al. 2019).

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, episodes::TaskShape, settings::within};
use priorwise_models::{DiagonalGaussian, host};
use serde::{Deserialize, Serialize};

use super::{
    Architecture, Codes, FeatureNetworks,
    model::{Model, draw},
};
use crate::{Error, Method, Points, Prediction, Queries};

/// The settings of [`ConditionalVae`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConditionalVaeSettings {
    /// The layers and the head.
    pub architecture: Architecture,
    /// The weight of the KL term. More of it keeps the input out of the code, and blurs the label.
    pub kl_weight: f64,
    /// Functions in a prediction.
    pub samples: usize,
}

impl Default for ConditionalVaeSettings {
    fn default() -> Self {
        Self { architecture: Architecture::default(), kl_weight: 1.0, samples: 32 }
    }
}

/// Learns q(z | input, label) and p(label | input, z) from single rows, under the prior N(0, I).
///
/// It is never told which rows share a task. To predict, it assumes that they share their z.
#[derive(Module, Debug)]
pub struct ConditionalVae {
    model: Model,
    #[module(skip)]
    settings: ConditionalVaeSettings,
}

/// What rows say of z, as a Gaussian factor exp(shift·z − precision·z²/2). Factors of rows that
/// share their z multiply, so these add.
struct Evidence {
    precision: Tensor<3>,
    shift: Tensor<3>,
}

impl Evidence {
    /// Halves the last axis into the factor's centre and its log precision. The precision starts
    /// high, as wide draws early in training would drown the row.
    fn from_outputs(outputs: Tensor<3>) -> Self {
        let half = outputs.dims()[2] / 2;
        let precision = (outputs.clone().narrow(2, half, half) + 4.0).clamp_max(20.0).exp();
        Self { shift: outputs.narrow(2, 0, half) * precision.clone(), precision }
    }

    /// The factor times N(0, I), normalised.
    fn posterior(self) -> DiagonalGaussian<3> {
        let precision = self.precision + 1.0;
        DiagonalGaussian { mean: self.shift / precision.clone(), log_sd: precision.log() * -0.5 }
    }
}

impl ConditionalVae {
    /// An untrained learner for tasks of `shape`.
    pub fn new(
        shape: TaskShape,
        networks: FeatureNetworks,
        settings: ConditionalVaeSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        within("kl_weight", settings.kl_weight, 0.0..=1e6)?;
        within("samples", settings.samples, 1..=10_000)?;
        let model = Model::new(shape, networks, &settings.architecture, 2, key, device)?;
        Ok(Self { model, settings })
    }

    /// Each row's evidence, from the encoder's code of that row alone.
    fn evidence(&self, rows: Tensor<3>) -> Evidence {
        let sizes = vec![1; rows.dims()[0]];
        Evidence::from_outputs(self.model.encoder.summarise(rows, &sizes))
    }

    /// w·KL(q ‖ N(0, I)) − ln p(label | input, z) for one z a row, summed: `[tasks, 1, 1]`.
    fn negative_bound(&self, rows: Tensor<3>, points: &Points, key: Key) -> Tensor<3> {
        let latent = self.evidence(rows).posterior();
        let codes = latent.sample(host::standard_normal(latent.mean.dims(), key, &latent.mean));
        let log_likelihood = self.model.log_likelihood(codes.unsqueeze_dim(1), points).transpose();
        let zero = host::tensor(vec![0.0], [1; 3], &latent.mean);
        let kl = latent.kl(&DiagonalGaussian { mean: zero.clone(), log_sd: zero }).sum_dim(2);
        (kl * points.mask() * self.settings.kl_weight - log_likelihood).sum_dim(1)
    }
}

impl Method for ConditionalVae {
    type Posterior = Codes;

    fn shape(&self) -> TaskShape {
        self.model.shape
    }

    /// The mean over all rows, of support and query sets alike.
    fn loss(&self, support: &Points, query: &Points, key: Key) -> Tensor<1> {
        let (support, query) = self.model.embedding.of_both(support, query);
        let (of_support, of_query) = self.model.encoder.rows_of_both(&support, &query);
        let total = self.negative_bound(of_support, &support, key.child("support"))
            + self.negative_bound(of_query, &query, key.child("query"));
        total.sum() / support.counts.iter().chain(&query.counts).sum::<usize>().max(1) as f64
    }

    fn condition(&self, support: &Points, key: Key) -> Codes {
        self.model.condition(support, |support| {
            let Evidence { precision, shift } = self.evidence(self.model.encoder.rows(support));
            let [precision, shift] = [precision, shift].map(|of| (of * support.mask()).sum_dim(1));
            draw(&Evidence { precision, shift }.posterior(), self.settings.samples, key)
        })
    }

    fn predict(&self, posterior: &Codes, queries: &Queries, _: Key) -> Prediction {
        self.model.predict(posterior, queries)
    }
}
