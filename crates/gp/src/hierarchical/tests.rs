//! The fast algebra against finite differences and against one dense Gaussian over all rows.

use priorwise_core::fewshot::{FewShot, Labelled, Ragged};
use priorwise_core::{Key, Rng};
use rand::RngExt;

use super::fit::Objective;
use super::hyper::Hyper;
use crate::features::{Design, Encoder, Feature};
use crate::statistics::HALF_LOG_TAU;

/// Enough rows for two blocks and for more distinct points than inducing points.
const LENGTHS: [usize; 9] = [1, 2, 33, 7, 40, 30, 25, 3, 9];

fn random_tasks(lengths: &[usize], rng: &mut Rng) -> Labelled {
    let (mut inputs, mut labels) = (vec![], vec![]);
    for _ in 0..lengths.iter().sum() {
        let x: f64 = rng.random_range(-2.0..2.0);
        let gappy = if rng.random_bool(0.2) { f64::NAN } else { rng.random() };
        inputs.extend([x, f64::from(rng.random_range(0..3)), gappy]);
        labels.push((x.sin() + rng.random::<f64>()).exp());
    }
    let ragged = |width, values| Ragged::new(width, lengths.iter().copied(), values).unwrap();
    Labelled::new(ragged(3, inputs), ragged(1, labels)).unwrap()
}

/// Tasks, their rows, their objective, and hyperparameters with no special values.
fn problem() -> (Labelled, Vec<Vec<usize>>, Objective, Hyper) {
    let mut rng = Key::new(1).rng();
    let data = random_tasks(&LENGTHS, &mut rng);
    let tasks: Vec<Vec<usize>> =
        (0..LENGTHS.len()).map(|task| data.labels().rows_of(task).collect()).collect();
    let encoder =
        Encoder::fit(data.inputs(), &[Feature::Number, Feature::Category, Feature::Number]);
    let objective = Objective::new(&data, encoder, &tasks, Key::new(2));
    assert_eq!(objective.blocks.len(), 2);
    let mut hyper = objective.prior.mean.clone();
    hyper.values_mut().for_each(|value| *value += rng.random_range(-0.7..0.7));
    hyper.shape.log_width = -0.5;
    (data, tasks, objective, hyper)
}

