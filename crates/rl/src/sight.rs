//! How an observation enters a policy: one-hot, as it is, or through a network for images.

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, SettingError, Space, images::ImageShape, settings::within};
use priorwise_models::Net;
use priorwise_ops::{Activation, Layers};
use serde::{Deserialize, Serialize};

/// How a policy looks at images. Other observations ignore these.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SightSettings {
    /// The side of the squares of pixels that are first averaged into one.
    pub pool: usize,
    /// If 0, two convolutions of 5 × 5 at stride 2 follow, as in Duan et al. 2016. Otherwise one
    /// layer reads each upright strip of this many averaged pixels' width, which is far cheaper and
    /// suits a first-person view.
    pub strip: usize,
    /// The channels of each convolution, or the outputs for each strip.
    pub filters: usize,
    /// The width of the dense layer that ends the network.
    pub features: usize,
}

impl Default for SightSettings {
    fn default() -> Self {
        Self { pool: 1, strip: 0, filters: 16, features: 64 }
    }
}

/// The host's part: it writes an observation at the start of a step's input.
#[derive(Clone, Debug)]
pub(crate) struct Retina {
    space: Space,
    /// Where each value of an image is added.
    places: std::sync::Arc<[u32]>,
    share: f32,
    width: usize,
}

impl Retina {
    /// How many numbers it writes. An observation that never varies takes none.
    pub(crate) fn width(&self) -> usize {
        self.width
    }

    /// `input` starts as zeros.
    #[inline]
    pub(crate) fn encode(&self, observation: &[f32], input: &mut [f32]) {
        match self.space {
            Space::Discrete(1) => {}
            Space::Image(_) => {
                for (&place, value) in self.places.iter().zip(observation) {
                    input[place as usize] += self.share * value;
                }
            }
            _ => self.space.encode(observation, input),
        }
    }
}

/// The network's part: it turns what the [`Retina`] wrote of an image into features.
#[derive(Module, Debug)]
pub(crate) struct Sight {
    strips: Option<Net>,
    whole: Option<Net>,
    #[module(skip)]
    retina: Retina,
}

impl Sight {
    pub(crate) fn new(
        space: &Space,
        SightSettings { pool, strip, filters, features }: SightSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, SettingError> {
        let width = if *space == Space::Discrete(1) { 0 } else { space.encoded_width() };
        let retina = Retina { space: space.clone(), places: [].into(), share: 1.0, width };
        let Space::Image(image) = *space else {
            return Ok(Self { strips: None, whole: None, retina });
        };
        within("values of an image", image.values(), 1..=1 << 24)?;
        within("pool", pool, 1..=image.height.min(image.width))?;
        within("strip", strip, 0..=image.width.div_ceil(pool))?;
        within("filters", filters, 1..=512)?;
        within("features", features, 1..=2048)?;
        let pooled = ImageShape {
            height: image.height.div_ceil(pool),
            width: image.width.div_ceil(pool).next_multiple_of(strip.max(1)),
            ..image
        };
        let place = |value: usize| {
            let (pixel, channel) = (value / image.channels, value % image.channels);
            let (row, column) = (pixel / image.width / pool, pixel % image.width / pool);
            let pixel =
                if strip == 0 { row * pooled.width + column } else { column * pooled.height + row };
            (pixel * image.channels + channel) as u32
        };
        let retina = Retina {
            places: (0..image.values()).map(place).collect(),
            share: 1.0 / (pool * pool) as f32,
            width: pooled.values(),
            ..retina
        };
        let net = |layers: Layers, outputs, name| {
            let network = layers.dense(outputs).activate(Activation::Relu).build();
            let network = network.map_err(|cause| {
                SettingError::new("pool", pool, format!("larger for this image, as {cause}"))
            })?;
            Ok(Some(Net::new(network, 2_f32.sqrt(), key.child(name), device)))
        };
        if strip == 0 {
            let halve = |layers: Layers| layers.conv(filters, 5, 2).activate(Activation::Relu);
            let whole = net(halve(halve(Layers::image(pooled))), features, "whole")?;
            return Ok(Self { strips: None, whole, retina });
        }
        let count = pooled.width / strip;
        Ok(Self {
            strips: net(Layers::vector(pooled.values() / count), filters, "strips")?,
            whole: net(Layers::vector(count * filters), features, "whole")?,
            retina,
        })
    }

    pub(crate) fn retina(&self) -> &Retina {
        &self.retina
    }

    /// How many numbers stand for an observation after [`Sight::forward`].
    pub(crate) fn outputs(&self) -> usize {
        self.whole.as_ref().map_or(self.retina.width, |whole| whole.network().outputs())
    }

    /// About how many numbers one step keeps for the backward pass.
    pub(crate) fn activations(&self) -> usize {
        let layers = self.whole.iter().flat_map(|whole| whole.network().layers());
        let kept: usize = layers.map(|layer| layer.inputs() + layer.outputs()).sum();
        if kept == 0 { 0 } else { kept + 2 * self.retina.width }
    }

    /// Replaces an image at the start of `inputs`, `[trials, time, inputs]`, with its features.
    pub(crate) fn forward(&self, inputs: Tensor<3>) -> Tensor<3> {
        let Some(whole) = &self.whole else { return inputs };
        let ([trials, time, width], seen) = (inputs.dims(), self.retina.width);
        let mut image = inputs.clone().narrow(2, 0, seen);
        if let Some(strips) = &self.strips {
            let strip = strips.network().inputs();
            let filtered = strips.forward(image.reshape([trials, time * seen / strip, strip]));
            image = filtered.reshape([trials, time, whole.network().inputs()]);
        }
        Tensor::cat(vec![whole.forward(image), inputs.narrow(2, seen, width - seen)], 2)
    }
}

#[cfg(test)]
mod tests {
    use priorwise_ops::DeviceName;

    use super::*;

    #[test]
    fn pooling_averages_each_channel_in_rows_or_in_strips() {
        let space = Space::Image(ImageShape { height: 4, width: 4, channels: 2 });
        let image: Vec<f32> = (0..16).flat_map(|pixel| [pixel as f32, -1.0]).collect();
        for (strip, means) in [(0, [2.5, 4.5, 10.5, 12.5]), (1, [2.5, 10.5, 4.5, 12.5])] {
            let settings = SightSettings { pool: 2, strip, ..SightSettings::default() };
            let sight = Sight::new(&space, settings, Key::new(0), &DeviceName::Cpu.open().unwrap());
            let mut input = [0.0; 8];
            sight.unwrap().retina.encode(&image, &mut input);
            assert_eq!(input, means.map(|mean| [mean, -1.0]).as_flattened());
        }
    }
}
