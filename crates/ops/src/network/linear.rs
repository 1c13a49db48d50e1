//! The passes of any layer y = activation(x ∗ W + b) whose product ∗ is linear in each side.

use burn::tensor::Tensor;

use super::{
    Activation,
    layer::{Passes, Pulled, Site, Traced, WeightSlope},
};
use crate::cpu::{Moving, Real};

/// Whether a product is the first term of a sum. The first overwrites, and brings the bias.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Term {
    First,
    Further,
}

/// The product and its two adjoints, on flat weights: W, and then b.
pub(super) trait Linear {
    fn activation(&self) -> Activation;

    /// x ∗ W.
    fn apply<T: Real>(&self, weights: &[T], input: &[T], output: &mut [T], term: Term);

    /// Adds to the weights' `gradient`, and gives a term of `input_slope`, each unless it is empty.
    fn pull<T: Real>(
        &self,
        site: Site<&[T]>,
        slope: &[T],
        gradient: &mut [T],
        input_slope: &mut [T],
        term: Term,
    );
}

impl<L: Linear> Passes for L {
    fn forward<T: Real>(&self, site: Site<&[T]>, output: &mut [T]) {
        self.apply(site.weights, site.input, output, Term::First);
        self.activation().apply_in_place(output);
    }

    fn backward<T: Real>(
        &self,
        site: Site<&[T]>,
        output: &[T],
        slope: &mut [T],
        gradient: &mut [T],
        input_slope: &mut [T],
    ) {
        self.activation().chain_in_place(slope, output);
        self.pull(site, slope, gradient, input_slope, Term::First);
    }

    /// ẏ = activation′·(x ∗ Ẇ + ḃ + ẋ ∗ W).
    fn forward_tangent<T: Real>(&self, site: Site<Moving<'_, T>>, output: &[T], tangent: &mut [T]) {
        self.apply(site.weights.tangent, site.input.value, tangent, Term::First);
        if !site.input.tangent.is_empty() {
            self.apply(site.weights.value, site.input.tangent, tangent, Term::Further);
        }
        self.activation().chain_in_place(tangent, output);
    }

    fn backward_tangent<T: Real>(
        &self,
        site: Site<Moving<'_, T>>,
        output: Moving<'_, T>,
        [slope, slope_tangent]: [&mut [T]; 2],
        gradient: &mut [T],
        [input_slope, input_slope_tangent]: [&mut [T]; 2],
    ) {
        self.activation().chain_in_place(slope_tangent, output.value);
        if self.activation() == Activation::Tanh {
            // The derivative 1 − y² moves too.
            for (at, tangent) in slope_tangent.iter_mut().enumerate() {
                *tangent += T::of(-2.0) * slope[at] * output.value[at] * output.tangent[at];
            }
        }
        self.backward(site.at_rest(), output.value, slope, &mut [], input_slope);
        self.pull(site.at_rest(), slope_tangent, gradient, input_slope_tangent, Term::First);

        let moved = Site { weights: site.weights.tangent, input: site.input.tangent, support: 0 };
        let gradient = if moved.input.is_empty() { &mut [] } else { gradient };
        self.pull(moved, slope, gradient, input_slope_tangent, Term::Further);
    }
}

/// A layer's weights as tensors: `[sets, fan_in, fan_out]` and `[sets, 1, fan_out]`.
pub(crate) struct Unpacked {
    matrix: Tensor<3>,
    bias: Tensor<3>,
}

impl Unpacked {
    /// From flat weights `[sets, parameters]`.
    pub(crate) fn new(weights: Tensor<2>, fan_out: usize) -> Self {
        let [sets, parameters] = weights.dims();
        let fan_in = parameters / fan_out - 1;
        let all = weights.reshape([sets, fan_in + 1, fan_out]);
        Self { matrix: all.clone().narrow(1, 0, fan_in), bias: all.narrow(1, fan_in, 1) }
    }

    /// x·W + b.
    pub(crate) fn apply(&self, input: Tensor<3>) -> Tensor<3> {
        input.matmul(self.matrix.clone()) + self.bias.clone()
    }

    /// activation(x·W + b).
    pub(super) fn trace(self, input: Tensor<3>, activation: Activation) -> Traced {
        let output = activation.apply(self.apply(input.clone()));
        let image = output.clone();
        let back = move |slope| {
            let slope = activation.chain(slope, image);
            let ones = input.clone().narrow(2, 0, 1).ones_like();
            Pulled {
                input_slope: slope.clone().matmul(self.matrix.transpose()),
                weights: WeightSlope::Factored([Tensor::cat(vec![input, ones], 2), slope]),
            }
        };
        Traced { output, back: Box::new(back) }
    }
}
