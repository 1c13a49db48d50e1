//! Composing a network layer by layer.

use priorwise_core::images::ImageShape;

use super::{Activation, Channelwise, Conv, Dense, Layer, Moments, Network};

/// The most weights in a layer, and the most values in a row.
const MOST_VALUES: usize = 1 << 28;

/// Why layers make no network.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum LayerError {
    #[error("a network needs a layer with weights")]
    NoWeights,
    #[error("{what} must be from 1 to {MOST_VALUES}, but is {value}")]
    Size { what: &'static str, value: usize },
    #[error("the side of a filter must be odd, but is {0}")]
    EvenSide(usize),
    #[error("cannot pool {side} × {side} windows in an image of {} × {}", .image.height, .image.width)]
    PoolTooLarge { side: usize, image: ImageShape },
}

/// A network under construction. The first mistake is reported by [`Layers::build`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Layers {
    /// The shape of the latest output.
    image: ImageShape,
    layers: Result<Vec<Layer>, LayerError>,
}

fn size(what: &'static str, factors: &[usize]) -> Result<(), LayerError> {
    let value = factors.iter().fold(1_usize, |all, &factor| all.saturating_mul(factor));
    (1..=MOST_VALUES).contains(&value).then_some(()).ok_or(LayerError::Size { what, value })
}

impl Layers {
    /// Starts from rows of `width` numbers.
    pub fn vector(width: usize) -> Self {
        Self::image(ImageShape { height: 1, width: 1, channels: width })
    }

    /// Starts from rows that are images.
    pub fn image(image: ImageShape) -> Self {
        let checked = size("the width of an input", &[image.height, image.width, image.channels]);
        Self { image, layers: checked.map(|()| Vec::new()) }
    }

    /// Lets `change` edit the layers, given the latest shape. It returns the next one.
    fn then(
        mut self,
        change: impl FnOnce(&mut Vec<Layer>, ImageShape) -> Result<ImageShape, LayerError>,
    ) -> Self {
        self.layers = self.layers.and_then(|mut layers| {
            self.image = change(&mut layers, self.image)?;
            Ok(layers)
        });
        self
    }

    /// A dense layer on all values of the row.
    pub fn dense(self, outputs: usize) -> Self {
        self.then(|layers, image| {
            let inputs = image.values();
            size("a dense layer's inputs × outputs", &[inputs, outputs])?;
            layers.push(Layer::Dense(Dense { inputs, outputs, activation: Activation::Identity }));
            Ok(ImageShape { height: 1, width: 1, channels: outputs })
        })
    }

    /// A convolution with `filters` of `side` × `side`, `stride` pixels apart.
    pub fn conv(self, filters: usize, side: usize, stride: usize) -> Self {
        self.then(|layers, image| {
            size("a convolution's weights", &[side, side, image.channels, filters])?;
            size("a stride", &[stride])?;
            if side.is_multiple_of(2) {
                return Err(LayerError::EvenSide(side));
            }
            let conv = Conv { image, filters, side, stride };
            size("a convolution's outputs", &[conv.output().pixels(), filters])?;
            layers.push(Layer::Conv(conv));
            Ok(conv.output())
        })
    }

    /// Standardises by `moments`, and then scales and shifts each channel.
    pub fn normalise(self, moments: Moments) -> Self {
        self.then(|layers, image| {
            layers.push(Layer::Channelwise(Channelwise { moments: Some(moments), ..plain(image) }));
            Ok(image)
        })
    }

    /// Keeps the greatest value of each `side` × `side` window.
    pub fn max_pool(self, side: usize) -> Self {
        self.then(|layers, image| {
            size("the side of a pooling window", &[side])?;
            if side > image.height.min(image.width) {
                return Err(LayerError::PoolTooLarge { side, image });
            }
            match layers.last_mut() {
                Some(Layer::Channelwise(Channelwise { pool: pool @ 1, .. })) => *pool = side,
                _ => layers.push(Layer::Channelwise(Channelwise { pool: side, ..plain(image) })),
            }
            Ok(Channelwise { pool: side, ..plain(image) }.output())
        })
    }

    /// Applies `activation` to each value.
    pub fn activate(self, activation: Activation) -> Self {
        self.then(|layers, image| {
            match layers.last_mut() {
                Some(
                    Layer::Dense(Dense { activation: last @ Activation::Identity, .. })
                    | Layer::Channelwise(Channelwise {
                        activation: last @ Activation::Identity, ..
                    }),
                ) => *last = activation,
                _ => layers.push(Layer::Channelwise(Channelwise { activation, ..plain(image) })),
            }
            Ok(image)
        })
    }

    /// The network.
    pub fn build(self) -> Result<Network, LayerError> {
        let layers = self.layers?;
        let weighted = layers.iter().any(|layer| layer.parameters() > 0);
        weighted.then(|| Network::new(layers)).ok_or(LayerError::NoWeights)
    }
}

/// The layer that changes nothing.
fn plain(image: ImageShape) -> Channelwise {
    Channelwise { image, moments: None, pool: 1, activation: Activation::Identity }
}
