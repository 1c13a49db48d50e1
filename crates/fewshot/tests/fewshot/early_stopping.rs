//! The trainer keeps the weights that did best on validation tasks.

use std::sync::{Arc, Mutex};

use priorwise_core::{Arrays, Key, Trainer};
use priorwise_fewshot::{Error, MetaTrainer, Training, black_box::BlackBox};
use priorwise_models::parameters::to_arrays;

use crate::{
    black_box::black_box,
    conformance::{assert_refused, cpu},
    toy::OFFSETS,
};

/// Eight updates.
fn plain() -> MetaTrainer<BlackBox> {
    let method = black_box(OFFSETS.shape, Key::new(0), &cpu()).unwrap();
    let training = Training { iterations: 8, tasks: 2, ..Training::default() };
    MetaTrainer::new(method, Arc::new(OFFSETS), training, Key::new(1)).unwrap()
}

/// With a check after every second update.
fn scripted(outcomes: Vec<Result<f64, Error>>) -> MetaTrainer<BlackBox> {
    let outcomes = Mutex::new(outcomes.into_iter());
    plain().early_stopping(4, Box::new(move |_| outcomes.lock().unwrap().next().unwrap()))
}

fn weights_after(trainer: &mut MetaTrainer<BlackBox>, steps: std::ops::Range<usize>) -> Arrays {
    steps.for_each(|iteration| drop(trainer.step(iteration).unwrap()));
    to_arrays(trainer.learner().method())
}

#[test]
fn the_best_check_wins_and_a_diverged_one_is_skipped() {
    let outcomes = vec![Ok(3.0), Ok(1.0), Err(Error::Diverged { task: 0 }), Ok(f64::NAN)];
    let best = to_arrays(scripted(outcomes).run().unwrap().method());
    assert!(best == weights_after(&mut plain(), 0..4));
    assert!(best != weights_after(&mut plain(), 0..8));
}

#[test]
fn the_best_weights_and_their_error_survive_a_resume() {
    let mut first = scripted(vec![Ok(1.0), Ok(3.0)]);
    weights_after(&mut first, 0..4);
    let mut resumed = scripted(vec![Ok(2.0), Ok(2.0)]);
    resumed.restore(&first.state()).unwrap();
    assert!(weights_after(&mut resumed, 4..8) == weights_after(&mut plain(), 0..2));
}

#[test]
fn any_other_failure_of_the_criterion_stops_training() {
    let absent = Error::AbsentClass { task: 1, class: 2 };
    assert_refused(scripted(vec![Err(absent)]).run(), "no row of class 2");
}
