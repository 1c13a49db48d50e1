//! From PNG and JPEG files to images of one shape.

use std::{
    fs::File,
    io::{Cursor, Read},
    path::{Path, PathBuf},
};

use image::{
    DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits,
    imageops::FilterType, metadata::Orientation,
};
use priorwise_core::{
    SettingError,
    images::{ImageShape, Images},
    settings::within,
};
use rayon::prelude::*;

use crate::{ImageSetError, MAX_BYTES, image_error::unusable};

/// The most bytes that a set of images may take once it is resized: 16 GiB.
pub const MAX_IMAGE_BYTES: u64 = 1 << 34;

/// Whether the name is that of an image, even in a format that cannot be read: to skip such a
/// file would lose an example silently.
pub(crate) fn is_image(name: impl AsRef<Path>) -> bool {
    let extension = name.as_ref().extension().unwrap_or_default().to_ascii_lowercase();
    ImageFormat::from_extension(&extension).is_some() || extension == "heic" || extension == "heif"
}

/// Whether an operating system put the file or folder there, as with `.DS_Store`.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || name == "__MACOSX"
}

/// All the bytes of `source`, up to [`MAX_BYTES`].
pub(crate) fn read_all(source: impl Read, path: &Path) -> Result<Vec<u8>, ImageSetError> {
    let mut bytes = vec![];
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|error| unusable(path, error))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(unusable(path, format!("the contents exceed the limit of {MAX_BYTES} bytes")));
    }
    Ok(bytes)
}

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>, ImageSetError> {
    read_all(File::open(path).map_err(|error| unusable(path, error))?, path)
}

/// Reads PNG and JPEG files in parallel, in the given order.
///
/// Each is turned upright by its EXIF orientation, laid on white where it is transparent, made
/// grey (one channel) or RGB (three), and stretched to `shape`.
pub fn read_images(files: &[PathBuf], shape: ImageShape) -> Result<Images, ImageSetError> {
    decode_each(files, shape, |path| decode(&read_file(path)?, path, shape))
}

/// Gathers the pixels of each item in parallel. The error is that of the first bad item.
pub(crate) fn decode_each<T: Sync>(
    items: &[T],
    shape: ImageShape,
    pixels_of: impl Fn(&T) -> Result<Vec<u8>, ImageSetError> + Sync,
) -> Result<Images, ImageSetError> {
    check_size(items.len(), shape)?;
    let mut pixels = vec![0; items.len() * shape.values()];
    let failure = (pixels.par_chunks_exact_mut(shape.values()).zip(items))
        .find_map_first(|(row, item)| pixels_of(item).map(|new| row.copy_from_slice(&new)).err());
    failure.map_or_else(|| Ok(Images::new(shape, pixels)?), Err)
}

/// Refuses a shape that images cannot be given, and more of them than [`MAX_IMAGE_BYTES`] holds.
pub(crate) fn check_size(images: usize, shape: ImageShape) -> Result<(), SettingError> {
    shape.check()?;
    if ![1, 3].contains(&shape.channels) {
        return Err(SettingError::new("channels", shape.channels, "1 (grey) or 3 (colour)"));
    }
    let bytes = (images as u64).saturating_mul(shape.values() as u64);
    within("images × height × width × channels", bytes, 0..=MAX_IMAGE_BYTES)
}

/// The pixels of one image, as [`read_images`] describes them. `path` names it in errors.
pub(crate) fn decode(
    bytes: &[u8],
    path: &Path,
    shape: ImageShape,
) -> Result<Vec<u8>, ImageSetError> {
    let unreadable = |why: &str| unusable(path, format!("not a readable PNG or JPEG image: {why}"));
    let image = upright(bytes).map_err(|error| unreadable(&error.to_string()))?;
    if is_cut_jpeg(bytes) {
        return Err(unreadable("the file is cut short"));
    }
    let opaque = if image.has_alpha() { on_white(image) } else { image };
    let converted: DynamicImage =
        if shape.channels == 1 { opaque.into_luma8().into() } else { opaque.into_rgb8().into() };
    // The triangle widens with the reduction, so thin strokes fade and do not vanish.
    let (width, height) = (shape.width as u32, shape.height as u32);
    Ok(converted.resize_exact(width, height, FilterType::Triangle).into_bytes())
}

fn upright(bytes: &[u8]) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// Whether a JPEG file lacks its end marker. The decoder would fill the rest in without a word.
fn is_cut_jpeg(bytes: &[u8]) -> bool {
    let Some(mut rest) = bytes.strip_prefix(&[0xff, 0xd8]) else { return false };
    // The leading application segments may hold a thumbnail, which has an end marker of its own.
    while let &[0xff, 0xe0..=0xef, high, low, ..] = rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    !rest.windows(2).rev().any(|pair| pair == [0xff, 0xd9])
}

fn on_white(image: DynamicImage) -> DynamicImage {
    let mut pixels = image.into_rgba8();
    for pixel in pixels.pixels_mut() {
        let alpha = u16::from(pixel[3]);
        pixel.0 = pixel.0.map(|value| 255 - (u16::from(255 - value) * alpha / 255) as u8);
    }
    pixels.into()
}
