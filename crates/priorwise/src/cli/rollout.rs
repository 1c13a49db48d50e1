//! `priorwise rollout`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use priorwise_core::{Key, evaluate, evaluation::evaluate_episodes, splits::Split};
use priorwise_ops::DeviceName;
use priorwise_run::progress;
use serde::Serialize;
use serde_json::Value;

use super::{
    Common,
    page::{self, Page},
    settings,
};
use crate::{Error, Scores, Trained, registry};

pub(super) const TRIALS: u32 = 1000;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  priorwise rollout run --trials 20000
  priorwise rollout run --set pulls=200 --set greedy=true
  priorwise rollout run --split validation --plot trials.html")]
pub struct Args {
    /// The folder of a run
    run: PathBuf,
    /// How many trials to play
    #[arg(long, default_value_t = TRIALS, value_parser = clap::value_parser!(u32).range(2..=100_000_000))]
    trials: u32,
    /// A setting of the environment, or of how the agent acts; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = settings::assignment)]
    set: Vec<(String, Value)>,
    /// The tasks to play: training, validation or test [default: held-out tasks, or fresh ones]
    #[arg(long)]
    split: Option<Split>,
    /// Draw trajectories and beliefs on a self-contained HTML page [default: RUN/rollout.html]
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    plot: Option<Option<PathBuf>>,
    /// Let --plot replace a file that it did not draw
    #[arg(long, requires = "plot")]
    force: bool,
}

pub fn run(args: &Args, common: &Common) -> anyhow::Result<()> {
    let mut trained = Trained::load(&args.run)?;
    if registry::algorithm(&trained.recipe().algo)?.learns() {
        let (done, total) =
            (trained.iteration(), trained.recipe().trainer(DeviceName::Cpu)?.iterations());
        if done < total {
            progress::say(format!("note: this run has done only {done} of its {total} iterations"));
        }
    }
    for (name, value) in &args.set {
        trained.set(name, value.clone())?;
    }
    if let Some(split) = args.split {
        trained.choose(split);
    }
    let plot = args.plot.clone().map(|path| path.unwrap_or_else(|| args.run.join("rollout.html")));
    plot.iter().try_for_each(|path| page::check(path, args.force))?;
    print_scores(&trained, args.trials, common.seed(), common.device, plot.as_deref())
}

#[derive(Serialize)]
struct Line<'a> {
    env: &'a str,
    algo: &'a str,
    iteration: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    split: Option<Split>,
    #[serde(flatten)]
    scores: Scores,
    #[serde(skip_serializing_if = "Option::is_none")]
    return_by_episode: Option<Vec<f32>>,
}

/// Prints one JSON line, and draws the page `plot`. Training never plays these trials, whatever
/// its seed.
pub(super) fn print_scores(
    trained: &Trained,
    trials: u32,
    seed: u64,
    device: DeviceName,
    plot: Option<&Path>,
) -> anyhow::Result<()> {
    let (agent, (split, tasks)) = (trained.agent(device)?, trained.tasks()?);
    let (agent, environment, oracle) = (&*agent, &*tasks.environment, tasks.oracle.as_deref());
    let (trials, key) = (trials as usize, Key::new(seed).child("rollout"));
    // Where an episode is one step, as in a bandit, their list would swamp the line.
    let lists_episodes = environment.spec().horizon > 1;
    let scored = match lists_episodes || plot.is_some() {
        true => evaluate_episodes(environment, oracle, agent, trials, key),
        false => evaluate(environment, oracle, agent, trials, key).map(|all| (all, Vec::new())),
    };
    let (scores, episodes) = scored.map_err(Error::from)?;
    let (env, algo) = (&trained.recipe().env, &trained.recipe().algo);
    if let Some(path) = plot {
        let tasks_of = split.map_or(String::new(), |split| format!(", {split} tasks"));
        let title = format!("{algo} on {env}{tasks_of}");
        Page { title, tasks: &tasks, agent, key, scores, episodes: &episodes }.write(path)?;
        progress::say(format!("drew {}", path.display()));
    }
    let means = || episodes.iter().map(|episode| episode.mean as f32).collect();
    let return_by_episode = lists_episodes.then(means);
    let line = Line { env, algo, iteration: trained.iteration(), split, scores, return_by_episode };
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&line)?)?)
}
