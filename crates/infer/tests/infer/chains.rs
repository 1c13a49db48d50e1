use burn::tensor::Tensor;
use priorwise_core::Key;
use priorwise_infer::{ChainSettings, Chains, Draws, Inference, LogDensity, Transition};
use priorwise_models::host;

use crate::conjugate::*;

const HMC: ChainSettings = ChainSettings { warm_up: 100, draws: 100, ..ChainSettings::HMC };
const MALA: ChainSettings = ChainSettings { warm_up: 500, draws: 100, ..ChainSettings::MALA };

fn sample(target: &dyn LogDensity, start: Tensor<3>, settings: ChainSettings) -> Draws {
    Chains::new(target, start, settings).unwrap().sample(Key::new(0)).unwrap()
}

fn normal(points: Tensor<3>) -> Tensor<2> {
    (points.square().sum_dim(2) * -0.5).squeeze_dim(2)
}

#[test]
fn adjusted_chains_find_the_conjugate_posterior_from_a_bad_step_size() {
    for (settings, step_size) in [(HMC, 1e-4), (HMC, 10.0), (MALA, 10.0)] {
        let settings = ChainSettings { step_size, ..settings };
        let draws = sample(&posterior(&single()), prior_draws(32), settings);
        assert_eq!(draws.points.dims(), [2, 3_200, 2]);
        assert_matches(draws.points, &exact(), 0.08);
        for info in draws.info {
            assert_close(&[info.acceptance], &[settings.target_acceptance], 0.08);
        }
    }
}

#[test]
fn unadjusted_langevin_finds_the_conjugate_posterior_with_small_steps() {
    let settings =
        ChainSettings { warm_up: 500, draws: 100, step_size: 0.08, ..ChainSettings::ULA };
    assert_matches(sample(&posterior(&single()), prior_draws(128), settings).points, &exact(), 0.1);
}

#[test]
fn the_metropolis_test_removes_langevins_known_bias() {
    let variance = |settings| {
        let settings = ChainSettings { warm_up: 0, draws: 50, step_size: 1.2, ..settings };
        host::values(sample(&normal, zeros([1, 400, 1]), settings).points.square().mean())
    };
    assert_close(&variance(ChainSettings::ULA), &[1.0 / (1.0 - 1.2 * 1.2 / 4.0)], 0.04);
    assert_close(&variance(ChainSettings::MALA), &[1.0], 0.03);
}

#[test]
fn hmc_weighs_two_modes_although_every_chain_starts_in_the_lesser() {
    let start = zeros([1, 1_000, 2]) + host::tensor(vec![-1.5, 0.0], [1, 1, 2], &single());
    assert!(!covers_two_modes(start.clone(), 0.05));
    let transition = Transition::Hamiltonian { leapfrog_steps: 5 };
    let settings = ChainSettings { transition, warm_up: 300, draws: 50, ..HMC };
    assert!(covers_two_modes(sample(&two_modes, start, settings).points, 0.05));
}

#[test]
fn divergences_are_counted_and_rejected_on_every_device() {
    // The leapfrog is unstable on a unit Gaussian once ε > 2.
    for like in devices() {
        let start = host::standard_normal([1, 4, 2], Key::new(1), &like);
        let run = |step_size| {
            sample(&normal, start.clone(), ChainSettings { warm_up: 0, draws: 3, step_size, ..HMC })
        };
        let (calm, wild) = (run(0.1), run(8.0));
        assert_eq!((calm.info[0].divergences, wild.info[0].divergences), (0, 12));
        assert!(calm.info[0].acceptance > 0.99);
        assert_eq!(host::values(wild.points), host::values(start.repeat_dim(1, 3)));
    }
}

#[test]
fn proposals_outside_the_support_are_rejected() {
    // Gamma(3, 1), whose logarithm is NaN below zero.
    let gamma = |x: Tensor<3>| (x.clone().log() * 2.0 - x).squeeze_dim::<2>(2);
    let points = sample(&gamma, zeros([1, 64, 1]) + 1.0, MALA).points;
    assert!(host::values(points.clone().min())[0] > 0.0);
    assert_close(&host::values(points.mean()), &[3.0], 0.1);
}

#[test]
fn stepping_by_hand_and_then_sampling_equals_one_call() {
    let settings = ChainSettings { warm_up: 5, draws: 3, ..HMC };
    let mut chains = Chains::new(&density, prior_draws(2), settings).unwrap();
    for key in Key::new(0).indices(0..6) {
        chains.step(key).unwrap();
    }
    let [resumed, whole] =
        [chains.sample(Key::new(0)).unwrap(), sample(&density, prior_draws(2), settings)];
    assert_eq!(resumed.info, whole.info);
    assert_eq!(host::values(resumed.points), host::values(whole.points));
}
