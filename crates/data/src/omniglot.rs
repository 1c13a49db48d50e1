//! The handwritten characters of Lake, Salakhutdinov and Tenenbaum 2015.

use std::{
    collections::BTreeMap,
    io::Cursor,
    path::{Path, PathBuf},
};

use priorwise_core::{classes::Class, images::ImageShape};
use zip::ZipArchive;

use crate::{
    ImageSetError,
    decode::{decode, decode_each, is_hidden, is_image, read_all, read_file},
    image_error::unusable,
};

const ARCHIVES: [&str; 2] = ["images_background.zip", "images_evaluation.zip"];
const SOURCE_PAGE: &str = "https://github.com/brendenlake/omniglot/tree/master/python";
/// The published archives each hold under 10 MB of drawings.
const MAX_UNPACKED: u128 = 1 << 30;

/// The beginnings of the names of the held-out characters.
const VALIDATION: [&str; 5] =
    ["Armenian/", "Bengali/", "Early_Aramaic/", "Hebrew/", "Mkhedruli_(Georgian)/"];
const TEST: [&str; 16] = [
    "Gurmukhi/character42",
    "Gurmukhi/character43",
    "Gurmukhi/character44",
    "Gurmukhi/character45",
    "Kannada/",
    "Keble/",
    "Malayalam/",
    "Manipuri/",
    "Mongolian/",
    "Old_Church_Slavonic_(Cyrillic)/",
    "Oriya/",
    "Sylheti/",
    "Syriac_(Serto)/",
    "Tengwar/",
    "Tibetan/",
    "ULOG/",
];

/// The files of each character's drawings, all in the order of their names.
type Drawings = BTreeMap<String, BTreeMap<PathBuf, Vec<u8>>>;

/// Omniglot in the split of Vinyals et al. 2016, with white strokes on black.
///
/// A class is a character, named like `Greek/character01`, and has 20 drawings. With rotations as
/// further classes the parts have 4112, 688 and 1692.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Omniglot {
    /// 1028 characters.
    pub train: Vec<Class>,
    /// 172 characters.
    pub validation: Vec<Class>,
    /// 423 characters.
    pub test: Vec<Class>,
}

impl Omniglot {
    /// The shape of a drawing, which is reduced from 105×105.
    pub const SHAPE: ImageShape = ImageShape::grey(28);

    /// Reads `images_background.zip` and `images_evaluation.zip` in `folder`.
    pub fn read(folder: &Path) -> Result<Self, ImageSetError> {
        if let Some(&file) = ARCHIVES.iter().find(|file| !folder.join(file).exists()) {
            let (set, file, folder) = ("Omniglot", file.into(), folder.into());
            return Err(ImageSetError::Missing { set, file, source_page: SOURCE_PAGE, folder });
        }
        let mut drawings = Drawings::new();
        for archive in ARCHIVES {
            drawings.append(&mut unpack(&folder.join(archive))?);
        }
        let mut parts = Self { train: vec![], validation: vec![], test: vec![] };
        for (name, files) in drawings {
            let images = decode_each(&Vec::from_iter(files), Self::SHAPE, |(path, bytes)| {
                let pixels = decode(bytes, path, Self::SHAPE)?;
                Ok(pixels.into_iter().map(|value| 255 - value).collect())
            })?;
            parts.part_of(&name).push(Class { name, images });
        }
        Ok(parts)
    }

    fn part_of(&mut self, character: &str) -> &mut Vec<Class> {
        let is_in = |part: &[&str]| part.iter().any(|start| character.starts_with(start));
        if is_in(&TEST) {
            &mut self.test
        } else if is_in(&VALIDATION) {
            &mut self.validation
        } else {
            &mut self.train
        }
    }
}

/// The files of one archive that are named like `…/ALPHABET/CHARACTER/DRAWING.png`.
fn unpack(path: &Path) -> Result<Drawings, ImageSetError> {
    let damaged =
        |error| unusable(path, format!("{error}; download the file again from {SOURCE_PAGE}"));
    let mut archive = ZipArchive::new(Cursor::new(read_file(path)?)).map_err(damaged)?;
    if archive.decompressed_size().is_some_and(|size| size > MAX_UNPACKED) {
        return Err(unusable(path, "the archive is far larger than Omniglot's"));
    }
    let mut drawings = Drawings::new();
    for index in 0..archive.len() {
        let file = archive.by_index(index).map_err(damaged)?;
        let name = file.name().map_err(damaged)?.into_owned();
        let steps: Vec<_> = name.split(['/', '\\']).collect();
        if let [.., alphabet, character, drawing] = steps[..]
            && is_image(drawing)
            && !is_hidden(drawing)
        {
            let inner = path.join(&name);
            let bytes = read_all(file, &inner)?;
            drawings.entry(format!("{alphabet}/{character}")).or_default().insert(inner, bytes);
        }
    }
    if drawings.is_empty() {
        return Err(unusable(path, "it holds no files like ALPHABET/CHARACTER/DRAWING.png"));
    }
    Ok(drawings)
}
