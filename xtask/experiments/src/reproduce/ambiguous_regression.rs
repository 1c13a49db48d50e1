//! Sines and lines (Finn, Xu and Levine 2018): a few noisy points may have come from either.

use std::{cell::LazyCell, rc::Rc, sync::Arc};

use priorwise_core::{
    Key,
    episodes::{Episodes, TaskSource},
    fewshot::Ragged,
};
use priorwise_fewshot::{
    Error,
    black_box::{AmortisedSettings, Architecture},
    evaluation::{self, PerTask, Tasks},
    gradient::{
        Adaptation, BmamlLoss, BmamlSettings, Jitter, MamlSettings, PlatipusSettings, Samples,
    },
};
use priorwise_run::report::Table;
use priorwise_tasks::{Curve, Fits, SinesAndLines};
use serde_json::json;

use super::{
    Experiment, Row, Setup, Tier,
    cell::{Cell, Measured},
    contender::{AnyLearner, Contender, Course, Design, perceptron},
    few_shot::{self, DEFAULT, Keys},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "ambiguous-regression",
    question: "When a few points fit both a sine and a line, do sampled functions show both?",
    headline: false,
    needs_data: None,
    cells,
    tables,
    plots: |_| Vec::new(),
};

const METHODS: [&str; 5] = ["maml", "maml-noise", "platipus", "bmaml", "amortised-vi"];

const TWO_SHOTS: &str = "shots=2";
const AMBIGUOUS: &str = "shots=2,ambiguous";

/// The functions of a task among which coverage is counted.
const SAMPLES: usize = 10;
/// The greatest mean squared distance of a function that is close to a family.
const CLOSE: f64 = 0.25;

/// What is tried for `method` at `full`. All was tuned under another seed.
pub fn candidates(method: &str) -> Vec<Contender> {
    let (samples, descent) = (Samples { training: 1, test: 32 }, |rate| Adaptation::new(5, rate));
    let adapting = |design, iterations| Contender::new(design, &[40; 2], (iterations, 16, 5e-3));
    let maml = |rate, jitter| {
        let settings =
            MamlSettings { adaptation: descent(rate), jitter, samples, ..Default::default() };
        adapting(Design::Maml(settings), 12_000)
    };
    match method {
        "maml" => [0.003, 0.001].map(|rate| maml(rate, None)).into(),
        "maml-noise" => vec![maml(0.003, Some(Jitter::Weights(0.05)))],
        "platipus" => {
            let settings = PlatipusSettings {
                adaptation: descent(0.003),
                samples,
                kl_weight: 0.5,
                ..Default::default()
            };
            vec![adapting(Design::Platipus(settings), 8_000)]
        }
        "bmaml" => {
            let settings = BmamlSettings {
                adaptation: Adaptation::new(3, 0.01),
                loss: BmamlLoss::Marginal,
                ..Default::default()
            };
            vec![Contender::new(Design::Bmaml(settings), &[40; 2], (4_000, 8, 5e-3))]
        }
        _ => {
            let architecture = Architecture { code: 8, ..Default::default() };
            let settings = AmortisedSettings { architecture, samples: 128, ..Default::default() };
            vec![Contender::new(Design::Amortised(settings), &[], (25_000, 16, 3e-3))]
        }
    }
}

/// Sines and lines with 20 queries and from 2 to `most` support points.
pub fn course(most: usize, validation: usize, keys: Keys) -> Course {
    let source = SinesAndLines { support: 2..=most, queries: 20, ..Default::default() };
    let validation = Arc::new(source.episodes(validation, keys.validation));
    Course { source: Arc::new(source), validation, body: perceptron(1), keys }
}

fn family(shots: usize) -> SinesAndLines {
    SinesAndLines { support: shots..=shots, ..Default::default() }
}

/// The first `count` two-shot tasks that the exact posterior gives at least one chance in four of
/// being a sine, and as much of being a line.
fn ambiguous(count: usize, key: Key) -> (Episodes, Vec<Curve>) {
    let drawn = 200 + 10 * count;
    let (family, chances) = (family(2), 0.25..=0.75);
    let (all, curves) = family.draw(drawn, key);
    let sine = |task| family.sine_probability(&few_shot::points(&all.support, task));
    let kept: Vec<_> =
        (0..drawn).filter(|&task| chances.contains(&sine(task))).take(count).collect();
    (all.select(&kept), kept.iter().map(|&task| curves[task]).collect())
}

