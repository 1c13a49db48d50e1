//! Why a table cannot be read, and where.

use std::fmt;

use crate::MAX_BYTES;

/// A cell of a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    /// The file's name.
    pub file: String,
    /// The line on which the row starts, counted from one.
    pub row: usize,
    /// The column's name.
    pub column: String,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, row {}, column `{}`", self.file, self.row, self.column)
    }
}

/// A file that is not a readable table, or a cell that is not what its column needs.
#[derive(Debug, thiserror::Error)]
pub enum DataError {
    /// The file as a whole is unusable.
    #[error("{file}: cannot read the file")]
    Io {
        /// The file's name.
        file: String,
        /// The operating system's reason.
        source: std::io::Error,
    },
    /// The named file is longer than [`MAX_BYTES`].
    #[error("{0}: the file exceeds the limit of {MAX_BYTES} bytes; split it by task")]
    TooLarge(String),
    /// The file is neither UTF-8 nor UTF-16 with a byte-order mark.
    #[error("{file}, row {row}: the file is not UTF-8 text; save it as CSV in UTF-8")]
    NotText {
        /// The file's name.
        file: String,
        /// The line of the first unreadable character.
        row: usize,
    },
    /// The named file has nothing but white space.
    #[error("{0}: the file is empty; row 1 should name the columns")]
    Empty(String),
    /// No row of the named file has two cells.
    #[error("{0}: no row names two columns; separate them by commas, semicolons, tabs or bars")]
    NoHeader(String),
    /// A row cannot be split into the header's columns.
    #[error("{file}, row {row}: {problem}")]
    Malformed {
        /// The file's name.
        file: String,
        /// The line on which the row starts.
        row: usize,
        /// What is wrong, and the remedy.
        problem: String,
    },
    /// The header lacks a column.
    #[error("{}, row {}: {hint}", place.file, place.row)]
    MissingColumn {
        /// The header's row, and the name sought.
        place: Place,
        /// A sentence that gives the nearest name and the others.
        hint: String,
    },
    /// The header has a needed name twice.
    #[error("{0}: two columns have this name; rename one")]
    DuplicateColumn(Place),
    /// A cell is neither what its column holds nor a missing value.
    #[error("{place}: `{cell}` is not {expected}; {hint}")]
    BadCell {
        /// Where it is.
        place: Place,
        /// Its text, cut short if long.
        cell: String,
        /// `a number` or `a date`.
        expected: &'static str,
        /// The remedy.
        hint: &'static str,
    },
}
