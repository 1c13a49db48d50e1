//! The view reconstruction of Gordon et al. 2019 (VERSA, table 2), on rendered furniture.

use std::{ops::RangeInclusive, sync::Arc};

use priorwise_core::{
    Key,
    episodes::{Episodes, TaskSource},
    fewshot::Regression,
};
use priorwise_fewshot::{
    Learner, MetaTrainer, Method, Training,
    black_box::{
        AmortisedSettings, AmortisedVi, Architecture, ConditionalVae, ConditionalVaeSettings,
        FeatureNetworks,
    },
    evaluation::{self, PerTask, Tasks},
    heads::{HeadSettings, Noise},
};
use priorwise_run::report::{Images, Table};
use priorwise_tasks::{Shapes, VIEW};
use serde::Serialize;
use serde_json::json;

use super::{
    Experiment, Row, Setup, Tier,
    cell::{Cell, Measured},
    few_shot::{self, Keys},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "view-reconstruction",
    question: "From one view of a new object, or five, can a learner draw it from other angles?",
    headline: false,
    needs_data: None,
    cells,
    tables,
    plots: |_| Vec::new(),
};

const VIEWS: [usize; 2] = [1, 5];

fn shapes(views: RangeInclusive<usize>, queries: usize) -> Shapes {
    Shapes { views, queries, harmonics: 8 }
}

fn setting(views: usize) -> String {
    format!("views={views}")
}

/// What a tier spends.
#[derive(Clone, Serialize)]
struct Plan {
    seed: u64,
    architecture: Architecture,
    training: Training,
    /// Functions in a prediction.
    samples: usize,
    /// The KL weights and the updates among which validation chooses for the conditional VAE.
    /// Longer training makes it worse, as more of a view's angle gets into its code.
    candidates: Vec<(f64, usize)>,
    validation_tasks: usize,
    test_tasks: usize,
    /// Views of a test object to be drawn.
    test_queries: usize,
}

impl Plan {
    fn new(setup: &Setup) -> Self {
        // The pixels' likelihood has unit variance, as in the paper.
        let head = Some(HeadSettings::Gaussian(Noise::Pixels { sd: 1.0, start: 0.05 }));
        let architecture = Architecture {
            rows: vec![96; 2],
            sees_size: false,
            pooled: vec![],
            code: 32,
            decoder: vec![256; 2],
            hidden_gain: 1.4,
            output_gain: 0.14,
            head,
        };
        let training = |iterations, tasks| Training {
            iterations,
            tasks,
            learning_rate: 4e-3,
            ..Training::default()
        };
        let full = Self {
            seed: setup.seed,
            architecture,
            training: training(90_000, 16),
            samples: 32,
            candidates: vec![(0.05, 1200), (0.1, 1200), (0.2, 1200), (0.14, 3000), (0.2, 3000)],
            validation_tasks: 100,
            test_tasks: 400,
            test_queries: 8,
        };
        match setup.tier {
            Tier::Full => full,
            Tier::Quick => Self {
                training: training(1500, 16),
                candidates: vec![(0.1, 1200)],
                validation_tasks: 30,
                test_tasks: 100,
                ..full
            },
            Tier::Smoke => Self {
                architecture: Architecture {
                    rows: vec![4],
                    code: 2,
                    decoder: vec![4],
                    ..full.architecture
                },
                training: training(2, 2),
                samples: 2,
                candidates: vec![(0.1, 2)],
                validation_tasks: 2,
                test_tasks: 2,
                test_queries: 2,
                ..full
            },
        }
    }

    fn keys(&self) -> Keys {
        Keys::new(self.seed, "shapes")
    }

    /// Returns the learner that did best on one view of each validation object, and its error.
    fn train<M: Method>(
        &self,
        bench: &Bench,
        name: &str,
        method: M,
        training: Training,
    ) -> anyhow::Result<(Learner<M>, f64)> {
        let keys = self.keys();
        let source = Arc::new(shapes(1..=3, 6));
        let one_view = shapes(1..=1, 4);
        let validation = Arc::new(one_view.episodes(self.validation_tasks, keys.validation));
        let criterion = || few_shot::criterion(evaluation::mse, validation.clone(), keys.sampling);
        let trainer = MetaTrainer::new(method, source, training, keys.training)?;
        let learner = few_shot::train(bench, name, trainer.early_stopping(4, criterion()))?;
        let error = criterion()(&learner)?;
        Ok((learner, error))
    }

