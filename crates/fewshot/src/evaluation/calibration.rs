//! Calibration pooled over tasks, with intervals from resampling the tasks.

use priorwise_core::{
    Key, Summary,
    fewshot::{Classification, Ragged},
    settings::within,
};
use priorwise_infer::calibration::Reliability;
use rand::seq::IndexedRandom;

use super::metrics::guesses;
use crate::Error;

/// How far a classifier's confidence is from its accuracy.
///
/// Each interval is 1.96 standard deviations over bootstrap samples of the tasks. It leaves out the
/// bias of binning: on a finite sample, even a calibrated classifier has errors above zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Calibration {
    /// The expected calibration error; see [`Reliability::ece`].
    pub ece: Summary,
    /// The maximum calibration error; see [`Reliability::mce`].
    pub mce: Summary,
    /// The mean confidence and the accuracy of each bin that is not empty.
    pub diagram: Vec<(f64, f64)>,
}

/// For each query of each task so far, the confidence in its most probable class and whether that
/// class was right.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Confidences(Vec<Vec<(f64, bool)>>);

impl Confidences {
    /// Adds a batch of tasks. Those without queries do not count.
    pub fn add(&mut self, prediction: &impl Classification, labels: &Ragged) -> Result<(), Error> {
        let guesses = guesses(&prediction.probabilities(), labels)?;
        let tasks = (0..labels.tasks()).map(|task| guesses[labels.rows_of(task)].to_vec());
        self.0.extend(tasks.filter(|task| !task.is_empty()));
        Ok(())
    }

    /// Pools all queries into `bins` bins of equal width.
    pub fn calibration(&self, bins: usize, key: Key) -> Result<Calibration, Error> {
        const RESAMPLES: usize = 200;
        let (tasks, mut rng) = (self.0.len(), key.rng());
        within("tasks", tasks, 1..=usize::MAX)?;
        let all = pool(self.0.iter(), bins)?;
        let resample = |_| pool((0..tasks).filter_map(|_| self.0.choose(&mut rng)), bins);
        let resampled = (0..RESAMPLES).map(resample).collect::<Result<Vec<_>, _>>()?;
        let summary = |error: fn(&Reliability) -> f64| {
            // `Summary` gives the interval of the resamples' mean, which is narrower by this factor.
            let widening = if tasks > 1 { (RESAMPLES as f64).sqrt() } else { f64::NAN };
            let ci95 =
                widening * Summary::of(&resampled.iter().map(error).collect::<Vec<_>>()).ci95;
            Summary { mean: error(&all), ci95, n: tasks }
        };
        let diagram = all.points().iter().map(|bin| (bin.confidence, bin.accuracy)).collect();
        Ok(Calibration { ece: summary(Reliability::ece), mce: summary(Reliability::mce), diagram })
    }
}

fn pool<'a>(
    tasks: impl Iterator<Item = &'a Vec<(f64, bool)>>,
    bins: usize,
) -> Result<Reliability, Error> {
    let mut pooled = Reliability::new(bins)?;
    for &(confidence, correct) in tasks.flatten() {
        // A sum over sampled functions can round to just above 1.
        pooled.record(confidence.clamp(0.0, 1.0), correct)?;
    }
    Ok(pooled)
}
