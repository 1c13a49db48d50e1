//! The training tasks, which every surrogate that learns has in common.

use priorwise_core::{
    Key,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    fewshot::{Labelled, Ragged},
};
use rand::{RngExt, seq::index};

use super::family::{Family, REACH};

/// The points at which a task is known.
const ROWS: usize = 32;
/// The most of them in a context. The others are its queries.
const LONGEST_CONTEXT: usize = 20;
/// The share of points that lie near an earlier one of their task.
const CLUSTERED: f64 = 0.3;
/// The share that lie near the best point of another task.
const PROMISING: f64 = 0.4;

/// A fixed set of tasks. An episode splits one of them at random.
pub struct Archive(pub Labelled);

impl Archive {
    /// A quarter of the `tasks` are known at uniform points. The others' points crowd together in
    /// promising places, as those of a search do, but never depend on their own labels: a learner
    /// would then take a crowd for proof of a minimum, and never leave it.
    pub fn new(family: Family, tasks: usize, key: Key) -> anyhow::Result<Self> {
        let (early, width) = (tasks.div_ceil(4), family.dimensions());
        let first = family.at_random(early, ROWS, key.child("first"))?;
        let (mut rng, labels) = (key.child("design").rng(), first.labels().values());
        let mut points: Vec<f64> = Vec::new();
        for row in 0..(tasks - early) * ROWS {
            let kind = rng.random::<f64>();
            let centre = if kind < CLUSTERED && row % ROWS > 0 {
                points[(row - rng.random_range(1..=row % ROWS)) * width..][..width].to_vec()
            } else if kind < CLUSTERED + PROMISING {
                let rows = first.labels().rows_of(rng.random_range(0..early));
                let best = rows.min_by(|&a, &b| labels[a].total_cmp(&labels[b]));
                first.inputs().row(best.expect("a task has rows")).to_vec()
            } else {
                (0..width).map(|_| rng.random_range(-REACH..=REACH)).collect()
            };
            let radius = REACH * 10_f64.powf(rng.random_range(-2.0..-0.5));
            let moved = |x: &f64| (x + rng.random_range(-radius..radius)).clamp(-REACH, REACH);
            points.extend(centre.iter().map(moved));
        }
        let points = Ragged::new(width, vec![ROWS; tasks - early], points)?;
        let later = family.evaluate(points, key.child("later"))?;
        let [inputs, labels] = [Labelled::inputs, Labelled::labels].map(|part| {
            let values = [part(&first).values(), part(&later).values()].concat();
            Ragged::new(part(&first).width(), vec![ROWS; tasks], values)
        });
        Ok(Self(Labelled::new(inputs?, labels?)?))
    }
}

impl TaskSource for Archive {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: self.0.inputs().width(), target: Target::Real(1) }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        let mut rng = key.rng();
        // One size for the batch spares the padding.
        let shown = rng.random_range(1..=LONGEST_CONTEXT);
        let shuffled = |_| {
            let first = ROWS * rng.random_range(0..self.0.inputs().tasks());
            index::sample(&mut rng, ROWS, ROWS).into_iter().map(|row| first + row).collect()
        };
        let rows: Vec<Vec<usize>> = (0..tasks).map(shuffled).collect();
        let [support, query] = [0..shown, shown..ROWS]
            .map(|part| self.0.gather(rows.iter().map(|rows| rows[part.clone()].iter().copied())));
        Episodes { support, query }
    }
}
