//! Omniglot without transduction, and MNIST as a shifted test.
//!
//! One prototypical network gives the features of all methods but `maml`, which adapts a whole
//! convolutional network of its own.

use std::{cell::OnceCell, path::PathBuf, rc::Rc, sync::Arc};

use anyhow::Context;
use priorwise_core::{
    Key,
    classes::{Class, ClassSettings, ClassTasks, FeatureTasks},
    episodes::TaskSource,
    images::{ImageShape, Images},
};
use priorwise_data::{Mnist, Omniglot};
use priorwise_fewshot::{
    MetaTrainer, Training, VersaSettings,
    evaluation::{self, Tasks},
    gradient::{Adaptation, MamlSettings},
    protonet::{ProtoNet, four_blocks},
};
use priorwise_ops::{Activation, Layers, Moments};
use priorwise_run::report::{Plot, Table};
use rand::RngExt;
use serde::Serialize;
use serde_json::json;

use super::{
    Experiment, Row, Setup, Tier,
    cell::{Cell, Finished, Measured},
    contender::{self, Body, Contender, Course, Design},
    few_shot::{self, Keys, once},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "omniglot",
    question: "How accurate and how well calibrated are few-shot classifiers of real handwriting?",
    headline: false,
    needs_data: Some(|setup| Characters::read(setup.tier, &setup.data).map(drop)),
    cells,
    tables,
    plots,
};

/// Ways and shots.
const SIZES: [[usize; 2]; 4] = [[5, 1], [5, 5], [20, 1], [20, 5]];
const ON_FEATURES: [&str; 4] = ["protonet", "maml-last-layer", "versa", "bayes-lda"];
const BACKBONE: &str = "backbone";

fn setting([ways, shots]: [usize; 2], shifted: bool) -> String {
    format!("ways={ways},shots={shots}{}", if shifted { ",data=mnist" } else { "" })
}

/// The prototypical network that gives the features.
#[derive(Clone, Copy, Serialize)]
struct Backbone {
    filters: usize,
    episode: ClassSettings,
    sharpness: f32,
    training: Training,
    /// The images whose moments it keeps.
    moments: usize,
}

#[derive(Clone, Copy, Serialize)]
struct Budget {
    backbone: Backbone,
    /// Query images of each class in a task.
    queries: usize,
    validation_queries: usize,
    test_queries: usize,
}

fn budget(tier: Tier) -> Budget {
    let (filters, ways, iterations, moments, queries, validation_queries, test_queries) = match tier
    {
        Tier::Smoke => (2, 2, 2, 2, 1, 10, 10),
        Tier::Quick => (64, 64, 1_000, 500, 15, 10_000, 20_000),
        Tier::Full => (64, 96, 16_000, 1_000, 15, 50_000, 100_000),
    };
    let episode = ClassSettings { distortion: 1.0, mirrors: true, ..plain([ways, 1], 1) };
    let training = Training { iterations, tasks: 1, learning_rate: 5e-3, ..Training::default() };
    let backbone = Backbone { filters, episode, sharpness: 0.2, training, moments };
    Budget { backbone, queries, validation_queries, test_queries }
}

/// Turned characters are further classes, as in Vinyals et al. 2016.
fn plain([ways, shots]: [usize; 2], queries: usize) -> ClassSettings {
    ClassSettings { ways, shots, queries, rotations: true, ..ClassSettings::default() }
}

/// What is tried for `method` at `full`. All was tuned on the validation alphabets.
fn candidates(method: &str, [ways, _]: [usize; 2]) -> Vec<Contender> {
    let head =
        |design, widths: &[usize], rate| Contender::new(design, widths, (1_000, 40 / ways, rate));
    let last = |steps, rate| Adaptation {
        last_layer: true,
        initial_gain: 0.0,
        ..Adaptation::new(steps, rate)
    };
    let maml = |adaptation| Design::Maml(MamlSettings { adaptation, ..MamlSettings::default() });
    match method {
        "maml" => {
            let adaptation =
                Adaptation { test_steps: 3, initial_gain: 1.0, ..Adaptation::new(1, 0.4) };
            vec![Contender::new(maml(adaptation), &[64; 4], (12_000, 4, 3e-3))]
        }
        "maml-last-layer" => {
            [0.15, 0.05, 0.4].map(|rate| head(maml(last(10, rate * ways as f64)), &[], 1e-3)).into()
        }
        "protonet" => vec![head(Design::Protonet { sharpness: 1.0 }, &[], 1e-2)],
        "bayes-lda" => vec![head(Design::Lda {}, &[], 2e-2)],
        _ => {
            let settings = VersaSettings {
                hidden: vec![64],
                from_prototypes: true,
                initial_log_sd: -1.5,
                ..VersaSettings::default()
            };
            vec![head(Design::Versa(settings), &[], 1e-3)]
        }
    }
}

