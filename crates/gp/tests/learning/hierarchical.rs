//! The learner through its public interface, on tasks whose best possible prediction is known.

use priorwise_core::fewshot::{FewShot, Labelled, Predictive, Ragged, Regression};
use priorwise_core::{Key, Rng};
use priorwise_gp::{Feature, GpError, HierarchicalGp, MAX_CONTEXT, WarpedNormals};
use rand::RngExt;
use rand_distr::StandardNormal;

const NOISE: f64 = 0.1;

/// `link(sin(2x₀) + offset + NOISE · ε)`, with a standard normal offset a task and `idle` inputs
/// that play no part.
#[derive(Clone, Copy)]
struct Family {
    link: fn(f64) -> f64,
    idle: usize,
}

const PLAIN: Family = Family { link: |z| z, idle: 0 };
const SKEWED: Family = Family { link: f64::exp, idle: 0 };

impl Family {
    fn rows(self, offsets: &[f64], rows: usize, rng: &mut Rng) -> Labelled {
        let (mut inputs, mut labels) = (vec![], vec![]);
        for offset in offsets.iter().flat_map(|offset| vec![offset; rows]) {
            let x: Vec<f64> = (0..=self.idle).map(|_| rng.random_range(-2.0..2.0)).collect();
            let noise = NOISE * rng.sample::<f64, _>(StandardNormal);
            labels.push((self.link)((2.0 * x[0]).sin() + offset + noise));
            inputs.extend(x);
        }
        let ragged = |width, values| Ragged::new(width, vec![rows; offsets.len()], values).unwrap();
        Labelled::new(ragged(1 + self.idle, inputs), ragged(1, labels)).unwrap()
    }

    /// A context and queries for each of some new tasks.
    fn draw(self, tasks: usize, rows: [usize; 2], seed: u64) -> [Labelled; 2] {
        let mut rng = Key::new(seed).rng();
        let offsets: Vec<f64> = (0..tasks).map(|_| rng.sample(StandardNormal)).collect();
        rows.map(|rows| self.rows(&offsets, rows, &mut rng))
    }

    fn fit(self, tasks: usize, seed: u64) -> HierarchicalGp {
        let [data, _] = self.draw(tasks, [10, 0], seed);
        HierarchicalGp::fit(&data, &vec![Feature::Number; 1 + self.idle], Key::new(0)).unwrap().0
    }
}

fn predict(gp: &HierarchicalGp, context: &Labelled, queries: &Ragged) -> WarpedNormals {
    let adapted = gp.adapt(context, Key::new(0)).unwrap();
    gp.predict(&adapted, queries, Key::new(0)).unwrap()
}

