//! Amortised Bayesian meta-learning (Ravi and Beatson 2019).
//!
//! ```text
//! F(q, rows) = (E_q[Σ loss] + w·KL(q ‖ p)) / the number of rows
//! q = descent on F(q, support) from p        minimise F(q, support and query) + the hyperprior
//! ```
//!
//! p and q are diagonal Gaussians over the weights. Unlike the paper, descent is on ln σ rather than
//! through a softplus, and whole sets of weights are drawn rather than activations.

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, episodes::TaskShape, settings::within};
use priorwise_models::{DiagonalGaussian, host};
use priorwise_ops::Network;
use serde::{Deserialize, Serialize};

use super::{
    Adaptation, Functions, Gamma, Samples, adaptable::Adaptable, functions::draw,
    objective::joined, settings::Steps,
};
use crate::{Error, Method, Points, Prediction, Queries};

/// The settings of [`Abml`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AbmlSettings {
    /// The descent on q.
    pub adaptation: Adaptation,
    /// The draws from the adapted q. Each step of descent draws as many as training does.
    pub samples: Samples,
    /// w. At 1 for classes, or at twice the noise's variance for real labels, F is the usual bound.
    pub kl_weight: f64,
    /// The first value of the prior's deviations.
    pub initial_sd: f64,
    /// The hyperprior of each of the prior's precisions. That of each mean is N(0, 1).
    pub hyperprior: Gamma,
    /// The number of training tasks, among which the hyperprior is shared out.
    pub episodes: usize,
    /// Fits the noise scale of real labels to the training queries. Otherwise that scale is 1.
    pub fit_noise: bool,
}

impl Default for AbmlSettings {
    fn default() -> Self {
        Self {
            adaptation: Adaptation::default(),
            samples: Samples::default(),
            kl_weight: 0.01,
            initial_sd: 0.02,
            hyperprior: Gamma { shape: 1.0, rate: 0.01 },
            episodes: 100_000,
            fit_noise: true,
        }
    }
}

/// Learns a Gaussian prior over the weights, from which a few steps of variational inference reach
/// a task's posterior.
#[derive(Module, Debug)]
pub struct Abml {
    /// The prior's, both `[1, parameters]`.
    mean: Param<Tensor<2>>,
    log_sd: Param<Tensor<2>>,
    network: Adaptable,
    #[module(skip)]
    settings: AbmlSettings,
}

impl Abml {
    /// An untrained learner for tasks of `shape`.
    pub fn new(
        shape: TaskShape,
        network: Network,
        settings: AbmlSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let AbmlSettings { adaptation, samples, .. } = settings;
        samples.check()?;
        settings.hyperprior.check()?;
        within("kl_weight", settings.kl_weight, 0.0..=1e6)?;
        within("initial_sd", settings.initial_sd, 1e-9..=1e3)?;
        within("episodes", settings.episodes, 1..=usize::MAX)?;
        let network = Adaptable::new(shape, network, adaptation, samples.most(), key, device)?
            .with_noise(settings.fit_noise, device);
        let mean = network.initial(1, key, device);
        let log_sd = Param::from_tensor(mean.full_like(settings.initial_sd.ln()));
        Ok(Self { mean: Param::from_tensor(mean), log_sd, network, settings })
    }

    fn prior(&self) -> DiagonalGaussian<2> {
        DiagonalGaussian { mean: self.mean.val(), log_sd: self.log_sd.val() }
    }

