//! Markov chains that follow the gradient: Hamiltonian Monte Carlo, and Langevin dynamics, which
//! is the same with one leapfrog step (Neal 2011).

use burn::tensor::Tensor;
use priorwise_core::{Key, SettingError, settings::within};
use priorwise_models::host;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::{
    Evaluation, InferError, Inference, LogDensity, check, density::squared_length,
    inference::MAX_STEPS,
};

/// A trajectory whose energy grows by more than this has left the stable region.
const DIVERGENCE: f64 = 1_000.0;

/// How a chain moves, with step size ε and a unit mass matrix.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Transition {
    /// Leapfrog steps and a Metropolis test. ε varies by up to a half from one trajectory to the
    /// next, so that none keeps returning to its start.
    Hamiltonian {
        /// The steps of a trajectory.
        leapfrog_steps: usize,
    },
    /// x + ½ε²·score + ε·noise, and a Metropolis test (Roberts and Tweedie 1996).
    AdjustedLangevin,
    /// The same move, always taken, with ε fixed. A Gaussian's variance σ² comes out too large,
    /// as σ²/(1 − ε²/4σ²).
    UnadjustedLangevin,
}

/// How [`Chains`] run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChainSettings {
    /// The move.
    pub transition: Transition,
    /// The steps before any is kept. With a Metropolis test they adapt each task's step size.
    pub warm_up: usize,
    /// The points kept from each chain.
    pub draws: usize,
    /// The steps from one kept point to the next.
    pub thinning: usize,
    /// The first ε.
    pub step_size: f64,
    /// The mean probability of acceptance at which warm-up aims.
    pub target_acceptance: f64,
}

impl ChainSettings {
    /// Hamiltonian Monte Carlo.
    pub const HMC: Self = Self {
        transition: Transition::Hamiltonian { leapfrog_steps: 16 },
        warm_up: 200,
        draws: 200,
        thinning: 1,
        step_size: 0.1,
        target_acceptance: 0.8,
    };

    /// The Metropolis-adjusted Langevin algorithm.
    pub const MALA: Self = Self {
        transition: Transition::AdjustedLangevin,
        warm_up: 1_000,
        thinning: 10,
        target_acceptance: 0.574,
        ..Self::HMC
    };

    /// The unadjusted Langevin algorithm. Set `step_size` well below the target's least spread.
    pub const ULA: Self = Self { transition: Transition::UnadjustedLangevin, ..Self::MALA };

    fn check(&self, [tasks, chains, dimensions]: [usize; 3]) -> Result<(), SettingError> {
        if let Transition::Hamiltonian { leapfrog_steps } = self.transition {
            within("leapfrog_steps", leapfrog_steps, 1..=100_000)?;
        }
        within("warm_up", self.warm_up, 0..=MAX_STEPS)?;
        within("draws", self.draws, 1..=check::MAX_VALUES / (tasks * chains * dimensions))?;
        within("thinning", self.thinning, 1..=MAX_STEPS / self.draws)?;
        within("step_size", self.step_size, 1e-12..=1e6)?;
        within("target_acceptance", self.target_acceptance, 0.01..=0.999)
    }
}

/// What one step, or all steps after warm-up, did in one task.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ChainInfo {
    /// The mean probability of acceptance; 1 without a Metropolis test.
    pub acceptance: f64,
    /// The trajectories whose energy blew up or was not finite. All were rejected, and any after
    /// warm-up warn that the chains miss a part of the target.
    pub divergences: usize,
    /// ε.
    pub step_size: f64,
}

/// What the chains kept.
#[derive(Clone, Debug)]
pub struct Draws {
    /// `[tasks, draws × chains, dimensions]`: every chain's first draw, then the second, and so on.
    pub points: Tensor<3>,
    /// Each task's diagnostics after warm-up.
    pub info: Vec<ChainInfo>,
}

/// Several chains for each task, run in one batch.
#[derive(Clone)]
pub struct Chains<'a> {
    target: &'a dyn LogDensity,
    settings: ChainSettings,
    points: Tensor<3>,
    at_points: Evaluation,
    step_sizes: Vec<DualAveraging>,
    taken: usize,
    kept: Vec<Tensor<3>>,
    totals: Vec<ChainInfo>,
}

impl<'a> Chains<'a> {
    /// Starts from `start`, `[tasks, chains, dimensions]`, where the density must be finite.
    pub fn new(
        target: &'a dyn LogDensity,
        start: Tensor<3>,
        settings: ChainSettings,
    ) -> Result<Self, InferError> {
        let at_points = Evaluation::of(target, start.clone())?.finite()?;
        settings.check(start.dims())?;
        let tasks = start.dims()[0];
        Ok(Self {
            target,
            settings,
            points: start.inner(),
            at_points,
            step_sizes: vec![DualAveraging::new(settings.step_size); tasks],
            taken: 0,
            kept: Vec::new(),
            totals: vec![ChainInfo::default(); tasks],
        })
    }

    /// Where the chains are, `[tasks, chains, dimensions]`.
    pub fn points(&self) -> Tensor<3> {
        self.points.clone()
    }

    /// Takes the remaining steps, and returns what was kept.
    pub fn sample(self, key: Key) -> Result<Draws, InferError> {
        let Self { kept, totals, .. } = self.fit(key)?;
        Ok(Draws { points: Tensor::cat(kept, 1), info: totals })
    }

