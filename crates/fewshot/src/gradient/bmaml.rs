//! Bayesian MAML (Kim et al. 2018): learns particles from which a few steps of Stein variational
//! gradient descent reach a task's posterior.

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, SettingError, episodes::TaskShape, settings::within};
use priorwise_infer::stein::Convention;
use priorwise_models::{host, log_sum_exp};
use priorwise_ops::{Examples, Network};
use serde::{Deserialize, Serialize};

use super::{
    Adaptation, Functions, Gamma, Precision,
    adaptable::Adaptable,
    functions::outputs,
    objective::joined,
    particles::{LogPrecision, Particles, Stein},
    settings::{MOST_FUNCTIONS, MOST_STEPS, Steps},
};
use crate::{Error, Method, Points, Prediction, Queries, features};

/// What meta-training minimises.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum BmamlLoss {
    /// −ln of the particles' mean likelihood of the whole query set.
    Mixture,
    /// The same for each query on its own, averaged: the score of the predictions as they are used.
    Marginal,
    /// The squared distance of the adapted weights from leaders, which go on from there on the
    /// support and the query set together, and are constants.
    Chaser {
        /// The leaders' further steps.
        steps: usize,
        /// The size of each.
        rate: f64,
    },
}

/// The settings of [`Bmaml`]. The priors on the precisions are those of the authors' code.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BmamlSettings {
    /// The Stein steps. They follow the summed log-likelihood, which more rows make steeper, so on
    /// a new task they are always guarded.
    pub adaptation: Adaptation,
    /// M.
    pub particles: usize,
    /// What meta-training minimises.
    pub loss: BmamlLoss,
    /// The strength of the repulsion, and the median that sets the bandwidth.
    pub convention: Convention,
    /// A constant in place of that median.
    pub bandwidth: Option<f64>,
    /// Of the noise on real labels.
    pub noise_precision: Precision,
    /// Of the Gaussian prior on the weights, which is centred on zero.
    pub weight_precision: Precision,
}

impl Default for BmamlSettings {
    fn default() -> Self {
        Self {
            adaptation: Adaptation::new(1, 0.01),
            particles: 10,
            loss: BmamlLoss::Mixture,
            convention: Convention::Textbook,
            bandwidth: None,
            noise_precision: Precision { value: 1.0, prior: Some(Gamma { shape: 2.0, rate: 0.2 }) },
            weight_precision: Precision::fixed(1.0),
        }
    }
}

impl BmamlSettings {
    fn check(&self) -> Result<(), SettingError> {
        within("particles", self.particles, 1..=MOST_FUNCTIONS)?;
        within("bandwidth", self.bandwidth.unwrap_or(1.0), 1e-9..=1e9)?;
        if let BmamlLoss::Chaser { steps, rate } = self.loss {
            within("chaser.steps", steps, 1..=MOST_STEPS)?;
            within("chaser.rate", rate, 0.0..=1e3)?;
        }
        self.noise_precision.check("noise_precision")?;
        self.weight_precision.check("weight_precision")
    }
}

/// Learns a set of particles that adapt to a task together, while they repel each other.
#[derive(Module, Debug)]
pub struct Bmaml {
    /// `[1, M, parameters]`.
    start: Param<Tensor<3>>,
    /// Both `[1, 1, M]`, where they are learned.
    log_noise_precision: Option<Param<Tensor<3>>>,
    log_weight_precision: Option<Param<Tensor<3>>>,
    network: Adaptable,
    #[module(skip)]
    settings: BmamlSettings,
}

impl Bmaml {
    /// An untrained learner for tasks of `shape`.
    pub fn new(
        shape: TaskShape,
        network: Network,
        mut settings: BmamlSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        settings.check()?;
        settings.adaptation.guarded = true;
        let count = settings.particles;
        let network = Adaptable::new(shape, network, settings.adaptation, count, key, device)?;
        if !network.regresses() {
            settings.noise_precision.prior = None;
        }
        let learned = |Precision { value, prior }| {
            prior.map(|_| Param::from_tensor(Tensor::full([1, 1, count], value.ln(), device)))
        };
        Ok(Self {
            start: Param::from_tensor(network.initial(count, key, device).unsqueeze()),
            log_noise_precision: learned(settings.noise_precision),
            log_weight_precision: learned(settings.weight_precision),
            network,
            settings,
        })
    }

