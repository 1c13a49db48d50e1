//! The functions that layers apply to each output. All of them rise, so they commute with max-pooling.

use burn::tensor::{Tensor, activation::relu};
use num_traits::Zero;
use serde::{Deserialize, Serialize};

use crate::cpu::{Number, vectorised};

/// What a layer applies to each output.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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

    pub(super) fn apply_in_place<N: Number>(self, values: &mut [N]) {
        let zero = N::constant(0.0);
        vectorised!(match self {
            Self::Identity => {}
            // Unlike `max`, the comparison lets a NaN through to the loss.
            Self::Relu =>
                values.iter_mut().for_each(|u| u.keep_or(!u.value().le(&Zero::zero()), zero)),
            Self::Tanh => {
                for u in values {
                    *u = u.hyperbolic_tangent();
                }
            }
        });
    }

    pub(crate) fn chain_in_place<N: Number>(self, slope: &mut [N], output: &[N]) {
        let (pairs, zero) = (slope.iter_mut().zip(output), N::constant(0.0));
        vectorised!(match self {
            Self::Identity => {}
            Self::Relu =>
                pairs.for_each(|(slope, &y)| slope.keep_or(y.value() > Zero::zero(), zero)),
            Self::Tanh =>
                pairs.for_each(|(slope, &y)| *slope = *slope * (N::constant(1.0) - y * y)),
        });
    }
}
