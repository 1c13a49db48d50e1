//! `priorwise rollout`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use priorwise_core::Key;
use priorwise_ops::DeviceName;
use priorwise_run::progress;
use serde::Serialize;
use serde_json::Value;

use super::{Common, settings};
use crate::{Scores, Trained};

pub(super) const TRIALS: u32 = 1000;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  priorwise rollout run --trials 20000
  priorwise rollout run --set pulls=200 --set greedy=true")]
pub struct Args {
    /// The folder of a run
    run: PathBuf,
    /// How many fresh tasks to play
    #[arg(long, default_value_t = TRIALS, value_parser = clap::value_parser!(u32).range(2..=100_000_000))]
    trials: u32,
    /// A setting of the environment, or of how the agent acts; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = settings::assignment)]
    set: Vec<(String, Value)>,
}

pub fn run(args: &Args, common: &Common) -> anyhow::Result<()> {
    let mut trained = Trained::load(&args.run)?;
    let (done, total) =
        (trained.iteration(), trained.recipe().trainer(DeviceName::Cpu)?.iterations());
    if done < total {
        progress::say(format!("note: this run has done only {done} of its {total} iterations"));
    }
    for (name, value) in &args.set {
        trained.set(name, value.clone())?;
    }
    print_scores(&trained, args.trials, common.seed(), common.device)
}

#[derive(Serialize)]
struct Line<'a> {
    env: &'a str,
    algo: &'a str,
    iteration: usize,
    #[serde(flatten)]
    scores: Scores,
}

/// Prints one JSON line. Training never meets these tasks, whatever its seed.
pub(super) fn print_scores(
    trained: &Trained,
    trials: u32,
    seed: u64,
    device: DeviceName,
) -> anyhow::Result<()> {
    let scores = trained.score(trials as usize, Key::new(seed).child("rollout"), device)?;
    let line = Line {
        env: &trained.recipe().env,
        algo: &trained.recipe().algo,
        iteration: trained.iteration(),
        scores,
    };
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&line)?)?)
}