/// The classes of each part. The validation alphabets are new to the backbone, so learners on its
/// features train on three quarters of their characters, and are tuned on the rest.
struct Characters {
    training: Vec<Class>,
    held_out: Vec<Class>,
    validation: Vec<Class>,
    test: Vec<Class>,
    digits: Vec<Class>,
}

impl Characters {
    fn read(tier: Tier, data: &Option<PathBuf>) -> anyhow::Result<Self> {
        let (Omniglot { train, validation, test }, digits) = match tier {
            Tier::Smoke => {
                let [train, validation, test] = [(2, 0), (8, 1), (2, 2)].map(noise);
                (Omniglot { train, validation, test }, noise((5, 3)))
            }
            _ => {
                let folder = data.clone().unwrap_or("data".into());
                let advice = "name the folder of data sets with `--data` or PRIORWISE_DATA";
                let omniglot = Omniglot::read(&folder.join("omniglot")).context(advice)?;
                (omniglot, Mnist::Test.read(&folder.join("mnist")).context(advice)?)
            }
        };
        let part = |tuning: bool| {
            let own = validation.iter().enumerate().filter(|(at, _)| (at % 4 == 0) == tuning);
            own.map(|(_, class)| class.clone()).collect()
        };
        Ok(Self { training: train, held_out: part(false), validation: part(true), test, digits })
    }

    fn image(&self) -> ImageShape {
        self.training[0].images.shape()
    }

    /// Tasks on `first`, and then on the validation characters, the test characters and the digits.
    fn tasks(&self, first: ClassTasks, episode: ClassSettings) -> anyhow::Result<[ClassTasks; 4]> {
        let upright = ClassSettings { rotations: false, ..episode };
        let [validation, test] =
            [&self.validation, &self.test].map(|of| ClassTasks::new(of, episode));
        Ok([first, validation?, test?, ClassTasks::new(&self.digits, upright)?])
    }
}

/// Stand-ins that need no data set: classes of two random images.
fn noise((classes, seed): (usize, u64)) -> Vec<Class> {
    let shape = ImageShape::grey(16);
    let class = |key: Key| {
        let pixels = key.rng().random_iter().take(2 * shape.values()).collect();
        Class { name: "noise".into(), images: Images::new(shape, pixels).expect("two images") }
    };
    Key::new(seed).indices(0..classes).into_iter().map(class).collect()
}

/// Trains the backbone, and computes the features of the held-out, validation and test characters
/// and of the digits.
fn features(
    bench: &Bench,
    data: &Characters,
    plan: Backbone,
    keys: Keys,
) -> anyhow::Result<Vec<FeatureTasks>> {
    let source = ClassTasks::new(&data.training, plan.episode)?;
    let network = Some(four_blocks(data.image(), plan.filters)?);
    let method =
        ProtoNet::new(source.shape(), network, plan.sharpness, keys.weights, &bench.device)?;
    let trainer = MetaTrainer::new(method, Arc::new(source), plan.training, keys.training)?;
    let learner = few_shot::train(bench, BACKBONE, trainer)?;

    let clean = ClassTasks::new(&data.training, plain([plan.moments, 1], 1))?;
    let extractor =
        learner.method().extractor(clean.episodes(1, keys.training).support.inputs())?;
    let episode = plain(SIZES[0], 1);
    let held_out = ClassTasks::new(&data.held_out, ClassSettings { mirrors: true, ..episode })?;
    let embed = |tasks| Ok(FeatureTasks::new(tasks, |rows| extractor.features(rows))?);
    data.tasks(held_out, episode)?.iter().map(embed).collect()
}

/// The network of Finn, Abbeel and Levine 2017, without its last layer: strided convolutions.
fn strided(image: ImageShape) -> Body {
    let block = |layers: Layers, &filters: &usize| {
        layers.conv(filters, 3, 2).normalise(Moments::Support).activate(Activation::Relu)
    };
    Box::new(move |widths| widths.iter().fold(Layers::image(image), block))
}

/// What the cells of one run have in common. The first that needs a part makes it.
struct Shared {
    tier: Tier,
    folder: Option<PathBuf>,
    keys: Keys,
    data: OnceCell<Characters>,
    features: OnceCell<Vec<FeatureTasks>>,
}

impl Shared {
    /// The network's body, and training, validation, test and, for five ways, shifted tasks.
    fn sources(
        &self,
        bench: &Bench,
        whole: bool,
        size @ [ways, shots]: [usize; 2],
    ) -> anyhow::Result<(Body, Vec<Arc<dyn TaskSource>>)> {
        let Budget { backbone, queries, .. } = budget(self.tier);
        let data = once(&self.data, || Characters::read(self.tier, &self.folder))?;
        if whole {
            // It sees each image only a few times, so distortion would just slow it down.
            let training = ClassSettings { mirrors: true, ..plain(size, queries.min(3)) };
            let all =
                data.tasks(ClassTasks::new(&data.training, training)?, plain(size, queries))?;
            return Ok((strided(data.image()), all.map(|tasks| Arc::new(tasks) as _).into()));
        }
        let all = once(&self.features, || features(bench, data, backbone, self.keys))?;
        let resize = |tasks: &FeatureTasks| Ok(Arc::new(tasks.resized(ways, shots, queries)?) as _);
        let sources = all[..if ways == 5 { 4 } else { 3 }].iter().map(resize);
        Ok((contender::perceptron(all[0].shape().inputs), sources.collect::<anyhow::Result<_>>()?))
    }

