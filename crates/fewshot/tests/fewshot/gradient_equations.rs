//! The gradient-based methods against closed forms, mostly on the model y = weight·x + bias.

use priorwise_core::{
    Key,
    episodes::Episodes,
    fewshot::{Labelled, Regression},
};
use priorwise_fewshot::{Learner, Method, gradient::*};
use priorwise_models::parameters;
use priorwise_ops::Order;

use crate::{
    conformance::{REAL, assert_close, assert_refused, cpu, predict},
    gradient::{SCALAR, line, loss_and_gradient, pairs, precise, smooth, uneven},
};

const SUPPORT: [(f64, f64); 3] = [(-0.5, 1.0), (1.0, 0.2), (2.0, -1.5)];
const START: [f64; 2] = [0.3, -0.2];

fn linear_maml(settings: MamlSettings, start: &[f64]) -> Maml {
    precise(&Maml::new(SCALAR, line(), settings, Key::new(0), &cpu()).unwrap(), &[("start", start)])
}

fn descent(adaptation: Adaptation) -> MamlSettings {
    MamlSettings { adaptation, fit_noise: false, ..MamlSettings::default() }
}

/// The weight and the bias of each function that `method` makes of `support`.
pub fn lines<M: Method>(method: M, support: &Labelled) -> Vec<[f64; 2]> {
    let at = pairs(&[(0.0, 0.0), (1.0, 0.0)]);
    let functions = predict(&Learner::new(method), support, at.inputs()).unwrap().functions();
    functions.iter().map(|at| [at.values()[1] - at.values()[0], at.values()[0]]).collect()
}

/// Asserts the means and deviations of the weight and the bias, within a tenth of a deviation.
#[track_caller]
fn assert_moments(lines: &[[f64; 2]], means: [f64; 2], sds: [f64; 2]) {
    for at in 0..2 {
        let standardised = lines.iter().map(|line| (line[at] - means[at]) / sds[at]);
        let moment = |power| standardised.clone().map(|z| z.powi(power)).sum::<f64>() / 1000.0;
        assert_close(
            &[moment(1), moment(2).sqrt()],
            &[0.0, 1.0],
            0.1,
            "the mean and the deviation",
        );
    }
}

const MANY: Samples = Samples { training: 1, test: 1000 };

/// Support loss (t − 1)² and query loss (t − 2)² in the bias t.
fn scalar_task() -> Episodes {
    Episodes { support: pairs(&[(0.0, 1.0)]), query: pairs(&[(0.0, 2.0)]) }
}

#[test]
fn scalar_maml_gives_its_exact_and_first_order_gradients() {
    for (order, slope) in [(Order::Exact, -2.88), (Order::First, -3.6)] {
        let maml = linear_maml(descent(Adaptation { order, ..Adaptation::new(1, 0.1) }), &[0.0; 2]);
        let (loss, gradient) = loss_and_gradient(&maml, &scalar_task());
        assert_close(&[loss, gradient[0][1]], &[3.24, slope], 1e-12, "the loss and its slope");
    }
}

#[test]
fn fine_tuning_adapts_only_after_training() {
    let maml = linear_maml(descent(Adaptation { steps: 0, ..Adaptation::new(1, 0.1) }), &[0.0; 2]);
    let (loss, gradient) = loss_and_gradient(&maml, &scalar_task());
    let tuned = lines(maml, &scalar_task().support)[0][1];
    assert_close(&[loss, gradient[0][1], tuned], &[4.0, -4.0, 0.2], 1e-12, "fine-tuning");
}

type Matrix = [[f64; 2]; 2];
const IDENTITY: Matrix = [[1.0, 0.0], [0.0, 1.0]];

fn matrix(entry: impl Fn(usize, usize) -> f64) -> Matrix {
    [0, 1].map(|i| [0, 1].map(|j| entry(i, j)))
}

fn product(a: Matrix, b: Matrix) -> Matrix {
    matrix(|i, j| a[i][0] * b[0][j] + a[i][1] * b[1][j])
}

fn apply(a: Matrix, [x, y]: [f64; 2]) -> [f64; 2] {
    a.map(|row| row[0] * x + row[1] * y)
}

fn inverse([[a, b], [c, d]]: Matrix) -> Matrix {
    [[d, -b], [-c, a]].map(|row| row.map(|entry| entry / (a * d - b * c)))
}

/// XᵀX and Xᵀy of `SUPPORT`, times `scale`.
fn normal_equations(scale: f64) -> (Matrix, [f64; 2]) {
    let sum = |term: &dyn Fn([f64; 2], f64) -> f64| -> f64 {
        SUPPORT.iter().map(|&(x, y)| scale * term([x, 1.0], y)).sum()
    };
    (matrix(|i, j| sum(&|x, _| x[i] * x[j])), [0, 1].map(|i| sum(&|x, y| x[i] * y)))
}

