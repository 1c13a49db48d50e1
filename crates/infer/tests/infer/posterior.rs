use std::f64::consts::TAU;

use burn::tensor::{Tensor, activation::log_softmax};
use priorwise_core::Key;
use priorwise_infer::{Evaluation, Likelihood, LogDensity, NetworkPosterior, Prior};
use priorwise_models::host;
use priorwise_ops::{Activation, Examples, Network};

use crate::{conjugate::*, kfac};

#[track_caller]
fn assert_same(found: Evaluation, expected: Evaluation) {
    // burn's gradient of a division by a number has the precision of `f32`.
    let tolerance = 1e-6;
    assert_close(&host::values(found.log_density), &host::values(expected.log_density), tolerance);
    assert_close(&host::values(found.score), &host::values(expected.score), tolerance);
}

#[test]
fn the_fused_posterior_equals_the_density_that_burn_differentiates() {
    let points = host::standard_normal([2, 3, 2], Key::new(0), &double());
    let found = posterior(&double()).evaluate(points.clone()).unwrap();
    assert_same(found, density.evaluate(points).unwrap());
}

#[test]
fn without_rows_it_is_the_prior_which_may_be_a_scale_mixture() {
    let none = || host::tensor(Vec::new(), [1, 0, 1], &double());
    let examples = Examples { inputs: none(), labels: none(), shares: none() };
    let prior = Prior::ScaleMixture { wide_share: 0.25, wide_sd: 2.0, narrow_sd: 0.1 };
    let likelihood = Likelihood::Gaussian { noise_sd: 1.0 };
    let posterior = NetworkPosterior::new(&line(), &examples, likelihood, prior).unwrap();
    let mixture = |x: Tensor<3>| {
        let normal = |sd: f64| ((x.clone() / sd).square() * -0.5).exp() / (TAU.sqrt() * sd);
        (normal(2.0) * 0.25 + normal(0.1) * 0.75).log().sum_dim(2).squeeze_dim::<2>(2)
    };
    let points = host::tensor(vec![0.0, 0.05, -0.3, 4.0], [1, 2, 2], &double());
    assert_same(posterior.evaluate(points.clone()).unwrap(), mixture.evaluate(points).unwrap());
}

#[test]
fn minibatches_are_unbiased() {
    let (posterior, points) = (posterior(&double()), mode(&double()) + 0.3);
    let of_batch =
        |key| posterior.minibatch(2, key).unwrap().evaluate(points.clone()).unwrap().score;
    let scores = Tensor::cat(Key::new(0).indices(0..2_000).into_iter().map(of_batch).collect(), 1);
    let whole = posterior.evaluate(points.clone()).unwrap().score;
    let errors = (scores.clone().mean_dim(1) - whole) / (scores.var(1) / 2_000.0).sqrt();
    assert_close(&host::values(errors), &[0.0; 4], 3.5);
}

#[test]
fn a_short_task_beside_a_long_one_keeps_all_its_rows_in_a_minibatch() {
    let network = priorwise_ops::Layers::vector(1).dense(1).build().unwrap();
    let column = |value: fn(usize) -> f64| {
        host::tensor((0..200).map(value).collect(), [2, 100, 1], &double())
    };
    let (inputs, labels) = (column(|at| at as f64 / 50.0), column(|at| (at % 7) as f64));
    let examples = priorwise_ops::Examples {
        inputs,
        labels,
        shares: column(|at| f64::from(!(3..100).contains(&at))),
    };
    let (likelihood, prior) = (Likelihood::Gaussian { noise_sd: 1.0 }, Prior::Gaussian { sd: 1.0 });
    let whole = NetworkPosterior::new(&network, &examples, likelihood, prior).unwrap();
    let [expected, found] = [whole.clone(), whole.minibatch(5, Key::new(0)).unwrap()]
        .map(|of| host::values(of.evaluate(whole.initial(1, Key::new(1)).unwrap()).unwrap().score));
    assert_close(&found[..2], &expected[..2], 1e-9);
}

#[test]
fn each_particle_predicts_with_its_own_weights_and_its_tasks_moments() {
    let network = kfac::convolutional(true).with_support(&[4, 3]);
    let examples = kfac::random_examples(&network, 4);
    let prior = Prior::Gaussian { sd: 1.0 };
    let posterior =
        NetworkPosterior::new(&network, &examples, Likelihood::Categorical, prior).unwrap();
    let weights = posterior.initial(3, Key::new(0)).unwrap();
    let found =
        posterior.predict(weights.clone(), examples.inputs.clone().narrow(1, 1, 1)).unwrap();
    let together = posterior.evaluate(weights.clone()).unwrap();
    for particle in 0..3 {
        let own = weights.clone().narrow(1, particle, 1);
        let expected = network.forward(own.clone().flatten(0, 1), examples.inputs.clone());
        let found = host::values(found.clone().narrow(1, particle, 1));
        assert_close(&found, &host::values(expected.narrow(1, 1, 1)), 1e-9);
        let log_density = together.log_density.clone().narrow(1, particle, 1);
        let score = together.score.clone().narrow(1, particle, 1);
        assert_same(Evaluation { log_density, score }, posterior.evaluate(own).unwrap());
    }
}

#[test]
fn class_labels_add_the_log_softmax_of_the_outputs() {
    let network = Network::dense(&[2, 3], Activation::Relu);
    let examples = kfac::random_examples(&network, 4);
    let prior = Prior::Gaussian { sd: 1.0 };
    let posterior = NetworkPosterior::new(&network, &examples, Likelihood::Categorical, prior);
    let by_hand = |points: Tensor<3>| {
        let layer = points.clone().reshape([2, 3, 3]);
        let logits =
            examples.inputs.clone().matmul(layer.clone().narrow(1, 0, 2)) + layer.narrow(1, 2, 1);
        let rows = log_softmax(logits, 2) * examples.labels.clone() * examples.shares.clone();
        let prior = (points.square() + TAU.ln()).sum_dim(2) * -0.5;
        (rows.sum_dim(2).sum_dim(1) + prior).squeeze_dim::<2>(2)
    };
    let points = kfac::random_weights(&network).unsqueeze_dim::<3>(1);
    assert_same(
        posterior.unwrap().evaluate(points.clone()).unwrap(),
        by_hand.evaluate(points).unwrap(),
    );
}
