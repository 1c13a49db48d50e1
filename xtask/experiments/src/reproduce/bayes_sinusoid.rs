//! The sinusoids of Kim et al. 2018, learned from a small pool of training tasks.

use std::sync::Arc;

use priorwise_core::episodes::{Pool, TaskSource};
use priorwise_fewshot::{
    EnsembleSettings,
    black_box::{AmortisedSettings, Architecture, BlackBoxSettings},
    evaluation::{self, Tasks},
    gradient::{
        AbmlSettings, Adaptation, BmamlLoss, BmamlSettings, Convention, Jitter, LlamaSettings,
        MamlSettings, PlatipusSettings, Precision,
    },
    heads::{EnergySettings, HeadSettings, Noise},
};
use priorwise_run::report::Table;
use priorwise_tasks::Sinusoids;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Experiment, Row, Setup, Tier,
    cell::{Cell, Measured},
    contender::{AnyLearner, Contender, Course, Design, perceptron},
    few_shot::{self, Keys},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "bayes-sinusoid",
    question: "With few training tasks, do Bayesian learners predict better than MAML, and know \
               their error?",
    headline: false,
    needs_data: None,
    cells,
    tables,
    plots: |_| Vec::new(),
};

const SHOTS: usize = 10;
const POOLS: [usize; 2] = [100, 1000];
/// The methods that `quick` runs, on the smaller pool.
const QUICK: [&str; 6] = ["maml", "maml-one-step", "bmaml-chaser", "platipus", "alpaca", "versa"];

fn setting(pool: usize) -> String {
    format!("tasks={pool}")
}

/// Each gradient-based method's candidates, which take `test_steps` on a new task.
fn by_gradients(test_steps: usize) -> Vec<(&'static str, Vec<Contender>)> {
    let descent = |steps: usize, rate| Adaptation {
        test_steps,
        guarded: true,
        initial_gain: 1.0,
        ..Adaptation::new(steps.min(test_steps), rate)
    };
    let enter = |design, iterations| Contender::new(design, &[40; 3], (iterations, 10, 0.01));
    let plain = |adaptation| MamlSettings { adaptation, ..MamlSettings::default() };
    // The baseline is compared by its MSE, so that is what tunes and stops it.
    let maml = |steps, rate, guarded, iterations| {
        let adaptation = Adaptation { guarded, ..descent(steps, rate) };
        Contender { by_mse: true, ..enter(Design::Maml(plain(adaptation)), iterations) }
    };
    let adaptation = descent(5, 0.007);
    let noisy = MamlSettings { jitter: Some(Jitter::Weights(0.02)), ..plain(adaptation) };
    // A rare huge gradient can silence a member for good, so the ensemble clips harder.
    let members = MamlSettings { members: 5, ..plain(descent(5, 0.005)) };
    let mut ensemble = enter(Design::Maml(members), 3000);
    ensemble.training.max_norm = 1.0;
    let llama = LlamaSettings { adaptation, prior_precision: 1e4, ..LlamaSettings::default() };
    let abml = AbmlSettings { adaptation, ..AbmlSettings::default() };
    let platipus = PlatipusSettings { adaptation, kl_weight: 0.005, ..PlatipusSettings::default() };
    let particles = BmamlSettings {
        adaptation: Adaptation { initial_gain: 0.6, ..descent(2, 0.007) },
        particles: 5,
        weight_precision: Precision::fixed(0.1),
        ..BmamlSettings::default()
    };
    let chaser = BmamlSettings {
        loss: BmamlLoss::Chaser { steps: 3, rate: 0.007 },
        convention: Convention::Bmaml,
        noise_precision: Precision::fixed(1.5),
        ..particles
    };
    vec![
        (
            "maml",
            vec![
                maml(5, 0.01, false, 5000),
                maml(5, 0.01, true, 5000),
                maml(5, 0.007, false, 5000),
                maml(10, 0.007, false, 3000),
            ],
        ),
        ("maml-one-step", vec![maml(1, 0.01, true, 10_000), maml(1, 0.005, true, 10_000)]),
        ("maml-noise", vec![enter(Design::Maml(noisy), 5000)]),
        ("emaml", vec![ensemble]),
        ("llama", vec![enter(Design::Llama(llama), 4000)]),
        ("abml", vec![enter(Design::Abml(abml), 3000)]),
        ("platipus", vec![enter(Design::Platipus(platipus), 5000)]),
        ("bmaml", vec![enter(Design::Bmaml(particles), 3000)]),
        ("bmaml-chaser", vec![enter(Design::Bmaml(chaser), 3000)]),
    ]
}

