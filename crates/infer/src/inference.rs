//! The shape that every iterative method has, and the optimiser that they share.

use burn::{
    module::{Module, Param},
    tensor::Tensor,
};
use priorwise_core::{Key, SettingError, settings::within};
use priorwise_models::{Adam, cosine_decay, host};
use priorwise_ops::AdamStep;
use serde::{Deserialize, Serialize};

use crate::InferError;

/// The most steps of any method.
pub(crate) const MAX_STEPS: usize = 1_000_000_000;

/// The state of an iterative method, which its `new` builds from a target, a start and settings.
pub trait Inference: Sized {
    /// What a step reports.
    type Info;

    /// The steps taken so far, and the steps that the settings ask for.
    fn progress(&self) -> (usize, usize);

    /// Takes one step. After an error the state is as it was before.
    fn step(&mut self, key: Key) -> Result<Self::Info, InferError>;

    /// Takes the remaining steps. Step n, counted from 0, gets `key.index(n)`.
    fn fit(mut self, key: Key) -> Result<Self, InferError> {
        let (taken, steps) = self.progress();
        for step in taken..steps {
            self.step(key.index(step as u64))?;
        }
        Ok(self)
    }
}

/// How long and how fast Adam climbs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// The number of steps.
    pub steps: usize,
    /// The first rate, which is roughly the most that a coordinate moves in a step. It falls on a
    /// cosine to zero, where it stays.
    pub learning_rate: f64,
}

impl Default for Schedule {
    fn default() -> Self {
        Self { steps: 1_000, learning_rate: 0.05 }
    }
}

/// What a step of an optimising method reports.
#[derive(Clone, Debug, PartialEq)]
pub struct Climb {
    /// Each task's objective before the step: the evidence lower bound for variational methods,
    /// and the particles' mean log-density for the others.
    pub objective: Vec<f64>,
    /// The norm of the gradient, or of the Stein direction, over all tasks.
    pub gradient_norm: f64,
}

/// A module and Adam's state for it.
#[derive(Clone, Debug)]
pub(crate) struct Optimiser<M> {
    pub module: M,
    adam: Adam,
    schedule: Schedule,
    taken: usize,
}

impl<M: Module> Optimiser<M> {
    pub fn new(module: M, schedule: Schedule) -> Result<Self, SettingError> {
        within("steps", schedule.steps, 0..=MAX_STEPS)?;
        within("learning_rate", schedule.learning_rate, 0.0..=1e6)?;
        Ok(Self { adam: Adam::new(&module), module, schedule, taken: 0 })
    }

    pub fn progress(&self) -> (usize, usize) {
        (self.taken, self.schedule.steps)
    }

    /// The share of the steps that has been taken, at most 1.
    pub fn elapsed(&self) -> f64 {
        (self.taken as f64 / self.schedule.steps as f64).min(1.0)
    }

    /// Moves along `gradient`, that of the mean over particles of `objective`, `[tasks, particles]`.
    pub fn climb(
        &mut self,
        objective: Tensor<2>,
        gradient: Vec<Tensor<1>>,
    ) -> Result<Climb, InferError> {
        let rate = self.schedule.learning_rate * cosine_decay(self.elapsed());
        // Clipping the norm over all tasks would make one task's answer depend on the others.
        let step = AdamStep { rate, number: self.taken + 1, max_norm: f32::MAX.into() };
        let (mut module, mut adam) = (self.module.clone(), self.adam.clone());
        let downhill = gradient.into_iter().map(Tensor::neg).collect();
        let gradient_norm = host::values(adam.step(&mut module, downhill, step))[0];
        if !gradient_norm.is_finite() {
            return Err(InferError::Diverged { step: step.number });
        }
        (self.module, self.adam, self.taken) = (module, adam, step.number);
        Ok(Climb { objective: host::values(objective.mean_dim(1)), gradient_norm })
    }
}

/// Points `[tasks, particles, dimensions]` that Adam moves.
pub(crate) type Particles = Optimiser<Param<Tensor<3>>>;

impl Particles {
    pub fn starting_at(points: Tensor<3>, schedule: Schedule) -> Result<Self, SettingError> {
        crate::check::points(points.dims())?;
        Self::new(Param::from_tensor(points.inner()), schedule)
    }

    pub fn points(&self) -> Tensor<3> {
        self.module.val().inner()
    }

    pub fn follow(
        &mut self,
        log_density: Tensor<2>,
        direction: Tensor<3>,
    ) -> Result<Climb, InferError> {
        self.climb(log_density, vec![direction.flatten(0, 2)])
    }
}
