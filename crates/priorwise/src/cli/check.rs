//! `priorwise check`.

use std::io::{self, Write};

use priorwise_core::{
    Key,
    conformance::{Check, Passed},
    splits::Split,
};
use priorwise_run::progress;
use serde::Serialize;
use serde_json::Value;

use super::{Common, settings};
use crate::Recipe;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  priorwise check --env gridworld --set side=7
For an environment of your own, call `priorwise_core::conformance::check` in a test.")]
pub struct Args {
    /// The task family; `priorwise list` shows them
    #[arg(long, value_name = "ID")]
    env: String,
    /// A setting of the environment; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = settings::assignment)]
    set: Vec<(String, Value)>,
    /// How many trials to play together
    #[arg(long, default_value_t = Check::default().trials as u16, value_parser = clap::value_parser!(u16).range(2..=1024))]
    trials: u16,
}

#[derive(Serialize)]
struct Line<'a> {
    env: &'a str,
    passed: Passed,
}

pub fn run(args: &Args, common: &Common) -> anyhow::Result<()> {
    let mut recipe = Recipe::new(&args.env, "random", common.seed())?;
    for (name, value) in &args.set {
        recipe.set(name, value.clone())?;
    }
    let check =
        Check { trials: args.trials.into(), key: Key::new(common.seed()), ..Check::default() };
    let passed = check.run(&*recipe.tasks(Split::Training)?.environment)?;
    if !passed.finished {
        progress::say(format!("note: only the first {} steps of a trial were played", check.steps));
    }
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&Line { env: &args.env, passed })?)?)
}
