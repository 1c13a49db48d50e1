//! MNIST digits as functions from a position to a brightness: completion and super-resolution.

mod designs;
mod interpolation;
mod pictures;

use std::{cell::OnceCell, path::PathBuf, rc::Rc, sync::Arc};

use anyhow::Context;
use designs::{Design, design};
use pictures::Gallery;
use priorwise_core::{
    Key,
    episodes::TaskSource,
    fewshot::{FewShot, Regression},
    images::{ImageShape, Images},
    pixels::{PixelTasks, Shown},
};
use priorwise_data::Mnist;
use priorwise_fewshot::{
    MetaTrainer,
    evaluation::{self, PerTask, Tasks},
    process::NeuralProcess,
};
use priorwise_run::report::{Chart, Plot, Table};
use rand::RngExt;
use serde::Serialize;
use serde_json::json;

use super::{
    Experiment, Row, Setup, Tier,
    cell::{Cell, Finished, Measured},
    few_shot::{self, DEFAULT, Keys},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "np-images",
    question: "How well do neural processes complete and enlarge digits from some of their pixels?",
    headline: false,
    needs_data: Some(|setup| Digits::read(setup.tier, &setup.data).map(drop)),
    cells,
    tables,
    plots,
};

const LOG_LIKELIHOOD: &str = "log-likelihood";

/// Each setting's name, its title and its context.
const SETTINGS: [(&str, &str, Shown); 6] = [
    (DEFAULT, "100 pixels", Shown::Random(100, 100)),
    ("pixels=30", "30 pixels", Shown::Random(30, 30)),
    ("pixels=200", "200 pixels", Shown::Random(200, 200)),
    ("shown=top-half", "top half", Shown::TopHalf),
    ("shown=7x7", "from 7 × 7", Shown::Coarse(4)),
    ("shown=14x14", "from 14 × 14", Shown::Coarse(2)),
];

#[derive(Clone, Serialize)]
struct Budget {
    /// Each setting's name and context.
    settings: Vec<(&'static str, Shown)>,
    /// What training draws its contexts from.
    manners: Vec<Shown>,
    /// Scored pixels of an image, in validation and in the test.
    queries: usize,
    validation_images: usize,
    test_images: usize,
    /// The steps of the GP's search.
    factors: &'static [f64],
    gallery: Gallery,
}

fn budget(tier: Tier) -> Budget {
    let random = [Shown::Random(3, 200); 5].into_iter();
    let full = Budget {
        settings: SETTINGS.map(|(name, _, shown)| (name, shown)).into(),
        manners: random.chain([Shown::TopHalf, Shown::Coarse(4), Shown::Coarse(2)]).collect(),
        queries: 128,
        validation_images: 128,
        test_images: 1_000,
        factors: &[1.3, 1.1],
        gallery: Gallery { images: 2, samples: 3, drawn: 100, enlarged: 112 },
    };
    match tier {
        Tier::Smoke => Budget {
            settings: vec![(DEFAULT, Shown::Coarse(2))],
            manners: vec![Shown::Random(1, 4)],
            queries: 4,
            validation_images: 2,
            test_images: 2,
            factors: &[2.0],
            gallery: Gallery { images: 1, samples: 1, drawn: 1, enlarged: 5 },
        },
        Tier::Quick => Budget {
            settings: full.settings[..1].into(),
            manners: full.manners[..1].into(),
            test_images: 300,
            ..full
        },
        Tier::Full => full,
    }
}

/// The side of an image.
fn side(tier: Tier) -> usize {
    if tier == Tier::Smoke { 4 } else { 28 }
}

struct Digits {
    training: Images,
    validation: Images,
    test: Images,
}

impl Digits {
    /// Every twelfth training image is for validation. `smoke` has random stand-ins.
    fn read(tier: Tier, data: &Option<PathBuf>) -> anyhow::Result<Self> {
        let shape = ImageShape::grey(side(tier));
        let part = |part: Mnist| {
            if tier == Tier::Smoke {
                let pixels =
                    Key::new(part as u64).rng().random_iter().take(4 * shape.values()).collect();
                return Ok(Images::new(shape, pixels)?);
            }
            let advice = "name the folder of data sets with `--data` or PRIORWISE_DATA";
            let classes =
                part.read(&data.clone().unwrap_or("data".into()).join("mnist")).context(advice)?;
            let all =
                classes.iter().flat_map(|of| (0..of.images.len()).map(|at| of.images.image(at)));
            let images = Images::new(shape, all.collect::<Vec<_>>().concat());
            images.context("MNIST's images are 28 × 28")
        };
        let all = part(Mnist::Train)?;
        let [training, validation] = [false, true]
            .map(|held| all.select((0..all.len()).filter(|at| (at % 12 == 0) == held)));
        Ok(Self { training, validation, test: part(Mnist::Test)? })
    }
}

/// What the cells of one run have in common.
struct Shared {
    tier: Tier,
    folder: Option<PathBuf>,
    keys: Keys,
    budget: Budget,
    digits: OnceCell<Digits>,
}

impl Shared {
    fn digits(&self) -> anyhow::Result<&Digits> {
        few_shot::once(&self.digits, || Digits::read(self.tier, &self.folder))
    }

