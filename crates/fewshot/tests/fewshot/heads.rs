//! Each head is a distribution, and fits what simpler heads cannot.

use burn::tensor::Tensor;
use priorwise_core::{
    Key, Rng,
    episodes::{Target, TaskShape},
};
use priorwise_fewshot::{
    black_box::{BlackBox, BlackBoxSettings, FeatureNetworks},
    heads::{
        AutoregressiveSettings, EnergySettings, Head,
        HeadSettings::{self, *},
        MixtureSettings, Noise,
    },
};
use priorwise_models::host;
use rand::RngExt;

use crate::{
    black_box::small,
    conformance::{self, REAL, assert_close, assert_refused, cpu},
    toy::{Toy, moments, normal},
};

fn mixture(least_sd: f64) -> MixtureSettings {
    MixtureSettings { components: 2, least_sd }
}

fn autoregressive(least_sd: f64, paths: usize) -> HeadSettings {
    Autoregressive(AutoregressiveSettings { width: 16, conditional: mixture(least_sd), paths })
}

fn energy(cells: usize) -> HeadSettings {
    Energy(EnergySettings { width: 16, cells, centre: 0.2, scale: 0.8 })
}

/// Integrates the density of one random code over the plane, and compares all else with that.
fn assert_is_a_distribution(settings: &HeadSettings) {
    const SIDE: usize = 200;
    const STEP: f64 = 0.1;
    let head = Head::new(Target::Real(2), settings, Key::new(0), &cpu()).unwrap();
    let (density, like) = (head.density(), Tensor::<1>::zeros([1], &cpu()));
    let code = host::standard_normal([1, density.width()], Key::new(1), &like);
    let node = |index: usize| (index as f64 + 0.5 - SIDE as f64 / 2.0) * STEP;
    let labels: Vec<_> =
        (0..SIDE * SIDE).flat_map(|at| [node(at / SIDE), node(at % SIDE)]).collect();
    let codes = code.clone().expand([SIDE * SIDE, density.width()]);
    let log_probs = density.log_prob(codes, host::tensor(labels.clone(), [SIDE * SIDE, 2], &like));
    let log_probs = host::values(log_probs);
    let integral = |of: &dyn Fn(&[f64]) -> f64| -> f64 {
        labels.chunks(2).zip(&log_probs).map(|(y, log)| of(y) * log.exp() * STEP * STEP).sum()
    };
    assert_close(&[integral(&|_| 1.0)], &[1.0], 0.01, "the mass");

    let hypothesis = density.hypothesis(code);
    for at in [0, 17_085, 20_110, 23_095] {
        let on_host = hypothesis.log_prob(&labels[2 * at..][..2]);
        assert_close(&on_host, &[log_probs[at]], 1e-3, "the density on the host");
    }
    let samples = hypothesis.sample(&[0; 40_000], Key::new(2));
    let sampled =
        |of: &dyn Fn(&[f64]) -> f64| moments(&samples.chunks(2).map(of).collect::<Vec<_>>())[0];
    let agree = |claimed: f64, of: &dyn Fn(&[f64]) -> f64, what: &str| {
        assert_close(&[claimed, sampled(of)], &[integral(of); 2], 0.035, what);
    };
    for column in 0..2 {
        let mean = hypothesis.mean()[column];
        agree(mean, &|y| y[column], "the mean");
        agree(hypothesis.variance()[column], &|y| (y[column] - mean).powi(2), "the variance");
        for level in [-1.0, 0.0, 1.5] {
            agree(
                hypothesis.cdf(&[level; 2])[column],
                &|y| f64::from(y[column] <= level),
                "the cdf",
            );
        }
    }
    let quadrant = |y: &[f64]| f64::from(y[0] < 0.0 && y[1] < 0.0);
    assert_close(&[sampled(&quadrant)], &[integral(&quadrant)], 0.015, "the joint samples");
}

#[test]
fn densities_integrate_to_one_and_agree_with_their_moments_cdf_and_samples() {
    let heads = [
        Gaussian(Noise::AtLeast(0.2)),
        Gaussian(Noise::Fixed(0.7)),
        Gaussian(Noise::Pixels { sd: 0.7, start: 0.2 }),
        Mixture(mixture(0.2)),
        autoregressive(0.2, 128),
        energy(4),
    ];
    heads.iter().for_each(assert_is_a_distribution);
}

