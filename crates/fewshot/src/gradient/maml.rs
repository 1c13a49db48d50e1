//! Model-agnostic meta-learning (Finn, Abbeel and Levine 2017), with its noisy and ensemble forms.
//!
//! ```text
//! φ = θ − α·∇L_support(θ), repeated        minimise L_query(φ) over θ
//! ```
//!
//! L is the mean over rows of the squared error, or of the cross-entropy.

use std::cell::LazyCell;

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, SettingError, episodes::TaskShape, settings::within};
use priorwise_models::host;
use priorwise_ops::Network;
use serde::{Deserialize, Serialize};

use super::{
    Adaptation, Functions, Samples,
    adaptable::Adaptable,
    settings::{MOST_FUNCTIONS, Steps},
};
use crate::{Error, Method, Points, Prediction, Queries};

/// Where Gaussian noise of a given deviation enters adaptation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Jitter {
    /// On the weights, before the first step.
    Weights(f64),
    /// On the gradient of every step.
    Gradients(f64),
}

/// | for | set |
/// |---|---|
/// | first-order MAML | `adaptation.order` to `Order::First` |
/// | pretraining and fine-tuning | `adaptation.steps` to 0 |
/// | MAML with noise | `jitter` |
/// | EMAML (Kim et al. 2018) | `members` |
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MamlSettings {
    /// The inner loop.
    pub adaptation: Adaptation,
    /// Separately initialised starts, which train on the same tasks.
    pub members: usize,
    /// Makes adaptation random, in training and after it.
    pub jitter: Option<Jitter>,
    /// The draws of each member, where there is jitter.
    pub samples: Samples,
    /// Fits the noise scale of real labels to the training queries. Otherwise that scale is 1.
    pub fit_noise: bool,
}

impl Default for MamlSettings {
    fn default() -> Self {
        Self {
            adaptation: Adaptation::default(),
            members: 1,
            jitter: None,
            samples: Samples::default(),
            fit_noise: true,
        }
    }
}

impl MamlSettings {
    fn check(&self) -> Result<(), SettingError> {
        within("members", self.members, 1..=MOST_FUNCTIONS)?;
        if let Some(Jitter::Weights(sd) | Jitter::Gradients(sd)) = self.jitter {
            within("jitter", sd, 0.0..=1e3)?;
        }
        self.samples.check()
    }
}

/// Learns weights from which a few gradient steps fit a new task.
#[derive(Module, Debug)]
pub struct Maml {
    /// θ, `[members, parameters]`.
    start: Param<Tensor<2>>,
    network: Adaptable,
    #[module(skip)]
    jitter: Option<Jitter>,
    /// The functions of one task: the members, times their samples.
    #[module(skip)]
    functions: Samples,
}

impl Maml {
    /// An untrained learner for tasks of `shape`.
    pub fn new(
        shape: TaskShape,
        network: Network,
        settings: MamlSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        settings.check()?;
        let MamlSettings { adaptation, members, jitter, samples, fit_noise } = settings;
        let count = |samples| members * if jitter.is_some() { samples } else { 1 };
        let functions = Samples { training: count(samples.training), test: count(samples.test) };
        let network = Adaptable::new(shape, network, adaptation, functions.most(), key, device)?
            .with_noise(fit_noise, device);
        let start = Param::from_tensor(network.initial(members, key, device));
        Ok(Self { start, network, jitter, functions })
    }

    /// The same weights, with another number and size of steps on new tasks.
    pub fn with_descent(mut self, test_steps: usize, rate: f64) -> Result<Self, Error> {
        self.network.adaptation = Adaptation { test_steps, rate, ..self.network.adaptation };
        self.network.adaptation.check()?;
        Ok(self)
    }

    /// The same weights, with [`Adaptation::guarded`] on or off.
    #[must_use]
    pub fn guarded(mut self, guarded: bool) -> Self {
        self.network.adaptation.guarded = guarded;
        self
    }

    /// φ for each task of `support`, which is repeated for each function.
    fn adapt(&self, support: &Points, steps: Steps, key: Key) -> Tensor<2> {
        let objective = self.network.objective(support, support.averaged());
        let (start, rate) = (self.start.val(), self.network.adaptation.rate);
        let [members, size] = start.dims();
        let noise = |key| host::standard_normal([support.tasks(), size], key, &support.inputs);
        match self.jitter {
            None => objective.descend(start, rate, steps),
            Some(Jitter::Weights(sd)) => {
                let starts = start.repeat_dim(0, support.tasks() / members);
                objective.descend(starts + noise(key) * sd, rate, steps)
            }
            Some(Jitter::Gradients(sd)) => {
                key.indices(0..steps.count).into_iter().fold(start, |at, key| {
                    objective.descend(at, rate, Steps { count: 1, ..steps })
                        - noise(key) * (rate * sd)
                })
            }
        }
    }
}

impl Method for Maml {
    type Posterior = Functions;

    fn shape(&self) -> TaskShape {
        self.network.shape
    }

    fn loss(&self, support: &Points, query: &Points, key: Key) -> Tensor<1> {
        let (network, functions) = (&self.network, self.functions.training);
        let (support, query) = network.embed(support, query);
        let repeated = support.repeated(functions);
        let Adaptation { rate, steps, .. } = network.adaptation;
        let objective = network.query_objective(&repeated, query.repeated(functions).averaged());
        let adapted =
            LazyCell::new(|| self.adapt(&repeated, network.adaptation.in_training(), key));
        let loss = if functions == 1 && self.jitter.is_none() && !support.inputs.is_tracked() {
            objective.mean_after(self.start.val(), &repeated.averaged(), rate, steps)
        } else {
            objective.value(adapted.clone()).mean()
        };
        network.fitting_noise(loss, || adapted.clone(), (&support, &query), functions)
    }

    fn condition(&self, support: &Points, key: Key) -> Functions {
        let count = self.functions.test;
        let adapt = |support: &Points, steps| self.adapt(&support.repeated(count), steps, key);
        self.network.functions(support, count, adapt)
    }

    fn predict(&self, posterior: &Functions, queries: &Queries, _: Key) -> Prediction {
        posterior.outputs(queries.inputs.clone()).predict(&queries.counts)
    }
}
