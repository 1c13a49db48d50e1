use burn::tensor::Tensor;
use priorwise_core::Key;
use priorwise_infer::{
    Diversity, Ensemble, EnsembleSettings, Inference, Laplace, NetworkPosterior, Schedule,
};
use priorwise_models::host;
use priorwise_ops::{Activation, Examples, Network};

use crate::conjugate::*;

fn members(posterior: &NetworkPosterior, members: usize, diversity: Diversity) -> Tensor<3> {
    let schedule = Schedule { steps: 800, learning_rate: 0.2 };
    let ensemble =
        Ensemble::new(posterior, EnsembleSettings { members, diversity, schedule }, Key::new(0));
    ensemble.unwrap().fit(Key::new(1)).unwrap().points()
}

#[test]
fn anchored_members_are_draws_from_the_conjugate_posterior() {
    assert_matches(members(&posterior(&single()), 1_000, Diversity::Anchored), &exact(), 0.1);
}

#[test]
fn without_data_anchored_members_have_the_priors_spread_and_bootstrap_members_none() {
    let mut examples = examples(&single());
    examples.shares = examples.shares.zeros_like();
    let posterior = regression(&line(), &examples);
    let spread =
        |diversity| host::values(members(&posterior, 500, diversity).square().mean().sqrt());
    assert_close(&spread(Diversity::Anchored), &[PRIOR_SD], 0.08);
    assert_close(&spread(Diversity::Bootstrap), &[0.0], 1e-3);
}

#[test]
fn deep_members_of_a_linear_model_all_reach_the_mode() {
    let offsets = members(&posterior(&single()), 5, Diversity::Deep) - mode(&single());
    assert_close(&host::values(offsets), &[0.0; 20], 1e-3);
}

#[test]
fn bootstrap_members_near_the_posterior_with_many_rows() {
    let inputs = host::standard_normal([1, 240, 1], Key::new(2), &single()) + 1.0;
    let noise = host::standard_normal([1, 240, 1], Key::new(3), &single()) * NOISE_SD;
    let shares =
        host::tensor((0..240).map(|row| f64::from(row < 200)).collect(), [1, 240, 1], &noise);
    let labels = inputs.clone() * 0.7 - 1.0 + noise;
    let posterior = regression(&line(), &Examples { inputs, labels, shares });
    // For a line, this Laplace approximation is the conjugate posterior.
    let laplace = Laplace::kfac(&posterior, members(&posterior, 1, Diversity::Deep)).unwrap();
    let exact = Moments::of(laplace.sample(10_000, Key::new(4)).unwrap());
    let found = error(members(&posterior, 200, Diversity::Bootstrap), &exact);
    assert!(found < 0.25, "{found}");
    assert!(error(prior_draws(1_000).narrow(0, 0, 1), &exact) > 2.0);
}

#[test]
fn deep_members_of_a_network_agree_on_the_data_and_differ_away_from_them() {
    let inputs =
        host::tensor((-8..=8).map(|x| f64::from(x) / 4.0).collect(), [1, 17, 1], &single());
    let (labels, shares) = ((inputs.clone() * 2.0).sin(), inputs.full_like(400.0));
    let network = Network::dense(&[1, 16, 1], Activation::Tanh);
    let posterior = regression(&network, &Examples { inputs, labels, shares });
    let queries = host::tensor(vec![0.6, 6.0], [1, 2, 1], &single());
    let outputs = posterior.predict(members(&posterior, 8, Diversity::Deep), queries).unwrap();
    let (variances, means) = outputs.var_mean(1);
    let (sds, means) = (host::values(variances.sqrt()), host::values(means));
    assert!((means[0] - 1.2_f64.sin()).abs() < 0.05 && sds[1] > 5.0 * sds[0], "{means:?} {sds:?}");
}
