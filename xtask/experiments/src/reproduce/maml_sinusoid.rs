//! The sinusoid regression of Finn, Abbeel and Levine 2017.

use std::sync::Arc;

use priorwise_core::episodes::TaskSource;
use priorwise_fewshot::{
    Learner, MetaTrainer, Training,
    evaluation::{self, Tasks},
    gradient::{Adaptation, Maml, MamlSettings},
};
use priorwise_ops::{Activation, Network, Order};
use priorwise_run::report::{Chart, Plot, Table};
use priorwise_tasks::Sinusoids;
use serde::Serialize;
use serde_json::json;

use super::{
    Experiment, Row, Setup, Tier,
    cell::{Cell, Finished, Measured},
    few_shot::{self, Keys},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "maml-sinusoid",
    question: "Can a network learn to fit a new sine wave from five points in one gradient step?",
    headline: true,
    needs_data: None,
    cells,
    tables,
    plots,
};

const SHOTS: usize = 5;
const STEPS: [usize; 3] = [1, 5, 10];
const RATE: f64 = 0.01;
/// The step sizes that validation tasks choose from for the baseline, at each number of steps.
const BASELINE_RATES: [f64; 6] = [0.002, 0.005, 0.007, 0.01, 0.014, 0.02];

/// Table 2 of the paper.
const PUBLISHED: [(&str, &[&str]); 2] =
    [("maml", &["0.67", "0.38", "0.35"]), ("fine-tuning", &["2.41", "2.23", "2.19"])];

fn setting(steps: usize) -> String {
    format!("shots={SHOTS},steps={steps}")
}

/// All that one method's figures depend on.
#[derive(Clone, Serialize)]
struct Plan {
    seed: u64,
    width: usize,
    adaptation: Adaptation,
    training: Training,
    test_rates: Vec<f64>,
    validation_tasks: usize,
    test_tasks: usize,
}

impl Plan {
    fn new(setup: &Setup, adaptation: Adaptation, learning_rate: f64, rates: &[f64]) -> Self {
        let (width, iterations, tasks, validation_tasks, test_tasks) = match setup.tier {
            Tier::Smoke => (4, 2, 2, 2, 2),
            Tier::Quick => (40, 10_000, 25, 500, 2000),
            Tier::Full => (40, 40_000, 25, 2000, 10_000),
        };
        let training = Training { iterations, tasks, learning_rate, ..Training::default() };
        let test_rates = if setup.tier == Tier::Smoke { vec![RATE] } else { rates.into() };
        Self {
            seed: setup.seed,
            width,
            adaptation,
            training,
            test_rates,
            validation_tasks,
            test_tasks,
        }
    }

    fn measure(&self, bench: &Bench, method: &str) -> anyhow::Result<Measured> {
        let (keys, source) = (Keys::new(self.seed, EXPERIMENT.id), Sinusoids::maml(SHOTS));
        let network = Network::dense(&[1, self.width, self.width, 1], Activation::Relu);
        let settings =
            MamlSettings { adaptation: self.adaptation, fit_noise: false, ..<_>::default() };
        let maml = Maml::new(source.shape(), network, settings, keys.weights, &bench.device)?;
        let trainer =
            MetaTrainer::new(maml, Arc::new(source.clone()), self.training, keys.training)?;
        let trained = few_shot::train(bench, "training", trainer)?;

        let scored = Sinusoids { queries: 50, ..source };
        let mse = |learner: &Learner<Maml>, tasks, key| {
            evaluation::score(
                learner,
                Tasks::Drawn(&scored, tasks, key),
                keys.sampling,
                evaluation::mse,
            )
        };
        let (shown, waves) =
            Sinusoids { amplitude: 4.0..=4.0, ..scored.clone() }.draw(1, keys.test);
        let (mut measured, mut rates, mut curve) = (Measured::default(), Vec::new(), Vec::new());
        for steps in STEPS {
            let (rate, learner) = few_shot::tune(&self.test_rates, |&&rate, _| {
                // A single step cannot run away.
                let maml = trained.method().clone().guarded(steps > 1);
                let learner = Learner::new(maml.with_descent(steps, rate)?);
                let error = mse(&learner, self.validation_tasks, keys.validation)?.mean();
                Ok((learner, error))
            })?;
            let error = mse(&learner, self.test_tasks, keys.test)?.summary();
            let plot = few_shot::sampled_functions(
                format!("{method} after step {steps}"),
                &learner,
                (&shown.support, 0),
                |x| waves[0].at(x),
                keys.sampling,
            )?;
            measured.score(&setting(steps), "mse", error).plot(plot);
            rates.push(rate);
            curve.push((steps as f64, error.mean));
        }
        measured.curve("mse", curve);
        measured.chosen = json!({ "adaptation": self.adaptation, "training": self.training, "test_rates": rates });
        Ok(measured)
    }
}

fn cells(setup: &Setup) -> anyhow::Result<Vec<Cell>> {
    let cell = |method, adaptation, learning_rate, rates: &[f64]| {
        let plan = Plan::new(setup, adaptation, learning_rate, rates);
        Cell::new(method, STEPS.map(setting), json!(plan), move |bench| plan.measure(bench, method))
    };
    let one_step = Adaptation::new(1, RATE);
    Ok(vec![
        cell("maml", one_step, 0.004, &[RATE]),
        cell("fomaml", Adaptation { order: Order::First, ..one_step }, 0.005, &[RATE]),
        cell(
            "fine-tuning",
            Adaptation { steps: 0, initial_gain: 0.05, ..one_step },
            0.003,
            &BASELINE_RATES,
        ),
    ])
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let settings = STEPS.map(setting);
    let titles = ["1 step", "5 steps", "10 steps"].into_iter().zip(&settings);
    let columns: Vec<_> = titles.map(|(title, setting)| (title, setting.as_str(), "mse")).collect();
    let caption = "MSE after gradient steps on five points, with its 95% interval. In parentheses, \
                   Finn, Abbeel and Levine 2017.";
    vec![(caption, few_shot::table(rows, &columns, &PUBLISHED))]
}

fn plots(finished: &[Finished]) -> Vec<Plot> {
    let chart = Chart::new("Error on new waves", "gradient steps", "MSE");
    vec![few_shot::compare(chart, finished, "mse").into()]
}
