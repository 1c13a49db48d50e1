//! What every method must do, whatever it has learned. A method's tests call [`check`].

use std::{fmt::Debug, sync::Arc};

use burn::tensor::Device;
use priorwise_core::{
    Key, Trainer,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    fewshot::{FewShot, Labelled, Predictive, Ragged, Regression},
};
use priorwise_fewshot::{Error, Learner, MetaTrainer, Method, Prediction, Training};
use priorwise_ops::DeviceName;
use rand::RngExt;

/// A shape for methods that regress.
pub const REAL: TaskShape = TaskShape { inputs: 3, target: Target::Real(2) };
/// A shape for methods that classify.
pub const CLASSES: TaskShape = TaskShape { inputs: 4, target: Target::Class(3) };

/// Runs every check on the method that `build` makes, which may have any shape.
pub fn check<M: Method>(build: impl Fn(&Device) -> M + Sync) {
    let on = |name: DeviceName| trainer(build(&name.open().unwrap()));
    let learner = on(DeviceName::Cpu).run().unwrap();
    the_context_matters_but_not_its_order(&learner);
    a_query_ignores_the_other_queries(&learner);
    padding_changes_nothing(&learner);
    an_empty_context_gives_the_prior(&learner);
    bad_input_is_refused_by_name(&learner);
    a_resumed_run_equals_an_unbroken_one(|| on(DeviceName::Cpu));
    threads_change_no_bit(|| on(DeviceName::Cpu));
    if cfg!(feature = "ndarray") {
        devices_agree(DeviceName::NdArray, build);
    }
}

/// The default device.
pub fn cpu() -> Device {
    DeviceName::Cpu.open().unwrap()
}

/// Asserts that two arrays differ by at most `tolerance`, relative to values above one.
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        let near = (found - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(near, "{what}: entry {at} is {found}, not {expected}");
    }
}

/// Asserts that `outcome` is an error whose message holds `cause`.
#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, impl ToString + Debug>, cause: &str) {
    let message = outcome.err().unwrap_or_else(|| panic!("accepted despite: {cause}")).to_string();
    assert!(message.contains(cause), "`{message}` does not say `{cause}`");
}

/// The prediction of `queries` after `context`, under fixed keys.
pub fn predict<M: Method>(
    learner: &Learner<M>,
    context: &Labelled,
    queries: &Ragged,
) -> Result<Prediction, Error> {
    learner.predict(&learner.adapt(context, Key::new(1))?, queries, Key::new(2))
}

/// Random rows for tasks of `lengths`. Classes take turns, so enough rows hold each.
pub fn rows(shape: TaskShape, lengths: &[usize], key: Key) -> Labelled {
    let mut rng = key.rng();
    let mut uniform = |width: usize| -> Vec<f64> {
        (0..lengths.iter().sum::<usize>() * width).map(|_| rng.random_range(-1.0..1.0)).collect()
    };
    let inputs = Ragged::new(shape.inputs, lengths.to_vec(), uniform(shape.inputs)).unwrap();
    let labels = match shape.target {
        Target::Real(columns) => inputs.with_values(columns, uniform(columns)).unwrap(),
        Target::Class(classes) => inputs.map_rows(|row| (row % classes) as f64),
    };
    Labelled::new(inputs, labels).unwrap()
}

/// Random tasks of uneven sizes, one in four without support rows.
struct Uneven(TaskShape);

impl TaskSource for Uneven {
    fn shape(&self) -> TaskShape {
        self.0
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        let shots = |task: usize| if task % 4 == 3 { 0 } else { enough(self.0) + task % 4 };
        let support: Vec<_> = (0..tasks).map(shots).collect();
        let query: Vec<_> = (0..tasks).map(|task| 12 + task % 3).collect();
        Episodes {
            support: rows(self.0, &support, key.child("support")),
            query: rows(self.0, &query, key.child("query")),
        }
    }
}

/// The size of a context that has two rows of each class.
fn enough(shape: TaskShape) -> usize {
    if let Target::Class(classes) = shape.target { 2 * classes } else { 5 }
}

const ITERATIONS: usize = 4;
const ROUNDING: f64 = 1e-3;

fn trainer<M: Method>(method: M) -> MetaTrainer<M> {
    let source = Arc::new(Uneven(method.shape()));
    let training = Training { iterations: ITERATIONS, tasks: 8, ..Training::default() };
    MetaTrainer::new(method, source, training, Key::new(3)).unwrap()
}

/// The log density, the means and the deviations of one row of `query`.
fn figures<M: Method>(
    of: &Learner<M>,
    context: &Labelled,
    query: &Labelled,
    row: usize,
) -> Vec<f64> {
    let prediction = predict(of, context, query.inputs()).unwrap();
    let log_prob = prediction.log_prob(query.labels()).unwrap()[row];
    let figures = [&[log_prob], prediction.mean().row(row), prediction.sd().row(row)].concat();
    assert!(figures.iter().all(|figure| figure.is_finite()), "{figures:?}");
    figures
}

/// One task's context, and four queries.
fn task(shape: TaskShape) -> (Labelled, Labelled) {
    (rows(shape, &[enough(shape)], Key::new(4)), rows(shape, &[4], Key::new(5)))
}

fn the_context_matters_but_not_its_order<M: Method>(learner: &Learner<M>) {
    let shape = learner.method().shape();
    let (context, query) = task(shape);
    let expected = figures(learner, &context, &query, 0);
    let reversed = context.gather([(0..enough(shape)).rev()]);
    assert_close(&figures(learner, &reversed, &query, 0), &expected, ROUNDING, "context order");
    let other = rows(shape, &[enough(shape)], Key::new(6));
    assert_ne!(figures(learner, &other, &query, 0), expected, "the context is ignored");
}

