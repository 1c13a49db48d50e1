//! `priorwise fit`: learns a prior from a table and stores it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use priorwise_core::{Arrays, Key};
use priorwise_run::{progress::say, store::Format};
use priorwise_tables::{FitReport, Kind, Note, Roles, Table, TableError, TableModel};

use super::{Common, usage};

/// The file that `fit` writes and `predict` reads.
pub const MODEL: Format = Format { name: "table model", version: 1 };

/// The arguments of `priorwise fit`.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  priorwise fit history.csv --task shop --target sales --out sales.model"
)]
pub struct Args {
    /// A CSV file with a header and one row for each observation
    table: PathBuf,
    /// The column that says which task a row belongs to
    #[arg(long, value_name = "COL")]
    task: String,
    /// The numeric column to predict
    #[arg(long, value_name = "COL")]
    target: String,
    /// The columns to predict from, or "" for none [default: all others but row numbers and
    /// copies of the task id]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    features: Option<Vec<String>>,
    /// Features to read as categories even though they look like numbers or dates
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    categorical: Vec<String>,
    /// How to learn the prior
    #[arg(long, value_name = "NAME", default_value = "hgp")]
    method: Method,
    /// The file to write the model to
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Method {
    /// A hierarchical Gaussian process, by empirical Bayes
    Hgp,
}

/// Fits the table, stores the model, and says what it understood.
pub fn run(args: &Args, common: &Common) -> anyhow::Result<()> {
    check_destination(args)?;
    let table = Table::read(&args.table)?;
    let named = |names: &Vec<String>| {
        names.iter().filter(|name| !name.trim().is_empty()).cloned().collect()
    };
    let roles = Roles {
        features: args.features.as_ref().map(named),
        categorical: named(&args.categorical),
        ..Roles::new(&args.task, &args.target)
    };
    let key = Key::new(common.seed());
    let fitted = match args.method {
        Method::Hgp => TableModel::fit(&table, &roles, key),
    };
    let (model, report) = fitted.map_err(|error| match error {
        TableError::TwoRoles(_) | TableError::NotAFeature(_) => usage(error.to_string()),
        TableError::MixedColumn(_) => anyhow::anyhow!("{error} with --categorical"),
        error => error.into(),
    })?;
    print_notes(&report.notes);
    MODEL.save(&args.out, &model, &Arrays::new())?;
    Ok(describe(&report, &args.out, &mut io::stdout().lock())?)
}

/// Prints to standard error. If that is closed, the results still follow.
pub fn print_notes(notes: &[Note]) {
    notes.iter().for_each(|note| say(format!("note: {note}")));
}

/// Fails before the fit, not after it, if the model would have nowhere to go.
fn check_destination(args: &Args) -> anyhow::Result<()> {
    let shown = args.out.display();
    if let Some(existing) = super::check_destination(&args.out)? {
        if args.table.canonicalize().is_ok_and(|table| table == existing) {
            return Err(usage(format!("--out {shown} is the table itself; choose another name")));
        }
        ensure!(args.force, "{shown} already exists; pass --force to replace it");
    }
    Ok(())
}

fn describe(report: &FitReport, model: &Path, to: &mut impl Write) -> io::Result<()> {
    writeln!(to, "tasks     {}", report.tasks)?;
    writeln!(to, "rows      {} with a target, {} without", report.rows, report.skipped)?;
    for (name, kind, levels) in &report.features {
        match kind {
            Kind::Date => writeln!(to, "feature   {name} (date)")?,
            Kind::Number => writeln!(to, "feature   {name} (number)")?,
            Kind::Text => writeln!(to, "feature   {name} (text, {levels} levels)")?,
        }
    }
    for (name, reason) in &report.left_out {
        writeln!(to, "left out  {name} ({reason})")?;
    }
    writeln!(to, "model     {}", model.display())
}