    /// The end of a trajectory from each point, the target there, and the energy gained.
    fn propose(
        &self,
        step_sizes: &[f64],
        key: Key,
    ) -> Result<(Tensor<3>, Evaluation, Vec<f64>), InferError> {
        let [tasks, chains, _] = self.points.dims();
        let (leapfrog_steps, jitter) = match self.settings.transition {
            Transition::Hamiltonian { leapfrog_steps } => (leapfrog_steps, 0.5),
            Transition::AdjustedLangevin | Transition::UnadjustedLangevin => (1, 0.0),
        };
        let mut rng = key.child("jitter").rng();
        let jittered = |at| step_sizes[at / chains] * (1.0 + jitter * rng.random_range(-1.0..1.0));
        let sizes = (0..tasks * chains).map(jittered).collect();
        let size = host::tensor(sizes, [tasks, chains, 1], &self.points);
        let half = size.clone() * 0.5;

        let first = host::standard_normal(self.points.dims(), key.child("momentum"), &self.points);
        let (mut points, mut at, mut momentum) =
            (self.points(), self.at_points.clone(), first.clone());
        for _ in 0..leapfrog_steps {
            momentum = momentum + at.score * half.clone();
            points = points + momentum.clone() * size.clone();
            at = Evaluation::of(self.target, points.clone())?;
            momentum = momentum + at.score.clone() * half.clone();
        }
        let kinetic = (squared_length(momentum) - squared_length(first)) * 0.5;
        let potential = self.at_points.log_density.clone() - at.log_density.clone();
        Ok((points, at, host::values(kinetic + potential)))
    }

    /// Moves each chain to its proposal with its probability.
    fn accept(&mut self, points: Tensor<3>, at: Evaluation, probabilities: &[f64], key: Key) {
        let [tasks, chains, _] = points.dims();
        let mut rng = key.rng();
        let moves = probabilities.iter().map(|&chance| f64::from(rng.random_bool(chance)));
        let moves = host::tensor(moves.collect(), [tasks, chains], &points).greater_elem(0.5);
        let wide = moves.clone().unsqueeze_dim::<3>(2).expand(points.dims());
        let Evaluation { log_density, score } = self.at_points.clone();
        self.points = self.points().mask_where(wide.clone(), points);
        self.at_points = Evaluation {
            log_density: log_density.mask_where(moves, at.log_density),
            score: score.mask_where(wide, at.score),
        };
    }

    /// Adapts during warm-up; afterwards adds up the diagnostics and keeps the draws.
    fn record(&mut self, info: &[ChainInfo]) {
        let ChainSettings { transition, warm_up, thinning, target_acceptance, .. } = self.settings;
        self.taken += 1;
        if self.taken > warm_up {
            let counted = self.taken - warm_up;
            for (total, info) in self.totals.iter_mut().zip(info) {
                total.acceptance += (info.acceptance - total.acceptance) / counted as f64;
                total.divergences += info.divergences;
                total.step_size = info.step_size;
            }
            if counted.is_multiple_of(thinning) && self.kept.len() < self.settings.draws {
                self.kept.push(self.points());
            }
        } else if transition != Transition::UnadjustedLangevin {
            for (step_size, info) in self.step_sizes.iter_mut().zip(info) {
                step_size.update(target_acceptance - info.acceptance, self.taken);
            }
        }
    }
}

impl Inference for Chains<'_> {
    type Info = Vec<ChainInfo>;

    fn progress(&self) -> (usize, usize) {
        (self.taken, self.settings.warm_up + self.settings.draws * self.settings.thinning)
    }

    fn step(&mut self, key: Key) -> Result<Vec<ChainInfo>, InferError> {
        let warming = self.taken < self.settings.warm_up;
        let step_sizes: Vec<_> = self.step_sizes.iter().map(|size| size.get(warming)).collect();
        let (points, mut at, mut gains) = self.propose(&step_sizes, key)?;
        if self.settings.transition == Transition::UnadjustedLangevin {
            at = at.finite()?;
            gains.fill(0.0);
        }
        let diverged = |gain: &f64| !gain.is_finite() || *gain > DIVERGENCE;
        let metropolis = |gain| if diverged(gain) { 0.0 } else { (-gain).exp().min(1.0) };
        let probabilities: Vec<f64> = gains.iter().map(metropolis).collect();
        self.accept(points, at, &probabilities, key.child("accept"));

        let chains = self.points.dims()[1];
        let of_task = |(task, step_size): (usize, f64)| ChainInfo {
            acceptance: probabilities[task * chains..][..chains].iter().sum::<f64>()
                / chains as f64,
            divergences: gains[task * chains..][..chains].iter().filter(|g| diverged(g)).count(),
            step_size,
        };
        let info: Vec<_> = step_sizes.into_iter().enumerate().map(of_task).collect();
        self.record(&info);
        Ok(info)
    }
}

/// A step size that seeks a given acceptance (Hoffman and Gelman 2014, section 3.2, with their
/// constants).
#[derive(Clone, Copy, Debug)]
struct DualAveraging {
    log_centre: f64,
    mean_shortfall: f64,
    log_latest: f64,
    log_average: f64,
}

impl DualAveraging {
    fn new(step_size: f64) -> Self {
        let log = step_size.ln();
        let log_centre = (10.0 * step_size).ln();
        Self { log_centre, mean_shortfall: 0.0, log_latest: log, log_average: log }
    }

    /// Warm-up explores with the latest value, and sampling uses the average.
    fn get(&self, warming: bool) -> f64 {
        if warming { self.log_latest } else { self.log_average }.exp()
    }

    /// Takes in by how much the acceptance of `step`, counted from 1, fell short.
    fn update(&mut self, shortfall: f64, step: usize) {
        let step = step as f64;
        self.mean_shortfall += (shortfall - self.mean_shortfall) / (step + 10.0);
        self.log_latest = self.log_centre - step.sqrt() / 0.05 * self.mean_shortfall;
        self.log_average += (self.log_latest - self.log_average) * step.powf(-0.75);
    }
}
