//! Particles that climb a log-density: each on its own, or together by SVGD.

use burn::tensor::Tensor;
use priorwise_core::{Key, settings::within};
use serde::{Deserialize, Serialize};

use crate::{
    Climb, Evaluation, InferError, Inference, LogDensity, Schedule,
    check::MAX_VALUES,
    inference::Particles,
    stein::{Convention, stein_direction},
};

/// Gradient ascent from each starting point to a mode: the MAP estimate, if the target is a
/// posterior. Several starts find several modes, but say nothing of their widths or masses.
#[derive(Clone)]
pub struct Ascent<'a> {
    target: &'a dyn LogDensity,
    particles: Particles,
}

impl<'a> Ascent<'a> {
    /// Starts from `start`, `[tasks, particles, dimensions]`.
    pub fn new(
        target: &'a dyn LogDensity,
        start: Tensor<3>,
        schedule: Schedule,
    ) -> Result<Self, InferError> {
        Ok(Self { target, particles: Particles::starting_at(start, schedule)? })
    }

    /// `[tasks, particles, dimensions]`.
    pub fn points(&self) -> Tensor<3> {
        self.particles.points()
    }
}

impl Inference for Ascent<'_> {
    type Info = Climb;

    fn progress(&self) -> (usize, usize) {
        self.particles.progress()
    }

    fn step(&mut self, _: Key) -> Result<Climb, InferError> {
        let Evaluation { log_density, score } =
            Evaluation::of(self.target, self.points())?.finite()?;
        self.particles.follow(log_density, score)
    }
}

/// How [`Svgd`] runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SvgdSettings {
    /// Adam's steps along the Stein direction.
    pub schedule: Schedule,
    /// The kernel's bandwidth and repulsion. Only the textbook's has the target as its limit.
    pub convention: Convention,
}

/// Stein variational gradient descent (Liu and Wang 2016): particles share their gradients
/// through a kernel and repel each other, until together they stand for the target.
///
/// The spread is too small unless there are many more particles than dimensions.
#[derive(Clone)]
pub struct Svgd<'a> {
    target: &'a dyn LogDensity,
    particles: Particles,
    convention: Convention,
}

impl<'a> Svgd<'a> {
    /// Starts from `start`, `[tasks, particles, dimensions]`. Equal particles never part.
    pub fn new(
        target: &'a dyn LogDensity,
        start: Tensor<3>,
        settings: SvgdSettings,
    ) -> Result<Self, InferError> {
        let [tasks, count, _] = start.dims();
        let particles = Particles::starting_at(start, settings.schedule)?;
        // The kernel has particles² entries for each task.
        within("particles", count, 1..=(MAX_VALUES / tasks).isqrt())?;
        Ok(Self { target, particles, convention: settings.convention })
    }

    /// `[tasks, particles, dimensions]`.
    pub fn points(&self) -> Tensor<3> {
        self.particles.points()
    }
}

impl Inference for Svgd<'_> {
    type Info = Climb;

    fn progress(&self) -> (usize, usize) {
        self.particles.progress()
    }

    fn step(&mut self, _: Key) -> Result<Climb, InferError> {
        let Evaluation { log_density, score } =
            Evaluation::of(self.target, self.points())?.finite()?;
        self.particles.follow(log_density, stein_direction(self.points(), score, self.convention))
    }
}
