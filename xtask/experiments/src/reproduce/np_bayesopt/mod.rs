//! Bayesian optimisation with a surrogate that has learned from related objectives.

mod archive;
mod family;

use std::sync::Arc;

use priorwise_core::{
    episodes::TaskSource,
    fewshot::{FewShot, Regression},
};
use priorwise_fewshot::{
    Alpaca, MetaTrainer, Training,
    heads::{HeadSettings, Noise},
    optimise::{Acquisition, SearchSettings},
    process::{Aggregator, NeuralProcess, ProcessSettings},
};
use priorwise_gp::{Feature, HierarchicalGp, RefittedGp, kernel::Correlation};
use priorwise_ops::{Activation, Network};
use priorwise_run::report::{Chart, Plot, Table};
use priorwise_tasks::{GpDraws, TestFunction};
use serde::Serialize;
use serde_json::{Value, json};

use self::{
    archive::Archive,
    family::{Family, REACH},
};
use super::{
    Experiment, Row, Setup, Tier,
    cell::{Cell, Finished, Measured},
    few_shot::{self, Keys},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "np-bayesopt",
    question: "Does a surrogate learned from related objectives find a minimum in fewer evaluations?",
    headline: false,
    needs_data: None,
    cells,
    tables,
    plots,
};

const FAMILIES: [Family; 3] = [
    Family::Shifted(TestFunction::Branin),
    Family::Shifted(TestFunction::Hartmann3),
    Family::GpDraws,
];

const BASELINE: &str = "refitted-gp";

/// The rules among which every surrogate chooses on validation problems.
const RULES: [(&str, Acquisition); 4] = [
    ("ei", Acquisition::ExpectedImprovement),
    ("ucb1", Acquisition::Ucb { sds: 1.0 }),
    ("ucb2", Acquisition::Ucb { sds: 2.0 }),
    ("thompson", Acquisition::Thompson { shortlist: 8 }),
];

#[derive(Clone, Copy, Serialize)]
struct Budget {
    /// Tasks to train on, and problems to tune on and to report.
    tasks: usize,
    validation: usize,
    test: usize,
    updates: usize,
    /// The evaluations after which regret is tuned and reported. A test search takes twice as many.
    evaluations: usize,
    /// The first look at a box, and the candidates of a GP draw.
    samples: usize,
    /// How many of the `RULES` are tried.
    rules: usize,
}

impl Budget {
    fn of(tier: Tier) -> Self {
        let full = Self {
            tasks: 4096,
            validation: hook("VAL", 100),
            test: hook("TEST", 300),
            updates: hook("UPDATES", 8000),
            evaluations: 10,
            samples: 256,
            rules: hook("RULES", RULES.len()),
        };
        match tier {
            Tier::Smoke => Self {
                tasks: 2,
                validation: 2,
                test: 2,
                updates: 2,
                evaluations: 2,
                samples: 8,
                rules: 1,
            },
            Tier::Quick => Self { validation: 20, test: 50, updates: 2000, rules: 1, ..full },
            Tier::Full => full,
        }
    }
}

fn hook<T: std::str::FromStr>(name: &str, default: T) -> T {
    std::env::var(name).ok().and_then(|value| value.parse().ok()).unwrap_or(default)
}

/// One family at one budget.
#[derive(Clone, Copy)]
struct Contest {
    family: Family,
    tier: Tier,
    budget: Budget,
    keys: Keys,
}

impl Contest {
    fn search_settings(&self, acquisition: Acquisition, random_starts: usize) -> SearchSettings {
        let (samples, refinements) =
            (self.budget.samples, if self.tier == Tier::Smoke { 0 } else { 4 });
        SearchSettings { acquisition, random_starts, samples, refinements, ..Default::default() }
    }