    fn measure(
        &self,
        bench: &Bench,
        method: &str,
        size: [usize; 2],
        candidates: &[Contender],
    ) -> anyhow::Result<Measured> {
        let (budget, keys) = (budget(self.tier), self.keys);
        let tasks = |queries: usize| queries.div_ceil(size[0] * budget.queries);
        let (body, sources) = self.sources(bench, method == "maml", size)?;
        // Rows of pixels are large, and `maml` has only a temperature to choose.
        let validations =
            tasks(budget.validation_queries / if method == "maml" { 5 } else { 1 }).max(2);
        let validation = Arc::new(sources[1].episodes(validations, keys.validation));
        let winner = Course { source: sources[0].clone(), validation, body, keys }
            .best(bench, candidates)?;
        let mut measured = Measured::new(winner.chosen);
        for (source, shifted) in sources[2..].iter().zip([false, true]) {
            let tasks = Tasks::Drawn(source.as_ref(), tasks(budget.test_queries), keys.test);
            let scores = evaluation::classification(&winner.calibrated, tasks, keys.sampling)?;
            measured.classification(&setting(size, shifted), &scores);
        }
        Ok(measured)
    }
}

fn cells(&Setup { tier, seed, ref data }: &Setup) -> anyhow::Result<Vec<Cell>> {
    let (keys, folder) = (Keys::new(seed, "omniglot"), data.clone());
    let shared =
        Rc::new(Shared { tier, folder, keys, data: OnceCell::new(), features: OnceCell::new() });
    let cell = |method: &'static str, size: [usize; 2]| {
        let (shared, candidates) = (shared.clone(), Contender::at(tier, candidates(method, size)));
        let settings = [false, true].into_iter().filter(|&shifted| !shifted || size[0] == 5);
        let definition = json!([candidates, budget(tier)]);
        let measure = move |bench: &Bench| shared.measure(bench, method, size, &candidates);
        Cell::new(method, settings.map(|shifted| setting(size, shifted)), definition, measure)
    };
    let sizes = match tier {
        Tier::Smoke => &SIZES[..1],
        Tier::Quick => &[SIZES[0], SIZES[2]][..],
        Tier::Full => &SIZES[..],
    };
    let on_features = sizes.iter().flat_map(|&size| ON_FEATURES.map(|method| cell(method, size)));
    let on_features = on_features.map(|cell| cell.sharing(BACKBONE, json!(budget(tier).backbone)));
    Ok(on_features.chain((tier != Tier::Quick).then(|| cell("maml", SIZES[0]))).collect())
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    const TITLES: [&str; 4] = ["5-way 1-shot", "5-way 5-shot", "20-way 1-shot", "20-way 5-shot"];
    let by_size = |metric, published| {
        let settings = SIZES.map(|size| setting(size, false));
        let columns: Vec<_> =
            TITLES.iter().zip(&settings).map(|(&title, at)| (title, at.as_str(), metric)).collect();
        few_shot::table(rows, &columns, published)
    };
    let [one, five] = [SIZES[0], SIZES[1]].map(|size| setting(size, true));
    let shifted = [
        ("1-shot accuracy", one.as_str(), "accuracy"),
        ("1-shot NLL", &one, "nll"),
        ("1-shot ECE", &one, "ece"),
        ("5-shot accuracy", &five, "accuracy"),
        ("5-shot NLL", &five, "nll"),
        ("5-shot ECE", &five, "ece"),
    ];
    let published: [(&str, &[&str]); 2] =
        [("protonet", &["0.988", "0.997", "0.960", "0.989"]), ("maml", &["0.987, transductive"])];
    vec![
        (
            "Accuracy on Omniglot, with the published figure in parentheses.",
            by_size("accuracy", &published),
        ),
        ("NLL on Omniglot. Both forms of MAML have a fitted temperature.", by_size("nll", &[])),
        ("ECE on Omniglot.", by_size("ece", &[])),
        ("MNIST, 5-way, with nothing fitted to it.", few_shot::table(rows, &shifted, &[])),
    ]
}

fn plots(finished: &[Finished]) -> Vec<Plot> {
    let all =
        [false, true].into_iter().flat_map(|shifted| SIZES.map(|size| setting(size, shifted)));
    let reported =
        |at: &String| finished.iter().flat_map(|cell| &cell.rows).any(|row| row.setting == *at);
    all.filter(reported).map(|at| few_shot::reliability(&at, finished, &at).into()).collect()
}
