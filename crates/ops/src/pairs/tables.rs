//! The way back from one output, in which look-ups replace both matrix products.
//!
//! With h the first layer, m the second layer's ReLU pattern, v the last layer's weights and g the
//! output's slope, the second layer's slope is g·m⊙v. So
//!
//! ```text
//! ∂h = g·Σₖ mₖ·vₖ·W[·, k]        G = Σ g·h·mᵀ over pairs        ∂W = G⊙v        ∂vₖ = W[·, k]·G[·, k]
//! ```
//!
//! Both sums multiply by zeros and ones, and are taken eight units at a time (the method of the
//! Four Russians): a table holds the sum for each byte of m, and a bin collects g·h for each byte.

use super::{
    kernel::Head,
    tile::{LANES, MOST_CODES, Tile, Weights, relu},
};
use crate::cpu::{Buffer, Real, vectorised};

const BITS: usize = 8;
const PATTERNS: usize = 1 << BITS;

/// Units of the first layer that are kept in registers, and patterns that are read with them.
const UNITS: usize = 16;
const BYTES: usize = UNITS / BITS;

/// Past this width the tables outgrow the cache.
const WIDEST: usize = 256;

/// The least width from `width` up that tables serve, if they suit such layers at all.
pub(super) fn table_width(width: usize, outputs: usize) -> Option<usize> {
    (outputs == 1 && width <= WIDEST).then(|| width.next_multiple_of(UNITS))
}

/// For [`UNITS`] units of the first layer and as many of the second, a row for each byte's pattern.
type Block<T> = [[[T; UNITS]; PATTERNS]; BYTES];

fn blocks<T>(values: &[T]) -> &[Block<T>] {
    values.as_chunks().0.as_chunks().0.as_chunks().0
}

fn blocks_mut<T>(values: &mut [T]) -> &mut [Block<T>] {
    values.as_chunks_mut().0.as_chunks_mut().0.as_chunks_mut().0
}

/// Σₖ mₖ·vₖ·W[·, k] for each byte of m: a square of [`Block`]s, by the first layer's units and
/// then by the second's.
pub(super) struct Tables<'a, T> {
    weights: Weights<'a, T>,
    sums: Buffer,
}

impl<'a, T: Real> Tables<'a, T> {
    /// None if the layers do not suit.
    pub(super) fn new(weights: Weights<'a, T>) -> Option<Self> {
        let Weights { width, outputs, hidden, last } = weights;
        if table_width(width, outputs) != Some(width) {
            return None;
        }
        let mut sums = Buffer::new::<T>(width * width / BITS * PATTERNS);
        let tables = blocks_mut(sums.values_mut::<T>()).as_flattened_mut();
        vectorised!(for (at, table) in tables.iter_mut().enumerate() {
            let [first, second] = corner(at, width);
            table[0] = [T::zero(); UNITS];
            for bit in 0..BITS {
                let k = second + bit;
                let column: [T; UNITS] =
                    std::array::from_fn(|unit| hidden[(first + unit) * width + k] * last[k]);
                for pattern in 0..1 << bit {
                    table[pattern + (1 << bit)] = plus(table[pattern], &column);
                }
            }
        });
        Some(Self { weights, sums })
    }
}

/// The first unit of each layer that the table numbered `at` covers.
fn corner(at: usize, width: usize) -> [usize; 2] {
    [at * BITS / width * UNITS, at * BITS % width]
}

#[inline(always)]
fn plus<T: Real, const N: usize>(mut sum: [T; N], values: &[T; N]) -> [T; N] {
    for unit in 0..N {
        sum[unit] += values[unit];
    }
    sum
}

pub(super) struct Lookups<'a, T> {
    tables: &'a Tables<'a, T>,
    /// Σ g·h by pattern, laid out as the tables.
    bins: Buffer,
    /// Σ g by pattern, for the biases.
    totals: Vec<[[T; PATTERNS]; BYTES]>,
    /// The tile's m, in words of [`UNITS`] bits. A `u32` takes the same lane as an `f32`.
    patterns: Vec<[u32; MOST_CODES]>,
}

impl<'a, T: Real> Lookups<'a, T> {
    pub(super) fn new(tables: &'a Tables<'a, T>) -> Self {
        let mut bins = Buffer::new::<T>(tables.sums.values::<T>().len());
        bins.values_mut().fill(T::zero());
        let words = tables.weights.width / UNITS;
        let totals = vec![[[T::zero(); PATTERNS]; BYTES]; words];
        Self { tables, bins, totals, patterns: vec![[0; MOST_CODES]; words] }
    }
}

