//! The chain rule, against a model whose joint distribution has a closed form.

use std::{cell::RefCell, f64::consts::TAU};

use priorwise_core::{
    Key,
    episodes::{Episodes, Target, TaskShape},
    fewshot::{FewShot, Labelled, Predictive, Ragged, ShapeError},
};
use priorwise_fewshot::{
    Error,
    joint::{self, Blocks},
};

use crate::{
    conformance::{assert_close, assert_refused, rows},
    toy::{moments, normal},
};

const SHAPE: TaskShape = TaskShape { inputs: 1, target: Target::Real(1) };
const NOISE: f64 = 0.25;

/// Exact inference for y = μ + x + N(0, `NOISE`) with μ ~ N(0, 1). It notes the size of each batch.
#[derive(Default)]
struct Offset(RefCell<Vec<usize>>);

/// Means and variances.
struct Normals(Ragged, Vec<f64>);

fn residuals(of: &Labelled, task: usize) -> Vec<f64> {
    of.inputs().rows_of(task).map(|row| of.labels().row(row)[0] - of.inputs().row(row)[0]).collect()
}

impl FewShot for Offset {
    type Adapted = Vec<[f64; 2]>;
    type Prediction = Normals;
    type Error = Error;

    fn adapt(&self, context: &Labelled, _: Key) -> Result<Self::Adapted, Error> {
        self.0.borrow_mut().push(context.inputs().tasks());
        let posterior = |task| {
            let seen = residuals(context, task);
            let (sum, weight) = (seen.iter().sum::<f64>(), NOISE + seen.len() as f64);
            (sum < 1e6).then_some([sum / weight, NOISE / weight]).ok_or(Error::Diverged { task })
        };
        (0..context.inputs().tasks()).map(posterior).collect()
    }

    fn predict(&self, of: &Self::Adapted, queries: &Ragged, _: Key) -> Result<Normals, Error> {
        let each: Vec<_> =
            of.iter().zip(queries.lengths()).flat_map(|(&of, n)| vec![of; n]).collect();
        let means = queries.map_rows(|row| each[row][0] + queries.row(row)[0]);
        Ok(Normals(means, each.iter().map(|[_, variance]| variance + NOISE).collect()))
    }
}

impl Predictive for Normals {
    fn log_prob(&self, labels: &Ragged) -> Result<Vec<f64>, ShapeError> {
        labels.check_rows(&self.0)?;
        let terms = labels.values().iter().zip(self.0.values()).zip(&self.1);
        Ok(terms.map(|((y, mean), v)| -0.5 * ((y - mean).powi(2) / v + (TAU * v).ln())).collect())
    }

    fn sample(&self, key: Key) -> Ragged {
        let mut rng = key.rng();
        self.0.map_rows(|row| self.0.row(row)[0] + self.1[row].sqrt() * normal(&mut rng))
    }
}

/// ln N(r; 0, `NOISE`·I + 11ᵀ), by the determinant lemma and Sherman and Morrison's inverse.
fn evidence(residuals: &[f64]) -> f64 {
    let (count, sum) = (residuals.len() as f64, residuals.iter().sum::<f64>());
    let squares = residuals.iter().map(|r| r * r).sum::<f64>() - sum * sum / (NOISE + count);
    -0.5 * (squares / NOISE + count * (TAU * NOISE).ln() + (count / NOISE).ln_1p())
}

fn episodes(support: &[usize], query: &[usize]) -> Episodes {
    Episodes { support: rows(SHAPE, support, Key::new(0)), query: rows(SHAPE, query, Key::new(1)) }
}

#[test]
fn the_chain_gives_the_gaussian_joint_density() {
    let sizes = |period: usize, least| Vec::from_iter((0..70).map(|task| least + task % period));
    let all = episodes(&sizes(4, 0), &sizes(7, 1));
    let exact = |task| {
        let (seen, new) = (residuals(&all.support, task), residuals(&all.query, task));
        (evidence(&[&seen[..], &new].concat()) - evidence(&seen)) / new.len() as f64
    };
    let found = joint::log_likelihood(&Offset::default(), &all, Blocks::SINGLE, Key::new(2));
    assert_close(&found.unwrap().0, &Vec::from_iter((0..70).map(exact)), 1e-12, "the joint");
}

