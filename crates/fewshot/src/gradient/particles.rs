//! Stein variational gradient descent on a network's weights W, the precision γ of its observation
//! noise and the precision λ of its weights (Liu and Wang 2016).
//!
//! ```text
//! ln p = Σ_labels (ln γ − γ·error²)/2 + Σ_weights (ln λ − λ·W²)/2 + ln p(ln γ) + ln p(ln λ)
//! ```
//!
//! For classes, the first sum is minus the cross-entropy.

use burn::tensor::Tensor;
use priorwise_core::{SettingError, settings::within};
use priorwise_infer::stein::{Convention, SteinKernel, squared_distances};
use priorwise_models::{LOG_ROOT_TWO_PI, host};
use priorwise_ops::{Loss, mix};
use serde::{Deserialize, Serialize};

use super::{Gamma, objective::Objective};

/// One over a variance.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Precision {
    /// Its value, or its first value if it has a prior.
    pub value: f64,
    /// With a prior, each particle has a precision of its own, which adapts and is meta-learned.
    pub prior: Option<Gamma>,
}

impl Precision {
    /// A constant.
    pub fn fixed(value: f64) -> Self {
        Self { value, prior: None }
    }

    pub(super) fn check(&self, name: &'static str) -> Result<(), SettingError> {
        within(name, self.value, 1e-9..=1e9)?;
        self.prior.as_ref().map_or(Ok(()), Gamma::check)
    }
}

/// The logarithm of each particle's precision, `[tasks or 1, 1, M]`. Without a prior it stays put.
#[derive(Clone)]
pub(super) struct LogPrecision {
    pub values: Tensor<3>,
    pub prior: Option<Gamma>,
}

impl LogPrecision {
    /// One step. `evidence` gives the number n and the sum of squares S of the values that have
    /// this precision τ, so that the score of ln τ is n/2 + shape − τ·(S/2 + rate).
    ///
    /// A `guarded` step ends within 1 of the way from ln τ to where that score is zero.
    fn step(
        self,
        step: &SteinKernel,
        guarded: bool,
        evidence: impl FnOnce() -> [Tensor<3>; 2],
    ) -> Self {
        let Some(Gamma { shape, rate }) = self.prior else { return self };
        let [count, squares] = evidence();
        let (shape, rate) = (count * 0.5 + shape, squares * 0.5 + rate);
        let score = shape.clone() - self.values.clone().exp() * rate.clone();
        let pulls = step.attraction.clone() * score + step.repulsion.clone() * self.values.clone();
        let mut change = pulls.sum_dim(2).transpose();
        if guarded {
            let way = ((shape / rate).log() - self.values.clone()).expand(change.dims());
            change = change
                .max_pair(way.clone().clamp_max(0.0) - 1.0)
                .min_pair(way.clamp_min(0.0) + 1.0);
        }
        Self { values: self.values + change, ..self }
    }
}

/// The kernel and the size of a step.
pub(super) struct Stein {
    pub convention: Convention,
    pub bandwidth: Option<f64>,
    /// `[tasks or 1, 1, 1]`.
    pub rate: Tensor<3>,
    pub guarded: bool,
}

/// The M particles of each task, or of all tasks until they have moved.
#[derive(Clone)]
pub(super) struct Particles {
    /// W, `[tasks or 1, M, parameters]`.
    pub weights: Tensor<3>,
    /// ln γ.
    pub noise: LogPrecision,
    /// ln λ.
    pub decay: LogPrecision,
}

impl Particles {
    /// The weights as a network takes them, for rows that are repeated M times.
    pub fn sets(&self) -> Tensor<2> {
        self.weights.clone().flatten(0, 1)
    }

    /// The same particles as constants.
    pub fn detach(mut self) -> Self {
        self.weights = self.weights.detach();
        self.noise.values = self.noise.values.detach();
        self.decay.values = self.decay.values.detach();
        self
    }

    /// ln of the noise's deviation, `[tasks or 1, M, 1, 1]`.
    pub fn log_noise(&self) -> Tensor<4> {
        (self.noise.values.clone() * -0.5).transpose().unsqueeze_dim(3)
    }

    /// Each particle's log-likelihood of all the rows that `data` sums over, `[tasks, 1, M]`.
    pub fn log_likelihood(&self, data: &Objective) -> Tensor<3> {
        let [labels, errors] = self.evidence(data);
        if data.loss == Loss::CrossEntropy {
            return errors.neg();
        }
        let log_precision = self.noise.values.clone();
        labels * (log_precision.clone() * 0.5 - LOG_ROOT_TWO_PI)
            - errors * (log_precision.exp() * 0.5)
    }

    /// The number of labels, and each particle's summed loss, both `[tasks, 1, M]`.
    fn evidence(&self, data: &Objective) -> [Tensor<3>; 2] {
        let ([sets, _, columns], count) = (data.examples.labels.dims(), self.weights.dims()[1]);
        let labels = data.examples.shares.clone().sum_dim(1) * columns as f64;
        let shape = [sets / count, 1, count];
        [labels.reshape(shape), data.value(self.sets()).reshape(shape)]
    }

    /// One step towards the posterior given the rows that `data` sums over.
    ///
    /// The weights' score is −λ·W − (γ/2)·g for the loss's gradient g, so the whole step is
    /// A·W + B·g with two M × M matrices.
    pub fn step(self, data: &Objective, stein: &Stein) -> Self {
        let [_, count, size] = self.weights.dims();
        let step = self.kernel(stein);

        let identity = host::identity(count, &self.weights);
        let shrinkage = step.attraction.clone() * self.decay.values.clone().exp();
        let of_weights = identity + step.repulsion.clone() - shrinkage;
        let of_gradient = match data.loss {
            Loss::Squared => step.attraction.clone() * (self.noise.values.clone().exp() * -0.5),
            Loss::CrossEntropy => step.attraction.clone().neg(),
        };
        // Particles that lie together share their gradients, so each counts at its column's sum.
        let rates = || host::values(of_gradient.clone().sum_dim(1).neg());
        let gradient = match stein.guarded {
            true => data.guarded_gradient(self.sets(), &rates()),
            false => data.gradient(self.sets()),
        };
        let tasks = gradient.dims()[0] / count;
        let gradient = gradient.reshape([tasks, count, size]);
        let magnitudes = || {
            let squares = self.weights.clone().square().sum_dim(2).transpose();
            [host::tensor(vec![size as f64], [1; 3], &squares), squares]
        };
        Self {
            weights: mix([(of_weights, self.weights.clone()), (of_gradient, gradient)]),
            noise: self.noise.clone().step(&step, stein.guarded, || self.evidence(data)),
            decay: self.decay.clone().step(&step, stein.guarded, magnitudes),
        }
    }

    /// The kernel's matrices over all that moves, times the size of the step.
    fn kernel(&self, stein: &Stein) -> SteinKernel {
        let mut squares = squared_distances(self.weights.clone());
        for moving in [&self.noise, &self.decay].into_iter().filter(|part| part.prior.is_some()) {
            squares =
                squares + (moving.values.clone() - moving.values.clone().transpose()).square();
        }
        let kernel = match stein.bandwidth {
            Some(width) => {
                let width = host::tensor(vec![width], [1; 3], &squares);
                SteinKernel::with_bandwidth(squares, width, stein.convention)
            }
            None => SteinKernel::new(squares, stein.convention),
        };
        SteinKernel {
            attraction: kernel.attraction * stein.rate.clone(),
            repulsion: kernel.repulsion * stein.rate.clone(),
        }
    }
}
