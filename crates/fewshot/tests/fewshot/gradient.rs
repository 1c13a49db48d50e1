//! What all gradient-based methods share: exact meta-gradients, conformance, learning and refusals.

use std::sync::Arc;

use burn::tensor::{DType, Device, Tensor};
use priorwise_core::images::ImageShape;
use priorwise_core::{
    Key,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    fewshot::{FewShot, Labelled, Predictive, Ragged, Regression},
};
use priorwise_fewshot::{Error, Learner, MetaTrainer, Method, Outputs, Training, gradient::*};
use priorwise_models::{host, parameters};
use priorwise_ops::{Activation, Layers, Moments, Network, Order};
use rand::RngExt;

use crate::conformance::{self, CLASSES, REAL, assert_close, assert_refused, cpu, predict, rows};

/// One real input and one real label.
pub const SCALAR: TaskShape = TaskShape { inputs: 1, target: Target::Real(1) };
const IMAGES: TaskShape = TaskShape { inputs: 16, target: Target::Class(3) };

/// y = weight·x + bias, with the weights in that order.
pub fn line() -> Network {
    Network::dense(&[1, 1], Activation::Identity)
}

/// One task of (x, y) pairs.
pub fn pairs(pairs: &[(f64, f64)]) -> Labelled {
    let (inputs, labels) = pairs.iter().copied().unzip();
    let column = |values| Ragged::new(1, [pairs.len()], values).unwrap();
    Labelled::new(column(inputs), column(labels)).unwrap()
}

/// The method in f64, with the given values for the parameters that are named.
pub fn precise<M: Method>(method: &M, given: &[(&str, &[f64])]) -> M {
    let mut unused = given.len();
    let method = parameters::map(method, |parameter| {
        let cast = parameter.values.cast(DType::F64);
        let Some((_, values)) = given.iter().find(|(path, _)| *path == parameter.path) else {
            return Some(cast);
        };
        unused -= 1;
        Some(host::tensor(values.to_vec(), [values.len()], &cast))
    });
    assert_eq!(unused, 0, "a parameter has another name");
    method
}

/// The loss under a fixed key, and its gradient for each parameter.
pub fn loss_and_gradient<M: Method>(method: &M, episodes: &Episodes) -> (f64, Vec<Vec<f64>>) {
    let (support, query) = Learner::new(method.clone()).points(episodes).unwrap();
    let mut value = f64::NAN;
    let gradient = parameters::gradient(method, |method| {
        let loss = method.loss(&support, &query, Key::new(9));
        value = host::values(loss.clone())[0];
        loss
    });
    (value, gradient.into_iter().map(host::values).collect())
}

/// Tasks of uneven sizes, one without support rows.
pub fn uneven(shape: TaskShape) -> Episodes {
    let [support, query] = [([5, 0, 3], 1), ([2, 3, 4], 2)];
    let part = |(lengths, seed): ([usize; 3], u64)| rows(shape, &lengths, Key::new(seed));
    Episodes { support: part(support), query: part(query) }
}

pub fn smooth(shape: TaskShape) -> Network {
    Network::dense(&[shape.inputs, 5, 4, shape.target.outputs()], Activation::Tanh)
}

fn convolutional() -> Network {
    let layers = Layers::image(ImageShape { height: 4, width: 4, channels: 1 }).conv(2, 3, 2);
    layers.normalise(Moments::Support).activate(Activation::Tanh).dense(3).build().unwrap()
}

/// What a test may vary in any method.
#[derive(Clone)]
struct Case {
    shape: TaskShape,
    network: Network,
    adaptation: Adaptation,
    samples: Samples,
    fit_noise: bool,
}

impl Case {
    fn new(shape: TaskShape, network: Network) -> Self {
        let adaptation = Adaptation { initial_gain: 1.0, ..Adaptation::new(3, 0.1) };
        let samples = Samples { training: 2, test: 3 };
        Self { shape, network, adaptation, samples, fit_noise: true }
    }

