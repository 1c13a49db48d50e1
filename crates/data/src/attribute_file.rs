//! Images with a file of yes-or-no attributes.

use std::{collections::HashSet, path::Path};

use priorwise_core::{
    attributes::{Attribute, Attributed},
    images::ImageShape,
};

use crate::{
    Column, DataError, ImageSetError, Table,
    cell::{DecimalMark, is_missing, number},
    decode::{is_image, read_file, read_images},
    image_error::unusable,
};

/// Reads the attributes in `file` and the images in `folder` that it names.
///
/// The file is either CelebA's `list_attr_celeba.txt` or a table with a column of image names.
/// Values are 1 and −1, 1 and 0, true and false, or yes and no. A named column is an attribute if
/// at least half of its filled cells are such values, and then all its cells must be; others, such
/// as remarks, are skipped. Images are brought to `shape` as by [`read_images`].
pub fn read_attributed(
    file: &Path,
    folder: &Path,
    shape: ImageShape,
) -> Result<Attributed, ImageSetError> {
    let bytes = read_file(file)?;
    let bytes = celeba_as_table(&bytes).map_or(bytes, String::into_bytes);
    let table = Table::parse(&file.display().to_string(), &bytes)?;

    let names = (table.columns().find(|column| column.cells().any(is_image)))
        .ok_or_else(|| unusable(file, "no column holds image names, such as 000001.jpg"))?;
    if is_image(names.name()) {
        return Err(unusable(file, "the first row is an image's; it should name the columns"));
    }
    let mut seen = HashSet::new();
    if let Some(row) = names.cells().position(|name| !is_image(name) || !seen.insert(name)) {
        return Err(bad_cell(
            names,
            row,
            "a new image name",
            "give each image one row, and remove other rows",
        )
        .into());
    }

    // Looking a column up by its name refuses a name that is used twice.
    let attributes = (table.columns().filter(is_attribute))
        .map(|column| attribute(table.column(column.name())?))
        .collect::<Result<_, _>>()?;
    let files: Vec<_> = names.cells().map(|name| folder.join(name.replace('\\', "/"))).collect();
    Ok(Attributed { images: read_images(&files, shape)?, attributes })
}

/// CelebA's layout as tab-separated text on the same lines, or `None` for another layout.
///
/// It has a count, the attributes' names, and a line for each image, all spaced. The count is not
/// checked, so that a shortened file still reads.
fn celeba_as_table(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n");
    let mut lines: Vec<_> = text.split(['\n', '\r']).collect();
    let mut filled = (0..lines.len()).filter(|&at| !lines[at].trim().is_empty());
    let (count, names) = (filled.next()?, filled.next()?);
    let is_spaced = !lines[names].contains([',', ';', '|']);
    if is_malformed || lines[count].trim().parse::<u64>().is_err() || !is_spaced {
        return None;
    }
    let header = format!("image {}", lines[names]);
    lines[names] = &header;
    let tabbed = |line: &&str| line.split_whitespace().collect::<Vec<_>>().join("\t") + "\n";
    Some(lines.iter().map(tabbed).collect())
}

fn is_attribute(column: &Column) -> bool {
    let filled = column.cells().filter(|cell| !is_missing(cell)).count();
    let coded = column.cells().filter_map(code).count();
    !column.name().is_empty() && coded > 0 && 2 * coded >= filled
}

fn attribute(column: Column) -> Result<Attribute, DataError> {
    let hint = "write 1 and 0, 1 and -1, or true and false";
    let read = |(row, cell)| code(cell).ok_or_else(|| bad_cell(column, row, "yes or no", hint));
    let codes = column.cells().enumerate().map(read).collect::<Result<Vec<_>, _>>()?;
    if let Some(row) = codes.iter().position(|&code| code == 0)
        && codes.contains(&-1)
    {
        let hint = "this column also has -1, so 0 may mean unknown; use one of them for no";
        return Err(bad_cell(column, row, "yes or no", hint));
    }
    Ok(Attribute {
        name: column.name().into(),
        values: codes.iter().map(|&code| code == 1).collect(),
    })
}

/// 1 for yes, and 0 or −1 for no.
fn code(cell: &str) -> Option<i8> {
    let is_any = |words: [&str; 4]| words.iter().any(|word| cell.eq_ignore_ascii_case(word));
    match number(cell, DecimalMark::Point).or_else(|| number(cell, DecimalMark::Comma)) {
        Some(value) => [1, 0, -1].into_iter().find(|&code| f64::from(code) == value),
        None if is_any(["true", "t", "yes", "y"]) => Some(1),
        None => is_any(["false", "f", "no", "n"]).then_some(0),
    }
}

fn bad_cell(column: Column, row: usize, expected: &'static str, hint: &'static str) -> DataError {
    let cell = column.cell(row).chars().take(crate::table::QUOTED).collect();
    DataError::BadCell { place: column.place(row), cell, expected, hint }
}
