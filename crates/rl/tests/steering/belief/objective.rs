//! The bound and its gradient.

use burn::tensor::DType;
use priorwise_core::Key;
use priorwise_models::{host, parameters};
use priorwise_ops::DeviceName;
use priorwise_rl::belief::{BeliefModel, BeliefSettings, BeliefTrainer, Transition};

use super::{cases, each, model, naive::Naive, noise};

/// `model` with every weight moved at random, so that no bias is zero and no output is small.
fn shaken(model: &BeliefModel) -> BeliefModel {
    parameters::map(model, |parameter| {
        let (values, key) = (parameter.values, Key::new(3).child(parameter.path));
        Some(host::standard_normal(values.dims(), key, &values) * 0.15 + values)
    })
}

#[test]
fn the_bound_of_ragged_trials_is_the_naive_sum_on_every_device() {
    for (spec, settings) in cases() {
        let (traces, key) = (noise(&spec, &[9, 1, 6]), Key::new(4));
        for device in DeviceName::built().into_iter().map(|name| name.open().unwrap()) {
            let model = shaken(&BeliefModel::new(&spec, settings, key, &device).unwrap());
            let naive =
                |trial: usize| Naive::new(&model, &traces[trial]).terms(key.index(trial as u64));
            let expected = [0, 1, 2].map(naive);
            let expected = [0, 1, 2].map(|at| expected.iter().map(|terms| terms[at] / 3.0).sum());

            let found = host::values(model.elbo_terms(&each(&traces), key).unwrap());
            let report = BeliefTrainer::new(model).update(&each(&traces), 0, 1e-3, key).unwrap();
            let reported = [report.reward_loss, report.transition_loss, report.kl];
            let near = |found: f64, expected: f64| (found / expected - 1.0).abs() < 1e-4;
            for at in 0..3 {
                assert!(near(found[at], expected[at]), "{found:?} for {expected:?}");
                assert!(near(reported[at], expected[at]), "{reported:?} for {expected:?}");
            }
            assert!(near(report.loss, 0.7 * expected[0] + 0.4 * expected[1] + 0.1 * expected[2]));
        }
    }
}

#[test]
fn the_gradient_of_an_update_is_that_of_finite_differences() {
    const STEP: f64 = 1e-7;
    for (spec, settings) in cases() {
        let settings = BeliefSettings { prefixes: 5, belief_gradient_norm: 1e12, ..settings };
        let (traces, key) = (noise(&spec, &[9, 2, 6]), Key::new(5));
        let model = parameters::map(&shaken(&model(&spec, settings)), |parameter| {
            Some(parameter.values.cast(DType::F64))
        });
        let mut trainer = BeliefTrainer::new(model.clone());
        trainer.update(&each(&traces), 0, 0.0, key).unwrap();
        for (path, weights) in parameters::to_arrays(&model) {
            let direction = |like: &_| host::standard_normal([weights.values.len()], key, like);
            let [ahead, behind] = [STEP, -STEP].map(|step| {
                let moved = parameters::map(&model, |parameter| {
                    (parameter.path == path)
                        .then(|| direction(&parameter.values) * step + parameter.values)
                });
                let terms = host::values(moved.elbo_terms(&each(&traces), key).unwrap());
                0.7 * terms[0] + 0.4 * terms[1] + 0.1 * terms[2]
            });
            // After one update, Adam's first moment is a tenth of the gradient.
            let moments = &trainer.state()[&format!("adam.{path}")].values;
            let direction =
                host::values(direction(&model.elbo_terms(&each(&traces), key).unwrap()));
            let slope: f64 =
                direction.iter().zip(moments).map(|(d, &m)| 10.0 * d * f64::from(m)).sum();
            let difference = (ahead - behind) / (2.0 * STEP);
            assert!((slope / difference - 1.0).abs() < 1e-4, "{path}: {slope} for {difference}");
        }
    }
}

#[test]
fn sampling_prefixes_and_steps_leaves_the_bound_unbiased() {
    const DRAWS: usize = 8000;
    for (spec, settings) in cases() {
        let traces = noise(&spec, &[8, 2]);
        // Each copy of a trial has draws of its own, and ten batches give an error of the mean.
        let copies = each(&traces).repeat(DRAWS / 10);
        let [all, some] = [(0, 0), (2, 3)].map(|(prefixes, decoded)| {
            let model = shaken(&model(&spec, BeliefSettings { prefixes, decoded, ..settings }));
            let terms = |key| host::values(model.elbo_terms(&copies, key).unwrap());
            Key::new(6).indices(0..10).into_iter().map(terms).collect::<Vec<_>>()
        });
        for term in 0..2 {
            let ratios: Vec<f64> = all.iter().zip(&some).map(|(a, b)| b[term] / a[term]).collect();
            let mean = ratios.iter().sum::<f64>() / 10.0;
            let error =
                (ratios.iter().map(|ratio| (ratio - mean).powi(2)).sum::<f64>() / 90.0).sqrt();
            assert!(error < 0.015 && (mean - 1.0).abs() < 4.0 * error, "{mean} ± {error}");
        }
        assert_eq!(all[0][2], some[0][2], "the divergences are never sampled");
    }
}

#[test]
fn expected_rewards_average_the_decoder_over_the_belief() {
    for (spec, settings) in cases() {
        let (model, trace) = (shaken(&model(&spec, settings)), &noise(&spec, &[3])[0]);
        let beliefs = [[0.5, -1.0, 1.0, -2.0], [-2.0, 0.0, 0.0, 0.5], [1.0, 1.0, 2.0, 2.0]];
        let queries = [0, 1, 2].map(|step| (&beliefs[step][..], Transition::of(trace, step)));
        let [at_mean, averaged] =
            [0, 5000].map(|draws| model.expected_rewards(&queries, draws, Key::new(7)).unwrap());
        let naive = Naive::new(&model, trace);
        for (step, belief) in beliefs.map(|belief| belief.map(f64::from)).iter().enumerate() {
            assert!((f64::from(at_mean[step]) - naive.reward(&belief[..2], step)).abs() < 1e-4);
            let grid = (0..17 * 17).map(|at| [at / 17, at % 17].map(|at| f64::from(at - 8) / 2.0));
            let mass = |noise: [f64; 2]| {
                let z = [0, 1].map(|at| belief[at] + (belief[2 + at] / 2.0).exp() * noise[at]);
                let density = (-(noise[0].powi(2) + noise[1].powi(2)) / 2.0).exp();
                density / std::f64::consts::TAU / 4.0 * naive.reward(&z, step)
            };
            let integral: f64 = grid.map(mass).sum();
            assert!(
                (f64::from(averaged[step]) - integral).abs() < 0.05,
                "{averaged:?}, {integral}"
            );
        }
    }
}
