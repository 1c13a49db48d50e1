//! Neural processes on draws from Gaussian processes (Lee et al. 2020; Nguyen and Grover 2022).

use std::{iter, sync::Arc};

use priorwise_core::{
    Key,
    episodes::{Episodes, TaskSource},
    fewshot::{FewShot, Ragged, Regression},
};
use priorwise_fewshot::{
    MetaTrainer, Training,
    evaluation::{self, PerTask},
    heads::{HeadSettings, MixtureSettings},
    joint::{self, Blocks},
    process::{Aggregator, Axis, Latent, NeuralProcess, ProcessSettings},
};
use priorwise_gp::IntegratedGp;
use priorwise_run::report::{Chart, Plot, Point, Table};
use priorwise_tasks::{GpDraws, GpKernel};
use serde::Serialize;
use serde_json::json;

use super::{
    Experiment, Row, Setup, Tier,
    cell::{Cell, Finished, Measured},
    few_shot::{self, Keys},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "np-regression",
    question: "How near do neural processes come to the Bayes-optimal predictor?",
    headline: false,
    needs_data: None,
    cells,
    tables,
    plots,
};

const KERNELS: [(&str, GpKernel); 3] =
    [("rbf", GpKernel::Rbf), ("matern", GpKernel::Matern), ("periodic", GpKernel::Periodic)];

const MARGINAL: &str = "log-likelihood";
const JOINT: &str = "joint-log-likelihood";
const BY_CONTEXT: &str = "by context";

/// The test tasks of each score, and the points and joint draws of a picture.
#[derive(Clone, Copy, Serialize)]
struct Sizes {
    rbf_marginal: usize,
    rbf_joint: usize,
    shifted: usize,
    /// The most points in a test task.
    rows: usize,
    picture: [usize; 2],
}

impl Sizes {
    fn at(tier: Tier) -> Self {
        let ([rbf_marginal, rbf_joint, shifted], rows, picture) = match tier {
            Tier::Smoke => ([2, 2, 2], 6, [2, 1]),
            Tier::Quick => ([2000, 200, 50], 49, [48, 4]),
            Tier::Full => ([48_000, 4800, 1600], 49, [48, 6]),
        };
        Self { rbf_marginal, rbf_joint, shifted, rows, picture }
    }

    /// Each task draws its own sizes, which narrows the intervals and leaves the mean as it is.
    fn family(self, kernel: GpKernel) -> GpDraws {
        let (rows, support) = (self.rows, 3..=self.rows - 3);
        GpDraws { sizes_per_batch: false, rows, support, ..GpDraws::tnp(kernel) }
    }

    /// The tasks of the marginal score and of the joint one.
    fn tasks(self, kernel: GpKernel) -> [usize; 2] {
        if kernel == GpKernel::Rbf {
            [self.rbf_marginal, self.rbf_joint]
        } else {
            [self.shifted; 2]
        }
    }
}

/// Each method's settings and training.
fn learners(tier: Tier) -> Vec<(&'static str, ProcessSettings, Training)> {
    let latent = Some(Latent { samples: 50, ..Latent::default() });
    let mixture = Some(HeadSettings::Mixture(MixtureSettings { components: 3, least_sd: 0.01 }));
    let rotary = ProcessSettings {
        encoder: 2,
        aggregator: Aggregator::Transformer { heads: 4, layers: 6, wavelengths: Some([0.3, 12.0]) },
        head: mixture,
        ..ProcessSettings::tnp()
    };
    let cells = if tier == Tier::Smoke { 3 } else { 129 };
    let grid = ProcessSettings::convcnp(vec![Axis { low: -2.0, high: 2.0, cells }]);
    // Updates at `quick` and at `full`, and the first learning rate.
    let all = [
        (
            "cnp",
            ProcessSettings { width: 128, decoder: vec![128; 3], ..ProcessSettings::cnp() },
            [5000, 60_000],
            1e-3,
        ),
        ("np", ProcessSettings { latent, ..ProcessSettings::np() }, [0, 40_000], 2e-3),
        ("anp", ProcessSettings { latent, ..ProcessSettings::anp() }, [0, 30_000], 2e-3),
        ("convcnp", grid, [0, 15_000], 2e-3),
        ("tnp", ProcessSettings::tnp(), [3000, 40_000], 1e-3),
        ("tnp-rotary", rotary, [2500, 100_000], 2e-3),
    ];
    let sized = |(method, mut settings, [quick, full], learning_rate): (
        _,
        ProcessSettings,
        [usize; 2],
        _,
    )| {
        let mut training =
            Training { tasks: 16, learning_rate, max_norm: 1.0, ..Training::default() };
        training.iterations = match tier {
            Tier::Smoke => {
                (settings.width, settings.encoder, settings.decoder) = (8, 1, Vec::new());
                if let Aggregator::Transformer { layers, .. } = &mut settings.aggregator {
                    *layers = 1;
                }
                training.tasks = 2;
                2
            }
            Tier::Quick => quick,
            Tier::Full => full,
        };
        (training.iterations > 0).then_some((method, settings, training))
    };
    all.into_iter().filter_map(sized).collect()
}

