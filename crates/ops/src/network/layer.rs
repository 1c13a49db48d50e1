//! What every kind of layer provides: a definition in tensors, and four passes over slices.

use burn::tensor::Tensor;

use super::{Channelwise, Conv, Dense, Moments};
use crate::cpu::{Moving, Real};

/// One step of a [`Network`](super::Network). [`Layers`](super::Layers) composes them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layer {
    /// A dense layer and its activation.
    Dense(Dense),
    /// A convolution.
    Conv(Conv),
    /// Normalisation, max-pooling and activation.
    Channelwise(Channelwise),
}

/// Evaluates `$body` with `$layer` as the layer of whichever kind `$any` is.
macro_rules! of_any_kind {
    ($any:expr, $layer:ident => $body:expr) => {
        match $any {
            $crate::Layer::Dense($layer) => $body,
            $crate::Layer::Conv($layer) => $body,
            $crate::Layer::Channelwise($layer) => $body,
        }
    };
}
pub(super) use of_any_kind;

impl Layer {
    /// The width of an input.
    pub fn inputs(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.inputs,
            Self::Conv(Conv { image, .. }) | Self::Channelwise(Channelwise { image, .. }) => {
                image.values()
            }
        }
    }

    /// The width of an output.
    pub fn outputs(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.outputs,
            Self::Conv(conv) => conv.output().values(),
            Self::Channelwise(layer) => layer.output().values(),
        }
    }

    /// The number of weights.
    pub fn parameters(&self) -> usize {
        of_any_kind!(self, layer => layer.parameters())
    }

    /// `[fan_in, fan_out]`, if its weights are such a matrix and then a bias.
    pub fn fans(&self) -> Option<[usize; 2]> {
        match self {
            Self::Dense(dense) => Some([dense.inputs, dense.outputs]),
            Self::Conv(conv) => Some([conv.fan_in(), conv.filters]),
            Self::Channelwise(_) => None,
        }
    }

    /// The layer, if it normalises over the support set.
    pub(super) fn coupling(&self) -> Option<Channelwise> {
        match *self {
            Self::Channelwise(layer) if layer.moments == Some(Moments::Support) => Some(layer),
            _ => None,
        }
    }

    /// The numbers that a forward pass keeps for each row. Those of all rows' outputs come first.
    pub(super) fn kept(&self) -> usize {
        match self {
            Self::Channelwise(layer) => layer.kept(),
            _ => self.outputs(),
        }
    }

    /// Roughly, the multiplications for a row.
    pub(super) fn cost(&self) -> usize {
        self.fans().map_or(self.inputs(), |[fan_in, _]| (fan_in + 1) * self.outputs())
    }
}

/// A layer's output in tensor operations, `[tasks, rows, outputs]`, and the way back from its slope.
pub(super) struct Traced {
    pub(super) output: Tensor<3>,
    pub(super) back: Box<dyn FnOnce(Tensor<3>) -> Pulled>,
}

/// What a slope at a layer's output gives.
pub(super) struct Pulled {
    pub(super) input_slope: Tensor<3>,
    pub(super) weights: WeightSlope,
}

pub(super) enum WeightSlope {
    None,
    /// `[tasks, parameters]`.
    Whole(Tensor<2>),
    /// Inputs with a 1 appended, and slopes: the gradient is inputsᵀ·slopes.
    Factored([Tensor<3>; 2]),
}

/// A layer's arrays for some rows of one task: plain slices, or [`Moving`] ones.
#[derive(Clone, Copy)]
pub(super) struct Site<A> {
    pub(super) weights: A,
    pub(super) input: A,
    /// How many of the first rows are the support set.
    pub(super) support: usize,
}

impl<'a, T> Site<Moving<'a, T>> {
    pub(super) fn at_rest(self) -> Site<&'a [T]> {
        Site { weights: self.weights.value, input: self.input.value, support: self.support }
    }
}

/// The passes of the CPU kernel. An array to fill or add to may be empty, and is then skipped.
pub(super) trait Passes {
    /// Fills `kept`, which starts with the output.
    fn forward<T: Real>(&self, site: Site<&[T]>, kept: &mut [T]);

    /// Adds to the weights' `gradient` and fills `input_slope`. It may spoil `slope`.
    fn backward<T: Real>(
        &self,
        site: Site<&[T]>,
        kept: &[T],
        slope: &mut [T],
        gradient: &mut [T],
        input_slope: &mut [T],
    );

    /// Fills `tangent` with that of `kept`.
    fn forward_tangent<T: Real>(&self, site: Site<Moving<'_, T>>, kept: &[T], tangent: &mut [T]);

    /// [`Passes::backward`] on values and tangents together; `gradient` receives only its tangent.
    fn backward_tangent<T: Real>(
        &self,
        site: Site<Moving<'_, T>>,
        kept: Moving<'_, T>,
        slopes: [&mut [T]; 2],
        gradient: &mut [T],
        input_slopes: [&mut [T]; 2],
    );
}
