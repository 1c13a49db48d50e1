//! Mixtures over functions, against closed forms.

use burn::tensor::Tensor;
use priorwise_core::{
    Key,
    fewshot::{Classification, Predictive, Ragged, Regression},
};
use priorwise_fewshot::{Outputs, Prediction};
use priorwise_models::{DiagonalGaussian, host};

use crate::{
    conformance::{assert_close, cpu},
    toy::{column, moments},
};

fn tensor(values: Vec<f64>, shape: [usize; 4]) -> Tensor<4> {
    host::tensor(values, shape, &Tensor::<1>::zeros([1], &cpu()))
}

/// `rows` equal queries, with one function for each mean.
fn gaussians(means: &[f64], sd: f64, rows: usize) -> Prediction {
    let mean = means.iter().flat_map(|&mean| vec![mean; rows]).collect();
    let (mean, log_sd) = (tensor(mean, [1, means.len(), rows, 1]), tensor(vec![sd.ln()], [1; 4]));
    Outputs::Gaussian(DiagonalGaussian { mean, log_sd }).predict(&[rows])
}

#[test]
fn one_gaussian_gives_its_closed_forms() {
    let prediction = gaussians(&[1.0], 2.0, 1);
    let found = [
        prediction.log_prob(&column(&[3.0])).unwrap()[0],
        prediction.sd().values()[0],
        prediction.quantile(0.05).values()[0],
        prediction.quantile(0.975).values()[0],
    ];
    let expected = [-2.112_086, 2.0, 1.0 - 2.0 * 1.644_854, 1.0 + 2.0 * 1.959_964];
    assert_close(&found, &expected, 1e-5, "a Gaussian");
    assert!([0.0, 1.0, f64::NAN].iter().all(|&p| prediction.quantile(p).values()[0].is_nan()));
    assert!(prediction.log_prob(&column(&[0.0, 0.0])).is_err());
}

#[test]
fn two_distant_modes_give_their_closed_forms() {
    let prediction = gaussians(&[-10.0, 10.0], 1.0, 4000);
    let at_a_mode = prediction.log_prob(&column(&[10.0; 4000])).unwrap()[0];
    let found = [at_a_mode, prediction.sd().values()[0], prediction.quantile(0.25).values()[0]];
    assert_close(&found, &[-0.918_939 - 2.0_f64.ln(), 101.0_f64.sqrt(), -10.0], 1e-5, "two modes");

    let entropy = moments(&prediction.entropy(Key::new(0)))[0];
    assert_close(&[entropy], &[1.418_939 + 2.0_f64.ln()], 0.005, "the entropy");
    let samples = prediction.sample(Key::new(1));
    let upper: Vec<_> = samples.values().iter().copied().filter(|&value| value > 0.0).collect();
    assert_close(&[upper.len() as f64 / 4000.0], &[0.5], 0.03, "the upper mode's share");
    assert_close(&moments(&upper), &[10.0, 1.0], 0.05, "the upper mode");
}

#[test]
fn members_weigh_alike_whatever_their_number_of_functions() {
    let members = vec![gaussians(&[0.0; 3], 1.0, 1), gaussians(&[4.0], 1.0, 1)];
    let mixed = Prediction::mixture(members).unwrap();
    let found = [mixed.mean().values()[0], mixed.sd().values()[0], mixed.quantile(0.5).values()[0]];
    assert_close(&found, &[2.0, 5.0_f64.sqrt(), 2.0], 1e-5, "the mixture");
    assert!(Prediction::mixture(vec![]).is_none());
}

#[test]
fn classes_mix_in_probability() {
    let logits = [[0.7_f64, 0.2, 0.1], [0.3, 0.3, 0.4]].map(|of| of.map(f64::ln).repeat(4000));
    let prediction = Outputs::Logits(tensor(logits.concat(), [1, 2, 4000, 3])).predict(&[4000]);
    let expected = [0.5, 0.25, 0.25];
    assert_close(prediction.probabilities().row(7), &expected, 1e-6, "the probabilities");
    let log_prob = |label: f64| prediction.log_prob(&column(&[label; 4000])).unwrap()[0];
    let found = [log_prob(1.0), prediction.entropy(Key::new(0))[0]];
    assert_close(&found, &[0.25_f64.ln(), 1.5 * 2.0_f64.ln()], 1e-6, "log_prob and entropy");
    assert_eq!([3.0, -1.0, 0.5].map(log_prob), [f64::NEG_INFINITY; 3]);
    let samples = prediction.sample(Key::new(0));
    let share = |class| samples.values().iter().filter(|&&at| at == class).count() as f64 / 4000.0;
    assert_close(&[0.0, 1.0, 2.0].map(share), &expected, 0.03, "the samples");
}

#[test]
fn padding_is_dropped_and_functions_keep_their_tasks() {
    let mean = tensor((0..8).map(f64::from).collect(), [2, 2, 2, 1]);
    let gaussian = DiagonalGaussian { log_sd: mean.zeros_like(), mean };
    let expected = [[0.0, 4.0, 5.0], [2.0, 6.0, 7.0]];
    let expected = expected.map(|values| Ragged::new(1, [1, 2], values.into()).unwrap());
    assert_eq!(Outputs::Gaussian(gaussian).predict(&[1, 2]).functions(), expected);
}
