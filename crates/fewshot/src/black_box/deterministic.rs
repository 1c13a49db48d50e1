//! A network that outputs the distribution of each label, trained by maximum likelihood. With a
//! Gaussian head it is a conditional neural process (Garnelo et al. 2018).

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, episodes::TaskShape, settings::within};
use serde::{Deserialize, Serialize};

use super::{
    Architecture, Codes, FeatureNetworks,
    model::{Model, hide_some},
};
use crate::{Error, Method, Points, Prediction, Queries};

/// The settings of [`BlackBox`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BlackBoxSettings {
    /// The layers and the head.
    pub architecture: Architecture,
    /// The share of training tasks whose support set is hidden. They teach what to predict from
    /// an empty one.
    pub prior_share: f64,
}

impl Default for BlackBoxSettings {
    fn default() -> Self {
        Self { architecture: Architecture::default(), prior_share: 0.02 }
    }
}

/// One function for each support set. Its uncertainty is all in the head, so it says nothing of
/// how the labels of two queries go together.
#[derive(Module, Debug)]
pub struct BlackBox {
    model: Model,
    prior_share: f64,
}

impl BlackBox {
    /// An untrained learner for tasks of `shape`.
    pub fn new(
        shape: TaskShape,
        networks: FeatureNetworks,
        settings: BlackBoxSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        within("prior_share", settings.prior_share, 0.0..=1.0)?;
        let model = Model::new(shape, networks, &settings.architecture, 1, key, device)?;
        Ok(Self { model, prior_share: settings.prior_share })
    }
}

impl Method for BlackBox {
    type Posterior = Codes;

    fn shape(&self) -> TaskShape {
        self.model.shape
    }

    fn loss(&self, support: &Points, query: &Points, key: Key) -> Tensor<1> {
        let support = hide_some(support, self.prior_share, key);
        let (support, query) = self.model.embedding.of_both(&support, query);
        let code = self.model.encoder.forward(&support);
        let log_likelihood = self.model.log_likelihood(code.unsqueeze_dim(2), &query);
        -query.mean(log_likelihood.transpose()).mean()
    }

    fn condition(&self, support: &Points, _: Key) -> Codes {
        self.model.condition(support, |support| self.model.encoder.forward(support))
    }

    fn predict(&self, posterior: &Codes, queries: &Queries, _: Key) -> Prediction {
        self.model.predict(posterior, queries)
    }
}
