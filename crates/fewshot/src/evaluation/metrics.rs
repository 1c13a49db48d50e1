//! Scores of one prediction. Each is a mean over a task's queries, for each task.

use priorwise_core::{
    SettingError, Summary,
    fewshot::{Classification, Predictive, Ragged, Regression, ShapeError},
    settings::within,
};

use crate::{Error, points::check_classes, prediction::log_add};

/// One figure for each task. Tasks are independent, while the queries of one task are not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PerTask(pub Vec<f64>);

impl PerTask {
    /// Each task's mean of `value(row)`, over the rows that it has in `layout`.
    pub fn of_rows(layout: &Ragged, value: impl Fn(usize) -> f64) -> Result<Self, Error> {
        let mean = |task| match layout.rows_of(task) {
            rows if rows.is_empty() => Err(Error::NoQueries { task }),
            rows => Ok(rows.clone().map(&value).sum::<f64>() / rows.len() as f64),
        };
        (0..layout.tasks()).map(mean).collect::<Result<_, _>>().map(Self)
    }

    /// The mean over tasks, with its 95% interval.
    pub fn summary(&self) -> Summary {
        Summary::of(&self.0)
    }

    /// The mean over tasks.
    pub fn mean(&self) -> f64 {
        self.summary().mean
    }

    /// The paired differences from `other`, on the same tasks. What makes a task hard for both
    /// cancels, so their interval is the one that tells two methods apart.
    pub fn minus(&self, other: &Self) -> Result<Self, Error> {
        self.check_tasks(other)?;
        Ok(Self(self.0.iter().zip(&other.0).map(|(ours, theirs)| ours - theirs).collect()))
    }

    /// From each task's mean square over its `counts` rows, figures whose mean is the root of the
    /// mean square over all rows: the RMSE. Each adds its task's influence on that root (the delta
    /// method), so their intervals and their paired differences are those of the RMSE.
    pub fn pooled_root(&self, counts: &[usize]) -> Result<Self, Error> {
        let rows = Self(counts.iter().map(|&count| count as f64).collect());
        self.check_tasks(&rows)?;
        let (usual, pairs) = (rows.mean(), || self.0.iter().zip(&rows.0));
        let pooled =
            pairs().map(|(square, rows)| square * rows).sum::<f64>() / rows.0.iter().sum::<f64>();
        let (root, slope) = (pooled.sqrt(), 0.5 / pooled.sqrt().max(f64::MIN_POSITIVE));
        Ok(Self(
            pairs().map(|(square, rows)| root + (square - pooled) * rows / usual * slope).collect(),
        ))
    }

    /// Appends the figures of further tasks.
    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    fn check_tasks(&self, other: &Self) -> Result<(), ShapeError> {
        let (expected, found) = (self.0.len(), other.0.len());
        (expected == found).then_some(()).ok_or(ShapeError::Tasks { expected, found })
    }
}

fn refuse_labels(cause: ShapeError) -> Error {
    Error::Array { array: "labels", cause }
}

pub(super) fn check_labels(labels: &Ragged, layout: &Ragged, width: usize) -> Result<(), Error> {
    labels.check_rows(layout).and_then(|()| labels.check_width(width)).map_err(refuse_labels)
}

pub(super) fn check_class_labels(labels: &Ragged, probabilities: &Ragged) -> Result<(), Error> {
    within("classes", probabilities.width(), 1..=usize::MAX)?;
    check_labels(labels, probabilities, 1)?;
    check_classes(labels, probabilities.width())
}

/// The mean over a row's columns of `term(index)`, where `index` counts through all values.
fn of_values(labels: &Ragged, term: impl Fn(usize) -> f64) -> Result<PerTask, Error> {
    let width = labels.width();
    let mean = |row: usize| (row * width..(row + 1) * width).map(&term).sum::<f64>() / width as f64;
    PerTask::of_rows(labels, mean)
}

/// The negative log-likelihood of a query's label, in nats.
pub fn nll(prediction: &impl Predictive, labels: &Ragged) -> Result<PerTask, Error> {
    let log_probs = prediction.log_prob(labels).map_err(refuse_labels)?;
    PerTask::of_rows(labels, |row| -log_probs[row])
}

/// [`nll`] under one classifier's `probabilities`, `[task, row, class]`.
pub fn cross_entropy(probabilities: &Ragged, labels: &Ragged) -> Result<PerTask, Error> {
    check_class_labels(labels, probabilities)?;
    PerTask::of_rows(labels, |row| -probabilities.row(row)[labels.row(row)[0] as usize].ln())
}

