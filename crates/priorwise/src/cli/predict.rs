//! `priorwise predict`: prints predictions for a table's rows that have no target.

use std::io;
use std::path::PathBuf;

use priorwise_core::Key;
use priorwise_tables::{Table, TableModel, output};

use super::Common;
use super::fit::{MODEL, print_notes};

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
    let predictions = model.predict(&table, Key::new(common.seed()))?;
    print_notes(&predictions.notes);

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
