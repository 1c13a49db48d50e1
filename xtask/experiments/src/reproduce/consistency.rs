//! Black-box against optimisation-based learners, away from the conditions of their training.

use std::{ops::RangeInclusive, sync::Arc};

use priorwise_core::{Key, episodes::TaskSource};
use priorwise_fewshot::{
    Learner, MetaTrainer, Method, Training,
    black_box::{
        AmortisedSettings, AmortisedVi, Architecture, BlackBox, BlackBoxSettings, FeatureNetworks,
    },
    evaluation::{self, Tasks},
    gradient::{Adaptation, Maml, MamlSettings},
    heads::{HeadSettings, Noise},
};
use priorwise_ops::{Activation, Network};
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
    id: "consistency",
    question: "Does a learner still learn from far more data than it was trained on, or on tasks \
               outside its prior?",
    headline: false,
    needs_data: None,
    cells,
    tables,
    plots,
};

/// The first is the size of training.
const SHOTS: [usize; 5] = [5, 10, 20, 50, 100];

/// Waves of one frequency, with amplitudes in a range.
struct Family {
    name: &'static str,
    frequency: f64,
    amplitude: RangeInclusive<f64>,
}

/// The first is the prior.
static FAMILIES: [Family; 5] = [
    Family { name: "prior", frequency: 1.0, amplitude: 0.1..=5.0 },
    Family { name: "frequency-1.25", frequency: 1.25, amplitude: 0.1..=5.0 },
    Family { name: "frequency-1.5", frequency: 1.5, amplitude: 0.1..=5.0 },
    Family { name: "frequency-2", frequency: 2.0, amplitude: 0.1..=5.0 },
    Family { name: "amplitude-5-10", frequency: 1.0, amplitude: 5.0..=10.0 },
];

/// The report shows a fit to one wave of each of these, at the largest size.
const DRAWN: [&str; 2] = ["prior", "frequency-2"];

impl Family {
    fn source(&self, shots: RangeInclusive<usize>) -> Sinusoids {
        let (frequency, amplitude) = (self.frequency..=self.frequency, self.amplitude.clone());
        Sinusoids { frequency, amplitude, support: shots, queries: 20, ..Sinusoids::default() }
    }

    fn setting(&self, shots: usize) -> String {
        format!("tasks={},shots={shots}", self.name)
    }
}

/// What a tier spends.
#[derive(Clone, Serialize)]
struct Plan {
    seed: u64,
    shots: Vec<usize>,
    /// Positions in [`FAMILIES`].
    families: Vec<usize>,
    width: usize,
    black_box: Training,
    maml: Training,
    /// The numbers of steps that validation chooses from.
    test_steps: Vec<usize>,
    validation_tasks: usize,
    test_tasks: usize,
    /// A context that is n times smaller than this gets n times the tasks.
    plentiful: usize,
}

impl Plan {
    fn new(setup: &Setup) -> Self {
        let training = |iterations, tasks, learning_rate| Training {
            iterations,
            tasks,
            learning_rate,
            ..Training::default()
        };
        let full = Self {
            seed: setup.seed,
            shots: SHOTS.into(),
            families: (0..FAMILIES.len()).collect(),
            width: 64,
            black_box: training(12_000, 25, 3e-3),
            maml: training(8000, 25, 3e-3),
            test_steps: vec![5, 20, 100, 500],
            validation_tasks: 40,
            test_tasks: 200,
            plentiful: 50,
        };
        match setup.tier {
            Tier::Full => full,
            Tier::Quick => Self {
                shots: vec![5, 20, 100],
                families: vec![0, 3],
                black_box: training(4000, 25, 3e-3),
                maml: training(3000, 25, 3e-3),
                validation_tasks: 20,
                test_tasks: 60,
                ..full
            },
            Tier::Smoke => Self {
                shots: vec![5, 100],
                families: vec![0],
                width: 4,
                black_box: training(2, 2, 1e-3),
                maml: training(2, 2, 1e-3),
                test_steps: vec![2],
                validation_tasks: 2,
                test_tasks: 2,
                plentiful: 0,
                ..full
            },
        }
    }

    fn keys(&self) -> Keys {
        Keys::new(self.seed, "consistency")
    }

