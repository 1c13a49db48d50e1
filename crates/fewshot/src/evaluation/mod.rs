//! Scores any few-shot learner on many tasks.
//!
//! [`regression`] and [`classification`] give the usual figures, and [`score`] any one metric.
//! Figures are kept [`PerTask`], so that their intervals count tasks and not queries.

mod batches;
mod calibration;
mod metrics;
mod ssim;
mod tempered;

pub use batches::{Failure, Tasks, each_batch};
pub use calibration::{Calibration, Confidences};
pub(crate) use metrics::first_least;
pub use metrics::{
    PerTask, accuracy, coverage, cross_entropy, joint_cross_entropy, mode_coverage, mse, nll,
    squared_error,
};
use priorwise_core::{
    Key,
    fewshot::{Classification, FewShot, Ragged, Regression},
};
pub use ssim::ssim;
pub use tempered::Tempered;

use crate::Error;

/// One `metric` of a prediction and its labels, such as [`nll`], on each of `tasks`.
pub fn score<'a, L: FewShot>(
    learner: &L,
    tasks: impl Into<Tasks<'a>>,
    key: Key,
    metric: impl Fn(&L::Prediction, &Ragged) -> Result<PerTask, Error>,
) -> Result<PerTask, Failure<L::Error>> {
    let mut scores = PerTask::default();
    each_batch(learner, tasks, key, |prediction, batch| {
        metric(prediction, batch.query.labels()).map(|more| scores.extend(more))
    })?;
    Ok(scores)
}

/// How well a learner predicts real labels.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RegressionScores {
    /// See [`nll`].
    pub nll: PerTask,
    /// See [`mse`].
    pub mse: PerTask,
    /// The [`coverage`] of 90% intervals.
    pub coverage90: PerTask,
}

/// Scores a learner of real labels on each of `tasks`.
pub fn regression<'a, L: FewShot<Prediction: Regression>>(
    learner: &L,
    tasks: impl Into<Tasks<'a>>,
    key: Key,
) -> Result<RegressionScores, Failure<L::Error>> {
    let mut scores = RegressionScores::default();
    each_batch(learner, tasks, key, |prediction, batch| {
        let labels = batch.query.labels();
        scores.nll.extend(nll(prediction, labels)?);
        scores.mse.extend(mse(prediction, labels)?);
        scores.coverage90.extend(coverage(prediction, labels, 0.9)?);
        Ok(())
    })?;
    Ok(scores)
}

/// How well a learner predicts classes.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassificationScores {
    /// See [`nll`].
    pub nll: PerTask,
    /// See [`accuracy`].
    pub accuracy: PerTask,
    /// Over ten bins.
    pub calibration: Calibration,
}

/// Scores a classifier on each of `tasks`.
pub fn classification<'a, L: FewShot<Prediction: Classification>>(
    learner: &L,
    tasks: impl Into<Tasks<'a>>,
    key: Key,
) -> Result<ClassificationScores, Failure<L::Error>> {
    let (mut nlls, mut accuracies) = (PerTask::default(), PerTask::default());
    let mut confidences = Confidences::default();
    each_batch(learner, tasks, key, |prediction, batch| {
        let labels = batch.query.labels();
        accuracies.extend(accuracy(prediction, labels)?);
        nlls.extend(nll(prediction, labels)?);
        confidences.add(prediction, labels)
    })?;
    let calibration = confidences.calibration(10, key.child("bootstrap"))?;
    Ok(ClassificationScores { nll: nlls, accuracy: accuracies, calibration })
}
