//! Images and labels in the IDX format of MNIST (LeCun and Cortes) and its relatives.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use flate2::bufread::MultiGzDecoder;
use priorwise_core::{
    classes::Class,
    images::{ImageShape, Images},
};

use crate::{
    ImageSetError,
    decode::{read_all, read_file},
    image_error::unusable,
};

const SOURCE_PAGE: &str = "https://github.com/cvdfoundation/mnist";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// IDX's code for unsigned bytes.
const BYTES: u8 = 8;

/// One of the two parts of MNIST: 28×28 digits, white on black.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mnist {
    /// 60,000 digits.
    Train,
    /// 10,000 digits.
    Test,
}

impl Mnist {
    /// Reads this part from `folder`, whose files are named like `t10k-images-idx3-ubyte.gz`.
    pub fn read(self, folder: &Path) -> Result<Vec<Class>, ImageSetError> {
        read_idx(&self.find(folder, "images", 3)?, &self.find(folder, "labels", 1)?)
    }

    fn find(self, folder: &Path, kind: &str, rank: u8) -> Result<PathBuf, ImageSetError> {
        let part = if self == Self::Train { "train" } else { "t10k" };
        // Some unpacked copies have a dot before `idx`.
        let names = [("-", ".gz"), ("-", ""), (".", "")]
            .map(|(joint, ending)| format!("{part}-{kind}{joint}idx{rank}-ubyte{ending}"));
        let found = names.iter().map(|name| folder.join(name)).find(|path| path.is_file());
        found.ok_or_else(|| ImageSetError::Missing {
            set: "MNIST",
            file: names[0].clone(),
            source_page: SOURCE_PAGE,
            folder: folder.into(),
        })
    }
}

/// Reads grey images and their labels from IDX files of bytes, gzipped or plain.
///
/// There is a class for each label that occurs, in rising order and named by its number.
pub fn read_idx(images: &Path, labels: &Path) -> Result<Vec<Class>, ImageSetError> {
    let ([count, height, width], pixels) = array(images, "images")?;
    let ([found], numbers) = array(labels, "labels")?;
    if found != count {
        let problem = format!("{found} labels for the {count} images of {}", images.display());
        return Err(unusable(labels, problem));
    }
    let all = Images::new(ImageShape { height, width, channels: 1 }, pixels)
        .map_err(|error| unusable(images, error))?;
    let mut members = BTreeMap::<u8, Vec<usize>>::new();
    for (image, label) in numbers.into_iter().enumerate() {
        members.entry(label).or_default().push(image);
    }
    let class = |(label, images)| Class { name: format!("{label}"), images: all.select(images) };
    Ok(members.into_iter().map(class).collect())
}

/// The sizes and values of an array of `RANK` dimensions that holds `what`.
fn array<const RANK: usize>(
    path: &Path,
    what: &str,
) -> Result<([usize; RANK], Vec<u8>), ImageSetError> {
    let mut bytes = read_file(path)?;
    if bytes.starts_with(&GZIP_MAGIC) {
        bytes = read_all(MultiGzDecoder::new(&bytes[..]), path)?;
    }
    let (words, _) = bytes.as_chunks::<4>();
    if words.len() <= RANK || words[0] != [0, 0, BYTES, RANK as u8] {
        let problem = format!("not an IDX file of {what}, which are bytes of rank {RANK}");
        return Err(unusable(path, problem));
    }
    let sizes = std::array::from_fn(|axis| u32::from_be_bytes(words[1 + axis]) as usize);
    bytes.drain(..4 * (1 + RANK));
    let expected = sizes.iter().fold(1_usize, |product, &size| product.saturating_mul(size));
    if bytes.len() != expected {
        let problem = format!("the header gives sizes {sizes:?}, but {} bytes follow", bytes.len());
        return Err(unusable(path, problem));
    }
    Ok((sizes, bytes))
}