    fn families(&self) -> impl Iterator<Item = &'static Family> {
        self.families.iter().map(|&at| &FAMILIES[at])
    }

    fn architecture(&self, sees_size: bool) -> Architecture {
        let head = Some(HeadSettings::Gaussian(Noise::AtLeast(0.1)));
        let layers = |depth| vec![self.width; depth];
        Architecture {
            sees_size,
            rows: layers(3),
            pooled: layers(1),
            code: 8,
            decoder: layers(3),
            head,
            ..Architecture::default()
        }
    }

    /// Trains on tasks of the prior with `shots` support points.
    fn train<M: Method>(
        &self,
        bench: &Bench,
        name: &str,
        method: M,
        shots: RangeInclusive<usize>,
        training: Training,
    ) -> anyhow::Result<Learner<M>> {
        let (keys, source) = (self.keys(), Arc::new(FAMILIES[0].source(shots)));
        let validation = Arc::new(source.episodes(10 * self.validation_tasks, keys.validation));
        let criterion = few_shot::criterion(evaluation::mse, validation, keys.sampling);
        let trainer = MetaTrainer::new(method, source, training, keys.training)?;
        few_shot::train(bench, name, trainer.early_stopping(5, criterion))
    }

    fn errors<M: Method>(
        &self,
        learner: &Learner<M>,
        source: &Sinusoids,
        (tasks, key): (usize, Key),
    ) -> anyhow::Result<evaluation::PerTask> {
        // Small contexts are cheap and their errors heavy-tailed, so they get more tasks.
        let tasks =
            Tasks::Drawn(source, tasks * (self.plentiful / source.support.end()).max(1), key);
        Ok(evaluation::score(learner, tasks, self.keys().sampling, evaluation::mse)?)
    }

    /// Scores `learners`, one for each size of context, on every family.
    fn measure<M: Method>(
        &self,
        method: &str,
        learners: &[Learner<M>],
        mut measured: Measured,
    ) -> anyhow::Result<Measured> {
        let keys = self.keys();
        for family in self.families() {
            let mut curve = Vec::new();
            for (&shots, learner) in self.shots.iter().zip(learners) {
                let source = family.source(shots..=shots);
                let mse = self.errors(learner, &source, (self.test_tasks, keys.test))?.summary();
                measured.score(&family.setting(shots), "mse", mse);
                curve.push((shots as f64, mse.mean));
                if DRAWN.contains(&family.name) && shots == SHOTS[4] {
                    let (task, waves) =
                        Sinusoids { amplitude: 4.0..=4.0, ..source }.draw(1, keys.test);
                    let title = format!("{method}: {}", family.name);
                    let (support, truth) = ((&task.support, 0), |x| waves[0].at(x));
                    let chart =
                        few_shot::sampled_functions(title, learner, support, truth, keys.sampling);
                    measured.plot(chart?);
                }
            }
            measured.curve(family.name, curve);
        }
        Ok(measured)
    }
}

fn black_box(
    plan: &Plan,
    bench: &Bench,
    method: &str,
    most_shots: usize,
) -> anyhow::Result<Measured> {
    // Trained on one size, a network could only be misled by being told of another.
    let settings = BlackBoxSettings {
        architecture: plan.architecture(most_shots > SHOTS[0]),
        prior_share: 0.0,
    };
    let (shape, measured) = (Sinusoids::default().shape(), Measured::new(json!(settings)));
    let (networks, key) = (FeatureNetworks::default(), plan.keys().weights);
    let untrained = BlackBox::new(shape, networks, settings, key, &bench.device)?;
    let learner =
        plan.train(bench, "training", untrained, SHOTS[0]..=most_shots, plan.black_box)?;
    plan.measure(method, &vec![learner; plan.shots.len()], measured)
}

fn amortised(plan: &Plan, bench: &Bench, method: &str) -> anyhow::Result<Measured> {
    let settings = AmortisedSettings {
        architecture: plan.architecture(true),
        prior_share: 0.0,
        ..Default::default()
    };
    let (shape, measured) = (Sinusoids::default().shape(), Measured::new(json!(settings)));
    let (networks, key) = (FeatureNetworks::default(), plan.keys().weights);
    let untrained = AmortisedVi::new(shape, networks, settings, key, &bench.device)?;
    let learner = plan.train(bench, "training", untrained, SHOTS[0]..=SHOTS[0], plan.black_box)?;
    plan.measure(method, &vec![learner; plan.shots.len()], measured)
}

