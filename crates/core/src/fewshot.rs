//! Few-shot tasks as ragged host arrays, and the traits of the learners that adapt to them.

use crate::Key;

/// Arrays whose shapes do not go together.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ShapeError {
    /// The values do not fill the rows.
    #[error("{values} values do not fill {rows} rows of width {width}")]
    Values {
        /// Values given.
        values: usize,
        /// Rows to fill.
        rows: usize,
        /// Values a row.
        width: usize,
    },
    /// Two arrays differ in their number of tasks, or in the rows of one task.
    #[error("the arrays differ in their number of tasks or of rows in a task")]
    Rows,
    /// An array has the wrong number of tasks.
    #[error("expected {expected} tasks, found {found}")]
    Tasks {
        /// The number needed.
        expected: usize,
        /// The number given.
        found: usize,
    },
    /// The rows have the wrong width.
    #[error("expected rows of width {expected}, found {found}")]
    Width {
        /// The width needed.
        expected: usize,
        /// The width given.
        found: usize,
    },
}

/// An array `[task, row, column]` in which each task has its own number of rows, possibly none.
#[derive(Debug, Clone, PartialEq)]
pub struct Ragged {
    width: usize,
    /// The first row of each task, then the total.
    starts: Vec<usize>,
    values: Vec<f64>,
}

impl Ragged {
    /// Splits row-major `values` into consecutive tasks of `lengths` rows.
    pub fn new(
        width: usize,
        lengths: impl IntoIterator<Item = usize>,
        values: Vec<f64>,
    ) -> Result<Self, ShapeError> {
        let mut starts = vec![0];
        let mut rows = 0_usize;
        for length in lengths {
            rows = rows.saturating_add(length);
            starts.push(rows);
        }
        if rows.checked_mul(width) != Some(values.len()) {
            return Err(ShapeError::Values { values: values.len(), rows, width });
        }
        Ok(Self { width, starts, values })
    }

    /// Values in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of tasks.
    pub fn tasks(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of rows in all tasks together.
    pub fn rows(&self) -> usize {
        self.starts[self.tasks()]
    }

    /// The rows of `task`, numbered through all tasks.
    pub fn rows_of(&self, task: usize) -> std::ops::Range<usize> {
        self.starts[task]..self.starts[task + 1]
    }

    /// One row, numbered through all tasks.
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..(row + 1) * self.width]
    }

    /// All values, row-major.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// An array of width one with the same tasks and rows, filled with `value(row)` in order.
    pub fn map_rows(&self, value: impl FnMut(usize) -> f64) -> Self {
        Self {
            width: 1,
            starts: self.starts.clone(),
            values: (0..self.rows()).map(value).collect(),
        }
    }

    /// An array of `width` with the same tasks and rows.
    pub fn with_values(&self, width: usize, values: Vec<f64>) -> Result<Self, ShapeError> {
        Self::new(width, self.lengths(), values)
    }

    /// The number of rows in each task.
    pub fn lengths(&self) -> impl Iterator<Item = usize> + '_ {
        self.starts.windows(2).map(|pair| pair[1] - pair[0])
    }

    /// A new array with one task for each list of rows, which are numbered through all tasks.
    pub fn gather<R: IntoIterator<Item = usize>>(
        &self,
        tasks: impl IntoIterator<Item = R>,
    ) -> Self {
        let (mut starts, mut values, mut count) = (vec![0], Vec::new(), 0);
        for rows in tasks {
            for row in rows {
                values.extend_from_slice(self.row(row));
                count += 1;
            }
            starts.push(count);
        }
        Self { width: self.width, starts, values }
    }

    /// Each task's rows, and then its rows in `other`.
    pub fn joined(&self, other: &Self) -> Result<Self, ShapeError> {
        other.check_width(self.width)?;
        other.check_tasks(self.tasks())?;
        let mut values = Vec::with_capacity(self.values.len() + other.values.len());
        for (task, array) in (0..self.tasks()).flat_map(|task| [(task, self), (task, other)]) {
            array.rows_of(task).for_each(|row| values.extend(array.row(row)));
        }
        Self::new(self.width, self.lengths().zip(other.lengths()).map(|(a, b)| a + b), values)
    }

    /// Checks that there are `expected` tasks.
    pub fn check_tasks(&self, expected: usize) -> Result<(), ShapeError> {
        let found = self.tasks();
        (found == expected).then_some(()).ok_or(ShapeError::Tasks { expected, found })
    }

    /// Checks that `other` has the same tasks and rows.
    pub fn check_rows(&self, other: &Self) -> Result<(), ShapeError> {
        (self.starts == other.starts).then_some(()).ok_or(ShapeError::Rows)
    }

    /// Checks that a row has `expected` values.
    pub fn check_width(&self, expected: usize) -> Result<(), ShapeError> {
        let found = self.width;
        (found == expected).then_some(()).ok_or(ShapeError::Width { expected, found })
    }
}

