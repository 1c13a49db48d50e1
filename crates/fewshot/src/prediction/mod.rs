//! A prediction on the host: a mixture over sampled functions.

mod simple;

use std::sync::Arc;

use priorwise_core::{
    Key,
    episodes::Target,
    fewshot::{Classification, Predictive, Ragged, Regression, ShapeError},
};
use rand::{RngExt, distr::weighted::WeightedIndex};
pub(crate) use simple::normal_entropy;

/// One sampled function's distribution over the label of each query.
///
/// Rows are numbered through all tasks, without padding, and arrays are row-major. The moments and
/// the distribution function of a class are those of its one-hot code.
pub trait Hypothesis: Send + Sync {
    /// The log density of each row's label, `[rows]`.
    fn log_prob(&self, labels: &[f64]) -> Vec<f64>;

    /// A label for each of the given rows.
    fn sample(&self, rows: &[usize], key: Key) -> Vec<f64>;

    /// `[rows, outputs]`.
    fn mean(&self) -> Vec<f64>;

    /// `[rows, outputs]`.
    fn variance(&self) -> Vec<f64>;

    /// The probability that each output is at most its entry of `values`, `[rows, outputs]`.
    fn cdf(&self, values: &[f64]) -> Vec<f64>;

    /// The entropy of each row's real label, `[rows]`, where that has a closed form.
    fn entropy(&self) -> Option<Vec<f64>> {
        None
    }
}

/// What every learner of this crate predicts: a mixture of [`Hypothesis`] values.
///
/// A real target has no classes, so its [`Classification::probabilities`] have no columns.
#[derive(Clone)]
pub struct Prediction {
    /// The tasks and their rows, without columns.
    layout: Ragged,
    target: Target,
    /// Each with its weight.
    parts: Vec<(f64, Arc<dyn Hypothesis>)>,
}

impl Prediction {
    /// An even mixture of `hypotheses`, for tasks of `counts` rows.
    pub fn new(counts: &[usize], target: Target, hypotheses: Vec<Arc<dyn Hypothesis>>) -> Self {
        let layout = Ragged::new(0, counts.iter().copied(), Vec::new()).expect("it has no columns");
        let weight = 1.0 / hypotheses.len() as f64;
        Self { layout, target, parts: hypotheses.into_iter().map(|part| (weight, part)).collect() }
    }

    /// An even mixture of predictions of the same queries, if there are any.
    pub fn mixture(members: Vec<Self>) -> Option<Self> {
        let Self { layout, target, .. } = members.first()?.clone();
        let count = members.len() as f64;
        let parts = members.into_iter().flat_map(|member| member.parts);
        Some(Self { layout, target, parts: parts.map(|(of, part)| (of / count, part)).collect() })
    }

    /// Each sampled function at the queries: its means, or its class probabilities.
    pub fn functions(&self) -> Vec<Ragged> {
        self.parts.iter().map(|(_, part)| self.ragged(part.mean())).collect()
    }

    /// The sampled functions, without their weights.
    pub(crate) fn hypotheses(self) -> Vec<Arc<dyn Hypothesis>> {
        self.parts.into_iter().map(|(_, part)| part).collect()
    }

    /// The first task whose mean or variance is not finite.
    pub(crate) fn diverged(&self) -> Option<usize> {
        let both = |part: &dyn Hypothesis| {
            part.mean().iter().zip(part.variance()).map(|(a, b)| a + b).collect()
        };
        let sums = self.ragged(self.expectation(both));
        let broken = |row| sums.row(row).iter().any(|value| !value.is_finite());
        (0..sums.tasks()).find(|&task| sums.rows_of(task).any(broken))
    }

    fn ragged(&self, values: Vec<f64>) -> Ragged {
        self.layout.with_values(self.target.outputs(), values).expect("a value for each output")
    }

    fn expectation(&self, of: impl Fn(&dyn Hypothesis) -> Vec<f64>) -> Vec<f64> {
        let mut sums = vec![0.0; self.layout.rows() * self.target.outputs()];
        for (weight, part) in &self.parts {
            sums.iter_mut().zip(of(part.as_ref())).for_each(|(sum, value)| *sum += weight * value);
        }
        sums
    }
}

