//! The experiments on VariBAD (Zintgraf et al. 2020), and what they have in common.

pub mod gridworld;
mod pictures;
mod reading;
pub mod semicircle;

use priorwise::{Agent, Key, Recipe, Summary};
use priorwise_core::{Environment, Trace, trace::record};
use priorwise_run::report::{Chart, Plot, Table};
use serde_json::{Value, json};

use super::{
    Row, Setup, Tier,
    cell::{Finished, Measured},
    workplace::Bench,
};

/// Scores by metric.
type Figures = Vec<(String, Summary)>;

/// A recipe for each training seed, with the pair's tuned defaults and the family's `settings`.
/// The smoke tier takes one small step with small networks.
fn recipes(setup: &Setup, [env, algo]: [&str; 2], settings: Value) -> anyhow::Result<Vec<Recipe>> {
    let mut recipe = Recipe::new(env, algo, setup.seed)?;
    recipe.set_all(settings)?;
    if setup.tier == Tier::Smoke {
        recipe.set("steps", 1)?.set("trials", 2)?.set("minibatches", 1)?.set("epochs", 1)?;
        recipe.set("hidden", 4)?;
        if algo == "varibad" {
            recipe.set("memory", 4)?.set("latent", 2)?.set("belief_updates", 1)?;
        }
    }
    let with_seed = |later| {
        let mut recipe = recipe.clone();
        recipe.seed = setup.seed.wrapping_add(later);
        recipe
    };
    Ok((0..if setup.tier == Tier::Full { 5 } else { 1 }).map(with_seed).collect())
}

/// Trains each of `recipes` and scores its deterministic agent with `measure`. The plots that
/// `measure` adds, the curves and the settings are kept for the first seed.
fn learner(
    setting: &str,
    recipes: &[Recipe],
    bench: &Bench,
    measure: impl Fn(&dyn Agent, Option<&mut Measured>) -> anyhow::Result<Figures>,
) -> anyhow::Result<Measured> {
    let (mut measured, mut by_seed) = (Measured::default(), Vec::new());
    for recipe in recipes {
        let (mut trained, curve) = bench.train_agent(recipe)?;
        let agent = trained.set("greedy", true)?.agent(bench.device_name)?;
        let first = by_seed.is_empty();
        if first {
            measured.curve("return", curve).chosen = json!(trained.recipe().settings());
        }
        by_seed.push((recipe.seed, measure(agent.as_ref(), first.then_some(&mut measured))?));
    }
    for (at, (metric, _)) in by_seed[0].1.iter().enumerate() {
        let scores: Vec<_> = by_seed.iter().map(|(seed, figures)| (*seed, figures[at].1)).collect();
        measured.score_seeds(setting, metric, &scores);
    }
    Ok(measured)
}

/// One trial for each of `keys`, by an agent that is made for that trial's task.
fn told<A: Agent>(
    environment: &dyn Environment,
    keys: &[Key],
    agent: impl Fn(Key) -> A,
) -> anyhow::Result<Vec<Trace>> {
    let play = |&key| Ok(record(environment, &agent(key), &[key])?.remove(0));
    keys.iter().map(play).collect()
}

fn episode_metric(episode: usize) -> String {
    format!("return_episode_{episode}")
}

/// The return of a trial, and of each episode.
fn returns(traces: &[Trace]) -> Figures {
    let by_trial: Vec<_> = traces.iter().map(Trace::episode_returns).collect();
    let summary = |part: &dyn Fn(&Vec<f64>) -> f64| {
        Summary::of(&by_trial.iter().map(part).collect::<Vec<_>>())
    };
    let episodes =
        (0..by_trial[0].len()).map(|at| (episode_metric(at + 1), summary(&|all| all[at])));
    [("return".into(), summary(&|all| all.iter().sum()))].into_iter().chain(episodes).collect()
}

/// Keeps the mean reward of each step, for [`overviews`].
fn keep_rewards(measured: &mut Measured, traces: &[Trace]) {
    let point = |step: usize| {
        let rewards: Vec<_> = traces.iter().map(|trace| f64::from(trace.rewards[step])).collect();
        ((step + 1) as f64, Summary::of(&rewards).mean)
    };
    measured.curve("reward", (0..traces[0].len()).map(point));
}

/// The result of an agent that needs no training.
fn untaught(setting: &str, traces: &[Trace], figures: Figures) -> Measured {
    let mut measured = Measured::new(json!({}));
    keep_rewards(&mut measured, traces);
    for (metric, score) in figures {
        measured.score(setting, &metric, score);
    }
    measured
}

/// A line for each method that has the first of `columns`, which are titles and metrics. The last
/// column repeats the first for each training seed.
fn table(rows: &[Row], setting: &str, columns: &[(String, String)], decimals: usize) -> Table {
    let rows = || rows.iter().filter(|row| row.setting == setting);
    let line = |first: &Row| {
        let entry = |(_, metric): &(String, String)| match rows()
            .find(|row| row.method == first.method && row.metric == *metric)
        {
            Some(Row { score: Summary { mean, ci95, .. }, .. }) if *ci95 > 1e-6 => {
                format!("{mean:.decimals$} ± {ci95:.decimals$}")
            }
            Some(row) => format!("{:.decimals$}", row.score.mean),
            None => "–".into(),
        };
        let seeds = Some(first.each_seed(decimals)).filter(|seeds| !seeds.is_empty());
        let line = [first.method.clone()].into_iter().chain(columns.iter().map(entry));
        line.chain([seeds.unwrap_or("–".into())]).collect()
    };
    let titles = columns.iter().map(|(title, _)| title.clone());
    let by_seed = format!("{}, by seed", columns[0].0);
    Table {
        header: ["method".into()].into_iter().chain(titles).chain([by_seed]).collect(),
        rows: rows().filter(|row| row.metric == columns[0].1).map(line).collect(),
    }
}

/// The [`table`] of a trial's return and each episode's.
fn return_table(rows: &[Row], setting: &str, decimals: usize) -> Table {
    let scored =
        |metric: &str| rows.iter().any(|row| row.setting == setting && row.metric == metric);
    let episodes = (1..).map(|at| (format!("episode {at}"), episode_metric(at)));
    let episodes = episodes.take_while(|(_, metric)| scored(metric));
    let columns: Vec<_> = [("trial".into(), "return".into())].into_iter().chain(episodes).collect();
    table(rows, setting, &columns, decimals)
}

/// The methods of one setting side by side: through a trial, and through training.
fn overviews(finished: &[Finished], setting: &str, title: &str) -> Vec<Plot> {
    let chart = |curve: &str, x: &str, y: &str| {
        let cells =
            finished.iter().filter(|cell| cell.rows.iter().any(|row| row.setting == setting));
        let lines = cells.filter_map(|cell| Some((&cell.method, cell.curves.get(curve)?.clone())));
        lines.fold(Chart::new(title, x, y), |chart, (name, line)| chart.line(name, line)).into()
    };
    vec![
        chart("reward", "step of the trial", "mean reward"),
        chart("return", "share of training", "return while training"),
    ]
}