impl<T: Real> Head<T> for Lookups<'_, T> {
    fn forward(&mut self, tile: &mut Tile<'_, T>) {
        let (Weights { width, last, .. }, vectors) = (tile.weights, tile.columns / LANES);
        let second = tile.second.as_chunks::<LANES>().0;
        vectorised!(
            for (vector, outputs) in tile.outputs.as_chunks_mut().0.iter_mut().enumerate() {
                let mut sums = [last[width]; LANES];
                for (word, patterns) in self.patterns.iter_mut().enumerate() {
                    let mut bits = [0_u32; LANES];
                    for unit in (word * UNITS..(word + 1) * UNITS).rev() {
                        let values = &second[unit * vectors + vector];
                        for lane in 0..LANES {
                            sums[lane] = relu(values[lane]).mul_add(last[unit], sums[lane]);
                            bits[lane] = 2 * bits[lane] + u32::from(values[lane] > T::zero());
                        }
                    }
                    patterns.as_chunks_mut().0[vector] = bits;
                }
                *outputs = sums;
            }
        );
    }

    fn backward(&mut self, tile: &mut Tile<'_, T>, code_slopes: &mut [T], query_slope: &mut [T]) {
        let (words, slopes) =
            (self.patterns.len(), &tile.outputs[..code_slopes.len() / tile.weights.width]);
        for (totals, patterns) in self.totals.iter_mut().zip(&self.patterns) {
            for (&slope, pattern) in slopes.iter().zip(patterns) {
                for (totals, byte) in totals.iter_mut().zip(pattern.to_le_bytes()) {
                    totals[usize::from(byte)] += slope;
                }
            }
        }
        let (codes, code_slopes) =
            (tile.codes.as_chunks::<UNITS>().0, code_slopes.as_chunks_mut::<UNITS>().0);
        let queries = tile.query.as_chunks::<UNITS>().0.iter().zip(query_slope.as_chunks_mut().0);
        let (sums, bins) = (blocks(self.tables.sums.values()), blocks_mut(self.bins.values_mut()));
        let all_patterns = &self.patterns[..];
        vectorised!(for (part, (query, query_slope)) in queries.enumerate() {
            let (sums, bins) = (&sums[part * words..][..words], &mut bins[part * words..][..words]);
            for (pair, &slope) in slopes.iter().enumerate() {
                let first = plus(codes[pair * words + part], query);
                let (mut scaled, mut pulled) = (first, [T::zero(); UNITS]);
                scaled.iter_mut().for_each(|value| *value = relu(*value) * slope);
                for word in 0..words {
                    for (at, byte) in
                        (all_patterns[word][pair] as u16).to_le_bytes().into_iter().enumerate()
                    {
                        pulled = plus(pulled, &sums[word][at][usize::from(byte)]);
                        let bin = &mut bins[word][at][usize::from(byte)];
                        *bin = plus(*bin, &scaled);
                    }
                }
                for unit in 0..UNITS {
                    pulled[unit] *= if first[unit] > T::zero() { slope } else { T::zero() };
                }
                code_slopes[pair * words + part] = plus(code_slopes[pair * words + part], &pulled);
                *query_slope = plus(*query_slope, &pulled);
            }
        });
    }

    fn gradient(mut self) -> Vec<T> {
        let Weights { width, hidden, last, .. } = self.tables.weights;
        let mut gradient = vec![T::zero(); hidden.len() + last.len()];
        let (of_hidden, of_last) = gradient.split_at_mut(hidden.len());
        let bins = blocks_mut(self.bins.values_mut::<T>()).as_flattened_mut();
        vectorised!(for (at, bins) in bins.iter_mut().enumerate() {
            let [first, second] = corner(at, width);
            for (bit, sums) in sums_by_bit(bins).iter().enumerate() {
                for (unit, &sum) in sums.iter().enumerate() {
                    of_hidden[(first + unit) * width + second + bit] = sum;
                }
            }
        });
        for (byte, totals) in self.totals.as_flattened_mut().iter_mut().enumerate() {
            let totals = totals.as_chunks_mut::<1>().0;
            of_hidden[width * width + byte * BITS..][..BITS]
                .copy_from_slice(sums_by_bit(totals).as_flattened());
            // Every byte's patterns cover every pair.
            of_last[width] = totals[0][0];
        }
        for (sums, weights) in of_hidden.chunks_exact_mut(width).zip(hidden.chunks_exact(width)) {
            for unit in 0..width {
                of_last[unit] += sums[unit] * weights[unit];
                sums[unit] *= last[unit];
            }
        }
        gradient
    }
}

/// For each bit, the sum of the `bins` whose patterns have it. The first bin is left with the total.
#[inline(always)]
fn sums_by_bit<T: Real, const N: usize>(bins: &mut [[T; N]]) -> [[T; N]; BITS] {
    let mut sums = [[T::zero(); N]; BITS];
    for bit in (0..BITS).rev() {
        let (without, with) = bins[..2 << bit].split_at_mut(1 << bit);
        let mut sum = [T::zero(); N];
        for (without, with) in without.iter_mut().zip(&*with) {
            sum = plus(sum, with);
            *without = plus(*without, with);
        }
        sums[bit] = sum;
    }
    sums
}