/// Santos 1996: k steps of size α on curvature C reach the mode under the prior
/// N(start, ((I − αC)⁻ᵏ − I)·C⁻¹).
#[test]
fn early_stopped_descent_is_a_map_estimate() {
    let (rate, (curvature, pull)) = (0.1, normal_equations(2.0 / 3.0));
    let growth = inverse(matrix(|i, j| IDENTITY[i][j] - rate * curvature[i][j]));
    for steps in [1, 2, 7] {
        let grown = (0..steps).fold(IDENTITY, |power, _| product(power, growth));
        let prior =
            inverse(product(matrix(|i, j| grown[i][j] - IDENTITY[i][j]), inverse(curvature)));
        let (anchor, covariance) =
            (apply(prior, START), inverse(matrix(|i, j| curvature[i][j] + prior[i][j])));
        let mode = apply(covariance, [pull[0] + anchor[0], pull[1] + anchor[1]]);
        let maml = linear_maml(descent(Adaptation::new(steps, rate)), &START);
        assert_close(&lines(maml, &pairs(&SUPPORT))[0], &mode, 1e-10, "the adapted weights");
    }
}

#[test]
fn each_member_of_an_ensemble_is_a_maml() {
    let build = |members| {
        let settings = MamlSettings { members, ..descent(Adaptation::new(2, 0.1)) };
        Maml::new(REAL, smooth(REAL), settings, Key::new(0), &cpu()).unwrap()
    };
    let (ensemble, episodes) = (precise(&build(3), &[]), uneven(REAL));
    let functions = |maml: &Maml| {
        let learner = Learner::new(maml.clone());
        predict(&learner, &episodes.support, episodes.query.inputs()).unwrap().functions()
    };
    let starts = parameters::to_arrays(&ensemble)["start"].values.clone();
    let (size, together) = (starts.len() / 3, loss_and_gradient(&ensemble, &episodes).1.concat());
    assert_ne!(starts[..size], starts[size..2 * size]);
    for (member, start) in starts.chunks(size).enumerate() {
        let start: Vec<f64> = start.iter().map(|&weight| weight.into()).collect();
        let alone = precise(&build(1), &[("start", &start)]);
        let share: Vec<_> = together[member * size..][..size].iter().map(|g| 3.0 * g).collect();
        assert_close(&share, &loss_and_gradient(&alone, &episodes).1[0], 1e-12, "the gradient");
        let (found, expected) = (&functions(&ensemble)[member], &functions(&alone)[0]);
        assert_close(found.values(), expected.values(), 1e-12, "the function");
    }
}

#[test]
fn the_noise_scale_fits_the_error_and_leaves_the_objective_alone() {
    let settings = MamlSettings { fit_noise: true, ..descent(Adaptation::new(1, 0.1)) };
    let fitted = precise(&linear_maml(settings, &[0.0; 2]), &[("network.log_noise", &[3f64.ln()])]);
    let (loss, gradient) = loss_and_gradient(&fitted, &scalar_task());
    let found = [loss, gradient[0][1], gradient[1][0]];
    assert_close(&found, &[3.24, -2.88, 1.0 - 3.24 / 9.0], 1e-12, "the loss and its slopes");
    let Episodes { support, query } = scalar_task();
    let sd = predict(&Learner::new(fitted), &support, query.inputs()).unwrap().sd();
    assert_close(sd.values(), &[3.0], 1e-12, "the predictive deviation");
}

#[test]
fn jitter_has_its_deviation_before_or_within_descent() {
    // Two steps, each of which shrinks the bias's distance from 1 by 0.8 and leaves the weight.
    let (once, twice) = (0.1 * 0.5, 0.1 * 0.5 * 2f64.sqrt());
    for (jitter, sds) in [
        (Jitter::Weights(0.5), [0.5, 0.5 * 0.64]),
        (Jitter::Gradients(0.5), [twice, once * 1.64f64.sqrt()]),
    ] {
        let base = descent(Adaptation::new(2, 0.1));
        let settings = MamlSettings { jitter: Some(jitter), samples: MANY, ..base };
        let lines = lines(linear_maml(settings, &[0.0; 2]), &scalar_task().support);
        assert_moments(&lines, [0.0, 0.36], sds);
    }
}

#[test]
fn llama_adds_the_log_determinant_and_draws_from_the_laplace_gaussian() {
    let settings = LlamaSettings {
        adaptation: Adaptation::new(1, 0.1),
        samples: MANY,
        log_det_weight: 0.5,
        prior_precision: 2.0,
        noise_precision: 4.0,
        fit_noise: false,
    };
    let llama = Llama::new(SCALAR, line(), settings, Key::new(0), &cpu()).unwrap();
    let llama = precise(&llama, &[("start", &START)]);
    let maml = linear_maml(descent(settings.adaptation), &START);
    let fisher = normal_equations(4.0).0;
    let precision @ [[a, b], [c, d]] = matrix(|i, j| fisher[i][j] + 2.0 * IDENTITY[i][j]);

    let task = Episodes { support: pairs(&SUPPORT), ..scalar_task() };
    let expected = loss_and_gradient(&maml, &task).0 + 0.5 * (a * d - b * c).ln();
    assert_close(&[loss_and_gradient(&llama, &task).0], &[expected], 1e-10, "the loss");
    let sds = [0, 1].map(|at| inverse(precision)[at][at].sqrt());
    assert_moments(&lines(llama, &task.support), lines(maml, &task.support)[0], sds);
}

