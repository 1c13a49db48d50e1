//! The GPs with stationary kernels, against closed forms and each other.

use priorwise_core::Key;
use priorwise_core::fewshot::{FewShot, Labelled, Predictive, Ragged, Regression};
use priorwise_gp::kernel::{Correlation, Stationary};
use priorwise_gp::{Amplitude, ExactGp, GpError, IntegratedGp, MAX_EXACT_ROWS, RefittedGp};
use rand::RngExt;

fn rows(width: usize, values: &[f64]) -> Ragged {
    Ragged::new(width, [values.len() / width], values.to_vec()).unwrap()
}

fn points(x: &[f64], y: &[f64]) -> Labelled {
    Labelled::new(rows(1, x), rows(1, y)).unwrap()
}

fn uniform(width: usize, count: usize, seed: u64) -> Ragged {
    let mut rng = Key::new(seed).rng();
    rows(width, &Vec::from_iter((0..width * count).map(|_| rng.random_range(-2.0..2.0))))
}

fn predict<L: FewShot>(gp: &L, context: &Labelled, at: &Ragged) -> Result<L::Prediction, L::Error> {
    gp.predict(&gp.adapt(context, Key::new(0))?, at, Key::new(0))
}

fn rbf(length: f64) -> Stationary {
    Stationary::isotropic(Correlation::Rbf, 1, length)
}

fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < tolerance);
    assert!(close, "{found:?} is not {expected:?}");
}

#[test]
fn one_point_gives_the_closed_form_for_each_output_and_none_gives_the_prior() {
    let gp = ExactGp::new(rbf(0.4), 1.0, 0.02);
    let context = Labelled::new(rows(1, &[0.0]), rows(2, &[1.0, -2.0])).unwrap();
    let prediction = predict(&gp, &context, &rows(1, &[0.5, 50.0])).unwrap();
    let (near, far) = (0.790872_f64.sqrt(), 1.0004_f64.sqrt());
    assert_close(prediction.mean().values(), &[0.457650, -0.915300, 0.0, 0.0], 2e-6);
    assert_close(prediction.sd().values(), &[near, near, far, far], 1e-6);
    assert_close(&prediction.quantile(0.975).values()[2..], &[1.959964 * far; 2], 1e-6);
    let entropies = [near, far].map(|sd| 2.0 * (1.418939 + sd.ln()));
    assert_close(&prediction.entropy(Key::new(0)), &entropies, 1e-5);

    let prior = predict(&ExactGp { mean: 3.0, ..gp }, &points(&[], &[]), &rows(1, &[0.5])).unwrap();
    assert_close(&prior.log_prob(&rows(1, &[3.0])).unwrap(), &[-0.918939 - far.ln()], 1e-6);
}

#[test]
fn draws_have_the_covariance_of_the_kernel() {
    let inputs = Ragged::new(1, vec![2; 20_000], [0.2, 0.7].repeat(20_000)).unwrap();
    let labels = ExactGp::new(rbf(0.4), 2.0, 1.0).draw(&inputs, Key::new(0)).unwrap();
    let moment = |i: usize, j: usize| {
        labels.values().chunks(2).map(|pair| pair[i] * pair[j] / 20_000.0).sum::<f64>()
    };
    assert_close(&[moment(0, 0), moment(1, 1), moment(0, 1)], &[5.0, 5.0, 4.0 * 0.457833], 0.15);
}

/// `ln p(y)` of the first `count` points, by the chain rule.
fn log_evidence(gp: &ExactGp, x: &[f64], y: &[f64], count: usize) -> f64 {
    let term = |n: usize| {
        let next = predict(gp, &points(&x[..n], &y[..n]), &rows(1, &x[n..=n])).unwrap();
        next.log_prob(&rows(1, &y[n..=n])).unwrap()[0]
    };
    (0..count).map(term).sum()
}

