//! A GP whose hyperparameters are integrated out over a grid.

use faer::Mat;
use priorwise_core::fewshot::{FewShot, Labelled, Ragged};
use priorwise_core::{Key, SettingError, settings::within};

use super::exact::{check_amplitude, nugget};
use super::mixtures::{Component, NormalMixtures};
use super::tridiagonal::{Pivot, Tridiagonal};
use super::{check_context, check_queries, each_task, values_of};
use crate::GpError;
use crate::stationary::{Stationary, check_positive};
use crate::statistics::{HALF_LOG_TAU, log_sum_exp};

/// Hyperparameters are dropped once they are this many nats less probable than the best.
const NEGLIGIBLE: f64 = 20.0;
/// The most kernels, and the most amplitudes.
const MAX_GRID: usize = 1 << 20;
/// The most components in one prediction, over all its queries.
const MAX_COMPONENTS: usize = 1 << 26;

/// The sizes of the function and of the noise.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Amplitude {
    /// The function's standard deviation.
    pub scale: f64,
    /// That of the noise.
    pub noise: f64,
}

/// A mixture of zero-mean [`ExactGp`](crate::ExactGp)s with one output, each weighted by its
/// posterior probability: the Bayes-optimal predictor of tasks drawn from that mixture.
///
/// Its prior is the product of one over kernels and one over amplitudes. A task costs one
/// factorisation for each kernel, which serves all the amplitudes, and keeps those that stay
/// within 20 nats of the most probable.
#[derive(Debug, Clone, PartialEq)]
pub struct IntegratedGp {
    /// Each with the logarithm of its prior probability.
    kernels: Vec<(f64, Stationary)>,
    amplitudes: Vec<(f64, Amplitude)>,
}

/// The posteriors of a batch of tasks under an [`IntegratedGp`].
#[derive(Debug, Clone)]
pub struct Weighed {
    context: Labelled,
    /// For each task, its log marginal likelihood and the kernels that remain plausible.
    tasks: Vec<(f64, Vec<Branch>)>,
}

/// One task under one kernel.
#[derive(Debug, Clone)]
struct Branch {
    kernel: Stationary,
    log_prior: f64,
    points: Mat<f64>,
    reduced: Tridiagonal,
    /// `Qᵀ y`.
    rotated: Vec<f64>,
    /// Each with `ln p(kernel, amplitude, y)`.
    amplitudes: Vec<(f64, Amplitude)>,
}

impl Branch {
    /// The rows of `L D Lᵀ`, the rotated covariance over `scale²`, each with its entry of `L⁻¹ Qᵀ y`.
    fn innovations(&self, of: Amplitude) -> impl Iterator<Item = (Pivot, f64)> {
        let rows = self.reduced.pivots(nugget(of.scale, of.noise)).zip(&self.rotated);
        rows.scan(0.0, |innovation, (pivot, label)| {
            *innovation = label - pivot.multiplier * *innovation;
            Some((pivot, *innovation))
        })
    }

    /// `ln N(y; 0, scale² R + noise² I)`.
    fn log_likelihood(&self, of: Amplitude) -> f64 {
        let (mut misfit, mut log_determinant, mut product) = (0.0, 0.0, 1.0_f64);
        for (pivot, innovation) in self.innovations(of) {
            misfit += innovation * innovation / pivot.value;
            product *= pivot.value;
            // A logarithm for each row would be most of the cost.
            if !(1e-100..1e100).contains(&product) {
                log_determinant += std::mem::replace(&mut product, 1.0).ln();
            }
        }
        // The cap leaves absurd labels with a finite likelihood, so that weights stay defined.
        let misfit = (misfit / (of.scale * of.scale)).min(1e300);
        let constant = self.rotated.len() as f64 * (of.scale.ln() + HALF_LOG_TAU);
        -0.5 * (misfit + log_determinant + product.ln()) - constant
    }

    /// The normals at row-major `queries`, `[amplitude][row]`, weighted relative to `best`.
    fn predict(&self, queries: &[f64], best: f64) -> Vec<Vec<Component>> {
        let cross = self.kernel.between(&self.kernel.embed(queries), &self.points);
        let cross = self.reduced.rotate(cross);
        let normals = |&(log_joint, of): &(f64, Amplitude)| {
            let [mut solved, mut means, mut explained] = [(); 3].map(|()| vec![0.0; cross.nrows()]);
            for (k, (pivot, innovation)) in self.innovations(of).enumerate() {
                let precision = 1.0 / pivot.value;
                let sums = means.iter_mut().zip(&mut explained);
                for ((solved, cross), (mean, explained)) in
                    solved.iter_mut().zip(cross.col_as_slice(k)).zip(sums)
                {
                    *solved = cross - pivot.multiplier * *solved;
                    *mean += *solved * precision * innovation;
                    *explained += *solved * precision * *solved;
                }
            }
            let (weight, nugget) = ((log_joint - best).exp(), nugget(of.scale, of.noise));
            let sd = |explained: f64| of.scale * ((1.0 - explained).max(0.0) + nugget).sqrt();
            let normal = |(mean, explained)| Component { weight, mean, sd: sd(explained) };
            means.into_iter().zip(explained).map(normal).collect()
        };
        self.amplitudes.iter().map(normals).collect()
    }
}

fn log_joints(branches: &[Branch]) -> impl Iterator<Item = f64> + Clone {
    branches.iter().flat_map(|branch| branch.amplitudes.iter().map(|&(log_joint, _)| log_joint))
}