/// log(eᵃ + eᵇ).
pub(crate) fn log_add(a: f64, b: f64) -> f64 {
    if a == f64::NEG_INFINITY { b } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

/// E (y − centre)² for each output.
pub(crate) fn squared_distance(hypothesis: &dyn Hypothesis, centres: &[f64]) -> Vec<f64> {
    let terms = hypothesis.mean().into_iter().zip(hypothesis.variance()).zip(centres);
    terms.map(|((mean, variance), centre)| variance + (mean - centre).powi(2)).collect()
}

impl Predictive for Prediction {
    fn log_prob(&self, labels: &Ragged) -> Result<Vec<f64>, ShapeError> {
        labels.check_rows(&self.layout)?;
        labels.check_width(self.target.columns())?;
        let mut sums = vec![f64::NEG_INFINITY; labels.rows()];
        for (weight, part) in &self.parts {
            let log_weight = weight.ln();
            for (sum, term) in sums.iter_mut().zip(part.log_prob(labels.values())) {
                *sum = log_add(*sum, term + log_weight);
            }
        }
        Ok(sums)
    }

    fn sample(&self, key: Key) -> Ragged {
        let choice = WeightedIndex::new(self.parts.iter().map(|part| part.0));
        let (choice, mut rng) = (choice.expect("there are hypotheses"), key.rng());
        let mut rows = vec![Vec::new(); self.parts.len()];
        (0..self.layout.rows()).for_each(|row| rows[rng.sample(&choice)].push(row));
        let columns = self.target.columns();
        let mut labels = vec![0.0; self.layout.rows() * columns];
        for (index, ((_, part), rows)) in self.parts.iter().zip(rows).enumerate() {
            let drawn = part.sample(&rows, key.index(index as u64));
            for (row, label) in rows.into_iter().zip(drawn.chunks_exact(columns)) {
                labels[row * columns..][..columns].copy_from_slice(label);
            }
        }
        self.layout.with_values(columns, labels).expect("a label for each row")
    }

    fn entropy(&self, key: Key) -> Vec<f64> {
        let Target::Class(classes) = self.target else {
            let exact = if let [(_, only)] = &self.parts[..] { only.entropy() } else { None };
            return exact.unwrap_or_else(|| priorwise_core::fewshot::sampled_entropy(self, key));
        };
        let term = |&p: &f64| if p > 0.0 { -p * p.ln() } else { 0.0 };
        self.mean().values().chunks_exact(classes).map(|row| row.iter().map(term).sum()).collect()
    }
}

impl Regression for Prediction {
    fn mean(&self) -> Ragged {
        self.ragged(self.expectation(|part| part.mean()))
    }

    fn sd(&self) -> Ragged {
        let mean = self.mean();
        let variance = self.expectation(|part| squared_distance(part, mean.values()));
        self.ragged(variance.into_iter().map(f64::sqrt).collect())
    }

    /// By bisection, from the bounds that Cantelli's inequality gives.
    fn quantile(&self, probability: f64) -> Ragged {
        const HALVINGS: usize = 32;
        let (mean, sd) = (self.mean(), self.sd());
        if !(probability > 0.0 && probability < 1.0) {
            return self.ragged(vec![f64::NAN; mean.values().len()]);
        }
        let odds = (probability / (1.0 - probability)).sqrt();
        let at = |sds: f64| mean.values().iter().zip(sd.values()).map(move |(m, s)| m + sds * s);
        let mut brackets: Vec<(f64, f64)> = at(-1.0 / odds).zip(at(odds)).collect();
        let middles = |brackets: &[(f64, f64)]| -> Vec<f64> {
            brackets.iter().map(|&(low, high)| low.midpoint(high)).collect()
        };
        for _ in 0..HALVINGS {
            let middles = middles(&brackets);
            let below = self.expectation(|part| part.cdf(&middles));
            for (((low, high), middle), below) in brackets.iter_mut().zip(middles).zip(below) {
                *(if below < probability { low } else { high }) = middle;
            }
        }
        self.ragged(middles(&brackets))
    }
}

impl Classification for Prediction {
    fn probabilities(&self) -> Ragged {
        match self.target {
            Target::Class(_) => self.mean(),
            Target::Real(_) => self.layout.clone(),
        }
    }
}