/// With `more_steps`, validation tasks of the prior choose the steps for each size of context.
fn maml(plan: &Plan, bench: &Bench, method: &str, more_steps: bool) -> anyhow::Result<Measured> {
    let adaptation = Adaptation::new(5, 0.005);
    let settings = MamlSettings { adaptation, fit_noise: false, ..MamlSettings::default() };
    let (keys, shape) = (plan.keys(), Sinusoids::default().shape());
    let network = Network::dense(&[1, plan.width, plan.width, 1], Activation::Relu);
    let untrained = Maml::new(shape, network, settings, keys.weights, &bench.device)?;
    let trained = plan.train(bench, "maml", untrained, SHOTS[0]..=SHOTS[0], plan.maml)?;

    // The rate of training is at the edge of stability, which a long descent would cross.
    let (counts, rate) = match more_steps {
        true => (plan.test_steps.clone(), adaptation.rate / 2.0),
        false => (vec![adaptation.steps], adaptation.rate),
    };
    let descending =
        |steps, rate| trained.method().clone().with_descent(steps, rate).map(Learner::new);
    let tuned = |&shots: &usize| -> anyhow::Result<_> {
        let (source, tasks) =
            (FAMILIES[0].source(shots..=shots), (plan.validation_tasks, keys.validation));
        let (&steps, ()) = few_shot::tune(&counts, |&&steps, _| {
            Ok(((), plan.errors(&descending(steps, rate)?, &source, tasks)?.mean()))
        })?;
        Ok((steps, descending(steps, rate)?))
    };
    let (steps, learners): (Vec<_>, Vec<_>) =
        plan.shots.iter().map(tuned).collect::<Result<_, _>>()?;
    let chosen = json!({ "settings": settings, "shots": plan.shots, "steps": steps, "rate": rate });
    plan.measure(method, &learners, Measured::new(chosen))
}

fn cells(setup: &Setup) -> anyhow::Result<Vec<Cell>> {
    let plan = Plan::new(setup);
    let cell = |method, measure: fn(&Plan, &Bench, &str) -> anyhow::Result<Measured>| {
        let each = |family: &'static Family| plan.shots.iter().map(|&shots| family.setting(shots));
        let (settings, own) = (plan.families().flat_map(each), plan.clone());
        Cell::new(method, settings, json!(plan), move |bench| measure(&own, bench, method))
    };
    let mut cells = vec![
        cell("black-box", |plan, bench, method| black_box(plan, bench, method, SHOTS[0])),
        cell("amortised-vi", amortised),
        cell("maml", |plan, bench, method| maml(plan, bench, method, true))
            .sharing("maml", json!(plan)),
        cell("maml-as-trained", |plan, bench, method| maml(plan, bench, method, false))
            .sharing("maml", json!(plan)),
    ];
    if setup.tier != Tier::Quick {
        let wide = cell("black-box-all-sizes", |plan, bench, method| {
            black_box(plan, bench, method, SHOTS[4])
        });
        cells.insert(1, wide);
    }
    Ok(cells)
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let table = |columns: Vec<(String, String)>| {
        let columns: Vec<_> = columns.iter().map(|(title, at)| (&**title, &**at, "mse")).collect();
        few_shot::table(rows, &columns, &[])
    };
    let by_size = |family: &Family| {
        table(SHOTS.map(|shots| (format!("{shots} shots"), family.setting(shots))).into())
    };
    let by_family = |shots| {
        table(FAMILIES.iter().map(|family| (family.name.into(), family.setting(shots))).collect())
    };
    vec![
        (
            "MSE on tasks of the prior as the context grows, with its 95% interval.",
            by_size(&FAMILIES[0]),
        ),
        ("MSE as tasks leave the prior, at 5 shots.", by_family(SHOTS[0])),
        ("The same at 100 shots.", by_family(SHOTS[4])),
    ]
}

fn plots(finished: &[Finished]) -> Vec<Plot> {
    let plot = |family: &Family| {
        let chart = Chart::new(format!("Tasks: {}", family.name), "shots", "MSE").log_x().log_y();
        few_shot::compare(chart, finished, family.name).into()
    };
    FAMILIES.iter().map(plot).collect()
}
