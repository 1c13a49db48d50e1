//! `priorwise predict`: prints predictions for a table's rows that have no target.

use std::io::{self, Write};
use std::path::PathBuf;

use priorwise_core::Key;
use priorwise_tables::{Predictions, Table, TableModel, output};

use super::Common;
use super::fit::MODEL;

/// The arguments of `priorwise predict`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  priorwise predict sales.model new-shops.csv > forecast.csv")]
pub struct Args {
    /// A model that `priorwise fit` wrote
    model: PathBuf,
    /// A CSV file with the model's columns, whose target is empty in the rows to predict
    table: PathBuf,
}

/// Prints the predictions as CSV, and notes on standard error.
pub fn run(args: &Args, common: &Common) -> anyhow::Result<()> {
    let (model, _) = MODEL.load::<TableModel>(&args.model)?;
    let table = Table::read(&args.table)?;
    let predictions = model.predict(&table, Key::new(common.seed.unwrap_or(0)))?;
    // A closed standard error is no reason to withhold the results.
    let _ = write_notes(&predictions, model.target(), &mut io::stderr());

    let mut writer = csv::Writer::from_writer(io::stdout().lock());
    let records = predictions.rows.iter().map(|row| output::record(&table, row));
    for record in std::iter::once(output::header(&table)).chain(records) {
        writer.write_record(record).map_err(|error| match error.kind() {
            csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
            _ => error.into(),
        })?;
    }
    Ok(writer.flush()?)
}

fn write_notes(predictions: &Predictions, target: &str, to: &mut impl Write) -> io::Result<()> {
    if predictions.rows.is_empty() {
        writeln!(to, "note: nothing to predict; leave `{target}` empty in the rows to predict")?;
    }
    for (column, levels) in &predictions.unseen {
        let (count, first) = (levels.len(), &levels[0]);
        writeln!(
            to,
            "note: column `{column}` has {count} level(s) not seen in training, such as `{first}`"
        )?;
    }
    Ok(())
}
