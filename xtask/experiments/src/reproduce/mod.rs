//! `cargo xtask reproduce`: runs experiments cell by cell and writes their results.

mod cell;
mod rl2_bandits;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

pub use cell::Row;
use cell::{Cell, Finished, Workplace};
use priorwise::cli::{Common, usage};
use priorwise_core::names;
use priorwise_run::{
    report::{Chart, Report, Table},
    store::{create_folder, write_atomically},
};
use serde::{Deserialize, Serialize};

pub const EXPERIMENTS: &[Experiment] = &[rl2_bandits::EXPERIMENT];

#[derive(clap::Args)]
pub struct Args {
    /// The experiments to run; without any, the headline set
    #[arg(value_name = "ID", conflicts_with_all = ["all", "list"])]
    ids: Vec<String>,
    /// Run every experiment
    #[arg(long)]
    all: bool,
    /// Show the experiments
    #[arg(long, conflicts_with = "all")]
    list: bool,
    /// The budget
    #[arg(long, value_enum, default_value_t = Tier::Quick)]
    tier: Tier,
    /// Run only a setting, a method, or SETTING/METHOD; may be repeated
    #[arg(long, value_name = "CELL")]
    only: Vec<String>,
    /// The folder for results.json, report.html and the cells' checkpoints
    #[arg(long, value_name = "DIR", default_value = "results")]
    out: PathBuf,
    /// The folder of data sets, for experiments that read any
    #[arg(long, value_name = "DIR", env = "PRIORWISE_DATA")]
    data: Option<PathBuf>,
    /// Keep the finished cells under --out and continue the rest
    #[arg(long)]
    resume: bool,
}

/// How much an experiment may spend.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// Seconds: shows that everything runs
    Smoke,
    /// Minutes: the headline cells
    Quick,
    /// The recorded results
    Full,
}

pub struct Experiment {
    pub id: &'static str,
    question: &'static str,
    /// Whether a bare `reproduce` runs it.
    headline: bool,
    cells: fn(Tier, u64) -> anyhow::Result<Vec<Cell>>,
    /// The captioned tables of some results.
    tables: fn(&[Row]) -> Vec<(&'static str, Table)>,
    charts: fn(&[Finished]) -> Vec<Chart>,
}

impl Experiment {
    pub fn markdown(&self, rows: &[Row]) -> String {
        (self.tables)(rows)
            .iter()
            .map(|(caption, table)| format!("{caption}\n\n{}\n", table.markdown()))
            .collect()
    }
}

pub fn run(args: &Args, common: &Common) -> anyhow::Result<()> {
    let mut out = io::stdout();
    if args.list {
        return Ok(EXPERIMENTS.iter().try_for_each(|experiment| {
            writeln!(out, "{:16}{}", experiment.id, experiment.question)
        })?);
    }
    let plan = plan(args, common.seed.unwrap_or(0))?;
    common.device.open().map_err(priorwise::Error::from)?;
    create_folder(&args.out)?;
    let mut results: Vec<(&Experiment, Vec<Finished>)> = Vec::new();
    for (experiment, cells) in plan {
        let workplace = Workplace::new(&args.out, experiment.id, args.tier, common, args.resume);
        let mut finished = Vec::new();
        for cell in &cells {
            match workplace.recall(cell) {
                Some(earlier) => finished.push(earlier),
                None if args.only.is_empty()
                    || args.only.iter().any(|only| cell.is_named(only)) =>
                {
                    finished.push(workplace.run(cell)?)
                }
                None => {}
            }
        }
        write!(
            out,
            "{}: {}\n\n{}",
            experiment.id,
            experiment.question,
            experiment.markdown(&rows_of(&finished))
        )?;
        results.push((experiment, finished));
        write_results(&args.out, &results)?;
    }
    eprintln!("wrote results.json and report.html in {}", args.out.display());
    Ok(())
}

/// The chosen experiments with all their cells, after checking every name that the user gave.
fn plan(args: &Args, seed: u64) -> anyhow::Result<Vec<(&'static Experiment, Vec<Cell>)>> {
    let ids = || EXPERIMENTS.iter().map(|experiment| experiment.id);
    if let Some(id) = args.ids.iter().find(|id| !ids().any(|known| known == *id)) {
        return Err(usage(names::unknown("experiment", id, ids())));
    }
    let chosen = |experiment: &&Experiment| match args.ids.is_empty() {
        true => args.all || experiment.headline,
        false => args.ids.iter().any(|id| id == experiment.id),
    };
    let with_cells =
        |experiment: &'static Experiment| Ok((experiment, (experiment.cells)(args.tier, seed)?));
    let plan =
        EXPERIMENTS.iter().filter(chosen).map(with_cells).collect::<anyhow::Result<Vec<_>>>()?;
    let cells = || plan.iter().flat_map(|(_, cells)| cells);
    if let Some(only) = args.only.iter().find(|only| !cells().any(|cell| cell.is_named(only))) {
        return Err(usage(names::unknown("cell of this tier", only, cells().map(Cell::name))));
    }
    Ok(plan)
}

fn rows_of(finished: &[Finished]) -> Vec<Row> {
    finished.iter().map(|cell| cell.row.clone()).collect()
}

fn write_results(folder: &Path, results: &[(&Experiment, Vec<Finished>)]) -> anyhow::Result<()> {
    let (mut report, mut lines) = (Report::default(), Vec::new());
    for (experiment, finished) in results {
        let rows = rows_of(finished);
        report.heading(experiment.id);
        report.paragraph(experiment.question);
        for (caption, table) in (experiment.tables)(&rows) {
            report.paragraph(caption);
            report.table(&table);
        }
        (experiment.charts)(finished).iter().for_each(|chart| report.chart(chart));
        for row in &rows {
            lines.push(serde_json::to_string(row)?);
        }
    }
    write_atomically(
        &folder.join("results.json"),
        format!("[\n{}\n]\n", lines.join(",\n")).as_bytes(),
    )?;
    Ok(write_atomically(&folder.join("report.html"), report.html("priorwise results").as_bytes())?)
}
