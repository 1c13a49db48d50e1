//! Ragged host arrays as padded tensors.

use burn::tensor::{Tensor, TensorData};
use priorwise_core::{
    episodes::{Target, TaskShape},
    fewshot::{Labelled, Ragged},
};
use priorwise_models::{host, log_sum_exp};
use priorwise_ops::Examples;

use crate::Error;

/// Labelled rows of a batch of tasks. Each task's rows come first, and then zeros up to a common
/// length, which is at least one.
#[derive(Clone, Debug)]
pub struct Points {
    /// `[tasks, rows, inputs]`.
    pub inputs: Tensor<3>,
    /// `[tasks, rows, outputs]`. Classes are one-hot.
    pub labels: Tensor<3>,
    /// The rows of each task that are not padding.
    pub counts: Vec<usize>,
}

/// Unlabelled rows of a batch of tasks, padded like [`Points`].
#[derive(Clone, Debug)]
pub struct Queries {
    /// `[tasks, rows, inputs]`.
    pub inputs: Tensor<3>,
    /// The rows of each task that are not padding.
    pub counts: Vec<usize>,
}

impl Queries {
    /// Checks and pads `inputs`, of `width` columns, in the type and on the device of `like`.
    pub fn new(inputs: &Ragged, width: usize, like: &Tensor<1>) -> Result<Self, Error> {
        check("inputs", inputs, width)?;
        check_padding(inputs)?;
        let padded = pad(inputs, width, like, <[f64]>::copy_from_slice);
        Ok(Self { inputs: padded, counts: inputs.lengths().collect() })
    }
}

impl Points {
    /// Checks and pads `rows`, in the type and on the device of `like`.
    pub fn new(rows: &Labelled, shape: TaskShape, like: &Tensor<1>) -> Result<Self, Error> {
        let Queries { inputs, counts } = Queries::new(rows.inputs(), shape.inputs, like)?;
        check("labels", rows.labels(), shape.target.columns())?;
        let labels = match shape.target {
            Target::Real(columns) => pad(rows.labels(), columns, like, <[f64]>::copy_from_slice),
            Target::Class(classes) => {
                check_classes(rows.labels(), classes)?;
                pad(rows.labels(), classes, like, |hot, label| hot[label[0] as usize] = 1.0)
            }
        };
        Ok(Self { inputs, labels, counts })
    }

    /// The number of tasks.
    pub fn tasks(&self) -> usize {
        self.counts.len()
    }

    /// The common length, padding included.
    pub fn rows(&self) -> usize {
        self.inputs.dims()[1]
    }

    /// `[tasks, rows, 1]`: `share(count)` on each row of a task with `count` rows, 0 on padding.
    pub fn shares(&self, share: impl Fn(usize) -> f64) -> Tensor<3> {
        let rows = self.rows();
        let mut values = vec![0.0; self.tasks() * rows];
        for (task, &count) in values.chunks_exact_mut(rows).zip(&self.counts) {
            task[..count].fill(share(count));
        }
        host::tensor(values, [self.tasks(), rows, 1], &self.inputs)
    }

    /// `[tasks, rows, 1]`: 1 on each row, 0 on padding.
    pub fn mask(&self) -> Tensor<3> {
        self.shares(|_| 1.0)
    }

    /// Each task's mean of `values`, `[tasks, rows, width]`, as `[tasks, 1, width]`: 0 without rows.
    pub fn mean(&self, values: Tensor<3>) -> Tensor<3> {
        (values * self.shares(|count| 1.0 / count as f64)).sum_dim(1)
    }

    /// [`Points::mean`] with three further rows of zeros, so that it fades in as rows arrive, and
    /// the share of it that is real, `[tasks, 1, 1]`.
    pub(crate) fn fading_mean(&self, values: Tensor<3>) -> (Tensor<3>, Tensor<3>) {
        let shares = self.shares(|count| 1.0 / (count as f64 + 3.0)).transpose();
        (shares.clone().matmul(values), shares.sum_dim(2))
    }

    /// −ln of the functions' mean likelihood of each row alone, averaged over rows and tasks, `[1]`,
    /// from their log-likelihoods `[tasks, functions, rows]`.
    pub fn marginal_nll(&self, log_likelihoods: Tensor<3>) -> Tensor<1> {
        let log_count = (log_likelihoods.dims()[1] as f64).ln();
        self.mean(log_sum_exp(log_likelihoods, 1).transpose() - log_count).mean().neg()
    }

