//! The ambiguous-CelebA construction of Finn, Xu and Levine 2018, on any images with attributes.

use std::{
    cell::OnceCell,
    fs,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use anyhow::Context;
use priorwise_core::{
    Key,
    attributes::{Ambiguous, AttributeSettings, AttributeTasks},
    episodes::TaskSource,
    fewshot::{FewShot, Labelled},
    images::ImageShape,
};
use priorwise_data::read_attributed;
use priorwise_fewshot::{
    Error, VersaSettings,
    evaluation::{self, PerTask, Tasks},
    gradient::{
        Adaptation, BmamlLoss, BmamlSettings, Jitter, MamlSettings, PlatipusSettings, Samples,
    },
};
use priorwise_ops::{Activation, Layers, Moments};
use priorwise_run::report::{Images, Plot, Table};
use priorwise_tasks::Faces;
use serde::Serialize;
use serde_json::json;

use super::{
    Experiment, Row, Setup, Tier,
    cell::{Cell, Finished, Measured},
    contender::{AnyLearner, Contender, Course, Design},
    few_shot::{self, DEFAULT, Keys},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "ambiguous-attributes",
    question: "When a support set fits three classifiers, do ten samples cover them?",
    headline: false,
    needs_data: None,
    cells,
    tables,
    plots,
};

const METHODS: [&str; 5] = ["maml", "maml-noise", "platipus", "bmaml", "versa"];

/// The setting of a user's images, and their folder under `--data`.
const CELEBA: &str = "celeba";

const SAMPLES: usize = 10;

/// What is tried for `method` at `full`. All was tuned on generated faces under another seed.
fn candidates(method: &str) -> Vec<Contender> {
    let samples = Samples { training: 1, test: SAMPLES };
    let descent = |rate| Adaptation { last_layer: true, ..Adaptation::new(5, rate) };
    let contender = |design| Contender::new(design, &[16, 32], (3_000, 8, 3e-3));
    let maml = |rate, jitter| {
        let adaptation = descent(rate);
        contender(Design::Maml(MamlSettings { adaptation, jitter, samples, ..Default::default() }))
    };
    match method {
        "maml" => [0.3, 1.0].map(|rate| maml(rate, None)).into(),
        "maml-noise" => [0.1, 0.3].map(|sd| maml(0.3, Some(Jitter::Weights(sd)))).into(),
        "platipus" => vec![contender(Design::Platipus(PlatipusSettings {
            adaptation: descent(0.3),
            samples,
            ..Default::default()
        }))],
        "bmaml" => vec![contender(Design::Bmaml(BmamlSettings {
            adaptation: descent(0.1),
            particles: SAMPLES,
            loss: BmamlLoss::Marginal,
            ..Default::default()
        }))],
        _ => vec![contender(Design::Versa(VersaSettings {
            hidden: vec![64],
            samples: SAMPLES,
            from_prototypes: true,
            ..Default::default()
        }))],
    }
}

/// Convolutions of the first width that halve the image down to 4 pixels or fewer, and then dense
/// layers of the other widths.
fn body(ImageShape { height, width, channels }: ImageShape, widths: &[usize]) -> Layers {
    let finish = |layers: Layers| layers.normalise(Moments::Support).activate(Activation::Relu);
    let (mut layers, mut side) = (Layers::image(ImageShape { height, width, channels }), height);
    while side > 4 {
        (layers, side) = (finish(layers.conv(widths[0], 3, 2)), side.div_ceil(2));
    }
    // TUNING
    if let Ok(spec) = std::env::var("PW_BODY") {
        let mut l = Layers::image(ImageShape { height, width, channels });
        for t in spec.split(',') {
            let n = || t[1..].parse().unwrap();
            l = match &t[..1] {
                "c" => l.conv(n(), 3, 2),
                "k" => l.conv(n(), 3, 1),
                "f" => l.conv(n(), 5, 2),
                "p" => l.max_pool(n()),
                "d" => l.dense(n()),
                "S" => l.normalise(Moments::Support),
                "R" => l.normalise(Moments::Row),
                "r" => l.activate(Activation::Relu),
                _ => l.activate(Activation::Tanh),
            };
        }
        return l;
    }
    // END TUNING
    widths[1..].iter().fold(layers, |layers, &width| finish(layers.dense(width)))
}

/// Where the images come from.
#[derive(Serialize)]
enum Pictures {
    Generated(Faces),
    /// With the attribute file's length and time of change, which tell when it was replaced.
    Files {
        attributes: PathBuf,
        images: PathBuf,
        stamp: String,
    },
}

impl Pictures {
    /// The `celeba` folder if there is one, laid out as CelebA is or with an `attributes.csv`.
    fn find(data: Option<&Path>, generated: Faces) -> anyhow::Result<Self> {
        let Some(folder) = data.map(|data| data.join(CELEBA)).filter(|folder| folder.exists())
        else {
            return Ok(Self::Generated(generated));
        };
        let first = |names: &[&str]| names.iter().map(|at| folder.join(at)).find(|at| at.exists());
        let files = ["list_attr_celeba.txt", "list_attr_celeba.csv", "attributes.csv"];
        let attributes = first(&files)
            .with_context(|| format!("{} has none of {}", folder.display(), files.join(", ")))?;
        let images = first(&["img_align_celeba", "images"]).unwrap_or(folder.clone());
        let stamp = fs::metadata(&attributes).map(|file| (file.len(), file.modified().ok()));
        Ok(Self::Files { attributes, images, stamp: format!("{:?}", stamp.ok()) })
    }

    fn setting(&self) -> &'static str {
        if matches!(self, Self::Generated(_)) { DEFAULT } else { CELEBA }
    }

    /// Training, validation and test tasks.
    fn split(&self, key: Key) -> anyhow::Result<[AttributeTasks; 3]> {
        let data = match self {
            Self::Generated(faces) => faces.generate(key.child("faces"))?,
            Self::Files { attributes, images, .. } => {
                read_attributed(attributes, images, ImageShape::colour(32))?
            }
        };
        Ok(AttributeTasks::split(&data, AttributeSettings::default(), key.child("split"))?)
    }
}

