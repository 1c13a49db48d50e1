//! The marginal likelihood of many tasks with the shared mean integrated out, and its gradient.
//!
//! The latent labels are `z ~ N(0, blockdiag(K_t) + Φ P⁻¹ Φᵀ)`, where `K_t = L_t L_tᵀ` is a task's
//! own covariance, `Φ` the shared basis and `P` the prior precision of its weights. With
//! `W = L⁻¹Φ`, the weights' posterior has precision `A = P + WᵀW` and mean `w = A⁻¹WᵀL⁻¹z`. With
//! `e = L⁻¹z − Ww`, Woodbury's identity gives, in time linear in the number of tasks,
//!
//! `−2 ln p(z) = eᵀe + wᵀPw + Σ ln det K_t + ln det A − ln det P + n ln 2π`.

use faer::{Mat, MatRef, Scale};
use rayon::prelude::*;

use super::hyper::Hyper;
use crate::GpError;
use crate::features::Design;
use crate::kernel::Gram;
use crate::linalg::{Whitener, add_product, inner, product};
use crate::statistics::HALF_LOG_TAU;

/// The model at one setting of its hyperparameters.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub hyper: &'a Hyper,
    pub groups: &'a [usize],
    pub inducing: &'a Mat<f64>,
}

/// Consecutive tasks that one thread handles. Sums run over blocks in order, and the blocks do not
/// depend on the number of threads, so neither do the results.
pub struct Block {
    pub tasks: Vec<Design>,
    /// The tasks' labels, end to end.
    pub labels: Vec<f64>,
}

/// A block after each task's own covariance has been divided out.
pub struct Whitened {
    tasks: Vec<Factored>,
    /// `W`, `[row, weight]`.
    basis: Mat<f64>,
    /// `L⁻¹z`, `[row, 1]`.
    latent: Mat<f64>,
    /// `WᵀW` and `WᵀL⁻¹z`: what the block says about the shared weights.
    precision: Mat<f64>,
    information: Mat<f64>,
}

struct Factored {
    whitener: Whitener,
    task_basis: Mat<f64>,
    task_gram: Gram,
    /// `[inducing point, row]`.
    sections: Gram,
}

/// The Gaussian belief about the shared weights, in natural parameters.
pub struct Belief {
    precision: Mat<f64>,
    information: Mat<f64>,
}

/// `−ln p(z)` and its gradients. The warp's entries in `by_hyper` are zero.
pub struct Loss {
    pub value: f64,
    pub by_hyper: Hyper,
    pub by_latent: Vec<f64>,
}

impl Belief {
    pub fn absorb(&mut self, block: &Whitened) {
        self.precision += &block.precision;
        self.information += &block.information;
    }

    /// The mean `w`, and the whitener of the precision `A`.
    pub fn solve(self) -> Result<(Mat<f64>, Whitener), GpError> {
        let whitener = Whitener::new(self.precision)?;
        let half = whitener.apply(self.information.as_ref());
        Ok((whitener.apply_transposed(half.as_ref()), whitener))
    }
}

