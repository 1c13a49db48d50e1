//! The film ratings of MovieLens (Harper and Konstan 2015), and its users as few-shot tasks.

mod layouts;
mod records;
mod rows;

use std::path::{Path, PathBuf};

use layouts::Layout;

use crate::DataError;

const SOURCE_PAGE: &str = "https://grouplens.org/datasets/movielens/";

/// A MovieLens set that is absent, or that has a file that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum MovieLensError {
    /// The folder has no ratings, or lacks another file of their layout.
    #[error(
        "MovieLens is missing: download it from {SOURCE_PAGE} and unpack it so that {file} is in {}",
        folder.display()
    )]
    Missing {
        /// The first absent file, or the names that it may have.
        file: &'static str,
        /// Where it belongs.
        folder: PathBuf,
    },
    /// The named file has no line of ratings.
    #[error("{}: the file holds no ratings", .0.display())]
    NoRatings(PathBuf),
    /// A file cannot be opened, or has a malformed line.
    #[error(transparent)]
    File(#[from] DataError),
}

/// Films, and the users who rated them.
#[derive(Clone, Debug, PartialEq)]
pub struct MovieLens {
    /// By rising id.
    pub films: Vec<Film>,
    /// By rising id. Each has a rating.
    pub users: Vec<User>,
}

/// One film.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Film {
    /// The publisher's number.
    pub id: u32,
    /// As published, usually with the year.
    pub title: String,
    /// The year in the title.
    pub year: Option<u16>,
    /// Empty where they are unknown.
    pub genres: Vec<String>,
}

/// One user.
#[derive(Clone, Debug, PartialEq)]
pub struct User {
    /// The publisher's number.
    pub id: u32,
    /// The 20M layout has none.
    pub traits: Option<Traits>,
    /// In the order of the films.
    pub ratings: Vec<Rating>,
}

/// What users said of themselves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Traits {
    /// In years. The 1M set gives the start of an age group, and 1 for anyone under 18.
    pub age: u8,
    /// Whether the gender is `F`.
    pub female: bool,
    /// A word in the 100k set, and a code in the 1M set.
    pub occupation: String,
}

/// One user's rating of one film.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rating {
    /// The film's position in [`MovieLens::films`].
    pub film: u32,
    /// From 0.5 to 5.
    pub stars: f32,
    /// In seconds since 1970.
    pub time: u32,
}

impl MovieLens {
    /// Reads an unpacked set, in the first of these layouts whose ratings are in `folder`.
    ///
    /// | layout | ratings | films | users | encoding without a byte-order mark |
    /// |---|---|---|---|---|
    /// | 100k | `u.data` | `u.item` | `u.user` | Latin-1 |
    /// | 1M | `ratings.dat` | `movies.dat` | `users.dat` | Latin-1 |
    /// | 20M, `ml-latest-small` | `ratings.csv` | `movies.csv` | | UTF-8 |
    ///
    /// The ratings are streamed, and each takes 12 to 24 bytes of memory.
    pub fn read(folder: &Path) -> Result<Self, MovieLensError> {
        let missing = |file| MovieLensError::Missing { file, folder: folder.into() };
        let is_there = |file: &str| folder.join(file).exists();
        let layout = (Layout::ALL.into_iter().find(|layout| is_there(layout.files()[0])))
            .ok_or_else(|| missing("u.data (100k), ratings.dat (1M) or ratings.csv (20M)"))?;
        if let Some(file) = layout.files().iter().find(|file| !is_there(file)) {
            return Err(missing(file));
        }
        let films = layout.films(folder)?;
        let users = layout.users(folder, &films)?;
        if users.is_empty() {
            return Err(MovieLensError::NoRatings(folder.join(layout.files()[0])));
        }
        Ok(Self { films, users })
    }
}
