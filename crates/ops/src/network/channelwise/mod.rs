//! Normalisation, max-pooling and activation as one layer, which reads a large image only once.

mod kernel;

use burn::tensor::{Int, Tensor, TensorData};
use priorwise_core::images::ImageShape;
use serde::{Deserialize, Serialize};

use super::{
    Activation,
    layer::{Pulled, Traced, WeightSlope},
    windows::Windows,
};

/// What is added to a variance before its root is taken.
pub(crate) const EPSILON: f64 = 1e-5;

/// The values whose mean and variance a normalisation uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Moments {
    /// Each channel over the task's support rows: batch normalisation that does not see the
    /// queries (MetaBN, Bronskill et al. 2020). Without support rows, the mean is 0 and the variance 1.
    #[default]
    Support,
    /// Each row over all its values: layer normalisation (Ba, Kiros and Hinton 2016).
    Row,
    /// None: only the scale and the shift remain, as after [`Network::freeze`](crate::Network::freeze).
    Frozen,
}

/// y = activation(max over each window of γ·(x − mean)/√(variance + 10⁻⁵) + β).
///
/// With `moments`, its flat weights are γ and then β, one of each for a channel. Without, it has none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Channelwise {
    /// The input.
    pub image: ImageShape,
    /// How it normalises, if it does.
    pub moments: Option<Moments>,
    /// The side of a pooling window; 1 for no pooling. Pixels that fill no window are dropped.
    pub pool: usize,
    /// The function applied last.
    pub activation: Activation,
}

/// The values that share a mean and a variance, for tensors `[tasks, rows, pixels, channels]`.
#[derive(Clone)]
pub(super) struct Groups {
    axes: [usize; 2],
    /// Each value's weight in the moments of its group.
    shares: Tensor<4>,
}

impl Groups {
    fn total(&self, values: Tensor<4>) -> Tensor<4> {
        // Two steps keep each sum short, which rounds less.
        values.sum_dim(self.axes[0]).sum_dim(self.axes[1])
    }

    /// The mean, and 1/√(variance + ε).
    pub(super) fn moments(&self, values: Tensor<4>) -> [Tensor<4>; 2] {
        let mean = self.total(values.clone() * self.shares.clone());
        let variance = self.total((values - mean.clone()).square() * self.shares.clone());
        let unit_if_empty = self.total(self.shares.clone()).equal_elem(0.0).expand(variance.dims());
        [mean, (variance.mask_fill(unit_if_empty, 1.0) + EPSILON).sqrt().recip()]
    }
}

impl Channelwise {
    /// The shape of the output.
    pub fn output(&self) -> ImageShape {
        self.windows().grid(self.image.channels)
    }

    /// The number of weights.
    pub fn parameters(&self) -> usize {
        self.moments.map_or(0, |_| 2 * self.image.channels)
    }

    fn windows(&self) -> Windows {
        Windows { image: self.image, side: self.pool, stride: self.pool, margin: 0 }
    }

    /// The groups of an `input` whose tasks have `support` rows each, if moments are taken at all.
    pub(super) fn groups(&self, input: &Tensor<3>, support: &[usize]) -> Option<Groups> {
        let ([tasks, rows, _], pixels) = (input.dims(), self.image.pixels());
        let share = |at: usize| match support[at / rows] {
            count if at % rows < count => 1.0 / (count * pixels) as f64,
            _ => 0.0,
        };
        let (axes, shares) = match self.moments? {
            Moments::Support => (
                [2, 1],
                TensorData::new((0..tasks * rows).map(share).collect(), [tasks, rows, 1, 1]),
            ),
            Moments::Row => {
                ([2, 3], TensorData::new(vec![1.0 / self.image.values() as f64], [1; 4]))
            }
            Moments::Frozen => return None,
        };
        Some(Groups { axes, shares: Tensor::from_data(shares, (&input.device(), input.dtype())) })
    }

