//! The bandit table of Duan et al. 2016 (RL², table 1).

use priorwise::{Agent, Key, Recipe, Summary};
use priorwise_classic::{Bandit, BanditSettings};
use priorwise_core::Environment;
use priorwise_rl::bandit::{Rule, RuleAgent};
use priorwise_run::report::{Chart, Plot, Table};
use serde_json::{Value, json};

use super::{
    Experiment, Row, Setup, Tier,
    cell::{Cell, Finished, Measured},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "rl2-bandits",
    question: "Do learned agents explore Bernoulli bandits as well as the best classical ones?",
    headline: true,
    needs_data: None,
    cells,
    tables,
    plots,
};

const LEARNERS: [&str; 2] = ["rl2", "learned-index"];

/// The published table's columns come first.
const METHODS: [&str; 10] = [
    "random",
    "gittins",
    "thompson",
    "optimistic-thompson",
    "ucb1",
    "epsilon-greedy",
    "greedy",
    "rl2",
    "learned-index",
    "gittins-finite",
];

/// Pulls, arms, and the published mean returns over 1,000 tasks.
const PUBLISHED: [(usize, usize, [f64; 8]); 9] = [
    (10, 5, [5.0, 6.6, 5.7, 6.5, 6.7, 6.6, 6.6, 6.7]),
    (10, 10, [5.0, 6.6, 5.5, 6.2, 6.7, 6.6, 6.6, 6.7]),
    (10, 50, [5.1, 6.5, 5.2, 5.5, 6.6, 6.5, 6.5, 6.8]),
    (100, 5, [49.9, 78.3, 74.7, 77.9, 78.0, 75.4, 74.8, 78.7]),
    (100, 10, [49.9, 82.8, 76.7, 81.4, 82.4, 77.4, 77.1, 83.5]),
    (100, 50, [49.8, 85.2, 64.5, 67.7, 84.3, 78.3, 78.0, 84.9]),
    (500, 5, [249.8, 405.8, 402.0, 406.7, 405.8, 388.2, 380.6, 401.6]),
    (500, 10, [249.0, 437.8, 429.5, 438.9, 437.1, 408.0, 395.0, 432.5]),
    (500, 50, [249.6, 463.7, 427.2, 437.6, 457.6, 413.6, 402.8, 438.9]),
];

fn setting(pulls: usize, arms: usize) -> String {
    format!("n={pulls},k={arms}")
}

/// The values among which a baseline's constant is tuned.
fn candidates(method: &str) -> Vec<Rule> {
    match method {
        "random" => vec![Rule::Random],
        "gittins" => [0.7, 0.8, 0.9, 0.95, 0.97, 0.98, 0.99, 0.995, 0.998, 0.999]
            .map(|discount| Rule::Gittins { discount })
            .into(),
        "thompson" => vec![Rule::Thompson],
        "optimistic-thompson" => {
            [2, 3, 5, 8, 16, 32, 128, 1024].map(|draws| Rule::OptimisticThompson { draws }).into()
        }
        "ucb1" => [0.02, 0.05, 0.1, 0.13, 0.16, 0.2, 0.25, 0.3, 0.4, 0.6, 1.0]
            .map(|scale| Rule::Ucb1 { scale })
            .into(),
        "epsilon-greedy" => [0.0, 0.005, 0.01, 0.02, 0.03, 0.05, 0.08, 0.12, 0.2]
            .map(|epsilon| Rule::EpsilonGreedy { epsilon })
            .into(),
        "greedy" => vec![Rule::Greedy],
        _ => vec![Rule::GittinsFinite],
    }
}

