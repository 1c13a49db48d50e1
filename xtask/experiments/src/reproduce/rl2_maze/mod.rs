//! Visual navigation from Duan et al. 2016 (RL², section 3.3).

mod tables;

use priorwise::{
    Agent, Key, Recipe, Summary, Trained,
    plot::{TopView, frames},
};
use priorwise_classic::maze::{Errand, Layouts, VisualMaze, VisualMazeSettings};
use priorwise_core::{End, Environment, family::task_of, trace::record};
use priorwise_rl::testing::{Episode, episodes};
use priorwise_run::report::{Chart, Plot};
use serde::Serialize;
use serde_json::json;

use super::{
    Experiment, Setup, Tier,
    cell::{Cell, Finished, Measured},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "rl2-maze",
    question: "Does RL² learn from pixels to search a new maze, and then to go straight to the goal?",
    headline: false,
    needs_data: None,
    cells,
    tables: tables::tables,
    plots,
};

/// Small mazes with held-out layouts, large ones, and new tasks in the layouts of training.
const SETTINGS: [&str; 3] = ["default", "large", "known-layouts"];

const EPISODES: usize = 5;

const METHODS: [&str; 3] = ["rl2", "ppo", "random"];

/// The tasks of one setting. Every method meets the same ones.
#[derive(Clone, Copy, Serialize)]
struct Tasks {
    setting: &'static str,
    maze: VisualMazeSettings,
    count: usize,
    seed: u64,
}

impl Tasks {
    fn keys(&self) -> Vec<Key> {
        Key::new(self.seed).child("evaluation").child(self.setting).indices(0..self.count)
    }

    /// The agent of `trained`, which is told the limits of these trials.
    fn agent(&self, trained: &Trained, bench: &Bench) -> anyhow::Result<Box<dyn Agent>> {
        let mut trained = trained.clone();
        trained.set("episodes", self.maze.episodes)?.set("horizon", self.maze.horizon)?;
        Ok(trained.agent(bench.device_name)?)
    }

    /// Each metric by name. `steps_N` is over the successes alone, as published.
    fn scores(&self, agent: &dyn Agent) -> anyhow::Result<Vec<(String, Summary)>> {
        let trials = episodes(&VisualMaze::new(self.maze)?, agent, &self.keys())?;
        let mean = |value: &dyn Fn(&[Episode]) -> Option<f64>| {
            Summary::of(&trials.iter().filter_map(|trial| value(trial)).collect::<Vec<_>>())
        };
        let percent = |yes: bool| Some(100.0 * f64::from(yes));
        let found = |episode: Episode| episode.end == End::Terminal;
        let improved = |trial: &[Episode]| found(trial[1]) && trial[1].steps <= trial[0].steps;
        let mut scores = vec![
            ("return".into(), mean(&|trial| Some(trial.iter().map(|one| one.reward).sum()))),
            ("improved".into(), mean(&|trial| percent(improved(trial)))),
            ("all_steps_2".into(), mean(&|trial| Some(trial[1].steps as f64))),
        ];
        for at in 0..self.maze.episodes {
            let steps = mean(&|trial| found(trial[at]).then_some(trial[at].steps as f64));
            scores.push((format!("steps_{}", at + 1), steps));
            scores.push((format!("success_{}", at + 1), mean(&|trial| percent(found(trial[at])))));
        }
        Ok(scores)
    }

    /// The paths and the views of the first trials.
    fn pictures(&self, agent: &dyn Agent) -> anyhow::Result<Vec<Plot>> {
        let (maze, keys) = (VisualMaze::new(self.maze)?, self.keys());
        let traces = record(&maze, agent, &keys[..3])?;
        let from_above =
            |(trace, &key)| TopView::visual_maze(&maze, &task_of(&maze, key)).paths(trace).into();
        let views = frames(&maze.spec(), &traces[0]).map(Plot::from);
        Ok(traces.iter().zip(&keys).map(from_above).chain(views).collect())
    }

    fn measure_shortest(&self, measured: &mut Measured) -> anyhow::Result<()> {
        let maze = VisualMaze::new(self.maze)?;
        let errands: Vec<Errand> = self.keys().into_iter().map(|key| task_of(&maze, key)).collect();
        let ways = [VisualMaze::corridor_steps, VisualMaze::fewest_steps];
        for (metric, steps) in ["corridor_steps", "fewest_steps"].into_iter().zip(ways) {
            let steps: Vec<f64> =
                errands.iter().map(|errand| steps(&maze, errand) as f64).collect();
            measured.score(self.setting, metric, Summary::of(&steps));
        }
        Ok(())
    }
}

