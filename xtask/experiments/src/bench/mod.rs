//! `cargo xtask bench`: times the training step that users run.

mod frames;
mod varibad;
mod workloads;

use std::{
    io::{self, Write},
    time::Instant,
};

use priorwise::{
    cli::{Common, usage},
    registry::Settings,
};
use priorwise_core::{names, settings::within};
use priorwise_ops::matrix_product_peak;
use priorwise_run::report::Table;
use serde_json::json;
use workloads::{Sizes, WORKLOADS, Workload};

#[derive(clap::Args)]
pub struct Args {
    /// What to time; without it, every workload at its standard sizes
    workload: Option<String>,
    /// Sizes, such as hidden=256
    #[arg(value_name = "SIZE=VALUE")]
    sizes: Vec<String>,
}

pub fn run(args: &Args, common: &Common) -> anyhow::Result<()> {
    let mut out = io::stdout();
    if let Some(name) = &args.workload {
        let unknown = || {
            usage(names::unknown("workload", name, WORKLOADS.iter().map(|workload| workload.name)))
        };
        let workload =
            WORKLOADS.iter().find(|workload| workload.name == name).ok_or_else(unknown)?;
        let line = measure(workload, args.sizes.iter().map(String::as_str), common)?;
        return Ok(writeln!(out, "{}", serde_json::to_string(&line)?)?);
    }
    let columns = ["ms", "gflops", "share_of_peak"];
    let mut table = Table {
        header: ["workload"].into_iter().chain(columns).map(String::from).collect(),
        rows: Vec::new(),
    };
    for workload in WORKLOADS {
        for sizes in workload.standard {
            let line = measure(workload, sizes.split_whitespace(), common)?;
            let figures =
                columns.map(|column| format!("{:.3}", line[column].as_f64().unwrap_or(f64::NAN)));
            table
                .rows
                .push([format!("{} {sizes}", workload.name)].into_iter().chain(figures).collect());
        }
    }
    Ok(write!(out, "{}", table.markdown())?)
}

/// The median time of at least five iterations and two seconds, after one to warm up.
fn measure<'a>(
    workload: &Workload,
    changes: impl Iterator<Item = &'a str>,
    common: &Common,
) -> anyhow::Result<Settings> {
    let sizes = sizes(workload, changes)?;
    let (mut trainer, operations) = (workload.prepare)(&sizes, common)?;
    let first = trainer.step(0)?[0].1;
    let (mut seconds, mut last, begun) = (Vec::new(), first, Instant::now());
    while seconds.len() < 5 || begun.elapsed().as_secs() < 2 {
        let start = Instant::now();
        // A step ends by reading its figures back, so a GPU has finished too.
        last = trainer.step(1 + seconds.len())?[0].1;
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    let median = seconds[seconds.len() / 2].midpoint(seconds[(seconds.len() - 1) / 2]);
    let gflops = operations / median / 1e9;

    let figures = [
        ("ms", 1e3 * median),
        ("first", first),
        ("last", last),
        ("gflops", gflops),
        ("share_of_peak", gflops / matrix_product_peak()),
    ];
    let mut line = Settings::from_iter([("workload".to_owned(), json!(workload.name))]);
    line.extend(sizes.iter().map(|&(name, value)| (name.to_owned(), json!(value))));
    line.extend(figures.map(|(name, value)| (name.to_owned(), json!(value))));
    Ok(line)
}

fn sizes<'a>(workload: &Workload, changes: impl Iterator<Item = &'a str>) -> anyhow::Result<Sizes> {
    let mut sizes = workload.defaults.to_vec();
    for change in changes {
        let parsed =
            change.split_once('=').and_then(|(name, value)| Some((name, value.parse().ok()?)));
        let (name, value) = parsed
            .ok_or_else(|| usage(format!("write `{change}` as SIZE=VALUE, with a whole number")))?;
        let unknown =
            || usage(names::unknown("size", name, workload.defaults.iter().map(|size| size.0)));
        sizes.iter_mut().find(|size| size.0 == name).ok_or_else(unknown)?.1 = value;
    }
    for &(name, value) in &sizes {
        within(name, value, 1..=100_000).map_err(|cause| usage(cause.to_string()))?;
    }
    Ok(sizes)
}
