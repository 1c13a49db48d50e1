//! The Laplace approximation: a Gaussian at a mode, with the curvature there (MacKay 1992).

use burn::tensor::{DType, Tensor};
use faer::Mat;
use priorwise_core::{Key, settings::within};
use priorwise_gp::linalg::Whitener;
use priorwise_models::host;

use crate::{
    Evaluation, InferError, Kfac, LogDensity, NetworkPosterior, check,
    density::log_normaliser,
    fisher::{LayerPasses, layer_passes},
};

/// A Gaussian for each task, and the evidence that it implies.
///
/// Every constructor takes the modes as `[tasks, 1, dimensions]`, which is what
/// [`Ascent`](crate::Ascent) gives from one start. A diagonal precision gives each coordinate its
/// spread with the others held fixed, which is too small where they are correlated.
#[derive(Clone, Debug)]
pub struct Laplace {
    mode: Tensor<3>,
    spread: Spread,
    log_evidence: Tensor<1>,
}

#[derive(Clone, Debug)]
enum Spread {
    /// Standard deviations, `[tasks, 1, dimensions]`.
    Diagonal(Tensor<3>),
    /// R with covariance RᵀR, `[tasks, dimensions, dimensions]`.
    Full(Tensor<3>),
    Kronecker(Kfac),
}

impl Laplace {
    /// From the diagonal of any log-density's Hessian, by central differences of its gradient.
    ///
    /// The differences span 0.5% of max(|x|, 1) each way in `f32`, and 0.0006% in `f64`, so rescale
    /// a coordinate in which the curvature changes faster.
    pub fn diagonal(target: &dyn LogDensity, mode: Tensor<3>) -> Result<Self, InferError> {
        let peak = peak(target, &mode)?;
        let [tasks, _, size] = mode.dims();
        within("dimensions", size, 1..=100_000)?;
        let mut precision = vec![0.0; tasks * size];
        curvature_rows(target, &mode, |task, i, row| precision[task * size + i] = row[i])?;
        if let Some(at) = precision.iter().position(|&entry| entry <= 0.0) {
            return Err(InferError::NotAMaximum { task: at / size });
        }
        let precision = host::tensor(precision, mode.dims(), &peak);
        let log_det = precision.clone().log().sum_dim(2).flatten(0, 2);
        let spread = Spread::Diagonal(precision.sqrt().recip());
        Ok(Self::new(mode, spread, log_evidence(peak, log_det, size)))
    }

    /// From the whole Hessian of any log-density, by the differences of [`Self::diagonal`].
    pub fn full(target: &dyn LogDensity, mode: Tensor<3>) -> Result<Self, InferError> {
        let peak = peak(target, &mode)?;
        let [tasks, _, size] = mode.dims();
        within("dimensions", size, 1..=((1 << 26) / tasks).isqrt())?;
        let mut precisions = vec![Mat::<f64>::zeros(size, size); tasks];
        curvature_rows(target, &mode, |task, i, row| {
            for (j, entry) in row.iter().enumerate() {
                precisions[task][(i, j)] += 0.5 * entry;
                precisions[task][(j, i)] += 0.5 * entry;
            }
        })?;
        let (mut roots, mut log_dets) = (Vec::new(), Vec::new());
        for (task, precision) in precisions.into_iter().enumerate() {
            let whitener = Whitener::new(precision).or(Err(InferError::NotAMaximum { task }))?;
            let root = whitener.apply(Mat::identity(size, size).as_ref());
            roots.extend(root.row_iter().flat_map(|row| row.iter().copied()));
            log_dets.push(whitener.log_determinant());
        }
        let spread = Spread::Full(host::tensor(roots, [tasks, size, size], &peak));
        let log_det = host::tensor(log_dets, [tasks], &peak);
        Ok(Self::new(mode, spread, log_evidence(peak, log_det, size)))
    }

    /// From the diagonal of a network's Gauss-Newton matrix plus the prior's precision.
    /// Normalisation weights and moments stay as they are at the mode.
    pub fn gauss_newton_diagonal(
        posterior: &NetworkPosterior,
        mode: Tensor<3>,
    ) -> Result<Self, InferError> {
        let prior_sd = posterior.prior.gaussian_sd("a network's Laplace approximation")?;
        let peak = peak(posterior, &mode)?;
        let (network, weights) = posterior.frozen(mode.clone().inner().flatten(0, 1));
        let ((loss, noise_precision), examples) =
            (posterior.likelihood.loss(), &posterior.examples);
        let [tasks, rows, _] = examples.inputs.dims();

        let (mut sd, mut log_det, mut size) = (weights.zeros_like(), peak.zeros_like(), 0);
        for layer in layer_passes(&network, weights, examples, loss, noise_precision) {
            let precision = fisher_diagonal(&layer, rows) + prior_sd.powi(-2);
            log_det = log_det + precision.clone().log().sum_dim(1).flatten(0, 1);
            size += layer.span.len();
            sd = sd.slice_assign([0..tasks, layer.span], precision.sqrt().recip());
        }
        check::finite("the network's curvature", &log_det)?;
        let evidence = network_log_evidence(peak, log_det, size, mode.dims()[2], prior_sd);
        Ok(Self::new(mode, Spread::Diagonal(sd.unsqueeze_dim(1)), evidence))
    }

