//! Exact regression with given hyperparameters (Rasmussen and Williams 2006, algorithm 2.1).

use faer::Mat;
use priorwise_core::fewshot::{FewShot, Labelled, Ragged};
use priorwise_core::{Key, SettingError};
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::mixtures::{Component, NormalMixtures};
use super::{JITTER, MAX_EXACT_ROWS, check, check_context, check_queries, each_task, values_of};
use crate::GpError;
use crate::linalg::{Whitener, cholesky, product};
use crate::stationary::{MAX_VALUE, Stationary, check_positive};

/// `y = mean + scale · f(x) + noise · ε`, where `f` has the covariance `kernel`. Each column of
/// the labels is an independent draw from this prior.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExactGp {
    /// The correlation of the function's values.
    pub kernel: Stationary,
    /// Their mean.
    pub mean: f64,
    /// Their standard deviation.
    pub scale: f64,
    /// The standard deviation of the noise. It counts as at least 1e-5 of `scale`.
    pub noise: f64,
}

/// The posteriors of a batch of tasks under an [`ExactGp`] or a [`RefittedGp`](crate::RefittedGp).
#[derive(Debug, Clone)]
pub struct Conditioned {
    pub(super) inputs: usize,
    pub(super) outputs: usize,
    /// For each task, posteriors that cover the outputs in order.
    pub(super) tasks: Vec<Vec<Posterior>>,
}

/// One task's posterior over outputs that share their hyperparameters.
#[derive(Debug, Clone)]
pub(super) struct Posterior {
    prior: ExactGp,
    /// The embedded context.
    points: Mat<f64>,
    /// Of the labels' covariance, in units of `scale²`.
    whitener: Whitener,
    /// The whitened gaps between the labels and the prior mean, `[row, output]`.
    surprise: Mat<f64>,
}

impl ExactGp {
    /// A prior of mean zero.
    pub fn new(kernel: Stationary, scale: f64, noise: f64) -> Self {
        Self { kernel, mean: 0.0, scale, noise }
    }

    /// Refuses a bad kernel, a scale that is not positive, negative noise, and non-finite values.
    pub fn check(&self) -> Result<(), SettingError> {
        self.kernel.check()?;
        if self.mean.is_nan() || self.mean.abs() > MAX_VALUE {
            return Err(SettingError::new("mean", self.mean, "within ±1e100"));
        }
        check_amplitude(self.scale, self.noise)
    }

    /// The noise's variance as a share of the function's.
    pub(super) fn nugget(&self) -> f64 {
        nugget(self.scale, self.noise)
    }

    /// For each task, noisy labels of one function from the prior at its `inputs`.
    pub fn draw(&self, inputs: &Ragged, key: Key) -> Result<Ragged, GpError> {
        self.check()?;
        check("inputs", inputs, self.kernel.lengths.len())?;
        let (mut rng, mut labels) = (key.rng(), Vec::with_capacity(inputs.rows()));
        for (task, rows) in inputs.lengths().enumerate() {
            if rows > MAX_EXACT_ROWS {
                return Err(GpError::TooManyRows { task, rows });
            }
            let points = self.kernel.embed(values_of(inputs, task));
            let factor = cholesky(self.kernel.among(&points, self.nugget()))?;
            let white: Vec<f64> = (0..rows).map(|_| rng.sample(StandardNormal)).collect();
            let coloured = |i: usize| (0..=i).map(|j| factor[(i, j)] * white[j]).sum::<f64>();
            labels.extend((0..rows).map(|i| self.mean + self.scale * coloured(i)));
        }
        Ok(inputs.with_values(1, labels)?)
    }

    /// The posterior given row-major `inputs` and `labels`, `[row, output]`.
    pub(super) fn condition(self, inputs: &[f64], labels: &Mat<f64>) -> Result<Posterior, GpError> {
        let points = self.kernel.embed(inputs);
        let whitener = Whitener::new(self.kernel.among(&points, self.nugget()))?;
        let gaps = Mat::from_fn(labels.nrows(), labels.ncols(), |i, j| labels[(i, j)] - self.mean);
        let surprise = whitener.apply(gaps.as_ref());
        Ok(Posterior { prior: self, points, whitener, surprise })
    }
}

pub(super) fn nugget(scale: f64, noise: f64) -> f64 {
    (noise / scale).powi(2).max(JITTER)
}

pub(super) fn check_amplitude(scale: f64, noise: f64) -> Result<(), SettingError> {
    check_positive("scale", scale)?;
    let usable = (0.0..=1e12 * scale).contains(&noise);
    usable.then_some(()).ok_or_else(|| SettingError::new("noise", noise, "from 0 to 1e12 scales"))
}

impl Posterior {
    /// The normals at row-major `queries`, `[output][row]`.
    fn predict(&self, queries: &[f64]) -> Vec<Vec<Component>> {
        let ExactGp { kernel, mean, scale, .. } = &self.prior;
        let cross = kernel.between(&self.points, &kernel.embed(queries));
        let cross = self.whitener.apply(cross.as_ref());
        let sd = |explained: f64| scale * ((1.0 - explained).max(0.0) + self.prior.nugget()).sqrt();
        let sds: Vec<f64> = cross.col_iter().map(|column| sd(column.squared_norm_l2())).collect();
        let shifts = product(cross.transpose(), self.surprise.as_ref());
        let normal = |(shift, &sd)| Component { weight: 1.0, mean: mean + shift, sd };
        let output = |j| shifts.col_as_slice(j).iter().zip(&sds).map(normal).collect();
        (0..shifts.ncols()).map(output).collect()
    }
}

impl Conditioned {
    /// The hyperparameters that each task uses: one set if its outputs share them, or else one for
    /// each output.
    pub fn hyperparameters(&self) -> Vec<Vec<ExactGp>> {
        let own = |task: &Vec<Posterior>| task.iter().map(|part| part.prior.clone()).collect();
        self.tasks.iter().map(own).collect()
    }

    pub(super) fn predict(&self, queries: &Ragged) -> Result<NormalMixtures, GpError> {
        check_queries(queries, self.tasks.len(), self.inputs)?;
        Ok(NormalMixtures::in_blocks(queries, self.outputs, |task, points| {
            let outputs: Vec<_> =
                self.tasks[task].iter().flat_map(|of| of.predict(points)).collect();
            let row = |row| outputs.iter().map(move |output: &Vec<Component>| output[row]);
            (0..points.len() / self.inputs).flat_map(row).collect()
        }))
    }
}

/// Both steps are deterministic and ignore their key.
impl FewShot for ExactGp {
    type Adapted = Conditioned;
    type Prediction = NormalMixtures;
    type Error = GpError;

    fn adapt(&self, context: &Labelled, _: Key) -> Result<Conditioned, GpError> {
        self.check()?;
        let (inputs, outputs) = (self.kernel.lengths.len(), context.labels().width());
        check_context(context, inputs, outputs)?;
        let tasks = each_task(context.inputs().tasks(), |task| {
            let values = values_of(context.labels(), task);
            let labels =
                Mat::from_fn(values.len() / outputs, outputs, |i, j| values[i * outputs + j]);
            Ok(vec![self.clone().condition(values_of(context.inputs(), task), &labels)?])
        })?;
        Ok(Conditioned { inputs, outputs, tasks })
    }

    fn predict(
        &self,
        adapted: &Conditioned,
        queries: &Ragged,
        _: Key,
    ) -> Result<NormalMixtures, GpError> {
        adapted.predict(queries)
    }
}
