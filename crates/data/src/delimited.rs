//! From the bytes of a CSV file to a [`Table`]: the one place that knows encodings and dialects.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use csv::StringRecord;

use crate::cell::{DecimalMark, shows_decimal_comma};
use crate::{DataError, Table};

/// The longest file that is read: 2 GiB.
pub const MAX_BYTES: u64 = 1 << 31;
/// In rising order of preference.
const DELIMITERS: [u8; 4] = *b"|,;\t";
/// The rows on which the delimiter is chosen.
const SAMPLE_ROWS: usize = 50;

impl Table {
    /// Reads a CSV file; see [`Table::parse`].
    pub fn read(path: &Path) -> Result<Self, DataError> {
        let file = path.display().to_string();
        let failed = |source| DataError::Io { file: file.clone(), source };
        let opened = File::open(path).map_err(failed)?;
        if opened.metadata().map_err(failed)?.len() > MAX_BYTES {
            return Err(DataError::TooLarge(file));
        }
        let mut bytes = vec![];
        opened.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(failed)?;
        Self::parse(&file, &bytes)
    }

    /// Parses cells separated by commas, semicolons, tabs or bars. `file` names them in errors.
    ///
    /// The header is the first row with two filled cells. Blank rows are skipped and cells are
    /// trimmed.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, DataError> {
        if bytes.len() as u64 > MAX_BYTES {
            return Err(DataError::TooLarge(file.into()));
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed || text.contains('\0') {
            let readable = text.split(['\0', char::REPLACEMENT_CHARACTER]).next().unwrap_or("");
            let row = 1 + line_breaks(readable.as_bytes());
            return Err(DataError::NotText { file: file.into(), row });
        }
        if text.trim().is_empty() {
            return Err(DataError::Empty(file.into()));
        }
        let delimiter =
            DELIMITERS.into_iter().max_by_key(|&candidate| regularity(&text, candidate));
        let delimiter = delimiter.unwrap_or(b',');
        let mut rows = Rows::new(&text, delimiter);
        if !rows.advance_to_header() {
            return Err(DataError::NoHeader(file.into()));
        }
        let mut table = Self::new(file, rows.line, rows.cells().map(String::from).collect());
        let width = table.names().len();
        while rows.advance() {
            if let Some(problem) = rows.problem(width) {
                return Err(DataError::Malformed { file: file.into(), row: rows.line, problem });
            }
            if delimiter != b',' && rows.cells().any(shows_decimal_comma) {
                table.mark = DecimalMark::Comma;
            }
            table.push(rows.line, rows.cells().take(width));
        }
        Ok(table)
    }
}

/// How well `delimiter` fits: the first rows that are as wide as the header, then that width.
fn regularity(text: &str, delimiter: u8) -> (usize, usize) {
    let mut rows = Rows::new(text, delimiter);
    let (mut matching, mut width) = (0, 0);
    for _ in 0..SAMPLE_ROWS {
        if !rows.advance() {
            break;
        }
        if width == 0 && rows.may_be_header() {
            width = rows.record.len();
        }
        matching += usize::from(rows.record.len() == width);
    }
    (matching, width)
}

fn line_breaks(text: &[u8]) -> usize {
    let singles = text.iter().filter(|byte| b"\r\n".contains(byte)).count();
    singles - text.windows(2).filter(|pair| pair == b"\r\n").count()
}

/// A cursor over the rows that are not blank.
struct Rows<'a> {
    text: &'a [u8],
    reader: csv::Reader<&'a [u8]>,
    record: StringRecord,
    /// The byte at which the current row starts, and its line counted from one.
    start: usize,
    line: usize,
}

impl<'a> Rows<'a> {
    fn new(text: &'a str, delimiter: u8) -> Self {
        let text = text.as_bytes();
        let mut builder = csv::ReaderBuilder::new();
        let reader =
            builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text);
        Self { text, reader, record: StringRecord::new(), start: 0, line: 1 }
    }

    fn advance(&mut self) -> bool {
        loop {
            let end = self.end();
            // A flexible reader of valid text in memory has no way to fail.
            if !self.reader.read_record(&mut self.record).unwrap_or(false) {
                return false;
            }
            // The reader's own line numbers lag after CRLF and after blank lines.
            let start =
                end + self.text[end..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            self.line += line_breaks(&self.text[self.start..start]);
            self.start = start;
            if self.cells().any(|cell| !cell.is_empty()) {
                return true;
            }
        }
    }

    fn advance_to_header(&mut self) -> bool {
        while self.advance() {
            if self.may_be_header() {
                return true;
            }
        }
        false
    }

    fn end(&self) -> usize {
        self.reader.position().byte() as usize
    }

    fn cells(&self) -> impl Iterator<Item = &str> {
        self.record.iter().map(str::trim)
    }

    fn may_be_header(&self) -> bool {
        self.cells().filter(|cell| !cell.is_empty()).nth(1).is_some()
    }

    /// Why the current row does not fit under a header of `width` cells.
    fn problem(&self, width: usize) -> Option<String> {
        let raw = &self.text[self.start..self.end()];
        let spans_lines = self.cells().any(|cell| cell.contains(['\n', '\r']));
        if spans_lines && raw.iter().filter(|&&byte| byte == b'"').count() % 2 == 1 {
            return Some("a quotation mark is never closed".into());
        }
        let found = self.record.len();
        let fits = found >= width && self.cells().skip(width).all(str::is_empty);
        (!fits).then(|| {
            format!(
                "found {found} cells where the header has {width}; quote cells that hold the \
                 separator, and remove notes above or below the table"
            )
        })
    }
}
