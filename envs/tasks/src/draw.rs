//! What the families share: draws from ranges, checks on ranges, and rows gathered into episodes.

use std::ops::RangeInclusive;

use priorwise_core::{
    Key, Rng, SettingError,
    episodes::Episodes,
    fewshot::{Labelled, Ragged},
    settings::within,
};
use rand::RngExt;
use rand_distr::StandardNormal;

/// The most support or query rows that a task may have.
pub const MAX_ROWS: usize = 1_000_000;
/// The largest magnitude of a real setting.
pub(crate) const MAX_VALUE: f64 = 1e6;

/// The point a `fraction` of the way through `range`.
pub(crate) fn along(range: &RangeInclusive<f64>, fraction: f64) -> f64 {
    range.start() + (range.end() - range.start()) * fraction
}

/// A uniform draw. It has 24 random bits, as many as a network's input keeps.
pub(crate) fn uniform(range: &RangeInclusive<f64>, rng: &mut Rng) -> f64 {
    along(range, rng.random::<f32>().into())
}

/// A uniform count. An empty range gives its start.
pub(crate) fn count(range: &RangeInclusive<usize>, rng: &mut Rng) -> usize {
    if range.start() < range.end() { rng.random_range(range.clone()) } else { *range.start() }
}

pub(crate) fn check_range(
    name: &'static str,
    range: &RangeInclusive<f64>,
) -> Result<(), SettingError> {
    within(name, *range.start(), -MAX_VALUE..=MAX_VALUE)?;
    within(name, *range.end(), *range.start()..=MAX_VALUE)
}

pub(crate) fn check_rows(
    support: &RangeInclusive<usize>,
    queries: usize,
) -> Result<(), SettingError> {
    within("support", *support.start(), 0..=MAX_ROWS)?;
    within("support", *support.end(), *support.start()..=MAX_ROWS)?;
    within("queries", queries, 1..=MAX_ROWS)
}

/// The support rows or the query rows of a batch, as they are drawn.
#[derive(Default)]
pub(crate) struct Rows {
    pub(crate) inputs: Vec<f64>,
    pub(crate) labels: Vec<f64>,
    /// The rows of each task so far.
    pub(crate) lengths: Vec<usize>,
}

impl Rows {
    /// Adds a task of `rows` points of `curve`, at uniform `inputs` and with normal noise of `sd`.
    pub(crate) fn add_curve(
        &mut self,
        curve: impl Fn(f64) -> f64,
        rows: usize,
        inputs: &RangeInclusive<f64>,
        sd: f64,
        rng: &mut Rng,
    ) {
        let first = self.inputs.len();
        self.lengths.push(rows);
        self.inputs.extend((0..rows).map(|_| uniform(inputs, rng)));
        self.labels.extend(self.inputs[first..].iter().map(|&x| curve(x)));
        if sd != 0.0 {
            for label in &mut self.labels[first..] {
                *label += sd * rng.sample::<f64, _>(StandardNormal);
            }
        }
    }

    pub(crate) fn labelled(self, [inputs, labels]: [usize; 2]) -> Labelled {
        let inputs = Ragged::new(inputs, self.lengths, self.inputs).expect("rows are whole");
        let labels = inputs.with_values(labels, self.labels).expect("each row has a label");
        Labelled::new(inputs, labels).expect("each row has a label")
    }
}

/// Calls `add(support, query, rng)` once a task. `widths` are those of an input and a label.
pub(crate) fn episodes<Task>(
    widths: [usize; 2],
    tasks: usize,
    key: Key,
    add: impl Fn(&mut Rows, &mut Rows, &mut Rng) -> Task,
) -> (Episodes, Vec<Task>) {
    let (mut rng, mut support, mut query) = (key.rng(), Rows::default(), Rows::default());
    let truths = (0..tasks).map(|_| add(&mut support, &mut query, &mut rng)).collect();
    (Episodes { support: support.labelled(widths), query: query.labelled(widths) }, truths)
}
