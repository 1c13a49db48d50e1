//! Prototypical networks, and their features.

use priorwise_core::{
    Key,
    episodes::{Target, TaskShape},
    fewshot::{Classification, Labelled, Ragged},
};
use priorwise_fewshot::{Learner, protonet::ProtoNet};
use priorwise_ops::{Layers, Network};

use crate::{
    black_box::normalising,
    conformance::{self, CLASSES, REAL, assert_close, assert_refused, cpu, predict, rows},
    toy::{Toy, clusters, column, normal},
};

fn protonet(shape: TaskShape, features: Option<Network>, sharpness: f32) -> ProtoNet {
    ProtoNet::new(shape, features, sharpness, Key::new(0), &cpu()).unwrap()
}

#[test]
fn probabilities_are_the_softmax_of_minus_the_squared_distances() {
    let learner =
        Learner::new(protonet(TaskShape { inputs: 1, target: Target::Class(2) }, None, 1.0));
    // Prototypes at 0 and 2.
    let context = Labelled::new(column(&[1.5, 0.0, 2.5]), column(&[1.0, 0.0, 1.0])).unwrap();
    let found = predict(&learner, &context, &column(&[0.0, 1.0])).unwrap().probabilities();
    assert_close(found.values(), &[0.982_014, 0.017_986, 0.5, 0.5], 1e-5, "the probabilities");
    let prior = predict(&learner, &context.gather(Some(0..0)), &column(&[3.0])).unwrap();
    assert_close(prior.probabilities().values(), &[0.5, 0.5], 1e-6, "the prior");
}

#[test]
fn it_learns_to_ignore_an_input_that_is_noise() {
    let toy = Toy {
        shape: TaskShape { inputs: 3, target: Target::Class(3) },
        row: |task, row, rng| {
            [vec![3.0 * normal(rng)], (clusters::<3>().row)(task, row, rng)].concat()
        },
        ..clusters::<3>()
    };
    let untrained = protonet(toy.shape, Some(Layers::vector(3).dense(3).build().unwrap()), 1.0);
    assert!(toy.nll(&Learner::new(untrained.clone())) > 1.0);
    assert!(toy.nll(&toy.train(untrained, 500)) < 0.15);
}

#[test]
fn extracted_features_classify_as_the_network_does_beside_the_same_rows() {
    let method = protonet(CLASSES, Some(normalising(CLASSES.inputs)), 0.3);
    let [support, query] = [0, 1].map(|seed| rows(CLASSES, &[7], Key::new(seed)));
    let extractor = method.extractor(support.inputs()).unwrap();
    let [known, asked] = [&support, &query].map(|of| extractor.features(of.inputs()).unwrap());
    let on_features =
        Learner::new(protonet(TaskShape { inputs: known.width(), ..CLASSES }, None, 1.0));
    let context = Labelled::new(known, support.labels().clone()).unwrap();
    let found = predict(&on_features, &context, &asked).unwrap().probabilities();
    let expected =
        predict(&Learner::new(method), &support, query.inputs()).unwrap().probabilities();
    assert_close(found.values(), expected.values(), 1e-4, "the probabilities");

    let nothing = Ragged::new(CLASSES.inputs, [0, 0], Vec::new()).unwrap();
    assert_eq!(extractor.features(&nothing).unwrap().tasks(), 2);
    assert_refused(extractor.features(&Ragged::new(9, [1], vec![0.0; 9]).unwrap()), "found 9");
}

#[test]
fn it_conforms_and_refuses_real_labels() {
    conformance::check(|device| {
        let features = Some(normalising(CLASSES.inputs));
        ProtoNet::new(CLASSES, features, 1.0, Key::new(0), device).unwrap()
    });
    assert_refused(ProtoNet::new(REAL, None, 1.0, Key::new(0), &cpu()), "must be classes");
}
