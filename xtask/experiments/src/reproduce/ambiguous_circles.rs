//! Circles (Finn, Xu and Levine 2018): one point inside says little of a circle's place and size.

use std::sync::Arc;

use priorwise_core::{
    Key,
    episodes::TaskSource,
    fewshot::{Classification, Labelled, Ragged},
};
use priorwise_fewshot::{
    black_box::{AmortisedSettings, Architecture, Objective},
    evaluation::{self, Tasks},
    gradient::{Adaptation, Jitter, MamlSettings, PlatipusSettings, Samples},
};
use priorwise_run::report::{Chart, Field, Table};
use priorwise_tasks::{Circle, Circles};
use serde_json::json;

use super::{
    Experiment, Row, Setup, Tier,
    cell::{Cell, Measured},
    contender::{Contender, Course, Design, Winner, perceptron},
    few_shot::{self, DEFAULT, Keys},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "ambiguous-circles",
    question: "From one point inside a circle, do sampled classifiers show where it may lie?",
    headline: false,
    needs_data: None,
    cells,
    tables,
    plots: |finished| vec![few_shot::reliability("Reliability", finished, DEFAULT).into()],
};

const METHODS: [&str; 5] = ["maml", "maml-noise", "platipus", "amortised-vi", "versa"];

/// What is tried for `method` at `full`. All was tuned under another seed.
fn candidates(method: &str) -> Vec<Contender> {
    let (samples, descent) = (Samples { training: 1, test: 32 }, |rate| Adaptation::new(3, rate));
    let adapting = |design, iterations| Contender::new(design, &[48; 2], (iterations, 16, 5e-3));
    let maml = |rate, jitter| {
        let settings =
            MamlSettings { adaptation: descent(rate), jitter, samples, ..Default::default() };
        adapting(Design::Maml(settings), if jitter.is_some() { 15_000 } else { 30_000 })
    };
    let amortised = |objective, training_samples, iterations| {
        let (rows, pooled, decoder) = (vec![32; 2], vec![32], vec![48; 2]);
        let architecture = Architecture { rows, pooled, code: 3, decoder, ..Default::default() };
        let settings = AmortisedSettings {
            architecture,
            objective,
            training_samples,
            samples: 200,
            prior_share: 0.0,
            ..Default::default()
        };
        Contender::new(Design::Amortised(settings), &[], (iterations, 16, 5e-3))
    };
    match method {
        "maml" => [0.03, 0.01].map(|rate| maml(rate, None)).into(),
        "maml-noise" => vec![maml(0.03, Some(Jitter::Weights(0.02)))],
        "platipus" => {
            let settings =
                PlatipusSettings { adaptation: descent(0.03), samples, ..Default::default() };
            vec![adapting(Design::Platipus(settings), 10_000)]
        }
        "amortised-vi" => vec![amortised(Objective::AgainstSupport, 1, 30_000)],
        _ => vec![amortised(Objective::Predictive, 4, 12_000)],
    }
}

/// The chance of being inside, ten sampled boundaries, the true circle and the support point.
fn boundaries(
    method: &str,
    winner: &Winner,
    (support, task, circle): (&Labelled, usize, &Circle),
    key: Key,
) -> anyhow::Result<Chart> {
    let ticks = few_shot::ticks(0.0, 5.0, 26);
    let grid: Vec<f64> = Field::grid(&ticks).into_iter().flat_map(|(x, y)| [x, y]).collect();
    let predict = |learner| few_shot::predict_one(learner, support, task, grid.clone(), key);
    let inside = |of: &Ragged| Field::new(&ticks, (0..of.rows()).map(|row| of.row(row)[1]));
    let rim = few_shot::ticks(0.0, std::f64::consts::TAU, 49).into_iter().map(|angle| {
        let Circle { centre: [x, y], radius } = circle;
        (x + radius * angle.cos(), y + radius * angle.sin())
    });
    let inputs = support.inputs();
    Ok((Chart::new(method, "x₁", "x₂").small().x_range(0.0, 5.0).y_range(0.0, 5.0))
        .shading(inside(&predict(&winner.calibrated)?.probabilities()))
        .boundaries(predict(&winner.learner)?.functions().iter().take(10).map(inside))
        .reference("", rim)
        .points("", inputs.rows_of(task).map(|row| (inputs.row(row)[0], inputs.row(row)[1]))))
}

fn measure(
    bench: &Bench,
    (method, candidates): (&str, &[Contender]),
    [validation, test, plotted]: [usize; 3],
    keys: Keys,
) -> anyhow::Result<Measured> {
    let circles = Circles::default();
    let validation = Arc::new(circles.episodes(validation, keys.validation));
    let source = Arc::new(Circles { queries: 50, ..Circles::default() });
    let winner =
        Course { source, validation, body: perceptron(2), keys }.best(bench, candidates)?;
    let tasks = Tasks::Drawn(&circles, test, keys.test);
    let mut measured = Measured::new(winner.chosen.clone());
    let scores = evaluation::classification(&winner.calibrated, tasks, keys.sampling)?;
    let joint = evaluation::score(&winner.learner, tasks, keys.sampling, |prediction, labels| {
        evaluation::joint_cross_entropy(&prediction.functions(), labels)
    })?;
    measured.classification(DEFAULT, &scores).score(DEFAULT, "joint_nll", joint.summary());
    measured.against("maml", [DEFAULT, "nll"], scores.nll);
    let (shown, truths) = circles.draw(plotted, keys.test.child("plots"));
    for (task, circle) in truths.iter().enumerate() {
        measured.plot(boundaries(method, &winner, (&shown.support, task, circle), keys.sampling)?);
    }
    Ok(measured)
}

fn cells(&Setup { tier, seed, .. }: &Setup) -> anyhow::Result<Vec<Cell>> {
    // Validation tasks, test tasks and plotted tasks.
    let sizes = match tier {
        Tier::Smoke => [2, 2, 1],
        Tier::Quick => [500, 2_000, 4],
        Tier::Full => [1_000, 5_000, 4],
    };
    let keys = Keys::new(seed, "circles");
    let cell = |method| {
        let candidates = Contender::at(tier, candidates(method));
        Cell::new(method, [DEFAULT], json!([candidates, sizes]), move |bench| {
            measure(bench, (method, &candidates), sizes, keys)
        })
    };
    Ok(METHODS.map(cell).into())
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let columns = [
        ("NLL", "nll"),
        ("below maml, paired", "nll_gain"),
        ("joint NLL", "joint_nll"),
        ("accuracy", "accuracy"),
        ("ECE", "ece"),
    ];
    let columns = columns.map(|(title, metric)| (title, DEFAULT, metric));
    let caption = "Queries of one-shot tasks. `maml` and `maml-noise` have a fitted temperature.";
    vec![(caption, few_shot::table(rows, &columns, &[]))]
}
