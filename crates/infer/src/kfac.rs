//! A Gaussian over a network's weights whose precision is the Kronecker-factored Fisher
//! (Martens and Grosse 2015; Grosse and Martens 2016 for convolutions) plus that of the prior.

use std::ops::Range;

use burn::tensor::Tensor;
use faer::{
    Mat, MatRef, Par,
    diag::Diag,
    dyn_stack::{MemBuffer, MemStack},
    linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch},
};
use priorwise_core::{Key, settings::within};
use priorwise_gp::linalg::product;
use priorwise_models::host;
use priorwise_ops::{Examples, Loss, Network};
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use crate::{InferError, check, fisher::layer_passes};

/// Each task's precision H: block-diagonal over dense and convolution layers, with blocks
/// A ⊗ G + τI. A is the mean outer product of a layer's inputs, G the summed one of its slopes,
/// and τ the prior's precision. Normalisation weights are left out.
///
/// τ is added to the product's eigenvalues and not to the factors, so H is exact for a linear
/// model with Gaussian noise, and is the prior's precision where a task has no rows.
#[derive(Clone, Debug)]
pub struct Kfac {
    blocks: Vec<Block>,
    parameters: usize,
    prior_precision: f64,
    log_det: Tensor<1>,
}

/// One layer's place among the weights, and each task's A and G.
#[derive(Clone, Debug)]
struct Block {
    span: Range<usize>,
    inputs: Vec<Spectrum>,
    slopes: Vec<Spectrum>,
}

impl Kfac {
    /// The precision at `weights`, `[sets, parameters]`, for each task of `examples`.
    ///
    /// A row's negative log-likelihood is share × `noise_precision` × half the squared error, or
    /// × the cross-entropy, for which 1 is the usual precision. The Fisher is the model's own, not
    /// the empirical one, so the labels' values play no part. It takes one backward pass per output;
    /// more than 32 outputs share 32 passes, which makes G an unbiased estimate.
    ///
    /// If the network couples rows, slopes also pass from row to row through its moments.
    /// [`Network::freeze`] it first for the curvature with the moments held fixed.
    pub fn new(
        network: &Network,
        weights: Tensor<2>,
        examples: &Examples,
        loss: Loss,
        noise_precision: f64,
        prior_precision: f64,
    ) -> Result<Self, InferError> {
        within("noise_precision", noise_precision, 1e-12..=1e12)?;
        within("prior_precision", prior_precision, 1e-12..=1e12)?;
        let examples = check::examples(network, examples)?;
        let [tasks, rows, _] = examples.inputs.dims();
        check::weights(network, &weights, &examples.inputs)?;

        let shares = examples.shares.clone().inner();
        let row_scale = (shares.clone() / shares.sum_dim(1).clamp_min(1e-30)).sqrt();
        let mut log_det = host::tensor(vec![0.0; tasks], [tasks], &row_scale);
        let mut blocks = Vec::new();
        for layer in layer_passes(network, weights, &examples, loss, noise_precision) {
            let [_, n, width] = layer.inputs.dims();
            let positions = n / rows;
            let inputs = layer.inputs.reshape([tasks, rows, positions * width])
                * (row_scale.clone() / (positions as f64).sqrt());
            let roots = [inputs.reshape([tasks, n, width]), Tensor::cat(layer.slopes, 1)];
            let (block, block_log_det) = Block::new(layer.span, roots, prior_precision)?;
            log_det = log_det + block_log_det;
            blocks.push(block);
        }
        Ok(Self { blocks, parameters: network.parameters(), prior_precision, log_det })
    }

    /// ln det H, `[tasks]`. Its first derivative in the weights and inputs is exact.
    pub fn log_det(&self) -> Tensor<1> {
        self.log_det.clone()
    }

    /// The number of weights that H covers.
    pub fn size(&self) -> usize {
        self.blocks.iter().map(|block| block.span.len()).sum()
    }

