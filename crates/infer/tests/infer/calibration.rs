use priorwise_core::{Key, fewshot::Ragged};
use priorwise_infer::{Reliability, ReliabilityPoint, Temperature};
use rand::RngExt;

use crate::conjugate::assert_close;

fn array(width: usize, values: &[f64]) -> Ragged {
    Ragged::new(width, [values.len() / width], values.to_vec()).unwrap()
}

#[test]
fn errors_match_a_worked_example_however_it_is_batched() {
    let probabilities = [0.95, 0.05, 0.05, 0.95, 0.35, 0.65, 0.65, 0.35];
    let labels = [0.0, 0.0, 1.0, 0.0];
    let (mut whole, mut halves) = (Reliability::default(), Reliability::new(10).unwrap());
    assert!(whole.ece().is_nan() && whole.mce().is_nan());
    whole.add(&array(2, &probabilities), &array(1, &labels)).unwrap();
    halves.add(&array(2, &probabilities[..2]), &array(1, &labels[..1])).unwrap();
    halves.add(&array(2, &probabilities[2..]), &array(1, &labels[1..])).unwrap();
    assert_eq!(whole, halves);
    assert_close(&[whole.ece(), whole.mce()], &[0.40, 0.45], 1e-12);
    let point = |confidence, accuracy| ReliabilityPoint { confidence, accuracy, count: 2 };
    assert_eq!(whole.points(), [point(0.65, 1.0), point(0.95, 0.5)]);
}

#[test]
fn bins_are_closed_above_and_hold_both_ends() {
    let mut diagram = Reliability::new(2).unwrap();
    [0.0, 0.5, 0.51, 1.0].into_iter().for_each(|value| diagram.record(value, true).unwrap());
    assert_eq!(diagram.points().iter().map(|bin| bin.count).collect::<Vec<_>>(), [2, 2]);
}

#[test]
fn temperature_matches_the_closed_form() {
    // Three of four are right at odds of 9, and 9^(1/T) = 3 at T = 2.
    let probabilities = array(2, &[0.9, 0.1].repeat(4));
    let fitted = Temperature::fit(&probabilities, &array(1, &[0.0, 0.0, 0.0, 1.0])).unwrap();
    assert_close(&[fitted.value()], &[2.0], 1e-6);
    assert_close(fitted.apply(&probabilities).unwrap().row(0), &[0.75, 0.25], 1e-6);

    let uniform = Temperature::fit(&array(2, &[0.5, 0.5]), &array(1, &[1.0])).unwrap();
    assert_eq!(uniform.value(), 1.0);
    let certain = array(2, &[1.0, 0.0].repeat(2));
    let mended = Temperature::fit(&certain, &array(1, &[0.0, 1.0])).unwrap().apply(&certain);
    assert!(mended.unwrap().row(0)[1] > 0.2);
}

#[test]
fn temperature_mends_an_overconfident_classifier() {
    let mut rng = Key::new(0).rng();
    let truths: Vec<f64> = (0..10_000).map(|_| rng.random_range(0.05..0.95)).collect();
    let labels: Vec<_> = truths.iter().map(|&p| f64::from(rng.random_bool(p))).collect();
    let sharpen = |p: &f64| p.powi(3) / (p.powi(3) + (1.0 - p).powi(3));
    let stated: Vec<_> = truths.iter().map(sharpen).flat_map(|p| [1.0 - p, p]).collect();
    let fitted =
        Temperature::fit(&array(2, &stated[..10_000]), &array(1, &labels[..5_000])).unwrap();
    assert_close(&[fitted.value()], &[3.0], 0.25);

    let ece = |probabilities: &Ragged| {
        let mut diagram = Reliability::default();
        diagram.add(probabilities, &array(1, &labels[5_000..])).unwrap();
        diagram.ece()
    };
    let held_out = array(2, &stated[10_000..]);
    assert!(ece(&held_out) > 0.12 && ece(&fitted.apply(&held_out).unwrap()) < 0.03);
}

#[test]
fn bad_arrays_are_refused_and_count_nothing() {
    let mut diagram = Reliability::default();
    let cases: [(&[f64], &[f64], &str); 5] = [
        (&[0.5, 0.5, 0.5, 0.5], &[0.0, 2.0], "a class from 0 to 1"),
        (&[0.5, 0.5], &[0.5], "a class from 0 to 1"),
        (&[0.5, f64::NAN], &[0.0], "`probability` is NaN"),
        (&[0.5, 0.2], &[0.0], "sum of a row's probabilities"),
        (&[0.5, 0.5], &[0.0, 0.0], "differ in their number"),
    ];
    for (probabilities, labels, cause) in cases {
        let error = diagram.add(&array(2, probabilities), &array(1, labels)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(diagram.count(), 0);
    assert!(Reliability::new(0).is_err() && Temperature::new(0.0).is_err());
    assert!(Temperature::fit(&array(2, &[]), &array(1, &[])).is_err());
}