    /// Regression, classification with convolution and normalisation, and each by its last layer.
    fn all() -> Vec<Self> {
        let whole = [Self::new(REAL, smooth(REAL)), Self::new(IMAGES, convolutional())];
        let last = whole.clone().map(|case| case.with(|inner| inner.last_layer = true));
        [whole, last].concat()
    }

    fn with(mut self, change: impl Fn(&mut Adaptation)) -> Self {
        change(&mut self.adaptation);
        self
    }

    fn maml_with(self, members: usize, jitter: Option<Jitter>, on: &Device) -> Result<Maml, Error> {
        let Self { shape, network, adaptation, samples, fit_noise } = self;
        let settings = MamlSettings { adaptation, members, jitter, samples, fit_noise };
        Maml::new(shape, network, settings, Key::new(0), on)
    }

    fn llama(self, on: &Device) -> Result<Llama, Error> {
        let Self { shape, network, adaptation, samples, fit_noise } = self;
        let base = LlamaSettings { log_det_weight: 0.01, prior_precision: 100.0, ..<_>::default() };
        let settings = LlamaSettings { adaptation, samples, fit_noise, ..base };
        Llama::new(shape, network, settings, Key::new(0), on)
    }

    fn abml(self, on: &Device) -> Result<Abml, Error> {
        let Self { shape, network, adaptation, samples, fit_noise } = self;
        let base = AbmlSettings { initial_sd: 0.1, episodes: 100, ..<_>::default() };
        let settings = AbmlSettings { adaptation, samples, fit_noise, ..base };
        Abml::new(shape, network, settings, Key::new(0), on)
    }

    fn platipus(self, on: &Device) -> Result<Platipus, Error> {
        let Self { shape, network, adaptation, samples, fit_noise } = self;
        let base = PlatipusSettings { initial_sd: 0.1, initial_rate: 0.02, ..<_>::default() };
        let settings = PlatipusSettings { adaptation, samples, fit_noise, ..base };
        Platipus::new(shape, network, settings, Key::new(0), on)
    }

    /// The bandwidth is fixed, as finite differences would move a median.
    fn bmaml_with(self, loss: BmamlLoss, on: &Device) -> Result<Bmaml, Error> {
        let settings = BmamlSettings {
            adaptation: Adaptation { rate: self.adaptation.rate / 2.0, ..self.adaptation },
            particles: self.samples.test,
            loss,
            bandwidth: Some(10.0),
            weight_precision: match loss {
                // Leaders follow the prior too, and a learned one draws all weights to zero.
                BmamlLoss::Chaser { .. } => Precision::fixed(0.01),
                _ => Precision { value: 1.0, prior: Some(Gamma { shape: 2.0, rate: 2.0 }) },
            },
            ..<_>::default()
        };
        Bmaml::new(self.shape, self.network, settings, Key::new(0), on)
    }
}

trait Build<M>: Fn(Case, &Device) -> Result<M, Error> + Sync {}
impl<M, F: Fn(Case, &Device) -> Result<M, Error> + Sync> Build<M> for F {}

/// The method in f64, with parameter number `only`, or every one, moved in a random direction.
fn moved<M: Method>(method: &M, only: Option<usize>, distance: f64) -> M {
    let mut indices = 0..;
    parameters::map(&precise(method, &[]), |parameter| {
        let index = indices.next().filter(|&index| only.is_none_or(|only| only == index))?;
        Some(direction(index, &parameter.values) * distance + parameter.values)
    })
}

fn direction(index: usize, like: &Tensor<1>) -> Tensor<1> {
    host::standard_normal(like.dims(), Key::new(index as u64), like)
}