impl IntegratedGp {
    /// Each kernel and each amplitude comes with a positive prior weight, on any scale.
    pub fn new(
        kernels: Vec<(f64, Stationary)>,
        amplitudes: Vec<(f64, Amplitude)>,
    ) -> Result<Self, SettingError> {
        within("number of kernels", kernels.len(), 1..=MAX_GRID)?;
        within("number of amplitudes", amplitudes.len(), 1..=MAX_GRID)?;
        let inputs = kernels[0].1.lengths.len();
        for (_, kernel) in &kernels {
            kernel.check()?;
            within("number of lengths", kernel.lengths.len(), inputs..=inputs)?;
        }
        amplitudes.iter().try_for_each(|(_, of)| check_amplitude(of.scale, of.noise))?;
        Ok(Self { kernels: normalised(kernels)?, amplitudes: normalised(amplitudes)? })
    }

    fn inputs(&self) -> usize {
        self.kernels[0].1.lengths.len()
    }

    fn branch(&self, log_prior: f64, kernel: &Stationary, rows: &Labelled, task: usize) -> Branch {
        let labels = values_of(rows.labels(), task);
        let points = kernel.embed(values_of(rows.inputs(), task));
        let reduced = Tridiagonal::new(kernel.among(&points, 0.0));
        let rotated = reduced.rotate(Mat::from_fn(1, labels.len(), |_, j| labels[j]));
        let rotated = (0..labels.len()).map(|j| rotated[(0, j)]).collect();
        let (kernel, amplitudes) = (kernel.clone(), Vec::new());
        let branch = Branch { kernel, log_prior, points, reduced, rotated, amplitudes };
        let weighed =
            |&(prior, of): &(f64, Amplitude)| (log_prior + prior + branch.log_likelihood(of), of);
        Branch { amplitudes: self.amplitudes.iter().map(weighed).collect(), ..branch }
    }

    /// For each task, the log density of all its `queries` together, given its context.
    pub fn joint_log_prob(
        &self,
        adapted: &Weighed,
        queries: &Labelled,
    ) -> Result<Vec<f64>, GpError> {
        check_queries(queries.inputs(), adapted.tasks.len(), self.inputs())?;
        check_context(queries, self.inputs(), 1)?;
        let all = adapted.context.joined(queries)?;
        check_context(&all, self.inputs(), 1)?;
        each_task(adapted.tasks.len(), |task| {
            let (log_evidence, branches) = &adapted.tasks[task];
            let extended = |branch: &Branch| {
                log_sum_exp(log_joints(&[self.branch(
                    branch.log_prior,
                    &branch.kernel,
                    &all,
                    task,
                )]))
            };
            let terms: Vec<f64> = branches.iter().map(extended).collect();
            Ok(log_sum_exp(terms.into_iter()) - log_evidence)
        })
    }
}

/// Weights as the logarithms of probabilities.
fn normalised<T>(weighted: Vec<(f64, T)>) -> Result<Vec<(f64, T)>, SettingError> {
    weighted.iter().try_for_each(|(weight, _)| check_positive("weight", *weight))?;
    let total: f64 = weighted.iter().map(|(weight, _)| weight).sum();
    Ok(weighted.into_iter().map(|(weight, value)| ((weight / total).ln(), value)).collect())
}

/// Both steps are deterministic and ignore their key.
impl FewShot for IntegratedGp {
    type Adapted = Weighed;
    type Prediction = NormalMixtures;
    type Error = GpError;

    fn adapt(&self, context: &Labelled, _: Key) -> Result<Weighed, GpError> {
        check_context(context, self.inputs(), 1)?;
        let tasks = each_task(context.inputs().tasks(), |task| {
            let (mut branches, mut best) = (Vec::new(), f64::NEG_INFINITY);
            for (log_prior, kernel) in &self.kernels {
                let branch = self.branch(*log_prior, kernel, context, task);
                let own = log_joints(std::slice::from_ref(&branch)).fold(f64::MIN, f64::max);
                best = best.max(own);
                branches.extend((own >= best - NEGLIGIBLE).then_some(branch));
            }
            branches.retain_mut(|branch| {
                branch.amplitudes.retain(|&(log_joint, _)| log_joint >= best - NEGLIGIBLE);
                !branch.amplitudes.is_empty()
            });
            Ok((log_sum_exp(log_joints(&branches)), branches))
        })?;
        Ok(Weighed { context: context.clone(), tasks })
    }

    fn predict(
        &self,
        adapted: &Weighed,
        queries: &Ragged,
        _: Key,
    ) -> Result<NormalMixtures, GpError> {
        check_queries(queries, adapted.tasks.len(), adapted.context.inputs().width())?;
        let sizes = adapted.tasks.iter().map(|(_, branches)| log_joints(branches).count());
        let components: usize = sizes.zip(queries.lengths()).map(|(size, rows)| size * rows).sum();
        within("queries × plausible grid points", components, 0..=MAX_COMPONENTS)?;
        Ok(NormalMixtures::in_blocks(queries, 1, |task, points| {
            let branches = &adapted.tasks[task].1;
            let best = log_joints(branches).fold(f64::MIN, f64::max);
            let parts: Vec<_> = branches.iter().flat_map(|of| of.predict(points, best)).collect();
            let total: f64 = parts.iter().map(|part| part[0].weight).sum();
            let share = |part: Component| Component { weight: part.weight / total, ..part };
            let row = |row| parts.iter().map(move |part: &Vec<Component>| share(part[row]));
            (0..points.len() / queries.width()).flat_map(row).collect()
        }))
    }
}