    /// The rows, for a loss that is their sum.
    pub fn summed(&self) -> Examples {
        self.examples(self.mask())
    }

    /// The rows, for a loss that is their mean.
    pub fn averaged(&self) -> Examples {
        self.examples(self.shares(|count| 1.0 / count as f64))
    }

    fn examples(&self, shares: Tensor<3>) -> Examples {
        Examples { inputs: self.inputs.clone(), labels: self.labels.clone(), shares }
    }

    /// The same labels with other inputs, such as their features.
    #[must_use]
    pub fn with_inputs(&self, inputs: Tensor<3>) -> Self {
        Self { inputs, ..self.clone() }
    }

    /// Each task `times` in a row, once for each particle or sample.
    #[must_use]
    pub fn repeated(&self, times: usize) -> Self {
        Self {
            inputs: host::repeat_each(self.inputs.clone(), times),
            labels: host::repeat_each(self.labels.clone(), times),
            counts: self.counts.iter().flat_map(|&count| vec![count; times]).collect(),
        }
    }
}

/// The given rows of `table`, of which there must be some.
pub(crate) fn select_rows(table: Tensor<2>, rows: impl Iterator<Item = usize>) -> Tensor<2> {
    let rows: Vec<_> = rows.map(|row| row as i32).collect();
    let shape = [rows.len()];
    let rows = Tensor::from_data(TensorData::new(rows, shape), &table.device());
    table.select(0, rows)
}

/// Refuses a task that has rows, but none of some class.
pub(crate) fn check_every_class(labels: &Ragged, classes: usize) -> Result<(), Error> {
    for task in (0..labels.tasks()).filter(|&task| !labels.rows_of(task).is_empty()) {
        let mut seen = vec![false; classes];
        labels.rows_of(task).for_each(|row| seen[labels.row(row)[0] as usize] = true);
        if let Some(class) = seen.iter().position(|seen| !seen) {
            return Err(Error::AbsentClass { task, class });
        }
    }
    Ok(())
}

/// The task, the row within it and the value of the first entry that is `wrong`.
fn find(array: &Ragged, wrong: impl Fn(f64) -> bool) -> Option<(usize, usize, f64)> {
    // Without an early exit, the usual case vectorises.
    if !array.values().iter().fold(false, |any, &value| any | wrong(value)) {
        return None;
    }
    let at = array.values().iter().position(|&value| wrong(value))?;
    let row = at / array.width();
    let task = (0..array.tasks()).find(|&task| array.rows_of(task).contains(&row))?;
    Some((task, row - array.rows_of(task).start, array.values()[at]))
}

pub(crate) fn check(array: &'static str, values: &Ragged, width: usize) -> Result<(), Error> {
    values.check_width(width).map_err(|cause| Error::Array { array, cause })?;
    let first = find(values, |value| !(value as f32).is_finite());
    first.map_or(Ok(()), |(task, row, value)| Err(Error::NotFinite { array, task, row, value }))
}

/// Refuses a batch whose padding would be both large and many times its rows.
fn check_padding(array: &Ragged) -> Result<(), Error> {
    let (tasks, rows, longest) = (array.tasks(), array.rows(), array.lengths().fold(1, usize::max));
    let bearable = tasks.saturating_mul(longest) <= (16 * rows.max(tasks)).max(1 << 20);
    bearable.then_some(()).ok_or(Error::Uneven { tasks, rows, longest })
}

pub(crate) fn check_classes(labels: &Ragged, classes: usize) -> Result<(), Error> {
    let first =
        find(labels, |label| label.fract() != 0.0 || !(0.0..classes as f64).contains(&label));
    first
        .map_or(Ok(()), |(task, row, label)| Err(Error::UnknownClass { task, row, label, classes }))
}

fn pad(
    array: &Ragged,
    width: usize,
    like: &Tensor<1>,
    encode: impl Fn(&mut [f64], &[f64]),
) -> Tensor<3> {
    let rows = array.lengths().fold(1, usize::max);
    let mut values = vec![0.0; array.tasks() * rows * width];
    for (task, padded) in values.chunks_exact_mut(rows * width).enumerate() {
        for (row, encoded) in array.rows_of(task).zip(padded.chunks_exact_mut(width)) {
            encode(encoded, array.row(row));
        }
    }
    host::tensor(values, [array.tasks(), rows, width], like)
}