/// How many of each task's three classifiers are the best match of one of the learner's samples.
fn coverage(learner: &AnyLearner, tasks: &Ambiguous, key: Key) -> Result<PerTask, Error> {
    let adapted = learner.adapt(&tasks.episodes.support, key)?;
    let mut errors: Vec<Vec<PerTask>> = Vec::new();
    for queries in &tasks.classifiers {
        let functions = learner.predict(&adapted, queries.inputs(), key)?.functions();
        errors.resize(functions.len(), Vec::new());
        for (errors, function) in errors.iter_mut().zip(functions) {
            errors.push(evaluation::cross_entropy(&function, queries.labels())?);
        }
    }
    evaluation::mode_coverage(&errors, f64::INFINITY)
}

/// One task's support set, and the queries of each of its classifiers.
fn example(tasks: &AttributeTasks, key: Key) -> anyhow::Result<Images> {
    let (task, ImageShape { height, width, channels }) = (tasks.draw(1, key), tasks.image_shape());
    let classes = task.episodes.support.labels().values().iter().map(|class| class.to_string());
    let grid = Images::new("A task, by class", [height, width, channels]).columns(classes);
    let add = |grid: Images, (label, rows): (&str, &Labelled)| {
        grid.row(label, rows.inputs().values().chunks(rows.inputs().width()))
    };
    let labels = ["support", "classifier 1", "classifier 2", "classifier 3"];
    let rows = [&task.episodes.support].into_iter().chain(&task.classifiers);
    Ok(labels.into_iter().zip(rows).try_fold(grid, add)?)
}

fn measure(
    bench: &Bench,
    (setting, [training, validation, test]): (&str, &[AttributeTasks; 3]),
    candidates: &[Contender],
    [validations, tests]: [usize; 2],
    keys: Keys,
) -> anyhow::Result<Measured> {
    const BATCH: usize = 25;
    let shape = training.image_shape();
    let course = Course {
        source: Arc::new(training.clone()),
        validation: Arc::new(validation.episodes(validations, keys.validation)),
        body: Box::new(move |widths| body(shape, widths)),
        keys,
    };
    let winner = course.best(bench, candidates)?;
    let tasks = Tasks::Drawn(test, tests, keys.test);
    let scores = evaluation::classification(&winner.calibrated, tasks, keys.sampling)?;
    let mut covered = PerTask::default();
    for first in (0..tests).step_by(BATCH) {
        let [drawn, sampling] = [keys.test, keys.sampling].map(|key| key.index(first as u64));
        let tasks = test.draw(BATCH.min(tests - first), drawn);
        covered.extend(coverage(&winner.learner, &tasks, sampling)?);
    }
    let mut measured = Measured::new(winner.chosen);
    measured.classification(setting, &scores).score(setting, "coverage", covered.summary());
    Ok(measured)
}

fn cells(Setup { tier, seed, data }: &Setup) -> anyhow::Result<Vec<Cell>> {
    // Generated images; validation and test tasks.
    let (images, sizes) = match tier {
        Tier::Smoke => (2_000, [2, 2]),
        Tier::Quick => (20_000, [200, 500]),
        Tier::Full => (20_000, [500, 2_000]),
    };
    let pictures = Rc::new(Pictures::find(data.as_deref(), Faces { images, ..Faces::default() })?);
    let (keys, setting) = (Keys::new(*seed, "attributes"), pictures.setting());
    // The first cell that runs reads the images for all.
    let loaded = Rc::new(OnceCell::new());
    let cell = |method| {
        let candidates = Contender::at(*tier, candidates(method));
        let definition = json!([candidates, sizes, serde_json::to_value(&*pictures).ok()]);
        let (pictures, loaded) = (pictures.clone(), loaded.clone());
        Cell::new(method, [setting], definition, move |bench| {
            let parts = match loaded.get() {
                Some(parts) => parts,
                None => pictures.split(keys.training).map(|parts| loaded.get_or_init(|| parts))?,
            };
            let mut measured = measure(bench, (setting, parts), &candidates, sizes, keys)?;
            if method == METHODS[0] {
                measured.plot(example(&parts[2], keys.test)?);
            }
            Ok(measured)
        })
    };
    Ok(METHODS.map(cell).into())
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let table = |setting| {
        let columns = [
            ("accuracy", setting, "accuracy"),
            ("classifiers covered", setting, "coverage"),
            ("NLL", setting, "nll"),
            ("ECE", setting, "ece"),
        ];
        few_shot::table(rows, &columns, &[])
    };
    let tables = [
        ("Generated faces. `maml` and `maml-noise` have a fitted temperature.", table(DEFAULT)),
        (
            "The images in `celeba`. `maml` and `maml-noise` have a fitted temperature.",
            table(CELEBA),
        ),
    ];
    tables.into_iter().filter(|(_, table)| !table.rows.is_empty()).collect()
}

fn plots(finished: &[Finished]) -> Vec<Plot> {
    let setting = finished.iter().flat_map(|cell| &cell.rows).map(|row| &row.setting).next();
    Vec::from_iter(setting.map(|at| few_shot::reliability("Reliability", finished, at).into()))
}