    fn measure<M: Method>(
        &self,
        method: &str,
        learner: &Learner<M>,
        mut measured: Measured,
    ) -> anyhow::Result<Measured> {
        let keys = self.keys();
        for views in VIEWS {
            let source = shapes(views..=views, self.test_queries);
            let (mut errors, mut similarities) = (PerTask::default(), PerTask::default());
            let tasks = Tasks::Drawn(&source, self.test_tasks, keys.test);
            evaluation::each_batch(learner, tasks, keys.sampling, |prediction, batch| {
                let (drawn, truths) = (prediction.mean(), batch.query.labels());
                errors.extend(evaluation::squared_error(&drawn, truths)?);
                evaluation::ssim(&drawn, truths, VIEW).map(|more| similarities.extend(more))
            })?;
            measured.score(&setting(views), "mse", errors.summary());
            measured.score(&setting(views), "ssim", similarities.summary());
        }
        for object in 0..self.test_tasks.min(3) {
            let title = format!("{method}: test object {object}");
            measured.plot(gallery(title, learner, keys.test.index(object as u64), keys.sampling)?);
        }
        Ok(measured)
    }
}

/// One object's given views, some others as they are, and those as the learner draws them.
fn gallery<M: Method>(
    title: String,
    learner: &Learner<M>,
    object: Key,
    key: Key,
) -> anyhow::Result<Images> {
    let Episodes { support, query } = shapes(VIEWS[1]..=VIEWS[1], 7).episodes(1, object);
    let size = VIEW.values();
    let mut images = Images::new(title, [VIEW.height, VIEW.width, VIEW.channels])
        .row("given", support.labels().values().chunks(size))?
        .row("truth", query.labels().values().chunks(size))?;
    for (views, label) in VIEWS.into_iter().zip(["from the first", "from all five"]) {
        let (given, angles) = (support.gather(Some(0..views)), query.inputs().values().to_vec());
        let prediction = few_shot::predict_one(learner, &given, 0, angles, key)?;
        images = images.row(label, prediction.mean().values().chunks(size))?;
    }
    Ok(images)
}

fn versa(plan: &Plan, bench: &Bench) -> anyhow::Result<Measured> {
    let settings = AmortisedSettings {
        architecture: plan.architecture.clone(),
        training_samples: 1,
        samples: plan.samples,
        prior_share: 0.0,
        ..AmortisedSettings::versa()
    };
    let (shape, measured) = (shapes(1..=1, 1).shape(), Measured::new(json!(settings)));
    let method = AmortisedVi::new(
        shape,
        FeatureNetworks::default(),
        settings,
        plan.keys().weights,
        &bench.device,
    )?;
    plan.measure("versa", &plan.train(bench, "training", method, plan.training)?.0, measured)
}

fn conditional_vae(plan: &Plan, bench: &Bench) -> anyhow::Result<Measured> {
    let settings = |kl_weight| ConditionalVaeSettings {
        architecture: plan.architecture.clone(),
        kl_weight,
        samples: plan.samples,
    };
    let (&(kl_weight, iterations), learner) =
        few_shot::tune(&plan.candidates, |&&(kl_weight, iterations), name| {
            let (shape, networks, key) =
                (shapes(1..=1, 1).shape(), FeatureNetworks::default(), plan.keys().weights);
            let method =
                ConditionalVae::new(shape, networks, settings(kl_weight), key, &bench.device)?;
            plan.train(bench, name, method, Training { iterations, ..plan.training })
        })?;
    let chosen = json!({ "settings": settings(kl_weight), "iterations": iterations });
    plan.measure("c-vae", &learner, Measured::new(chosen))
}

fn cells(setup: &Setup) -> anyhow::Result<Vec<Cell>> {
    let cell = |method, measure: fn(&Plan, &Bench) -> anyhow::Result<Measured>| {
        let plan = Plan::new(setup);
        Cell::new(method, VIEWS.map(setting), json!(plan), move |bench| measure(&plan, bench))
    };
    Ok(vec![cell("versa", versa), cell("c-vae", conditional_vae)])
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let [one, five] = VIEWS.map(setting);
    let columns = [
        ("MSE, 1 view", &*one, "mse"),
        ("SSIM, 1 view", &one, "ssim"),
        ("MSE, 5 views", &five, "mse"),
        ("SSIM, 5 views", &five, "ssim"),
    ];
    let published: [(_, &[_]); 2] =
        [("versa", &["0.0108", "0.7893", "0.0069", "0.8483"]), ("c-vae", &["0.0269", "0.5705"])];
    let caption = "Means over test objects, with 95% intervals. In parentheses, Gordon et al. 2019 \
                   on ShapeNet, whose objects are different.";
    vec![(caption, few_shot::table(rows, &columns, &published))]
}
