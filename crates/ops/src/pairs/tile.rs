//! Some codes paired with one query. Each layer is `[units, columns]` with a column for each code,
//! so that whatever is done to one pair is done to a whole vector of them.

use super::Likelihood;
use crate::cpu::{Buffer, Matrix, Real, parts_mut, set_product, vectorised};

/// The columns are padded to a multiple of this.
pub(super) const LANES: usize = 16;

/// The most codes in a tile.
pub(super) const MOST_CODES: usize = 128;

/// The two layers' matrices. The last row of each is its bias.
#[derive(Clone, Copy)]
pub(super) struct Weights<'a, T> {
    pub(super) width: usize,
    pub(super) outputs: usize,
    /// `[width + 1, width]`.
    pub(super) hidden: &'a [T],
    /// `[width + 1, outputs]`.
    pub(super) last: &'a [T],
}

impl<'a, T> Weights<'a, T> {
    pub(super) fn new(weights: &'a [T], width: usize) -> Self {
        let (hidden, last) = weights.split_at((width + 1) * width);
        Self { width, outputs: last.len() / (width + 1), hidden, last }
    }
}

pub(super) struct Tile<'a, T> {
    pub(super) weights: Weights<'a, T>,
    /// `[codes, width]`.
    pub(super) codes: &'a [T],
    pub(super) query: &'a [T],
    pub(super) columns: usize,
    transposed_codes: &'a [T],
    /// relu(a + b), and a row of ones.
    pub(super) first: &'a mut [T],
    /// The second layer before its ReLU, and a row of ones.
    pub(super) second: &'a mut [T],
    /// The outputs, which [`Tile::score`] replaces by their slopes.
    pub(super) outputs: &'a mut [T],
    /// Room for one more layer.
    pub(super) spare: &'a mut [T],
}

/// Unlike `max`, the comparison lets a NaN through to the loss.
#[inline(always)]
pub(super) fn relu<T: Real>(value: T) -> T {
    if value < T::zero() { T::zero() } else { value }
}

impl<'a, T: Real> Tile<'a, T> {
    /// How many of `count` codes go into each tile, so that the tiles are about equal.
    pub(super) fn codes_at_once(count: usize) -> usize {
        count.div_ceil(count.div_ceil(MOST_CODES)).next_multiple_of(LANES)
    }

    fn sizes(Weights { width, outputs, .. }: Weights<'_, T>, codes: &[T]) -> [usize; 5] {
        let columns = (codes.len() / width).next_multiple_of(LANES);
        [width, width + 1, width + 1, outputs, width].map(|rows| rows * columns)
    }

    /// The memory that [`Tile::new`] needs.
    pub(super) fn scratch(weights: Weights<'_, T>, codes: &[T]) -> Buffer {
        Buffer::new::<T>(Self::sizes(weights, codes).iter().sum())
    }

    pub(super) fn new(weights: Weights<'a, T>, codes: &'a [T], scratch: &'a mut [T]) -> Self {
        scratch.fill(T::one());
        let [transposed_codes, first, second, outputs, spare] =
            parts_mut(scratch, Self::sizes(weights, codes));
        let columns = spare.len() / weights.width;
        for (column, code) in codes.chunks_exact(weights.width).enumerate() {
            for (unit, &value) in code.iter().enumerate() {
                transposed_codes[unit * columns + column] = value;
            }
        }
        Self {
            weights,
            codes,
            query: &[],
            columns,
            transposed_codes,
            first,
            second,
            outputs,
            spare,
        }
    }

    /// Fills the first and the second layer.
    pub(super) fn pair_with(&mut self, query: &'a [T]) {
        self.query = query;
        let (first, codes) =
            (self.first.as_chunks_mut::<LANES>().0, self.transposed_codes.as_chunks::<LANES>().0);
        let vectors = self.columns / LANES;
        vectorised!(for (unit, &shift) in query.iter().enumerate() {
            for at in unit * vectors..(unit + 1) * vectors {
                let mut lanes = codes[at];
                lanes.iter_mut().for_each(|value| *value = relu(*value + shift));
                first[at] = lanes;
            }
        });
        let matrix = Matrix::new(self.weights.hidden, self.weights.width).transposed();
        set_product(self.second, matrix, Matrix::new(self.first, self.columns));
    }

