//! A matrix laid out once for many products with a few rows each, as a recurrence needs.

use super::{Buffer, Matrix, Real, matrix::product};

/// Columns in a panel. A panel is contiguous, and stays in cache while the rows pass over it.
const WIDTH: usize = 64;

/// The rows that gemm's widest kernel takes at once.
const KERNEL_ROWS: usize = 6;

pub(crate) struct Panels {
    buffer: Buffer,
    rows: usize,
    columns: usize,
}

impl Panels {
    pub(crate) fn new<T: Real>(matrix: Matrix<'_, T>) -> Self {
        let [rows, columns] = matrix.shape();
        let mut buffer = Buffer::new::<T>(rows * columns);
        for (index, panel) in buffer.values_mut().chunks_mut(rows * WIDTH).enumerate() {
            let own = index * WIDTH..index * WIDTH + panel.len() / rows;
            matrix.transposed().part(own).transposed().copy_to(panel);
        }
        Self { buffer, rows, columns }
    }

    /// Sets `out` to `left` times the matrix, or with `accumulate` adds that.
    ///
    /// Successive values of `turn` visit the panels in opposite orders, so that each product starts
    /// on those that the last one left in cache. The result is the same either way.
    pub(crate) fn multiply<T: Real>(
        &self,
        out: &mut [T],
        left: Matrix<'_, T>,
        accumulate: bool,
        turn: usize,
    ) {
        let ([count, _], panels) = (left.shape(), self.columns.div_ceil(WIDTH));
        // Two rows left over would idle half of the kernel; two lots of four do not.
        let split = if count > KERNEL_ROWS && count % KERNEL_ROWS == 2 { count - 4 } else { count };
        for visit in 0..panels {
            let first = WIDTH * if turn.is_multiple_of(2) { visit } else { panels - 1 - visit };
            let width = WIDTH.min(self.columns - first);
            let panel =
                Matrix::new(&self.buffer.values()[first * self.rows..][..self.rows * width], width);
            for rows in [0..split, split..count].into_iter().filter(|rows| !rows.is_empty()) {
                let out = &mut out[rows.start * self.columns + first..];
                product(out, self.columns, left.part(rows), panel, accumulate);
            }
        }
    }
}
