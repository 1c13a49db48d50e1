//! The posterior over a network's flat weights, as a log-density.

use burn::tensor::{Int, Tensor, TensorData, activation::sigmoid};
use priorwise_core::{Key, SettingError, settings::within};
use priorwise_models::{host, initial_weights, log_sum_exp};
use priorwise_ops::{Examples, Loss, Network, Order};
use serde::{Deserialize, Serialize};

use crate::{
    Evaluation, InferError, LogDensity, check,
    density::{log_normal, log_normaliser},
};

/// How labels arise from a network's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Likelihood {
    /// The outputs plus independent Gaussian noise.
    Gaussian {
        /// The noise's standard deviation.
        noise_sd: f64,
    },
    /// The outputs are logits, and the labels are one-hot.
    Categorical,
}

impl Likelihood {
    /// The loss, and the noise precision that goes with it.
    pub(crate) fn loss(self) -> (Loss, f64) {
        match self {
            Self::Gaussian { noise_sd } => (Loss::Squared, noise_sd.powi(-2)),
            Self::Categorical => (Loss::CrossEntropy, 1.0),
        }
    }

    /// The a and b in −ln p(label) = a·loss + b.
    fn coefficients(self, outputs: usize) -> (f64, f64) {
        match self {
            Self::Gaussian { noise_sd } => {
                (0.5 * noise_sd.powi(-2), outputs as f64 * log_normaliser(noise_sd))
            }
            Self::Categorical => (1.0, 0.0),
        }
    }
}

/// The prior of each weight, independently of the others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Prior {
    /// N(0, sd²).
    Gaussian {
        /// The standard deviation.
        sd: f64,
    },
    /// A wide and a narrow Gaussian about zero (Blundell et al. 2015), which favours sparse weights.
    ScaleMixture {
        /// The probability of the wide one.
        wide_share: f64,
        /// Its standard deviation.
        wide_sd: f64,
        /// That of the narrow one.
        narrow_sd: f64,
    },
}

impl Prior {
    fn check(self) -> Result<(), SettingError> {
        match self {
            Self::Gaussian { sd } => within("sd", sd, 1e-6..=1e6),
            Self::ScaleMixture { wide_share, wide_sd, narrow_sd } => {
                within("wide_share", wide_share, 1e-6..=1.0 - 1e-6)?;
                within("wide_sd", wide_sd, 1e-6..=1e6)?;
                within("narrow_sd", narrow_sd, 1e-6..=wide_sd)
            }
        }
    }

    /// The standard deviation, for a `method` that needs a Gaussian prior.
    pub(crate) fn gaussian_sd(self, method: &'static str) -> Result<f64, InferError> {
        match self {
            Self::Gaussian { sd } => Ok(sd),
            Self::ScaleMixture { .. } => {
                Err(InferError::Unsuitable { method, needs: "a Gaussian prior" })
            }
        }
    }

    fn evaluate(self, weights: Tensor<3>) -> Evaluation {
        match self {
            Self::Gaussian { sd } => Evaluation {
                log_density: log_normal(weights.clone(), sd),
                score: weights * -sd.powi(-2),
            },
            Self::ScaleMixture { wide_share, wide_sd, narrow_sd } => {
                let part = |share: f64, sd: f64| {
                    weights.clone().square() * (-0.5 / (sd * sd))
                        + (share.ln() - log_normaliser(sd))
                };
                let (wide, narrow) = (part(wide_share, wide_sd), part(1.0 - wide_share, narrow_sd));
                let odds = wide.clone() - narrow.clone();
                let precision =
                    sigmoid(odds.clone()) * wide_sd.powi(-2) + sigmoid(-odds) * narrow_sd.powi(-2);
                let each = log_sum_exp(Tensor::stack::<4>(vec![wide, narrow], 3), 3);
                Evaluation {
                    log_density: each.flatten::<3>(2, 3).sum_dim(2).squeeze_dim(2),
                    score: -weights * precision,
                }
            }
        }
    }
}

