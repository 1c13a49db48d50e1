//! Dense products and factorisations. All run on the calling thread, so that their bits do not
//! depend on the size of a thread pool.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use serde::{Deserialize, Serialize};

use crate::GpError;

/// `a · b`.
pub fn product(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let mut result = Mat::zeros(a.nrows(), b.ncols());
    matmul(&mut result, Accum::Replace, a, b, 1.0, Par::Seq);
    result
}

/// `sum += scale · a · b`.
pub fn add_product(sum: MatMut<f64>, scale: f64, a: MatRef<f64>, b: MatRef<f64>) {
    matmul(sum, Accum::Add, a, b, scale, Par::Seq);
}

/// `Σᵢⱼ aᵢⱼ bᵢⱼ`.
pub fn inner(a: MatRef<f64>, b: MatRef<f64>) -> f64 {
    let column = |j| (0..a.nrows()).map(|i| a[(i, j)] * b[(i, j)]).sum::<f64>();
    (0..a.ncols()).map(column).sum()
}

/// `L` for a `covariance` `L Lᵀ`. Of either matrix, only the lower triangle counts.
pub(crate) fn cholesky(mut covariance: Mat<f64>) -> Result<Mat<f64>, GpError> {
    let size = covariance.nrows();
    let scratch = cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default());
    cholesky_in_place(
        covariance.as_mut(),
        Default::default(),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
        Default::default(),
    )
    .map_err(|_| GpError::NotPositiveDefinite)?;
    Ok(covariance)
}

/// `L⁻¹` for a covariance `K = L Lᵀ`: it maps a draw from `N(0, K)` to white noise.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Whitener(#[serde(with = "stored")] Mat<f64>);

impl Whitener {
    /// Factorises `covariance`, of which only the lower triangle is read.
    pub fn new(covariance: Mat<f64>) -> Result<Self, GpError> {
        let size = covariance.nrows();
        let factor = cholesky(covariance)?;
        let mut inverse = Mat::zeros(size, size);
        invert_lower_triangular(inverse.as_mut(), factor.as_ref(), Par::Seq);
        Ok(Self(inverse))
    }

    /// `L⁻¹ b`.
    pub fn apply(&self, b: MatRef<f64>) -> Mat<f64> {
        product(self.0.as_ref(), b)
    }

    /// `L⁻ᵀ b`.
    pub fn apply_transposed(&self, b: MatRef<f64>) -> Mat<f64> {
        product(self.0.transpose(), b)
    }

    /// `K⁻¹`.
    pub fn inverse(&self) -> Mat<f64> {
        self.apply_transposed(self.0.as_ref())
    }

    /// `ln det K`.
    pub fn log_determinant(&self) -> f64 {
        -2.0 * (0..self.0.nrows()).map(|i| self.0[(i, i)].ln()).sum::<f64>()
    }
}

/// Serialises a matrix as its shape and its column-major values.
pub(crate) mod stored {
    use faer::{Mat, MatRef};
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    pub fn serialize<S: Serializer>(matrix: &Mat<f64>, to: S) -> Result<S::Ok, S::Error> {
        let values: Vec<_> = (0..matrix.ncols()).flat_map(|j| matrix.col_as_slice(j)).collect();
        (matrix.nrows(), matrix.ncols(), values).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Mat<f64>, D::Error> {
        let (rows, columns, values) = <(usize, usize, Vec<f64>)>::deserialize(from)?;
        if rows.checked_mul(columns) != Some(values.len()) {
            return Err(D::Error::custom("a matrix's values do not match its shape"));
        }
        Ok(MatRef::from_column_major_slice(&values, rows, columns).to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_two_by_two_formulas() {
        let whitener = Whitener::new(faer::mat![[4.0, 2.0], [2.0, 3.0]]).unwrap();
        let expected = faer::mat![[0.375, -0.25], [-0.25, 0.5]];
        assert!((whitener.inverse() - expected).norm_max() < 1e-15);
        assert!((whitener.log_determinant() - 8_f64.ln()).abs() < 1e-15);
    }

    #[test]
    fn refuses_an_indefinite_or_undefined_matrix() {
        for corner in [2.0, f64::NAN] {
            let result = Whitener::new(faer::mat![[1.0, corner], [corner, 1.0]]);
            assert_eq!(result, Err(GpError::NotPositiveDefinite));
        }
    }
}
