//! Raw inputs as the model sees them: standardised for its linear parts, spread by rank for its
//! kernels. Every transform is fixed at training, so no row affects another's encoding.

use faer::Mat;
use priorwise_core::fewshot::Ragged;
use serde::{Deserialize, Serialize};

use crate::statistics::{mean_and_sd, quantile, skewness, sorted};

/// Straight pieces in the map from a value to its rank.
const RANK_PIECES: usize = 8;
/// Encoded values are cut off here, which keeps covariances well conditioned.
const REACH: f64 = 100.0;
/// Indicator columns for one category, and for all together.
const MAX_LEVELS: usize = 32;
const MAX_INDICATORS: usize = 512;

/// How to read an input column. In either kind, NaN marks a missing value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Feature {
    /// A quantity, on any scale.
    Number,
    /// A code, of which only equality matters. Codes not seen in training are allowed.
    Category,
}

/// Encoded rows.
#[derive(Debug, Clone)]
pub struct Design {
    /// `[row, column]`: a constant, the standardised numbers, then centred indicators.
    pub linear: Mat<f64>,
    /// `[row, input]`: the numbers' ranks, then the category codes.
    pub points: Mat<f64>,
}

/// The transforms of all inputs. Those that were constant in training are left out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Encoder {
    /// Values in a raw row.
    pub width: usize,
    numbers: Vec<Number>,
    categories: Vec<usize>,
    indicators: Vec<Indicator>,
    /// For each linear column, its group. A category's indicators share one, and so one variance.
    pub groups: Vec<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Number {
    input: usize,
    /// For a skewed input, the value above which it is on a logarithmic scale.
    knee: Option<f64>,
    mean: f64,
    sd: f64,
    /// Standardised values and their ranks, both increasing.
    knots: Vec<[f64; 2]>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Indicator {
    input: usize,
    /// The code that it marks; `None` marks a missing value.
    code: Option<f64>,
    share: f64,
}

impl Encoder {
    /// Learns the transforms from the training inputs, one kind a column.
    pub fn fit(inputs: &Ragged, kinds: &[Feature]) -> Self {
        let categories = kinds.iter().filter(|&&kind| kind == Feature::Category).count();
        let max_levels = (MAX_INDICATORS / categories.max(1)).clamp(1, MAX_LEVELS);
        let (mut numbers, mut categories, mut indicators) = (vec![], vec![], vec![]);
        let rows = inputs.rows();
        for (input, kind) in kinds.iter().enumerate() {
            let column = (0..rows).map(|row| inputs.row(row)[input]);
            let values = sorted(column.filter(|x| !x.is_nan()));
            let mut marked = vec![(None, rows - values.len())];
            match kind {
                _ if values.first() == values.last() => {}
                Feature::Number => numbers.push(Number::fit(input, &values)),
                Feature::Category => {
                    categories.push(input);
                    marked.extend(commonest(&values, max_levels));
                }
            }
            marked.retain(|&(_, count)| count > 1 && count < rows);
            indicators.extend(marked.into_iter().map(|(code, count)| Indicator {
                input,
                code,
                share: count as f64 / rows as f64,
            }));
        }
        let mut groups: Vec<usize> = (0..=numbers.len()).collect();
        for (index, group) in indicators.chunk_by(|a, b| a.input == b.input).enumerate() {
            groups.extend(group.iter().map(|_| 1 + numbers.len() + index));
        }
        Self { width: kinds.len(), numbers, categories, indicators, groups }
    }

    /// How many kernel inputs are numbers.
    pub fn numbers(&self) -> usize {
        self.numbers.len()
    }

    /// How many inputs the kernels have.
    pub fn kernel_inputs(&self) -> usize {
        self.numbers.len() + self.categories.len()
    }

    /// Encodes the chosen `rows` of `inputs`.
    pub fn encode(&self, inputs: &Ragged, rows: &[usize]) -> Design {
        let mut linear = Mat::ones(rows.len(), self.groups.len());
        let mut points = Mat::zeros(rows.len(), self.kernel_inputs());
        for (i, raw) in rows.iter().map(|&row| inputs.row(row)).enumerate() {
            for (j, number) in self.numbers.iter().enumerate() {
                let standard = number.standardise(raw[number.input]);
                (linear[(i, 1 + j)], points[(i, j)]) = (standard, number.rank(standard));
            }
            for (j, &input) in self.categories.iter().enumerate() {
                // Missing codes equal each other, as NaNs would not.
                points[(i, self.numbers() + j)] = raw[input].min(f64::MAX);
            }
            for (j, indicator) in self.indicators.iter().enumerate() {
                let code = Some(raw[indicator.input]).filter(|x| !x.is_nan());
                linear[(i, 1 + self.numbers() + j)] =
                    f64::from(code == indicator.code) - indicator.share;
            }
        }
        Design { linear, points }
    }
}

impl Number {
    /// `values` are sorted and not all equal.
    fn fit(input: usize, values: &[f64]) -> Self {
        let knee = logarithmic_knee(values);
        let bent: Vec<f64> = values.iter().map(|&x| bend(x, knee)).collect();
        let (mean, sd) = mean_and_sd(&bent);
        let sd = sd.max(f64::MIN_POSITIVE);
        let knot = |piece: usize| {
            let value = quantile(&bent, piece as f64 / RANK_PIECES as f64);
            let ends = bent.partition_point(|&x| x < value) + bent.partition_point(|&x| x <= value);
            // √12 gives evenly spread ranks a variance of one.
            [(value - mean) / sd, 12_f64.sqrt() * 0.5 * (ends as f64 / bent.len() as f64 - 1.0)]
        };
        let mut knots: Vec<[f64; 2]> = (0..=RANK_PIECES).map(knot).collect();
        knots.dedup_by_key(|knot| knot[0]);
        Self { input, knee, mean, sd, knots }
    }

    /// A missing value stands at the mean.
    fn standardise(&self, x: f64) -> f64 {
        let standard = (bend(x, self.knee) - self.mean) / self.sd;
        if x.is_nan() { 0.0 } else { standard.clamp(-REACH, REACH) }
    }

    /// Interpolates the knots, and goes on at unit slope so that new values stay apart.
    fn rank(&self, standard: f64) -> f64 {
        let above = self.knots.partition_point(|knot| knot[0] < standard);
        let [x0, rank0] = self.knots[above.saturating_sub(1)];
        let [x1, rank1] = self.knots[above.min(self.knots.len() - 1)];
        let slope = if x0 == x1 { 1.0 } else { (rank1 - rank0) / (x1 - x0) };
        rank0 + slope * (standard - x0)
    }
}

/// A logarithm above the knee that is still defined at zero and below.
fn bend(x: f64, knee: Option<f64>) -> f64 {
    knee.map_or(x, |knee| (x / knee).clamp(-1e300, 1e300).asinh())
}

/// The knee for sorted values that are non-negative, skewed, and less so on a logarithmic scale.
fn logarithmic_knee(values: &[f64]) -> Option<f64> {
    let skew = skewness(values);
    if values[0] < 0.0 || skew < 1.0 {
        return None;
    }
    let positive = &values[values.partition_point(|&x| x <= 0.0)..];
    let knee = Some(quantile(positive, 0.02));
    let bent: Vec<f64> = values.iter().map(|&x| bend(x, knee)).collect();
    knee.filter(|_| skewness(&bent).abs() < 0.75 * skew)
}

/// Up to `most` of the sorted `codes` with their counts, commonest first.
fn commonest(codes: &[f64], most: usize) -> Vec<(Option<f64>, usize)> {
    let mut levels: Vec<_> =
        codes.chunk_by(|a, b| a == b).map(|run| (Some(run[0]), run.len())).collect();
    levels.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    levels.truncate(most);
    levels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skewed_input_is_logged_and_ranks_keep_its_order_beyond_the_range() {
        let values: Vec<f64> = (0..200).map(|i| (0.05 * f64::from(i)).exp()).collect();
        let number = Number::fit(0, &values);
        let [a, b, c] = [100.0, 1000.0, 10_000.0].map(|x| number.standardise(x));
        assert!(((c - b) / (b - a) - 1.0).abs() < 1e-3);
        let ranks = [-5.0, 0.0, 1.0, 50.0, 2e4, 1e9].map(|x| number.rank(number.standardise(x)));
        assert!(ranks.windows(2).all(|pair| pair[0] < pair[1]), "{ranks:?}");
    }

    #[test]
    fn constants_are_left_out_and_gaps_and_levels_get_indicators() {
        let gap = f64::NAN;
        let rows = [[5.0, 1.0, 7.0], [5.0, 3.0, 7.0], [5.0, gap, 9.0], [5.0, gap, 9.0]];
        let inputs = Ragged::new(3, [4], rows.concat()).unwrap();
        let encoder = Encoder::fit(&inputs, &[Feature::Number, Feature::Number, Feature::Category]);
        assert_eq!(encoder.groups, [0, 1, 2, 3, 3]);
        let expected = faer::mat![[1.0, -1.0, -0.5, 0.5, -0.5], [1.0, 0.0, 0.5, -0.5, 0.5]];
        assert_eq!(encoder.encode(&inputs, &[0, 2]).linear, expected);
    }
}
