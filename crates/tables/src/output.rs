//! Predictions as rows of text, ready for a CSV writer.

use priorwise_data::Table;
use priorwise_data::cell::{self, DecimalMark};

use crate::Prediction;

/// The columns that follow the table's own.
pub const ADDED: [&str; 6] = ["mean", "sd", "median", "q05", "q95", "n_context"];

/// The table's names, then [`ADDED`]. A name of the table that is one of those gains the prefix
/// `input_`.
pub fn header(table: &Table) -> Vec<String> {
    let rename = |name: &String| {
        if !ADDED.iter().any(|added| name.eq_ignore_ascii_case(added)) {
            return as_text(name);
        }
        let mut name = name.clone();
        while table.names().contains(&name) {
            name.insert_str(0, "input_");
        }
        name
    };
    table.names().iter().map(rename).chain(ADDED.map(String::from)).collect()
}

/// The predicted row's own cells, then its values for [`ADDED`] at full precision.
pub fn record(table: &Table, prediction: &Prediction) -> Vec<String> {
    let cells = table.columns().map(|column| as_text(column.cell(prediction.row)));
    let summaries = prediction.summaries().map(|value| format!("{value:?}"));
    cells.chain(summaries).chain([prediction.n_context.to_string()]).collect()
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula.
fn as_text(text: &str) -> String {
    let is_number = || {
        [DecimalMark::Point, DecimalMark::Comma]
            .iter()
            .any(|&mark| cell::number(text, mark).is_some())
    };
    let is_formula = text.len() > 1 && text.starts_with(['=', '+', '-', '@']) && !is_number();
    if is_formula { format!("'{text}") } else { text.into() }
}
