use image::{GrayImage, ImageBuffer, ImageFormat, Luma, Rgb, RgbImage, Rgba, RgbaImage};
use priorwise_core::images::ImageShape;
use priorwise_data::{read_class_folders, read_images};
use tempfile::tempdir;

use crate::{assert_names, encoded, plain, write};

fn pixels(bytes: Vec<u8>, shape: ImageShape) -> Vec<u8> {
    let root = tempdir().unwrap();
    write(root.path(), "a.png", bytes);
    read_images(&[root.path().join("a.png")], shape).unwrap().image(0).to_vec()
}

#[test]
fn classes_come_in_order_without_the_clutter() {
    let root = tempdir().unwrap();
    for (name, grey) in [("b/2.PNG", 40), ("b/1.JPEG", 30), ("a é/x.png", 20), (".git/y.png", 1)] {
        write(root.path(), name, plain(grey));
    }
    for name in [".DS_Store", "notes.txt", "b/._1.png", "b/Thumbs.db", "__MACOSX/b/._1.png"] {
        write(root.path(), name, "clutter");
    }
    let classes = read_class_folders(root.path(), ImageShape::grey(2)).unwrap();
    assert!(
        classes.iter().map(|class| (&*class.name, class.images.len())).eq([("a é", 1), ("b", 2)])
    );
    assert_eq!([0, 1].map(|at| classes[1].images.image(at)), [[30; 4], [40; 4]]);
}

#[test]
fn any_colour_type_becomes_the_shape_asked_for() {
    let (one, png) = (ImageShape::colour(1), ImageFormat::Png);
    assert_eq!(pixels(plain(70), one), [70; 3]);
    let deep = ImageBuffer::from_pixel(3, 3, Rgb([0, 0x8080, u16::MAX]));
    assert_eq!(pixels(encoded(deep, png), one), [0, 128, 255]);
    let clear = |alpha| encoded(RgbaImage::from_pixel(3, 3, Rgba([0, 0, 255, alpha])), png);
    assert_eq!(pixels(clear(0), one), [255; 3]);
    assert_eq!(pixels(clear(51), one), [204, 204, 255]);
    assert_eq!(pixels(clear(0), ImageShape::grey(1)), [255]);
    let photo = encoded(RgbImage::from_pixel(40, 9, Rgb([200, 100, 50])), ImageFormat::Jpeg);
    assert!(pixels(photo, one).iter().zip([200, 100, 50]).all(|(a, b)| a.abs_diff(b) < 4));
}

#[test]
fn exif_orientation_turns_a_photo_upright() {
    let dark_left = GrayImage::from_fn(32, 16, |x, _| Luma([if x < 16 { 0 } else { 255 }]));
    let mut jpeg = encoded(dark_left, ImageFormat::Jpeg);
    let dark = |jpeg: &[u8]| -> Vec<_> {
        pixels(jpeg.to_vec(), ImageShape::grey(2)).iter().map(|&grey| grey < 128).collect()
    };
    assert_eq!(dark(&jpeg), [true, false, true, false]);
    // Orientation 6 asks for a quarter turn clockwise.
    let exif =
        b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    jpeg.splice(2..2, *exif);
    assert_eq!(dark(&jpeg), [true, true, false, false]);
}

#[test]
fn errors_name_the_file_or_folder() {
    let root = tempdir().unwrap();
    let read = |shape| read_class_folders(root.path(), shape);
    let grey = ImageShape::grey(2);
    assert_names(read_class_folders(&root.path().join("absent"), grey), &["absent"]);
    assert_names(read(grey), &["no folders"]);
    write(root.path(), "cats/deeper/1.png", plain(0));
    assert_names(read(grey), &["cats", "FOLDER/CLASS/IMAGE"]);
    write(root.path(), "cats/9.png", plain(0));
    assert_names(read(ImageShape { channels: 2, ..grey }), &["channels"]);
    assert_names(read(ImageShape::grey(0)), &["height"]);
    let stripes = GrayImage::from_fn(64, 64, |x, y| Luma([(x * y) as u8]));
    let jpeg = encoded(stripes, ImageFormat::Jpeg);
    for (name, bytes) in [
        ("8.png", &plain(0)[..40]),
        ("7.jpg", b""),
        ("6.HEIC", b"ftypheic"),
        ("5.jpg", &jpeg[..jpeg.len() / 2]),
    ] {
        write(&root.path().join("cats"), name, bytes);
        assert_names(read(grey), &[name, "not a readable PNG or JPEG"]);
    }
}
