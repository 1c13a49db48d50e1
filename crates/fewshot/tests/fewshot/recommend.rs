//! Recommenders, on users of two tastes.

use std::{collections::BTreeSet, sync::Arc};

use burn::module::ModuleDisplay;
use priorwise_core::{
    Key, Trainer,
    episodes::{Episodes, TaskShape, TaskSource},
    fewshot::{FewShot, Labelled, Predictive, Ragged, Regression},
};
use priorwise_fewshot::{
    Error, Learner, MetaTrainer, Method, Training,
    evaluation::{self, PerTask},
    gradient::{Adaptation, Maml, MamlSettings},
    process::{Aggregator, NeuralProcess, ProcessSettings},
    recommend::{
        Embedded, EmbeddingSettings, RatingGp, RatingGpSettings, RatingProcess,
        RatingProcessSettings, SvdPlusPlus, UserTasks, Users,
    },
};
use priorwise_ops::{Activation, Network};
use rand::seq::index::sample;

use crate::{
    conformance::{self, REAL, assert_close, assert_refused, cpu, predict},
    toy::{column, normal},
};

const ITEMS: usize = 16;
const SMALL: RatingProcessSettings = RatingProcessSettings { basis: 3, width: 8, implicit: true };

fn labelled(lengths: &[usize], width: usize, inputs: Vec<f64>, labels: Vec<f64>) -> Labelled {
    let inputs = Ragged::new(width, lengths.iter().copied(), inputs).unwrap();
    Labelled::new(inputs.clone(), inputs.with_values(1, labels).unwrap()).unwrap()
}

/// Half the users love the odd items and hate the even ones, and half the reverse, with noise of
/// variance 0.09. No feature tells the items apart. A user's trait is the user's number, scaled.
fn users(count: usize) -> Users {
    let (mut rng, mut inputs, mut labels) = (Key::new(0).rng(), Vec::new(), Vec::new());
    let lengths: Vec<_> = (0..count).map(|user| 10 + user % 5).collect();
    for (user, &length) in lengths.iter().enumerate() {
        for item in sample(&mut rng, ITEMS, length) {
            inputs.extend([item as f64, user as f64 / count as f64]);
            labels.push(if (user + item) % 2 == 0 { 1.0 } else { -1.0 } + 0.3 * normal(&mut rng));
        }
    }
    Users::new(labelled(&lengths, 2, inputs, labels), column(&[1.0; ITEMS])).unwrap()
}

/// Training users, and new users of whom four ratings are known.
fn split() -> (Users, Episodes) {
    let [training, _, test] = users(200).fold(0, 5, Key::new(1)).unwrap();
    (training, UserTasks::new(test, 4..=4, 6).unwrap().episodes(100, Key::new(2)))
}

fn mse(learner: &impl FewShot<Prediction: Regression>, test: &Episodes) -> f64 {
    evaluation::score(learner, test, Key::new(0), evaluation::mse).unwrap().mean()
}

fn trainer<M: Method + ModuleDisplay>(
    users: &Users,
    method: impl FnOnce(TaskShape, Key) -> Result<M, Error>,
) -> MetaTrainer<Embedded<M>> {
    let settings = EmbeddingSettings { width: 4, ..Default::default() };
    let method = Embedded::new(users, settings, Key::new(0), &cpu(), method).unwrap();
    let tasks = Arc::new(UserTasks::new(users.clone(), 2..=8, 6).unwrap());
    let training =
        Training { iterations: 250, tasks: 16, learning_rate: 0.03, ..Default::default() };
    MetaTrainer::new(method, tasks, training, Key::new(0)).unwrap()
}

fn bayesian() -> ProcessSettings {
    let aggregator = Aggregator::Bayesian { basis: 3 };
    ProcessSettings {
        width: 8,
        encoder: 2,
        aggregator,
        decoder: vec![16],
        ..ProcessSettings::cnp()
    }
}

