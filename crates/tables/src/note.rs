//! Things in a table that are allowed, but may be mistakes.

use std::collections::{HashMap, HashSet};
use std::fmt;

use priorwise_data::{Column, Place, cell};
use unicode_normalization::UnicodeNormalization;

/// Something that the user should check. It changes no result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Note {
    /// Two task ids or levels differ only in letter case, a final full stop or Unicode form. They
    /// are kept apart, since `Aa` and `AA` may well be different things.
    Alike {
        /// Where the second spelling first appears.
        place: Place,
        /// Both, in order of appearance.
        spellings: [String; 2],
    },
    /// A text feature has levels that training did not.
    Unseen {
        /// The feature.
        column: String,
        /// The levels, in order of appearance.
        levels: Vec<String>,
    },
    /// Every row of the named target column is filled.
    NothingToPredict(String),
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Alike { place, spellings: [first, second] } => {
                write!(f, "{place}: `{second}` looks like `{first}`, but counts as different")
            }
            Self::Unseen { column, levels } => {
                let (count, first) = (levels.len(), levels.first().map_or("", String::as_str));
                write!(
                    f,
                    "column `{column}` has {count} level(s) not seen in training, such as `{first}`"
                )
            }
            Self::NothingToPredict(target) => {
                write!(f, "nothing to predict; leave `{target}` empty in the rows to predict")
            }
        }
    }
}

/// The first pair of cells in `column` that are alike without being equal.
pub(crate) fn alike(column: Column) -> Option<Note> {
    let (mut seen, mut plain_forms) = (HashSet::new(), HashMap::new());
    let cells = column.cells().enumerate();
    cells.filter(|&(_, text)| !cell::is_missing(text) && seen.insert(text)).find_map(
        |(row, text)| {
            let plain: String =
                text.trim_end_matches('.').nfkc().flat_map(char::to_lowercase).collect();
            let earlier = plain_forms.insert(plain, text)?;
            Some(Note::Alike { place: column.place(row), spellings: [earlier.into(), text.into()] })
        },
    )
}
