//! `R = Q T Qᵀ` with `T` tridiagonal. It costs a few Cholesky factorisations, after which
//! `R + nugget · I` factorises in linear time for any nugget.

use faer::Mat;

/// The Householder reduction of a symmetric matrix (Golub and Van Loan, section 8.3.1).
#[derive(Debug, Clone)]
pub(super) struct Tridiagonal {
    /// Below the diagonal of column `k`, the `v` of the reflection `I − vvᵀ`.
    reflections: Mat<f64>,
    diagonal: Vec<f64>,
    /// `T[k, k − 1]`, and 0 for the first row.
    beside: Vec<f64>,
}

/// One row of `T + nugget · I = L D Lᵀ`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pivot {
    /// `L[k, k − 1]`.
    pub multiplier: f64,
    /// `D[k, k]`.
    pub value: f64,
}

impl Tridiagonal {
    /// Reduces the matrix whose lower triangle is `matrix`.
    pub fn new(mut matrix: Mat<f64>) -> Self {
        let size = matrix.nrows();
        for (i, j) in (0..size).flat_map(|j| (0..j).map(move |i| (i, j))) {
            matrix[(i, j)] = matrix[(j, i)];
        }
        let mut beside = vec![0.0];
        let (mut v, mut w) = (Vec::with_capacity(size), Vec::with_capacity(size));
        for next in 1..size {
            let column = &mut matrix.col_as_slice_mut(next - 1)[next..];
            beside.push(into_reflection(column));
            v.clear();
            v.extend_from_slice(column);
            // (I − vvᵀ) A (I − vvᵀ) = A − vwᵀ − wvᵀ, where w = Av − ½ (vᵀAv) v.
            w.clear();
            w.resize(v.len(), 0.0);
            for (j, &share) in (next..).zip(&v) {
                add_scaled(&mut w, share, &matrix.col_as_slice(j)[next..]);
            }
            let excess: f64 = v.iter().zip(&w).map(|(v, w)| v * w).sum();
            add_scaled(&mut w, -0.5 * excess, &v);
            for (j, (v_j, w_j)) in (next..).zip(v.iter().zip(&w)) {
                let entries = matrix.col_as_slice_mut(j)[next..].iter_mut().zip(v.iter().zip(&w));
                entries.for_each(|(entry, (v, w))| *entry -= v * w_j + w * v_j);
            }
        }
        let diagonal = (0..size).map(|k| matrix[(k, k)]).collect();
        Self { reflections: matrix, diagonal, beside }
    }

    /// `rows · Q`.
    pub fn rotate(&self, mut rows: Mat<f64>) -> Mat<f64> {
        let mut along = vec![0.0; rows.nrows()];
        for next in 1..rows.ncols() {
            let v = || (next..).zip(&self.reflections.col_as_slice(next - 1)[next..]);
            along.fill(0.0);
            v().for_each(|(j, &share)| add_scaled(&mut along, share, rows.col_as_slice(j)));
            v().for_each(|(j, &share)| add_scaled(rows.col_as_slice_mut(j), -share, &along));
        }
        rows
    }

    /// The rows of the factorisation. `R` has no negative eigenvalue, so no pivot is below `nugget`.
    pub fn pivots(&self, nugget: f64) -> impl Iterator<Item = Pivot> {
        self.diagonal.iter().zip(&self.beside).scan(1.0, move |value, (diagonal, beside)| {
            let multiplier = beside / *value;
            *value = (diagonal + nugget - multiplier * beside).max(nugget);
            Some(Pivot { multiplier, value: *value })
        })
    }
}

/// Replaces `x` by the `v` for which `(I − vvᵀ) x` is zero but for its first entry, and returns that.
fn into_reflection(x: &mut [f64]) -> f64 {
    let norm = x.iter().map(|x| x * x).sum::<f64>().sqrt().copysign(x[0]);
    if norm.abs() < 1e-100 {
        x.fill(0.0);
        return 0.0;
    }
    x[0] += norm;
    let unit = 1.0 / (norm * x[0]).sqrt();
    x.iter_mut().for_each(|x| *x *= unit);
    -norm
}

#[inline(always)]
fn add_scaled(sums: &mut [f64], share: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += share * term);
}
