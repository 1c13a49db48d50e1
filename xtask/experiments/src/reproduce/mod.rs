//! `cargo xtask reproduce`: runs experiments cell by cell and writes their results.

mod active_learning;
mod ambiguous_attributes;
mod ambiguous_circles;
mod ambiguous_regression;
mod bayes_sinusoid;
mod cell;
mod consistency;
mod contender;
mod few_shot;
mod maml_sinusoid;
mod np_adversarial;
mod np_bayesopt;
mod np_cartpole;
mod np_images;
mod np_movielens;
mod np_regression;
mod omniglot;
mod rl2_bandits;
mod rl2_maze;
mod rl2_mdps;
mod varibad;
mod view_reconstruction;
mod workplace;

use std::{
    ffi::OsString,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::ensure;
pub use cell::Row;
use cell::{Cell, Finished};
use priorwise::cli::{Common, usage};
use priorwise_core::names;
use priorwise_run::{
    progress::say,
    report::{Plot, Report, Table},
    store::{create_folder, write_atomically},
};
use serde::{Deserialize, Serialize};
use workplace::Workplace;

const RESULTS: &str = "results.json";
const REPORT: &str = "report.html";

pub const EXPERIMENTS: &[Experiment] = &[
    rl2_bandits::EXPERIMENT,
    rl2_mdps::EXPERIMENT,
    rl2_maze::EXPERIMENT,
    varibad::gridworld::EXPERIMENT,
    varibad::semicircle::EXPERIMENT,
    maml_sinusoid::EXPERIMENT,
    bayes_sinusoid::EXPERIMENT,
    ambiguous_regression::EXPERIMENT,
    ambiguous_circles::EXPERIMENT,
    ambiguous_attributes::EXPERIMENT,
    active_learning::EXPERIMENT,
    consistency::EXPERIMENT,
    omniglot::EXPERIMENT,
    view_reconstruction::EXPERIMENT,
    np_regression::EXPERIMENT,
    np_bayesopt::EXPERIMENT,
    np_images::EXPERIMENT,
    np_movielens::EXPERIMENT,
    np_cartpole::EXPERIMENT,
    np_adversarial::EXPERIMENT,
];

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
    data: Option<OsString>,
    /// Keep the finished cells under --out and continue the rest
    #[arg(long)]
    resume: bool,
    /// Replace a results.json or report.html that `reproduce` did not write
    #[arg(long)]
    force: bool,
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

/// What the user chose for every experiment.
pub struct Setup {
    tier: Tier,
    seed: u64,
    /// The folder of data sets, if the user named one.
    data: Option<PathBuf>,
}

/// Fails, with the loader's message, if a data set that the run needs is not there.
type DataCheck = fn(&Setup) -> anyhow::Result<()>;

pub struct Experiment {
    pub id: &'static str,
    question: &'static str,
    /// Whether a bare `reproduce` runs it.
    headline: bool,
    /// Without its data it fails if it was named, and is skipped otherwise.
    needs_data: Option<DataCheck>,
    cells: fn(&Setup) -> anyhow::Result<Vec<Cell>>,
    /// The captioned tables of some results.
    tables: fn(&[Row]) -> Vec<(&'static str, Table)>,
    /// The plots that compare cells. Each cell's own plots follow them.
    plots: fn(&[Finished]) -> Vec<Plot>,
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
            writeln!(out, "{:24}{}", experiment.id, experiment.question)
        })?);
    }
    let data = args.data.clone().filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let setup = Setup { tier: args.tier, seed: common.seed(), data };
    let plan = plan(args, &setup)?;
    common.device.open().map_err(priorwise::Error::from)?;
    claim(&args.out, args.force)?;
    let chosen =
        |cell: &Cell| args.only.is_empty() || args.only.iter().any(|only| cell.is_named(only));
    let workplace =
        |experiment: &Experiment| Workplace::new(&args.out, experiment.id, &setup, common.device);
    for (experiment, cells) in plan.iter().filter(|_| !args.resume) {
        let workplace = workplace(experiment);
        cells.iter().filter(|cell| chosen(cell)).try_for_each(|cell| workplace.forget(cell))?;
    }
    let mut results: Vec<(&Experiment, Vec<Finished>)> = Vec::new();
    for (experiment, cells) in plan {
        let (workplace, mut finished) = (workplace(experiment), Vec::new());
        for cell in &cells {
            match if args.resume { workplace.recall(cell)? } else { None } {
                Some(earlier) => finished.push(earlier),
                None if chosen(cell) => finished.push(workplace.run(cell)?),
                None => {}
            }
        }
        if !finished.is_empty() {
            results.push((experiment, finished));
        }
        write_results(&args.out, &results)?;
    }
    say(format!("wrote {RESULTS} and {REPORT} in {}", args.out.display()));
    for (experiment, finished) in &results {
        let tables = experiment.markdown(&rows_of(finished));
        write!(out, "{}: {}\n\n{tables}", experiment.id, experiment.question)?;
    }
    Ok(())
}

/// Refuses a folder whose results or report are someone else's: ours lie beside our cells.
fn claim(folder: &Path, force: bool) -> anyhow::Result<()> {
    let ours = force || EXPERIMENTS.iter().any(|experiment| folder.join(experiment.id).is_dir());
    for path in [RESULTS, REPORT].map(|name| folder.join(name)) {
        ensure!(
            ours || !path.exists(),
            "{} exists already; replace it with `--force`",
            path.display()
        );
    }
    Ok(create_folder(folder)?)
}

/// The chosen experiments with all their cells, after checking every name that the user gave.
fn plan(args: &Args, setup: &Setup) -> anyhow::Result<Vec<(&'static Experiment, Vec<Cell>)>> {
    let ids = || EXPERIMENTS.iter().map(|experiment| experiment.id);
    if let Some(id) = args.ids.iter().find(|id| !ids().any(|known| known == *id)) {
        return Err(usage(names::unknown("experiment", id, ids())));
    }
    let chosen = |experiment: &&Experiment| match args.ids.is_empty() {
        true => args.all || experiment.headline,
        false => args.ids.iter().any(|id| id == experiment.id),
    };
    let mut plan = Vec::new();
    for experiment in EXPERIMENTS.iter().filter(chosen) {
        match experiment.needs_data.map_or(Ok(()), |check| check(setup)) {
            Ok(()) => plan.push((experiment, (experiment.cells)(setup)?)),
            Err(error) if args.ids.is_empty() => {
                say(format!("note: skipped {}: {error:#}", experiment.id));
            }
            Err(error) => return Err(error),
        }
    }
    let cells = || plan.iter().flat_map(|(_, cells)| cells);
    if let Some(only) = args.only.iter().find(|only| !cells().any(|cell| cell.is_named(only))) {
        return Err(usage(names::unknown(
            "cell of this tier",
            only,
            cells().flat_map(Cell::names),
        )));
    }
    Ok(plan)
}

fn rows_of(finished: &[Finished]) -> Vec<Row> {
    finished.iter().flat_map(|cell| cell.rows_among(finished)).collect()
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
        report.plots(&(experiment.plots)(finished));
        finished.iter().for_each(|cell| report.plots(&cell.plots));
        for row in &rows {
            lines.push(serde_json::to_string(row)?);
        }
    }
    write_atomically(&folder.join(RESULTS), format!("[\n{}\n]\n", lines.join(",\n")).as_bytes())?;
    Ok(write_atomically(&folder.join(REPORT), report.html("priorwise results").as_bytes())?)
}
