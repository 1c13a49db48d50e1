//! Exact inference on the last layer.

use priorwise_core::{Key, fewshot::Regression};
use priorwise_fewshot::{Alpaca, Learner};

use crate::{
    black_box::normalising,
    conformance::{self, CLASSES, REAL, assert_close, assert_refused, cpu, predict},
    gradient::pairs,
    toy::{OFFSETS, column},
};

fn linear() -> Alpaca {
    Alpaca::new(OFFSETS.shape, None, Key::new(0), &cpu()).unwrap()
}

#[test]
fn it_starts_as_a_gaussian_process_with_the_kernel_one_plus_xx() {
    let found =
        predict(&Learner::new(linear()), &pairs(&[(1.0, 2.0), (2.0, -1.0)]), &column(&[3.0]));
    // K + I = [[3, 3], [3, 6]] and k = (4, 7), so that (K + I)⁻¹y = (5/3, −1) and (K + I)⁻¹k = (1/3, 1).
    let (scale, spread) = ((1.0 + 0.5 * 13.0 / 3.0) / 2.0, 11.0 - 25.0 / 3.0);
    let found = found.map(|of| [of.mean().values()[0], of.sd().values()[0].powi(2)]).unwrap();
    assert_close(&found, &[-1.0 / 3.0, scale * spread], 1e-5, "the mean and the variance");
}

#[test]
fn rows_that_nearly_coincide_far_from_zero_cost_no_accuracy() {
    let context = pairs(&[(3000.0, 6000.0), (3001.0, 6002.0)]);
    let found = predict(&Learner::new(linear()), &context, &column(&[1.0])).unwrap();
    assert_close(found.mean().values(), &[2.000_666], 1e-3, "the mean");
}

#[test]
fn it_learns_the_prior_of_a_linear_family() {
    // The best predictor has the variance 1/4 + 1/9, and so an NLL of 0.91.
    assert!(OFFSETS.nll(&Learner::new(linear())) > 1.15);
    assert!(OFFSETS.nll(&OFFSETS.train(linear(), 800)) < 0.99);
}

#[test]
fn it_conforms_and_refuses_classes() {
    conformance::check(|device| {
        Alpaca::new(REAL, Some(normalising(REAL.inputs)), Key::new(0), device).unwrap()
    });
    assert_refused(Alpaca::new(CLASSES, None, Key::new(0), &cpu()), "must be real");
}
