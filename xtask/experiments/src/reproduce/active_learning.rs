//! Active learning on sines and lines (Finn, Xu and Levine 2018): which point to label next?

use priorwise_core::episodes::{Episodes, TaskSource};
use priorwise_fewshot::{
    active::{Pick, acquire},
    evaluation::{self, PerTask},
};
use priorwise_run::report::{Chart, Plot, Table};
use priorwise_tasks::SinesAndLines;
use serde_json::json;

use super::{
    Experiment, Row, Setup, Tier,
    ambiguous_regression::{candidates, course},
    cell::{Cell, Finished, Measured},
    contender::{AnyLearner, Contender},
    few_shot::{self, Keys},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "active-learning",
    question: "Does labelling the most uncertain point teach more than labelling a random one?",
    headline: false,
    needs_data: None,
    cells,
    tables,
    plots,
};

const METHODS: [&str; 3] = ["maml", "platipus", "amortised-vi"];

/// Labelled points at the start, candidates in the pool, and queries that are only scored.
const START: usize = 2;
const POOL: usize = 20;
const SCORED: usize = 50;

const ROUNDS: usize = 5;

fn setting(picks: &str, added: usize) -> String {
    format!("picks={picks},added={added}")
}

/// MAML's predictions all have one entropy, so it can only pick at random.
fn picks(method: &str) -> &'static [(&'static str, Pick)] {
    let both = &[("random", Pick::Random), ("entropy", Pick::Entropy)];
    &both[..if method == "maml" { 1 } else { 2 }]
}

/// The tasks with their pools for queries, and the same tasks with the queries that are scored.
fn tasks(count: usize, keys: Keys) -> [Episodes; 2] {
    let family =
        SinesAndLines { support: START..=START, queries: POOL + SCORED, ..Default::default() };
    let Episodes { support, query } = family.episodes(count, keys.test);
    [(0, POOL), (POOL, SCORED)].map(|(skip, take)| {
        let rows = (0..count).map(|task| query.inputs().rows_of(task).skip(skip).take(take));
        Episodes { support: support.clone(), query: query.gather(rows) }
    })
}

/// The squared error and the NLL after each round, from none to the last.
fn learn(
    learner: &AnyLearner,
    [mut pool, mut scored]: [Episodes; 2],
    (pick, rounds): (Pick, usize),
    keys: Keys,
) -> anyhow::Result<Vec<[PerTask; 2]>> {
    let mut scores = Vec::new();
    for round in 0..=rounds {
        if round > 0 {
            pool = acquire(learner, &pool, pick, keys.sampling.child("picks").index(round as u64))?;
            scored.support = pool.support.clone();
        }
        let [mut mse, mut nll] = [PerTask::default(), PerTask::default()];
        evaluation::each_batch(learner, &scored, keys.sampling, |prediction, batch| {
            mse.extend(evaluation::mse(prediction, batch.query.labels())?);
            nll.extend(evaluation::nll(prediction, batch.query.labels())?);
            Ok(())
        })?;
        scores.push([mse, nll]);
    }
    Ok(scores)
}

fn measure(
    bench: &Bench,
    (method, candidates): (&str, &[Contender]),
    [validation, test, rounds]: [usize; 3],
    keys: Keys,
) -> anyhow::Result<Measured> {
    let winner = course(START + ROUNDS, validation, keys).best(bench, candidates)?;
    let (mut measured, mut at_random) = (Measured::new(winner.chosen), Vec::new());
    for &(name, pick) in picks(method) {
        let scores = learn(&winner.learner, tasks(test, keys), (pick, rounds), keys)?;
        measured.curve(name, (0..).map(f64::from).zip(scores.iter().map(|[mse, _]| mse.mean())));
        for (added, [mse, nll]) in scores.iter().enumerate().skip(1) {
            let setting = setting(name, added);
            measured.score(&setting, "mse", mse.summary()).score(&setting, "nll", nll.summary());
            if let Some::<&[PerTask; 2]>([random_mse, random_nll]) = at_random.get(added) {
                measured.score(&setting, "mse_gain", random_mse.minus(mse)?.summary());
                measured.score(&setting, "nll_gain", random_nll.minus(nll)?.summary());
            }
        }
        at_random = scores;
    }
    Ok(measured)
}

fn cells(&Setup { tier, seed, .. }: &Setup) -> anyhow::Result<Vec<Cell>> {
    // Validation tasks, test tasks and rounds.
    let sizes @ [.., rounds] = match tier {
        Tier::Smoke => [2, 2, 1],
        Tier::Quick => [100, 100, ROUNDS],
        Tier::Full => [500, 500, ROUNDS],
    };
    let keys = Keys::new(seed, "active sines and lines");
    let cell = |method| {
        let candidates = Contender::at(tier, candidates(method));
        let each = |&(name, _): &(&'static str, _)| (1..=rounds).map(move |at| setting(name, at));
        let settings = picks(method).iter().flat_map(each);
        Cell::new(method, settings, json!([candidates, sizes]), move |bench| {
            measure(bench, (method, &candidates), sizes, keys)
        })
    };
    Ok(METHODS.map(cell).into())
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let table = |picks: &str, metric: &str| {
        let names: Vec<_> = (1..=ROUNDS).map(|at| (format!("+{at}"), setting(picks, at))).collect();
        let columns: Vec<_> = names.iter().map(|(title, at)| (&**title, &**at, metric)).collect();
        few_shot::table(rows, &columns, &[])
    };
    let tables = [
        ("MSE after adding points at random to the first two.", table("random", "mse")),
        ("MSE after adding the points of highest predictive entropy.", table("entropy", "mse")),
        ("The MSE that entropy saves, paired by task.", table("entropy", "mse_gain")),
        ("The NLL that entropy saves, paired by task.", table("entropy", "nll_gain")),
    ];
    tables.into_iter().filter(|(_, table)| !table.rows.is_empty()).collect()
}

fn plots(finished: &[Finished]) -> Vec<Plot> {
    let plot = |cell: &Finished| {
        let chart = Chart::new(&cell.method, "points added", "MSE").log_y().small();
        let curves = picks(&cell.method).iter().map(|(name, _)| (name, cell.curves[*name].clone()));
        curves.fold(chart, |chart, (name, curve)| chart.line(name, curve)).into()
    };
    finished.iter().map(plot).collect()
}