/// `(ln det K, K⁻¹ b)` by Gauss–Jordan elimination.
fn solve(matrix: &[Vec<f64>], right: &[f64]) -> (f64, Vec<f64>) {
    let mut rows: Vec<Vec<f64>> =
        matrix.iter().zip(right).map(|(row, &b)| [row, &[b][..]].concat()).collect();
    let mut log_determinant = 0.0;
    for i in 0..rows.len() {
        log_determinant += rows[i][i].ln();
        let pivot: Vec<f64> = rows[i].iter().map(|x| x / rows[i][i]).collect();
        for row in &mut rows {
            let factor = row[i];
            row.iter_mut().zip(&pivot).for_each(|(x, p)| *x -= factor * p);
        }
        rows[i] = pivot;
    }
    (log_determinant, rows.iter().map(|row| row[right.len()]).collect())
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The covariance of all rows of `design`, written out entry by entry from the model's definition.
fn dense_covariance(
    objective: &Objective,
    hyper: &Hyper,
    design: &Design,
    task: &[usize],
) -> Vec<Vec<f64>> {
    let rows = |matrix: &faer::Mat<f64>| -> Vec<Vec<f64>> {
        matrix.row_iter().map(|row| row.iter().copied().collect()).collect()
    };
    let (linear, points, inducing) =
        (rows(&design.linear), rows(&design.points), rows(&objective.inducing));
    let matern = |log_rates: &[f64], a: &[f64], b: &[f64]| {
        let gaps = [a[0] - b[0], a[1] - b[1], f64::from(a[2] != b[2])];
        let squared: f64 =
            gaps.iter().zip(log_rates).map(|(gap, rate)| (gap * rate.exp()).powi(2)).sum();
        (1.0 + (3.0 * squared).sqrt()) * (-(3.0 * squared).sqrt()).exp()
    };
    let section = |x: &Vec<f64>| -> Vec<f64> {
        inducing.iter().map(|u| matern(&hyper.shared_kernel.log_rates, u, x)).collect()
    };
    let mut correlation: Vec<_> = inducing.iter().map(section).collect();
    (0..inducing.len()).for_each(|i| correlation[i][i] += 1e-5);
    let sections: Vec<_> = points.iter().map(section).collect();
    let solved: Vec<_> = sections.iter().map(|section| solve(&correlation, section).1).collect();
    let loadings = hyper.loadings.iter().zip(&hyper.task_log_sds);
    let loadings: Vec<f64> = loadings.map(|(loading, log_sd)| loading * log_sd.exp()).collect();
    let entry = |i: usize, j: usize| {
        let lines = |log_sds: &[f64]| -> f64 {
            let columns = objective.encoder.groups.iter().enumerate();
            columns
                .map(|(c, &group)| (2.0 * log_sds[group]).exp() * linear[i][c] * linear[j][c])
                .sum()
        };
        let shared = lines(&hyper.shared_log_sds)
            + hyper.shared_kernel.variance() * dot(&sections[i], &solved[j]);
        let own = lines(&hyper.task_log_sds)
            + dot(&loadings, &linear[i]) * dot(&loadings, &linear[j])
            + hyper.task_kernel.variance()
                * matern(&hyper.task_kernel.log_rates, &points[i], &points[j]);
        shared + f64::from(task[i] == task[j]) * own + f64::from(i == j) * hyper.noise_variance()
    };
    (0..task.len()).map(|i| (0..task.len()).map(|j| entry(i, j)).collect()).collect()
}

/// The dense covariance and the latent labels of the whole problem.
fn dense(data: &Labelled, objective: &Objective, hyper: &Hyper) -> (Vec<Vec<f64>>, Vec<f64>) {
    let task: Vec<usize> =
        LENGTHS.iter().enumerate().flat_map(|(task, &rows)| vec![task; rows]).collect();
    let design = objective.encoder.encode(data.inputs(), &(0..task.len()).collect::<Vec<_>>());
    let warp = objective.warp(hyper);
    let latent = data.labels().values().iter().map(|&y| warp.forward(y)).collect();
    (dense_covariance(objective, hyper, &design, &task), latent)
}

#[test]
fn the_loss_is_that_of_the_dense_gaussian() {
    let (data, _, objective, hyper) = problem();
    let (covariance, latent) = dense(&data, &objective, &hyper);
    let (log_determinant, solved) = solve(&covariance, &latent);
    let warp = objective.warp(&hyper);
    let constants: f64 =
        data.labels().values().iter().map(|&y| HALF_LOG_TAU - warp.log_slope(y)).sum();
    let penalty = objective.prior.penalty(&hyper).0;
    let expected = 0.5 * (dot(&latent, &solved) + log_determinant) + constants + penalty;
    let (found, _) = objective.evaluate(&hyper.to_vec()).unwrap();
    assert!((found - expected).abs() < 1e-7, "{found} against {expected}");
}

#[test]
fn the_gradient_matches_finite_differences() {
    let (_, _, objective, hyper) = problem();
    let (_, gradient) = objective.evaluate(&hyper.to_vec()).unwrap();
    for (index, found) in gradient.iter().enumerate() {
        let moved = |step: f64| {
            let mut values = hyper.to_vec();
            values[index] += step;
            objective.evaluate(&values).unwrap().0
        };
        let expected = (moved(1e-4) - moved(-1e-4)) / 2e-4;
        assert!(
            (found - expected).abs() < 1e-5 * (1.0 + expected.abs()),
            "{index}: {found} against {expected}"
        );
    }
}

#[test]
fn adapting_equals_conditioning_the_dense_gaussian() {
    for context_rows in [0, 1, 8] {
        // The last task is new: its first rows are the context, and the next is the query.
        let (data, tasks, objective, hyper) = problem();
        let (covariance, latent) = dense(&data, &objective, &hyper);
        let (new, training) = tasks.split_last().unwrap();
        let query = new[context_rows];
        let known: Vec<_> = covariance[..query].iter().map(|row| row[..query].to_vec()).collect();
        let (_, gains) = solve(&known, &covariance[query][..query]);
        let variance = covariance[query][query] - dot(&gains, &covariance[query]);

        let pick = |array: &Ragged, rows: &[usize]| {
            let values = rows.iter().flat_map(|&row| array.row(row)).copied().collect();
            Ragged::new(array.width(), [rows.len()], values).unwrap()
        };
        let rows = &new[..context_rows];
        let context = Labelled::new(pick(data.inputs(), rows), pick(data.labels(), rows)).unwrap();
        let mut gp = objective.finish(hyper, &data, training).unwrap();
        (gp.caution.function, gp.caution.noise) = (1.0, 1.0);
        let adapted = gp.adapt(&context, Key::new(0)).unwrap();
        let found = gp.predict(&adapted, &pick(data.inputs(), &[query]), Key::new(0)).unwrap();
        assert!((found.latent_mean.values()[0] - dot(&gains, &latent)).abs() < 1e-8);
        assert!((found.latent_sd[0] - variance.sqrt()).abs() < 1e-8);
    }
}