fn average(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn share_below(labels: &Ragged, bounds: &Ragged) -> f64 {
    average(labels.values().iter().zip(bounds.values()).map(|(y, bound)| f64::from(y < bound)))
}

fn coverage(prediction: &WarpedNormals, labels: &Ragged) -> f64 {
    share_below(labels, &prediction.quantile(0.95))
        - share_below(labels, &prediction.quantile(0.05))
}

/// The mean log density of the Bayes-optimal predictor, before the link.
fn optimal_log_density(context_rows: usize) -> f64 {
    let variance = NOISE.powi(2) + 1.0 / (1.0 + context_rows as f64 / NOISE.powi(2));
    -0.5 * (std::f64::consts::TAU * variance).ln() - 0.5
}

#[test]
fn predictions_are_nearly_bayes_optimal_from_no_context_to_thousands_of_rows() {
    let gp = PLAIN.fit(60, 1);
    for (tasks, context_rows) in [(1000, 0), (1000, 1), (1000, 5), (2, 3000)] {
        let [context, queries] = PLAIN.draw(tasks, [context_rows, 2000 / tasks], 2);
        let prediction = predict(&gp, &context, queries.inputs());
        let found = average(prediction.log_prob(queries.labels()).unwrap().into_iter());
        let gap = optimal_log_density(context_rows) - found;
        assert!(gap.abs() < 0.1, "{context_rows} rows: {gap}");
        let covered = coverage(&prediction, queries.labels());
        assert!((0.85..0.95).contains(&covered), "{context_rows} rows: {covered}");
    }
}

#[test]
fn the_warp_learns_the_logarithm_and_many_idle_inputs_do_little_harm() {
    for family in [SKEWED, Family { idle: 30, ..SKEWED }] {
        let [context, queries] = family.draw(500, [2, 4], 2);
        let densities =
            predict(&family.fit(40, 1), &context, queries.inputs()).log_prob(queries.labels());
        let jacobian = average(queries.labels().values().iter().map(|y| y.ln()));
        let gap = optimal_log_density(2) - jacobian - average(densities.unwrap().into_iter());
        assert!(gap.abs() < 0.3, "{} idle inputs: {gap}", family.idle);
    }
}

#[test]
fn intervals_stay_honest_with_three_training_tasks() {
    let [context, queries] = PLAIN.draw(200, [0, 1], 100);
    let covered = |seed| {
        coverage(&predict(&PLAIN.fit(3, seed), &context, queries.inputs()), queries.labels())
    };
    let covered = average((0..30_u32).map(u64::from).map(covered));
    assert!((0.82..0.97).contains(&covered), "{covered}");
}

#[test]
fn moments_quantiles_and_draws_agree_with_the_density() {
    const POINTS: usize = 20_000;
    let [context, _] = SKEWED.draw(1, [1, 0], 3);
    let queries = Ragged::new(1, [POINTS], vec![0.3; POINTS]).unwrap();
    let prediction = predict(&SKEWED.fit(30, 1), &context, &queries);
    let [low, high, q90] = [1e-9, 1.0 - 1e-9, 0.9].map(|p| prediction.quantile(p).values()[0]);
    let step = (high - low) / POINTS as f64;
    let grid = queries.map_rows(|row| low + step * (row as f64 + 0.5));
    let densities = prediction.log_prob(&grid).unwrap();
    let expect = |f: &dyn Fn(f64) -> f64| -> f64 {
        grid.values().iter().zip(&densities).map(|(&y, density)| f(y) * density.exp() * step).sum()
    };
    let (mean, sd) = (prediction.mean().values()[0], prediction.sd().values()[0]);
    assert!((expect(&|_| 1.0) - 1.0).abs() < 1e-6);
    assert!((expect(&|y| y) / mean - 1.0).abs() < 1e-5);
    assert!((expect(&|y| (y - mean).powi(2)).sqrt() / sd - 1.0).abs() < 1e-4);
    assert!((expect(&|y| f64::from(y < q90)) - 0.9).abs() < 1e-3);
    let drawn = share_below(&prediction.sample(Key::new(4)), &prediction.quantile(0.9));
    assert!((drawn - 0.9).abs() < 0.01);
}

#[test]
fn uncertainty_grows_far_from_the_training_inputs() {
    let [context, _] = PLAIN.draw(1, [20, 0], 3);
    let queries = Ragged::new(1, [2], vec![0.0, 8.0]).unwrap();
    let sd = predict(&PLAIN.fit(30, 1), &context, &queries).sd();
    assert!(sd.values()[0] < 1.5 * NOISE && sd.values()[1] > 0.5, "{sd:?}");
}

#[test]
fn one_two_and_five_threads_give_the_same_bits() {
    let [context, queries] = SKEWED.draw(3, [700, 50], 2);
    let run = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            let gp = SKEWED.fit(500, 1);
            (predict(&gp, &context, queries.inputs()), gp)
        })
    };
    let alone = run(1);
    assert!(alone == run(2) && alone == run(5));
}

#[test]
fn bad_inputs_are_refused() {
    let fit = |data: &Labelled| HierarchicalGp::fit(data, &[Feature::Number], Key::new(0)).err();
    assert_eq!(fit(&PLAIN.draw(1, [5, 0], 0)[0]), Some(GpError::TooFewTasks(1)));
    assert!(matches!(
        fit(&Family { idle: 1, ..PLAIN }.draw(3, [5, 0], 0)[0]),
        Some(GpError::Shape(_))
    ));
    let undefined = Family { link: |_| f64::NAN, idle: 0 };
    assert!(matches!(
        fit(&undefined.draw(3, [5, 0], 0)[0]),
        Some(GpError::OutOfRange { row: 0, .. })
    ));
    let [long, _] = PLAIN.draw(1, [MAX_CONTEXT + 1, 0], 0);
    let refused = PLAIN.fit(3, 0).adapt(&long, Key::new(0)).err();
    assert_eq!(refused, Some(GpError::ContextTooLong(MAX_CONTEXT + 1)));
}