    /// `share` times the pairs' summed loss. It replaces the outputs by its slopes.
    pub(super) fn score(&mut self, likelihood: Likelihood, target: &[f32], share: f32) -> f64 {
        let (count, vectors) = (self.codes.len() / self.weights.width, self.columns / LANES);
        let outputs = self.outputs.as_chunks_mut::<LANES>().0;
        let mut sum = 0.0;
        vectorised!(for vector in 0..vectors {
            let mut shares = [T::zero(); LANES];
            for (lane, to) in shares.iter_mut().enumerate() {
                *to = T::of(if vector * LANES + lane < count { 1.0 } else { 0.0 });
            }
            let lanes = Lanes { outputs: &mut outputs[vector..], stride: vectors, target };
            sum += lanes.score(likelihood, shares, T::of(share.into()));
        });
        sum * f64::from(share)
    }
}

/// The outputs of one vector of pairs, `stride` apart.
struct Lanes<'a, T> {
    outputs: &'a mut [[T; LANES]],
    stride: usize,
    target: &'a [f32],
}

impl<T: Real> Lanes<'_, T> {
    /// The summed loss of the lanes that are `real` (1, and not 0); their slopes are times `share`.
    #[inline(always)]
    fn score(self, likelihood: Likelihood, real: [T; LANES], share: T) -> f64 {
        let (zero, one) = (T::zero(), T::one());
        let (mut losses, mut logs) = ([zero; LANES], 0.0);
        let (mut most, mut totals) = ([T::neg_infinity(); LANES], [zero; LANES]);
        if likelihood == Likelihood::Categorical {
            for logits in self.outputs.iter().step_by(self.stride) {
                for lane in 0..LANES {
                    most[lane] = if logits[lane] > most[lane] { logits[lane] } else { most[lane] };
                }
            }
            for logits in self.outputs.iter().step_by(self.stride) {
                for lane in 0..LANES {
                    totals[lane] += (logits[lane] - most[lane]).fast_exp();
                }
            }
            logs = sum_of_logs(totals, real);
        }
        for (outputs, &target) in self.outputs.iter_mut().step_by(self.stride).zip(self.target) {
            let (target, mut slopes) = (T::of(target.into()), [zero; LANES]);
            match likelihood {
                Likelihood::Gaussian => {
                    for lane in 0..LANES {
                        let error = outputs[lane] - target;
                        losses[lane] += error * error;
                        slopes[lane] = error + error;
                    }
                }
                // −ln σ(−y) = max(y, 0) + ln(1 + exp(−|y|)).
                Likelihood::Bernoulli => {
                    for lane in 0..LANES {
                        let logit = outputs[lane];
                        let odds = (-logit.abs()).fast_exp();
                        totals[lane] = one + odds;
                        losses[lane] += relu(logit) - target * logit;
                        slopes[lane] =
                            if logit < zero { odds } else { one } / (one + odds) - target;
                    }
                    logs += sum_of_logs(totals, real);
                }
                Likelihood::Categorical => {
                    for lane in 0..LANES {
                        let logit = outputs[lane] - most[lane];
                        losses[lane] += -target * logit;
                        slopes[lane] = logit.fast_exp() / totals[lane] - target;
                    }
                }
            }
            for lane in 0..LANES {
                outputs[lane] = slopes[lane] * real[lane] * share;
            }
        }
        logs + (0..LANES).map(|lane| (losses[lane] * real[lane]).as_f64()).sum::<f64>()
    }
}

/// Σ ln x over the `real` lanes, for the price of one logarithm. Each x is from 1 to a count.
#[inline(always)]
fn sum_of_logs<T: Real>(values: [T; LANES], real: [T; LANES]) -> f64 {
    let factor = |lane: usize| ((values[lane] - T::one()) * real[lane] + T::one()).as_f64();
    (0..LANES).map(factor).product::<f64>().ln()
}