    /// Draws from N(0, H⁻¹), `[tasks, count, parameters]`, outside any graph: offsets from the
    /// mode, which are zero for normalisation weights.
    pub fn sample(&self, count: usize, key: Key) -> Result<Tensor<3>, InferError> {
        let shape = [self.log_det.dims()[0], count, self.parameters];
        check::points(shape)?;
        let mut offsets = vec![0.0; shape.iter().product()];
        offsets.par_chunks_mut(self.parameters).enumerate().for_each(|(index, offset)| {
            let (task, draw) = (index / count, index % count);
            let mut rng = key.index(task as u64).index(draw as u64).rng();
            for Block { span, inputs, slopes } in &self.blocks {
                let noise = &mut offset[span.clone()];
                noise.fill_with(|| rng.sample(StandardNormal));
                colour(noise, &inputs[task], &slopes[task], self.prior_precision);
            }
        });
        Ok(host::tensor(offsets, shape, &self.log_det.clone().inner()))
    }
}

impl Block {
    /// The block with A = XᵀX and G = YᵀY for `roots` X and Y, each `[tasks, n, width]`, and its
    /// log-determinant, `[tasks]`.
    fn new(
        span: Range<usize>,
        roots: [Tensor<3>; 2],
        prior_precision: f64,
    ) -> Result<(Self, Tensor<1>), InferError> {
        let [inputs, slopes] = [Root::read(&roots[0])?, Root::read(&roots[1])?];
        let block = Self { span, inputs: inputs.spectra()?, slopes: slopes.spectra()? };

        let of_prior = block.span.len() as f64 * prior_precision.ln();
        let of_task = |(a, g)| of_prior + log_det_gain(a, g, prior_precision);
        let values = block.inputs.iter().zip(&block.slopes).map(of_task).collect();
        let mut log_det = host::tensor(values, [block.inputs.len()], &roots[0].clone().inner());
        for (root, own, other) in
            [(inputs, &block.inputs, &block.slopes), (slopes, &block.slopes, &block.inputs)]
        {
            if root.tensor.is_tracked() {
                log_det = log_det + root.tangent(own, other, prior_precision);
            }
        }
        Ok((block, log_det))
    }
}

/// Each task's square root X of a factor XᵀX, in the graph and on the host.
struct Root<'a> {
    tensor: &'a Tensor<3>,
    values: Vec<f64>,
}

impl<'a> Root<'a> {
    const NAME: &'static str = "the network's curvature";

    fn read(tensor: &'a Tensor<3>) -> Result<Self, InferError> {
        let [_, n, width] = tensor.dims();
        within("side of a Kronecker factor", n.min(width), 1..=8192)?;
        Ok(Self { tensor, values: check::finite(Self::NAME, tensor)? })
    }

    fn matrices(&self) -> impl IndexedParallelIterator<Item = MatRef<'_, f64>> {
        let [_, n, width] = self.tensor.dims();
        self.values.par_chunks(n * width).map(move |x| MatRef::from_row_major_slice(x, n, width))
    }

    fn spectra(&self) -> Result<Vec<Spectrum>, InferError> {
        let found: Vec<_> = self.matrices().map(Spectrum::of_square).collect();
        let failure = |task| InferError::NonFinite { what: Self::NAME, task };
        found.into_iter().enumerate().map(|(task, found)| found.ok_or(failure(task))).collect()
    }

    /// Zeros, `[tasks]`, whose derivative in X is that of the block's log-determinant.
    fn tangent(&self, own: &[Spectrum], other: &[Spectrum], prior_precision: f64) -> Tensor<1> {
        let of_task = |(task, root)| {
            let slope = log_det_slope(root, &own[task], &other[task], prior_precision);
            slope.row_iter().flat_map(|row| row.iter().copied()).collect::<Vec<_>>()
        };
        let slopes: Vec<_> = self.matrices().enumerate().map(of_task).collect();
        let slopes = host::tensor(slopes.concat(), self.tensor.dims(), self.tensor);
        let linear = (self.tensor.clone() * slopes).flatten::<2>(1, 2).sum_dim(1).flatten(0, 1);
        linear.clone() - linear.inner()
    }
}

/// The non-zero eigenvalues of a factor, and their orthonormal eigenvectors as columns.
#[derive(Clone, Debug)]
struct Spectrum {
    values: Vec<f64>,
    vectors: Mat<f64>,
}

