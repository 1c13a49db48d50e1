//! Small cartoon faces with independent binary attributes, in place of CelebA.

use std::array::from_fn;

use priorwise_core::{
    Key, Rng,
    attributes::{Attribute, Attributed},
    images::{ImageError, ImageShape, Images},
    settings::within,
};
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

type Colour = [f32; 3];

/// A letter of [`FEATURES`] for each pixel, or `s` for skin, `e` for an eye and `.` for nothing.
const STENCIL: [&[u8; 10]; 10] = [
    b".HHHHHHHH.",
    b".FFFFFFFF.",
    b"LsWWssWWsL",
    b"LGGeGGeGGL",
    b"LCCssssCCL",
    b"EsMMMMMMsE",
    b"EssPPPPssE",
    b".BBBBBBBB.",
    b"..SSSSSS..",
    b"TTTTTTTTTT",
];

/// What shows where a feature is absent.
#[derive(Clone, Copy)]
enum Otherwise {
    Background,
    Skin,
    Paint(Colour),
}

/// Each attribute's letter and name, its colour, and what shows without it.
const FEATURES: [(u8, &str, Colour, Otherwise); 12] = [
    (b'H', "hat", [0.1, 0.2, 0.9], Otherwise::Background),
    (b'F', "fair_hair", [0.95, 0.85, 0.3], Otherwise::Paint([0.2, 0.1, 0.05])),
    (b'W', "eyebrows", [0.1, 0.1, 0.1], Otherwise::Skin),
    (b'L', "long_hair", [0.45, 0.1, 0.0], Otherwise::Background),
    (b'G', "glasses", [0.1, 0.8, 0.9], Otherwise::Skin),
    (b'C', "rosy_cheeks", [1.0, 0.2, 0.6], Otherwise::Skin),
    (b'M', "moustache", [0.3, 0.15, 0.1], Otherwise::Skin),
    (b'E', "earrings", [1.0, 1.0, 0.1], Otherwise::Background),
    (b'P', "lipstick", [0.9, 0.0, 0.1], Otherwise::Skin),
    (b'B', "beard", [0.95, 0.95, 1.0], Otherwise::Skin),
    (b'S', "scarf", [0.1, 0.8, 0.2], Otherwise::Skin),
    (b'T', "purple_shirt", [0.6, 0.1, 0.8], Otherwise::Paint([0.1, 0.4, 0.3])),
];

/// A generator of colour pictures with 12 attributes, each present in half of them.
///
/// Skin, background, lighting, position and pixel noise vary from picture to picture.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Faces {
    /// The number of pictures.
    pub images: usize,
    /// The most pixels by which a face is off centre, each way: 0 or 1.
    pub jitter: usize,
    /// The standard deviation of the noise on each value, on a scale of 0 to 1.
    pub noise: f32,
}

impl Default for Faces {
    fn default() -> Self {
        Self { images: 20_000, jitter: 1, noise: 0.08 }
    }
}

impl Faces {
    /// The shape of a picture.
    pub const SHAPE: ImageShape = ImageShape::colour(12);

    /// Draws the pictures. [`priorwise_core::attributes::AttributeTasks`] makes tasks of them.
    pub fn generate(&self, key: Key) -> Result<Attributed, ImageError> {
        within("images", self.images, 1..=2_000_000)?;
        within("jitter", self.jitter, 0..=1)?;
        within("noise", self.noise, 0.0..=1.0)?;
        let mut rng = key.rng();
        let faces: Vec<[bool; 12]> = (0..self.images).map(|_| rng.random()).collect();
        let mut pixels = Vec::with_capacity(self.images * Self::SHAPE.values());
        faces.iter().for_each(|face| self.paint(face, &mut pixels, &mut rng));
        let attribute = |at: usize| Attribute {
            name: FEATURES[at].1.into(),
            values: faces.iter().map(|face| face[at]).collect(),
        };
        let attributes = (0..FEATURES.len()).map(attribute).collect();
        Ok(Attributed { images: Images::new(Self::SHAPE, pixels)?, attributes })
    }

    fn paint(&self, face: &[bool; 12], pixels: &mut Vec<u8>, rng: &mut Rng) {
        let tone = rng.random_range(0.7..1.0);
        let skin = [0.9, 0.72, 0.58].map(|value| tone * value);
        let [sky, ground]: [Colour; 2] = from_fn(|_| from_fn(|_| rng.random_range(0.3..0.65)));
        let lighting = rng.random_range(0.8..1.1);
        let [top, left] = from_fn(|_| rng.random_range(1 - self.jitter..=1 + self.jitter));

        // The colour of each letter; those without one show the background.
        let mut palette = [None; 128];
        palette[usize::from(b's')] = Some(skin);
        palette[usize::from(b'e')] = Some([0.0; 3]);
        for (&(letter, _, colour, otherwise), &present) in FEATURES.iter().zip(face) {
            palette[usize::from(letter)] = match otherwise {
                _ if present => Some(colour),
                Otherwise::Background => None,
                Otherwise::Skin => Some(skin),
                Otherwise::Paint(other) => Some(other),
            };
        }

        for row in 0..Self::SHAPE.height {
            let depth = row as f32 / Self::SHAPE.height as f32;
            let background = from_fn(|at| sky[at] + depth * (ground[at] - sky[at]));
            let line = STENCIL.get(row.wrapping_sub(top));
            for column in 0..Self::SHAPE.width {
                let letter = line.and_then(|line| line.get(column.wrapping_sub(left)));
                let colour = letter.and_then(|&letter| palette[usize::from(letter)]);
                pixels.extend(colour.unwrap_or(background).map(|value| {
                    let noise = self.noise * rng.sample::<f32, _>(StandardNormal);
                    // The cast saturates at 0 and 255.
                    (255.0 * (lighting * value + noise) + 0.5) as u8
                }));
            }
        }
    }
}
