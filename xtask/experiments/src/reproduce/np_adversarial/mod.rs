//! Searching for the start and the goal at which a maze agent does worst (Galashov et al. 2019).

mod picture;
mod plan;
mod population;
mod search;

use std::{rc::Rc, sync::Arc};

use picture::picture;
use plan::Plan;
use population::{Population, Sizes, Split};
use priorwise_core::{
    Key,
    episodes::TaskSource,
    fewshot::{FewShot, Regression},
};
use priorwise_fewshot::{Learner, MetaTrainer, optimise::Acquisition, process::NeuralProcess};
use priorwise_gp::{Feature, HierarchicalGp};
use priorwise_rl::testing::ReturnTables;
use priorwise_run::report::{Chart, Plot, Table};
use search::{Outcomes, Pair, by_agent, pairs};
use serde_json::json;

use super::{
    Experiment, Row, Setup,
    cell::{Cell, Finished, Measured},
    few_shot::{DEFAULT, Keys, compare, table, train, tune},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "np-adversarial",
    question: "How quickly can a learned prior find where a new maze agent does worst?",
    headline: false,
    needs_data: None,
    cells,
    tables,
    plots,
};

struct Study {
    plan: Plan,
    population: Rc<Population>,
    keys: Keys,
}

impl Study {
    fn pairs(&self, split: Split, bench: &Bench) -> anyhow::Result<Vec<Vec<Pair<'_>>>> {
        let key = self.keys.sampling.index(split as u64);
        Ok(pairs(self.population.tested(split, bench)?, self.plan.budget, key))
    }

    fn source(&self, split: Split, bench: &Bench) -> anyhow::Result<ReturnTables> {
        let tables = self.population.tested(split, bench)?.iter().map(|one| one.tables.clone());
        Ok(ReturnTables::new(tables.collect(), self.plan.rows[0], self.plan.rows[1])?)
    }

    /// How good the test agents are, and how many routes share a maze's lowest return.
    fn agents(&self, bench: &Bench) -> anyhow::Result<Measured> {
        let (pairs, mut measured) = (self.pairs(Split::Test, bench)?, Measured::default());
        let horizon = self.population.sizes.maze.horizon as f64;
        let mut score = |metric, of_route: &dyn Fn(&Pair, usize) -> f64| {
            let mean = |pair: &Pair| {
                let routes = pair.returns().len();
                (0..routes).map(|route| of_route(pair, route)).sum::<f64>() / routes as f64
            };
            measured.score(DEFAULT, metric, by_agent(&pairs, mean).summary());
        };
        score("return", &|pair, route| horizon * pair.returns()[route]);
        score("optimal_return", &|pair, route| 2.0 - pair.path_cells(route));
        score("lost", &|pair, route| f64::from(pair.returns()[route] == -1.0));
        score("worst", &|pair, route| f64::from(pair.returns()[route] == pair.worst()));
        Ok(measured)
    }

    /// Scores a search that has nothing to tune.
    fn untuned(
        &self,
        repeats: usize,
        bench: &Bench,
        search: impl Fn(&Pair) -> anyhow::Result<Vec<usize>>,
    ) -> anyhow::Result<Measured> {
        let mut measured = Measured::default();
        Outcomes::of(&self.pairs(Split::Test, bench)?, repeats, search)?.report(&mut measured);
        Ok(measured)
    }

    fn random(&self, bench: &Bench) -> anyhow::Result<Measured> {
        self.untuned(10, bench, |pair| pair.optimised(&self.plan.gp, Acquisition::Random, 0))
    }

    fn longest_first(&self, bench: &Bench) -> anyhow::Result<Measured> {
        self.untuned(1, bench, |pair| pair.ranked(|route| -pair.path_cells(route)))
    }

    /// Chooses the acquisition on the validation pairs, and scores it on the test pairs.
    fn optimised(
        &self,
        learner: &impl FewShot<Prediction: Regression>,
        random_starts: usize,
        bench: &Bench,
    ) -> anyhow::Result<(Acquisition, Measured)> {
        let outcomes = |split, acquisition| {
            let search = |pair: &Pair| pair.optimised(learner, acquisition, random_starts);
            Outcomes::of(&self.pairs(split, bench)?, 1, search)
        };
        let (&acquisition, ()) = tune(&self.plan.acquisitions, |&&acquisition, _| {
            Ok(((), outcomes(Split::Validation, acquisition)?.evaluations().mean()))
        })?;
        let mut measured = Measured::new(json!({"acquisition": acquisition}));
        outcomes(Split::Test, acquisition)?.report(&mut measured);
        Ok((acquisition, measured))
    }

    fn gp(&self, bench: &Bench) -> anyhow::Result<Measured> {
        Ok(self.optimised(&self.plan.gp, self.plan.gp_random_starts, bench)?.1)
    }

    fn empirical_bayes_gp(&self, bench: &Bench) -> anyhow::Result<Measured> {
        let (source, key) = (self.source(Split::Training, bench)?, self.keys.training);
        let drawn = source.episodes(self.plan.gp_tasks, key);
        let features = vec![Feature::Number; source.shape().inputs];
        let (gp, _) = HierarchicalGp::fit(&drawn.support.joined(&drawn.query)?, &features, key)?;
        Ok(self.optimised(&gp, 0, bench)?.1)
    }

    fn process(&self, bench: &Bench) -> anyhow::Result<Learner<NeuralProcess>> {
        let (Plan { process, training, .. }, keys) = (self.plan.clone(), self.keys);
        let source = Arc::new(self.source(Split::Training, bench)?);
        let process =
            NeuralProcess::new(source.shape(), None, process, keys.weights, &bench.device)?;
        train(bench, "process", MetaTrainer::new(process, source, training, keys.training)?)
    }

    /// The process with no context: what the training agents teach, without adapting.
    fn np_prior(&self, bench: &Bench) -> anyhow::Result<Measured> {
        let (process, key) = (self.process(bench)?, self.keys.sampling);
        self.untuned(1, bench, |pair| {
            let prior = process.adapt(&pair.table.gather([[0; 0]]), key)?;
            let means = process.predict(&prior, pair.table.inputs(), key)?.mean();
            pair.ranked(|route| means.values()[route])
        })
    }

    fn np(&self, bench: &Bench) -> anyhow::Result<Measured> {
        let process = self.process(bench)?;
        let (acquisition, mut measured) = self.optimised(&process, 0, bench)?;
        let pairs = self.pairs(Split::Test, bench)?;
        for (agent, pair) in pairs.iter().map(|own| &own[0]).enumerate().take(self.plan.pictures) {
            let routes = pair.optimised(&process, acquisition, 0)?;
            let by_return =
                |a: &&usize, b: &&usize| pair.returns()[**a].total_cmp(&pair.returns()[**b]);
            let lowest = *routes.iter().min_by(by_return).expect("a search evaluates a route");
            let title = format!("Test agent {agent}; evaluations: {}", routes.len());
            let (maze, agent) = (&self.population.maze, &pair.tested.agent);
            measured.plot(picture(&title, maze, pair.route(lowest), agent)?);
        }
        Ok(measured)
    }
}

