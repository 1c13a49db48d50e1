//! The map x ↦ x·W + b and its gradient, which dense layers and the GRU are made of.
//!
//! Its flat weights are W, `[inputs, outputs]` row-major, and then b.

use super::{Matrix, Real, add, add_product, vectorised};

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

    /// `out = input · W + b`. With `sparse`, only the input's non-zero entries cost time.
    pub(crate) fn apply(self, out: &mut [T], input: Matrix<'_, T>, sparse: bool) {
        let outputs = self.bias.len();
        vectorised!(for (out, input) in out.chunks_exact_mut(outputs).zip(input.rows()) {
            for (out, &bias) in out.iter_mut().zip(self.bias) {
                *out = bias;
            }
            if sparse {
                for (&scale, weights) in input.iter().zip(self.flat.chunks_exact(outputs)) {
                    add_scaled(out, scale, weights);
                }
            }
        });
        if !sparse {
            add_product(out, input, self.matrix);
        }
    }
}

/// Adds inputᵀ·slope to the W part of `gradient`, and the column sums of `slope` to its b part.
pub(crate) fn add_affine_gradient<T: Real>(
    gradient: &mut [T],
    input: Matrix<'_, T>,
    slope: &[T],
    outputs: usize,
    sparse: bool,
) {
    let (matrix, bias) = gradient.split_at_mut(gradient.len() - outputs);
    vectorised!(for (slope, input) in slope.chunks_exact(outputs).zip(input.rows()) {
        add(bias, slope);
        if sparse {
            for (&scale, sums) in input.iter().zip(matrix.chunks_exact_mut(outputs)) {
                add_scaled(sums, scale, slope);
            }
        }
    });
    if !sparse {
        add_product(matrix, input.transposed(), Matrix::new(slope, outputs));
    }
}

#[inline(always)]
fn add_scaled<T: Real>(sum: &mut [T], scale: T, values: &[T]) {
    if scale != T::zero() {
        for (sum, &value) in sum.iter_mut().zip(values) {
            *sum = scale.mul_add(value, *sum);
        }
    }
}
