//! Files as people save them give the clean file's values, or an error that names the cause.

mod attributes;
mod folders;
mod movielens;
mod published;
mod tables;

use std::{fmt::Debug, fs, io::Cursor, path::Path};

use image::{DynamicImage, GrayImage, ImageFormat, Luma};
use priorwise_data::ImageSetError;

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(vec![]);
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

/// A PNG file of one grey.
fn plain(grey: u8) -> Vec<u8> {
    encoded(GrayImage::from_pixel(5, 3, Luma([grey])), ImageFormat::Png)
}

fn write(root: &Path, name: &str, bytes: impl AsRef<[u8]>) {
    let path = root.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

#[track_caller]
fn assert_names(result: Result<impl Debug, ImageSetError>, causes: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(causes.iter().all(|cause| message.contains(cause)), "{message}");
}
