//! Bayesian optimisation with a surrogate that has learned from related objectives.

mod archive;
mod contest;
mod family;

use priorwise_fewshot::optimise::Acquisition;
use priorwise_run::report::{Chart, Plot, Table};
use priorwise_tasks::TestFunction;
use serde::Serialize;
use serde_json::json;

use self::{contest::Contest, family::Family};
use super::{
    Experiment, Row, Setup, Tier,
    cell::{Cell, Finished},
    few_shot::{self, Keys},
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
            validation: 100,
            test: 300,
            updates: 16_000,
            evaluations: 10,
            samples: 256,
            rules: RULES.len(),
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
            Tier::Quick => Self { validation: 20, test: 50, updates: 4000, rules: 1, ..full },
            Tier::Full => full,
        }
    }
}

fn cells(&Setup { tier, seed, .. }: &Setup) -> anyhow::Result<Vec<Cell>> {
    let (budget, mut cells) = (Budget::of(tier), Vec::new());
    for family in FAMILIES {
        let contest = Contest { family, tier, budget, keys: Keys::new(seed, family.name()) };
        let draws = family == Family::GpDraws;
        for method in ["random", BASELINE, "hierarchical-gp", "tnp", "bayesian-np", "gp-oracle"] {
            let included = match (tier, method) {
                (Tier::Quick, "tnp" | "gp-oracle") => false,
                (Tier::Quick, _) => !draws,
                (Tier::Smoke, "bayesian-np") => family == FAMILIES[0],
                (Tier::Smoke, "tnp") | (_, "gp-oracle") => draws,
                _ => true,
            };
            let definition = json!([budget, contest.process(method), contest.refitted_gps()]);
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