    fn start(&self) -> Particles {
        let (weights, count) = (self.start.val(), self.settings.particles);
        let of = |learned: &Option<Param<Tensor<3>>>, Precision { value, prior }| {
            let fixed = || host::tensor(vec![value.ln(); count], [1, 1, count], &weights);
            LogPrecision { values: learned.as_ref().map_or_else(fixed, Param::val), prior }
        };
        let noise = of(&self.log_noise_precision, self.settings.noise_precision);
        let decay = of(&self.log_weight_precision, self.settings.weight_precision);
        Particles { weights, noise, decay }
    }

    /// Steps on `examples`, with one of the `rates` for each task or one for all.
    fn advance(
        &self,
        particles: Particles,
        (repeated, examples): (&Points, Examples),
        rates: Vec<f64>,
        steps: Steps,
    ) -> Particles {
        let BmamlSettings { convention, bandwidth, .. } = self.settings;
        let shape = [rates.len(), 1, 1];
        let stein = Stein {
            convention,
            bandwidth,
            guarded: steps.guarded,
            rate: host::tensor(rates, shape, &repeated.inputs),
        };
        let data = self.network.objective(repeated, examples);
        (0..steps.count).fold(particles, |particles, _| particles.step(&data, &stein))
    }

    /// The particles of each task, whose support set is `repeated` for each.
    fn adapt(&self, repeated: &Points, steps: Steps) -> Particles {
        let rate = self.settings.adaptation.rate;
        // The learned particles are the prior, so a task without rows keeps them.
        let rates = match repeated.counts.contains(&0) {
            true => (repeated.counts.iter().step_by(self.settings.particles))
                .map(|&count| if count == 0 { 0.0 } else { rate })
                .collect(),
            false => vec![rate],
        };
        self.advance(self.start(), (repeated, repeated.summed()), rates, steps)
    }
}

impl Method for Bmaml {
    type Posterior = Functions;

    fn shape(&self) -> TaskShape {
        self.network.shape
    }

    fn loss(&self, support: &Points, query: &Points, _: Key) -> Tensor<1> {
        let (network, count) = (&self.network, self.settings.particles);
        let (support, query) = network.embed(support, query);
        let (support, queries) = (support.repeated(count), query.repeated(count));
        let adapted = self.adapt(&support, self.settings.adaptation.in_training());
        match self.settings.loss {
            BmamlLoss::Mixture => {
                let fits =
                    adapted.log_likelihood(&network.query_objective(&support, queries.summed()));
                log_sum_exp(fits, 2).mean().neg() + (count as f64).ln()
            }
            BmamlLoss::Marginal => {
                let values =
                    features::of_queries(&network.head, adapted.sets(), &support, queries.inputs);
                let log_noise = network.regresses().then(|| adapted.log_noise());
                outputs(values, count, log_noise).nll(&query)
            }
            BmamlLoss::Chaser { steps, rate } => {
                let all = (&support, joined(support.summed(), queries.summed()));
                let steps = Steps { count: steps, guarded: false };
                let leaders = self.advance(adapted.clone().detach(), all, vec![rate], steps);
                (adapted.weights - leaders.weights.detach()).square().sum() / query.tasks() as f64
            }
        }
    }

    fn condition(&self, support: &Points, _: Key) -> Functions {
        let count = self.settings.particles;
        self.network.functions_with_noise(support, count, |support, steps| {
            let adapted = self.adapt(&support.repeated(count), steps);
            (adapted.sets(), Some(adapted.log_noise()))
        })
    }

    fn predict(&self, posterior: &Functions, queries: &Queries, _: Key) -> Prediction {
        posterior.outputs(queries.inputs.clone()).predict(&queries.counts)
    }
}