/// Inputs with one label row each: the training tasks, or the contexts of new ones.
#[derive(Debug, Clone, PartialEq)]
pub struct Labelled {
    inputs: Ragged,
    labels: Ragged,
}

impl Labelled {
    /// Pairs two arrays that have the same tasks and rows.
    pub fn new(inputs: Ragged, labels: Ragged) -> Result<Self, ShapeError> {
        inputs.check_rows(&labels)?;
        Ok(Self { inputs, labels })
    }

    /// `[task, row, input]`.
    pub fn inputs(&self) -> &Ragged {
        &self.inputs
    }

    /// `[task, row, label]`.
    pub fn labels(&self) -> &Ragged {
        &self.labels
    }

    /// [`Ragged::gather`] on inputs and labels alike.
    pub fn gather<R: IntoIterator<Item = usize>>(
        &self,
        tasks: impl IntoIterator<Item = R> + Clone,
    ) -> Self {
        Self { inputs: self.inputs.gather(tasks.clone()), labels: self.labels.gather(tasks) }
    }

    /// Each task's rows, and then its rows in `other`.
    pub fn joined(&self, other: &Self) -> Result<Self, ShapeError> {
        Self::new(self.inputs.joined(&other.inputs)?, self.labels.joined(&other.labels)?)
    }
}

/// A learned prior over tasks, which a few labelled rows turn into a predictor for a new task.
///
/// A context may be empty, which gives the prior. A prediction never depends on the other queries.
pub trait FewShot {
    /// What the learner keeps of a batch of contexts.
    type Adapted;
    /// Its distribution over the labels of a batch of queries.
    type Prediction: Predictive;
    /// Why it may refuse an input.
    type Error: std::error::Error + Send + Sync + 'static;

    /// Conditions on each task's context.
    fn adapt(&self, context: &Labelled, key: Key) -> Result<Self::Adapted, Self::Error>;

    /// Predicts `queries`, whose tasks are those of the context, in the same order.
    fn predict(
        &self,
        adapted: &Self::Adapted,
        queries: &Ragged,
        key: Key,
    ) -> Result<Self::Prediction, Self::Error>;
}

/// One marginal distribution per query, observation noise included.
pub trait Predictive {
    /// The log density of each query's label, in row order.
    fn log_prob(&self, labels: &Ragged) -> Result<Vec<f64>, ShapeError>;

    /// One independent draw from each marginal, `[task, row, label]`.
    fn sample(&self, key: Key) -> Ragged;

    /// The entropy of each marginal, in row order. By default it is [`sampled_entropy`].
    fn entropy(&self, key: Key) -> Vec<f64> {
        sampled_entropy(self, key)
    }
}

/// The entropy of each marginal, as minus the mean log density of 128 draws.
pub fn sampled_entropy<P: Predictive + ?Sized>(prediction: &P, key: Key) -> Vec<f64> {
    const DRAWS: usize = 128;
    let mut sums = Vec::new();
    for key in key.indices(0..DRAWS) {
        let terms = prediction.log_prob(&prediction.sample(key)).expect("draws are labels");
        sums.resize(terms.len(), 0.0);
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum -= term / DRAWS as f64);
    }
    sums
}

/// A prediction of class labels, which are the numbers 0, 1, … in one column.
pub trait Classification: Predictive {
    /// `[task, row, class]`.
    fn probabilities(&self) -> Ragged;
}

/// Summaries of a prediction of real labels, each `[task, row, label]`.
pub trait Regression: Predictive {
    /// The mean.
    fn mean(&self) -> Ragged;

    /// The standard deviation.
    fn sd(&self) -> Ragged;

    /// The value below which a label falls with `probability`; NaN unless that is inside (0, 1).
    fn quantile(&self, probability: f64) -> Ragged;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_may_be_empty_and_rows_may_have_no_width() {
        let array = Ragged::new(2, [1, 0, 2], vec![0., 1., 2., 3., 4., 5.]).unwrap();
        assert_eq!((array.tasks(), array.rows()), (3, 3));
        assert_eq!((array.rows_of(1), array.rows_of(2)), (1..1, 1..3));
        assert_eq!(array.row(2), [4., 5.]);

        let featureless = Ragged::new(0, [1, 0, 2], vec![]).unwrap();
        let labels = array.map_rows(|row| array.row(row)[1]);
        assert_eq!(labels.values(), [1., 3., 5.]);
        assert!(Labelled::new(featureless, labels).is_ok());
    }

    #[test]
    fn mismatched_shapes_are_refused() {
        let short = Ragged::new(2, [2], vec![0.; 3]);
        assert!(matches!(short, Err(ShapeError::Values { values: 3, .. })));
        let column = |lengths: [usize; 2]| Ragged::new(1, lengths, vec![0.; 3]).unwrap();
        assert_eq!(Labelled::new(column([1, 2]), column([2, 1])), Err(ShapeError::Rows));
    }
}
