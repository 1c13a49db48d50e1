//! Multi-head attention for the rows of one task, over slices.
//!
//! The shares are stored `[key, head, row]`, so that the softmax runs along whole rows of memory.

use crate::cpu::{Buffer, Matrix, Number, Real, set_columns, vectorised};

/// The rows that attend together when their shares are not kept.
const TILE: usize = 32;

/// How a row of `width` numbers divides among `count` heads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Heads {
    pub(crate) count: usize,
    pub(crate) width: usize,
}

/// The keys and the values of one task, `[keys, width]`, without padding.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a, T> {
    pub(crate) keys: &'a [T],
    pub(crate) values: &'a [T],
}

impl Heads {
    fn size(self) -> usize {
        self.width / self.count
    }

    fn scale<T: Real>(self) -> T {
        T::of((self.size() as f64).sqrt().recip())
    }

    /// The columns of one head.
    fn of<T: Real>(self, head: usize, rows: &[T]) -> Matrix<'_, T> {
        let size = self.size();
        Matrix::strided(&rows[head * size..], rows.len() / self.width, size, self.width)
    }

    /// One head's `[key, row]` part of `shares`.
    fn shares_of<T: Real>(self, head: usize, shares: &[T], rows: usize) -> Matrix<'_, T> {
        let stride = self.count * rows;
        Matrix::strided(&shares[head * rows..], shares.len() / stride, rows, stride)
    }

    /// Fills `shares` with each head's products of `by_key` and `by_row`.
    fn compare<T: Real>(self, shares: &mut [T], by_key: &[T], by_row: &[T]) {
        let rows = by_row.len() / self.width;
        for head in 0..self.count {
            let (left, right) = (self.of(head, by_key), self.of(head, by_row).transposed());
            set_columns(&mut shares[head * rows..], self.count * rows, left, right);
        }
    }

    /// Fills each row of `out` with its mix of `by_key`.
    fn mix_keys<T: Real>(self, out: &mut [T], shares: &[T], by_key: &[T]) {
        for head in 0..self.count {
            let shares = self.shares_of(head, shares, out.len() / self.width).transposed();
            let out = &mut out[head * self.size()..];
            set_columns(out, self.width, shares, self.of(head, by_key));
        }
    }

    /// The adjoint of [`Heads::mix_keys`].
    fn mix_rows<T: Real>(self, out: &mut [T], shares: &[T], by_row: &[T]) {
        for head in 0..self.count {
            let shares = self.shares_of(head, shares, by_row.len() / self.width);
            let out = &mut out[head * self.size()..];
            set_columns(out, self.width, shares, self.of(head, by_row));
        }
    }

    /// Fills `mixed`, and `shares` unless it is empty. Without keys, `mixed` is zero.
    pub(crate) fn attend<T: Real>(
        self,
        queries: &[T],
        source: Source<'_, T>,
        shares: &mut [T],
        mixed: &mut [T],
    ) {
        if source.keys.is_empty() || queries.is_empty() {
            return mixed.fill(T::zero());
        }
        if shares.is_empty() {
            let (tile, each) = (TILE * self.width, self.count * source.keys.len() / self.width);
            let mut room = Buffer::new::<T>(TILE * each);
            for (queries, mixed) in queries.chunks(tile).zip(mixed.chunks_mut(tile)) {
                let shares = &mut room.values_mut()[..queries.len() / self.width * each];
                self.attend(queries, source, shares, mixed);
            }
            return;
        }
        self.compare(shares, source.keys, queries);
        softmax_of_columns(shares, self.scale(), self.count * queries.len() / self.width);
        self.mix_keys(mixed, shares, source.values);
    }

    /// Fills the slopes of the queries, the keys and the values, from the `slope` of `mixed`.
    pub(crate) fn pull<T: Real>(
        self,
        queries: &[T],
        source: Source<'_, T>,
        shares: &[T],
        slope: &[T],
        [of_queries, of_keys, of_values]: [&mut [T]; 3],
    ) {
        if shares.is_empty() {
            return [of_queries, of_keys, of_values].into_iter().for_each(|of| of.fill(T::zero()));
        }
        let mut room = Buffer::new::<T>(shares.len());
        let of_scores = room.values_mut();
        self.mix_rows(of_values, shares, slope);
        self.compare(of_scores, source.values, slope);
        chain_softmax(of_scores, shares, self.scale(), self.count * queries.len() / self.width);
        self.mix_rows(of_keys, of_scores, queries);
        self.mix_keys(of_queries, of_scores, source.keys);
    }
}

/// Replaces each of the `columns` by the softmax of `scale` times itself.
fn softmax_of_columns<T: Real>(scores: &mut [T], scale: T, columns: usize) {
    let (mut tops, mut sums) = (scores[..columns].to_vec(), vec![T::zero(); columns]);
    vectorised!({
        for row in scores.chunks_exact(columns) {
            for (top, &score) in tops.iter_mut().zip(row) {
                top.keep_or(*top > score, score);
            }
        }
        for row in scores.chunks_exact_mut(columns) {
            for ((score, &top), sum) in row.iter_mut().zip(&tops).zip(&mut sums) {
                *score = ((*score - top) * scale).fast_exp();
                *sum += *score;
            }
        }
        sums.iter_mut().for_each(|sum| *sum = sum.recip());
        for row in scores.chunks_exact_mut(columns) {
            row.iter_mut().zip(&sums).for_each(|(score, &inverse)| *score *= inverse);
        }
    });
}

/// Turns the slope g of `shares` p into that of their scores, `scale`·p·(g − Σ p·g).
fn chain_softmax<T: Real>(slope: &mut [T], shares: &[T], scale: T, columns: usize) {
    let mut means = vec![T::zero(); columns];
    vectorised!({
        for (slope, shares) in slope.chunks_exact(columns).zip(shares.chunks_exact(columns)) {
            for ((mean, &slope), &share) in means.iter_mut().zip(slope).zip(shares) {
                *mean = slope.mul_add(share, *mean);
            }
        }
        for (slope, shares) in slope.chunks_exact_mut(columns).zip(shares.chunks_exact(columns)) {
            for ((slope, &mean), &share) in slope.iter_mut().zip(&means).zip(shares) {
                *slope = scale * share * (*slope - mean);
            }
        }
    });
}