#[test]
fn the_integrated_gp_is_bayes_rule_over_exact_ones() {
    let periodic = Stationary::isotropic(Correlation::Periodic { period: 3.0 }, 1, 0.9);
    let matern = Stationary::isotropic(Correlation::Matern52, 1, 0.7);
    let kernels = vec![(1.0, rbf(0.5)), (2.0, matern), (1.0, periodic)];
    let amplitudes = [(3.0, 0.6, 0.1), (1.0, 1.5, 0.05)]
        .map(|(w, scale, noise)| (w, Amplitude { scale, noise }));
    let gp = IntegratedGp::new(kernels.clone(), amplitudes.to_vec()).unwrap();
    let inputs = uniform(1, 12, 1);
    let labels = ExactGp::new(rbf(0.5), 1.0, 0.1).draw(&inputs, Key::new(2)).unwrap();
    let (x, y) = (inputs.values(), labels.values());
    let evidence = |count| {
        let members = kernels.iter().flat_map(|kernel| amplitudes.map(|of| (kernel, of)));
        let terms = members.map(|((first, kernel), (second, of))| {
            let member = ExactGp::new(kernel.clone(), of.scale, of.noise);
            first * second * log_evidence(&member, x, y, count).exp()
        });
        terms.sum::<f64>().ln()
    };
    for shown in [0, 1, 2, 8] {
        let adapted = gp.adapt(&points(&x[..shown], &y[..shown]), Key::new(0)).unwrap();
        let joint = gp.joint_log_prob(&adapted, &points(&x[shown..], &y[shown..])).unwrap();
        assert_close(&joint, &[evidence(12) - evidence(shown)], 1e-6);
        let marginals = gp.predict(&adapted, &rows(1, &x[shown..]), Key::new(0)).unwrap();
        let first = marginals.log_prob(&rows(1, &y[shown..])).unwrap()[0];
        assert_close(&[first], &[evidence(shown + 1) - evidence(shown)], 1e-6);
    }

    let mixture = predict(&gp, &points(&x[..2], &y[..2]), &rows(1, &[0.3; 20_000])).unwrap();
    let (draws, high) = (mixture.sample(Key::new(3)), mixture.quantile(0.9).values()[0]);
    let mean = |of: &dyn Fn(f64) -> f64| draws.values().iter().map(|&y| of(y) / 2e4).sum::<f64>();
    let (centre, sd) = (mixture.mean().values()[0], mixture.sd().values()[0]);
    let found =
        [mean(&|y| y), mean(&|y| (y - centre).powi(2)).sqrt(), mean(&|y| f64::from(y < high))];
    assert_close(&found, &[centre, sd, 0.9], 0.02);
}

#[test]
fn refitting_recovers_each_outputs_hyperparameters_on_any_scale() {
    let truth = |lengths: [f64; 2], scale: f64| {
        let kernel = Stationary { correlation: Correlation::Rbf, lengths: lengths.to_vec() };
        ExactGp { kernel, mean: 50.0 * scale, scale, noise: 0.15 * scale }
    };
    let truths = [truth([0.4, 2.5], 1e-30), truth([2.5, 0.5], 1e20)];
    let inputs = uniform(2, 150, 0);
    let [a, b] = [0, 1].map(|j| truths[j].draw(&inputs, Key::new(j as u64)).unwrap());
    let labels = Vec::from_iter(a.values().iter().zip(b.values()).flat_map(|(&a, &b)| [a, b]));
    let gp = RefittedGp { correlation: Correlation::Rbf, ..RefittedGp::default() };
    let adapted = gp.adapt(&Labelled::new(inputs, rows(2, &labels)).unwrap(), Key::new(0));
    for (found, truth) in adapted.unwrap().hyperparameters()[0].iter().zip(&truths) {
        let logs =
            |gp: &ExactGp| [gp.kernel.lengths[0], gp.kernel.lengths[1], gp.noise].map(f64::ln);
        assert_close(&logs(found), &logs(truth), 0.35);
    }
}

#[test]
fn refitting_survives_empty_constant_and_repeated_rows() {
    let gp = RefittedGp { noise_share: 0.0, ..RefittedGp::default() };
    for (x, y) in
        [(&[][..], &[][..]), (&[1.0], &[7.0]), (&[1.0, 2.0], &[7.0; 2]), (&[1.0; 2], &[6.0, 8.0])]
    {
        let prediction = predict(&gp, &points(x, y), &rows(1, &[1.0])).unwrap();
        assert_close(prediction.mean().values(), &[if x.is_empty() { 0.0 } else { 7.0 }], 0.01);
        assert!(prediction.sd().values()[0] > 0.0);
    }
}

#[test]
fn bad_input_is_refused_with_its_place() {
    fn refusals<L: FewShot<Error = GpError>>(gp: &L) {
        let message = |context: &Labelled, at| predict(gp, context, &at).err().unwrap().to_string();
        let two = |values: [f64; 3]| Ragged::new(1, [1, 2], values.to_vec()).unwrap();
        let context = |x, y| Labelled::new(two(x), two(y)).unwrap();
        let (good, bad) = ([0.0, 1.0, 2.0], [0.0, 1.0, f64::NAN]);
        assert!(message(&context(bad, good), two(good)).contains("inputs of task 1, row 1"));
        assert!(message(&context(good, bad), two(good)).contains("labels of task 1, row 1"));
        assert!(message(&context(good, good), two(bad)).contains("queries of task 1, row 1"));
        assert!(message(&context(good, good), rows(1, &good)).contains("expected 2 tasks"));
        assert!(message(&points(&good, &good), rows(3, &good)).contains("width 1, found 3"));
        let long = [0.0; MAX_EXACT_ROWS + 1];
        assert!(message(&points(&long, &long), rows(1, &good)).contains("task 0 has 4097 rows"));
    }
    let amplitudes = vec![(1.0, Amplitude { scale: 1.0, noise: 0.1 })];
    refusals(&ExactGp::new(rbf(1.0), 1.0, 0.1));
    refusals(&RefittedGp::default());
    refusals(&IntegratedGp::new(vec![(1.0, rbf(1.0))], amplitudes.clone()).unwrap());
    assert_eq!(IntegratedGp::new(vec![(1.0, rbf(0.0))], amplitudes).unwrap_err().name, "length");
    assert_eq!(ExactGp::new(rbf(1.0), 1.0, f64::NAN).check().unwrap_err().name, "noise");
}
