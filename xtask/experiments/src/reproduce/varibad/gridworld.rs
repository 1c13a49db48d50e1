//! The gridworld of Zintgraf et al. 2020 (VariBAD, section 5.1), where the optimum is known.

use priorwise::{Agent, Key, Recipe, Summary};
use priorwise_classic::{Gridworld, GridworldSettings};
use priorwise_core::{Trace, family::task_of, trace::record};
use priorwise_rl::bayes_adaptive::{Planner, PosteriorSampling, Redraw};
use priorwise_run::report::Table;
use serde_json::json;

use super::{
    Figures, keep_rewards, learner, overviews, pictures,
    reading::{FOUND, Lessons, SEARCHING},
    recipes, return_table, returns, table, told, untaught,
};
use crate::reproduce::{
    Experiment, Row, Setup, Tier,
    cell::{Cell, Measured},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "varibad-gridworld",
    question: "Does VariBAD look for a hidden goal as well as the Bayes-optimal agent?",
    headline: false,
    needs_data: None,
    cells,
    tables,
    plots: |finished| overviews(finished, SETTING, "Gridworld"),
};

const SETTING: &str = "default";

#[derive(Clone)]
struct Tasks {
    world: Gridworld,
    key: Key,
    /// How often an agent that acts by chance meets each goal.
    rounds: usize,
    /// The trials to fit a probe on. It is scored on as many others.
    lessons: usize,
}

impl Tasks {
    fn keys(&self, rounds: usize) -> Vec<Key> {
        let rounds = self.key.child("evaluation").indices(0..rounds);
        rounds.into_iter().flat_map(|key| self.world.key_of_each_goal(key)).collect()
    }

    fn lessons(&self) -> anyhow::Result<Lessons> {
        Lessons::new(&self.world, self.lessons, self.key.child("probe"))
    }

    fn classical(&self, method: &str) -> anyhow::Result<Measured> {
        let (world, prior) = (&self.world, self.world.finite_prior()?);
        let traces = match method {
            "known-goal" => told(world, &self.keys(1), |key| world.knowing(task_of(world, key)))?,
            "bayes-optimal" => record(world, &Planner::new(&prior)?, &self.keys(1))?,
            _ => {
                let eager = method == "posterior-resampling";
                let redraw = if eager { Redraw::WhenRefuted } else { Redraw::EachEpisode };
                let agent = PosteriorSampling::new(&prior, redraw)?;
                let traces = record(world, &agent, &self.keys(self.rounds))?;
                return Ok(untaught(SETTING, &traces, returns(&traces)));
            }
        };
        Ok(untaught(SETTING, &traces, exact_returns(&traces)))
    }

    fn trained(&self, recipes: &[Recipe], bench: &Bench) -> anyhow::Result<Measured> {
        let lessons = self.lessons()?;
        learner(SETTING, recipes, bench, |agent: &dyn Agent, shown| {
            let traces = record(&self.world, agent, &self.keys(1))?;
            if let Some(measured) = shown {
                keep_rewards(measured, &traces);
                if recipes[0].algo == "varibad" {
                    measured.plots.extend(pictures::goal_beliefs(&self.world, agent, &traces)?);
                }
            }
            Ok([exact_returns(&traces), lessons.read(agent)?].concat())
        })
    }

    fn untrained(&self, recipes: &[Recipe], bench: &Bench) -> anyhow::Result<Measured> {
        let lessons = self.lessons()?;
        let mut measured = learner(SETTING, recipes, bench, |agent, _| lessons.read(agent))?;
        measured.curves.clear();
        Ok(measured)
    }
}

/// A deterministic agent that has met each goal once leaves no doubt about its mean.
fn exact_returns(traces: &[Trace]) -> Figures {
    let exact = |(metric, score)| (metric, Summary { ci95: 0.0, ..score });
    returns(traces).into_iter().map(exact).collect()
}

fn cells(setup: &Setup) -> anyhow::Result<Vec<Cell>> {
    let whole = GridworldSettings { numbered: true, ..<_>::default() };
    let (settings, rounds, lessons) = match setup.tier {
        Tier::Smoke => (GridworldSettings { side: 3, horizon: 3, episodes: 2, ..whole }, 2, 24),
        Tier::Quick => (whole, 200, 500),
        Tier::Full => (whole, 1_000, 500),
    };
    let key = Key::new(setup.seed).child("gridworld");
    let tasks = Tasks { world: Gridworld::new(settings)?, key, rounds, lessons };
    let mut cells = Vec::new();
    for (method, control) in [("varibad", "varibad-untrained"), ("rl2", "rl2-untrained")] {
        let mut recipes = recipes(setup, ["gridworld", method], json!(settings))?;
        let (shared, own) = (tasks.clone(), recipes.clone());
        let measure = move |bench: &Bench| shared.trained(&own, bench);
        cells.push(Cell::new(method, [SETTING], json!([recipes, lessons]), measure));
        if setup.tier == Tier::Smoke && method == "varibad" {
            continue;
        }
        for recipe in &mut recipes {
            recipe.set("steps", 1)?.set("learning_rate", 0)?;
            if method == "varibad" {
                recipe.set("belief_share", 0)?;
            }
        }
        let (tasks, definition) = (tasks.clone(), json!([recipes, lessons]));
        let measure = move |bench: &Bench| tasks.untrained(&recipes, bench);
        cells.push(Cell::new(control, [SETTING], definition, measure));
    }
    for method in ["posterior-sampling", "posterior-resampling", "bayes-optimal", "known-goal"] {
        let tasks = tasks.clone();
        let measure = move |_: &Bench| tasks.classical(method);
        cells.push(Cell::new(method, [SETTING], json!([settings, rounds]), measure));
    }
    Ok(cells)
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let phases = [("while searching", SEARCHING), ("once found", FOUND)];
    let phases = phases.map(|(title, metric)| (title.into(), metric.into()));
    vec![
        (
            "Mean return over the goals, with its 95% interval: over training seeds for the learners, \
             and over trials for the samplers. The other figures are exact.",
            return_table(rows, SETTING, 2),
        ),
        (
            "The share of the exact posterior's variance that a linear map reads from each network's \
             memory (R²), on trials that the map was not fitted to.",
            table(rows, SETTING, &phases, 2),
        ),
    ]
}
