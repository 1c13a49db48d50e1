//! The lines of a MovieLens file as named fields, read a block at a time.

use std::{fs::File, io::Read, ops::RangeInclusive, path::Path};

use encoding_rs::Encoding;

use crate::{
    DataError, Place, Table,
    cell::{DecimalMark, number},
    table::QUOTED,
};

/// The bytes that are decoded at once, which is also the longest line.
const BLOCK: usize = 1 << 20;
/// Fields past these are only counted. The widest published file has 24.
const MOST_FIELDS: usize = 32;

/// One line, with a field for each name that was asked for.
pub(super) struct Record<'a> {
    file: &'a str,
    line: usize,
    names: &'a [&'a str],
    fields: &'a [&'a str],
}

impl Record<'_> {
    pub fn text(&self, field: usize) -> &str {
        self.fields[field]
    }

    /// The error that `field` is not what was `expected`.
    pub fn refuse(&self, field: usize, expected: &'static str, hint: &'static str) -> DataError {
        let (file, column) = (self.file.into(), self.names[field].into());
        let cell = self.text(field).chars().take(QUOTED).collect();
        DataError::BadCell { place: Place { file, row: self.line, column }, cell, expected, hint }
    }

    /// The field's value, if it is a number in `range`.
    pub fn number(&self, field: usize, range: RangeInclusive<f64>) -> Option<f64> {
        let text = self.text(field);
        let value = number(text, DecimalMark::Point).or_else(|| number(text, DecimalMark::Comma));
        value.filter(|value| range.contains(value))
    }

    /// An id, a count or a time. Data frames write these as `7.0`.
    pub fn whole(&self, field: usize) -> Result<u32, DataError> {
        let text = self.text(field);
        text.strip_suffix(".0").unwrap_or(text).parse().map_err(|_| {
            self.refuse(field, "a whole number", "write it in digits, from 0 to 4294967295")
        })
    }
}

/// What to do with each record.
pub(super) trait Visit: FnMut(&Record) -> Result<(), DataError> {}

impl<F: FnMut(&Record) -> Result<(), DataError>> Visit for F {}

/// Visits a file of the 100k or the 1M layout: no header, and Latin-1 unless a
/// byte-order mark says otherwise.
pub(super) fn plain(
    path: &Path,
    separator: &str,
    names: &[&str],
    mut visit: impl Visit,
) -> Result<(), DataError> {
    let file = &path.display().to_string();
    each_line(path, encoding_rs::WINDOWS_1252, |line, text| {
        let fields = split(text.split(separator).map(bare), names, separator)
            .map_err(|problem| DataError::Malformed { file: file.clone(), row: line, problem })?;
        fields.map_or(Ok(()), |fields| visit(&Record { file, line, names, fields: &fields }))
    })
}

/// Visits the columns `names` of a CSV file of numbers, which may be too large for a [`Table`].
pub(super) fn numeric_csv<const N: usize>(
    path: &Path,
    names: [&str; N],
    mut visit: impl Visit,
) -> Result<(), DataError> {
    let file = &path.display().to_string();
    let mut header: Option<(Table, char, [usize; N])> = None;
    each_line(path, encoding_rs::UTF_8, |line, text| {
        let malformed = |problem| DataError::Malformed { file: file.clone(), row: line, problem };
        let Some((table, separator, columns)) = &header else {
            header = header_of(file, line, text, names)?;
            return Ok(());
        };
        let cells = text.split(*separator).map(bare);
        let cells = split(cells, table.names(), separator.encode_utf8(&mut [0; 4]));
        let Some(cells) = cells.map_err(malformed)? else { return Ok(()) };
        visit(&Record { file, line, names: &names, fields: &columns.map(|at| cells[at]) })
    })
}

