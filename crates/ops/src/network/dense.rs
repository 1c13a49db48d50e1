//! A dense layer.

use burn::tensor::Tensor;

use super::{
    Activation,
    layer::{Site, Traced},
    linear::{Linear, Term, Unpacked},
};
use crate::cpu::{Affine, Matrix, Real, add_affine_gradient, add_product, set_product};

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

impl Dense {
    /// The number of weights.
    pub fn parameters(&self) -> usize {
        (self.inputs + 1) * self.outputs
    }

    /// The layer's part of `[sets, parameters]` weights, which starts at `offset`.
    pub(crate) fn unpack(&self, weights: &Tensor<2>, offset: usize) -> Unpacked {
        Unpacked::new(weights.clone().narrow(1, offset, self.parameters()), self.outputs)
    }

    pub(super) fn trace(&self, weights: Tensor<2>, input: Tensor<3>) -> Traced {
        Unpacked::new(weights, self.outputs).trace(input, self.activation)
    }
}

impl Linear for Dense {
    fn activation(&self) -> Activation {
        self.activation
    }

    fn apply<T: Real>(&self, weights: &[T], input: &[T], output: &mut [T], term: Term) {
        let (affine, input) = (Affine::new(weights, self.outputs), Matrix::new(input, self.inputs));
        match term {
            Term::First => affine.apply(output, input),
            Term::Further => add_product(output, input, affine.matrix),
        }
    }

    fn pull<T: Real>(
        &self,
        site: Site<&[T]>,
        slope: &[T],
        gradient: &mut [T],
        input_slope: &mut [T],
        term: Term,
    ) {
        let (input, slopes) =
            (Matrix::new(site.input, self.inputs), Matrix::new(slope, self.outputs));
        match term {
            _ if gradient.is_empty() => {}
            Term::First => add_affine_gradient(gradient, input, slope, false),
            Term::Further => add_product(gradient, input.transposed(), slopes),
        }
        let back = Affine::new(site.weights, self.outputs).matrix.transposed();
        match term {
            _ if input_slope.is_empty() => {}
            Term::First => set_product(input_slope, slopes, back),
            Term::Further => add_product(input_slope, slopes, back),
        }
    }
}
