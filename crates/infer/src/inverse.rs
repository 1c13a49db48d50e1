//! The inverse of positive definite matrices, which burn lacks.

use burn::tensor::Tensor;
use faer::MatRef;
use priorwise_gp::linalg::Whitener;
use priorwise_models::host;
use rayon::prelude::*;

/// X⁻¹ of symmetric positive definite matrices `[tasks, n, n]`, factorised on the host in `f64`.
/// It has first derivatives. A matrix that does not factorise gives NaN.
pub fn inverse(matrices: Tensor<3>) -> Tensor<3> {
    let shape @ [_, side, _] = matrices.dims();
    let mut values = host::values(matrices.clone());
    values.par_chunks_mut(side * side).for_each(|matrix| {
        match Whitener::new(MatRef::from_row_major_slice(matrix, side, side).to_owned()) {
            Ok(factor) => {
                let inverse = factor.inverse();
                (0..side * side).for_each(|at| matrix[at] = inverse[(at % side, at / side)]);
            }
            Err(_) => matrix.fill(f64::NAN),
        }
    });
    let inverse = host::tensor(values, shape, &matrices);
    if !matrices.is_tracked() {
        return inverse;
    }
    // d(X⁻¹) = −X⁻¹·dX·X⁻¹, on a change whose value is zero.
    let change = matrices.clone() - matrices.detach();
    inverse.clone() - inverse.clone().matmul(change).matmul(inverse)
}
