//! A dense layer: its definition in tensors, and its four passes over slices.

use burn::tensor::{Tensor, activation::relu};

use crate::cpu::{Affine, Matrix, Real, add_affine_gradient, add_product, set_product, vectorised};

/// What a layer applies to each output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    /// u.
    Identity,
    /// max(u, 0).
    Relu,
    /// tanh u.
    Tanh,
}

impl Activation {
    pub(super) fn apply(self, values: Tensor<3>) -> Tensor<3> {
        match self {
            Self::Identity => values,
            Self::Relu => relu(values),
            Self::Tanh => values.tanh(),
        }
    }

    /// `slope` times the derivative at the point whose image is `output`.
    pub(super) fn chain(self, slope: Tensor<3>, output: Tensor<3>) -> Tensor<3> {
        match self {
            Self::Identity => slope,
            Self::Relu => slope.mask_fill(output.lower_equal_elem(0.0), 0.0),
            Self::Tanh => slope * (1.0 - output.square()),
        }
    }

    fn apply_in_place<T: Real>(self, values: &mut [T]) {
        vectorised!(match self {
            Self::Identity => {}
            // Unlike `max`, the comparison lets a NaN through to the loss.
            Self::Relu =>
                values.iter_mut().for_each(|u| *u = if *u < T::zero() { T::zero() } else { *u }),
            Self::Tanh => {
                for u in values {
                    *u = u.fast_tanh();
                }
            }
        });
    }

    fn chain_in_place<T: Real>(self, slope: &mut [T], output: &[T]) {
        let pairs = slope.iter_mut().zip(output);
        vectorised!(match self {
            Self::Identity => {}
            Self::Relu => pairs
                .for_each(|(slope, &y)| *slope = if y > T::zero() { *slope } else { T::zero() }),
            Self::Tanh => pairs.for_each(|(slope, &y)| *slope = *slope * (T::one() - y * y)),
        });
    }
}

/// y = activation(x·W + b). Its flat weights are W, `[inputs, outputs]` row-major, and then b.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dense {
    /// The width of x.
    pub inputs: usize,
    /// The width of y.
    pub outputs: usize,
    /// The function applied last.
    pub activation: Activation,
}

/// A layer's weights as tensors: `[sets, inputs, outputs]` and `[sets, 1, outputs]`.
pub(crate) struct Unpacked {
    pub(super) matrix: Tensor<3>,
    bias: Tensor<3>,
}

impl Unpacked {
    /// x·W + b.
    pub(crate) fn apply(&self, input: Tensor<3>) -> Tensor<3> {
        input.matmul(self.matrix.clone()) + self.bias.clone()
    }
}

/// Values, and their derivative along one direction in weight space.
#[derive(Clone, Copy)]
pub(super) struct Dual<'a, T> {
    pub(super) value: &'a [T],
    pub(super) tangent: &'a [T],
}

impl Dense {
    /// The number of weights.
    pub fn parameters(&self) -> usize {
        (self.inputs + 1) * self.outputs
    }

    /// The layer's part of `[sets, parameters]` weights, which starts at `offset`.
    pub(crate) fn unpack(&self, weights: &Tensor<2>, offset: usize) -> Unpacked {
        let part = |offset: usize, rows: usize| {
            weights.clone().narrow(1, offset, rows * self.outputs).reshape([
                weights.dims()[0],
                rows,
                self.outputs,
            ])
        };
        Unpacked {
            matrix: part(offset, self.inputs),
            bias: part(offset + self.inputs * self.outputs, 1),
        }
    }

    fn matrix<'a, T: Real>(&self, weights: &'a [T]) -> Matrix<'a, T> {
        Affine::new(weights, self.outputs).matrix
    }

    pub(super) fn forward<T: Real>(&self, weights: &[T], input: &[T], output: &mut [T]) {
        Affine::new(weights, self.outputs).apply(output, Matrix::new(input, self.inputs));
        self.activation.apply_in_place(output);
    }

    /// Turns `slope` from the gradient of y into that of x·W + b, adds the weights' gradient to
    /// `gradient`, and fills `input_slope`. Either of the last two may be empty, and is skipped.
    pub(super) fn backward<T: Real>(
        &self,
        weights: &[T],
        [input, output]: [&[T]; 2],
        slope: &mut [T],
        gradient: &mut [T],
        input_slope: &mut [T],
    ) {
        self.activation.chain_in_place(slope, output);
        if !gradient.is_empty() {
            add_affine_gradient(gradient, Matrix::new(input, self.inputs), slope, false);
        }
        if !input_slope.is_empty() {
            set_product(
                input_slope,
                Matrix::new(slope, self.outputs),
                self.matrix(weights).transposed(),
            );
        }
    }

    /// ẏ = activation′·(ẋ·W + x·Ẇ + ḃ).
    pub(super) fn forward_tangent<T: Real>(
        &self,
        weights: Dual<'_, T>,
        input: Dual<'_, T>,
        output: &[T],
        tangent: &mut [T],
    ) {
        Affine::new(weights.tangent, self.outputs)
            .apply(tangent, Matrix::new(input.value, self.inputs));
        add_product(tangent, Matrix::new(input.tangent, self.inputs), self.matrix(weights.value));
        self.activation.chain_in_place(tangent, output);
    }

    /// [`Dense::backward`] on values and tangents together; `gradient` receives only its tangent.
    pub(super) fn backward_tangent<T: Real>(
        &self,
        weights: Dual<'_, T>,
        [input, output]: [Dual<'_, T>; 2],
        [slope, slope_tangent]: [&mut [T]; 2],
        gradient: &mut [T],
        [input_slope, input_slope_tangent]: [&mut [T]; 2],
    ) {
        let ends = [input.value, output.value];
        self.activation.chain_in_place(slope_tangent, output.value);
        if self.activation == Activation::Tanh {
            // The derivative 1 − y² moves too.
            for (at, tangent) in slope_tangent.iter_mut().enumerate() {
                *tangent += T::of(-2.0) * slope[at] * output.value[at] * output.tangent[at];
            }
        }
        self.backward(weights.value, ends, slope, &mut [], input_slope);
        let linear = Self { activation: Activation::Identity, ..*self };
        linear.backward(weights.value, ends, slope_tangent, gradient, input_slope_tangent);

        let slope = Matrix::new(slope, self.outputs);
        let matrix_gradient = &mut gradient[..self.inputs * self.outputs];
        add_product(matrix_gradient, Matrix::new(input.tangent, self.inputs).transposed(), slope);
        add_product(input_slope_tangent, slope, self.matrix(weights.tangent).transposed());
    }
}
