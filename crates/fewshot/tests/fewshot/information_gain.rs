//! Information gain against closed forms, and with learners of three kinds.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicUsize, Ordering},
};

use burn::tensor::Tensor;
use priorwise_core::{
    Key,
    episodes::Episodes,
    fewshot::{FewShot, Labelled, Ragged},
};
use priorwise_fewshot::{
    Learner, Outputs, Prediction,
    active::{Estimator, InformationGain, Quantiles, Sampled},
    gradient::{Adaptation, Bmaml, BmamlSettings, Precision},
    process::{Aggregator, NeuralProcess, ProcessSettings},
};
use priorwise_gp::{
    ExactGp,
    kernel::{Correlation, Stationary},
};
use priorwise_models::DiagonalGaussian;
use priorwise_ops::{Activation, Network};
use rand::RngExt;

use crate::{
    conformance::{assert_close, assert_refused, cpu},
    toy::{OFFSETS, Toy, column, normal},
};

fn nothing(tasks: usize, width: usize) -> Labelled {
    let empty = |width| Ragged::new(width, vec![0; tasks], vec![]).unwrap();
    Labelled::new(empty(width), empty(1)).unwrap()
}

/// Each row's gain, for one task whose rows are all tried.
fn gains<L: FewShot>(
    learner: &L,
    pool: &Ragged,
    estimator: impl Estimator<L::Prediction>,
) -> Vec<f64> {
    let (settings, context) = (InformationGain::default(), nothing(1, pool.width()));
    let mut gains =
        settings.rank(learner, &context, pool, estimator, Key::new(0)).unwrap().remove(0);
    assert!(gains.is_sorted_by(|a, b| a.nats >= b.nats));
    gains.sort_by_key(|gain| gain.row);
    gains.iter().map(|gain| gain.nats).collect()
}

/// Each row measures one θ ~ N(0, 1), with noise whose variance is the row's input.
#[derive(Default)]
struct Gauge {
    most_rows: AtomicUsize,
}

impl FewShot for Gauge {
    type Adapted = Vec<[f64; 2]>;
    type Prediction = Prediction;
    type Error = Infallible;

    fn adapt(&self, context: &Labelled, _: Key) -> Result<Self::Adapted, Infallible> {
        let (noises, labels) = (context.inputs(), context.labels().values());
        let update = |[mean, variance]: [f64; 2], row: usize| {
            let share = variance / (variance + noises.row(row)[0]);
            [mean + share * (labels[row] - mean), variance * (1.0 - share)]
        };
        Ok((0..noises.tasks()).map(|task| noises.rows_of(task).fold([0.0, 1.0], update)).collect())
    }

    fn predict(&self, of: &Self::Adapted, rows: &Ragged, _: Key) -> Result<Prediction, Infallible> {
        self.most_rows.fetch_max(rows.rows(), Ordering::Relaxed);
        let longest = rows.lengths().max().unwrap();
        let (mut means, mut log_sds) = (Vec::new(), Vec::new());
        for (task, [mean, variance]) in of.iter().enumerate() {
            for row in rows.rows_of(task).cycle().take(longest) {
                means.push(*mean as f32);
                log_sds.push((variance + rows.row(row)[0]).sqrt().ln() as f32);
            }
        }
        let [mean, log_sd] = [means, log_sds].map(|values| {
            Tensor::<1>::from_floats(&values[..], &cpu()).reshape([of.len(), 1, longest, 1])
        });
        let counts = Vec::from_iter(rows.lengths());
        Ok(Outputs::Gaussian(DiagonalGaussian { mean, log_sd }).predict(&counts))
    }
}

#[test]
fn a_noisy_look_at_a_standard_normal_is_worth_half_the_log_of_five() {
    // The other row is θ itself, all but exactly.
    let (gauge, pool) = (Gauge::default(), column(&[0.25, 1e-12]));
    assert_close(&gains(&gauge, &pool, Sampled), &[0.804_719; 2], 1e-5, "sampled");
    assert_close(&gains(&gauge, &pool, Quantiles), &[0.804_719; 2], 1e-5, "quantiles");
}

#[test]
fn the_gain_under_a_gp_is_the_sum_of_mutual_informations() {
    let (places, noise) = ([0.0, 0.3, 0.5, 3.0], 0.5_f64);
    let gp = ExactGp::new(Stationary::isotropic(Correlation::Rbf, 1, 0.4), 1.0, noise);
    let information = |a: f64, b: &f64| {
        let correlation = (-0.5 * ((a - b) / 0.4).powi(2)).exp() / (1.0 + noise * noise);
        -0.5 * (1.0 - correlation * correlation).ln()
    };
    let others = |a: f64| places.iter().filter(|&&b| b != a).map(|b| information(a, b)).sum();
    assert_close(&gains(&gp, &column(&places), Quantiles), &places.map(others), 1e-9, "quantiles");
    assert_close(&gains(&gp, &column(&places), Sampled), &places.map(others), 1e-9, "sampled");
}

