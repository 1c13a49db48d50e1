//! Why a set of images cannot be read.

use std::path::{Path, PathBuf};

use priorwise_core::{SettingError, images::ImageError};

use crate::DataError;

/// A set of images that is absent, or that has a file that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ImageSetError {
    /// A published data set is not where it was sought.
    #[error(
        "{set} is missing: download {file} from {source_page} and put it in {}",
        folder.display()
    )]
    Missing {
        /// The data set's name.
        set: &'static str,
        /// The first absent file.
        file: String,
        /// Where its publisher offers it.
        source_page: &'static str,
        /// Where it belongs.
        folder: PathBuf,
    },
    /// A file or folder cannot be opened, or does not hold what it should.
    #[error("{}: {problem}", path.display())]
    Unusable {
        /// The file or folder. A file in an archive comes after the archive's path.
        path: PathBuf,
        /// What is wrong.
        problem: String,
    },
    /// An attribute file is malformed.
    #[error(transparent)]
    Table(#[from] DataError),
    /// The shape asked for is out of range.
    #[error(transparent)]
    Shape(#[from] ImageError),
}

impl From<SettingError> for ImageSetError {
    fn from(error: SettingError) -> Self {
        Self::Shape(error.into())
    }
}

pub(crate) fn unusable(path: &Path, problem: impl ToString) -> ImageSetError {
    ImageSetError::Unusable { path: path.into(), problem: problem.to_string() }
}