    /// Each task's q, `[tasks, parameters]`.
    fn infer(&self, support: &Points, steps: Steps, key: Key) -> DiagonalGaussian<2> {
        let (prior, count) = (self.prior(), self.settings.samples.training);
        let (tasks, size) = (support.tasks(), prior.mean.dims()[1]);
        let (repeated, rate) = (support.repeated(count), self.settings.adaptation.rate);
        let objective = self.network.objective(&repeated, repeated.averaged());
        let kl_weight = reciprocals(&support.counts, &support.inputs) * self.settings.kl_weight;
        let average = |of: Tensor<2>| of.reshape([tasks, count, size]).mean_dim(1).squeeze_dim(1);

        let mut q =
            DiagonalGaussian { mean: prior.mean.clone().repeat_dim(0, tasks), ..self.prior() };
        for (step, key) in key.indices(0..steps.count).into_iter().enumerate() {
            let weights = draw(&q, count, key);
            let gradient = match steps.guarded {
                true => objective.guarded_gradient(weights.clone(), &[rate]),
                false => objective.gradient(weights.clone()),
            };
            // A draw is μ + σ·ε, so its derivative by ln σ is its distance from μ.
            let distances = weights - host::repeat_each(q.mean.clone(), count);
            let mut by_log_sd = average(gradient.clone() * distances);
            let mut by_mean = average(gradient);
            // At the start q is p, where the divergence is flat.
            if step > 0 {
                let [of_mean, of_log_sd] = kl_gradient(&q, &prior);
                by_mean = by_mean + of_mean * kl_weight.clone();
                by_log_sd = by_log_sd + of_log_sd * kl_weight.clone();
            }
            q = DiagonalGaussian {
                mean: q.mean - by_mean * rate,
                log_sd: q.log_sd - by_log_sd * rate,
            };
        }
        q
    }
}

/// 1/count for each task, `[tasks, 1]`: 0 without rows.
fn reciprocals(counts: &[usize], like: &Tensor<3>) -> Tensor<2> {
    let of = |&count: &usize| if count == 0 { 0.0 } else { 1.0 / count as f64 };
    host::tensor(counts.iter().map(of).collect(), [counts.len(), 1], like)
}

/// The gradients of KL(q ‖ p) by q's mean and by its ln σ: (μq − μp)/σp² and σq²/σp² − 1.
fn kl_gradient(q: &DiagonalGaussian<2>, p: &DiagonalGaussian<2>) -> [Tensor<2>; 2] {
    let precision = (p.log_sd.clone() * -2.0).exp();
    let by_mean = (q.mean.clone() - p.mean.clone()) * precision.clone();
    [by_mean, (q.log_sd.clone() * 2.0).exp() * precision - 1.0]
}

/// −ln of the prior's own density, up to a constant, `[1]`: Σ μ²/2 + rate·τ − (shape − 1)·ln τ.
fn hyperprior_energy(prior: DiagonalGaussian<2>, Gamma { shape, rate }: Gamma) -> Tensor<1> {
    let log_precision = prior.log_sd * -2.0;
    let of_precision = log_precision.clone().exp() * rate - log_precision * (shape - 1.0);
    (prior.mean.square() * 0.5 + of_precision).sum()
}

impl Method for Abml {
    type Posterior = Functions;

    fn shape(&self) -> TaskShape {
        self.network.shape
    }

    fn loss(&self, support: &Points, query: &Points, key: Key) -> Tensor<1> {
        let (network, settings) = (&self.network, &self.settings);
        let count = settings.samples.training;
        let (support, query) = network.embed(support, query);
        let q = self.infer(&support, settings.adaptation.in_training(), key.child("steps"));
        let weights = draw(&q, count, key.child("draws"));

        let repeated = support.repeated(count);
        let all = joined(repeated.summed(), query.repeated(count).summed());
        let errors = network.objective(&repeated, all).value(weights.clone());
        let error = errors.reshape([support.tasks(), count]).mean_dim(1);
        let energy =
            hyperprior_energy(self.prior(), settings.hyperprior) / settings.episodes as f64;
        let penalty = q.kl(&self.prior()).sum_dim(1) + energy.unsqueeze();

        let rows: Vec<_> = support.counts.iter().zip(&query.counts).map(|(a, b)| a + b).collect();
        let bound = (error + penalty * settings.kl_weight) * reciprocals(&rows, &support.inputs);
        network.fitting_noise(bound.mean(), || weights, (&support, &query), count)
    }

    fn condition(&self, support: &Points, key: Key) -> Functions {
        let count = self.settings.samples.test;
        self.network.functions(support, count, |support, steps| {
            draw(&self.infer(support, steps, key.child("steps")), count, key.child("draws"))
        })
    }

    fn predict(&self, posterior: &Functions, queries: &Queries, _: Key) -> Prediction {
        posterior.outputs(queries.inputs.clone()).predict(&queries.counts)
    }
}