/// The header, its separator and the place of each of `names`, unless the line is a title.
fn header_of<const N: usize>(
    file: &str,
    line: usize,
    text: &str,
    names: [&str; N],
) -> Result<Option<(Table, char, [usize; N])>, DataError> {
    let cells = |separator| text.split(separator).map(bare);
    let filled = |&separator: &char| cells(separator).filter(|cell| !cell.is_empty()).count();
    let separator = [',', ';', '\t', '|'].into_iter().max_by_key(filled);
    let Some(separator) = separator.filter(|best| filled(best) > 2) else { return Ok(None) };
    let table =
        Table::new(file, line, cells(separator).take(MOST_FIELDS).map(Into::into).collect());
    let mut columns = [0; N];
    for (column, name) in columns.iter_mut().zip(names) {
        let name = table.column(name)?.name();
        *column = table.names().iter().take_while(|other| *other != name).count();
    }
    Ok(Some((table, separator, columns)))
}

/// Visits the columns `names` of any CSV file that a [`Table`] can hold.
pub(super) fn csv(path: &Path, names: &[&str], mut visit: impl Visit) -> Result<(), DataError> {
    let table = Table::read(path)?;
    let columns = names.iter().map(|name| table.column(name)).collect::<Result<Vec<_>, _>>()?;
    (0..table.rows()).try_for_each(|row| {
        let fields: Vec<_> = columns.iter().map(|column| column.cell(row)).collect();
        let line = columns[0].place(row).row;
        visit(&Record { file: table.file(), line, names, fields: &fields })
    })
}

/// A cell without the spaces and the pair of quotation marks around it.
fn bare(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

/// A field for each of `names`, nothing if all are blank, or why the line does not fit.
fn split<'a>(
    cells: impl Iterator<Item = &'a str>,
    names: &[impl AsRef<str>],
    separator: &str,
) -> Result<Option<[&'a str; MOST_FIELDS]>, String> {
    let (mut fields, mut found, mut filled) = ([""; MOST_FIELDS], 0, 0);
    for cell in cells {
        if let Some(field) = fields.get_mut(found) {
            *field = cell;
        }
        found += 1;
        filled = if cell.is_empty() { filled } else { found };
    }
    let fault = match names.get(found) {
        _ if filled == 0 => return Ok(None),
        Some(absent) => format!("the field `{}` is missing", absent.as_ref()),
        None if filled <= names.len() => return Ok(Some(fields)),
        None => format!("there is a field after `{}`", names[names.len() - 1].as_ref()),
    };
    Err(format!("{fault}; a line has {} fields, separated by {separator:?}", names.len()))
}

/// Shows `visit` each line and its number. A line ends in LF, CRLF or CR.
fn each_line(
    path: &Path,
    encoding: &'static Encoding,
    mut visit: impl FnMut(usize, &str) -> Result<(), DataError>,
) -> Result<(), DataError> {
    let file = || path.display().to_string();
    let failed = |source| DataError::Io { file: file(), source };
    let (mut source, mut decoder) = (File::open(path).map_err(failed)?, encoding.new_decoder());
    let (mut block, mut text, mut line) = (vec![0; BLOCK], String::new(), 1);
    loop {
        let length = source.read(&mut block).map_err(failed)?;
        text.reserve(decoder.max_utf8_buffer_length(length).expect("a block is small"));
        // With that room, the whole block is taken. Bad bytes become U+FFFD, which no number holds.
        let _ = decoder.decode_to_string(&block[..length], &mut text, length == 0);
        // The last line may go on in the next block, and so may a CRLF.
        let settled = text.strip_suffix('\r').unwrap_or(&text).rfind(['\n', '\r']);
        let end = if length == 0 { text.len() } else { settled.map_or(0, |at| at + 1) };
        for whole in text[..end].lines() {
            for part in whole.strip_suffix('\r').unwrap_or(whole).split('\r') {
                visit(line, part)?;
                line += 1;
            }
        }
        text.drain(..end);
        if length == 0 {
            return Ok(());
        }
        if text.len() > BLOCK {
            let problem = format!("the line is longer than {BLOCK} bytes; is this a text file?");
            return Err(DataError::Malformed { file: file(), row: line, problem });
        }
    }
}
