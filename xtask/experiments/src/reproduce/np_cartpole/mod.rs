//! Cart-pole swing-up with unknown masses, after Galashov et al. 2019.

mod methods;
mod task;

use std::{iter, rc::Rc};

use methods::{ModelFree, Pilco, Pretrained};
use priorwise::Summary;
use priorwise_core::family::task_of;
use priorwise_fewshot::evaluation::PerTask;
use priorwise_rl::control::Trajectory;
use priorwise_run::report::{Chart, Plot, Table};
use serde_json::{Value, json};
use task::{Protocol, Task};

use super::{
    Experiment, Row, Setup,
    cell::{Cell, Finished, Measured},
    few_shot::{self, DEFAULT},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "np-cartpole",
    question: "How soon does planning in a meta-learned model swing up a pole of unknown masses?",
    headline: false,
    needs_data: None,
    cells,
    tables,
    plots,
};

const RETURN: &str = "episode-return";
const SHARE: &str = "share-of-true-model";

/// The episodes of a trial that the tables show.
const EARLY: [usize; 4] = [1, 2, 3, 4];
/// The episodes at which model-free learning is scored, each by the batch that ends there.
const LATE: [usize; 6] = [64, 256, 1_024, 2_048, 4_096, 8_192];

fn setting(episode: usize) -> String {
    format!("episode={episode}")
}

/// Each task's return in `episode`, which counts from one.
fn returns(played: &[Trajectory], episode: usize) -> PerTask {
    PerTask(played.iter().map(|trial| trial.returns()[episode - 1]).collect())
}

impl Measured {
    /// Scores `ours`, and its share of the oracle's mean with the interval of their difference.
    fn episode(&mut self, episode: usize, ours: &PerTask, oracle: &PerTask) -> anyhow::Result<()> {
        let gap = ours.minus(oracle)?.summary();
        let whole = oracle.mean();
        let share = Summary { mean: ours.mean() / whole, ci95: gap.ci95 / whole, ..gap };
        self.score(&setting(episode), RETURN, ours.summary()).score(
            &setting(episode),
            SHARE,
            share,
        );
        Ok(())
    }
}

/// Scores the test trials as one method `played` them.
fn measure(task: &Task, played: &[Trajectory]) -> anyhow::Result<Measured> {
    let (mut measured, episodes) = (Measured::default(), task.protocol.family.episodes);
    let totals = PerTask(played.iter().map(|trial| trial.rewards.iter().sum()).collect());
    measured.score(DEFAULT, "return", totals.summary());
    for episode in 1..=episodes {
        measured.episode(episode, &returns(played, episode), &returns(task.oracle()?, episode))?;
    }

    let by_episode = (1..=episodes).map(|at| (at as f64, returns(played, at).mean()));
    let carts = task.test_keys().into_iter().map(|key| task_of(&task.family, key).cart);
    let mut by_cart: Vec<_> = carts.zip(returns(played, episodes.min(3)).0).collect();
    by_cart.sort_by(|a, b| a.0.total_cmp(&b.0));
    let tenths = by_cart.chunks(by_cart.len().div_ceil(10)).map(|tenth| {
        let (carts, returns): (Vec<_>, Vec<_>) = tenth.iter().copied().unzip();
        (PerTask(carts).mean(), PerTask(returns).mean())
    });
    measured.curve("early", by_episode.clone()).curve("all", by_episode).curve("carts", tenths);
    Ok(measured)
}

/// [`measure`], and a whole run of PPO on each test task.
fn model_free(method: &ModelFree, task: &Task, bench: &Bench) -> anyhow::Result<Measured> {
    let mut measured = measure(task, &method.play(task, bench)?)?;
    let runs = task.test_keys().into_iter().map(|key| method.learn(task, key, bench));
    let runs = runs.collect::<anyhow::Result<Vec<_>>>()?;
    let batch = |number: usize| PerTask(runs.iter().map(|run| run[number - 1]).collect());
    let (size, batches) = (method.ppo.trials, runs[0].len());
    let oracle = returns(task.oracle()?, task.protocol.family.episodes);
    for episode in LATE.into_iter().filter(|&episode| episode <= method.episodes) {
        measured.episode(episode, &batch(episode / size), &oracle)?;
    }
    let curve = (1..=batches).map(|number| ((number * size) as f64, batch(number).mean()));
    measured.curve("all", curve);
    Ok(measured)
}

/// A cell that reports the episodes of a trial, and those of `later`.
fn cell(
    name: &'static str,
    task: &Rc<Task>,
    (chosen, later): (Value, &[usize]),
    measure: impl Fn(&Task, &Bench) -> anyhow::Result<Measured> + 'static,
) -> Cell {
    let episodes = (1..=task.protocol.family.episodes).chain(later.iter().copied());
    let settings = iter::once(DEFAULT.into()).chain(episodes.map(setting));
    let (task, chosen) = (task.clone(), json!({ "protocol": task.protocol, "method": chosen }));
    Cell::new(name, settings, chosen.clone(), move |bench| {
        Ok(Measured { chosen: chosen.clone(), ..measure(&task, bench)? })
    })
}

fn cells(setup: &Setup) -> anyhow::Result<Vec<Cell>> {
    let (task, tier) = (Rc::new(Task::new(Protocol::new(setup))?), setup.tier);
    let pretrained = |name, method: Pretrained| {
        let play = method.clone();
        cell(name, &task, (json!(method), &[]), move |task, bench| {
            measure(task, &play.play(task, bench)?)
        })
    };
    let (pilco, ppo) = (Pilco::new(), ModelFree::new(tier, task.protocol.family.horizon));
    let late: Vec<_> = LATE.into_iter().filter(|&episode| episode <= ppo.episodes).collect();
    Ok(vec![
        cell("true-model", &task, (Value::Null, &[]), |task, _| measure(task, task.oracle()?)),
        pretrained("np", Pretrained::process(tier)),
        cell("pilco", &task, (json!(pilco), &[]), move |task, _| measure(task, &pilco.play(task)?)),
        pretrained("maml", Pretrained::maml(tier)),
        pretrained("multitask", Pretrained::multitask(tier)),
        cell("model-free", &task, (json!(ppo), &late), move |task, bench| {
            model_free(&ppo, task, bench)
        }),
    ])
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let table = |episodes: &[usize], metric| {
        let names = episodes.iter().map(|&at| (format!("episode {at}"), setting(at)));
        let names: Vec<_> = names.collect();
        let columns = names.iter().map(|(title, setting)| (&**title, &**setting, metric));
        few_shot::table(rows, &columns.collect::<Vec<_>>(), &[])
    };
    let tables = [
        ("Return of each episode on a new task, with its 95% interval.", table(&EARLY, RETURN)),
        ("The same as a share of `true-model`, with the paired interval.", table(&EARLY, SHARE)),
        ("That share as model-free learning goes on.", table(&LATE, SHARE)),
    ];
    tables.into_iter().filter(|(_, table)| !table.rows.is_empty()).collect()
}

fn plots(finished: &[Finished]) -> Vec<Plot> {
    let charts = [
        (Chart::new("The first episodes on a new task", "episode", "return"), "early"),
        (Chart::new("With all of model-free learning", "episode", "return").log_x(), "all"),
        (Chart::new("The third episode, by tenths of the tasks", "cart (kg)", "return"), "carts"),
    ];
    charts.map(|(chart, curve)| few_shot::compare(chart, finished, curve).into()).into()
}
