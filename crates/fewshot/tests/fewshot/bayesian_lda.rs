//! Discriminant analysis with a conjugate prior.

use priorwise_core::{
    Key,
    episodes::{Target, TaskShape},
    fewshot::{Classification, Labelled, Ragged},
};
use priorwise_fewshot::{BayesianLda, Learner};

use crate::{
    black_box::normalising,
    conformance::{self, CLASSES, REAL, assert_close, assert_refused, cpu, predict},
    toy::{clusters, column},
};

/// The marginal likelihood of labelled points in the plane, less the
/// factors that depend only on their number, for m = 0, κ = 0.1, s = 10 and ν = 2.
fn evidence(points: &[([f64; 2], usize)]) -> f64 {
    let (mut scatter, mut volume) = ([[10.0, 0.0], [0.0, 10.0]], 1.0);
    for class in 0..3 {
        let own: Vec<_> = points.iter().filter(|at| at.1 == class).map(|at| at.0).collect();
        let (strength, sum) =
            (0.1 + own.len() as f64, |i: usize| own.iter().map(|x| x[i]).sum::<f64>());
        for (i, j) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            scatter[i][j] +=
                own.iter().map(|x| x[i] * x[j]).sum::<f64>() - sum(i) * sum(j) / strength;
        }
        volume /= strength;
    }
    let determinant = scatter[0][0] * scatter[1][1] - scatter[0][1] * scatter[1][0];
    volume * determinant.powf(-(2.0 + points.len() as f64) / 2.0)
}

#[test]
fn probabilities_are_ratios_of_marginal_likelihoods() {
    let known = [([4.0, 1.0], 0), ([-3.0, 2.0], 1), ([6.0, 5.0], 0), ([2.0, -2.0], 0)];
    let inputs = Ragged::new(2, [4], known.iter().flat_map(|at| at.0).collect()).unwrap();
    let context = Labelled::new(inputs, column(&known.map(|at| at.1 as f64))).unwrap();
    let shape = TaskShape { inputs: 2, target: Target::Class(3) };
    let learner = Learner::new(BayesianLda::new(shape, None, Key::new(0), &cpu()).unwrap());
    for query in [[1.0, 2.0], [-20.0, 30.0]] {
        let odds = [0, 1, 2].map(|class| evidence(&[&known[..], &[(query, class)]].concat()));
        let expected = odds.map(|own| own / odds.iter().sum::<f64>());
        let query = Ragged::new(2, [1], query.into()).unwrap();
        let found = predict(&learner, &context, &query).unwrap().probabilities();
        assert_close(found.values(), &expected, 1e-5, "the probabilities");
    }
}

#[test]
fn it_learns_how_tight_the_classes_are() {
    let toy = clusters::<3>();
    let untrained = BayesianLda::new(toy.shape, None, Key::new(0), &cpu()).unwrap();
    assert!(toy.nll(&Learner::new(untrained.clone())) > 0.7);
    assert!(toy.nll(&toy.train(untrained, 500)) < 0.2);
}

#[test]
fn it_conforms_and_refuses_real_labels() {
    conformance::check(|device| {
        BayesianLda::new(CLASSES, Some(normalising(CLASSES.inputs)), Key::new(0), device).unwrap()
    });
    assert_refused(BayesianLda::new(REAL, None, Key::new(0), &cpu()), "must be classes");
}