    /// `[tasks, rows, values]` as `[tasks, rows, pixels, channels]`.
    pub(super) fn by_pixel(&self, values: Tensor<3>) -> Tensor<4> {
        let [tasks, rows, _] = values.dims();
        values.reshape([tasks, rows, self.image.pixels(), self.image.channels])
    }

    /// γ and β, `[sets, 1, 1, channels]`.
    pub(super) fn scale_and_shift(&self, weights: Tensor<2>) -> [Tensor<4>; 2] {
        let channels = self.image.channels;
        [0, channels].map(|at| weights.clone().narrow(1, at, channels).unsqueeze_dims(&[1, 2]))
    }

    pub(super) fn trace(
        &self,
        weights: Option<Tensor<2>>,
        input: Tensor<3>,
        support: &[usize],
    ) -> Traced {
        let normalised = match weights {
            Some(weights) => self.normalise(weights, input, support),
            None => {
                let back = |input_slope| Pulled { input_slope, weights: WeightSlope::None };
                Traced { output: input, back: Box::new(back) }
            }
        };
        let (pooled, unpool) = self.max_pool(normalised.output);
        let (activation, output) = (self.activation, self.activation.apply(pooled));
        let image = output.clone();
        let back = move |slope| (normalised.back)(unpool(activation.chain(slope, image)));
        Traced { output, back: Box::new(back) }
    }

    fn normalise(&self, weights: Tensor<2>, input: Tensor<3>, support: &[usize]) -> Traced {
        let (layer, groups) = (*self, self.groups(&input, support));
        let ([scale, shift], mut standard) = (self.scale_and_shift(weights), self.by_pixel(input));
        let spread = groups.map(|groups| {
            let [mean, inverse] = groups.moments(standard.clone());
            standard = (standard.clone() - mean) * inverse.clone();
            (groups, inverse)
        });
        let output = (standard.clone() * scale.clone() + shift).flatten(2, 3);
        let back = move |slope: Tensor<3>| {
            let slope = layer.by_pixel(slope);
            let gradient = [slope.clone() * standard.clone(), slope.clone()]
                .map(|terms| terms.sum_dim(2).sum_dim(1).flatten::<2>(1, 3));
            let mut slope = slope * scale;
            if let Some((groups, inverse)) = spread {
                let through_moments = groups.total(slope.clone())
                    + groups.total(slope.clone() * standard.clone()) * standard;
                slope = (slope - through_moments * groups.shares) * inverse;
            }
            let weights = WeightSlope::Whole(Tensor::cat(gradient.into(), 1));
            Pulled { input_slope: slope.flatten(2, 3), weights }
        };
        Traced { output, back: Box::new(back) }
    }

    /// Each window's greatest value, and the function that sends a slope back to its place.
    fn max_pool(&self, input: Tensor<3>) -> (Tensor<3>, Box<dyn FnOnce(Tensor<3>) -> Tensor<3>>) {
        if self.pool == 1 {
            return (input, Box::new(|slope| slope));
        }
        let (windows, shape @ [tasks, rows, _]) = (self.windows(), input.dims());
        let (taps, places, channels) =
            (self.pool.pow(2), self.output().pixels(), self.image.channels);
        let by_tap = [tasks * rows * places, taps, channels];
        let values = windows.gather(self.by_pixel(input).flatten(0, 1)).reshape(by_tap);
        let numbers = Tensor::<1, Int>::arange(0..taps as i64, &values.device());
        let winners = values.clone().detach().argmax(1).expand(by_tap);
        let losers = winners.not_equal(numbers.reshape([1, taps, 1]).expand(by_tap));
        let pooled = values.mask_fill(losers.clone(), 0.0).sum_dim(1);
        let unpool = move |slope: Tensor<3>| {
            let slope =
                slope.reshape([by_tap[0], 1, channels]).expand(by_tap).mask_fill(losers, 0.0);
            windows.scatter(slope.reshape([tasks * rows, places * taps, channels])).reshape(shape)
        };
        (pooled.reshape([tasks, rows, places * channels]), Box::new(unpool))
    }
}
