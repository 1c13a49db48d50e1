//! Inverses of positive definite matrices, which burn lacks. They are factorised on the host in
//! `f64`, and a matrix that does not factorise gives NaN.

use burn::tensor::Tensor;
use faer::{Mat, MatRef};
use priorwise_gp::linalg::{Whitener, product};
use priorwise_models::host;
use rayon::prelude::*;

/// X⁻¹ of symmetric positive definite matrices `[tasks, n, n]`. It has first derivatives.
pub fn inverse(matrices: Tensor<3>) -> Tensor<3> {
    let inverse = by_task(&matrices, |own| Some(Whitener::new(own.to_owned()).ok()?.inverse()));
    if !matrices.is_tracked() {
        return inverse;
    }
    // d(X⁻¹) = −X⁻¹·dX·X⁻¹, on a change whose value is zero.
    let change = matrices.clone() - matrices.detach();
    inverse.clone() - inverse.clone().matmul(change).matmul(inverse)
}

/// Constants T, `[tasks, n, n]`, for which Tᵀ(I + ΨᵀΨ)T = I, from Ψ `[tasks, rows, n]`. In the basis
/// that T gives, `f32` suffices however badly I + ΨᵀΨ is conditioned.
pub fn preconditioner(rows: &Tensor<3>) -> Tensor<3> {
    by_task(rows, |own| {
        let identity = Mat::identity(own.ncols(), own.ncols());
        let factor = Whitener::new(product(own.transpose(), own) + &identity).ok()?;
        Some(factor.apply_transposed(identity.as_ref()))
    })
}

/// A constant square matrix for each task's `[rows, n]`.
fn by_task(all: &Tensor<3>, of: impl Fn(MatRef<f64>) -> Option<Mat<f64>> + Sync) -> Tensor<3> {
    let [tasks, rows, side] = all.dims();
    let entries = |own| {
        let result = of(MatRef::from_row_major_slice(own, rows, side));
        (0..side * side)
            .map(move |at| result.as_ref().map_or(f64::NAN, |m| m[(at / side, at % side)]))
    };
    let values = host::values(all.clone());
    host::tensor(
        values.par_chunks(rows * side).flat_map_iter(entries).collect(),
        [tasks, side, side],
        all,
    )
}
