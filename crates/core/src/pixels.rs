//! Images as functions from a position to a colour (Garnelo et al. 2018).
//!
//! A task is one image. An input is a pixel's row and column, each from −1 to 1, and a label is its
//! channels, each from 0 to 1.

use rand::{RngExt, seq::SliceRandom};
use serde::{Deserialize, Serialize};

use crate::{
    Key, Rng, SettingError,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    fewshot::{Labelled, Ragged},
    images::{ImageShape, Images},
    settings::within,
};

/// Which pixels are the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shown {
    /// Random pixels, whose number is uniform between these two, inclusive.
    Random(usize, usize),
    /// The upper half of the rows.
    TopHalf,
    /// One pixel near the middle of each square with this side: a coarser image.
    Coarse(usize),
}

impl Shown {
    /// Refuses a context that would leave no pixel to predict.
    fn check(self, shape: ImageShape) -> Result<(), SettingError> {
        match self {
            Self::Random(fewest, most) => {
                within("the most pixels shown", most, 0..=shape.pixels() - 1)?;
                within("the fewest pixels shown", fewest, 0..=most)
            }
            Self::TopHalf => Ok(()),
            Self::Coarse(side) => {
                within("a coarse pixel's side", side, 2..=shape.height.min(shape.width))
            }
        }
    }

    /// The same, with its number of pixels drawn.
    fn settled(self, rng: &mut Rng) -> Self {
        let Self::Random(fewest, most) = self else { return self };
        let count = rng.random_range(fewest..=most);
        Self::Random(count, count)
    }

    /// The pixels shown and those hidden, each in random order.
    fn split(self, shape: ImageShape, rng: &mut Rng) -> (Vec<usize>, Vec<usize>) {
        let mut pixels = Vec::from_iter(0..shape.pixels());
        pixels.shuffle(rng);
        let is_shown = |&(rank, pixel): &(usize, usize)| {
            let (row, column) = (pixel / shape.width, pixel % shape.width);
            match self {
                Self::Random(count, _) => rank < count,
                Self::TopHalf => row < shape.height / 2,
                Self::Coarse(side) => row % side == side / 2 && column % side == side / 2,
            }
        };
        let (shown, hidden): (Vec<_>, Vec<_>) = pixels.into_iter().enumerate().partition(is_shown);
        let pixels =
            |ranked: Vec<(usize, usize)>| ranked.into_iter().map(|(_, pixel)| pixel).collect();
        (pixels(shown), pixels(hidden))
    }
}

/// The inputs of all pixels of an image, row by row. At every resolution the corners are the same.
pub fn positions(height: usize, width: usize) -> Vec<[f64; 2]> {
    let along =
        |at: usize, side: usize| (2.0 * at as f64 + 1.0 - side as f64) / (side.max(2) - 1) as f64;
    let row = |row| (0..width).map(move |column| [along(row, height), along(column, width)]);
    (0..height).flat_map(row).collect()
}

/// Completes images: the support set is the pixels shown, and the queries are hidden ones.
///
/// All tasks of one batch show as many pixels, in the same manner, so that none needs padding.
/// Which images a key gives does not depend on that manner.
#[derive(Clone, Debug)]
pub struct PixelTasks {
    images: Images,
    manners: Vec<Shown>,
    queries: usize,
    positions: Vec<[f64; 2]>,
}

impl PixelTasks {
    /// Each batch takes one of `manners`, with equal chances. A task has `queries` of its hidden
    /// pixels in random order, or all of them if they are fewer.
    pub fn new(images: Images, manners: &[Shown], queries: usize) -> Result<Self, SettingError> {
        let shape = images.shape();
        within("images", images.len(), 1..=usize::MAX)?;
        within("manners of showing pixels", manners.len(), 1..=usize::MAX)?;
        within("queries", queries, 1..=usize::MAX)?;
        manners.iter().try_for_each(|shown| shown.check(shape))?;
        let positions = positions(shape.height, shape.width);
        Ok(Self { images, manners: manners.into(), queries, positions })
    }

    /// The pixel, counted row by row, that is nearest to `input`.
    pub fn pixel_at(&self, input: [f64; 2]) -> usize {
        let ImageShape { height, width, .. } = self.images.shape();
        let along = |at: f64, side: usize| {
            (((at + 1.0) / 2.0 * (side - 1) as f64).round() as usize).min(side - 1)
        };
        along(input[0], height) * width + along(input[1], width)
    }

