//! The losses of an inner loop, with their first and second derivatives.

use burn::tensor::{
    Tensor,
    activation::{log_softmax, softmax},
};
use serde::{Deserialize, Serialize};

use crate::cpu::{Moving, Real};

/// The loss of one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loss {
    /// Σ (output − label)².
    Squared,
    /// −Σ label·log softmax(output), for labels that sum to one.
    CrossEntropy,
}

impl Loss {
    /// The loss of each row, `[tasks, rows, 1]`, from two tensors `[tasks, rows, outputs]`.
    pub fn of(self, outputs: Tensor<3>, labels: Tensor<3>) -> Tensor<3> {
        let terms = match self {
            Self::Squared => (outputs - labels).square(),
            Self::CrossEntropy => log_softmax(outputs, 2) * labels.neg(),
        };
        if terms.dims()[2] == 1 { terms } else { terms.sum_dim(2) }
    }

    /// The derivative of [`Loss::of`] by each output.
    pub fn slope(self, outputs: Tensor<3>, labels: Tensor<3>) -> Tensor<3> {
        match self {
            Self::Squared => (outputs - labels) * 2.0,
            Self::CrossEntropy => softmax(outputs, 2) - labels,
        }
    }

    /// [`Loss::of`] for one row.
    #[inline]
    pub(super) fn of_row<T: Real>(self, output: &[T], label: &[T]) -> T {
        let pairs = output.iter().zip(label);
        if self == Self::Squared {
            return pairs.fold(T::zero(), |sum, (&output, &label)| sum + (output - label).powi(2));
        }
        let most = greatest(output);
        let total = output.iter().fold(T::zero(), |sum, &logit| sum + (logit - most).fast_exp());
        pairs.fold(T::zero(), |sum, (&logit, &label)| sum + label * (total.ln() - (logit - most)))
    }

    /// Fills `slope` with `scale` times [`Loss::slope`] for one row and, unless it is empty,
    /// `tangent` with its tangent.
    #[inline]
    pub(super) fn fill_slope<T: Real>(
        self,
        output: Moving<'_, T>,
        label: &[T],
        scale: T,
        [slope, tangent]: [&mut [T]; 2],
    ) {
        let moved = tangent.iter_mut().zip(output.tangent);
        if self == Self::Squared {
            for ((slope, &output), &label) in slope.iter_mut().zip(output.value).zip(label) {
                *slope = (scale + scale) * (output - label);
            }
            return moved.for_each(|(tangent, &moved)| *tangent = (scale + scale) * moved);
        }
        let most = greatest(output.value);
        slope.iter_mut().zip(output.value).for_each(|(odds, &at)| *odds = (at - most).fast_exp());
        let total = slope.iter().fold(T::zero(), |total, &odds| total + odds);
        slope.iter_mut().for_each(|odds| *odds /= total);
        let mean = slope.iter().zip(output.tangent).fold(T::zero(), |sum, (&p, &by)| sum + p * by);
        moved
            .zip(&*slope)
            .for_each(|((tangent, &moved), &p)| *tangent = scale * p * (moved - mean));
        slope.iter_mut().zip(label).for_each(|(p, &label)| *p = scale * (*p - label));
    }
}

fn greatest<T: Real>(values: &[T]) -> T {
    values.iter().fold(T::neg_infinity(), |most, &value| most.max(value))
}
