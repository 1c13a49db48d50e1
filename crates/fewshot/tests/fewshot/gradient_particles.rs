//! Bayesian MAML against a plain implementation for the model y = weight·x + bias, which takes its
//! scores from finite differences of the log posterior.

use std::f64::consts::TAU;

use priorwise_core::{Key, episodes::Episodes};
use priorwise_fewshot::gradient::*;
use priorwise_infer::stein::Convention;

use crate::{
    conformance::{assert_close, assert_refused, cpu},
    gradient::{SCALAR, line, loss_and_gradient, pairs, precise},
    gradient_equations::lines,
};

/// The weight, the bias, ln γ and ln λ.
type Particle = [f64; 4];

const START: [Particle; 3] = [[0.3, -0.2, 0.5, 0.1], [-0.4, 0.6, 1.0, -0.3], [0.9, 0.1, 0.2, 0.4]];
const SUPPORT: [(f64, f64); 3] = [(-0.5, 1.0), (1.0, 0.2), (2.0, -1.5)];
const QUERY: [(f64, f64); 2] = [(0.3, 0.4), (-1.0, 1.7)];
const RATE: f64 = 0.05;

fn log_likelihood([weight, bias, log_gamma, _]: Particle, rows: &[(f64, f64)]) -> f64 {
    let term = |(x, y): &(f64, f64)| log_gamma - log_gamma.exp() * (weight * x + bias - y).powi(2);
    rows.iter().map(|row| (term(row) - TAU.ln()) / 2.0).sum()
}

fn log_posterior(particle: Particle, rows: &[(f64, f64)]) -> f64 {
    let [weight, bias, log_gamma, log_lambda] = particle;
    let (gamma, lambda) = (log_gamma.exp(), log_lambda.exp());
    let of_weights = log_lambda - lambda * (weight * weight + bias * bias) / 2.0;
    let of_precisions = (2.0 * log_gamma - 0.2 * gamma) + (2.0 * log_lambda - 2.0 * lambda);
    log_likelihood(particle, rows) + of_weights + of_precisions
}

fn derivative(of: impl Fn(f64) -> f64) -> f64 {
    (of(1e-4) - of(-1e-4)) / 2e-4
}

fn shifted(mut particle: Particle, at: usize, by: f64) -> Particle {
    particle[at] += by;
    particle
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum()
}

/// Two steps of three particles.
fn advance(start: [Particle; 3], rows: &[(f64, f64)], settings: BmamlSettings) -> [Particle; 3] {
    let step = |all: [Particle; 3], _| {
        let mut apart = [(0, 1), (0, 2), (1, 2)].map(|(i, j)| distance(&all[i], &all[j]));
        apart.sort_by(f64::total_cmp);
        // Among all nine entries, the three zeros put the median at the least of the pairs.
        let (repulsion, median) = match settings.convention {
            Convention::Textbook => (2.0, apart[1]),
            Convention::Bmaml => (1.0, apart[0]),
        };
        let width = settings.bandwidth.unwrap_or(median / 3f64.ln());
        let pull = |own: Particle, other: Particle, at: usize| {
            let score = derivative(|by| log_posterior(shifted(other, at, by), rows));
            (-distance(&own, &other) / width).exp()
                * (score + repulsion * (own[at] - other[at]) / width)
        };
        let direction = |own, at| all.iter().map(|&other| pull(own, other, at)).sum::<f64>() / 3.0;
        all.map(|own| [0, 1, 2, 3].map(|at| own[at] + RATE * direction(own, at)))
    };
    (0..2).fold(start, step)
}

fn settings() -> BmamlSettings {
    BmamlSettings {
        adaptation: Adaptation::new(2, RATE),
        particles: 3,
        weight_precision: Precision { value: 1.0, prior: Some(Gamma { shape: 2.0, rate: 2.0 }) },
        ..BmamlSettings::default()
    }
}

fn bmaml(settings: BmamlSettings) -> Bmaml {
    let given = [
        ("start", &START.map(|particle| [particle[0], particle[1]]).concat()[..]),
        ("log_noise_precision", &START.map(|particle| particle[2])),
        ("log_weight_precision", &START.map(|particle| particle[3])),
    ];
    precise(&Bmaml::new(SCALAR, line(), settings, Key::new(0), &cpu()).unwrap(), &given)
}

