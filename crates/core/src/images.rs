//! Collections of images, and the affine maps through which episodes see them.

use std::{fmt, sync::Arc};

use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    Rng, SettingError,
    fewshot::{Labelled, Ragged},
    settings::within,
};

/// Images that cannot make the episodes asked for.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ImageError {
    /// A setting is out of range.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// The values do not fill a whole number of images.
    #[error("{values} values do not fill whole images of {shape}")]
    Pixels {
        /// Values given.
        values: usize,
        /// The shape to fill.
        shape: ImageShape,
    },
    /// One class's images differ in shape from the first class's.
    #[error("class `{class}` has images of {found}, but the first class has {expected}")]
    MixedShapes {
        /// The class's name.
        class: String,
        /// Its shape.
        found: ImageShape,
        /// The first class's shape.
        expected: ImageShape,
    },
    /// There are fewer classes than ways.
    #[error("a {ways}-way task needs {ways} classes, but there are {found}")]
    FewClasses {
        /// Classes in a task.
        ways: usize,
        /// Classes to draw from.
        found: usize,
    },
    /// A class cannot fill its rows of a task.
    #[error("class `{class}` has {found} images, but its shots and queries need {needed}")]
    FewImages {
        /// The class's name.
        class: String,
        /// Its images.
        found: usize,
        /// Shots plus queries.
        needed: usize,
    },
    /// An attribute lacks a value for some image, or has too many.
    #[error("attribute `{attribute}` has {found} values for {images} images")]
    AttributeLength {
        /// The attribute's name.
        attribute: String,
        /// Its values.
        found: usize,
        /// The number of images.
        images: usize,
    },
    /// No triple of attributes has enough images in one part of the split.
    #[error(
        "no triple of attributes has {needed} images with all three and {needed} with none \
         among the {images} {part} images; add images or attributes, or use fewer shots and queries"
    )]
    FewTriples {
        /// `training`, `validation` or `test`.
        part: &'static str,
        /// The images in that part.
        images: usize,
        /// Shots plus queries.
        needed: usize,
    },
}

/// The size of an image, which is stored as `[height, width, channel]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageShape {
    /// Rows of pixels.
    pub height: usize,
    /// Pixels in a row.
    pub width: usize,
    /// Values in a pixel.
    pub channels: usize,
}

impl ImageShape {
    /// A square with one channel.
    pub const fn grey(side: usize) -> Self {
        Self { height: side, width: side, channels: 1 }
    }

    /// A square with red, green and blue channels.
    pub const fn colour(side: usize) -> Self {
        Self { height: side, width: side, channels: 3 }
    }

    /// Height × width.
    pub const fn pixels(self) -> usize {
        self.height * self.width
    }

    /// The values in one image.
    pub const fn values(self) -> usize {
        self.pixels() * self.channels
    }

    /// Refuses an empty image, a side above 4096 or more than 64 channels.
    pub fn check(self) -> Result<(), SettingError> {
        within("height", self.height, 1..=4096)?;
        within("width", self.width, 1..=4096)?;
        within("channels", self.channels, 1..=64)
    }
}

impl fmt::Display for ImageShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}×{}×{}", self.height, self.width, self.channels)
    }
}

/// Images of one shape, a byte a value. Clones share the bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Images {
    shape: ImageShape,
    pixels: Arc<Vec<u8>>,
}

impl Images {
    /// Takes `pixels` as `[image, height, width, channel]`.
    pub fn new(shape: ImageShape, pixels: Vec<u8>) -> Result<Self, ImageError> {
        shape.check()?;
        if !pixels.len().is_multiple_of(shape.values()) {
            return Err(ImageError::Pixels { values: pixels.len(), shape });
        }
        Ok(Self { shape, pixels: Arc::new(pixels) })
    }

    /// The shape of each image.
    pub fn shape(&self) -> ImageShape {
        self.shape
    }

    /// The number of images.
    pub fn len(&self) -> usize {
        self.pixels.len() / self.shape.values()
    }

    /// Whether there are no images.
    pub fn is_empty(&self) -> bool {
        self.pixels.is_empty()
    }

    /// One image, `[height, width, channel]`.
    pub fn image(&self, index: usize) -> &[u8] {
        &self.pixels[index * self.shape.values()..][..self.shape.values()]
    }

    /// A copy of the given images, in the given order.
    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        let chosen: Vec<_> = indices.into_iter().map(|index| self.image(index)).collect();
        Self { shape: self.shape, pixels: Arc::new(chosen.concat()) }
    }
}