    /// Tunes the surrogate and its number of random starts under the first rule, and then the rule.
    /// Reports the winner on the test problems.
    fn measure<L: FewShot<Prediction: Regression>>(
        &self,
        method: &str,
        surrogates: &[(Value, L)],
        starts: &[usize],
        rules: &[(&str, Acquisition)],
    ) -> anyhow::Result<Measured> {
        let Self { family, budget: Budget { evaluations, samples, .. }, keys, .. } = *self;
        let validation = family.problems(self.budget.validation, samples, keys.validation)?;
        let validate = |learner: &L, rule, starts| {
            let (settings, key) =
                (self.search_settings(rule, starts), keys.validation.child("search"));
            let searches = validation.search(learner, settings, evaluations, key)?;
            anyhow::Ok(validation.regret(&searches, evaluations))
        };
        let pairs =
            surrogates.iter().flat_map(|one| starts.iter().map(move |&starts| (one, starts)));
        let (((described, learner), starts), first) =
            few_shot::tune(pairs, |&((_, learner), starts), _| {
                validate(learner, rules[0].1, starts).map(|regret| (regret.clone(), regret.mean()))
            })?;
        let mut by_rule = Vec::new();
        let (&(_, rule), ()) = few_shot::tune(rules, |&&(name, rule), _| {
            let regret =
                if by_rule.is_empty() { first.clone() } else { validate(learner, rule, starts)? };
            by_rule.push((name, regret.summary()));
            Ok(((), regret.mean()))
        })?;

        let (setting, settings) = (family.name(), self.search_settings(rule, starts));
        let test = family.problems(self.budget.test, samples, keys.test)?;
        let searches = test.search(learner, settings, 2 * evaluations, keys.sampling)?;
        let regret = |after| test.regret(&searches, after);
        let mut measured = Measured::new(json!({ "surrogate": described, "search": settings }));
        measured
            .score(setting, "regret", regret(evaluations).summary())
            .score(setting, "regret_early", regret(evaluations / 2).summary())
            .score(setting, "regret_late", regret(2 * evaluations).summary())
            .curve(setting, (1..=2 * evaluations).map(|after| (after as f64, regret(after).mean())))
            .against(BASELINE, [setting, "regret"], regret(evaluations));
        for (name, regret) in by_rule.into_iter().filter(|_| rules.len() > 1) {
            measured.score(setting, &format!("validation_regret_{name}"), regret);
        }
        let picture = test.picture(&format!("{method} on {setting}"), &searches, evaluations);
        measured.plots.extend(picture.map(Plot::from));
        Ok(measured)
    }

    /// The refitted GP's priors on the lengths are shares of the domain, and its noise is small.
    fn refitted_gps(&self) -> Vec<(Value, RefittedGp)> {
        let shares: &[f64] =
            if self.tier == Tier::Smoke { &[0.3] } else { &[0.08, 0.15, 0.3, 0.6] };
        let mut gps = Vec::new();
        for correlation in [Correlation::Matern52, Correlation::Rbf] {
            for share in shares {
                for length_spread in [0.4, 1.0] {
                    let lengths = Some(vec![share * 2.0 * REACH; self.family.dimensions()]);
                    gps.push(RefittedGp {
                        correlation,
                        lengths,
                        length_spread,
                        noise_share: 0.01,
                        noise_spread: 1.0,
                        ..Default::default()
                    });
                }
            }
        }
        gps.into_iter().map(|gp| (json!(gp), gp)).collect()
    }

    fn process(&self, method: &str) -> (ProcessSettings, Training) {
        let head = Some(HeadSettings::Gaussian(Noise::AtLeast(hook("FLOOR", 0.002))));
        let wavelengths = (self.family == Family::GpDraws).then_some([0.3, 12.0]);
        let transformer = Aggregator::Transformer {
            heads: hook("HEADS", 2),
            layers: hook("LAYERS", 2),
            wavelengths,
        };
        let (width, aggregator, decoder) = match (self.tier, method) {
            (Tier::Smoke, "cnp") => (4, Aggregator::Mean, vec![4]),
            (Tier::Smoke, _) => (8, transformer, vec![4]),
            (_, "cnp") => (64, Aggregator::Mean, vec![64; 3]),
            _ => (hook("WIDTH", 32), transformer, vec![64; hook("DECODER", 1)]),
        };
        let settings = ProcessSettings {
            width,
            aggregator,
            decoder,
            head,
            encoder: 3,
            prior_share: 0.0,
            ..ProcessSettings::cnp()
        };
        let tasks = self.budget.tasks.min(hook("BATCH", 16));
        let training = Training {
            iterations: self.budget.updates,
            tasks,
            learning_rate: hook("RATE", 3e-3),
            max_norm: 1.0,
            ..Training::default()
        };
        let mut all = json!(settings);
        for (name, value) in hook("PROCESS", json!({})).as_object().unwrap() {
            all[name] = value.clone();
        }
        (serde_json::from_value(all).unwrap(), training)
    }

