//! Probabilistic MAML (Finn, Xu and Levine 2018).
//!
//! ```text
//! p = N(μ − γp·∇L_support(μ), σp²)        q = N(μ − γq·∇L_query(μ), σq²)
//! φ = descent on L_support from θ          minimise E_θ~q[L_query(φ)] + w·KL(q ‖ p)
//! ```
//!
//! L is the mean loss of a row, and the divergence is summed over the weights. A new task draws θ
//! from p, so query labels are used in training only.

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, episodes::TaskShape, settings::within};
use priorwise_models::DiagonalGaussian;
use priorwise_ops::Network;
use serde::{Deserialize, Serialize};

use super::{
    Adaptation, Functions, Samples, adaptable::Adaptable, functions::draw, objective::Objective,
    settings::Steps,
};
use crate::{Error, Method, Points, Prediction, Queries};

/// The settings of [`Platipus`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlatipusSettings {
    /// The descent from each drawn θ.
    pub adaptation: Adaptation,
    /// The draws of θ.
    pub samples: Samples,
    /// w.
    pub kl_weight: f64,
    /// The first value of σp and σq, which are learned for each weight.
    pub initial_sd: f64,
    /// The first value of γp and γq, which are learned for each weight.
    pub initial_rate: f64,
    /// Fits the noise scale of real labels to the training queries. Otherwise that scale is 1.
    pub fit_noise: bool,
}

impl Default for PlatipusSettings {
    fn default() -> Self {
        Self {
            adaptation: Adaptation::default(),
            samples: Samples::default(),
            kl_weight: 0.05,
            initial_sd: 0.02,
            initial_rate: 1e-3,
            fit_noise: true,
        }
    }
}

/// A Gaussian one gradient step from a mean. Both fields are `[1, parameters]`.
#[derive(Module, Debug)]
struct Stepped {
    log_rate: Param<Tensor<2>>,
    log_sd: Param<Tensor<2>>,
}

impl Stepped {
    /// N(μ − γ·∇L(μ), σ²) for each task.
    fn at(&self, mean: Tensor<2>, objective: &Objective) -> DiagonalGaussian<2> {
        let step = objective.gradient(mean.clone()) * self.log_rate.val().exp();
        DiagonalGaussian { mean: mean - step, log_sd: self.log_sd.val() }
    }
}

/// Learns a distribution of starts, each of which descends to another answer to the same task.
#[derive(Module, Debug)]
pub struct Platipus {
    /// μ, `[1, parameters]`.
    mean: Param<Tensor<2>>,
    prior: Stepped,
    posterior: Stepped,
    network: Adaptable,
    #[module(skip)]
    settings: PlatipusSettings,
}

impl Platipus {
    /// An untrained learner for tasks of `shape`.
    pub fn new(
        shape: TaskShape,
        network: Network,
        settings: PlatipusSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let PlatipusSettings { adaptation, samples, initial_sd, initial_rate, .. } = settings;
        samples.check()?;
        within("kl_weight", settings.kl_weight, 0.0..=1e6)?;
        within("initial_sd", initial_sd, 1e-9..=1e3)?;
        within("initial_rate", initial_rate, 1e-9..=1e3)?;
        let network = Adaptable::new(shape, network, adaptation, samples.most(), key, device)?
            .with_noise(settings.fit_noise, device);
        let mean = network.initial(1, key, device);
        let log = |value: f64| Param::from_tensor(mean.full_like(value.ln()));
        let stepped = || Stepped { log_rate: log(initial_rate), log_sd: log(initial_sd) };
        let (prior, posterior) = (stepped(), stepped());
        Ok(Self { mean: Param::from_tensor(mean), prior, posterior, network, settings })
    }

    /// p.
    fn prior(&self, support: &Points) -> DiagonalGaussian<2> {
        self.prior.at(self.mean.val(), &self.network.objective(support, support.averaged()))
    }

    /// φ from `starts`, one for each task of `support`.
    fn descend(&self, starts: Tensor<2>, support: &Points, steps: Steps) -> Tensor<2> {
        let objective = self.network.objective(support, support.averaged());
        objective.descend(starts, self.settings.adaptation.rate, steps)
    }
}

impl Method for Platipus {
    type Posterior = Functions;

    fn shape(&self) -> TaskShape {
        self.network.shape
    }

    fn loss(&self, support: &Points, query: &Points, key: Key) -> Tensor<1> {
        let (network, count) = (&self.network, self.settings.samples.training);
        let (support, query) = network.embed(support, query);
        let posterior = self
            .posterior
            .at(self.mean.val(), &network.query_objective(&support, query.averaged()));
        let divergence = posterior.kl(&self.prior(&support)).sum_dim(1).mean();

        let (starts, repeated) = (draw(&posterior, count, key), support.repeated(count));
        let adapted = self.descend(starts, &repeated, self.settings.adaptation.in_training());
        let objective = network.query_objective(&repeated, query.repeated(count).averaged());
        let loss = objective.value(adapted.clone()).mean() + divergence * self.settings.kl_weight;
        network.fitting_noise(loss, || adapted, (&support, &query), count)
    }

    fn condition(&self, support: &Points, key: Key) -> Functions {
        let count = self.settings.samples.test;
        self.network.functions(support, count, |support, steps| {
            self.descend(draw(&self.prior(support), count, key), &support.repeated(count), steps)
        })
    }

    fn predict(&self, posterior: &Functions, queries: &Queries, _: Key) -> Prediction {
        posterior.outputs(queries.inputs.clone()).predict(&queries.counts)
    }
}
