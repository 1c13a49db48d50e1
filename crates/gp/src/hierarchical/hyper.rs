//! The hyperparameters and the covariances that they define.

use faer::Mat;
use serde::{Deserialize, Serialize};

use crate::features::Design;
use crate::kernel::{Gram, Matern32};
use crate::linalg::add_product;
use crate::warp::Shape;

/// The least noise variance, as a share of the warped labels' variance.
const MIN_NOISE: f64 = 1e-6;
/// The share of a task's diagonal added to it, so that rounding cannot outweigh the noise.
const ROUNDING: f64 = 1e-12;
/// Added to the diagonal of the inducing points' correlation matrix.
const JITTER: f64 = 1e-5;

/// Unconstrained hyperparameters. The same type holds a gradient, and the priors' means and sds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hyper {
    pub shape: Shape,
    pub log_noise: f64,
    /// Log standard deviations of the shared linear weights, one a group of columns.
    pub shared_log_sds: Vec<f64>,
    pub shared_kernel: Matern32,
    /// Log standard deviations of the independent parts of a task's offset and slopes.
    pub task_log_sds: Vec<f64>,
    /// One factor that moves a task's offset and numeric slopes together, in units of those
    /// standard deviations.
    pub loadings: Vec<f64>,
    pub task_kernel: Matern32,
    /// The typical value in each of [`Hyper::per_input`]. Only the prior uses them.
    pub typical: [f64; 4],
}

impl Hyper {
    /// Every value, in one fixed order.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut f64> {
        let Self { shape, shared_kernel, task_kernel, .. } = self;
        [&mut shape.shift, &mut shape.log_width, &mut self.log_noise]
            .into_iter()
            .chain([&mut shared_kernel.log_amplitude, &mut task_kernel.log_amplitude])
            .chain(&mut shared_kernel.log_rates)
            .chain(&mut task_kernel.log_rates)
            .chain(&mut self.shared_log_sds)
            .chain(&mut self.task_log_sds)
            .chain(&mut self.loadings)
            .chain(&mut self.typical)
    }

    /// The four lists that say, on a logarithmic scale, how much each input matters.
    pub fn per_input(&mut self) -> [&mut [f64]; 4] {
        [
            &mut self.shared_log_sds[1..],
            &mut self.shared_kernel.log_rates,
            &mut self.task_log_sds[1..],
            &mut self.task_kernel.log_rates,
        ]
    }

    pub fn to_vec(&self) -> Vec<f64> {
        self.clone().values_mut().map(|value| *value).collect()
    }

    /// The same structure, holding `values`.
    pub fn with(&self, values: impl IntoIterator<Item = f64>) -> Self {
        let mut hyper = self.clone();
        hyper.values_mut().zip(values).for_each(|(slot, value)| *slot = value);
        hyper
    }

    pub fn zeroed(&self) -> Self {
        self.with(std::iter::repeat(0.0))
    }

    pub fn noise_variance(&self) -> f64 {
        MIN_NOISE + (2.0 * self.log_noise).exp()
    }

    /// `T`, `[row, column + 1]`, such that `T Tᵀ` is the covariance of a task's linear part.
    pub fn task_basis(&self, design: &Design, groups: &[usize]) -> Mat<f64> {
        let mut basis = Mat::zeros(design.linear.nrows(), groups.len() + 1);
        for (j, &group) in groups.iter().enumerate() {
            let sd = self.task_log_sds[group].exp();
            let loading = self.loadings.get(j).unwrap_or(&0.0);
            for (i, x) in design.linear.col_as_slice(j).iter().enumerate() {
                basis[(i, j)] = sd * x;
                basis[(i, groups.len())] += loading * sd * x;
            }
        }
        basis
    }

    /// `B Bᵀ + Matérn + noise · I`, given the task kernel's `gram` and a `basis` `B`.
    pub fn task_covariance(&self, gram: &Gram, basis: &Mat<f64>) -> Mat<f64> {
        let mut covariance = gram.values.clone();
        add_product(covariance.as_mut(), 1.0, basis.as_ref(), basis.transpose());
        let noise = self.noise_variance();
        (0..basis.nrows())
            .for_each(|i| covariance[(i, i)] += noise + ROUNDING * covariance[(i, i)]);
        covariance
    }

    /// The shared kernel at unit amplitude. Its sections at the inducing points are basis functions.
    pub fn shared_correlation(&self) -> Matern32 {
        Matern32 { log_amplitude: 0.0, ..self.shared_kernel.clone() }
    }

    /// The prior precision of the shared weights: diagonal for the linear ones, then
    /// `R / amplitude²`, where `R` is the inducing points' correlation matrix.
    pub fn shared_precision(&self, inducing: &Gram, groups: &[usize]) -> Mat<f64> {
        let (linear, points) = (groups.len(), inducing.values.nrows());
        let mut precision = Mat::zeros(linear + points, linear + points);
        for (j, &group) in groups.iter().enumerate() {
            precision[(j, j)] = (-2.0 * self.shared_log_sds[group]).exp();
        }
        let scale = faer::Scale(1.0 / self.shared_kernel.variance());
        precision.get_mut(linear.., linear..).copy_from(scale * jittered(inducing));
        precision
    }
}

/// A correlation matrix made safe to factorise.
pub fn jittered(correlation: &Gram) -> Mat<f64> {
    let mut matrix = correlation.values.clone();
    (0..matrix.nrows()).for_each(|i| matrix[(i, i)] += JITTER);
    matrix
}