fn learner(shape: TaskShape, head: HeadSettings, device: &burn::tensor::Device) -> BlackBox {
    let settings = BlackBoxSettings { architecture: small(Some(head)), ..Default::default() };
    BlackBox::new(shape, FeatureNetworks::default(), settings, Key::new(0), device).unwrap()
}

/// The negative log-likelihood that `head` reaches on rows that are alike in every task.
fn fitted(head: HeadSettings, columns: usize, row: fn(&[f64], usize, &mut Rng) -> Vec<f64>) -> f64 {
    let shape = TaskShape { inputs: 1, target: Target::Real(columns) };
    let toy = Toy { shape, shots: 1, queries: 4, row };
    toy.nll(&toy.train(learner(shape, head, &cpu()), 500))
}

#[test]
fn a_mixture_fits_two_modes_and_a_gaussian_cannot() {
    // The entropy is ln 2 + ln(0.1·√(2πe)) = −0.19, and that of the nearest Gaussian 1.42.
    let row = |_: &[f64], _, rng: &mut Rng| {
        vec![0.0, if rng.random() { 1.0 } else { -1.0 } + 0.1 * normal(rng)]
    };
    let found =
        [Mixture(mixture(0.01)), Gaussian(Noise::default())].map(|head| fitted(head, 1, row));
    assert_close(&found, &[-0.19, 1.42], 0.08, "two modes");
}

#[test]
fn an_autoregressive_head_fits_dependent_columns_and_a_mixture_cannot() {
    // The entropy is ln(2πe·0.1) = 0.535.
    let row = |_: &[f64], _, rng: &mut Rng| {
        let first = normal(rng);
        vec![0.0, first, first + 0.1 * normal(rng)]
    };
    assert_close(&[fitted(autoregressive(0.01, 4), 2, row)], &[0.535], 0.12, "dependent columns");
    assert!(fitted(Mixture(mixture(0.01)), 2, row) > 2.0);
}

#[test]
fn an_energy_fits_more_modes_than_a_mixture_has_components() {
    // The entropy is ln 3 + ln(0.15·√(2πe)) = 0.62.
    let row = |_: &[f64], _, rng: &mut Rng| {
        vec![0.0, 1.2 * f64::from(rng.random_range(-1..=1)) + 0.15 * normal(rng)]
    };
    assert_close(&[fitted(energy(32), 1, row)], &[0.62], 0.12, "three modes");
    assert!(fitted(Mixture(mixture(0.01)), 1, row) > 1.0);
}

#[test]
fn every_head_conforms() {
    for head in [Mixture(mixture(0.01)), autoregressive(0.01, 4), energy(4)] {
        conformance::check(|device| learner(REAL, head.clone(), device));
    }
}

#[test]
fn a_head_refuses_what_it_cannot_model() {
    let head = |target, settings| Head::new(target, &settings, Key::new(0), &cpu());
    assert_refused(head(Target::Real(1), Categorical), "`head` is Categorical");
    assert_refused(head(Target::Class(3), energy(8)), "categorical for classes");
    assert_refused(head(Target::Real(4), energy(2)), "`label columns` is 4");
    assert_refused(head(Target::Real(3), energy(33)), "`cells` is 33, but must be from 2 to 32");
    assert_refused(head(Target::Real(257), autoregressive(0.1, 4)), "`label columns` is 257");
    assert_refused(head(Target::Real(1), Gaussian(Noise::Fixed(0.0))), "`noise` is 0");
    let none = MixtureSettings { components: 0, ..Default::default() };
    assert_refused(head(Target::Real(1), Mixture(none)), "`components` is 0");
}

#[test]
fn pixels_start_at_the_given_brightness_and_stay_between_black_and_white() {
    let pixels = Gaussian(Noise::Pixels { sd: 1.0, start: 0.2 });
    let head = Head::new(Target::Real(3), &pixels, Key::new(0), &cpu()).unwrap();
    let means = head.density().hypothesis(Tensor::from_floats([[-50.0, 0.0, 50.0]], &cpu())).mean();
    assert_close(&means, &[0.0, 0.2, 1.0], 1e-6, "the means");
}
