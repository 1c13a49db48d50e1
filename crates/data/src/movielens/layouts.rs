//! The three layouts in which GroupLens publishes MovieLens.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use super::{
    Film, Rating, Traits, User,
    records::{self, Record},
};
use crate::DataError;

#[derive(Clone, Copy)]
pub(super) enum Layout {
    HundredThousand,
    Million,
    TwentyMillion,
}

const RATING: [&str; 4] = ["userId", "movieId", "rating", "timestamp"];
const FILM: [&str; 3] = ["movieId", "title", "genres"];

/// In the 100k layout these are followed by a flag for each of [`GENRES`].
const ITEM: [&str; 5] = ["movieId", "title", "release date", "video release date", "IMDb URL"];
#[rustfmt::skip]
const GENRES: [&str; 19] = [
    "unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary",
    "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi",
    "Thriller", "War", "Western",
];

impl Layout {
    pub const ALL: [Self; 3] = [Self::HundredThousand, Self::Million, Self::TwentyMillion];

    /// The files of the ratings, of the films and, if there is one, of the users.
    pub fn files(self) -> &'static [&'static str] {
        match self {
            Self::HundredThousand => &["u.data", "u.item", "u.user"],
            Self::Million => &["ratings.dat", "movies.dat", "users.dat"],
            Self::TwentyMillion => &["ratings.csv", "movies.csv"],
        }
    }

    /// The films, by rising id.
    pub fn films(self, folder: &Path) -> Result<Vec<Film>, DataError> {
        let (path, mut films) = (&folder.join(self.files()[1]), BTreeMap::new());
        let visit = |record: &Record| {
            let (id, title) = (record.whole(0)?, record.text(1));
            let genres = self.genres(record)?;
            add(&mut films, record, Film { id, title: title.into(), year: year(title), genres })
        };
        match self {
            Self::HundredThousand => {
                records::plain(path, "|", &[&ITEM[..], &GENRES].concat(), visit)
            }
            Self::Million => records::plain(path, "::", &FILM, visit),
            Self::TwentyMillion => records::csv(path, &FILM, visit),
        }?;
        Ok(films.into_values().collect())
    }

    fn genres(self, film: &Record) -> Result<Vec<String>, DataError> {
        let Self::HundredThousand = self else {
            let is_genre = |name: &&str| !["", "(no genres listed)"].contains(name);
            let names = film.text(2).split('|').map(str::trim);
            return Ok(names.filter(is_genre).map(String::from).collect());
        };
        let mut genres = Vec::new();
        for (field, genre) in (ITEM.len()..).zip(GENRES) {
            match film.text(field) {
                "0" => {}
                "1" => genres.extend((genre != "unknown").then(|| genre.into())),
                _ => return Err(film.refuse(field, "a flag", "write 1 or 0")),
            }
        }
        Ok(genres)
    }

    /// Each user's traits by id, if the layout has them.
    fn traits(self, folder: &Path) -> Result<Option<BTreeMap<u32, Traits>>, DataError> {
        let (separator, [age, gender]) = match self {
            Self::HundredThousand => ("|", [1, 2]),
            Self::Million => ("::", [2, 1]),
            Self::TwentyMillion => return Ok(None),
        };
        let (mut names, mut all) = (["userId", "", "", "occupation", "zip code"], BTreeMap::new());
        (names[age], names[gender]) = ("age", "gender");
        records::plain(&folder.join(self.files()[2]), separator, &names, |record: &Record| {
            let years = record.number(age, 0.0..=150.0);
            let age = years.ok_or_else(|| record.refuse(age, "an age", "write it in years"))? as u8;
            let female = match record.text(gender) {
                "F" | "f" => true,
                "M" | "m" => false,
                _ => return Err(record.refuse(gender, "a gender of this set", "write F or M")),
            };
            add(&mut all, record, Traits { age, female, occupation: record.text(3).into() })
        })?;
        Ok(Some(all))
    }

    /// The users who rated any of `films`, by rising id.
    pub fn users(self, folder: &Path, films: &[Film]) -> Result<Vec<User>, DataError> {
        let places: HashMap<_, _> = films.iter().map(|film| film.id).zip(0..).collect();
        let (mut traits, mut users) = (self.traits(folder)?, HashMap::new());
        let visit = |record: &Record| {
            let (id, rating) = (record.whole(0)?, rating(record, &places)?);
            let user = users.entry(id).or_insert_with(|| {
                let traits = traits.as_mut().and_then(|all| all.remove(&id));
                User { id, traits, ratings: Vec::new() }
            });
            if traits.is_some() && user.traits.is_none() {
                return Err(record.refuse(0, "a listed user", "add it to the file of users"));
            }
            let Err(at) = user.ratings.binary_search_by_key(&rating.film, |other| other.film)
            else {
                return Err(record.refuse(1, "new to this user", "keep one rating of a film"));
            };
            user.ratings.insert(at, rating);
            Ok(())
        };
        let path = &folder.join(self.files()[0]);
        match self {
            Self::HundredThousand => records::plain(path, "\t", &RATING, visit),
            Self::Million => records::plain(path, "::", &RATING, visit),
            Self::TwentyMillion => records::numeric_csv(path, RATING, visit),
        }?;
        let mut users: Vec<_> = users.into_values().collect();
        users.sort_by_key(|user| user.id);
        Ok(users)
    }
}

/// `places` gives each film's position by its id.
fn rating(record: &Record, places: &HashMap<u32, u32>) -> Result<Rating, DataError> {
    let unlisted = || record.refuse(1, "a listed film", "add it to the file of films");
    let unrated = || record.refuse(2, "a rating", "write a number of stars from 0.5 to 5");
    Ok(Rating {
        film: *places.get(&record.whole(1)?).ok_or_else(unlisted)?,
        stars: record.number(2, 0.5..=5.0).ok_or_else(unrated)? as f32,
        time: record.whole(3)?,
    })
}

/// Files `value` under the id in the record's first field.
fn add<T>(all: &mut BTreeMap<u32, T>, record: &Record, value: T) -> Result<(), DataError> {
    let repeated = |_| Err(record.refuse(0, "a new id", "keep one line for each"));
    all.insert(record.whole(0)?, value).map_or(Ok(()), repeated)
}

/// The last year in parentheses, as in `Heat (1995)` or `Fawlty Towers (1975-1979)`.
fn year(title: &str) -> Option<u16> {
    let opened = title.rmatch_indices('(').map(|(at, _)| &title[at + 1..]);
    let mut digits = opened.filter_map(|rest| Some(rest.split_once([')', '-', '–'])?.0));
    digits.find_map(|digits| digits.parse().ok().filter(|year| (1000..=9999).contains(year)))
}
