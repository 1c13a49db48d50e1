//! Images kept in one folder for each class.

use std::path::{Path, PathBuf};

use priorwise_core::{classes::Class, images::ImageShape};
use rayon::prelude::*;

use crate::{
    ImageSetError,
    decode::{check_size, is_hidden, is_image, read_images},
    image_error::unusable,
};

/// Reads each folder in `root` as a class, with classes and images in the order of their names.
///
/// Hidden entries, deeper folders and files that are not named like images are skipped. Images
/// are brought to `shape` as by [`read_images`].
pub fn read_class_folders(root: &Path, shape: ImageShape) -> Result<Vec<Class>, ImageSetError> {
    let folders = entries(root, Path::is_dir)?;
    if folders.is_empty() {
        return Err(unusable(
            root,
            "it holds no folders; put each class's images in a folder here",
        ));
    }
    let files = folders.iter().map(|folder| images_in(folder)).collect::<Result<Vec<_>, _>>()?;
    check_size(files.iter().map(Vec::len).sum(), shape)?;
    let read = |(folder, files): (&PathBuf, &Vec<PathBuf>)| {
        Ok(Class { name: name_of(folder), images: read_images(files, shape)? })
    };
    // Collecting twice makes the error the first one, whatever the threads do.
    let classes: Vec<_> = folders.par_iter().zip(&files).map(read).collect();
    classes.into_iter().collect()
}

fn images_in(folder: &Path) -> Result<Vec<PathBuf>, ImageSetError> {
    let files = entries(folder, |path| is_image(path) && !path.is_dir())?;
    if files.is_empty() {
        let problem = "this class has no PNG or JPEG files; the layout is FOLDER/CLASS/IMAGE";
        return Err(unusable(folder, problem));
    }
    Ok(files)
}

/// The visible entries of `folder` that pass `wanted`, sorted.
fn entries(folder: &Path, wanted: fn(&Path) -> bool) -> Result<Vec<PathBuf>, ImageSetError> {
    let listed = folder.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(|error| unusable(folder, error))?;
    paths.retain(|path| !is_hidden(&name_of(path)) && wanted(path));
    paths.sort();
    Ok(paths)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