fn tasks(tier: Tier, seed: u64) -> Vec<Tasks> {
    let small = VisualMazeSettings { episodes: EPISODES, layout_seed: seed, ..<_>::default() };
    let held_out = VisualMazeSettings { layouts: Layouts::HeldOut, ..small };
    let large = VisualMazeSettings { rooms: 5, horizon: 1000, ..small };
    let known = VisualMazeSettings { layouts: Layouts::Training, ..small };
    let (mazes, count) = match tier {
        Tier::Smoke => {
            (vec![VisualMazeSettings { moves: 1, horizon: 3, episodes: 2, ..held_out }], 8)
        }
        Tier::Quick => (vec![held_out], 500),
        Tier::Full => (vec![held_out, large, known], 1000),
    };
    let tasks = |(setting, maze)| Tasks { setting, maze, count, seed };
    SETTINGS.into_iter().zip(mazes).map(tasks).collect()
}

/// One for each training seed. What they leave at the command's defaults was tuned on other seeds.
fn recipes(method: &str, tier: Tier, seed: u64) -> anyhow::Result<Vec<Recipe>> {
    let (seeds, changes) = match (method, tier) {
        ("random", _) => (1, json!({})),
        (_, Tier::Smoke) => (1, json!({"horizon": 3, "steps": 1, "trials": 2, "minibatches": 1})),
        ("rl2", Tier::Full) => (5, json!({"steps": 70e6, "entropy_weight": 0.06})),
        ("rl2", _) | (_, Tier::Full) => (1, json!({})),
        _ => (0, json!({})),
    };
    let recipe = |offset| {
        let mut recipe = Recipe::new("visual-maze", method, seed.wrapping_add(offset))?;
        recipe.set("layouts", "training")?.set("layout_seed", seed)?.set_all(changes.clone())?;
        Ok(recipe)
    };
    (0..seeds).map(recipe).collect()
}

fn measure(recipes: &[Recipe], all_tasks: &[Tasks], bench: &Bench) -> anyhow::Result<Measured> {
    let mut measured = Measured::new(json!(recipes[0].settings()));
    let mut agents = Vec::new();
    for recipe in recipes {
        let (trained, curve) = bench.train_agent(recipe)?;
        measured.curve(&format!("{}, seed {}", recipe.algo, recipe.seed), curve);
        agents.push(trained);
    }
    for tasks in all_tasks {
        let score = |trained| tasks.scores(&*tasks.agent(trained, bench)?);
        let by_agent = agents.iter().map(score).collect::<anyhow::Result<Vec<_>>>()?;
        for (at, (metric, _)) in by_agent[0].iter().enumerate() {
            let seeds = recipes.iter().map(|recipe| recipe.seed);
            let scores: Vec<_> = seeds.zip(by_agent.iter().map(|scores| scores[at].1)).collect();
            // Too few successes have no mean length.
            if scores.iter().all(|(_, score)| score.n > 1) {
                measured.score_seeds(tasks.setting, metric, &scores);
            }
        }
        if recipes[0].algo == "rl2" && tasks.setting != "known-layouts" {
            measured.plots.extend(tasks.pictures(&*tasks.agent(&agents[0], bench)?)?);
        }
    }
    Ok(measured)
}

fn cells(&Setup { tier, seed, .. }: &Setup) -> anyhow::Result<Vec<Cell>> {
    let all_tasks = tasks(tier, seed);
    let settings: Vec<_> = all_tasks.iter().map(|tasks| tasks.setting).collect();
    let mut cells = Vec::new();
    for method in METHODS {
        let (recipes, all_tasks) = (recipes(method, tier, seed)?, all_tasks.clone());
        if !recipes.is_empty() {
            let definition = json!([recipes, all_tasks]);
            let measure = move |bench: &Bench| measure(&recipes, &all_tasks, bench);
            cells.push(Cell::new(method, settings.clone(), definition, measure));
        }
    }
    cells.push(Cell::new("shortest-path", settings, json!(all_tasks), move |_| {
        let mut measured = Measured::default();
        all_tasks.iter().try_for_each(|tasks| tasks.measure_shortest(&mut measured))?;
        Ok(measured)
    }));
    Ok(cells)
}

fn plots(finished: &[Finished]) -> Vec<Plot> {
    let chart =
        Chart::new("Two episodes in a small maze", "share of training", "return while training");
    let curves =
        finished.iter().flat_map(|cell| &cell.curves).filter(|(_, curve)| !curve.is_empty());
    vec![curves.fold(chart, |chart, (name, curve)| chart.line(name, curve.clone())).into()]
}