/// What differs from the defaults of `priorwise train`. All was tuned on other seeds.
fn changes(method: &str, BanditSettings { arms, pulls }: BanditSettings, tier: Tier) -> Value {
    match (tier, method, pulls, arms) {
        (Tier::Smoke, ..) => json!({"steps": 32 * pulls, "trials": 16, "minibatches": 2}),
        (_, "learned-index", 10, _) => json!({"steps": 4e6, "trials": 256}),
        (_, "learned-index", 100, _) => json!({}),
        (_, "learned-index", _, 50) => json!({"steps": 12e6, "trials": 16}),
        (_, "learned-index", ..) => json!({
            "steps": 30e6, "hidden": 32,
            "advantage_lambda": 0.1, "value_lambda": 0.8, "entropy_weight": 0.005,
        }),
        (_, _, 10, 50) => json!({"steps": 30e6, "trials": 512, "entropy_weight": 0.04}),
        (_, _, 10, _) => json!({"steps": 20e6, "trials": 512}),
        (_, _, 100, 5) => json!({
            "steps": if tier == Tier::Quick { 50e6 } else { 100e6 },
            "learning_rate": 3e-3, "discount": 1, "value_lambda": 0.8,
            "entropy_weight": 0.04, "value_weight": 0.05,
        }),
        (_, _, 100, 50) => json!({
            "steps": 50e6, "trials": 256, "minibatches": 8, "hidden": 32, "head": 32,
            "repeat": true, "reward_by_action": false,
            "learning_rate": 3e-3, "discount": 1, "advantage_lambda": 0.8,
            "entropy_weight": 0.03, "value_weight": 0.01,
        }),
        (_, _, 100, _) => json!({"steps": 100e6, "entropy_weight": 0.12}),
        (_, _, _, 50) => json!({
            "steps": 80e6, "trials": 64, "learning_rate": 5e-3,
            "repeat": true, "entropy_weight": 0.02,
        }),
        _ => json!({"steps": 150e6, "trials": 64, "learning_rate": 5e-3, "entropy_weight": 0.2}),
    }
}

fn recipe(method: &str, size: BanditSettings, tier: Tier, seed: u64) -> anyhow::Result<Recipe> {
    let mut recipe = Recipe::new("bandit", method, seed)?;
    recipe
        .set("arms", size.arms)?
        .set("pulls", size.pulls)?
        .set_all(changes(method, size, tier))?;
    Ok(recipe)
}

/// The tasks of one setting. Every method meets the same ones.
#[derive(Clone, Copy)]
struct Tasks {
    bandit: Bandit,
    key: Key,
    validation: usize,
    evaluation: usize,
}

impl Tasks {
    fn score(&self, agent: &dyn Agent, split: &str, trials: usize) -> anyhow::Result<Summary> {
        Ok(self.bandit.expected_return(agent, trials, self.key.child(split))?)
    }

    /// The candidate that is best on the validation tasks, and its score on the evaluation tasks.
    fn tune<C: Copy>(
        &self,
        candidates: &[C],
        mut agent: impl FnMut(C) -> anyhow::Result<Box<dyn Agent>>,
    ) -> anyhow::Result<(C, Summary)> {
        let mut best = (candidates[0], f64::MIN);
        for &candidate in candidates.iter().filter(|_| candidates.len() > 1) {
            let score = self.score(agent(candidate)?.as_ref(), "validation", self.validation)?;
            if score.mean > best.1 {
                best = (candidate, score.mean);
            }
        }
        Ok((best.0, self.score(agent(best.0)?.as_ref(), "evaluation", self.evaluation)?))
    }

    fn baseline(&self, setting: &str, rules: &[Rule]) -> anyhow::Result<Measured> {
        let (rule, score) =
            self.tune(rules, |rule| Ok(Box::new(RuleAgent::new(&self.bandit.spec(), rule)?)))?;
        // By way of text, so that an `f32` keeps its short spelling.
        let mut measured = Measured::new(serde_json::to_string(&rule)?.parse()?);
        measured.score(setting, "return", score);
        Ok(measured)
    }

    fn learner(&self, setting: &str, recipe: &Recipe, bench: &Bench) -> anyhow::Result<Measured> {
        let (mut trained, curve) = bench.train_agent(recipe)?;
        let (greedy, score) = self.tune(&[true, false], |greedy| {
            Ok(trained.set("greedy", greedy)?.agent(bench.device_name)?)
        })?;
        let mut measured = Measured::new(json!(trained.set("greedy", greedy)?.recipe().settings()));
        measured.score(setting, "return", score).curve("return", curve);
        Ok(measured)
    }
}