/// Where each pixel of a view comes from: `(x, y) ↦ rows · (x, y, 1)`, about the image's centre.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Affine([[f32; 3]; 2]);

impl Affine {
    pub(crate) const IDENTITY: Self = Self([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]);

    /// A random shift, rotation, scale and shear, as `ClassSettings::distortion` describes them.
    pub(crate) fn distortion(strength: f32, shape: ImageShape, rng: &mut Rng) -> Self {
        let mut up_to = |limit: f32| strength * limit * (2.0 * rng.random::<f32>() - 1.0);
        let (sin, cos) = up_to(15_f32.to_radians()).sin_cos();
        let (wide, tall, shear) = (up_to(0.15).exp(), up_to(0.15).exp(), up_to(0.15));
        Self([
            [wide * cos, shear * cos - tall * sin, up_to(0.1 * shape.width as f32)],
            [wide * sin, shear * sin + tall * cos, up_to(0.1 * shape.height as f32)],
        ])
    }

    /// The same view of the image after quarter `turns` and, if `mirrored`, a flip left to right.
    pub(crate) fn turned(self, turns: usize, mirrored: bool) -> Self {
        let negated = |row: [f32; 3]| row.map(|value| -value);
        let [x, y] = (0..turns).fold(self.0, |[x, y], _| [negated(y), x]);
        Self([if mirrored { negated(x) } else { x }, y])
    }

    /// Fills `view` with values in [0, 1] by bilinear interpolation. Edges extend outwards.
    // Inlined so that a constant number of channels unrolls the innermost loop.
    #[inline(always)]
    fn sample(self, image: &[u8], shape: ImageShape, view: &mut [f64]) {
        // Positions are in fixed point, which keeps turns and flips exact.
        const BITS: u32 = 16;
        const ONE: i64 = 1 << BITS;
        const SCALE: f64 = 1.0 / (255 * ONE * ONE) as f64;
        let ImageShape { height, width, channels } = shape;
        let (right, bottom) = (width as i64 - 1, height as i64 - 1);
        let [across, down] = self.0.map(|row| row.map(|value| (value * ONE as f32) as i64));
        let whole_pixels = across.iter().chain(&down).all(|value| value % ONE == 0);
        // The pixel before a position, the one after, and how far along it is between them.
        let locate = |position: i64, last: i64| {
            let position = position.max(0).min(last * ONE);
            let before = position >> BITS;
            (before as usize, (before + 1).min(last) as usize, position & (ONE - 1))
        };
        for (row, line) in (0..).zip(view.chunks_exact_mut(width * channels)) {
            let start = |[by_x, by_y, shift]: [i64; 3], last: i64| {
                (last * ONE - by_x * right + by_y * (2 * row - bottom)) / 2 + shift
            };
            let (mut x, mut y) = (start(across, right), start(down, bottom));
            for pixel in line.chunks_exact_mut(channels) {
                let ((x0, x1, dx), (y0, y1, dy)) = (locate(x, right), locate(y, bottom));
                for (channel, value) in pixel.iter_mut().enumerate() {
                    let at = |y: usize, x| i64::from(image[(y * width + x) * channels + channel]);
                    let along = |y| at(y, x0) * (ONE - dx) + at(y, x1) * dx;
                    let mixed = if whole_pixels {
                        at(y0, x0) * ONE * ONE
                    } else {
                        along(y0) * (ONE - dy) + along(y1) * dy
                    };
                    *value = mixed as f64 * SCALE;
                }
                (x, y) = (x + across[0], y + down[0]);
            }
        }
    }
}

/// One row of an episode, before its pixels are worked out.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) image: &'a [u8],
    pub(crate) map: Affine,
    pub(crate) class: usize,
}

/// Renders `views` as `tasks` tasks of equal length.
pub(crate) fn labelled(views: &[View], shape: ImageShape, tasks: usize) -> Labelled {
    // Enough work to be worth another thread.
    const VIEWS_PER_JOB: usize = 32;
    let mut pixels = vec![0.0; views.len() * shape.values()];
    let rows = pixels.par_chunks_exact_mut(shape.values()).zip(views).with_min_len(VIEWS_PER_JOB);
    rows.for_each(|(row, view)| match shape.channels {
        1 => view.map.sample(view.image, ImageShape { channels: 1, ..shape }, row),
        _ => view.map.sample(view.image, shape, row),
    });
    let lengths = (0..tasks).map(|_| views.len() / tasks);
    let inputs = Ragged::new(shape.values(), lengths, pixels).expect("tasks have equal lengths");
    let labels = inputs.map_rows(|row| views[row].class as f64);
    Labelled::new(inputs, labels).expect("each row has a label")
}
