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
    gradient::{Adaptation, Jitter, MamlSettings, PlatipusSettings, Samples},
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

const METHODS: [&str; 4] = ["maml", "maml-noise", "platipus", "versa"];

/// The setting of a user's images, and their folder under `--data`.
const CELEBA: &str = "celeba";

const SAMPLES: usize = 10;

/// What is tried for `method` at `full`. All was tuned on generated faces under another seed.
fn candidates(method: &str) -> Vec<Contender> {
    let samples = Samples { training: 1, test: SAMPLES };
    let adaptation = Adaptation { last_layer: true, ..Adaptation::new(5, 0.7) };
    let maml =
        |jitter| Design::Maml(MamlSettings { adaptation, jitter, samples, ..Default::default() });
    let designs = match method {
        "maml" => vec![maml(None)],
        "maml-noise" => [0.1, 0.03].map(|sd| maml(Some(Jitter::Weights(sd)))).into(),
        "platipus" => vec![Design::Platipus(PlatipusSettings {
            adaptation,
            samples,
            kl_weight: 0.15,
            initial_sd: 0.1,
            ..Default::default()
        })],
        _ => vec![Design::Versa(VersaSettings {
            hidden: vec![128],
            samples: SAMPLES,
            initial_log_sd: -2.0,
            from_prototypes: true,
            kl_weight: 0.004,
            ..Default::default()
        })],
    };
    designs.into_iter().map(|design| Contender::new(design, &[32, 48], (12_000, 8, 3e-3))).collect()
}

/// Convolutions of `widths[0]` filters that are pooled down to 4 pixels or fewer, and then
/// `widths[1]` bounded features. With strides in place of pooling, a small attribute must be learned
/// in each position on its own, and training often misses one.
fn body(shape: ImageShape, widths: &[usize]) -> Layers {
    const POOL: usize = 4;
    let (mut layers, mut side) = (Layers::image(shape), shape.height);
    while side > POOL {
        let filtered = layers.conv(widths[0], 3, 1).normalise(Moments::Support);
        (layers, side) = (filtered.max_pool(POOL).activate(Activation::Relu), side / POOL);
    }
    layers.dense(widths[1]).normalise(Moments::Support).activate(Activation::Tanh)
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
    measured.against("maml-noise", [setting, "nll"], scores.nll);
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
            let parts = few_shot::once(&loaded, || pictures.split(keys.training))?;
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
            ("below maml-noise, paired", setting, "nll_gain"),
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
