use std::{
    io::{Cursor, Write},
    path::Path,
};

use flate2::{Compression, write::GzEncoder};
use image::{GrayImage, ImageFormat, Luma};
use priorwise_core::classes::Class;
use priorwise_data::{Mnist, Omniglot, read_idx};
use tempfile::tempdir;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{assert_names, encoded, plain, write};

fn write_zip(root: &Path, name: &str, files: &[(&str, Vec<u8>)]) {
    let mut archive = ZipWriter::new(Cursor::new(vec![]));
    for (file, bytes) in files {
        archive.start_file(format!("{name}/{file}"), SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    write(root, &format!("{name}.zip"), archive.finish().unwrap().into_inner());
}

fn names(classes: &[Class]) -> Vec<&str> {
    classes.iter().map(|class| &*class.name).collect()
}

#[test]
fn omniglot_is_split_by_alphabet_reduced_and_inverted() {
    let root = tempdir().unwrap();
    let inked_top = GrayImage::from_fn(105, 105, |_, y| Luma([if y < 30 { 0 } else { 255 }]));
    let background = [
        ("Gurmukhi/character41/2.png", plain(255)),
        ("Gurmukhi/character41/1.png", encoded(inked_top, ImageFormat::Png)),
        ("Gurmukhi/character41/._1.png", vec![]),
        ("Gurmukhi/character42/1.png", plain(0)),
        ("Hebrew/character01/1.png", plain(0)),
    ];
    write_zip(root.path(), "images_background", &background);
    let evaluation =
        ["ULOG/character01/1.png", "Angelic/character01/1.png"].map(|name| (name, plain(0)));
    write_zip(root.path(), "images_evaluation", &evaluation);

    let omniglot = Omniglot::read(root.path()).unwrap();
    assert_eq!(names(&omniglot.train), ["Angelic/character01", "Gurmukhi/character41"]);
    assert_eq!(names(&omniglot.validation), ["Hebrew/character01"]);
    assert_eq!(names(&omniglot.test), ["Gurmukhi/character42", "ULOG/character01"]);
    let images = &omniglot.train[1].images;
    assert_eq!((images.len(), images.shape()), (2, Omniglot::SHAPE));
    assert_eq!(
        (&images.image(0)[..7 * 28], &images.image(0)[9 * 28..]),
        (&[255; 196][..], &[0; 532][..])
    );
}

#[test]
fn omniglot_errors_say_what_to_do() {
    let root = tempdir().unwrap();
    let (read, folder) = (|| Omniglot::read(root.path()), root.path().to_str().unwrap());
    assert_names(read(), &["images_background.zip", "github.com/brendenlake", folder]);
    write_zip(root.path(), "images_background", &[("Greek/character01/1.png", vec![1, 2])]);
    write(root.path(), "images_evaluation.zip", "<html>");
    assert_names(read(), &["images_evaluation.zip", "download the file again"]);
    write_zip(root.path(), "images_evaluation", &[("notes.txt", vec![])]);
    assert_names(read(), &["images_evaluation.zip", "no files like"]);
    write_zip(root.path(), "images_evaluation", &[("ULOG/character01/1.png", plain(0))]);
    assert_names(read(), &["images_background.zip", "Greek/character01/1.png"]);
}

/// Three images of one row and two columns, and their labels.
const IMAGES: &[u8] = b"\0\0\x08\x03\0\0\0\x03\0\0\0\x01\0\0\0\x02abcdef";
const LABELS: &[u8] = b"\0\0\x08\x01\0\0\0\x03\x07\x02\x07";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(vec![], Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn idx_files_may_be_gzipped_or_plain() {
    let root = tempdir().unwrap();
    write(root.path(), "t10k-images-idx3-ubyte.gz", gzip(IMAGES));
    write(root.path(), "t10k-labels.idx1-ubyte", LABELS);
    let classes = Mnist::Test.read(root.path()).unwrap();
    assert_eq!(names(&classes), ["2", "7"]);
    assert_eq!([0, 1].map(|at| classes[1].images.image(at)), [b"ab", b"ef"]);
    assert_eq!(classes[0].images.shape().to_string(), "1×2×1");
    assert_names(Mnist::Train.read(root.path()), &["train-images-idx3-ubyte.gz", "download"]);
}

#[test]
fn damaged_idx_files_are_refused() {
    let root = tempdir().unwrap();
    let read = |images: &[u8], labels: &[u8]| {
        write(root.path(), "x.idx", images);
        write(root.path(), "y.idx", labels);
        read_idx(&root.path().join("x.idx"), &root.path().join("y.idx"))
    };
    assert_names(read(LABELS, IMAGES), &["x.idx", "not an IDX file of images"]);
    assert_names(
        read(IMAGES, b"\0\0\x08\x01\0\0\0\x01\x07"),
        &["y.idx", "1 labels for the 3 images"],
    );
    assert_names(read(&[&IMAGES[..4], &[255; 12]].concat(), LABELS), &["x.idx", "0 bytes follow"]);
    for whole in [IMAGES.to_vec(), gzip(IMAGES)] {
        (0..whole.len()).for_each(|end| assert_names(read(&whole[..end], LABELS), &["x.idx"]));
    }
}
