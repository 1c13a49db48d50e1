//! Single-threaded matrix products over slices. Kernels do their own threading.

use std::{hint::black_box, ops::Range, time::Instant};

use faer::{Accum, MatMut, MatRef, Par, linalg::matmul::matmul};

use super::{Buffer, Real};

/// The most rows or terms that count as few.
const FEW: usize = 24;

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

    fn view(self) -> MatRef<'a, T> {
        let Self { values, rows, columns, row_stride, column_stride } = self;
        match column_stride {
            1 if row_stride >= columns => {
                MatRef::from_row_major_slice_with_stride(values, rows, columns, row_stride)
            }
            _ => MatRef::from_column_major_slice_with_stride(values, rows, columns, column_stride),
        }
    }

    pub(crate) fn shape(self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    /// The given rows, of which there must be some.
    pub(super) fn part(self, rows: Range<usize>) -> Self {
        assert!(rows.start < rows.end && rows.end <= self.rows);
        Self { values: &self.values[rows.start * self.row_stride..], rows: rows.len(), ..self }
    }

    /// Copies the view to `out`, row-major.
    pub(crate) fn copy_to(self, out: &mut [T]) {
        for (row, out) in out.chunks_exact_mut(self.columns).enumerate() {
            let values = &self.values[row * self.row_stride..];
            match self.column_stride {
                1 => out.copy_from_slice(&values[..self.columns]),
                stride => {
                    out.iter_mut().enumerate().for_each(|(at, out)| *out = values[at * stride])
                }
            }
        }
    }
}

/// `out = left · right`, row-major.
pub(crate) fn set_product<T: Real>(out: &mut [T], left: Matrix<'_, T>, right: Matrix<'_, T>) {
    whole_product(out, left, right, Accum::Replace);
}

/// `out += left · right`, row-major.
pub(crate) fn add_product<T: Real>(out: &mut [T], left: Matrix<'_, T>, right: Matrix<'_, T>) {
    whole_product(out, left, right, Accum::Add);
}

/// `out = left · right`, in the first columns of rows that start `out_stride` apart.
pub(crate) fn set_columns<T: Real>(
    out: &mut [T],
    out_stride: usize,
    left: Matrix<'_, T>,
    right: Matrix<'_, T>,
) {
    product(out, out_stride, left, right, false);
}

/// `out += leftᵀ · right`. On a few hundred narrow rows, faer is a tenth faster at this than gemm.
pub(crate) fn add_cross_product<T: Real>(out: &mut [T], left: Matrix<'_, T>, right: Matrix<'_, T>) {
    product_by_faer(out, left.transposed(), right, Accum::Add);
}

/// With a few rows or terms, as in one task's pass, faer is up to 1.7 times as fast as gemm.
fn whole_product<T: Real>(out: &mut [T], left: Matrix<'_, T>, right: Matrix<'_, T>, onto: Accum) {
    if !(2..=FEW).contains(&left.rows.min(left.columns)) || right.columns == 1 {
        return product(out, right.columns, left, right, onto == Accum::Add);
    }
    product_by_faer(out, left, right, onto);
}

fn product_by_faer<T: Real>(out: &mut [T], left: Matrix<'_, T>, right: Matrix<'_, T>, onto: Accum) {
    let out = &mut out[..left.rows * right.columns];
    let out = MatMut::from_row_major_slice_mut(out, left.rows, right.columns);
    matmul(out, onto, left.view(), right.view(), T::one(), Par::Seq);
}

/// The rows of `out` start `out_stride` apart.
#[allow(unsafe_code)]
pub(super) fn product<T: Real>(
    out: &mut [T],
    out_stride: usize,
    left: Matrix<'_, T>,
    right: Matrix<'_, T>,
    accumulate: bool,
) {
    assert!(left.columns == right.rows && right.columns <= out_stride);
    assert!(left.rows > 0 && (left.rows - 1) * out_stride + right.columns <= out.len());
    // SAFETY: the constructors of `Matrix` keep both views inside their slices, and the assertions
    // check `out`, which as a unique borrow overlaps neither. `Real` is `f32` or `f64`, and gemm
    // supports both.
    unsafe {
        gemm::gemm(
            left.rows,
            right.columns,
            left.columns,
            out.as_mut_ptr(),
            1,
            out_stride as isize,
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
