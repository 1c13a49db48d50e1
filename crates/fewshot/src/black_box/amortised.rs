//! Black-box amortised variational inference: a network gives a Gaussian q(z | support) over a
//! task's code, and each draw of z is a function. The learned prior is q(z | no rows).

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, episodes::TaskShape, settings::within};
use priorwise_models::DiagonalGaussian;
use serde::{Deserialize, Serialize};

use super::{
    Architecture, Codes, FeatureNetworks,
    model::{Model, draw, hide_some},
};
use crate::{Error, Method, Points, Prediction, Queries};

/// Keeps the KL terms finite.
const LEAST_SD: f64 = 1e-3;
/// Scales every deviation down. Early in training, wide draws would drown the support set.
const LOG_SD_SHIFT: f64 = -2.0;

/// q(z | set), from a [`SetEncoder`](super::SetEncoder)'s summary of the set.
pub(crate) fn latent_from(summary: Tensor<3>) -> DiagonalGaussian<3> {
    let DiagonalGaussian { mean, log_sd } = DiagonalGaussian::from_outputs(summary, LEAST_SD);
    DiagonalGaussian { mean, log_sd: log_sd + LOG_SD_SHIFT }
}

/// What training maximises for a support set S and a query set Q, divided by the size of Q.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Objective {
    /// E ln p(Q | z) − w·KL(q(z | S) ‖ prior), with z from q(z | S). Nothing but the KL term
    /// rewards spread, so the spread depends on w.
    AgainstPrior,
    /// E ln p(Q | z) − w·KL(q(z | S ∪ Q) ‖ q(z | S)), with z from q(z | S ∪ Q) (Garnelo et al.
    /// 2018). At w = 1 it is a lower bound on ln p(Q | S), so q(z | S) must cover every function
    /// that S allows.
    #[default]
    AgainstSupport,
    /// Σ over queries of ln E p(query | z), with z from q(z | S) and no KL term: VERSA with a
    /// latent input (Gordon et al. 2019).
    Predictive,
}

/// The settings of [`AmortisedVi`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AmortisedSettings {
    /// The layers and the head.
    pub architecture: Architecture,
    /// What training maximises.
    pub objective: Objective,
    /// w, the weight of the KL term.
    pub kl_weight: f64,
    /// Draws of z for each task in training.
    pub training_samples: usize,
    /// Functions in a prediction.
    pub samples: usize,
    /// The share of training tasks whose support set is hidden. They teach the prior.
    pub prior_share: f64,
}

impl Default for AmortisedSettings {
    fn default() -> Self {
        Self {
            architecture: Architecture::default(),
            objective: Objective::default(),
            kl_weight: 1.0,
            training_samples: 1,
            samples: 32,
            prior_share: 0.02,
        }
    }
}

impl AmortisedSettings {
    /// VERSA with a latent input, which is its form for real labels.
    pub fn versa() -> Self {
        Self { objective: Objective::Predictive, training_samples: 10, ..Self::default() }
    }
}

/// A distribution over functions from one forward pass.
#[derive(Module, Debug)]
pub struct AmortisedVi {
    model: Model,
    #[module(skip)]
    settings: AmortisedSettings,
}

impl AmortisedVi {
    /// An untrained learner for tasks of `shape`.
    pub fn new(
        shape: TaskShape,
        networks: FeatureNetworks,
        settings: AmortisedSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        within("kl_weight", settings.kl_weight, 0.0..=1e6)?;
        within("training_samples", settings.training_samples, 1..=10_000)?;
        within("samples", settings.samples, 1..=10_000)?;
        within("prior_share", settings.prior_share, 0.0..=1.0)?;
        let model = Model::new(shape, networks, &settings.architecture, 2, key, device)?;
        Ok(Self { model, settings })
    }

    /// The distribution that training draws z from, and the one that its KL term is taken against.
    fn proposal_and_reference(
        &self,
        support: &Points,
        query: &Points,
    ) -> (DiagonalGaussian<3>, Option<DiagonalGaussian<3>>) {
        let encoder = &self.model.encoder;
        if self.settings.objective == Objective::AgainstSupport {
            let [of_support, of_union] =
                encoder.of_support_and_union(support, query).map(latent_from);
            return (of_union, Some(of_support));
        }
        let mean = support.mean(encoder.rows(support));
        let prior = (self.settings.objective == Objective::AgainstPrior)
            .then(|| encoder.summarise(mean.zeros_like(), &vec![0; support.tasks()]));
        (latent_from(encoder.summarise(mean, &support.counts)), prior.map(latent_from))
    }
}

impl Method for AmortisedVi {
    type Posterior = Codes;

    fn shape(&self) -> TaskShape {
        self.model.shape
    }

    fn loss(&self, support: &Points, query: &Points, key: Key) -> Tensor<1> {
        let support = hide_some(support, self.settings.prior_share, key);
        let (support, query) = self.model.embedding.of_both(&support, query);
        let (proposal, reference) = self.proposal_and_reference(&support, &query);
        let codes = draw(&proposal, self.settings.training_samples, key);
        let log_likelihood = self.model.log_likelihood(codes.unsqueeze_dim(2), &query);
        let Some(reference) = reference else {
            return query.marginal_nll(log_likelihood);
        };
        // Each of a task's queries bears an equal part of its one KL term.
        let kl = proposal.kl(&reference).sum_dim(2) * query.shares(|count| 1.0 / count as f64);
        query.mean(kl * self.settings.kl_weight - log_likelihood.mean_dim(1).transpose()).mean()
    }

    fn condition(&self, support: &Points, key: Key) -> Codes {
        self.model.condition(support, |support| {
            draw(&latent_from(self.model.encoder.forward(support)), self.settings.samples, key)
        })
    }

    fn predict(&self, posterior: &Codes, queries: &Queries, _: Key) -> Prediction {
        self.model.predict(posterior, queries)
    }
}