/// The test tasks, with those of like size together so that little is padding.
fn test_tasks(sizes: Sizes, kernel: GpKernel, count: usize, keys: Keys) -> Episodes {
    let tasks = sizes.family(kernel).episodes(count, keys.test);
    let size =
        |&task: &usize| [&tasks.query, &tasks.support].map(|of| of.inputs().rows_of(task).len());
    let mut order: Vec<_> = (0..count).collect();
    order.sort_by_key(size);
    tasks.select(&order)
}

fn marginal<L: FewShot>(learner: &L, tasks: &Episodes, key: Key) -> anyhow::Result<PerTask> {
    let nll = evaluation::score(learner, tasks, key, evaluation::nll)?;
    Ok(PerTask(nll.0.iter().map(|nll| -nll).collect()))
}

/// The mean score at each size of the context.
fn by_context(scores: &PerTask, tasks: &Episodes) -> Vec<Point> {
    let sizes: Vec<_> = tasks.support.inputs().lengths().collect();
    let mean = |size: usize| {
        let own = scores.0.iter().zip(&sizes).filter(|(_, rows)| **rows == size);
        (size as f64, PerTask(own.map(|(&score, _)| score).collect()).mean())
    };
    (1..50).filter(|size| sizes.contains(size)).map(mean).collect()
}

/// Scores and draws a learner on the tasks of `kernel`.
fn score<L: FewShot<Prediction: Regression>>(
    (learner, method): (&L, &str),
    (setting, kernel): (&str, GpKernel),
    joint: impl Fn(&Episodes) -> anyhow::Result<PerTask>,
    (sizes, keys): (Sizes, Keys),
    measured: &mut Measured,
) -> anyhow::Result<()> {
    let [each, together] = sizes.tasks(kernel).map(|count| test_tasks(sizes, kernel, count, keys));
    let scores = marginal(learner, &each, keys.sampling)?;
    measured.score(setting, MARGINAL, scores.summary());
    measured.score(setting, JOINT, joint(&together)?.summary());
    if kernel == GpKernel::Rbf {
        measured.curve(BY_CONTEXT, by_context(&scores, &each));
        measured.plot(picture(learner, method, sizes.picture, keys)?);
    }
    Ok(())
}

/// The mean, a band of two deviations and some joint draws, for one task of six points.
fn picture<L: FewShot<Prediction: Regression>>(
    learner: &L,
    method: &str,
    [points, draws]: [usize; 2],
    keys: Keys,
) -> anyhow::Result<Chart> {
    let family =
        GpDraws { support: 6..=6, length: 0.4..=0.4, scale: 0.7..=0.7, ..GpDraws::default() };
    let context = family.episodes(1, keys.test.child("picture")).support;
    let grid = few_shot::ticks(-2.0, 2.0, points);
    let prediction = few_shot::predict_one(learner, &context, 0, grid.clone(), keys.sampling)?;
    let (mean, sd) = (prediction.mean(), prediction.sd());
    let band = |sds: f64| {
        let values = mean.values().iter().zip(sd.values()).map(move |(mean, sd)| mean + sds * sd);
        grid.iter().copied().zip(values)
    };
    // A stride that shares no factor with their number spreads the first points out.
    let order: Vec<_> = (0..points).map(|at| at * 29 % points).collect();
    let queries = Ragged::new(1, [points], grid.clone())?.gather(vec![order; draws]);
    let contexts = context.gather(iter::repeat_n(0..6, draws));
    let drawn = joint::sample(learner, &contexts, &queries, Blocks::SINGLE, keys.sampling)?;
    let line = |draw| {
        let point = |row| (queries.row(row)[0], drawn.row(row)[0]);
        let mut line: Vec<Point> = drawn.rows_of(draw).map(point).collect();
        line.sort_by(|a, b| a.0.total_cmp(&b.0));
        line
    };
    let chart =
        Chart::new(method, "x", "y").small().x_range(-2.0, 2.0).samples((0..draws).map(line));
    let chart = chart.reference("", band(-2.0)).reference("", band(2.0)).line("", band(0.0));
    Ok(chart.points("", few_shot::points(&context, 0)))
}