    /// From a network's [`Kfac`] precision (Ritter, Botev and Barber 2018).
    /// Normalisation weights and moments stay as they are at the mode.
    pub fn kfac(posterior: &NetworkPosterior, mode: Tensor<3>) -> Result<Self, InferError> {
        let prior_sd = posterior.prior.gaussian_sd("a network's Laplace approximation")?;
        let peak = peak(posterior, &mode)?;
        let (network, weights) = posterior.frozen(mode.clone().inner().flatten(0, 1));
        let ((loss, noise_precision), examples) =
            (posterior.likelihood.loss(), &posterior.examples);
        let kfac =
            Kfac::new(&network, weights, examples, loss, noise_precision, prior_sd.powi(-2))?;
        let evidence =
            network_log_evidence(peak, kfac.log_det(), kfac.size(), mode.dims()[2], prior_sd);
        Ok(Self::new(mode, Spread::Kronecker(kfac), evidence))
    }

    fn new(mode: Tensor<3>, spread: Spread, log_evidence: Tensor<1>) -> Self {
        Self { mode: mode.inner(), spread, log_evidence }
    }

    /// The mean, `[tasks, 1, dimensions]`.
    pub fn mode(&self) -> Tensor<3> {
        self.mode.clone()
    }

    /// The estimate of ln ∫ exp(log-density), `[tasks]`.
    pub fn log_evidence(&self) -> Tensor<1> {
        self.log_evidence.clone()
    }

    /// `[tasks, count, dimensions]`.
    pub fn sample(&self, count: usize, key: Key) -> Result<Tensor<3>, InferError> {
        let [tasks, _, size] = self.mode.dims();
        check::points([tasks, count, size])?;
        let noise = || host::standard_normal([tasks, count, size], key, &self.mode);
        let offsets = match &self.spread {
            Spread::Diagonal(sd) => noise() * sd.clone(),
            Spread::Full(root) => noise().matmul(root.clone()),
            Spread::Kronecker(kfac) => kfac.sample(count, key)?,
        };
        Ok(offsets + self.mode())
    }
}

/// The log-density at the modes, `[tasks]`.
fn peak(target: &dyn LogDensity, mode: &Tensor<3>) -> Result<Tensor<1>, InferError> {
    let [tasks, _, size] = mode.dims();
    check::shape("the modes", mode, [tasks, 1, size])?;
    Ok(Evaluation::of(target, mode.clone())?.finite()?.log_density.flatten(0, 1))
}

/// ln Z ≈ ln p(mode) + ½ `size` ln 2π − ½ ln det H.
fn log_evidence(peak: Tensor<1>, log_det: Tensor<1>, size: usize) -> Tensor<1> {
    peak - log_det * 0.5 + size as f64 * log_normaliser(1.0)
}

/// [`log_evidence`] where H covers `size` of the `parameters`. The rest count with the prior's
/// curvature, so that their prior's constant cancels.
fn network_log_evidence(
    peak: Tensor<1>,
    log_det: Tensor<1>,
    size: usize,
    parameters: usize,
    prior_sd: f64,
) -> Tensor<1> {
    log_evidence(peak, log_det, size) + (parameters - size) as f64 * log_normaliser(prior_sd)
}

/// Shows `visit` each task, coordinate i and row i of minus the Hessian.
fn curvature_rows(
    target: &dyn LogDensity,
    mode: &Tensor<3>,
    mut visit: impl FnMut(usize, usize, &[f64]),
) -> Result<(), InferError> {
    const AT_ONCE: usize = 64;
    let (mode, size) = (mode.clone().inner(), mode.dims()[2]);
    // The cube root of the precision balances rounding against the third derivative.
    let precision = if mode.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let steps = mode.clone().abs().clamp_min(1.0) * precision.cbrt();
    for first in (0..size).step_by(AT_ONCE) {
        let count = AT_ONCE.min(size - first);
        let axes = (0..count * size).map(|at| f64::from(at % size == first + at / size));
        let moves = host::tensor(axes.collect(), [1, count, size], &mode) * steps.clone();
        let score = |points| Ok::<_, InferError>(Evaluation::of(target, points)?.finite()?.score);
        let fall = score(mode.clone() - moves.clone())? - score(mode.clone() + moves.clone())?;
        let rows = host::values(fall / (moves.sum_dim(2) * 2.0));
        for (index, row) in rows.chunks(size).enumerate() {
            visit(index / count, first + index % count, row);
        }
    }
    Ok(())
}

/// Σ over rows and passes of a row's squared gradient for one layer, `[tasks, its parameters]`.
fn fisher_diagonal(layer: &LayerPasses, rows: usize) -> Tensor<2> {
    let [tasks, n, _] = layer.inputs.dims();
    let by_row = |part: &Tensor<3>| part.clone().reshape([tasks * rows, n / rows, part.dims()[2]]);
    let of_pass = |slopes: &Tensor<3>| -> Tensor<2> {
        if n == rows {
            // A dense layer's gradient is an outer product, so the rows' need not be formed.
            let inputs = layer.inputs.clone().square().transpose();
            return inputs.matmul(slopes.clone().square()).flatten(1, 2);
        }
        let gradients = by_row(&layer.inputs).transpose().matmul(by_row(slopes));
        gradients.square().reshape([tasks, rows, layer.span.len()]).sum_dim(1).flatten(1, 2)
    };
    layer.slopes.iter().map(of_pass).reduce(Tensor::add).expect("a network has an output")
}