/// For each parameter, the meta-gradient's slope in one direction, and the central difference's.
fn slopes<M: Method>(method: &M) -> (Vec<f64>, Vec<f64>) {
    const STEP: f64 = 1e-6;
    let (method, episodes) = (moved(method, None, 0.1), uneven(method.shape()));
    let like = Tensor::<1>::zeros([1], &cpu()).cast(DType::F64);
    let both = |(index, gradient): (usize, Vec<f64>)| {
        let size = gradient.len();
        let gradient = host::tensor(gradient, [size], &like);
        let at = |step| loss_and_gradient(&moved(&method, Some(index), step), &episodes).0;
        let slope = host::values((direction(index, &gradient) * gradient).sum())[0];
        (slope, (at(STEP) - at(-STEP)) / (2.0 * STEP))
    };
    loss_and_gradient(&method, &episodes).1.into_iter().enumerate().map(both).unzip()
}

fn meta_gradients_are_exact<M: Method>(build: impl Build<M>) {
    for (index, case) in Case::all().into_iter().enumerate() {
        let case = Case { fit_noise: false, ..case };
        let (found, expected) = slopes(&build(case.clone(), &cpu()).unwrap());
        assert_close(&found, &expected, 1e-6, &format!("case {index}"));
        assert!(found.iter().all(|slope| slope.abs() > 1e-9), "a parameter is idle: {found:?}");

        let (rough, _) =
            slopes(&build(case.with(|inner| inner.order = Order::First), &cpu()).unwrap());
        assert!((rough[0] - found[0]).abs() > 1e-5, "case {index}: the order changes nothing");
    }
}

fn orders_agree_without_a_rate<M: Method>(build: impl Build<M>) {
    let [exact, first] = [Order::Exact, Order::First].map(|order| {
        let case =
            Case::new(REAL, smooth(REAL)).with(|inner| (inner.rate, inner.order) = (0.0, order));
        loss_and_gradient(&precise(&build(case, &cpu()).unwrap(), &[]), &uneven(REAL)).1.concat()
    });
    assert_close(&first, &exact, 1e-12, "first order");
}

fn conforms<M: Method>(build: impl Build<M>) {
    for case in Case::all() {
        conformance::check(|device| build(case.clone(), device).unwrap());
    }
}

fn adapting_keeps_no_graph<M: Method<Posterior = Functions>>(build: impl Build<M>) {
    let learner = Learner::new(build(Case::new(REAL, smooth(REAL)), &cpu()).unwrap().train());
    let episodes = uneven(REAL);
    let adapted = learner.adapt(&episodes.support, Key::new(0)).unwrap();
    let inputs = learner.points(&episodes).unwrap().1.inputs;
    let Outputs::Gaussian(outputs) = adapted.posterior.outputs(inputs) else { panic!("logits") };
    assert!(!outputs.mean.is_autodiff() && !outputs.log_sd.is_autodiff());
}

/// Each task has a hidden threshold t. A label is 2·|x − t|, or the side of t on which x lies.
struct Thresholds(Target);

impl TaskSource for Thresholds {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: 1, target: self.0 }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        let mut rng = key.rng();
        let thresholds: Vec<f64> = (0..tasks).map(|_| rng.random_range(-0.5..0.5)).collect();
        let [support, query] = ["support", "query"].map(|name| {
            let inputs = rows(SCALAR, &vec![5; tasks], key.child(name)).inputs().clone();
            let labels =
                inputs.map_rows(|row| match (inputs.row(row)[0] - thresholds[row / 5], self.0) {
                    (offset, Target::Real(_)) => 2.0 * offset.abs(),
                    (offset, Target::Class(_)) => f64::from(offset > 0.0),
                });
            Labelled::new(inputs, labels).unwrap()
        });
        Episodes { support, query }
    }
}