/// ln p(weights) + Σ share·ln p(label | input, weights) for each task, with all constants, so
/// that it integrates to the evidence. Its points are `[tasks, particles, parameters]`.
///
/// A share is 1 for an ordinary row and 0 for padding. Padding comes last, and normalisation
/// leaves it out of its moments. A task without rows has the prior.
#[derive(Clone, Debug)]
pub struct NetworkPosterior {
    pub(crate) network: Network,
    pub(crate) examples: Examples,
    pub(crate) likelihood: Likelihood,
    pub(crate) prior: Prior,
    /// Each task's rows before its padding.
    support: Vec<usize>,
}

impl NetworkPosterior {
    /// Refuses examples that are not finite, or do not suit the network.
    pub fn new(
        network: &Network,
        examples: &Examples,
        likelihood: Likelihood,
        prior: Prior,
    ) -> Result<Self, InferError> {
        if let Likelihood::Gaussian { noise_sd } = likelihood {
            within("noise_sd", noise_sd, 1e-6..=1e6)?;
        }
        prior.check()?;
        let Examples { inputs, labels, shares } = check::examples(network, examples)?;
        check::finite("an input", &inputs)?;
        check::finite("a label", &labels)?;
        let filled = |shares: &[f64]| shares.iter().rposition(|&s| s > 0.0).map_or(0, |at| at + 1);
        let support: Vec<_> =
            host::values(shares.clone()).chunks(shares.dims()[1]).map(filled).collect();
        let examples =
            Examples { inputs: inputs.inner(), labels: labels.inner(), shares: shares.inner() };
        Ok(Self { network: network.with_support(&support), examples, likelihood, prior, support })
    }

    /// Independent initial weights, `[tasks, particles, parameters]`.
    pub fn initial(&self, particles: usize, key: Key) -> Result<Tensor<3>, InferError> {
        let shape = [self.tasks(), particles, self.network.parameters()];
        check::points(shape)?;
        let keys = key.indices(0..shape[0]).into_iter().flat_map(|key| key.indices(0..particles));
        let weights = keys.flat_map(|key| initial_weights(&self.network, 1.0, key));
        Ok(host::tensor(weights.map(f64::from).collect(), shape, &self.examples.inputs))
    }

    /// The outputs of `weights`, `[tasks, particles, parameters]`, on `inputs`,
    /// `[tasks, rows, inputs]`, as `[tasks, particles, rows, outputs]`.
    ///
    /// Normalisation takes its moments from the examples, so a row's outputs ignore the other rows.
    pub fn predict(&self, weights: Tensor<3>, inputs: Tensor<3>) -> Result<Tensor<4>, InferError> {
        let (tasks, particles, rows) = (self.tasks(), weights.dims()[1], inputs.dims()[1]);
        let sets = self.as_sets(weights)?;
        let widest = self.network.inputs().max(self.network.outputs());
        within("rows", rows, 1..=check::MAX_VALUES / (tasks * particles) / widest)?;
        check::alike(("the inputs", &inputs), ("the weights", &sets))?;
        check::shape("the inputs", &inputs, [tasks, rows, self.network.inputs()])?;
        let (network, weights) = self.frozen(sets);
        let outputs = network.forward(weights, inputs.repeat_dim(0, particles));
        Ok(outputs.reshape([particles, tasks, rows, network.outputs()]).swap_dims(0, 1))
    }

