//! The table of random MDPs of Duan et al. 2016 (RL², table 2).

mod baselines;
mod learners;
mod report;

use baselines::Baseline;
use priorwise::{Agent, Key, Recipe, Summary};
use priorwise_classic::mdp::{Mdp, MdpSettings};
use priorwise_core::Environment;
use priorwise_fewshot::evaluation::PerTask;
use priorwise_rl::tabular::RuleAgent;
use serde_json::json;

use super::{
    Experiment, Setup, Tier,
    cell::{Cell, Measured},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "rl2-mdps",
    question: "Do learned agents explore random tabular MDPs as well as the best classical ones?",
    headline: false,
    needs_data: None,
    cells,
    tables: report::tables,
    plots: report::plots,
};

/// The classical agents of the published table, in its order.
const PUBLISHED_BASELINES: [&str; 7] =
    ["random", "psrl", "optimistic-psrl", "ucrl2", "beb", "epsilon-greedy", "greedy"];

const OTHER_BASELINES: [&str; 5] = ["r-max", "e3", "optimistic-greedy", "count-bonus", YARDSTICK];

const LEARNERS: [&str; 2] = ["rl2", "learned-index"];

/// The learners are compared with it task by task.
const YARDSTICK: &str = "bonus-planner";

/// The bound: an agent that is told the MDP.
const KNOWN_TASK: &str = "known-task";

fn setting(episodes: usize) -> String {
    format!("n={episodes}")
}

/// The tasks of one setting. Every method meets the same ones.
#[derive(Clone, Copy)]
struct Tasks {
    mdp: Mdp,
    key: Key,
    validation: usize,
    evaluation: usize,
}

impl Tasks {
    fn setting(&self) -> String {
        setting(self.mdp.settings().episodes)
    }

    /// The candidate that is best on the validation tasks, and its return on each evaluation task.
    fn tune<C: Copy>(
        &self,
        candidates: &[C],
        mut agent: impl FnMut(C) -> anyhow::Result<Box<dyn Agent>>,
    ) -> anyhow::Result<(C, Vec<f64>)> {
        let mut returns = |candidate, split, trials| -> anyhow::Result<Vec<f64>> {
            Ok(self.mdp.return_estimates(
                agent(candidate)?.as_ref(),
                trials,
                self.key.child(split),
            )?)
        };
        let mut best = (candidates[0], f64::MIN);
        for &candidate in candidates.iter().filter(|_| candidates.len() > 1) {
            let score = Summary::of(&returns(candidate, "validation", self.validation)?);
            if score.mean > best.1 {
                best = (candidate, score.mean);
            }
        }
        Ok((best.0, returns(best.0, "evaluation", self.evaluation)?))
    }

    /// A gain is how far a cell's values lie below the yardstick's, so returns go in as losses.
    fn pair(&self, measured: &mut Measured, returns: &[f64]) {
        let losses = PerTask(returns.iter().map(|value| -value).collect());
        measured.against(YARDSTICK, [&self.setting(), "return"], losses);
    }

    fn baseline(&self, method: &str, candidates: &[Baseline]) -> anyhow::Result<Measured> {
        let (chosen, returns) = self.tune(candidates, |Baseline { rule, prior }| {
            Ok(Box::new(RuleAgent::new(&self.mdp.spec(), rule, prior)?))
        })?;
        // By way of text, so that an `f32` keeps its short spelling.
        let mut measured = Measured::new(serde_json::to_string(&chosen)?.parse()?);
        measured.score(&self.setting(), "return", Summary::of(&returns));
        if method == YARDSTICK {
            self.pair(&mut measured, &returns);
        }
        Ok(measured)
    }

    fn known_task(&self) -> Measured {
        let bound = self.mdp.known_task_return(self.evaluation, self.key.child("evaluation"));
        let mut measured = Measured::new(json!({}));
        measured.score(&self.setting(), "return", bound);
        measured
    }

    /// The settings and the curve are the first seed's. Each task's return is averaged over seeds.
    fn learner(&self, recipes: &[Recipe], bench: &Bench) -> anyhow::Result<Measured> {
        let (mut measured, mut scores) = (Measured::default(), Vec::new());
        let mut means = vec![0.0; self.evaluation];
        for recipe in recipes {
            let (mut trained, curve) = bench.train_agent(recipe)?;
            trained.set("episodes", self.mdp.settings().episodes)?;
            let (greedy, returns) = self.tune(learners::greediness(recipe), |greedy| {
                Ok(trained.set("greedy", greedy)?.agent(bench.device_name)?)
            })?;
            if scores.is_empty() {
                measured.chosen = json!(recipe.clone().set("greedy", greedy)?.settings());
                // A curve from shorter trials does not belong in this setting's plot.
                if recipe.settings()["episodes"] == self.mdp.settings().episodes {
                    measured.curve("return", curve);
                }
            }
            scores.push((recipe.seed, Summary::of(&returns)));
            for (mean, value) in means.iter_mut().zip(returns) {
                *mean += value / recipes.len() as f64;
            }
        }
        self.pair(measured.score_seeds(&self.setting(), "return", &scores), &means);
        Ok(measured)
    }

    fn cell(
        self,
        method: &'static str,
        definition: impl serde::Serialize,
        measure: impl Fn(&Self, &Bench) -> anyhow::Result<Measured> + 'static,
    ) -> Cell {
        let definition = json!([definition, self.mdp.settings(), self.validation, self.evaluation]);
        Cell::new(method, [self.setting()], definition, move |bench| measure(&self, bench))
    }
}

fn cells(&Setup { tier, seed, .. }: &Setup) -> anyhow::Result<Vec<Cell>> {
    let (lengths, horizon, validation, evaluation): (&[usize], _, _, _) = match tier {
        Tier::Smoke => (&[2], 2, 8, 16),
        Tier::Quick => (&[10], 10, 1_000, 10_000),
        Tier::Full => (&[10, 25, 50, 75, 100], 10, 2_000, 20_000),
    };
    let mut cells = Vec::new();
    for &episodes in lengths {
        let size = MdpSettings { episodes, horizon, ..MdpSettings::default() };
        let key = Key::new(seed).child(&setting(episodes));
        let tasks = Tasks { mdp: Mdp::new(size)?, key, validation, evaluation };
        for method in PUBLISHED_BASELINES.into_iter().chain(OTHER_BASELINES) {
            // A step of optimistic PSRL costs as much as twenty of another agent.
            let validation = validation / if method == "optimistic-psrl" { 4 } else { 1 };
            let candidates = baselines::candidates(method);
            cells.push(Tasks { validation, ..tasks }.cell(
                method,
                candidates.clone(),
                move |tasks, _| tasks.baseline(method, &candidates),
            ));
        }
        cells.push(tasks.cell(KNOWN_TASK, (), |tasks, _| Ok(tasks.known_task())));
        for method in LEARNERS {
            let recipes = learners::recipes(method, size, tier, seed)?;
            if !recipes.is_empty() {
                cells.push(tasks.cell(method, recipes.clone(), move |tasks, bench| {
                    tasks.learner(&recipes, bench)
                }));
            }
        }
    }
    Ok(cells)
}