impl Model<'_> {
    /// The inducing points' correlations.
    pub fn inducing_gram(&self) -> Gram {
        self.hyper.shared_correlation().gram(self.inducing, self.inducing)
    }

    /// The belief about the shared weights before any task.
    pub fn prior(&self) -> Belief {
        let precision = self.hyper.shared_precision(&self.inducing_gram(), self.groups);
        Belief { information: Mat::zeros(precision.nrows(), 1), precision }
    }

    /// `Φ`, `[row, weight]`, and the kernel sections that are its last columns.
    pub fn shared_basis(&self, design: &Design) -> (Mat<f64>, Gram) {
        let sections = self.hyper.shared_correlation().gram(self.inducing, &design.points);
        (faer::concat![[design.linear, sections.values.transpose()]], sections)
    }

    /// Factorises each task of a block, whose labels have the `latent` values.
    pub fn whiten(&self, block: &Block, latent: &[f64]) -> Result<Whitened, GpError> {
        let raw = MatRef::from_column_major_slice(latent, latent.len(), 1);
        let mut basis = Mat::zeros(raw.nrows(), self.groups.len() + self.inducing.nrows());
        let mut latent = Mat::zeros(raw.nrows(), 1);
        let mut tasks = Vec::with_capacity(block.tasks.len());
        for (design, rows) in block.spans() {
            let task_basis = self.hyper.task_basis(design, self.groups);
            let task_gram = self.hyper.task_kernel.gram(&design.points, &design.points);
            let whitener = Whitener::new(self.hyper.task_covariance(&task_gram, &task_basis))?;
            let (shared, sections) = self.shared_basis(design);
            basis.get_mut(rows.clone(), ..).copy_from(whitener.apply(shared.as_ref()));
            latent.get_mut(rows.clone(), ..).copy_from(whitener.apply(raw.get(rows, ..)));
            tasks.push(Factored { whitener, task_basis, task_gram, sections });
        }
        let precision = product(basis.transpose(), basis.as_ref());
        let information = product(basis.transpose(), latent.as_ref());
        Ok(Whitened { tasks, basis, latent, precision, information })
    }

    /// The loss of `blocks` whose labels have the `latent` values, one list a block.
    pub fn loss(&self, blocks: &[Block], latent: &[Vec<f64>]) -> Result<Loss, GpError> {
        let whitened = blocks.par_iter().zip(latent).map(|(block, z)| self.whiten(block, z));
        let whitened = whitened.collect::<Result<Vec<_>, _>>()?;
        let mut belief = self.prior();
        let prior_precision = belief.precision.clone();
        whitened.iter().for_each(|block| belief.absorb(block));
        let (mean, whitener) = belief.solve()?;
        let covariance = whitener.inverse();

        let mut total = self.weights_loss(prior_precision, &mean, &covariance)?;
        total.value += 0.5 * whitener.log_determinant();
        let parts = blocks.par_iter().zip(&whitened);
        let parts =
            parts.map(|(block, whitened)| self.block_loss(block, whitened, &mean, &covariance));
        for mut part in parts.collect::<Vec<_>>() {
            total.value += part.value;
            let pairs = total.by_hyper.values_mut().zip(part.by_hyper.values_mut());
            pairs.for_each(|(sum, term)| *sum += *term);
            total.by_latent.append(&mut part.by_latent);
        }
        Ok(total)
    }

    /// `½ (wᵀPw − ln det P)`, with the whole loss's gradient through `P`, which is
    /// `½ (A⁻¹ + wwᵀ − P⁻¹)`.
    fn weights_loss(
        &self,
        precision: Mat<f64>,
        mean: &Mat<f64>,
        covariance: &Mat<f64>,
    ) -> Result<Loss, GpError> {
        let prior = Whitener::new(precision.clone())?;
        let energy = inner(mean.as_ref(), product(precision.as_ref(), mean.as_ref()).as_ref());
        let mut pull = Scale(0.5) * (covariance - prior.inverse());
        add_product(pull.as_mut(), 0.5, mean.as_ref(), mean.transpose());

        let mut by_hyper = self.hyper.zeroed();
        for (j, &group) in self.groups.iter().enumerate() {
            by_hyper.shared_log_sds[group] -= 2.0 * pull[(j, j)] * precision[(j, j)];
        }
        let linear = self.groups.len();
        let pull = pull.get(linear.., linear..);
        let by_correlation = Scale(1.0 / self.hyper.shared_kernel.variance()) * pull;
        let (points, by_kernel) = ((self.inducing, self.inducing), &mut by_hyper.shared_kernel);
        self.hyper.shared_correlation().add_gradient(
            points,
            &self.inducing_gram(),
            by_correlation.as_ref(),
            by_kernel,
        );
        by_kernel.log_amplitude = -2.0 * inner(pull, precision.get(linear.., linear..));
        Ok(Loss { value: 0.5 * (energy - prior.log_determinant()), by_hyper, by_latent: vec![] })
    }

    /// A block's terms of the loss, with the whole loss's gradients: `L⁻ᵀe` for `z`,
    /// `L⁻ᵀ(WA⁻¹ − ewᵀ)` for `Φ`, and `½ L⁻ᵀ(I − WA⁻¹Wᵀ − eeᵀ)L⁻¹` for each `K_t`.
    fn block_loss(
        &self,
        block: &Block,
        whitened: &Whitened,
        mean: &Mat<f64>,
        covariance: &Mat<f64>,
    ) -> Loss {
        let errors = &whitened.latent - product(whitened.basis.as_ref(), mean.as_ref());
        let gains = product(whitened.basis.as_ref(), covariance.as_ref());
        let linear = self.groups.len();
        let correlation = self.hyper.shared_correlation();
        let mut loss = Loss {
            value: 0.5 * errors.squared_norm_l2() + HALF_LOG_TAU * errors.nrows() as f64,
            by_hyper: self.hyper.zeroed(),
            by_latent: Vec::with_capacity(errors.nrows()),
        };
        for ((design, rows), task) in block.spans().zip(&whitened.tasks) {
            let [error, gain, basis] =
                [&errors, &gains, &whitened.basis].map(|all| all.get(rows.clone(), ..));
            loss.value += 0.5 * task.whitener.log_determinant();
            let by_latent = task.whitener.apply_transposed(error);
            loss.by_latent.extend(by_latent.col_as_slice(0));

            let mut by_sections = task.whitener.apply_transposed(gain.get(.., linear..));
            add_product(
                by_sections.as_mut(),
                -1.0,
                by_latent.as_ref(),
                mean.get(linear.., ..).transpose(),
            );
            let points = (self.inducing, &design.points);
            correlation.add_gradient(
                points,
                &task.sections,
                by_sections.transpose(),
                &mut loss.by_hyper.shared_kernel,
            );

            let mut core = Mat::from_fn(rows.len(), rows.len(), |i, j| {
                0.5 * (f64::from(i == j) - error[(i, 0)] * error[(j, 0)])
            });
            add_product(core.as_mut(), -0.5, gain, basis.transpose());
            let half = task.whitener.apply_transposed(core.as_ref());
            let by_covariance = task.whitener.apply_transposed(half.transpose());
            self.add_task_gradient(design, task, &by_covariance, &mut loss.by_hyper);
        }
        // The sections have unit amplitude: the shared amplitude acts through `P` alone.
        loss.by_hyper.shared_kernel.log_amplitude = 0.0;
        loss
    }

    /// Carries the gradient for `K_t = T Tᵀ + Matérn + noise · I` back to the hyperparameters.
    fn add_task_gradient(
        &self,
        design: &Design,
        task: &Factored,
        pull: &Mat<f64>,
        gradient: &mut Hyper,
    ) {
        let points = (&design.points, &design.points);
        self.hyper.task_kernel.add_gradient(
            points,
            &task.task_gram,
            pull.as_ref(),
            &mut gradient.task_kernel,
        );
        let trace: f64 = (0..pull.nrows()).map(|i| pull[(i, i)]).sum();
        gradient.log_noise += 2.0 * (2.0 * self.hyper.log_noise).exp() * trace;
        let half_by_basis = product(pull.as_ref(), task.task_basis.as_ref());
        let column = |j: usize| half_by_basis.subcols(j, 1);
        for (j, &group) in self.groups.iter().enumerate() {
            let scaled = task.task_basis.subcols(j, 1);
            gradient.task_log_sds[group] += 2.0 * inner(column(j), scaled);
            if let Some(loading) = self.hyper.loadings.get(j) {
                let by_loading = 2.0 * inner(column(self.groups.len()), scaled);
                gradient.loadings[j] += by_loading;
                gradient.task_log_sds[group] += loading * by_loading;
            }
        }
    }
}

impl Block {
    /// Each task with its rows in the block.
    fn spans(&self) -> impl Iterator<Item = (&Design, std::ops::Range<usize>)> {
        self.tasks.iter().scan(0, |end, design| {
            let start = *end;
            *end += design.linear.nrows();
            Some((design, start..*end))
        })
    }
}