fn learns<M: Method>(build: impl Build<M>) {
    for target in [Target::Real(1), Target::Class(2)] {
        let source = Arc::new(Thresholds(target));
        let Episodes { support, query } = source.episodes(100, Key::new(1));
        let nll = |learning_rate| {
            let network = Network::dense(&[1, 12, target.outputs()], Activation::Relu);
            let case =
                Case::new(source.shape(), network).with(|inner| *inner = Adaptation::new(1, 0.1));
            let method = build(Case { fit_noise: false, ..case }, &cpu()).unwrap();
            let iterations = if learning_rate > 0.0 { 120 } else { 1 };
            let training = Training { iterations, tasks: 8, learning_rate, ..Training::default() };
            let learner = MetaTrainer::new(method, source.clone(), training, Key::new(2)).unwrap();
            let prediction = predict(&learner.run().unwrap(), &support, query.inputs()).unwrap();
            -prediction.log_prob(query.labels()).unwrap().iter().sum::<f64>() / 500.0
        };
        let (trained, untrained) = (nll(0.03), nll(0.0));
        assert!(trained < untrained - 0.15, "{target:?}: from {untrained} to {trained}");
    }
}

fn refuses_bad_settings<M: Method>(build: impl Build<M>) {
    let case = || Case::new(REAL, smooth(REAL));
    let refused = |case, cause| assert_refused(build(case, &cpu()), cause);
    refused(
        Case { samples: Samples { training: 1, test: 0 }, ..case() },
        "is 0, but must be from 1",
    );
    refused(case().with(|inner| inner.rate = f64::NAN), "`rate` is NaN");
    refused(case().with(|inner| inner.test_steps = usize::MAX), "`test_steps`");
    refused(Case { shape: CLASSES, ..case() }, "`network inputs` is 3, but must be 4");
    refused(Case { shape: TaskShape { inputs: 3, ..SCALAR }, ..case() }, "`network outputs` is 2");
}

fn names_the_task_that_diverges<M: Method>(build: impl Build<M>) {
    let learner = Learner::new(build(Case::new(SCALAR, line()), &cpu()).unwrap());
    let context = pairs(&[(0.5, 1.0), (1e30, 1e30)]).gather([[0], [1]]);
    assert_refused(predict(&learner, &context, context.inputs()), "task 1 is not finite");
}

fn only_a_descent_that_diverges_is_shortened<M: Method>(build: impl Build<M>) {
    let fit = |guarded| {
        let case = Case::new(SCALAR, line())
            .with(|inner| (inner.test_steps, inner.guarded) = (4, guarded));
        let learner = Learner::new(precise(&build(case, &cpu()).unwrap(), &[]));
        // Plain steps on the second task would grow its error past 1,000.
        let context = pairs(&[(0.5, 1.0), (30.0, 1.0)]).gather([[0], [1]]);
        predict(&learner, &context, context.inputs()).unwrap().mean().values().to_vec()
    };
    assert_close(&fit(true), &fit(false), 1e-12, "the guard, always or on need");
    assert!(fit(false)[1].abs() < 30.0, "{:?}", fit(false));
}

fn an_empty_support_set_gives_the_start<M: Method>(build: impl Build<M>) {
    let functions = |steps, context: &[(f64, f64)]| {
        let case = Case::new(SCALAR, line()).with(|inner| inner.test_steps = steps);
        let learner = Learner::new(build(case, &cpu()).unwrap());
        let found = predict(&learner, &pairs(context), pairs(&[(2.0, 0.0)]).inputs()).unwrap();
        found.functions().iter().map(|of| of.values()[0]).collect::<Vec<_>>()
    };
    assert_close(&functions(3, &[]), &functions(0, &[]), 1e-6, "the prior");
    assert_ne!(functions(3, &[(1.0, 5.0)]), functions(0, &[]));
}