    fn tasks(&self, images: &Images, shown: Shown) -> anyhow::Result<PixelTasks> {
        Ok(PixelTasks::new(images.clone(), &[shown], self.budget.queries)?)
    }

    /// Scores and draws `learners`, one for each setting.
    fn test<L: FewShot<Prediction: Regression>>(
        &self,
        method: &str,
        learners: &[&L],
        mut measured: Measured,
    ) -> anyhow::Result<Measured> {
        let (Self { keys, budget, .. }, digits) = (self, self.digits()?);
        let images = &digits.test;
        for (&(setting, shown), &learner) in budget.settings.iter().zip(learners) {
            let (source, mut scores) =
                (self.tasks(images, shown)?, [(); 2].map(|()| PerTask::default()));
            let tasks = Tasks::Drawn(&source, budget.test_images, keys.test);
            evaluation::each_batch(learner, tasks, keys.sampling, |prediction, batch| {
                let nll = evaluation::nll(prediction, batch.query.labels())?;
                scores[0].0.extend(nll.0.iter().map(|nll| -nll));
                evaluation::mse(prediction, batch.query.labels()).map(|mse| scores[1].extend(mse))
            })?;
            measured.score(setting, LOG_LIKELIHOOD, scores[0].summary());
            measured.score(setting, "mse", scores[1].summary());
        }
        let drawn = budget
            .settings
            .iter()
            .zip(learners)
            .map(|(&(name, shown), &learner)| (name, shown, learner));
        measured.plots.extend(budget.gallery.draw(method, drawn, images, keys.test)?);
        Ok(measured)
    }

    fn interpolate(&self) -> anyhow::Result<Measured> {
        let (Self { keys, budget, .. }, digits) = (self, self.digits()?);
        let tuned = |&(_, shown): &(&str, Shown)| {
            let source = self.tasks(&digits.validation, shown)?;
            let validation = source.episodes(budget.validation_images, keys.validation);
            interpolation::tuned(&validation, budget.factors, keys.sampling)
        };
        let all = budget.settings.iter().map(tuned).collect::<anyhow::Result<Vec<_>>>()?;
        let chosen: Vec<_> = budget.settings.iter().map(|(name, _)| name).zip(&all).collect();
        self.test("gp", &Vec::from_iter(&all), Measured::new(json!(chosen)))
    }

    fn train(&self, bench: &Bench, method: &str, design: &Design) -> anyhow::Result<Measured> {
        let (Self { keys, budget, .. }, digits) = (self, self.digits()?);
        let source = PixelTasks::new(digits.training.clone(), &budget.manners, design.queries)?;
        let process = design.process.clone();
        let process =
            NeuralProcess::new(source.shape(), None, process, keys.weights, &bench.device)?;
        let trainer = MetaTrainer::new(process, Arc::new(source), design.training, keys.training)?;
        let learner = few_shot::train(bench, "process", trainer)?;
        self.test(method, &vec![&learner; budget.settings.len()], Measured::new(json!(design)))
    }
}

fn cells(&Setup { tier, seed, ref data }: &Setup) -> anyhow::Result<Vec<Cell>> {
    let (keys, folder) = (Keys::new(seed, "mnist pixels"), data.clone());
    let shared =
        Rc::new(Shared { tier, folder, keys, budget: budget(tier), digits: OnceCell::new() });
    let cell = |method: &'static str| {
        let (own, design) =
            (shared.clone(), (method != "gp").then(|| design(method, tier, side(tier))));
        let settings = shared.budget.settings.iter().map(|&(name, _)| name);
        Cell::new(method, settings, json!([design, shared.budget]), move |bench| match &design {
            Some(design) => own.train(bench, method, design),
            None => own.interpolate(),
        })
    };
    Ok(["gp", "cnp", "np", "anp", "tnp", "convcnp"].map(cell).into())
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let of = |metric| {
        few_shot::table(rows, &SETTINGS.map(|(name, title, _)| (title, name, metric)), &[])
    };
    vec![
        (
            "Log-likelihood of a hidden pixel, in nats. The floor of a process's deviation bounds it by 1.38.",
            of(LOG_LIKELIHOOD),
        ),
        ("MSE of the predicted mean, for brightness from 0 to 1.", of("mse")),
    ]
}

/// Each metric by the number of random pixels.
fn plots(finished: &[Finished]) -> Vec<Plot> {
    let chart = |metric: &str| {
        let point = |row: &Row| match SETTINGS.iter().find(|(name, ..)| *name == row.setting)? {
            (.., Shown::Random(count, _)) if row.metric == metric => {
                Some((*count as f64, row.score.mean))
            }
            _ => None,
        };
        let add = |chart: Chart, cell: &Finished| {
            let mut points: Vec<_> = cell.rows.iter().filter_map(point).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            match points.len() {
                1 => chart.points(&cell.method, points),
                _ => chart.line(&cell.method, points),
            }
        };
        finished.iter().fold(Chart::new("From random pixels", "pixels shown", metric), add).into()
    };
    [LOG_LIKELIHOOD, "mse"].map(chart).into()
}
