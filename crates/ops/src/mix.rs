//! Mixing particles: a few rows of many numbers, each made a combination of the others.

use burn::tensor::Tensor;

/// A·X + B·Y, `[tasks, count, width]`, for small matrices `[tasks, count, count]` and particles
/// `[tasks, count, width]`. Any of the four may have one task for all.
pub fn mix([(a, x), (b, y)]: [(Tensor<3>, Tensor<3>); 2]) -> Tensor<3> {
    a.matmul(x) + b.matmul(y)
}