fn measure_learner(
    bench: &Bench,
    (method, settings, training): &(&str, ProcessSettings, Training),
    (sizes, keys): (Sizes, Keys),
) -> anyhow::Result<Measured> {
    let source = GpDraws::tnp(GpKernel::Rbf);
    let process =
        NeuralProcess::new(source.shape(), None, settings.clone(), keys.weights, &bench.device)?;
    let trainer = MetaTrainer::new(process, Arc::new(source), *training, keys.training)?;
    let learner = few_shot::train(bench, method, trainer)?;
    let mut measured = Measured::new(json!({"process": settings, "training": training}));
    let joint = |tasks: &Episodes| {
        Ok(joint::log_likelihood(&learner, tasks, Blocks::SINGLE, keys.sampling)?)
    };
    for kernel in KERNELS {
        score((&learner, method), kernel, joint, (sizes, keys), &mut measured)?;
    }
    Ok(measured)
}

fn exact_joint(oracle: &IntegratedGp, tasks: &Episodes) -> anyhow::Result<PerTask> {
    let sums = oracle.joint_log_prob(&oracle.adapt(&tasks.support, Key::new(0))?, &tasks.query)?;
    let rows = tasks.query.inputs().lengths();
    Ok(PerTask(sums.iter().zip(rows).map(|(sum, rows)| sum / rows as f64).collect()))
}

/// Periodic tasks each get an oracle of their own, which has a hint of the period.
fn measure_oracle((sizes, keys): (Sizes, Keys)) -> anyhow::Result<Measured> {
    let mut measured = Measured::default();
    let [rbf, matern, (setting, periodic)] = KERNELS;
    for kernel in [rbf, matern] {
        let oracle = sizes.family(kernel.1).oracle()?;
        let joint = |tasks: &Episodes| exact_joint(&oracle, tasks);
        score((&oracle, "gp-oracle"), kernel, joint, (sizes, keys), &mut measured)?;
    }
    let family = sizes.family(periodic);
    let (tasks, truths) = family.draw(sizes.shifted, keys.test);
    let [mut each, mut together] = [PerTask::default(), PerTask::default()];
    for (task, truth) in truths.iter().enumerate() {
        let (oracle, task) = (family.oracle_through(truth)?, tasks.select(&[task]));
        each.extend(marginal(&oracle, &task, keys.sampling)?);
        together.extend(exact_joint(&oracle, &task)?);
    }
    measured.score(setting, MARGINAL, each.summary()).score(setting, JOINT, together.summary());
    Ok(measured)
}

fn cells(&Setup { tier, seed, .. }: &Setup) -> anyhow::Result<Vec<Cell>> {
    let (sizes, keys) = (Sizes::at(tier), Keys::new(seed, "gp draws"));
    let settings = KERNELS.map(|(setting, _)| setting);
    let cell = |learner: (&'static str, _, _)| {
        let (method, training) = (learner.0, json!(learner));
        let measure = move |bench: &Bench| measure_learner(bench, &learner, (sizes, keys));
        // Under a name of its own, the training outlives a change of the test.
        Cell::new(method, settings, json!(sizes), measure).sharing(method, training)
    };
    let oracle =
        Cell::new("gp-oracle", settings, json!(sizes), move |_| measure_oracle((sizes, keys)));
    Ok(learners(tier).into_iter().map(cell).chain([oracle]).collect())
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let table = |metric, published: &str| {
        let columns = KERNELS.map(|(setting, _)| (setting, setting, metric));
        few_shot::table(rows, &columns, &[("tnp", &[published])])
    };
    vec![
        (
            "Marginal log-likelihood of a query; in parentheses, the published TNP-D.",
            table(MARGINAL, "1.39"),
        ),
        (
            "Joint log-likelihood per query; in parentheses, the published TNP-A.",
            table(JOINT, "1.63"),
        ),
    ]
}

fn plots(finished: &[Finished]) -> Vec<Plot> {
    let chart = Chart::new("RBF tasks", "context points", "log-likelihood");
    vec![few_shot::compare(chart, finished, BY_CONTEXT).into()]
}
