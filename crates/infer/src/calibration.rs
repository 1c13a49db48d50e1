//! How far a classifier's confidence can be trusted, and temperature scaling to mend it
//! (Guo, Pleiss, Sun and Weinberger 2017).
//!
//! Probabilities are `[task, row, class]`; labels are the numbers 0, 1, … in one column.

use priorwise_core::{SettingError, fewshot::Ragged, settings::within};
use serde::{Deserialize, Serialize};

use crate::InferError;

/// One bin of a reliability diagram.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReliabilityPoint {
    /// The mean confidence of its predictions.
    pub confidence: f64,
    /// The share of them that were right.
    pub accuracy: f64,
    /// Their number.
    pub count: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Sums {
    confidence: f64,
    correct: usize,
    count: usize,
}

/// Accuracy against confidence in bins of equal width, each closed above, pooled over batches.
#[derive(Clone, Debug, PartialEq)]
pub struct Reliability {
    bins: Vec<Sums>,
}

impl Default for Reliability {
    /// Ten empty bins.
    fn default() -> Self {
        Self { bins: vec![Sums::default(); 10] }
    }
}

impl Reliability {
    /// An empty diagram.
    pub fn new(bins: usize) -> Result<Self, InferError> {
        within("bins", bins, 1..=10_000)?;
        Ok(Self { bins: vec![Sums::default(); bins] })
    }

    /// Counts one prediction that was made with `confidence`.
    pub fn record(&mut self, confidence: f64, correct: bool) -> Result<(), InferError> {
        within("confidence", confidence, 0.0..=1.0)?;
        let above = (confidence * self.bins.len() as f64).ceil() as usize;
        let bin = &mut self.bins[above.saturating_sub(1)];
        bin.confidence += confidence;
        bin.correct += usize::from(correct);
        bin.count += 1;
        Ok(())
    }

    /// Counts each row's most probable class, the first among equals. An error counts none.
    pub fn add(&mut self, probabilities: &Ragged, labels: &Ragged) -> Result<(), InferError> {
        for (row, label) in classes(probabilities, labels)?.into_iter().enumerate() {
            let row = probabilities.row(row);
            let confidence = largest(row);
            let predicted = row.iter().position(|&probability| probability == confidence);
            self.record(confidence.min(1.0), predicted == Some(label))?;
        }
        Ok(())
    }

    /// The number of predictions counted.
    pub fn count(&self) -> usize {
        self.bins.iter().map(|bin| bin.count).sum()
    }

    /// The bins that are not empty, by rising confidence.
    pub fn points(&self) -> Vec<ReliabilityPoint> {
        let point = |&Sums { confidence, correct, count }| ReliabilityPoint {
            confidence: confidence / count as f64,
            accuracy: correct as f64 / count as f64,
            count,
        };
        self.bins.iter().filter(|bin| bin.count > 0).map(point).collect()
    }

    /// The expected calibration error: the mean of |accuracy − confidence| over bins, weighted by
    /// their counts. NaN without predictions.
    pub fn ece(&self) -> f64 {
        let gaps = self.bins.iter().map(|bin| (bin.correct as f64 - bin.confidence).abs());
        gaps.sum::<f64>() / self.count() as f64
    }

    /// The maximum calibration error: the largest |accuracy − confidence| of a bin. NaN without
    /// predictions.
    pub fn mce(&self) -> f64 {
        let gaps = self.points().into_iter().map(|bin| (bin.accuracy - bin.confidence).abs());
        gaps.fold(f64::NAN, f64::max)
    }
}

/// A number T by which logits are divided. It changes confidence, but never the predicted class.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Temperature(f64);

impl Temperature {
    /// The least and the greatest temperature.
    pub const RANGE: [f64; 2] = [1e-2, 1e2];

    /// A given temperature.
    pub fn new(value: f64) -> Result<Self, InferError> {
        within("temperature", value, Self::RANGE[0]..=Self::RANGE[1])?;
        Ok(Self(value))
    }

    /// The temperature in [`Self::RANGE`] with the least negative log-likelihood on held-out rows.
    /// If every one of them is classified correctly, that is the lowest, so give it enough rows.
    pub fn fit(probabilities: &Ragged, labels: &Ragged) -> Result<Self, InferError> {
        let classes = classes(probabilities, labels)?;
        if classes.is_empty() {
            let (method, needs) = ("temperature scaling", "at least one held-out row");
            return Err(InferError::Unsuitable { method, needs });
        }
        let logits = logits(probabilities);
        // The loss is convex in 1/T, with derivative Σ (expected logit − the label's logit).
        let slope = |temperature: f64| -> f64 {
            let of_row = |(row, &class): (&[f64], &usize)| {
                let scaled = softmax(row, temperature);
                scaled.iter().zip(row).map(|(p, logit)| p * (logit - row[class])).sum::<f64>()
            };
            logits.chunks(probabilities.width()).zip(&classes).map(of_row).sum()
        };
        let [mut low, mut high] = Self::RANGE;
        while high / low > 1.0 + 1e-8 {
            let middle = (low * high).sqrt();
            match slope(middle) {
                0.0 => return Ok(Self(middle)),
                ..0.0 => high = middle,
                _ => low = middle,
            }
        }
        Ok(Self((low * high).sqrt()))
    }

    /// T. Above 1 it lowers confidence.
    pub fn value(self) -> f64 {
        self.0
    }

    /// softmax(ln p / T) for each row.
    pub fn apply(self, probabilities: &Ragged) -> Result<Ragged, InferError> {
        check_probabilities(probabilities)?;
        let (logits, width) = (logits(probabilities), probabilities.width());
        let scaled = logits.chunks(width).flat_map(|row| softmax(row, self.0)).collect();
        Ok(probabilities.with_values(width, scaled)?)
    }
}

fn largest(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

/// ln p, where a zero is taken for an underflow in `f32`.
fn logits(probabilities: &Ragged) -> Vec<f64> {
    let underflow = f64::from(f32::from_bits(1));
    probabilities.values().iter().map(|&p| if p > 0.0 { p } else { underflow }.ln()).collect()
}

fn softmax(logits: &[f64], temperature: f64) -> Vec<f64> {
    let top = largest(logits);
    let mut weights: Vec<_> = logits.iter().map(|x| ((x - top) / temperature).exp()).collect();
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    weights
}

fn check_probabilities(probabilities: &Ragged) -> Result<(), SettingError> {
    const ROUNDING: f64 = 1e-3;
    within("classes", probabilities.width(), 1..=1 << 24)?;
    for row in probabilities.values().chunks(probabilities.width()) {
        row.iter().try_for_each(|&p| within("probability", p, 0.0..=1.0 + ROUNDING))?;
        within("sum of a row's probabilities", row.iter().sum(), 1.0 - ROUNDING..=1.0 + ROUNDING)?;
    }
    Ok(())
}

/// Each row's class, once both arrays are checked.
fn classes(probabilities: &Ragged, labels: &Ragged) -> Result<Vec<usize>, InferError> {
    probabilities.check_rows(labels)?;
    labels.check_width(1)?;
    check_probabilities(probabilities)?;
    let last = probabilities.width() - 1;
    let class = |&label: &f64| {
        if label.fract() == 0.0 && (0.0..=last as f64).contains(&label) {
            return Ok(label as usize);
        }
        Err(SettingError::new("label", label, format!("a class from 0 to {last}")).into())
    };
    labels.values().iter().map(class).collect()
}