#[test]
fn a_block_sees_only_earlier_blocks_and_finished_tasks_leave() {
    let Episodes { support, query } = episodes(&[1, 0, 2], &[3, 0, 9]);
    for (blocks, starts, batches) in [
        (Blocks::of(4), [0, 0, 0, 0, 4, 4, 4, 4, 8], vec![2, 1, 1]),
        (Blocks::growing(1.0), [0, 1, 2, 2, 4, 4, 4, 4, 8], vec![2, 2, 2, 1, 1]),
        (Blocks::of(usize::MAX), [0; 9], vec![2]),
    ] {
        let learner = Offset::default();
        let terms = joint::log_prob(&learner, &support, &query, blocks, Key::new(2)).unwrap();
        let (context, new) = (residuals(&support, 2), residuals(&query, 2));
        let exact = |row: usize| {
            let seen = [&context[..], &new[..starts[row]]].concat();
            evidence(&[&seen[..], &new[row..=row]].concat()) - evidence(&seen)
        };
        assert_close(&terms[3..], &Vec::from_iter((0..9).map(exact)), 1e-12, "the terms");
        assert_eq!(learner.0.into_inner(), batches);
    }
}

#[test]
fn draws_have_the_joint_covariance() {
    const DRAWS: usize = 4000;
    // Every other task is short, so that it leaves before the rest.
    let Episodes { support, query } = episodes(&[0; 2 * DRAWS], &[1, 3].repeat(DRAWS));
    for (blocks, covariance) in [(Blocks::SINGLE, 1.0), (Blocks::of(3), 0.0)] {
        let labels =
            joint::sample(&Offset::default(), &support, query.inputs(), blocks, Key::new(2));
        let drawn = Labelled::new(query.inputs().clone(), labels.unwrap()).unwrap();
        let long: Vec<_> = (0..DRAWS).map(|draw| residuals(&drawn, 2 * draw + 1)).collect();
        let product =
            |[i, j]: [usize; 2]| moments(&Vec::from_iter(long.iter().map(|r| r[i] * r[j])))[0];
        let expected = [1.0 + NOISE, 1.0 + NOISE, covariance, covariance];
        assert_close(&[[0, 0], [2, 2], [0, 1], [1, 2]].map(product), &expected, 0.08, "moments");
    }
}

#[test]
fn bad_input_is_refused_by_its_place() {
    let all = episodes(&[1; 40], &[1, 3].repeat(20));
    let score = |all: &Episodes, blocks| {
        joint::log_likelihood(&Offset::default(), all, blocks, Key::new(2))
    };
    let with_label = |value: f64| {
        let (labels, at) = (all.query.labels(), all.query.labels().rows_of(35).start + 1);
        let labels = labels.map_rows(|row| if row == at { value } else { labels.row(row)[0] });
        let query = Labelled::new(all.query.inputs().clone(), labels).unwrap();
        score(&Episodes { query, ..all.clone() }, Blocks::SINGLE)
    };
    assert_refused(with_label(f64::NAN), "labels of task 35, row 1 hold NaN");
    assert_refused(with_label(1e7), "task 3 is not finite");
    assert_refused(with_label(1e7), "task 0 is task 32");
    assert_refused(score(&all, Blocks::of(0)), "`size` is 0");
    assert_refused(score(&all, Blocks::growing(f64::NAN)), "`growth` is NaN");
    assert_refused(score(&episodes(&[1, 1], &[2, 0]), Blocks::SINGLE), "task 1 has no queries");
    let one = rows(SHAPE, &[2], Key::new(0));
    let drawn =
        joint::sample(&Offset::default(), &all.support, one.inputs(), Blocks::SINGLE, Key::new(0));
    assert_refused(drawn, "expected 40 tasks, found 1");
}