/// The negative log-likelihood of all a task's labels together, for each query, under an even
/// mixture of classifiers. Unlike [`nll`], it rewards classifiers that are right as a whole.
pub fn joint_cross_entropy(classifiers: &[Ragged], labels: &Ragged) -> Result<PerTask, Error> {
    within("classifiers", classifiers.len(), 1..=usize::MAX)?;
    let mut log_sums = vec![f64::NEG_INFINITY; labels.tasks()];
    for classifier in classifiers {
        let means = cross_entropy(classifier, labels)?.0.into_iter().zip(labels.lengths());
        for (log_sum, (mean, rows)) in log_sums.iter_mut().zip(means) {
            *log_sum = log_add(*log_sum, -mean * rows as f64);
        }
    }
    let log_count = (classifiers.len() as f64).ln();
    let per_query = |(log_sum, rows): (f64, usize)| (log_count - log_sum) / rows as f64;
    Ok(PerTask(log_sums.into_iter().zip(labels.lengths()).map(per_query).collect()))
}

/// The squared error of the predictive mean, for each column of a label.
pub fn mse(prediction: &impl Regression, labels: &Ragged) -> Result<PerTask, Error> {
    squared_error(&prediction.mean(), labels)
}

/// [`mse`] of one function's `values`.
pub fn squared_error(values: &Ragged, labels: &Ragged) -> Result<PerTask, Error> {
    check_labels(labels, values, values.width())?;
    of_values(labels, |at| (values.values()[at] - labels.values()[at]).powi(2))
}

/// The share of labels inside the central interval that should hold a share `level` of them.
pub fn coverage(
    prediction: &impl Regression,
    labels: &Ragged,
    level: f64,
) -> Result<PerTask, Error> {
    if !(level > 0.0 && level < 1.0) {
        return Err(SettingError::new("level", level, "between 0 and 1").into());
    }
    let [low, high] = [-level, level].map(|side| prediction.quantile((1.0 + side) / 2.0));
    check_labels(labels, &low, low.width())?;
    let inside = |at: usize| (low.values()[at]..=high.values()[at]).contains(&labels.values()[at]);
    of_values(labels, |at| inside(at).into())
}

/// For each row, the highest probability and whether its class, the first of equals, is the label.
pub(super) fn guesses(probabilities: &Ragged, labels: &Ragged) -> Result<Vec<(f64, bool)>, Error> {
    check_class_labels(labels, probabilities)?;
    let guess = |row| {
        let classes = probabilities.row(row);
        let best = first_least(classes.iter().map(|probability| -probability));
        (classes[best], best as f64 == labels.row(row)[0])
    };
    Ok((0..labels.rows()).map(guess).collect())
}

/// The share of queries whose most probable class is their label.
pub fn accuracy(prediction: &impl Classification, labels: &Ragged) -> Result<PerTask, Error> {
    let guesses = guesses(&prediction.probabilities(), labels)?;
    PerTask::of_rows(labels, |row| guesses[row].1.into())
}

/// How many modes are the best match of at least one sampled function (Finn, Xu and Levine 2018).
///
/// `errors[function][mode]` says how badly the function matches the mode, such as its
/// [`cross_entropy`] on that mode's queries. A function counts for one mode, the first of equals,
/// and only if its error there is at most `tolerance`. The paper's tolerance is infinite.
pub fn mode_coverage(errors: &[Vec<PerTask>], tolerance: f64) -> Result<PerTask, Error> {
    within("functions", errors.len(), 1..=usize::MAX)?;
    within("tolerance", tolerance, f64::NEG_INFINITY..=f64::INFINITY)?;
    let modes = errors[0].len();
    for function in errors {
        within("modes", function.len(), modes.max(1)..=modes.max(1))?;
        function.iter().try_for_each(|mode| errors[0][0].check_tasks(mode))?;
    }
    let covered = |task: usize| {
        let mut seen = vec![0.0; modes];
        for function in errors {
            let best = first_least(function.iter().map(|mode| mode.0[task]));
            if function[best].0[task] <= tolerance {
                seen[best] = 1.0;
            }
        }
        seen.iter().sum()
    };
    Ok(PerTask((0..errors[0][0].0.len()).map(covered).collect()))
}

/// The position of the least value, the first of equals. NaN is never the least.
pub(crate) fn first_least(values: impl Iterator<Item = f64>) -> usize {
    let lesser = |best: (usize, f64), next: (usize, f64)| if next.1 < best.1 { next } else { best };
    values.enumerate().fold((0, f64::INFINITY), lesser).0
}