impl Spectrum {
    /// That of XᵀX. With few rows it comes from the smaller XXᵀ, whose eigenpair (λ, v) gives
    /// (λ, Xᵀv/√λ).
    fn of_square(root: MatRef<f64>) -> Option<Self> {
        if root.nrows() >= root.ncols() {
            return Self::of(product(root.transpose(), root));
        }
        let Self { values, vectors } = Self::of(product(root, root.transpose()))?;
        let unit = scale_columns(vectors, |column| values[column].sqrt().recip());
        Some(Self { values, vectors: product(root.transpose(), unit.as_ref()) })
    }

    fn of(matrix: Mat<f64>) -> Option<Self> {
        let size = matrix.nrows();
        let (mut values, mut vectors) = (Diag::<f64>::zeros(size), Mat::zeros(size, size));
        let (wanted, defaults) = (ComputeEigenvectors::Yes, Default::default());
        let mut scratch =
            MemBuffer::new(self_adjoint_evd_scratch::<f64>(size, wanted, Par::Seq, defaults));
        let (stack, into) = (MemStack::new(&mut scratch), Some(vectors.as_mut()));
        self_adjoint_evd(matrix.as_ref(), values.as_mut(), into, Par::Seq, stack, defaults).ok()?;

        // Eigenvalues ascend, and those this far below the largest are rounding error.
        let floor = 1e-13 * values[size - 1];
        let values: Vec<_> = (0..size).map(|i| values[i]).filter(|&value| value > floor).collect();
        let vectors = vectors.subcols(size - values.len(), values.len()).to_owned();
        Some(Self { values, vectors })
    }
}

fn scale_columns(matrix: Mat<f64>, scale: impl Fn(usize) -> f64) -> Mat<f64> {
    let scales: Vec<_> = (0..matrix.ncols()).map(scale).collect();
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)] * scales[j])
}

/// ln det(A ⊗ G + τI) − ln det τI = Σᵢⱼ ln(1 + aᵢgⱼ/τ).
fn log_det_gain(inputs: &Spectrum, slopes: &Spectrum, prior_precision: f64) -> f64 {
    let row =
        |a: &f64| slopes.values.iter().map(|g| (a * g / prior_precision).ln_1p()).sum::<f64>();
    inputs.values.iter().map(row).sum()
}

/// The derivative of ln det(XᵀX ⊗ G + τI) in X: 2 X U diag(w) Uᵀ with wᵢ = Σⱼ gⱼ/(aᵢgⱼ + τ), for
/// XᵀX = U diag(a) Uᵀ. It follows from d ln det H = tr(H⁻¹ dH), and holds for equal eigenvalues too.
fn log_det_slope(
    root: MatRef<f64>,
    own: &Spectrum,
    other: &Spectrum,
    prior_precision: f64,
) -> Mat<f64> {
    let weight = |i: usize| -> f64 {
        other.values.iter().map(|g| 2.0 * g / (own.values[i] * g + prior_precision)).sum()
    };
    let weighted = scale_columns(product(root, own.vectors.as_ref()), weight);
    product(weighted.as_ref(), own.vectors.transpose())
}

/// Turns white noise Z, `[fan_in + 1, fan_out]` row-major, into (A ⊗ G + τI)^(−½) Z. That is Z/√τ
/// but for the directions that the data reach, so only those are rotated.
fn colour(noise: &mut [f64], inputs: &Spectrum, slopes: &Spectrum, prior_precision: f64) {
    let (left, right) = (inputs.vectors.as_ref(), slopes.vectors.as_ref());
    let (prior_sd, width) = (prior_precision.sqrt().recip(), right.nrows());
    let white = MatRef::from_row_major_slice(noise, left.nrows(), width);
    let rotated = product(product(left.transpose(), white).as_ref(), right);
    let change = Mat::from_fn(left.ncols(), right.ncols(), |i, j| {
        let precision = inputs.values[i] * slopes.values[j] + prior_precision;
        rotated[(i, j)] * (precision.sqrt().recip() - prior_sd)
    });
    let change = product(left, product(change.as_ref(), right.transpose()).as_ref());
    for (at, value) in noise.iter_mut().enumerate() {
        *value = *value * prior_sd + change[(at / width, at % width)];
    }
}
