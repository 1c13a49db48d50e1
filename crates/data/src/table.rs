//! A table of text cells, and its columns read as numbers or dates.

use priorwise_core::names::unknown;

use crate::cell::{self, DecimalMark};
use crate::{DataError, Place, date};

/// Characters of a cell that an error quotes.
pub(crate) const QUOTED: usize = 60;

/// Named columns of text. A cell stays text until its column is asked for as numbers.
#[derive(Debug, Clone)]
pub struct Table {
    file: String,
    header_line: usize,
    names: Vec<String>,
    /// All cells end to end, row-major, and the offset at which each starts.
    text: String,
    starts: Vec<u32>,
    lines: Vec<usize>,
    pub(crate) mark: DecimalMark,
}

/// One column of a [`Table`].
#[derive(Debug, Clone, Copy)]
pub struct Column<'a> {
    table: &'a Table,
    index: usize,
}

impl Table {
    pub(crate) fn new(file: &str, header_line: usize, names: Vec<String>) -> Self {
        Self {
            file: file.into(),
            header_line,
            names,
            text: String::new(),
            starts: vec![0],
            lines: vec![],
            mark: DecimalMark::Point,
        }
    }

    pub(crate) fn push<'a>(&mut self, line: usize, cells: impl Iterator<Item = &'a str>) {
        self.lines.push(line);
        for cell in cells {
            self.text.push_str(cell);
            // The limit on a file's size keeps this in range.
            self.starts.push(self.text.len() as u32);
        }
    }

    /// The name of the file, for messages.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The header's cells. Some may be empty.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The number of rows below the header.
    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    /// Every column, from the left.
    pub fn columns(&self) -> impl Iterator<Item = Column<'_>> {
        (0..self.names.len()).map(|index| Column { table: self, index })
    }

    /// The one column called `name`, or failing that the one so called in another letter case.
    pub fn column(&self, name: &str) -> Result<Column<'_>, DataError> {
        let name = name.trim();
        let mut found: Vec<_> =
            self.columns().filter(|c| c.name().eq_ignore_ascii_case(name)).collect();
        if found.iter().any(|column| column.name() == name) {
            found.retain(|column| column.name() == name);
        }
        let place = Place { file: self.file.clone(), row: self.header_line, column: name.into() };
        match found[..] {
            [column] => Ok(column),
            [] => {
                Err(DataError::MissingColumn { place, hint: unknown("column", name, &self.names) })
            }
            _ => Err(DataError::DuplicateColumn(place)),
        }
    }
}

impl<'a> Column<'a> {
    /// Its name in the header.
    pub fn name(&self) -> &'a str {
        &self.table.names[self.index]
    }

    /// The text in `row`, counted from zero below the header.
    pub fn cell(&self, row: usize) -> &'a str {
        let Table { text, starts, names, .. } = self.table;
        let at = row * names.len() + self.index;
        &text[starts[at] as usize..starts[at + 1] as usize]
    }

    /// The text of every row.
    pub fn cells(self) -> impl Iterator<Item = &'a str> {
        (0..self.table.rows()).map(move |row| self.cell(row))
    }

    /// Where `row` is in the file.
    pub fn place(&self, row: usize) -> Place {
        Place {
            file: self.table.file.clone(),
            row: self.table.lines[row],
            column: self.name().into(),
        }
    }

    /// Whether at least half of its filled cells look like numbers. A few bad cells therefore
    /// make [`Column::numbers`] fail, and do not turn the column into text.
    pub fn is_numeric(&self) -> bool {
        self.majority(cell::looks_numeric) >= 0
    }

    /// Whether most of its filled cells are dates that [`Column::days`] reads.
    pub fn is_dates(&self) -> bool {
        self.majority(|cell| date::days(cell).is_some()) > 0
    }

    /// Its cells as finite numbers, with NaN for those that are missing.
    pub fn numbers(&self) -> Result<Vec<f64>, DataError> {
        let hint = |text: &str| match self.table.mark {
            _ if !cell::looks_numeric(text) => "correct it, or leave it empty if it is missing",
            DecimalMark::Point => "write it like 1234.5, with no units and no grouping of digits",
            DecimalMark::Comma => "this file has decimal commas, so write it like 1234,5",
        };
        self.read("a number", |text| cell::number(text, self.table.mark).ok_or_else(|| hint(text)))
    }

    /// Its ISO 8601 months, dates or times as days since 1970, with NaN for those that are missing.
    pub fn days(&self) -> Result<Vec<f64>, DataError> {
        let hint = "write it like 2024-01-31 or 2024-01-31 18:30";
        self.read("a date", |text| date::days(text).ok_or(hint))
    }

    /// By how many the filled cells that pass `test` outnumber those that fail it.
    fn majority(&self, test: fn(&str) -> bool) -> i64 {
        let filled = self.cells().filter(|cell| !cell::is_missing(cell));
        filled.map(|cell| if test(cell) { 1 } else { -1 }).sum()
    }

    /// Every cell through `parse`, which gives a value or a remedy.
    fn read(
        &self,
        expected: &'static str,
        parse: impl Fn(&str) -> Result<f64, &'static str>,
    ) -> Result<Vec<f64>, DataError> {
        let read = |(row, text): (usize, &str)| match parse(text) {
            Ok(value) => Ok(value),
            Err(_) if cell::is_missing(text) => Ok(f64::NAN),
            Err(hint) => {
                let cell = text.chars().take(QUOTED).collect();
                Err(DataError::BadCell { place: self.place(row), cell, expected, hint })
            }
        };
        self.cells().enumerate().map(read).collect()
    }
}
