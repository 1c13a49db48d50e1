//! `priorwise train`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow};
use priorwise_core::Trainer;
use priorwise_run::{Run, RunError};
use serde_json::Value;

use super::{Common, rollout, settings, usage};
use crate::{Recipe, Trained};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  priorwise train --env bandit --algo rl2 --out run
  priorwise train --env bandit --algo learned-index --set arms=50 --set pulls=500 --out wide
  priorwise train --env gridworld --algo varibad --set training_tasks=16 --set test_tasks=5 --out grid
  priorwise train --resume run")]
pub struct Args {
    /// The task family; `priorwise list` shows them
    #[arg(long, value_name = "ID", required_unless_present = "resume")]
    env: Option<String>,
    /// The algorithm
    #[arg(long, value_name = "NAME", required_unless_present = "resume")]
    algo: Option<String>,
    /// The folder for the checkpoint and the logs
    #[arg(long, value_name = "RUN", required_unless_present = "resume")]
    out: Option<PathBuf>,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One setting, which overrides the file; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = settings::assignment)]
    set: Vec<(String, Value)>,
    /// Replace a run that is already in the folder
    #[arg(long)]
    force: bool,
    /// Go on with the run in this folder, under its own settings and seed
    #[arg(long, value_name = "RUN", conflicts_with_all = ["env", "algo", "out", "config", "set", "force"])]
    resume: Option<PathBuf>,
    /// The most training time that a crash can lose
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    checkpoint_every: u64,
}

pub fn run(args: &Args, common: &Common) -> anyhow::Result<()> {
    let (folder, (mut run, mut trainer)) = match (&args.resume, &args.env, &args.algo, &args.out) {
        (Some(folder), ..) => (folder, resume(folder, common)?),
        (_, Some(env), Some(algo), Some(folder)) => {
            (folder, start(folder, Recipe::new(env, algo, common.seed())?, args, common)?)
        }
        _ => return Err(usage("give --env, --algo and --out, or --resume")),
    };
    run.checkpoint_interval = Duration::from_secs(args.checkpoint_every);
    let Recipe { env, algo, seed, .. } = run.checkpoint().settings.clone();
    run.train(trainer.as_mut(), &format!("{algo} on {env}"))?;
    rollout::print_scores(&Trained::load(folder)?, rollout::TRIALS, seed, common.device, None)
}

type Prepared = (Run<Recipe>, Box<dyn Trainer>);

fn start(
    folder: &Path,
    mut recipe: Recipe,
    args: &Args,
    common: &Common,
) -> anyhow::Result<Prepared> {
    if let Some(path) = &args.config {
        for (name, value) in settings::read(path)? {
            recipe.set(&name, value).with_context(|| path.display().to_string())?;
        }
    }
    for (name, value) in &args.set {
        recipe.set(name, value.clone())?;
    }
    let trainer = recipe.trainer(common.device).map_err(|error| match error.is_unsuitable() {
        true => usage(format!(
            "`{}` does not suit `{}`: {error}. `priorwise list` shows the pairs that suit",
            recipe.algo, recipe.env
        )),
        false => error.into(),
    })?;
    match Run::create(folder, recipe, trainer.as_ref(), args.force) {
        Err(error @ RunError::Exists(_)) => {
            let resume = format!("go on with `--resume {}`, or ", folder.display());
            let resume = if Trained::load(folder).is_ok() { &resume } else { "" };
            Err(anyhow!("{error}; {resume}replace it with `--force`"))
        }
        run => Ok((run?, trainer)),
    }
}

fn resume(folder: &Path, common: &Common) -> anyhow::Result<Prepared> {
    let run = Run::<Recipe>::open(folder)?;
    let recipe = &run.checkpoint().settings;
    if common.seed.is_some_and(|seed| seed != recipe.seed) {
        return Err(usage(format!("this run's seed is {}, and `--resume` keeps it", recipe.seed)));
    }
    let trainer = recipe.trainer(common.device)?;
    Ok((run, trainer))
}