#[test]
fn embedded_methods_learn_which_items_go_together() {
    fn check<M: Method>(trainer: MetaTrainer<M>, test: &Episodes, most: f64) {
        assert!(mse(trainer.learner(), test) > 0.8);
        let trained = mse(&trainer.run().unwrap(), test);
        assert!(trained < most, "{trained}");
    }
    let (users, test) = split();
    check(trainer(&users, |shape, key| SvdPlusPlus::new(shape, 2, key, &cpu())), &test, 0.2);
    check(trainer(&users, |shape, key| RatingProcess::new(shape, SMALL, key, &cpu())), &test, 0.2);
    let process = |shape, key| NeuralProcess::new(shape, None, bayesian(), key, &cpu());
    check(trainer(&users, process), &test, 0.2);
    let settings = MamlSettings { adaptation: Adaptation::new(2, 0.1), ..Default::default() };
    let line = Network::dense(&[5, 1], Activation::Relu);
    check(trainer(&users, |shape, key| Maml::new(shape, line, settings, key, &cpu())), &test, 0.3);
}

#[test]
fn the_new_methods_conform() {
    let shape = TaskShape { inputs: 3, ..users(2).shape() };
    conformance::check(|device| SvdPlusPlus::new(shape, 2, Key::new(0), device).unwrap());
    conformance::check(|device| RatingProcess::new(shape, SMALL, Key::new(0), device).unwrap());
    conformance::check(|device| {
        NeuralProcess::new(REAL, None, bayesian(), Key::new(0), device).unwrap()
    });
}

#[test]
fn an_embedding_is_saved_and_ignores_the_other_rows_of_a_batch() {
    let (users, Episodes { support, query }) = split();
    let new = || trainer(&users, |shape, key| SvdPlusPlus::new(shape, 2, key, &cpu()));
    let (mut first, mut second) = (new(), new());
    (0..5).for_each(|step| drop(first.step(step).unwrap()));
    second.restore(&first.state()).unwrap();
    let all = predict(first.learner(), &support, query.inputs()).unwrap().mean();
    let (context, row) = (support.gather([support.inputs().rows_of(7)]), all.rows_of(7).end - 1);
    let one = predict(second.learner(), &context, &query.inputs().gather([[row]])).unwrap();
    assert_close(one.mean().values(), all.row(row), 1e-5, "one query alone");
}

#[test]
fn em_teaches_the_gp_which_items_go_together() {
    let (users, test) = split();
    let settings = RatingGpSettings { prior_users: 5.0, ..Default::default() };
    let mut gp = RatingGp::new(&users, settings).unwrap();
    assert!(mse(&gp, &test) > 0.9);
    (0..8).for_each(|_| gp.step(&users).unwrap());
    assert!(mse(&gp, &test) < 0.16, "{}", mse(&gp, &test));
}

#[test]
fn on_complete_ratings_em_finds_their_moments_and_the_gp_conditions_on_them() {
    // Two items with the means 1 and −1, the variances 2.5 and the covariance 1.5.
    let ratings = [3., 1., -1., -3., 2., -2., 0., 0.].repeat(50);
    let rows = labelled(&[2; 200], 1, [0., 1.].repeat(200), ratings);
    let users = Users::new(rows, column(&[0.0, 0.0])).unwrap();
    let settings = RatingGpSettings { prior_users: 0.0, quality: 1e3, ..Default::default() };
    let mut gp = RatingGp::new(&users, settings).unwrap();
    (0..20).for_each(|_| gp.step(&users).unwrap());
    let adapted = gp.adapt(&labelled(&[0, 1], 1, vec![0.], vec![6.]), Key::new(0)).unwrap();
    let found = gp.predict(&adapted, &Ragged::new(1, [1, 1], vec![1., 1.]).unwrap(), Key::new(0));
    let (found, sds) = (found.unwrap(), [2.5, 2.5 - 1.5 * 1.5 / 2.5].map(f64::sqrt));
    assert_close(found.mean().values(), &[-1.0, -1.0 + 5.0 * 1.5 / 2.5], 1e-4, "means");
    assert_close(found.sd().values(), &sds, 1e-4, "deviations");
    assert_close(&found.entropy(Key::new(0)), &sds.map(|sd| sd.ln() + 1.418_939), 1e-4, "entropy");
}