fn a_query_ignores_the_other_queries<M: Method>(learner: &Learner<M>) {
    let (context, query) = task(learner.method().shape());
    for row in [0, 3] {
        let alone = figures(learner, &context, &query.gather([[row]]), 0);
        assert_close(&figures(learner, &context, &query, row), &alone, ROUNDING, "other queries");
    }
    let none = query.gather(Some(0..0));
    let prediction = predict(learner, &context, none.inputs()).unwrap();
    assert_eq!(prediction.log_prob(none.labels()), Ok(vec![]));
    assert_eq!((prediction.quantile(0.5).rows(), prediction.sample(Key::new(0)).rows()), (0, 0));
}

/// The first task of a batch is predicted as it is alone.
fn assert_alone_equals_batched<M: Method>(learner: &Learner<M>, shots: usize, what: &str) {
    let shape = learner.method().shape();
    let context = rows(shape, &[shots, 2 * enough(shape), 0], Key::new(7));
    let query = rows(shape, &[2, 0, 5], Key::new(8));
    let alone = figures(learner, &context.gather(Some(0..shots)), &query.gather(Some(0..2)), 1);
    assert_close(&figures(learner, &context, &query, 1), &alone, ROUNDING, what);
}

fn padding_changes_nothing<M: Method>(learner: &Learner<M>) {
    assert_alone_equals_batched(learner, enough(learner.method().shape()), "padding");
}

fn an_empty_context_gives_the_prior<M: Method>(learner: &Learner<M>) {
    assert_alone_equals_batched(learner, 0, "the prior");
}

fn bad_input_is_refused_by_name<M: Method>(learner: &Learner<M>) {
    let shape = learner.method().shape();
    let (context, query) = task(shape);
    let (inputs, labels, queries) = (context.inputs(), context.labels(), query.inputs());
    let refused = |inputs: &Ragged, labels: &Ragged, queries: &Ragged, cause: &str| {
        let context = Labelled::new(inputs.clone(), labels.clone()).unwrap();
        assert_refused(predict(learner, &context, queries), cause);
    };
    let wider = |array: &Ragged| {
        array.with_values(array.width() + 1, vec![0.0; array.rows() * (array.width() + 1)]).unwrap()
    };
    let with_row_one = |array: &Ragged, value: f64| {
        let mut values = array.values().to_vec();
        values[array.width()] = value;
        array.with_values(array.width(), values).unwrap()
    };

    let width = |expected: usize| format!("expected rows of width {expected}");
    refused(&wider(inputs), labels, queries, &width(shape.inputs));
    refused(inputs, &wider(labels), queries, &width(shape.target.columns()));
    refused(inputs, labels, &wider(queries), &width(shape.inputs));
    refused(inputs, labels, &queries.gather([0..1, 1..2]), "expected 1 tasks, found 2");
    assert_refused(learner.adapt(&rows(shape, &[], Key::new(0)), Key::new(0)), "found 0");
    refused(&with_row_one(inputs, f64::NAN), labels, queries, "inputs of task 0, row 1 hold NaN");
    refused(inputs, &with_row_one(labels, f64::NAN), queries, "labels of task 0, row 1 hold NaN");
    refused(inputs, labels, &with_row_one(queries, f64::INFINITY), "task 0, row 1 hold inf");

    let Target::Class(classes) = shape.target else { return };
    for label in [classes as f64, -1.0, 0.5] {
        refused(inputs, &with_row_one(labels, label), queries, &format!("has the label {label}"));
    }
    let outcome = predict(learner, &context.gather([[0]]), queries);
    match learner.method().needs_every_class() {
        true => assert_refused(outcome, "task 0 has no row of class 1"),
        false => assert!(outcome.is_ok(), "a class may be absent"),
    }
}

fn steps<M: Method>(trainer: &mut MetaTrainer<M>, iterations: std::ops::Range<usize>) -> Vec<f64> {
    let scalars = iterations.flat_map(|iteration| trainer.step(iteration).unwrap());
    scalars.map(|(_, value)| value).collect()
}

fn a_resumed_run_equals_an_unbroken_one<M: Method>(start: impl Fn() -> MetaTrainer<M>) {
    let (mut unbroken, mut resumed) = (start(), start());
    steps(&mut unbroken, 0..2);
    assert!(unbroken.state() != resumed.state(), "training changes nothing");
    resumed.restore(&unbroken.state()).unwrap();
    assert_eq!(steps(&mut resumed, 2..ITERATIONS), steps(&mut unbroken, 2..ITERATIONS));
    assert!(resumed.state() == unbroken.state(), "the resumed state differs");
}

/// The losses and the gradient norms of two updates, and then a prediction.
fn trace<M: Method>(trainer: &mut MetaTrainer<M>) -> Vec<f64> {
    let scalars = steps(trainer, 0..2);
    let (context, query) = task(trainer.learner().method().shape());
    [scalars, figures(trainer.learner(), &context, &query, 0)].concat()
}

fn threads_change_no_bit<M: Method>(start: impl Fn() -> MetaTrainer<M> + Sync) {
    let [one, three] = [1, 3].map(|threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let mut trainer = start();
            (trace(&mut trainer), trainer.state())
        })
    });
    assert!(one == three, "the thread count changes the result");
}

fn devices_agree<M: Method>(other: DeviceName, build: impl Fn(&Device) -> M) {
    let [found, expected] =
        [other, DeviceName::Cpu].map(|name| trace(&mut trainer(build(&name.open().unwrap()))));
    // Adam turns rounding noise in a gradient of zero into a whole step.
    assert_close(&found, &expected, 10.0 * ROUNDING, "the other device");
}