/// How far one function is from the nearest sine and the nearest line, at each task's queries.
fn distances(function: &Ragged, inputs: &Ragged) -> Vec<PerTask> {
    let fit = |task| {
        let point = |row| (inputs.row(row)[0], function.row(row)[0]);
        SinesAndLines::default().fit(&inputs.rows_of(task).map(point).collect::<Vec<_>>())
    };
    let fits: Vec<Fits> = (0..inputs.tasks()).map(fit).collect();
    let (sine, line) = fits.iter().map(|fits| (fits.sine_mse, fits.line_mse)).unzip();
    vec![PerTask(sine), PerTask(line)]
}

/// The families covered by each task's first functions: by any of them, and by the close ones.
fn coverage(learner: &AnyLearner, tasks: &Episodes, key: Key) -> Result<[PerTask; 2], Error> {
    let [mut any, mut close] = [PerTask::default(), PerTask::default()];
    evaluation::each_batch(learner, tasks, key, |prediction, batch| {
        let functions = prediction.functions().into_iter().take(SAMPLES);
        let errors: Vec<_> = functions.map(|one| distances(&one, batch.query.inputs())).collect();
        any.extend(evaluation::mode_coverage(&errors, f64::INFINITY)?);
        close.extend(evaluation::mode_coverage(&errors, CLOSE)?);
        Ok(())
    })?;
    Ok([any, close])
}

fn measure(
    bench: &Bench,
    (method, candidates): (&str, &[Contender]),
    [validation, test, _]: [usize; 3],
    (tasks, curves): &(Episodes, Vec<Curve>),
    keys: Keys,
) -> anyhow::Result<Measured> {
    let winner = course(5, validation, keys).best(bench, candidates)?;
    let (learner, mut measured) = (winner.learner, Measured::new(winner.chosen));
    for (setting, shots) in [(DEFAULT, 5), (TWO_SHOTS, 2)] {
        let tasks = Tasks::Drawn(&family(shots), test, keys.test.child(setting));
        measured.regression(setting, &evaluation::regression(&learner, tasks, keys.sampling)?);
    }
    let nll = evaluation::score(&learner, tasks, keys.sampling, evaluation::nll)?;
    let [any, close] = coverage(&learner, tasks, keys.sampling)?;
    for (metric, score) in [("nll", nll), ("coverage", any), ("close_coverage", close)] {
        measured.score(AMBIGUOUS, metric, score.summary());
    }
    for (task, curve) in curves.iter().enumerate().take(4) {
        let (support, truth) = ((&tasks.support, task), |x| curve.at(x));
        let chart = few_shot::sampled_functions(method, &learner, support, truth, keys.sampling)?;
        measured.plot(chart.y_range(-10.0, 10.0));
    }
    Ok(measured)
}

fn cells(&Setup { tier, seed, .. }: &Setup) -> anyhow::Result<Vec<Cell>> {
    // Validation tasks, test tasks, and ambiguous test tasks.
    let sizes = match tier {
        Tier::Smoke => [2, 2, 2],
        Tier::Quick => [200, 500, 200],
        Tier::Full => [500, 2_000, 500],
    };
    let keys = Keys::new(seed, "sines and lines");
    let ambiguous = Rc::new(LazyCell::new(move || ambiguous(sizes[2], keys.test.child(AMBIGUOUS))));
    let cell = |method| {
        let ambiguous = ambiguous.clone();
        let candidates = Contender::at(tier, candidates(method));
        Cell::new(
            method,
            [DEFAULT, TWO_SHOTS, AMBIGUOUS],
            json!([candidates, sizes]),
            move |bench| measure(bench, (method, &candidates), sizes, &ambiguous, keys),
        )
    };
    Ok(METHODS.map(cell).into())
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let all = [
        ("NLL, 5 shots", DEFAULT, "nll"),
        ("MSE, 5 shots", DEFAULT, "mse"),
        ("in 90%, 5 shots", DEFAULT, "coverage90"),
        ("NLL, 2 shots", TWO_SHOTS, "nll"),
        ("MSE, 2 shots", TWO_SHOTS, "mse"),
        ("in 90%, 2 shots", TWO_SHOTS, "coverage90"),
    ];
    let ambiguous = [
        ("NLL", AMBIGUOUS, "nll"),
        ("families covered", AMBIGUOUS, "coverage"),
        ("by close samples", AMBIGUOUS, "close_coverage"),
    ];
    vec![
        (
            "All tasks: the NLL and squared error of a query, and the share of queries inside the 90% interval.",
            few_shot::table(rows, &all, &[]),
        ),
        (
            "Two-shot tasks that the exact posterior finds ambiguous: how many of the two families ten samples cover.",
            few_shot::table(rows, &ambiguous, &[]),
        ),
    ]
}
