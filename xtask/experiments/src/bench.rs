//! `cargo xtask bench`: times the training step that users run.

use std::{
    io::{self, Write},
    time::Instant,
};

use priorwise::{
    Recipe,
    cli::{Common, usage},
    registry::Settings,
};
use priorwise_core::names;
use priorwise_ops::matrix_product_peak;
use priorwise_run::report::Table;
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// What to time; without it, every workload at its standard sizes
    workload: Option<String>,
    /// Sizes, such as hidden=256
    #[arg(value_name = "SIZE=VALUE")]
    sizes: Vec<String>,
}

/// A size's name and its value.
type Sizes = Vec<(&'static str, usize)>;

struct Workload {
    name: &'static str,
    defaults: &'static [(&'static str, usize)],
    /// The changes to the defaults that the whole table shows.
    standard: &'static [&'static str],
    /// The recipe, and the floating-point operations of an iteration's dense matrix products.
    prepare: fn(&Sizes, u64) -> anyhow::Result<(Recipe, usize)>,
}

const WORKLOADS: &[Workload] = &[Workload {
    name: "rl2",
    defaults: &[
        ("arms", 5),
        ("pulls", 100),
        ("trials", 256),
        ("hidden", 128),
        ("epochs", 2),
        ("minibatches", 4),
    ],
    standard: &[
        "",
        "arms=10 pulls=10 trials=512 hidden=64",
        "arms=50 pulls=500 trials=64 hidden=256",
    ],
    prepare: rl2,
}];

/// Rollouts and then PPO. The input is the last arm, its reward and the clock; the head is linear.
fn rl2(sizes: &Sizes, seed: u64) -> anyhow::Result<(Recipe, usize)> {
    let mut recipe = Recipe::new("bandit", "rl2", seed)?;
    recipe
        .set("head", 0)?
        .set("reward_by_action", false)?
        .set("repeat", false)?
        .set("steps", 1e15)?;
    recipe.set("learning_rate", 2e-3)?.set("entropy_weight", 0.01)?.set("value_lambda", 0.3)?;
    for &(name, value) in sizes {
        recipe.set(name, value)?;
    }
    // The products with the nearly one-hot input are not counted, nor those with the zero state.
    let [arms, pulls, trials, hidden, epochs] = [0, 1, 2, 3, 4].map(|at| sizes[at].1 as f64);
    let one_pass = 2.0 * trials * hidden * ((pulls - 1.0) * 3.0 * hidden + pulls * (arms + 1.0));
    Ok((recipe, (one_pass * (1.0 + 3.0 * epochs)) as usize))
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
                columns.map(|column| format!("{:.2}", line[column].as_f64().unwrap_or(f64::NAN)));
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
    let (recipe, operations) = (workload.prepare)(&sizes, common.seed())?;
    let mut trainer = recipe.trainer(common.device)?;
    let first = trainer.step(0)?[0].1;
    let (mut seconds, mut last) = (Vec::new(), first);
    while seconds.len() < 5 || seconds.iter().sum::<f64>() < 2.0 {
        let start = Instant::now();
        // A step ends by reading its figures back, so a GPU has finished too.
        last = trainer.step(1 + seconds.len())?[0].1;
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    let median = seconds[seconds.len() / 2].midpoint(seconds[(seconds.len() - 1) / 2]);
    let gflops = operations as f64 / median / 1e9;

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
    Ok(sizes)
}