#[test]
fn audiences_tell_apart_items_that_different_users_rate() {
    // Two camps of four items, and one user who rates all.
    let camp = |user: usize| (0..3).map(move |at| (user % 2 * 4 + (user / 2 + at) % 4) as f64);
    let inputs: Vec<_> = (0..16).flat_map(camp).chain((0..8).map(f64::from)).collect();
    let rows = labelled(&[vec![3; 16], vec![8]].concat(), 1, inputs, vec![0.0; 56]);
    let users = Users::new(rows, column(&[0.0; 9])).unwrap();
    for components in [1, 20] {
        let features = users.clone().with_audiences(components, Key::new(0)).unwrap();
        let of = |item, column| features.catalogue().row(item)[column];
        let sides: Vec<_> = (0..9).map(|item| of(item, 2) / of(0, 2)).collect();
        assert_close(&sides, &[1., 1., 1., 1., -1., -1., -1., -1., 0.], 0.05, "sides");
        assert_close(&[of(0, 1) - of(8, 1)], &[8_f64.ln()], 1e-9, "counts");
    }
}

#[test]
fn each_user_is_tested_once_and_no_query_is_in_its_support_set() {
    let (all, mut tested) = (users(50), Vec::new());
    let names = |part: &Users| {
        let inputs = part.ratings().inputs();
        Vec::from_iter(
            (0..inputs.tasks()).map(|at| inputs.row(inputs.rows_of(at).start)[1].to_bits()),
        )
    };
    for fold in 0..5 {
        let parts = all.fold(fold, 5, Key::new(3)).unwrap().each_ref().map(names);
        assert_eq!(parts.each_ref().map(Vec::len), [35, 5, 10]);
        assert_eq!(BTreeSet::from_iter(parts.concat()).len(), 50);
        tested.extend(parts[2].clone());
    }
    assert_eq!(BTreeSet::from_iter(tested).len(), 50);

    let source = UserTasks::new(all, 0..=30, 4).unwrap();
    let mut sizes = BTreeSet::new();
    for key in Key::new(0).indices(0..100) {
        let Episodes { support, query } = source.episodes(1, key);
        let both = support.inputs().joined(query.inputs()).unwrap();
        let items = BTreeSet::from_iter((0..both.rows()).map(|row| both.row(row)[0] as usize));
        assert!(items.len() == both.rows() && (2..=4).contains(&query.inputs().rows()));
        sizes.insert(support.inputs().rows());
    }
    assert_eq!((sizes.first(), sizes.last()), (Some(&0), Some(&11)));
}

#[test]
fn unknown_items_and_bad_ratings_are_refused_by_place() {
    let users = users(10);
    let gp = RatingGp::new(&users, RatingGpSettings::default()).unwrap();
    let embedded = trainer(&users, |shape, key| SvdPlusPlus::new(shape, 2, key, &cpu()));
    let embedded: &Learner<_> = embedded.learner();
    for (item, rating, cause) in [
        (16.0, 1.0, "task 1, row 0 names the item 16, but the items are 0 to 15"),
        (-1.0, 1.0, "the item -1"),
        (2.5, 1.0, "the item 2.5"),
        (2.0, f64::NAN, "the labels of task 1, row 0 hold NaN"),
    ] {
        let rows = labelled(&[1, 1], 2, vec![3.0, 0.0, item, 0.0], vec![1.0, rating]);
        assert_refused(gp.adapt(&rows, Key::new(0)), cause);
        assert_refused(embedded.adapt(&rows, Key::new(0)), cause);
        assert_refused(Users::new(rows, users.catalogue().clone()), cause);
    }
    assert_refused(users.fold(5, 5, Key::new(0)), "`fold` is 5");
    assert_refused(users.fold(0, 6, Key::new(0)), "`users` is 10");
}

#[test]
fn the_pooled_root_has_the_mean_and_the_slopes_of_the_rmse_over_all_rows() {
    let rmse = |weights: [f64; 2]| {
        ((weights[0] * 4.0 + weights[1] * 3.0) / (weights[0] + weights[1] * 3.0)).sqrt()
    };
    let found = PerTask(vec![4.0, 1.0]).pooled_root(&[1, 3]).unwrap();
    let slope = 2.0 * (rmse([1.0 + 1e-6, 1.0]) - rmse([1.0; 2])) / 1e-6;
    assert_close(
        &[found.mean(), found.0[0] - found.mean()],
        &[rmse([1.0; 2]), slope],
        1e-5,
        "RMSE",
    );
}
