//! The convolutional neural process.

use std::sync::Arc;

use priorwise_core::{
    Key,
    episodes::{Target, TaskShape},
    fewshot::{Labelled, Ragged, Regression},
};
use priorwise_fewshot::{
    Error, Learner, MetaTrainer, Training,
    process::{Aggregator, Axis, GridSettings, Latent, NeuralProcess, ProcessSettings},
};
use priorwise_ops::{Activation, Network};
use rand::RngExt;

use crate::{
    conformance::{CLASSES, REAL, assert_close, assert_refused, check, cpu, predict, rows},
    toy::{Toy, normal},
};

const PLANE: TaskShape = TaskShape { inputs: 2, target: Target::Real(2) };

fn axis(half: f64, cells: usize) -> Axis {
    Axis { low: -half, high: half, cells }
}

fn small(axes: Vec<Axis>, dilations: &[usize]) -> ProcessSettings {
    let aggregator = Aggregator::Grid(GridSettings { axes, dilations: dilations.into() });
    ProcessSettings { width: 16, aggregator, ..ProcessSettings::convcnp(Vec::new()) }
}

fn process(shape: TaskShape, settings: ProcessSettings) -> Result<NeuralProcess, Error> {
    NeuralProcess::new(shape, None, settings, Key::new(0), &cpu())
}

#[test]
fn it_conforms_in_three_and_four_dimensions() {
    let latent = Latent { samples: 3, ..Latent::default() };
    for (shape, latent) in [(REAL, None), (CLASSES, Some(latent))] {
        let settings =
            ProcessSettings { latent, ..small(vec![axis(1.0, 3); shape.inputs], &[1, 1, 2]) };
        check(|device| {
            NeuralProcess::new(shape, None, settings.clone(), Key::new(0), device).unwrap()
        });
    }
}

#[test]
fn shifts_by_whole_steps_change_nothing_away_from_the_edges() {
    // Steps of ½ and ¼.
    let settings = small(vec![axis(5.0, 21), axis(3.0, 25)], &[1, 2]);
    let learner = Learner::new(process(PLANE, settings).unwrap());
    let (context, query) = (rows(PLANE, &[9, 4], Key::new(1)), rows(PLANE, &[5, 7], Key::new(2)));
    let figures = |shift: [f64; 2]| {
        let moved = |inputs: &Ragged| {
            let values = inputs.values().iter().zip(shift.iter().cycle()).map(|(x, by)| x + by);
            inputs.with_values(2, values.collect()).unwrap()
        };
        let context = Labelled::new(moved(context.inputs()), context.labels().clone()).unwrap();
        let prediction = predict(&learner, &context, &moved(query.inputs())).unwrap();
        [prediction.mean().values(), prediction.sd().values()].concat()
    };
    let expected = figures([0.0, 0.0]);
    assert_close(&figures([1.5, -0.75]), &expected, 1e-4, "whole steps");
    assert!(figures([0.25, 0.0]).iter().zip(expected).any(|(a, b)| (a - b).abs() > 0.01));
}

#[test]
fn a_point_reaches_as_far_as_the_dilations_add_up_to() {
    let shape = TaskShape { inputs: 1, target: Target::Real(1) };
    let learner = Learner::new(process(shape, small(vec![axis(16.0, 33)], &[1, 2, 4])).unwrap());
    let column = crate::toy::column;
    let [low, high] = [-1.0, 1.0].map(|label| {
        let context = Labelled::new(column(&[0.0]), column(&[label])).unwrap();
        predict(&learner, &context, &column(&[-8.0, -7.0, 3.0, 7.5, 8.0])).unwrap().mean()
    });
    let moved: Vec<_> = low.values().iter().zip(high.values()).map(|(a, b)| a != b).collect();
    assert_eq!(moved, [false, true, true, true, false]);
}

#[test]
fn it_learns_to_interpolate_waves() {
    // Ignoring the context gives an NLL of 1.42, and knowing the wave −0.88.
    let waves = Toy {
        shape: TaskShape { inputs: 1, target: Target::Real(1) },
        shots: 12,
        queries: 12,
        row: |task, _, rng| {
            let input: f64 = rng.random_range(-1.0..1.0);
            let (sin, cos) = (4.0 * input).sin_cos();
            vec![input, task[0] * sin + task[1] * cos + 0.1 * normal(rng)]
        },
    };
    let method = process(waves.shape, small(vec![axis(1.0, 17)], &[1, 2, 4, 1])).unwrap();
    let before = waves.nll(&Learner::new(method.clone()));
    let after = waves.nll(&waves.train(method, 200));
    assert!(before > 1.3 && after < -0.2, "from {before} to {after}");
}

#[test]
fn points_outside_the_grid_are_refused_by_their_place() {
    let method = process(PLANE, ProcessSettings::convcnp(vec![axis(1.0, 4); 2])).unwrap();
    let learner = Learner::new(method.clone());
    let with_last = |value| {
        let inputs = Ragged::new(2, [1, 2], vec![-1.0, 1.0, 0.0, 0.0, 0.0, value]).unwrap();
        Labelled::new(inputs.clone(), inputs).unwrap()
    };
    let (inside, outside) = (with_last(-1.0), with_last(1.01));
    let place = "task 1, row 1 has 1.01 for input 1, but the grid spans -1 to 1";
    assert!(predict(&learner, &inside, inside.inputs()).is_ok());
    assert_refused(predict(&learner, &outside, inside.inputs()), place);
    assert_refused(predict(&learner, &inside, outside.inputs()), place);
    let far = Toy { shape: PLANE, shots: 0, queries: 1, row: |_, _, _| vec![3.0; 4] };
    let trainer = MetaTrainer::new(method, Arc::new(far), Training::default(), Key::new(0));
    assert_refused(trainer.unwrap().run(), "has 3 for input 0");
}

#[test]
fn bad_grids_are_refused() {
    let good = axis(1.0, 8);
    for (axes, cause) in [
        (vec![good], "`axes` is 1"),
        (vec![good, axis(1.0, 1)], "`cells of an axis` is 1"),
        (vec![good, axis(-1.0, 8)], "`axis` is 1 to -1"),
        (vec![good, axis(f64::NAN, 8)], "`axis` is NaN"),
        (vec![good, axis(f64::INFINITY, 8)], "`axis` is -inf"),
        (vec![good, Axis { low: 1e9, high: 1e9 + 1.0, cells: 8 }], "32-bit numbers resolve"),
        (vec![axis(1.0, 1000); 2], "`cells of the grid` is 1000000"),
    ] {
        assert_refused(process(PLANE, ProcessSettings::convcnp(axes)), cause);
    }
    assert_refused(process(PLANE, small(vec![good; 2], &[0])), "`dilation` is 0");
    let wavy = ProcessSettings { waves: vec![1.0], ..small(vec![good; 2], &[1]) };
    assert_refused(process(PLANE, wavy), "`waves` is [1.0]");
    let (inputs, settings) =
        (Network::dense(&[2, 2], Activation::Relu), small(vec![good; 2], &[1]));
    assert_refused(
        NeuralProcess::new(PLANE, Some(inputs), settings, Key::new(0), &cpu()),
        "`inputs`",
    );
}