    /// An unbiased estimate of this density from `rows` rows of each task, drawn without
    /// replacement; all of them if there are no more.
    pub fn minibatch(&self, rows: usize, key: Key) -> Result<Self, InferError> {
        within("batch_rows", rows, 1..=usize::MAX)?;
        let Examples { inputs, labels, shares } = &self.examples;
        let all = inputs.dims()[1];
        if rows >= all {
            return Ok(self.clone());
        }
        if self.network.couples_rows() {
            let needs = "a network that treats each row alone";
            return Err(InferError::Unsuitable { method: "a minibatch", needs });
        }
        let (mut rng, mut drawn, mut factors) = (key.rng(), Vec::new(), Vec::new());
        for &own in &self.support {
            let taken = rows.min(own);
            drawn.extend(
                rand::seq::index::sample(&mut rng, own, taken).iter().map(|row| row as i32),
            );
            factors.resize(drawn.len(), own as f64 / taken as f64);
            drawn.resize(drawn.len() + rows - taken, 0);
            factors.resize(drawn.len(), 0.0);
        }
        let shape = [self.tasks(), rows, 1];
        let drawn = Tensor::<3, Int>::from_data(TensorData::new(drawn, shape), &inputs.device());
        let [inputs, labels, shares] = [inputs, labels, shares].map(|part| {
            part.clone().gather(1, drawn.clone().expand([shape[0], rows, part.dims()[2]]))
        });
        let factors = host::tensor(factors, shape, &shares);
        let examples = Examples { inputs, labels, shares: shares * factors };
        Ok(Self { examples, ..self.clone() })
    }

    pub(crate) fn tasks(&self) -> usize {
        self.examples.inputs.dims()[0]
    }

    /// Each particle has weights and a copy of the examples, and both must fit in memory.
    pub(crate) fn check_particles(&self, particles: usize) -> Result<(), SettingError> {
        let [tasks, rows, width] = self.examples.inputs.dims();
        check::points([tasks, particles, self.network.parameters().max(rows * width)])
    }

    /// The tasks `times` over: copy c of task t is task c·tasks + t.
    pub(crate) fn repeated(&self, times: usize) -> Self {
        let Examples { inputs, labels, shares } = &self.examples;
        let [inputs, labels, shares] =
            [inputs, labels, shares].map(|part| part.clone().repeat_dim(0, times));
        let (examples, support) = (Examples { inputs, labels, shares }, self.support.repeat(times));
        Self { network: self.network.with_support(&support), examples, support, ..*self }
    }

    /// A network that treats each row alone, and agrees with this one on the examples.
    pub(crate) fn frozen(&self, sets: Tensor<2>) -> (Network, Tensor<2>) {
        let Self { network, examples, .. } = self.repeated(sets.dims()[0] / self.tasks());
        network.freeze(sets, examples.inputs)
    }

    /// Points as sets of weights, in the order of [`Self::repeated`].
    fn as_sets(&self, points: Tensor<3>) -> Result<Tensor<2>, InferError> {
        let shape = [self.tasks(), points.dims()[1], self.network.parameters()];
        self.check_particles(shape[1])?;
        check::shape("the weights", &points, shape)?;
        check::alike(("the weights", &points), ("the examples", &self.examples.inputs))?;
        Ok(points.inner().swap_dims(0, 1).flatten(0, 1))
    }
}

impl LogDensity for NetworkPosterior {
    fn evaluate(&self, points: Tensor<3>) -> Result<Evaluation, InferError> {
        let [tasks, particles, parameters] = points.dims();
        let sets = self.as_sets(points.clone())?;
        let Self { network, examples, .. } = self.repeated(particles);
        let (loss, _) = self.likelihood.loss();
        let losses = network.loss(sets.clone(), &examples, loss);
        let gradient = network.gradient(sets, &examples, loss, Order::First);

        let (scale, constant) = self.likelihood.coefficients(self.network.outputs());
        let rows = self.examples.shares.clone().sum_dim(1).reshape([tasks, 1]);
        let surprise = losses.reshape([particles, tasks]).transpose() * scale + rows * constant;
        let gradient = gradient.reshape([particles, tasks, parameters]).swap_dims(0, 1);
        let prior = self.prior.evaluate(points.inner());
        Ok(Evaluation {
            log_density: prior.log_density - surprise,
            score: prior.score - gradient * scale,
        })
    }
}
