//! Which training rows the fit looks at, so that its cost is bounded on a table of any size.

use faer::Mat;
use priorwise_core::Key;
use priorwise_core::fewshot::{Labelled, Ragged};
use rand::seq::{SliceRandom, index};
use rand_distr::{Distribution, weighted::WeightedIndex};

use super::evidence::Block;
use crate::features::Encoder;
use crate::kernel::Matern32;

/// A block is closed once it has this many rows.
const BLOCK_ROWS: usize = 128;

/// Random rows of random tasks: at most `per_task` of each, until there are `total`.
pub fn choose_rows(data: &Labelled, per_task: usize, total: usize, key: Key) -> Vec<Vec<usize>> {
    let mut rng = key.rng();
    let mut tasks: Vec<_> =
        (0..data.labels().tasks()).map(|task| data.labels().rows_of(task)).collect();
    tasks.retain(|rows| !rows.is_empty());
    tasks.shuffle(&mut rng);
    let (mut chosen, mut count) = (vec![], 0);
    for rows in tasks {
        if count >= total {
            break;
        }
        let picks = index::sample(&mut rng, rows.len(), per_task.min(rows.len()));
        count += picks.len();
        chosen.push(picks.into_iter().map(|pick| rows.start + pick).collect());
    }
    chosen
}

/// If all `chosen` rows have the same label, a row with another and up to `most` rows of its task.
/// A search that missed every rare event would otherwise learn that labels never vary.
pub fn missed_exception(labels: &Ragged, chosen: &[Vec<usize>], most: usize) -> Option<Vec<usize>> {
    let mut seen = chosen.iter().flatten().map(|&row| labels.values()[row]);
    let usual = seen.next().filter(|&first| seen.all(|y| y == first))?;
    let row = labels.values().iter().position(|&y| y != usual)?;
    let task = (0..labels.tasks()).map(|task| labels.rows_of(task)).find(|t| t.contains(&row))?;
    Some(task.filter(|&other| other != row).take(most).chain([row]).collect())
}

/// Splits the chosen rows, one list a task, into runs of tasks that each make a block.
pub fn runs(tasks: &[Vec<usize>]) -> Vec<&[Vec<usize>]> {
    let mut rows = 0;
    let closes = |task: &Vec<usize>| {
        rows = if rows + task.len() >= BLOCK_ROWS { 0 } else { rows + task.len() };
        rows == 0
    };
    tasks.split_inclusive(closes).collect()
}

/// Encodes one run of tasks.
pub fn block(data: &Labelled, encoder: &Encoder, run: &[Vec<usize>]) -> Block {
    Block {
        tasks: run.iter().map(|rows| encoder.encode(data.inputs(), rows)).collect(),
        labels: run.iter().flatten().map(|&row| data.labels().values()[row]).collect(),
    }
}

/// Up to `most` distinct rows of `points`, each drawn in proportion to its squared distance from
/// those before it (k-means++ seeding).
pub fn inducing_points(points: &Mat<f64>, metric: &Matern32, most: usize, key: Key) -> Mat<f64> {
    let mut rng = key.rng();
    let mut distances = vec![1e12; points.nrows()];
    let mut chosen = vec![];
    // The draw fails when every point has been taken.
    while chosen.len() < most
        && let Ok(weights) = WeightedIndex::new(&distances)
    {
        let pick = weights.sample(&mut rng);
        for (row, nearest) in distances.iter_mut().enumerate() {
            let gaps = (0..points.ncols())
                .map(|d| metric.squared_gap(d, points[(row, d)], points[(pick, d)]));
            *nearest = gaps.sum::<f64>().min(*nearest);
        }
        chosen.push(pick);
    }
    Mat::from_fn(chosen.len(), points.ncols(), |i, d| points[(chosen[i], d)])
}
