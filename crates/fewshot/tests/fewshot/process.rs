use std::sync::Arc;

use priorwise_core::{
    Key,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    fewshot::{Labelled, Predictive, Ragged, Regression},
};
use priorwise_fewshot::{
    Learner, MetaTrainer, Training, evaluation,
    process::{Aggregator, Bound, Latent, NeuralProcess, ProcessSettings},
};
use priorwise_ops::{Layers, Moments};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::conformance::{CLASSES, REAL, assert_close, assert_refused, check, cpu, predict, rows};

fn small(settings: ProcessSettings) -> ProcessSettings {
    let latent = settings.latent.map(|latent| Latent { width: 4, samples: 16, ..latent });
    ProcessSettings { width: 16, encoder: 2, decoder: vec![16; 2], latent, ..settings }
}

fn transformer(wavelengths: Option<[f64; 2]>) -> ProcessSettings {
    let aggregator = Aggregator::Transformer { heads: 2, layers: 2, wavelengths };
    small(ProcessSettings { aggregator, ..ProcessSettings::tnp() })
}

fn assemblies() -> [(&'static str, ProcessSettings); 6] {
    let elbo = Some(Latent { bound: Bound::Elbo, training_samples: 1, ..Latent::default() });
    [
        ("cnp", small(ProcessSettings::cnp())),
        ("np", small(ProcessSettings::np())),
        (
            "elbo",
            small(ProcessSettings { latent: elbo, scores_context: true, ..ProcessSettings::np() }),
        ),
        ("anp", small(ProcessSettings { waves: vec![8.0], ..ProcessSettings::anp() })),
        ("tnp", transformer(None)),
        ("rotary", transformer(Some([1.0, 10.0]))),
    ]
}

fn build(shape: TaskShape, settings: ProcessSettings) -> NeuralProcess {
    NeuralProcess::new(shape, None, settings, Key::new(0), &cpu()).unwrap()
}

#[test]
fn every_assembly_conforms() {
    for (_, settings) in assemblies() {
        check(|device| {
            NeuralProcess::new(REAL, None, settings.clone(), Key::new(0), device).unwrap()
        });
    }
}

#[test]
fn classes_a_feature_network_and_a_latent_transformer_conform() {
    let features = Layers::vector(CLASSES.inputs).dense(5).normalise(Moments::Support).build();
    let settings =
        small(ProcessSettings { latent: Some(Latent::default()), ..transformer(Some([1.0, 9.0])) });
    check(|device| {
        NeuralProcess::new(CLASSES, features.clone().ok(), settings.clone(), Key::new(0), device)
            .unwrap()
    });
}

/// Constant functions whose levels are N(2, 1), seen through noise of deviation 0.2.
struct Levels;

impl TaskSource for Levels {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: 1, target: Target::Real(1) }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        let mut rng = key.rng();
        let levels: Vec<_> =
            (0..tasks).map(|_| 2.0 + rng.sample::<f64, _>(StandardNormal)).collect();
        let [support, query] = ["support", "query"].map(|part| {
            let inputs = rows(self.shape(), &vec![4; tasks], key.child(part)).inputs().clone();
            let labels =
                inputs.map_rows(|row| levels[row / 4] + 0.2 * rng.sample::<f64, _>(StandardNormal));
            Labelled::new(inputs, labels).unwrap()
        });
        Episodes { support, query }
    }
}

#[test]
fn every_assembly_learns_the_posterior_and_without_a_context_the_prior() {
    let tasks = Levels.episodes(200, Key::new(1));
    let training =
        Training { iterations: 1500, tasks: 32, learning_rate: 1e-2, ..Training::default() };
    for (name, settings) in assemblies() {
        let method = build(Levels.shape(), ProcessSettings { prior_share: 0.25, ..settings });
        let trainer = MetaTrainer::new(method, Arc::new(Levels), training, Key::new(2));
        let learner = trainer.unwrap().run().unwrap();
        // The posterior's is −0.08, and the prior's 1.44.
        let nll = evaluation::score(&learner, &tasks, Key::new(3), evaluation::nll).unwrap().mean();
        assert!(nll < 0.15, "{name}: {nll}");

        let none = rows(Levels.shape(), &[0; 8], Key::new(0));
        let prior =
            predict(&learner, &none, &Ragged::new(1, [1; 8], vec![0.0; 8]).unwrap()).unwrap();
        let [mean, sd] =
            [prior.mean(), prior.sd()].map(|all| all.values().iter().sum::<f64>() / 8.0);
        assert!((mean - 2.0).abs() < 0.3 && (sd - 1.02).abs() < 0.25, "{name}: {mean} ± {sd}");
    }
}

