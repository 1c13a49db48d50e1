use burn::tensor::Tensor;
use priorwise_core::Key;
use priorwise_infer::{
    Amortised, BackpropSettings, BayesByBackprop, Diagonal, Family, Flow, FlowSettings, FullRank,
    Inference, Likelihood, LogDensity, NetworkPosterior, Prior, Schedule, Vi, ViSettings,
};
use priorwise_models::{Net, host};
use priorwise_ops::{Activation, Examples};

use crate::conjugate::*;

fn settings(steps: usize, learning_rate: f64) -> ViSettings {
    ViSettings { schedule: Schedule { steps, learning_rate }, particles: 64, annealing: 0.0 }
}

fn fit<Q: Family>(target: &dyn LogDensity, start: Q, settings: ViSettings) -> Q {
    Vi::new(target, start, settings).unwrap().fit(Key::new(0)).unwrap().approximation()
}

fn draws(q: &impl Family) -> Tensor<3> {
    q.sample(10_000, Key::new(1)).unwrap()
}

fn elbo(q: &impl Family, target: &dyn LogDensity) -> Vec<f64> {
    host::values(q.elbo(target, 10_000, Key::new(2)).unwrap())
}

fn flow(like: &Tensor<3>, couplings: usize) -> Flow {
    let start = Diagonal::new(like.zeros_like(), 1.0).unwrap();
    Flow::new(start, FlowSettings { couplings, hidden: 16 }, Key::new(3)).unwrap()
}

#[test]
fn a_diagonal_gaussian_finds_the_mean_and_the_conditional_spreads() {
    let q = fit(&density, Diagonal::new(zeros([2, 1, 2]), PRIOR_SD).unwrap(), settings(800, 0.1));
    assert_matches(draws(&q), &exact().map(Moments::mean_field), 0.08);
    let gap = |task: usize| -0.5 * (1.0 - exact()[task].correlation.powi(2)).ln();
    assert_close(&elbo(&q, &density), &[0, 1].map(|task| evidence()[task] - gap(task)), 0.03);
}

#[test]
fn a_full_rank_gaussian_finds_the_posterior_and_its_evidence() {
    let start = FullRank::new(zeros([2, 1, 2]), PRIOR_SD).unwrap();
    let q = fit(&posterior(&single()), start, settings(1_500, 0.1));
    assert_matches(draws(&q), &exact(), 0.06);
    assert_close(&elbo(&q, &density), &evidence(), 0.01);
    let entries = |Moments { sd: [a, b], correlation, .. }| {
        [a * a, a * b * correlation, a * b * correlation, b * b]
    };
    assert_close(&host::values(q.covariance()), exact().map(entries).as_flattened(), 0.02);
}

#[test]
fn a_flow_finds_the_posterior_and_its_evidence() {
    let q = fit(&posterior(&single()), flow(&zeros([2, 1, 2]), 2), settings(1_000, 0.02));
    assert_matches(draws(&q), &exact(), 0.1);
    assert_close(&elbo(&q, &density), &evidence(), 0.03);
}

#[test]
fn a_flow_covers_two_modes_where_a_gaussian_cannot() {
    let settings = ViSettings { annealing: 0.5, particles: 128, ..settings(2_000, 0.01) };
    let gaussian = fit(&two_modes, FullRank::new(zeros([1, 1, 2]), 1.0).unwrap(), settings);
    assert!(!covers_two_modes(draws(&gaussian), 0.08));
    let q = fit(&two_modes, flow(&zeros([1, 1, 2]), 4), settings);
    assert!(covers_two_modes(draws(&q), 0.08));
    assert!(elbo(&q, &two_modes)[0] > -0.05 && elbo(&gaussian, &two_modes)[0] < -0.3);

    // Its density integrates to 1, and is the one behind the bound.
    let axis = |index: usize| (index as f64 - 99.5) * 0.05;
    let grid = (0..200 * 200).flat_map(|at| [axis(at / 200), axis(at % 200)]).collect();
    let on_grid = q.log_prob(host::tensor(grid, [1, 200 * 200, 2], &single())).unwrap();
    assert_close(&host::values(on_grid.exp().sum() * 0.05 * 0.05), &[1.0], 0.01);
    let points = q.sample(10_000, Key::new(2)).unwrap();
    let ratios = two_modes(points.clone()) - q.log_prob(points).unwrap();
    assert_close(&host::values(ratios.mean()), &elbo(&q, &two_modes), 1e-3);
}

