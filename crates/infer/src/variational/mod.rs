//! Variational inference with reparameterised gradients (Kingma and Welling 2014), for any family
//! that transforms white noise.

mod amortised;
mod backprop;
mod flow;
mod gaussian;

pub use amortised::Amortised;
pub use backprop::{BackpropSettings, BayesByBackprop};
use burn::{module::Module, tensor::Tensor};
pub use flow::{Flow, FlowSettings};
pub use gaussian::{Diagonal, FullRank};
use priorwise_core::{Key, settings::within};
use priorwise_models::{host, parameters};
use serde::{Deserialize, Serialize};

use crate::{
    Climb, Evaluation, InferError, Inference, LogDensity, Schedule, check, density::log_normal,
    inference::Optimiser,
};

/// A distribution q for each task: an invertible, differentiable map of standard normal noise.
pub trait Family: Module {
    /// Noise, `[tasks, count, dimensions]`, with the type and device of the parameters.
    fn noise(&self, count: usize, key: Key) -> Result<Tensor<3>, InferError>;

    /// The points for `noise`, and ln |det Jacobian|, `[tasks, count]` or `[tasks, 1]`.
    fn transform(&self, noise: Tensor<3>) -> (Tensor<3>, Tensor<2>);

    /// Draws, `[tasks, count, dimensions]`.
    fn sample(&self, count: usize, key: Key) -> Result<Tensor<3>, InferError> {
        Ok(self.transform(self.noise(count, key)?).0)
    }

    /// The evidence lower bound E[ln p − ln q], `[tasks]`, from `count` draws. It falls short of
    /// ln ∫ p by KL(q ‖ p).
    fn elbo(
        &self,
        target: &dyn LogDensity,
        count: usize,
        key: Key,
    ) -> Result<Tensor<1>, InferError> {
        let (ratios, _) = log_ratios(self, target, self.noise(count, key)?)?;
        Ok(ratios.mean_dim(1).flatten(0, 1))
    }
}

/// [`Family::noise`] for a family whose mean, `[tasks, 1, dimensions]`, is like `centre`.
fn noise_around(centre: Tensor<3>, count: usize, key: Key) -> Result<Tensor<3>, InferError> {
    let [tasks, _, dimensions] = centre.dims();
    check::points([tasks, count, dimensions])?;
    Ok(host::standard_normal([tasks, count, dimensions], key, &centre.inner()))
}

/// ln p(z) − ln q(z), `[tasks, count]`, and the score ∇ln p(z), at z = transform(`noise`).
fn log_ratios<Q: Family>(
    q: &Q,
    target: &dyn LogDensity,
    noise: Tensor<3>,
) -> Result<(Tensor<2>, Tensor<3>), InferError> {
    let (points, log_det) = q.transform(noise.clone());
    let Evaluation { log_density, score } = Evaluation::of(target, points)?.finite()?;
    Ok((log_density - log_normal(noise, 1.0) + log_det.inner(), score))
}

/// Σ over tasks of the mean of z·`score` + ln |det Jacobian|, `[1]`. With the score held constant
/// it has the bound's gradient, so the target needs no graph.
fn surrogate<Q: Family>(q: &Q, noise: Tensor<3>, score: Tensor<3>) -> Tensor<1> {
    let (points, log_det) = q.transform(noise);
    ((points * score).sum_dim(2).squeeze_dim::<2>(2) + log_det).mean_dim(1).sum()
}

/// How [`Vi`] runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ViSettings {
    /// Adam's steps.
    pub schedule: Schedule,
    /// The draws for each task in a step.
    pub particles: usize,
    /// The share of the steps over which the log-density's weight rises from 0.01 to 1 (Rezende
    /// and Mohamed 2015). That helps a flow to find several modes.
    pub annealing: f64,
}

impl Default for ViSettings {
    fn default() -> Self {
        Self { schedule: Schedule::default(), particles: 16, annealing: 0.0 }
    }
}

/// The part of the state that does not depend on the target, which may change from step to step.
#[derive(Clone, Debug)]
struct Bound<Q> {
    optimiser: Optimiser<Q>,
    settings: ViSettings,
}

impl<Q: Family> Bound<Q> {
    fn new(start: Q, settings: ViSettings) -> Result<Self, InferError> {
        within("particles", settings.particles, 1..=1_000_000)?;
        within("annealing", settings.annealing, 0.0..=1.0)?;
        Ok(Self { optimiser: Optimiser::new(start, settings.schedule)?, settings })
    }

    fn raise(&mut self, target: &dyn LogDensity, key: Key) -> Result<Climb, InferError> {
        let ViSettings { particles, annealing, .. } = self.settings;
        let elapsed = self.optimiser.elapsed();
        let heat = if elapsed < annealing { 0.01 + 0.99 * elapsed / annealing } else { 1.0 };
        let q = &self.optimiser.module;
        let noise = q.noise(particles, key)?;
        let (ratios, score) = log_ratios(q, target, noise.clone())?;
        let gradient = parameters::gradient(q, |q| surrogate(q, noise, score * heat));
        self.optimiser.climb(ratios, gradient)
    }
}

/// Raises the evidence lower bound of a [`Family`], which lowers KL(q ‖ p). That divergence
/// prefers a q that is too narrow to one that is too wide, and may settle on one mode.
#[derive(Clone)]
pub struct Vi<'a, Q> {
    target: &'a dyn LogDensity,
    bound: Bound<Q>,
}

impl<'a, Q: Family> Vi<'a, Q> {
    /// Starts from the distribution `start`.
    pub fn new(
        target: &'a dyn LogDensity,
        start: Q,
        settings: ViSettings,
    ) -> Result<Self, InferError> {
        Ok(Self { target, bound: Bound::new(start, settings)? })
    }

    /// q as it stands.
    pub fn approximation(&self) -> Q {
        self.bound.optimiser.module.valid()
    }
}

impl<Q: Family> Inference for Vi<'_, Q> {
    type Info = Climb;

    fn progress(&self) -> (usize, usize) {
        self.bound.optimiser.progress()
    }

    fn step(&mut self, key: Key) -> Result<Climb, InferError> {
        self.bound.raise(self.target, key)
    }
}
