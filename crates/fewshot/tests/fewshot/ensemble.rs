//! Ensembles and the bootstrap.

use priorwise_core::{
    Key,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    fewshot::{Classification, Labelled, Predictive, Ragged},
};
use priorwise_fewshot::{Ensemble, EnsembleSettings, Learner, Method, Versa, VersaSettings};
use priorwise_models::{host, parameters};

use crate::{
    black_box::black_box,
    conformance::{self, CLASSES, REAL, assert_close, assert_refused, cpu, predict},
    toy::{OFFSETS, column},
    versa,
};

#[test]
fn the_density_is_the_mean_of_the_members_densities() {
    let settings = EnsembleSettings { members: 2, bootstrap: false };
    let ensemble =
        Ensemble::new(settings, Key::new(0), |key| black_box(OFFSETS.shape, key, &cpu()));
    let learner = OFFSETS.train(ensemble.unwrap(), 5);
    let Episodes { support, query } = OFFSETS.episodes(1, Key::new(1));
    let density = |prediction: Result<priorwise_fewshot::Prediction, _>| {
        prediction.unwrap().log_prob(query.labels()).unwrap()[0].exp()
    };
    let [first, second] = [0, 1].map(|member| {
        let member = Learner::new(learner.method().members()[member].clone());
        density(predict(&member, &support, query.inputs()))
    });
    assert!((first - second).abs() > 1e-3, "the members are alike");
    let mixed = density(predict(&learner, &support, query.inputs()));
    assert_close(&[mixed], &[(first + second) / 2.0], 1e-9, "the density");
}

#[test]
fn a_members_gradient_ignores_the_other_members() {
    let member = |seed| black_box(OFFSETS.shape, Key::new(seed), &cpu()).unwrap();
    let episodes = OFFSETS.episodes(4, Key::new(0));
    let (support, query) = Learner::new(member(0)).points(&episodes).unwrap();
    let [first, second] = [1, 2].map(|seed| {
        let pair = Ensemble::of(vec![member(0), member(seed)], true).unwrap();
        let gradient = parameters::gradient(&pair, |pair| pair.loss(&support, &query, Key::new(1)));
        gradient.into_iter().map(host::values).collect::<Vec<_>>()
    });
    let half = first.len() / 2;
    assert_eq!(first[..half], second[..half]);
    assert_ne!(first[half..], second[half..]);
}

#[test]
fn the_bootstrap_draws_each_class_with_replacement() {
    let shape = TaskShape { inputs: 1, target: Target::Class(2) };
    let settings = VersaSettings {
        from_prototypes: true,
        initial_log_sd: -12.0,
        samples: 1,
        ..versa::small()
    };
    let member = Versa::new(shape, None, settings, Key::new(0), &cpu()).unwrap();
    let learner = Learner::new(Ensemble::of(vec![member; 400], true).unwrap());
    let context = Labelled::new(column(&[0.0, 1.0, 2.0]), column(&[1.0, 0.0, 1.0])).unwrap();
    let prediction = predict(&learner, &context, &column(&[0.0])).unwrap();
    assert_eq!(prediction.probabilities().width(), 2);
    // Class 0 stays at 1, so at the origin its logit is c² − 1 above that of a prototype at c.
    let prototype = |of: &Ragged| (1.0 + (of.row(0)[0] / of.row(0)[1]).ln()).abs().sqrt();
    let prototypes: Vec<_> = prediction.functions().iter().map(prototype).collect();
    let share =
        |at: f64| prototypes.iter().filter(|&c| (c - at).abs() < 0.02).count() as f64 / 400.0;
    assert_close(&[0.0, 1.0, 2.0].map(share), &[0.25, 0.5, 0.25], 0.07, "the resampled means");
}

#[test]
fn it_conforms() {
    for bootstrap in [false, true] {
        let settings = EnsembleSettings { members: 2, bootstrap };
        conformance::check(|device| {
            Ensemble::new(settings, Key::new(0), |key| black_box(REAL, key, device)).unwrap()
        });
        conformance::check(|device| {
            let member = |key| Versa::new(CLASSES, None, versa::small(), key, device);
            Ensemble::new(settings, Key::new(0), member).unwrap()
        });
    }
}

#[test]
fn it_refuses_no_members_and_members_of_different_shapes() {
    let member = |shape| black_box(shape, Key::new(0), &cpu());
    let none = EnsembleSettings { members: 0, ..Default::default() };
    assert_refused(Ensemble::new(none, Key::new(0), |_| member(REAL)), "`members` is 0");
    let mixed = [REAL, CLASSES].map(|shape| member(shape).unwrap());
    assert_refused(Ensemble::of(mixed.into(), false), "for every member");
}