#[test]
fn an_encoder_gives_the_posteriors_of_new_tasks() {
    // z ~ N(0, PRIOR_SD²I) and x ~ N(z, NOISE_SD²I).
    let joint = |observed: Tensor<2>| {
        move |z: Tensor<3>| {
            let misfit = (z.clone() - observed.clone().unsqueeze_dim(1)) / NOISE_SD;
            ((misfit.square() + (z / PRIOR_SD).square()).sum_dim(2) * -0.5).squeeze_dim::<2>(2)
        }
    };
    let observe = |key| host::standard_normal([32, 2], key, &single()) * PRIOR_SD.hypot(NOISE_SD);
    let encoder = Net::dense(&[2, 4], Activation::Relu, 0.1, Key::new(4), &single().device());
    let (seen, settings) =
        (observe(Key::new(5)), ViSettings { particles: 8, ..settings(500, 0.05) });
    let (target, start) = (joint(seen.clone()), Amortised::new(encoder, seen).unwrap());
    let mut streamed = Vi::new(&target, start.clone(), settings).unwrap();
    for key in Key::new(6).indices(0..500) {
        let fresh = observe(key.child("tasks"));
        streamed.step_on(&joint(fresh.clone()), fresh, key).unwrap();
    }

    let new = [[2.0, -1.0], [-0.5, 3.0]];
    let variance = 1.0 / (PRIOR_SD.powi(-2) + NOISE_SD.powi(-2));
    let mean = |x: f64| x * variance / NOISE_SD.powi(2);
    let expected =
        new.map(|x| Moments { mean: x.map(mean), sd: [variance.sqrt(); 2], correlation: 0.0 });
    for q in [fit(&target, start, settings), streamed.approximation()] {
        let q = q.given(host::tensor(new.concat(), [2, 2], &single())).unwrap();
        assert_matches(draws(&q), &expected, 0.08);
    }
}

#[test]
fn bayes_by_backprop_finds_the_conditional_spreads_from_minibatches() {
    let schedule = Schedule { steps: 3_000, learning_rate: 0.03 };
    let settings = BackpropSettings { schedule, particles: 8, batch_rows: 3, ..Default::default() };
    let state = BayesByBackprop::new(&posterior(&single()), settings, Key::new(0)).unwrap();
    let q = state.fit(Key::new(1)).unwrap().approximation();
    assert_matches(draws(&q), &exact().map(Moments::mean_field), 0.15);
}

#[test]
fn a_scale_mixture_shrinks_a_needless_weight_and_spares_a_needed_one() {
    // The labels have slope 2 and intercept 0.1, which the noise alone could explain.
    let column = |values: [f64; 4]| host::tensor(values.into(), [1, 4, 1], &single());
    let inputs = column([-2.0, -1.0, 1.0, 2.0]);
    let examples =
        Examples { labels: inputs.clone() * 2.0 + 0.1, shares: column([1.0; 4]), inputs };
    let means = |prior| {
        let likelihood = Likelihood::Gaussian { noise_sd: NOISE_SD };
        let posterior = NetworkPosterior::new(&line(), &examples, likelihood, prior).unwrap();
        let schedule = Schedule { steps: 1_000, learning_rate: 0.05 };
        let settings = BackpropSettings { schedule, particles: 16, ..Default::default() };
        let state = BayesByBackprop::new(&posterior, settings, Key::new(0)).unwrap();
        host::values(state.fit(Key::new(1)).unwrap().approximation().gaussian().mean)
    };
    assert_close(&means(Prior::Gaussian { sd: 3.0 }), &[2.0, 0.1], 0.03);
    let sparse = Prior::ScaleMixture { wide_share: 0.5, wide_sd: 3.0, narrow_sd: 0.05 };
    assert_close(&means(sparse), &[2.0, 0.0], 0.03);
}

#[test]
fn every_device_takes_the_same_first_steps() {
    let on_device = |like: Tensor<1>| {
        let (target, settings, mean) = (posterior(&like), settings(3, 0.01), mode(&like) + 1.0);
        let full = fit(&target, FullRank::new(mean.clone(), 1.0).unwrap(), settings);
        let flow = fit(&target, flow(&mean, 2), settings);
        let schedule = settings.schedule;
        let settings = BackpropSettings { schedule, batch_rows: 2, ..Default::default() };
        let state = BayesByBackprop::new(&target, settings, Key::new(0)).unwrap();
        let diagonal = state.fit(Key::new(1)).unwrap().approximation();
        let key = Key::new(2);
        let draws = [full.sample(2, key), flow.sample(2, key), diagonal.sample(2, key)];
        draws.into_iter().flat_map(|draws| host::values(draws.unwrap())).collect::<Vec<_>>()
    };
    let expected = on_device(double());
    devices().into_iter().for_each(|like| assert_close(&on_device(like), &expected, 1e-3));
}
