//! VERSA on classes.

use priorwise_core::{
    Key,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    fewshot::{Classification, Labelled},
};
use priorwise_fewshot::{Learner, Method, Versa, VersaSettings};
use priorwise_models::host;

use crate::{
    black_box::normalising,
    conformance::{self, CLASSES, REAL, assert_close, assert_refused, cpu, predict},
    toy::{clusters, column},
};

pub fn small() -> VersaSettings {
    VersaSettings { hidden: vec![32], samples: 8, ..Default::default() }
}

fn versa(shape: TaskShape, settings: VersaSettings) -> Versa {
    Versa::new(shape, None, settings, Key::new(0), &cpu()).unwrap()
}

#[test]
fn it_learns_on_three_ways_and_then_classifies_six() {
    let (three, six) = (clusters::<3>(), clusters::<6>());
    let untrained = versa(three.shape, small());
    assert!(three.nll(&Learner::new(untrained.clone())) > 0.8);
    let learner = three.train(untrained, 500);
    // Guessing scores 1.10 and 1.79.
    assert!(three.nll(&learner) < 0.15);
    assert!(six.nll(&Learner::new(learner.method().clone().with_classes(6).unwrap())) < 0.3);
}

#[test]
fn the_loss_on_drawn_logits_is_the_nll_under_drawn_weights() {
    let toy = clusters::<3>();
    let at = |initial_log_sd: f64| {
        let settings =
            VersaSettings { training_samples: 300, samples: 300, initial_log_sd, ..small() };
        Learner::new(versa(toy.shape, VersaSettings { from_prototypes: true, ..settings }))
    };
    let (support, query) = at(0.5).points(&toy.episodes(200, Key::new(1))).unwrap();
    let loss = host::values(at(0.5).method().loss(&support, &query, Key::new(2)));
    assert_close(&loss, &[toy.nll(&at(0.5))], 0.01, "the loss");
    assert!(loss[0] > toy.nll(&at(-10.0)) + 0.1, "the spread of the weights does not matter");
}

#[test]
fn from_prototypes_it_starts_as_a_prototypical_network() {
    let settings = VersaSettings { from_prototypes: true, initial_log_sd: -12.0, ..small() };
    let learner = Learner::new(versa(TaskShape { inputs: 1, target: Target::Class(2) }, settings));
    // Prototypes at 0 and 2.
    let context = Labelled::new(column(&[0.0, 1.5, 2.5]), column(&[0.0, 1.0, 1.0])).unwrap();
    let found = predict(&learner, &context, &column(&[0.0])).unwrap().probabilities();
    assert_close(found.values(), &[0.982_014, 0.017_986], 1e-5, "the probabilities");
}

#[test]
fn the_kl_term_is_that_of_each_tasks_weights() {
    let loss = |kl_weight| {
        let settings = VersaSettings { from_prototypes: true, initial_log_sd: 0.0, ..small() };
        let shape = TaskShape { inputs: 1, target: Target::Class(2) };
        let learner = Learner::new(versa(shape, VersaSettings { kl_weight, ..settings }));
        let rows = Labelled::new(column(&[0.0, 1.0]), column(&[0.0, 1.0])).unwrap();
        let twice = Episodes { support: rows.clone(), query: rows }.select(&[0, 0]);
        let (support, query) = learner.points(&twice).unwrap();
        host::values(learner.method().loss(&support, &query, Key::new(0)))[0]
    };
    // The deviations are 1, and the means (0, 0) and (2, −1).
    assert_close(&[loss(0.1) - loss(0.0)], &[0.1 * 2.5], 1e-5, "the KL term");
}

#[test]
fn the_prior_is_uniform() {
    let toy = clusters::<4>();
    let Episodes { support, query } = toy.episodes(1, Key::new(0));
    let learner = Learner::new(versa(toy.shape, small()));
    let prior = predict(&learner, &support.gather(Some(0..0)), query.inputs()).unwrap();
    assert_close(prior.probabilities().row(0), &[0.25; 4], 1e-6, "the prior");
}

#[test]
fn it_conforms() {
    for (features, from_prototypes) in [(None, true), (Some(normalising(CLASSES.inputs)), false)] {
        let settings = VersaSettings { from_prototypes, ..small() };
        conformance::check(|device| {
            Versa::new(CLASSES, features.clone(), settings.clone(), Key::new(0), device).unwrap()
        });
    }
}

#[test]
fn bad_settings_are_refused_by_name() {
    let build = |shape, settings| Versa::new(shape, None, settings, Key::new(0), &cpu());
    assert_refused(build(REAL, small()), "the form for real labels");
    assert_refused(build(CLASSES, VersaSettings { samples: 0, ..small() }), "`samples` is 0");
    assert_refused(versa(CLASSES, small()).with_classes(1), "`classes` is 1");
}