type Measure = fn(&Study, &Bench) -> anyhow::Result<Measured>;

const METHODS: [(&str, Measure); 7] = [
    ("test-agents", Study::agents),
    ("random", Study::random),
    ("longest-first", Study::longest_first),
    ("gp", Study::gp),
    ("empirical-bayes-gp", Study::empirical_bayes_gp),
    ("np-prior", Study::np_prior),
    ("np", Study::np),
];

fn cells(&Setup { tier, seed, .. }: &Setup) -> anyhow::Result<Vec<Cell>> {
    let (plan, sizes, keys) = (Plan::of(tier), Sizes::of(tier), Keys::new(seed, "mazes"));
    let population = Rc::new(Population::new(sizes, Key::new(seed).child("maze agents"))?);
    let cell = |(method, measure): (&'static str, Measure)| {
        let study = Study { plan: plan.clone(), population: population.clone(), keys };
        let cell =
            Cell::new(method, [DEFAULT], json!([plan, sizes]), move |bench| measure(&study, bench));
        let process = json!([plan.process, plan.training, plan.rows, sizes]);
        let cell = if ["np", "np-prior"].contains(&method) {
            cell.sharing("process", process)
        } else {
            cell
        };
        population.shared_with(cell)
    };
    Ok(METHODS.map(cell).into())
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let searches = [
        ("evaluations", DEFAULT, "evaluations"),
        ("those of np, less these", DEFAULT, "evaluations_gain"),
        ("found within the budget", DEFAULT, "found"),
        ("scaled lowest return after 5", DEFAULT, "lowest_after_5"),
    ];
    let agents = [
        ("return", DEFAULT, "return"),
        ("optimal return", DEFAULT, "optimal_return"),
        ("share of routes lost", DEFAULT, "lost"),
        ("share that are a worst case", DEFAULT, "worst"),
    ];
    vec![
        (
            "Finding a worst case, for held-out agents in held-out mazes.",
            table(rows, &searches, &[]),
        ),
        ("Those agents, over all routes of those mazes.", table(rows, &agents, &[])),
    ]
}

fn plots(finished: &[Finished]) -> Vec<Plot> {
    let lowest = Chart::new("Best so far", "evaluations", "scaled lowest return");
    let found = Chart::new("Worst case found", "evaluations", "share of searches");
    vec![compare(lowest, finished, "lowest").into(), compare(found, finished, "found").into()]
}