#[test]
fn many_queries_are_predicted_as_few_are() {
    let (context, query) =
        (rows(REAL, &[6, 2], Key::new(1)), rows(REAL, &[9000, 700], Key::new(2)));
    let few = query.gather([[0, 8999], [9000, 9699]]);
    for (name, settings) in assemblies() {
        let learner = Learner::new(build(REAL, settings));
        let [all, some] = [&query, &few].map(|query| {
            predict(&learner, &context, query.inputs()).unwrap().log_prob(query.labels()).unwrap()
        });
        assert_close(&[0, 8999, 9000, 9699].map(|row| all[row]), &some, 1e-4, name);
    }
}

#[test]
fn rotary_positions_ignore_a_shift_of_all_inputs() {
    let (context, query) = (rows(REAL, &[6], Key::new(1)), rows(REAL, &[3], Key::new(2)));
    let learner = Learner::new(build(REAL, transformer(Some([1.0, 10.0]))));
    let [plain, both, one] =
        [[0.0, 0.0], [7.3, 7.3], [7.3, 0.0]].map(|[of_context, of_queries]| {
            let shift = |inputs: &Ragged, by: f64| {
                let values = inputs.values().iter().map(|value| value + by).collect();
                inputs.with_values(inputs.width(), values).unwrap()
            };
            let context =
                Labelled::new(shift(context.inputs(), of_context), context.labels().clone());
            predict(&learner, &context.unwrap(), &shift(query.inputs(), of_queries)).unwrap().mean()
        });
    assert_close(both.values(), plain.values(), 1e-4, "a shift");
    assert!(one.values().iter().zip(plain.values()).any(|(a, b)| (a - b).abs() > 1e-3));
}

#[test]
fn bad_settings_are_refused_by_name() {
    let no_draws = Some(Latent { samples: 0, ..Latent::default() });
    for (settings, cause) in [
        (ProcessSettings { width: 0, ..ProcessSettings::cnp() }, "width"),
        (ProcessSettings { encoder: 0, ..ProcessSettings::cnp() }, "encoder"),
        (ProcessSettings { latent: no_draws, ..ProcessSettings::np() }, "samples"),
        (ProcessSettings { width: 30, ..ProcessSettings::anp() }, "a multiple of 4"),
        (ProcessSettings { width: 18, ..transformer(Some([1.0, 2.0])) }, "a multiple of 4"),
        (transformer(Some([2.0, 1.0])), "longest wavelength"),
        (transformer(Some([f64::NAN, 1.0])), "shortest wavelength"),
    ] {
        assert_refused(NeuralProcess::new(REAL, None, settings, Key::new(0), &cpu()), cause);
    }
}

/// Each pair of a query and a context row would take 400 MB a head. Other tests share this process,
/// so a child runs it alone.
#[test]
#[cfg(target_os = "linux")]
fn a_hundred_thousand_queries_on_a_thousand_rows_take_little_memory() {
    const CHILD: &str = "PRIORWISE_TEST_ALONE";
    if std::env::var_os(CHILD).is_none() {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child.arg("a_hundred_thousand_queries").env(CHILD, "1").output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("1 passed"), "{report}");
    }
    let [context, query] = [1000, 100_000].map(|count| rows(REAL, &[count], Key::new(1)));
    for settings in [small(ProcessSettings::anp()), transformer(None)] {
        let prediction = predict(&Learner::new(build(REAL, settings)), &context, query.inputs());
        assert_eq!(prediction.unwrap().mean().rows(), 100_000);
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    assert!(peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() < 300_000, "{peak}");
}
