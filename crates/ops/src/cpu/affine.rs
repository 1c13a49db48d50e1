//! The map x ↦ x·W + b and its gradient, which dense layers and the GRU are made of.
//!
//! Its flat weights are W, `[inputs, outputs]` row-major, and then b.

use super::{Matrix, Real, add_product, vectorised};

/// Columns that are summed in registers at once: first by the wide step, then by the narrow.
const WIDE: usize = 64;
const NARROW: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct Affine<'a, T> {
    pub(crate) matrix: Matrix<'a, T>,
    pub(crate) bias: &'a [T],
    flat: &'a [T],
}

impl<'a, T: Real> Affine<'a, T> {
    pub(crate) fn new(weights: &'a [T], outputs: usize) -> Self {
        let (flat, bias) = weights.split_at(weights.len() - outputs);
        Self { matrix: Matrix::new(flat, outputs), bias, flat }
    }

    /// `out = input · W + b`.
    pub(crate) fn apply(self, out: &mut [T], input: Matrix<'_, T>) {
        // Doubling the filled part is quick however narrow the rows are.
        let mut filled = self.bias.len();
        out[..filled].copy_from_slice(self.bias);
        while filled < out.len() {
            out.copy_within(..filled.min(out.len() - filled), filled);
            filled *= 2;
        }
        add_product(out, input, self.matrix);
    }

    /// [`Affine::apply`], in a time that grows only with the input's non-zero entries.
    pub(crate) fn apply_sparse(self, out: &mut [T], input: Matrix<'_, T>) {
        let outputs = self.bias.len();
        let mut entries = vec![(0, T::zero()); input.shape()[1]];
        vectorised!(for (out, input) in out.chunks_exact_mut(outputs).zip(input.rows()) {
            let terms = non_zeros(input, outputs, &mut entries).iter().copied();
            combine(out, Some(self.bias), self.flat, terms);
        });
    }
}

/// Adds inputᵀ·slope to the W part of `gradient`, and the column sums of `slope` to its b part.
/// With `sparse`, only the input's non-zero entries cost time.
pub(crate) fn add_affine_gradient<T: Real>(
    gradient: &mut [T],
    input: Matrix<'_, T>,
    slope: &[T],
    sparse: bool,
) {
    let [rows, inputs] = input.shape();
    let outputs = slope.len() / rows;
    let (matrix, bias) = gradient.split_at_mut(inputs * outputs);
    add_rows(bias, slope);
    if !sparse {
        return add_product(matrix, input.transposed(), Matrix::new(slope, outputs));
    }
    // By column, so that each row of the gradient is read and written once.
    let (mut column, mut entries) = (vec![T::zero(); rows], vec![(0, T::zero()); rows]);
    vectorised!(for (at, sums) in matrix.chunks_exact_mut(outputs).enumerate() {
        column.iter_mut().zip(input.rows()).for_each(|(value, row)| *value = row[at]);
        let terms = non_zeros(&column, outputs, &mut entries);
        if !terms.is_empty() {
            combine(sums, None, slope, terms.iter().copied());
        }
    });
}

/// Adds each of `rows` to `sum`.
pub(crate) fn add_rows<T: Real>(sum: &mut [T], rows: &[T]) {
    let (width, count) = (sum.len(), rows.len() / sum.len());
    vectorised!(combine(sum, None, rows, (0..count).map(|row| (row * width, T::one()))));
}

/// Each non-zero value with its index times `stride`, found without a branch to mispredict.
#[inline(always)]
fn non_zeros<'a, T: Real>(
    values: &[T],
    stride: usize,
    entries: &'a mut [(usize, T)],
) -> &'a [(usize, T)] {
    let mut count = 0;
    for (index, &value) in values.iter().enumerate() {
        entries[count] = (index * stride, value);
        count += usize::from(value != T::zero());
    }
    &entries[..count]
}

/// `out = base + Σ scale·source[offset..]` over `terms`. Without a `base`, it adds to `out`.
#[inline(always)]
fn combine<T: Real>(
    out: &mut [T],
    base: Option<&[T]>,
    source: &[T],
    terms: impl Iterator<Item = (usize, T)> + Clone,
) {
    let done = combine_columns::<T, WIDE>(out, base, source, &terms, 0);
    let done = combine_columns::<T, NARROW>(out, base, source, &terms, done);
    combine_columns::<T, 1>(out, base, source, &terms, done);
}

/// [`combine`] on `N` columns at a time from `first`. Returns the first column that is left.
#[inline(always)]
fn combine_columns<T: Real, const N: usize>(
    out: &mut [T],
    base: Option<&[T]>,
    source: &[T],
    terms: &(impl Iterator<Item = (usize, T)> + Clone),
    mut first: usize,
) -> usize {
    while first + N <= out.len() {
        let mut sums = [T::zero(); N];
        sums.copy_from_slice(&base.unwrap_or(out)[first..][..N]);
        for (offset, scale) in terms.clone() {
            let values = &source[offset + first..][..N];
            for column in 0..N {
                sums[column] = scale.mul_add(values[column], sums[column]);
            }
        }
        out[first..][..N].copy_from_slice(&sums);
        first += N;
    }
    first
}