fn cells(&Setup { tier, seed, .. }: &Setup) -> anyhow::Result<Vec<Cell>> {
    let mut cells = Vec::new();
    for (pulls, arms, _) in PUBLISHED {
        let (validation, evaluation) = match (tier, pulls, arms) {
            (Tier::Smoke, 10, 5 | 10) => (64, 128),
            (Tier::Quick, 10, 5) | (Tier::Full, 10, _) => (50_000, 400_000),
            (Tier::Quick, 100, 5) | (Tier::Full, 100, _) => (10_000, 40_000),
            (Tier::Full, ..) => (4_000, 20_000),
            _ => continue,
        };
        let (size, setting) = (BanditSettings { arms, pulls }, setting(pulls, arms));
        let tasks = Tasks {
            bandit: Bandit::new(size)?,
            key: Key::new(seed).child(&setting),
            validation,
            evaluation,
        };
        for method in METHODS {
            let name = setting.clone();
            cells.push(if LEARNERS.contains(&method) {
                let recipe = recipe(method, size, tier, seed)?;
                let definition = json!([recipe, validation, evaluation]);
                let measure = move |bench: &Bench| tasks.learner(&name, &recipe, bench);
                Cell::new(method, [&setting], definition, measure)
            } else {
                let rules = candidates(method);
                let definition = json!([rules, validation, evaluation]);
                Cell::new(method, [&setting], definition, move |_| tasks.baseline(&name, &rules))
            });
        }
    }
    Ok(cells)
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let table = |methods: &[&str], with_bounds: bool| {
        let bounds = ["optimum", "best arm known"].into_iter().filter(|_| with_bounds);
        let header = ["setting"]
            .into_iter()
            .chain(methods.iter().copied())
            .chain(bounds)
            .map(String::from)
            .collect();
        let line = |&(pulls, arms, published): &(usize, usize, [f64; 8])| {
            let setting = setting(pulls, arms);
            let entry = |&method: &&str| {
                let ours = rows.iter().find(|row| row.setting == setting && row.method == method);
                let published = METHODS.iter().zip(published).find(|(name, _)| **name == method);
                let published =
                    published.map(|(_, mean)| format!(" ({mean:.1})")).unwrap_or_default();
                ours.map_or("–".into(), |row| row.score.to_string()) + &published
            };
            rows.iter().find(|row| row.setting == setting)?;
            let mut line: Vec<String> =
                [setting.clone()].into_iter().chain(methods.iter().map(entry)).collect();
            if with_bounds {
                let bandit = Bandit::new(BanditSettings { arms, pulls }).ok()?;
                line.push(
                    bandit
                        .bayes_optimal_return()
                        .map_or("–".into(), |optimum| format!("{optimum:.3}")),
                );
                line.push(format!("{:.2}", bandit.known_arm_return()));
            }
            Some(line)
        };
        Table { header, rows: PUBLISHED.iter().filter_map(line).collect() }
    };
    vec![
        (
            "Return per trial of n pulls on k arms, with its 95% interval. In parentheses, Duan et al. 2016.",
            table(&METHODS[7..], true),
        ),
        (
            "The classical agents, each tuned for each setting on other tasks.",
            table(&METHODS[..7], false),
        ),
    ]
}

fn plots(finished: &[Finished]) -> Vec<Plot> {
    let plot = |&(pulls, arms, _): &(usize, usize, _)| {
        let title = setting(pulls, arms);
        let mut chart = Chart::new(&title, "share of training", "return while training");
        for cell in finished {
            let Some(row) = cell.rows.iter().find(|row| row.setting == title) else { continue };
            if let Some(curve) = cell.curves.get("return") {
                chart = chart.line(&cell.method, curve.clone());
            } else if ["greedy", "gittins-finite"].contains(&cell.method.as_str()) {
                chart = chart.line(&cell.method, [(0.0, row.score.mean), (1.0, row.score.mean)]);
            }
        }
        chart.into()
    };
    PUBLISHED.iter().map(plot).collect()
}
