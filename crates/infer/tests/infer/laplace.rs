use burn::tensor::Tensor;
use priorwise_core::Key;
use priorwise_infer::{Ascent, Inference, Laplace, Likelihood, NetworkPosterior, Prior, Schedule};
use priorwise_models::host;
use priorwise_ops::Loss;

use crate::{conjugate::*, kfac};

#[test]
fn full_and_kronecker_curvature_are_exact_for_a_line_on_every_device() {
    for like in devices() {
        let posterior = posterior(&like);
        let schedule = Schedule { steps: 300, learning_rate: 0.2 };
        let ascent = Ascent::new(&posterior, mode(&like).zeros_like(), schedule).unwrap();
        let mode = ascent.fit(Key::new(0)).unwrap().points();
        for laplace in [Laplace::full(&density, mode.clone()), Laplace::kfac(&posterior, mode)] {
            let laplace = laplace.unwrap();
            assert_matches(laplace.sample(4_000, Key::new(0)).unwrap(), &exact(), 0.05);
            assert_close(&host::values(laplace.log_evidence()), &evidence(), 2e-3);
        }
    }
}

#[test]
fn diagonal_curvature_gives_the_conditional_spreads_on_every_device() {
    for like in devices() {
        let of_network = Laplace::gauss_newton_diagonal(&posterior(&like), mode(&like));
        for laplace in [Laplace::diagonal(&density, mode(&like)), of_network] {
            let (laplace, expected) = (laplace.unwrap(), exact().map(Moments::mean_field));
            assert_matches(laplace.sample(4_000, Key::new(0)).unwrap(), &expected, 0.05);
            let lost = |task: usize| 0.5 * (1.0 - exact()[task].correlation.powi(2)).ln();
            let expected = [0, 1].map(|task| evidence()[task] + lost(task));
            assert_close(&host::values(laplace.log_evidence()), &expected, 2e-3);
        }
    }
}

#[test]
fn the_evidence_of_gamma_densities_is_stirlings_formula() {
    // ∫ xⁿ e⁻ˣ dx ≈ √(2πn) (n/e)ⁿ in each of 70 coordinates, which takes two batches of differences.
    let orders: Vec<f64> = (1..=70).map(f64::from).collect();
    let mode = host::tensor(orders.clone(), [1, 1, 70], &double());
    let target = |x: Tensor<3>| (x.clone().log() * mode.clone() - x).sum_dim(2).squeeze_dim::<2>(2);
    let stirling = |n: &f64| 0.5 * (std::f64::consts::TAU * n).ln() + n * (n.ln() - 1.0);
    for laplace in [Laplace::diagonal(&target, mode.clone()), Laplace::full(&target, mode.clone())]
    {
        let found = host::values(laplace.unwrap().log_evidence());
        assert_close(&found, &[orders.iter().map(stirling).sum()], 1e-6);
    }
}

#[test]
fn a_convolutional_networks_diagonal_is_that_of_its_gauss_newton_matrix() {
    let network = kfac::convolutional(false);
    let (examples, size) = (kfac::random_examples(&network, 4), network.parameters());
    let prior = Prior::Gaussian { sd: 2.0 };
    let posterior = NetworkPosterior::new(&network, &examples, Likelihood::Categorical, prior);
    let mode = kfac::random_weights(&network).unsqueeze_dim::<3>(1);
    let laplace = Laplace::gauss_newton_diagonal(&posterior.unwrap(), mode.clone()).unwrap();
    let offsets = laplace.sample(5_000, Key::new(0)).unwrap() - mode;
    let variances = host::values(offsets.square().mean_dim(1));
    let fisher = kfac::gauss_newton(&network, &examples, Loss::CrossEntropy);
    let ratio = |at: usize| variances[at] * (fisher[at / size][(at % size, at % size)] + 0.25);
    assert_close(&(0..2 * size).map(ratio).collect::<Vec<_>>(), &vec![1.0; 2 * size], 0.08);
}

#[test]
fn without_rows_the_evidence_is_one_even_with_normalisation() {
    let network = kfac::convolutional(true);
    let mut examples = kfac::random_examples(&network, 3);
    examples.shares = examples.shares.zeros_like();
    let posterior = regression(&network, &examples);
    let mode = kfac::random_weights(&network).zeros_like().unsqueeze_dim::<3>(1);
    for method in [Laplace::kfac, Laplace::gauss_newton_diagonal] {
        let laplace = method(&posterior, mode.clone()).unwrap();
        assert_close(&host::values(laplace.log_evidence()), &[0.0; 2], 1e-9);
    }
}