/// The candidate of each method without inner steps. Black boxes overfit a small pool early, so they
/// train less on it.
fn by_one_pass(pool: usize) -> Vec<(&'static str, Vec<Contender>)> {
    let iterations = if pool == POOLS[0] { 2000 } else { 8000 };
    let enter = |design| vec![Contender::new(design, &[], (iterations, 10, 0.003))];
    let with = |head| Architecture { head: Some(head), ..Architecture::default() };
    let boxed = |head, members| {
        Design::BlackBoxes(
            BlackBoxSettings { architecture: with(head), prior_share: 0.0 },
            EnsembleSettings { members, bootstrap: false },
        )
    };
    let conjugate = |members| {
        let design = Design::Alpaca(EnsembleSettings { members, bootstrap: false });
        vec![Contender::new(design, &[40; 3], (1500, 10, 0.01))]
    };
    let gaussian = || HeadSettings::Gaussian(Noise::AtLeast(0.1));
    let energy = EnergySettings { width: 16, scale: 2.0, ..EnergySettings::default() };
    let latent = |settings| {
        Design::Amortised(AmortisedSettings {
            architecture: with(gaussian()),
            prior_share: 0.0,
            ..settings
        })
    };
    vec![
        ("alpaca", conjugate(1)),
        ("alpaca-ensemble", conjugate(5)),
        ("gaussian-head", enter(boxed(gaussian(), 1))),
        ("mixture-head", enter(boxed(HeadSettings::Mixture(<_>::default()), 1))),
        ("energy-head", enter(boxed(HeadSettings::Energy(energy), 1))),
        ("black-box-ensemble", enter(boxed(gaussian(), 5))),
        ("amortised-vi", enter(latent(AmortisedSettings::default()))),
        (
            "versa",
            enter(latent(AmortisedSettings { training_samples: 4, ..AmortisedSettings::versa() })),
        ),
    ]
}

/// All that one cell depends on.
#[derive(Serialize)]
struct Plan {
    seed: u64,
    pool: usize,
    candidates: Vec<Contender>,
    validation_tasks: usize,
    test_tasks: usize,
}

/// The same contender with shorter inner steps.
fn calmer(mut contender: Contender) -> Contender {
    if let Design::Maml(MamlSettings { adaptation, .. })
    | Design::Llama(LlamaSettings { adaptation, .. })
    | Design::Abml(AbmlSettings { adaptation, .. })
    | Design::Platipus(PlatipusSettings { adaptation, .. })
    | Design::Bmaml(BmamlSettings { adaptation, .. }) = &mut contender.design
    {
        adaptation.rate *= 0.7;
    }
    contender
}

impl Plan {
    /// The best candidate. If training diverges for all, the first starts again with shorter steps.
    fn train(&self, bench: &Bench, course: &Course) -> anyhow::Result<(AnyLearner, Value)> {
        let mut outcome =
            course.best(bench, &self.candidates).map(|best| (best.learner, best.chosen));
        let mut contender = self.candidates[0].clone();
        for retry in 0..4 {
            if outcome.as_ref().is_err_and(few_shot::diverged) {
                contender = calmer(contender);
                let learner = course.train(bench, &format!("retry-{retry}"), &contender);
                outcome = learner.map(|learner| (learner, json!(contender)));
            }
        }
        outcome
    }

    fn measure(&self, bench: &Bench, method: &str) -> anyhow::Result<Measured> {
        let (keys, family) = (Keys::new(self.seed, EXPERIMENT.id), Sinusoids::bmaml(SHOTS));
        let pool = family.episodes(self.pool, keys.training.child("pool"));
        let scored = Sinusoids { noisy_queries: false, ..family };
        let course = Course {
            source: Arc::new(Pool::new(pool, scored.shape().target)?),
            validation: Arc::new(scored.episodes(self.validation_tasks, keys.validation)),
            body: perceptron(1),
            keys,
        };
        let (learner, chosen) = self.train(bench, &course)?;
        let test = Tasks::Drawn(&scored, self.test_tasks, keys.test);
        let scores = evaluation::regression(&learner, test, keys.sampling)?;

        let (shown, waves) = Sinusoids { amplitude: 4.0..=4.0, ..scored }.draw(1, keys.test);
        let plot = few_shot::sampled_functions(
            format!("{method}, {} tasks", self.pool),
            &learner,
            (&shown.support, 0),
            |x| waves[0].at(x),
            keys.sampling,
        )?;
        let mut measured = Measured::new(chosen);
        measured.regression(&setting(self.pool), &scores).plot(plot);
        Ok(measured)
    }
}

fn cells(&Setup { tier, seed, .. }: &Setup) -> anyhow::Result<Vec<Cell>> {
    let (pools, steps, validation_tasks, test_tasks) = match tier {
        Tier::Smoke => (&POOLS[..1], 1, 2, 2),
        Tier::Quick => (&POOLS[..1], 10, 100, 300),
        Tier::Full => (&POOLS[..], 10, 200, 1000),
    };
    let mut cells = Vec::new();
    for &pool in pools {
        for (method, candidates) in by_gradients(steps).into_iter().chain(by_one_pass(pool)) {
            if tier == Tier::Quick && !QUICK.contains(&method) {
                continue;
            }
            let candidates = Contender::at(tier, candidates);
            let plan = Plan { seed, pool, candidates, validation_tasks, test_tasks };
            let definition = json!(plan);
            let measure = move |bench: &Bench| plan.measure(bench, method);
            cells.push(Cell::new(method, [setting(pool)], definition, measure));
        }
    }
    Ok(cells)
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let table = |pool| {
        let at = setting(pool);
        let columns = [("MSE", "mse"), ("NLL", "nll"), ("90% coverage", "coverage90")];
        few_shot::table(rows, &columns.map(|(title, metric)| (title, at.as_str(), metric)), &[])
    };
    let tables = [
        ("After 100 training tasks, with 95% intervals.", table(POOLS[0])),
        ("After 1,000 training tasks.", table(POOLS[1])),
    ];
    tables.into_iter().filter(|(_, table)| !table.rows.is_empty()).collect()
}
