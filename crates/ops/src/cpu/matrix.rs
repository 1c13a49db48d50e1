//! Single-threaded matrix products over slices. Kernels do their own threading.

use std::{hint::black_box, time::Instant};

use super::{Buffer, Real};

/// A strided view whose every element lies inside its slice.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, T> {
    values: &'a [T],
    rows: usize,
    columns: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a, T: Real> Matrix<'a, T> {
    /// All of `values`, in rows of `columns`.
    #[inline]
    pub(crate) fn new(values: &'a [T], columns: usize) -> Self {
        Self::strided(values, values.len() / columns, columns, columns)
    }

    /// Rows that start `row_stride` apart.
    #[inline]
    pub(crate) fn strided(values: &'a [T], rows: usize, columns: usize, row_stride: usize) -> Self {
        assert!(rows == 0 || (rows - 1) * row_stride + columns <= values.len());
        Self { values, rows, columns, row_stride, column_stride: 1 }
    }

    #[inline]
    pub(crate) fn transposed(self) -> Self {
        let Self { values, rows, columns, row_stride, column_stride } = self;
        Self {
            values,
            rows: columns,
            columns: rows,
            row_stride: column_stride,
            column_stride: row_stride,
        }
    }

    /// The rows of a view that was not transposed.
    #[inline(always)]
    pub(crate) fn rows(self) -> impl Iterator<Item = &'a [T]> {
        assert_eq!(self.column_stride, 1);
        (0..self.rows).map(move |row| &self.values[row * self.row_stride..][..self.columns])
    }

    /// A row-major copy.
    pub(crate) fn packed(self) -> Buffer {
        const TILE: usize = 8;
        let mut buffer = Buffer::new::<T>(self.rows * self.columns);
        for first in (0..self.columns).step_by(TILE) {
            let columns = first..self.columns.min(first + TILE);
            for (row, packed) in buffer.values_mut::<T>().chunks_exact_mut(self.columns).enumerate()
            {
                for (column, value) in columns.clone().zip(&mut packed[columns.clone()]) {
                    *value = self.values[row * self.row_stride + column * self.column_stride];
                }
            }
        }
        buffer
    }
}

/// `out = left · right`, row-major.
pub(crate) fn set_product<T: Real>(out: &mut [T], left: Matrix<'_, T>, right: Matrix<'_, T>) {
    product(out, left, right, false);
}

/// `out += left · right`, row-major.
pub(crate) fn add_product<T: Real>(out: &mut [T], left: Matrix<'_, T>, right: Matrix<'_, T>) {
    product(out, left, right, true);
}

#[allow(unsafe_code)]
fn product<T: Real>(out: &mut [T], left: Matrix<'_, T>, right: Matrix<'_, T>, accumulate: bool) {
    assert!(left.columns == right.rows && out.len() == left.rows * right.columns);
    // SAFETY: `Matrix::strided` checked that both views lie inside their slices, and the assertion
    // checks `out`, which as a unique borrow overlaps neither. `Real` is `f32` or `f64`, and gemm
    // supports both.
    unsafe {
        gemm::gemm(
            left.rows,
            right.columns,
            left.columns,
            out.as_mut_ptr(),
            1,
            right.columns as isize,
            accumulate,
            left.values.as_ptr(),
            left.column_stride as isize,
            left.row_stride as isize,
            right.values.as_ptr(),
            right.column_stride as isize,
            right.row_stride as isize,
            T::one(),
            T::one(),
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}

/// The machine's `f32` matrix-product peak in GFLOP/s: the best of 20 rounds in which every
/// thread multiplies two 1024 × 1024 matrices.
pub fn matrix_product_peak() -> f64 {
    const SIDE: usize = 1024;
    let values = vec![0.5_f32; SIDE * SIDE];
    let factor = Matrix::new(&values, SIDE);
    let round = |_| {
        let start = Instant::now();
        let threads = rayon::broadcast(|_| {
            set_product(black_box(Buffer::new::<f32>(SIDE * SIDE).values_mut()), factor, factor);
        });
        (2 * SIDE.pow(3) * threads.len()) as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    (0..20).map(round).fold(0.0, f64::max)
}