/// y = a·x + noise, so a label at x = 0 tells nothing.
const SLOPES: Toy = Toy {
    shots: 1,
    row: |task, _, rng| {
        let input = rng.random_range(-2.0..2.0);
        vec![input, task[0] * input + 0.3 * normal(rng)]
    },
    ..OFFSETS
};

#[track_caller]
fn assert_shuns_the_origin(learner: &impl FewShot<Prediction = Prediction>, reach: f64) {
    let pool = column(&[-reach, 0.0, reach / 1.5, reach]);
    for gains in [gains(learner, &pool, Quantiles), gains(learner, &pool, Sampled)] {
        assert!(gains[0].min(gains[3]) > gains[1] + 0.3, "{gains:?}");
    }
}

#[test]
fn a_neural_process_asks_where_a_label_tells_of_the_others() {
    let settings = ProcessSettings {
        width: 8,
        encoder: 2,
        aggregator: Aggregator::Bayesian { basis: 4 },
        decoder: vec![32],
        prior_share: 0.3,
        ..ProcessSettings::cnp()
    };
    let process = NeuralProcess::new(SLOPES.shape, None, settings, Key::new(0), &cpu()).unwrap();
    assert_shuns_the_origin(&SLOPES.train(process, 300), 1.5);
}

#[test]
fn so_does_bayesian_maml() {
    let settings = BmamlSettings {
        adaptation: Adaptation { initial_gain: 1.0, ..Adaptation::new(20, 0.05) },
        particles: 10,
        noise_precision: Precision::fixed(4.0),
        ..BmamlSettings::default()
    };
    let line = Network::dense(&[1, 1], Activation::Relu);
    let bmaml = Bmaml::new(SLOPES.shape, line, settings, Key::new(0), &cpu()).unwrap();
    // Untrained lines differ in their intercepts too, so the pool reaches further.
    assert_shuns_the_origin(&Learner::new(bmaml), 4.5);
}

#[test]
fn sampling_a_large_pool_bounds_the_work_and_keeps_the_scale() {
    let (gauge, lengths) = (Gauge::default(), [vec![1, 3000], vec![50; 300]].concat());
    let pool = Ragged::new(1, lengths, vec![1.0; 18_001]).unwrap();
    let settings = InformationGain { draws: 2, candidates: 3, targets: 40 };
    let ranked = settings.rank(&gauge, &nothing(302, 1), &pool, Sampled, Key::new(0)).unwrap();
    assert!(gauge.most_rows.into_inner() <= 8192);
    for (gains, rows) in ranked.iter().zip(pool.lengths()) {
        let expected = vec![(rows - 1) as f64 * 0.5 * (2.0_f64 / 1.5).ln(); rows.min(3)];
        assert_close(&Vec::from_iter(gains.iter().map(|gain| gain.nats)), &expected, 1e-5, "gain");
    }
}

#[test]
fn acquiring_moves_the_best_rows_with_their_labels() {
    let noises = Ragged::new(1, [4, 3], vec![9., 0.1, 4., 1., 2., 7., 0.5]).unwrap();
    let query = Labelled::new(noises.clone(), noises.map_rows(|row| row as f64)).unwrap();
    let (episodes, gauge) = (Episodes { support: nothing(2, 1), query }, Gauge::default());
    let acquire = |settings: InformationGain, counts: &[usize]| {
        settings.acquire(&gauge, &episodes, counts, Quantiles, Key::new(0))
    };
    let settings = InformationGain::default();
    let Episodes { support, query } = acquire(settings, &[2, 1]).unwrap();
    assert_eq!(
        (support.labels().values(), query.labels().values()),
        (&[1., 3., 6.][..], &[0., 2., 4., 5.][..])
    );
    let few = acquire(InformationGain { candidates: 1, ..settings }, &[4, 0]).unwrap();
    assert_eq!(Vec::from_iter(few.support.inputs().lengths()), [4, 0]);
    let rest = settings.acquire(&gauge, &few, &[0, 1], Quantiles, Key::new(0)).unwrap();
    assert_eq!(rest.support.labels().values(), [1., 3., 2., 0., 6.]);

    assert_refused(acquire(settings, &[5, 1]), "`rows to take from a pool` is 5");
    assert_refused(acquire(settings, &[1]), "`number of counts` is 1");
    assert_refused(acquire(InformationGain { draws: 0, ..settings }, &[1, 1]), "`draws` is 0");
    let rank = |pool| settings.rank(&gauge, &nothing(1, 1), pool, Sampled, Key::new(0));
    let empty = column(&[]);
    assert_refused(rank(&empty), "task 0 has no candidates");
    assert_refused(rank(&noises), "the candidates do not fit");
}

#[test]
fn a_bad_candidate_is_named_even_if_it_would_not_be_tried() {
    let process =
        NeuralProcess::new(SLOPES.shape, None, ProcessSettings::cnp(), Key::new(0), &cpu());
    let (learner, pool) = (Learner::new(process.unwrap()), column(&[0., 1., 2., 3., f64::NAN]));
    let settings = InformationGain { draws: 1, candidates: 1, targets: 2 };
    let outcome = settings.rank(&learner, &nothing(1, 1), &pool, Sampled, Key::new(0));
    assert_refused(outcome, "task 0, row 4 hold NaN");
}
