//! Ensembles: networks trained apart, each to the mode of a posterior of its own.

use burn::tensor::Tensor;
use priorwise_core::{Key, settings::within};
use priorwise_models::host;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::{
    Climb, Evaluation, InferError, Inference, Likelihood, NetworkPosterior, Schedule, check,
    inference::Particles,
};

/// What makes members differ, beside their initial weights, and so what their spread means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Diversity {
    /// Nothing: a deep ensemble (Lakshminarayanan, Pritzel and Blundell 2017). The spread is that
    /// between modes. Where there is one mode, as in a linear model, there is none.
    #[default]
    Deep,
    /// Each member sees the rows resampled with replacement (Efron 1979). The spread is that of
    /// the estimate over data sets. It nears the posterior's with many rows and a true model, and
    /// is zero in directions that the data do not reach, where the posterior is widest.
    Bootstrap,
    /// Each member's prior is centred on a draw from the prior, and real labels get a draw of the
    /// noise (Osband, Aslanides and Cassirer 2018). For a linear model with Gaussian noise the
    /// members are exact draws from the posterior. Class labels get no noise, so the spread is too
    /// small where the data dominate.
    Anchored,
}

/// How an [`Ensemble`] is trained.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnsembleSettings {
    /// The networks for each task.
    pub members: usize,
    /// What makes them differ.
    pub diversity: Diversity,
    /// Adam's steps, each on all rows.
    pub schedule: Schedule,
}

impl Default for EnsembleSettings {
    fn default() -> Self {
        Self { members: 10, diversity: Diversity::default(), schedule: Schedule::default() }
    }
}

/// The members of every task, trained in one batch.
#[derive(Clone, Debug)]
pub struct Ensemble {
    /// Member m of task t is task m·tasks + t here, with one particle.
    posteriors: NetworkPosterior,
    particles: Particles,
    /// anchor/sd²: what centring the prior on an anchor adds to the score.
    pull: Tensor<3>,
    tasks: usize,
}

impl Ensemble {
    /// Draws each member's initial weights, data and anchor.
    pub fn new(
        posterior: &NetworkPosterior,
        settings: EnsembleSettings,
        key: Key,
    ) -> Result<Self, InferError> {
        let EnsembleSettings { members, diversity, schedule } = settings;
        within("members", members, 1..=1_000_000)?;
        posterior.check_particles(members)?;
        let tasks = posterior.tasks();
        let mut posteriors = posterior.repeated(members);
        let start = posteriors.initial(1, key.child("start"))?;

        let (examples, mut pull) = (&mut posteriors.examples, start.zeros_like());
        match diversity {
            Diversity::Deep => {}
            Diversity::Bootstrap => examples.shares = resample(&examples.shares, key.child("rows")),
            Diversity::Anchored => {
                let sd = posterior.prior.gaussian_sd("an anchored ensemble")?;
                pull = host::standard_normal(start.dims(), key.child("anchors"), &start) / sd;
                if let Likelihood::Gaussian { noise_sd } = posterior.likelihood {
                    let noise =
                        host::standard_normal(examples.labels.dims(), key.child("noise"), &start);
                    // A row with share s stands for one whose noise has 1/s of the variance.
                    let spread = examples.shares.clone().clamp_min(1e-12).sqrt().recip() * noise_sd;
                    examples.labels = examples.labels.clone() + noise * spread;
                }
            }
        }
        Ok(Self { posteriors, particles: Particles::starting_at(start, schedule)?, pull, tasks })
    }

    /// The members' weights, `[tasks, members, parameters]`.
    pub fn points(&self) -> Tensor<3> {
        let points = self.particles.points();
        let [all, _, parameters] = points.dims();
        points.reshape([all / self.tasks, self.tasks, parameters]).swap_dims(0, 1)
    }
}

impl Inference for Ensemble {
    type Info = Climb;

    fn progress(&self) -> (usize, usize) {
        self.particles.progress()
    }

    fn step(&mut self, _: Key) -> Result<Climb, InferError> {
        let points = self.particles.points();
        let Evaluation { log_density, score } = Evaluation::of(&self.posteriors, points.clone())?;
        let members = points.dims()[0] / self.tasks;
        let tilt = (points * self.pull.clone()).sum_dim(2).squeeze_dim::<2>(2);
        let log_density = (log_density + tilt).reshape([members, self.tasks]).transpose();
        check::finite("the log-density", &log_density)?;
        self.particles.follow(log_density, score + self.pull.clone())
    }
}

/// Multiplies each share, `[tasks, rows, 1]`, by how often its row comes up in as many draws as
/// the task has rows. Padding is neither counted nor drawn.
fn resample(shares: &Tensor<3>, key: Key) -> Tensor<3> {
    let [tasks, rows, _] = shares.dims();
    let (given, mut drawn) = (host::values(shares.clone()), vec![0.0; tasks * rows]);
    for (task, key) in key.indices(0..tasks).into_iter().enumerate() {
        let real: Vec<_> = (task * rows..(task + 1) * rows).filter(|&at| given[at] > 0.0).collect();
        let mut rng = key.rng();
        for _ in &real {
            let at = real[rng.random_range(0..real.len())];
            drawn[at] += given[at];
        }
    }
    host::tensor(drawn, shares.dims(), shares)
}