fn linear_abml(settings: AbmlSettings) -> Abml {
    let settings = AbmlSettings { kl_weight: 0.5, initial_sd: 0.5, fit_noise: false, ..settings };
    precise(&Abml::new(SCALAR, line(), settings, Key::new(0), &cpu()).unwrap(), &[("mean", &START)])
}

/// The noise's variance is w/2 = 1/4. The best diagonal Gaussian has the posterior's mean, and the
/// diagonal of its precision.
#[test]
fn abml_descends_to_the_mean_field_posterior() {
    let (adaptation, samples) = (Adaptation::new(150, 0.1), Samples { training: 200, ..MANY });
    let abml = linear_abml(AbmlSettings { adaptation, samples, ..AbmlSettings::default() });
    let (fisher, pull) = normal_equations(4.0);
    let precision = matrix(|i, j| fisher[i][j] + 4.0 * IDENTITY[i][j]);
    let mean = apply(inverse(precision), [0, 1].map(|at| pull[at] + 4.0 * START[at]));
    let sds = [0, 1].map(|at| precision[at][at].powf(-0.5));
    assert_moments(&lines(abml.clone(), &pairs(&SUPPORT)), mean, sds);
    assert_moments(&lines(abml, &pairs(&[])), START, [0.5; 2]);
}

#[test]
fn abml_scores_both_sets_with_the_divergence_and_the_hyperprior() {
    let abml = linear_abml(AbmlSettings {
        adaptation: Adaptation::new(1, 0.1),
        samples: Samples { training: 1000, test: 1 },
        hyperprior: Gamma { shape: 3.0, rate: 2.0 },
        episodes: 4,
        ..AbmlSettings::default()
    });
    // The step takes the bias from N(−0.2, 0.5²) to this mean and variance.
    let (mean, variance) = (0.04_f64, 0.25 * (-0.1_f64).exp());
    let error = (mean - 1.0).powi(2) + (mean - 2.0).powi(2) + 2.0 * variance;
    let divergence = ((variance + 0.24 * 0.24) / 0.25 - 1.0 + 0.1) / 2.0;
    let energy = (0.09 + 0.04) / 2.0 + 2.0 * (2.0 * 4.0 - 2.0 * 4f64.ln());
    let expected = (error + 0.5 * (divergence + energy / 4.0)) / 2.0;
    let Episodes { support, query } = scalar_task();
    let copies = Episodes { support, query }.select(&[0; 200]);
    assert_close(&[loss_and_gradient(&abml, &copies).0], &[expected], 3e-3, "the loss");
}

#[test]
fn platipus_trains_on_its_posterior_and_predicts_from_its_prior() {
    let adaptation = Adaptation::new(1, 0.1);
    let settings = PlatipusSettings { adaptation, samples: MANY, kl_weight: 0.5, ..<_>::default() };
    let log = |values: [f64; 2]| values.map(f64::ln);
    let platipus = precise(
        &Platipus::new(SCALAR, line(), settings, Key::new(0), &cpu()).unwrap(),
        &[
            ("mean", &[0.0; 2]),
            ("prior.log_rate", &log([9.0, 0.05])),
            ("prior.log_sd", &log([0.3, 0.5])),
            ("posterior.log_rate", &log([9.0, 0.25])),
            ("posterior.log_sd", &log([0.3, 1e-9])),
        ],
    );
    // The bias is N(0.1, 0.5²) under p and 1 under q, where the support set's gradient is zero.
    let divergence = (0.5_f64 / 1e-9).ln() + (0.9 * 0.9 / 0.25 - 1.0) / 2.0;
    let loss = loss_and_gradient(&platipus, &scalar_task()).0;
    assert_close(&[loss], &[1.0 + 0.5 * divergence], 1e-8, "the loss");
    assert_moments(&lines(platipus, &scalar_task().support), [0.0, 0.28], [0.3, 0.4]);
}

#[test]
fn an_empty_or_oversized_ensemble_is_refused() {
    let build = |members, network| {
        let settings = MamlSettings { members, ..MamlSettings::default() };
        Maml::new(SCALAR, network, settings, Key::new(0), &cpu())
    };
    assert_refused(build(0, line()), "`members` is 0");
    let wide = priorwise_ops::Network::dense(&[1, 999, 999, 1], priorwise_ops::Activation::Relu);
    assert_refused(build(1000, wide), "adapted weights of one task");
}