    fn run(&self, bench: &Bench, method: &str) -> anyhow::Result<Measured> {
        let Self { family, budget, keys, .. } = *self;
        let rules = &RULES[..budget.rules];
        let archive = || Archive::new(family, budget.tasks, keys.training);
        match method {
            "random" => {
                let unused = [(Value::Null, RefittedGp::default())];
                self.measure(method, &unused, &[1], &[("random", Acquisition::Random)])
            }
            BASELINE => self.measure(method, &self.refitted_gps(), &[1, 3, 5], rules),
            "gp-oracle" => {
                self.measure(method, &[(Value::Null, GpDraws::default().oracle()?)], &[1], rules)
            }
            "hierarchical-gp" => {
                let features = vec![Feature::Number; family.dimensions()];
                let (gp, _) = HierarchicalGp::fit(&archive()?.0, &features, keys.weights)?;
                self.measure(method, &[(Value::Null, gp)], &[1], rules)
            }
            "alpaca" => {
                let ((_, training), archive) = (self.process(method), Arc::new(archive()?));
                let widths = [family.dimensions(), 64, 64, hook("FEATURES", 16)];
                let activation =
                    if hook("TANH", true) { Activation::Tanh } else { Activation::Relu };
                let features = Network::dense(&widths, activation);
                let alpaca =
                    Alpaca::new(archive.shape(), Some(features), keys.weights, &bench.device)?;
                let trainer =
                    MetaTrainer::new(alpaca, archive, training, keys.training.child("splits"))?;
                let described = json!({ "widths": widths, "training": training });
                self.measure(
                    method,
                    &[(described, few_shot::train(bench, "alpaca", trainer)?)],
                    &[1],
                    rules,
                )
            }
            _ => {
                let ((settings, training), archive) = (self.process(method), Arc::new(archive()?));
                let described = json!({ "process": settings, "training": training });
                let process = NeuralProcess::new(
                    archive.shape(),
                    (hook("NET", 0) > 0).then(|| {
                        Network::dense(
                            &[family.dimensions(), 64, 64, hook("NET", 0)],
                            if hook("TANH", true) { Activation::Tanh } else { Activation::Relu },
                        )
                    }),
                    settings,
                    keys.weights,
                    &bench.device,
                )?;
                let trainer =
                    MetaTrainer::new(process, archive, training, keys.training.child("splits"))?;
                self.measure(
                    method,
                    &[(described, few_shot::train(bench, "process", trainer)?)],
                    &[1],
                    rules,
                )
            }
        }
    }
}

fn cells(&Setup { tier, seed, .. }: &Setup) -> anyhow::Result<Vec<Cell>> {
    let mut cells = Vec::new();
    for family in FAMILIES {
        let contest = Contest {
            family,
            tier,
            budget: Budget::of(tier),
            keys: Keys::new(seed, family.name()),
        };
        for method in ["random", BASELINE, "hierarchical-gp", "alpaca", "cnp", "tnp", "gp-oracle"] {
            let included = match (method, tier) {
                ("gp-oracle", _) => family == Family::GpDraws && tier != Tier::Quick,
                ("cnp", Tier::Smoke) => family == FAMILIES[0],
                ("tnp", Tier::Smoke) => family == Family::GpDraws,
                ("cnp", Tier::Quick) => false,
                (_, Tier::Quick) => family != Family::GpDraws,
                _ => true,
            };
            let definition =
                json!([contest.budget, contest.process(method), contest.refitted_gps()]);
            let cell = Cell::new(method, [family.name()], definition, move |bench| {
                contest.run(bench, method)
            });
            cells.extend(included.then_some(cell));
        }
    }
    Ok(cells)
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let by_family = |metric| {
        few_shot::table(rows, &FAMILIES.map(|family| (family.name(), family.name(), metric)), &[])
    };
    let metrics = RULES.map(|(name, _)| (name, format!("validation_regret_{name}")));
    let by_rule = metrics.each_ref().map(|(name, metric)| (*name, FAMILIES[0].name(), &**metric));
    let tables = [
        ("Regret after 10 evaluations.", by_family("regret")),
        (
            "The regret that is saved against `refitted-gp`, paired by problem.",
            by_family("regret_gain"),
        ),
        ("Regret after 5 evaluations.", by_family("regret_early")),
        ("Regret after 20 evaluations.", by_family("regret_late")),
        (
            "Regret after 10 evaluations under each rule, on Branin's validation problems.",
            few_shot::table(rows, &by_rule, &[]),
        ),
    ];
    tables.into_iter().filter(|(_, table)| !table.rows.is_empty()).collect()
}

fn plots(finished: &[Finished]) -> Vec<Plot> {
    let present = |name: &&str| finished.iter().any(|cell| cell.curves.contains_key(*name));
    let curves = |name| {
        few_shot::compare(Chart::new(name, "evaluations", "mean regret").log_y(), finished, name)
            .into()
    };
    FAMILIES.map(Family::name).into_iter().filter(present).map(curves).collect()
}