    /// A task for each image and its pixels.
    fn labelled(&self, tasks: &[(usize, Vec<usize>)]) -> Labelled {
        let (channels, mut inputs, mut labels) =
            (self.images.shape().channels, Vec::new(), Vec::new());
        for (image, pixels) in tasks {
            for &pixel in pixels {
                inputs.extend(self.positions[pixel]);
                let bytes = &self.images.image(*image)[pixel * channels..][..channels];
                labels.extend(bytes.iter().map(|&byte| f64::from(byte) / 255.0));
            }
        }
        let lengths = tasks.iter().map(|(_, pixels)| pixels.len());
        let inputs = Ragged::new(2, lengths, inputs).expect("each pixel has a position");
        let labels = inputs.with_values(channels, labels).expect("each pixel has its channels");
        Labelled::new(inputs, labels).expect("each pixel has both")
    }
}

impl TaskSource for PixelTasks {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: 2, target: Target::Real(self.images.shape().channels) }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        let (mut choice, mut rng) = (key.child("images").rng(), key.child("pixels").rng());
        let manner = self.manners[rng.random_range(0..self.manners.len())].settled(&mut rng);
        let task = |_| {
            let image = choice.random_range(0..self.images.len());
            let (shown, mut hidden) = manner.split(self.images.shape(), &mut rng);
            hidden.truncate(self.queries);
            ((image, shown), (image, hidden))
        };
        let (support, query): (Vec<_>, Vec<_>) = (0..tasks).map(task).unzip();
        Episodes { support: self.labelled(&support), query: self.labelled(&query) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two images of 4 × 6 pixels, whose channels are a pixel's number and the image's.
    fn tasks(shown: Shown, queries: usize) -> Result<PixelTasks, SettingError> {
        let bytes = (0..48).flat_map(|at| [at % 24, at / 24]).collect();
        let images = Images::new(ImageShape { height: 4, width: 6, channels: 2 }, bytes).unwrap();
        PixelTasks::new(images, &[shown], queries)
    }

    /// The sorted pixels of the first task, whose positions must be theirs.
    fn pixels(source: &PixelTasks, rows: &Labelled) -> Vec<usize> {
        let pixel = |row| {
            let pixel = (rows.labels().row(row)[0] * 255.0).round() as usize;
            let input = [(pixel / 6) as f64 / 1.5 - 1.0, (pixel % 6) as f64 / 2.5 - 1.0];
            assert!(rows.inputs().row(row).iter().zip(input).all(|(a, b)| (a - b).abs() < 1e-12));
            assert_eq!(source.pixel_at(input), pixel);
            pixel
        };
        let mut pixels: Vec<_> = rows.inputs().rows_of(0).map(pixel).collect();
        pixels.sort_unstable();
        pixels
    }

    #[test]
    fn the_context_and_the_queries_divide_one_image() {
        let expected = [Some(Vec::from_iter(0..12)), Some(vec![7, 9, 11, 19, 21, 23]), None];
        let manners = [Shown::TopHalf, Shown::Coarse(2), Shown::Random(5, 5)];
        let mut images = Vec::new();
        for (shown, expected) in manners.into_iter().zip(expected) {
            let source = tasks(shown, usize::MAX).unwrap();
            let Episodes { support, query } = source.episodes(20, Key::new(0));
            let seen = pixels(&source, &support);
            assert!(expected.map_or(seen.len() == 5, |expected| seen == expected), "{seen:?}");
            assert_eq!(pixels(&source, &support.joined(&query).unwrap()), Vec::from_iter(0..24));
            for labels in [support.labels(), query.labels()] {
                images.push(Vec::from_iter(
                    (0..20).map(|task| labels.row(labels.rows_of(task).start)[1]),
                ));
            }
        }
        assert!(
            images.iter().all(|drawn| *drawn == images[0]) && images[0].iter().any(|&at| at > 0.0)
        );
    }

    #[test]
    fn sizes_are_kept_and_a_context_must_leave_a_query() {
        let source = tasks(Shown::Random(0, 2), 3).unwrap();
        let sizes = |key| {
            let Episodes { support, query } = source.episodes(2, key);
            [support.inputs().rows(), query.inputs().rows()]
        };
        let sizes = std::collections::BTreeSet::from_iter(
            Key::new(0).indices(0..40).into_iter().map(sizes),
        );
        assert_eq!(Vec::from_iter(sizes), [[0, 6], [2, 6], [4, 6]]);
        for shown in [Shown::Random(0, 24), Shown::Random(3, 2), Shown::Coarse(1), Shown::Coarse(5)]
        {
            assert!(tasks(shown, 1).is_err(), "{shown:?}");
        }
    }
}