fn a_task_that_overflows_leaves_the_others_their_spread<M: Method>(build: impl Build<M>) {
    let first = |other: f64| {
        let case = Case::new(SCALAR, line()).with(|inner| inner.test_steps = 40);
        let learner = Learner::new(build(case, &cpu()).unwrap());
        let context = pairs(&[(0.5, 1.0), (other, 1.0)]).gather([[0], [1]]);
        let found = predict(&learner, &context, context.inputs()).unwrap();
        found.functions().iter().map(|of| of.values()[0]).collect::<Vec<_>>()
    };
    assert_close(&first(100.0), &first(0.5), 1e-4, "the first task's functions");
}

#[test]
fn bmaml_keeps_a_sane_noise_scale_on_far_more_rows_and_far_larger_labels() {
    let method = Bmaml::new(SCALAR, line(), BmamlSettings::default(), Key::new(0), &cpu());
    let learner = Learner::new(method.unwrap());
    for (rows, size) in [(2_000, 3.0), (2, 1_000.0)] {
        let context = pairs(&[(1.0, size), (1.0, -size)].repeat(rows / 2));
        let found = predict(&learner, &context, pairs(&[(1.0, 0.0)]).inputs()).unwrap();
        assert!(found.sd().values()[0] < 3.0 * size, "{:?}", found.sd());
    }
}

#[test]
fn a_batch_that_would_be_nearly_all_padding_is_refused() {
    let learner = Learner::new(maml(1, None)(Case::new(SCALAR, line()), &cpu()).unwrap());
    let lengths = (0..1_000).map(|task| vec![0; if task == 0 { 2_000 } else { 1 }]);
    let context = pairs(&[(0.5, 1.0)]).gather(lengths);
    assert_refused(predict(&learner, &context, context.inputs()), "one task has 2000 rows");
}

/// A module of tests for one method: the common ones, and those that follow its builder.
macro_rules! suite {
    ($name:ident, $build:expr $(, $test:ident)*) => {
        mod $name {
            use super::*;
            suite!(@tests $build, conforms, adapting_keeps_no_graph, learns, refuses_bad_settings,
                names_the_task_that_diverges, only_a_descent_that_diverges_is_shortened,
                a_task_that_overflows_leaves_the_others_their_spread $(, $test)*);
        }
    };
    (@tests $build:expr, $($test:ident),*) => {
        $(#[test] fn $test() { super::$test($build); })*
    };
}

fn maml(members: usize, jitter: Option<Jitter>) -> impl Build<Maml> {
    move |case: Case, on: &Device| case.maml_with(members, jitter, on)
}

fn bmaml(loss: BmamlLoss) -> impl Build<Bmaml> {
    move |case: Case, on: &Device| case.bmaml_with(loss, on)
}

suite!(
    plain,
    maml(1, None),
    meta_gradients_are_exact,
    orders_agree_without_a_rate,
    an_empty_support_set_gives_the_start
);
suite!(ensemble, maml(2, None), meta_gradients_are_exact, an_empty_support_set_gives_the_start);
suite!(
    noisy_weights,
    maml(2, Some(Jitter::Weights(0.05))),
    meta_gradients_are_exact,
    an_empty_support_set_gives_the_start
);
suite!(noisy_gradients, maml(1, Some(Jitter::Gradients(0.5))), meta_gradients_are_exact);
suite!(
    llama,
    Case::llama,
    meta_gradients_are_exact,
    orders_agree_without_a_rate,
    an_empty_support_set_gives_the_start
);
suite!(
    abml,
    Case::abml,
    meta_gradients_are_exact,
    orders_agree_without_a_rate,
    an_empty_support_set_gives_the_start
);
suite!(platipus, Case::platipus, meta_gradients_are_exact, an_empty_support_set_gives_the_start);
suite!(mixture, bmaml(BmamlLoss::Mixture), meta_gradients_are_exact, orders_agree_without_a_rate);
suite!(marginal, bmaml(BmamlLoss::Marginal), meta_gradients_are_exact);
// Its leaders are constants, so its gradient is checked against a reference that holds them still.
suite!(chaser, bmaml(BmamlLoss::Chaser { steps: 2, rate: 0.05 }));