fn task() -> Episodes {
    Episodes { support: pairs(&SUPPORT), query: pairs(&QUERY) }
}

#[test]
fn steps_and_likelihood_losses_match_in_both_conventions() {
    for convention in [Convention::Textbook, Convention::Bmaml] {
        let settings = BmamlSettings { convention, ..settings() };
        let adapted = advance(START, &SUPPORT, settings);
        let weights = adapted.map(|particle| [particle[0], particle[1]]).concat();
        assert_close(
            &lines(bmaml(settings), &task().support).concat(),
            &weights,
            1e-7,
            "particles",
        );

        let nll = |rows: &[_]| {
            -(adapted.iter().map(|&particle| log_likelihood(particle, rows).exp()).sum::<f64>()
                / 3.0)
                .ln()
        };
        let marginal = (nll(&QUERY[..1]) + nll(&QUERY[1..])) / 2.0;
        for (loss, expected) in [(BmamlLoss::Mixture, nll(&QUERY)), (BmamlLoss::Marginal, marginal)]
        {
            let found = loss_and_gradient(&bmaml(BmamlSettings { loss, ..settings }), &task()).0;
            assert_close(&[found], &[expected], 1e-7, "the loss");
        }
    }
}

#[test]
fn the_chaser_has_exact_gradients_with_its_leaders_held_still() {
    let loss = BmamlLoss::Chaser { steps: 2, rate: RATE };
    let settings = BmamlSettings { loss, bandwidth: Some(1.5), ..settings() };
    let all = [&SUPPORT[..], &QUERY].concat();
    let leaders = advance(advance(START, &SUPPORT, settings), &all, settings);
    let gap = |start| -> f64 {
        let chasers = advance(start, &SUPPORT, settings);
        chasers.iter().zip(&leaders).map(|(own, leader)| distance(&own[..2], &leader[..2])).sum()
    };
    let slope = |(particle, at): (usize, usize)| {
        derivative(|by| {
            let mut start = START;
            start[particle][at] += by;
            gap(start)
        })
    };
    let weights = (0..6).map(|at| (at / 2, at % 2));
    let expected: Vec<_> =
        weights.chain((0..6).map(|at| (at % 3, 2 + at / 3))).map(slope).collect();
    let (value, gradient) = loss_and_gradient(&bmaml(settings), &task());
    assert_close(&[value], &[gap(START)], 1e-7, "the loss");
    assert_close(&gradient.concat(), &expected, 1e-6, "the gradient");
}

#[test]
fn one_particle_is_gradient_ascent() {
    let (noise_precision, weight_precision) = (Precision::fixed(2.0), Precision::fixed(3.0));
    let settings = BmamlSettings { particles: 1, noise_precision, weight_precision, ..settings() };
    let alone = Bmaml::new(SCALAR, line(), settings, Key::new(0), &cpu()).unwrap();
    let mut expected = [0.3, -0.2, 2f64.ln(), 3f64.ln()];
    let found = lines(precise(&alone, &[("start", &expected[..2])]), &task().support);
    for _ in 0..2 {
        let score =
            [0, 1].map(|at| derivative(|by| log_posterior(shifted(expected, at, by), &SUPPORT)));
        expected = shifted(shifted(expected, 0, RATE * score[0]), 1, RATE * score[1]);
    }
    assert_close(&found.concat(), &expected[..2], 1e-7, "the particle");
}

#[test]
fn an_empty_support_set_keeps_the_learned_particles() {
    let start = START.map(|particle| [particle[0], particle[1]]).concat();
    assert_close(&lines(bmaml(settings()), &pairs(&[])).concat(), &start, 1e-12, "the prior");
}

#[test]
fn zero_particles_are_refused() {
    let settings = BmamlSettings { particles: 0, ..settings() };
    assert_refused(Bmaml::new(SCALAR, line(), settings, Key::new(0), &cpu()), "`particles` is 0");
}
