//! One step of Adam (Kingma and Ba 2015), with clipping of the global gradient norm.

use burn::tensor::Tensor;

use crate::cpu::{self, Buffer, Kernel, Pass, Real, vectorised};

const MOMENTUM: f64 = 0.9;
const SQUARE_MOMENTUM: f64 = 0.999;
const EPSILON: f64 = 1e-8;

/// Σ x², shape `[1]`. On the CPU its bits do not depend on the threads, as those of burn's sum do.
pub fn squared_norm(values: Tensor<1>) -> Tensor<1> {
    if !cpu::serves(&values) {
        return values.square().sum();
    }
    cpu::run(SquaredNorm, [values.into_dispatch()], [1])
}

#[derive(Clone, Debug)]
struct SquaredNorm;

impl Kernel<1> for SquaredNorm {
    fn forward<T: Real>(&self, [values]: [&[T]; 1], _: bool) -> (Vec<T>, Vec<Buffer>) {
        let mut lanes = [0.0; 16];
        vectorised!(for chunk in values.chunks(lanes.len()) {
            for (lane, value) in lanes.iter_mut().zip(chunk) {
                *lane += value.as_f64() * value.as_f64();
            }
        });
        (vec![T::of(lanes.iter().sum())], Vec::new())
    }

    fn backward<T: Real>(&self, pass: Pass<'_, T, 1>) -> [Vec<T>; 1] {
        [pass.inputs[0].iter().map(|&value| T::of(2.0) * pass.slope[0] * value).collect()]
    }
}

/// The settings of one update, with β = (0.9, 0.999) and ε = 10⁻⁸.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AdamStep {
    /// The learning rate.
    pub rate: f64,
    /// The number of this update, counted from 1.
    pub number: usize,
    /// A gradient of greater norm is scaled down to this one.
    pub max_norm: f64,
}

impl AdamStep {
    /// The new weights `[parameters]` and moments `[2, parameters]`, outside any graph.
    ///
    /// `squared_norm`, `[1]`, is that of the whole model's gradient, of which `gradient` is a part.
    pub fn apply(
        self,
        weights: Tensor<1>,
        moments: Tensor<2>,
        gradient: Tensor<1>,
        squared_norm: Tensor<1>,
    ) -> (Tensor<1>, Tensor<2>) {
        if !cpu::serves(&weights) {
            return self.portable_apply(weights, moments, gradient, squared_norm);
        }
        let [count] = weights.dims();
        assert_eq!(
            (moments.dims(), gradient.dims()),
            ([2, count], [count]),
            "the shapes of the moments and the gradient"
        );
        let inputs = [weights, moments.flatten(0, 1), gradient, squared_norm]
            .map(|input| input.inner().into_dispatch());
        let all = cpu::run(self, inputs, [3, count]);
        (all.clone().narrow(0, 0, 1).flatten(0, 1), all.narrow(0, 1, 2))
    }

    /// [`AdamStep::apply`] in plain tensor operations: its definition, and what a GPU runs.
    pub fn portable_apply(
        self,
        weights: Tensor<1>,
        moments: Tensor<2>,
        gradient: Tensor<1>,
        squared_norm: Tensor<1>,
    ) -> (Tensor<1>, Tensor<2>) {
        let gradient =
            gradient.inner() / (squared_norm.inner().sqrt() / self.max_norm).clamp_min(1.0);
        let [mean, square] =
            [0, 1].map(|row| moments.clone().inner().narrow(0, row, 1).flatten::<1>(0, 1));
        let mean = mean * MOMENTUM + gradient.clone() * (1.0 - MOMENTUM);
        let square = square * SQUARE_MOMENTUM + gradient.square() * (1.0 - SQUARE_MOMENTUM);
        let [mean_scale, square_scale] = self.bias_corrections();
        let change = mean.clone() * (self.rate * mean_scale)
            / ((square.clone() * square_scale).sqrt() + EPSILON);
        (weights.inner() - change, Tensor::stack(vec![mean, square], 0))
    }

    fn bias_corrections(self) -> [f64; 2] {
        [MOMENTUM, SQUARE_MOMENTUM].map(|momentum| 1.0 / (1.0 - momentum.powf(self.number as f64)))
    }
}

impl Kernel<4> for AdamStep {
    fn forward<T: Real>(
        &self,
        [weights, moments, gradient, squared_norm]: [&[T]; 4],
        _: bool,
    ) -> (Vec<T>, Vec<Buffer>) {
        let clip = T::of(1.0 / (squared_norm[0].as_f64().sqrt() / self.max_norm).max(1.0));
        let [mean_scale, square_scale] = self.bias_corrections();
        let (rate, square_scale) = (T::of(self.rate * mean_scale), T::of(square_scale));
        let mut all = [weights, moments].concat();
        let (weights, moments) = all.split_at_mut(gradient.len());
        let (means, squares) = moments.split_at_mut(gradient.len());
        vectorised!(for (((weight, mean), square), &slope) in
            weights.iter_mut().zip(means).zip(squares).zip(gradient)
        {
            let slope = slope * clip;
            *mean = *mean * T::of(MOMENTUM) + slope * T::of(1.0 - MOMENTUM);
            *square =
                *square * T::of(SQUARE_MOMENTUM) + slope * slope * T::of(1.0 - SQUARE_MOMENTUM);
            *weight -= *mean * rate / ((*square * square_scale).sqrt() + T::of(EPSILON));
        });
        (all, Vec::new())
    }

    fn backward<T: Real>(&self, _: Pass<'_, T, 4>) -> [Vec<T>; 4] {
        unreachable!("`apply` takes its inputs out of the graph")
    }
}
