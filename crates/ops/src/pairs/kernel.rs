//! The CPU kernel of [`PairLoss`]. The loss is one number, so each tile of pairs goes forward and
//! back while it is in cache, and the backward pass only scales the gradients that were found.

use std::ops::Range;

use rayon::prelude::*;

use super::{
    PairLoss,
    products::Products,
    tables::{Lookups, Tables},
    tile::{Tile, Weights},
};
use crate::cpu::{Buffer, Kernel, Pass, Real, add, take_front};

/// A way through the last layer and back to the first, for one group.
pub(super) trait Head<T: Real> {
    /// Fills the tile's outputs from its second layer.
    fn forward(&mut self, tile: &mut Tile<'_, T>);

    /// Takes the slopes of the tile's outputs back, and adds to the gradients of its two sides.
    fn backward(&mut self, tile: &mut Tile<'_, T>, code_slopes: &mut [T], query_slope: &mut [T]);

    /// The weights' gradient over all tiles.
    fn gradient(self) -> Vec<T>;
}

impl Kernel<3> for PairLoss {
    fn forward<T: Real>(&self, inputs: [&[T]; 3], tracked: bool) -> (Vec<T>, Vec<Buffer>) {
        let mut slopes = inputs.map(|input| Buffer::new::<T>(input.len()));
        let [gradient, mut code_slopes, mut query_slopes] = slopes.each_mut().map(|slopes| {
            slopes.values_mut().fill(T::zero());
            slopes.values_mut::<T>()
        });
        let group = |[codes, queries]: [Range<usize>; 2]| Group {
            loss: self,
            weights: Weights::new(inputs[0], self.width),
            codes: &inputs[1][codes.start * self.width..codes.end * self.width],
            queries: inputs[2],
            code_slopes: take_front(&mut code_slopes, codes.len() * self.width),
            query_slopes: take_front(&mut query_slopes, queries.len() * self.width),
            rows: queries,
            tracked,
        };
        let groups: Vec<_> = self.spans().map(group).collect();
        let tables = Tables::new(Weights::new(inputs[0], self.width));
        let sweep = |group: Group<'_, T>| match &tables {
            Some(tables) => group.sweep(Lookups::new(tables)),
            None => group.sweep(Products::new(inputs[0].len())),
        };
        let mut sum = 0.0;
        for (loss, part) in groups.into_par_iter().map(sweep).collect::<Vec<_>>() {
            sum += loss;
            add(gradient, &part);
        }
        (vec![T::of(sum)], slopes.into())
    }

    fn backward<T: Real>(&self, pass: Pass<'_, T, 3>) -> [Vec<T>; 3] {
        let scaled = |&slope: &T| slope * pass.slope[0];
        [0, 1, 2].map(|input| pass.saved[input].values().iter().map(scaled).collect())
    }
}

/// One thread's job.
struct Group<'a, T> {
    loss: &'a PairLoss,
    weights: Weights<'a, T>,
    codes: &'a [T],
    /// Those of all groups, of which `rows` are this one's.
    queries: &'a [T],
    rows: Range<usize>,
    code_slopes: &'a mut [T],
    query_slopes: &'a mut [T],
    tracked: bool,
}

impl<T: Real> Group<'_, T> {
    /// The group's loss and the weights' gradient.
    fn sweep(self, mut head: impl Head<T>) -> (f64, Vec<T>) {
        let PairLoss { width, outputs, likelihood, ref targets, ref shares, .. } = *self.loss;
        let size = Tile::<T>::codes_at_once(self.codes.len() / width) * width;
        let mut sum = 0.0;
        for (codes, code_slopes) in self.codes.chunks(size).zip(self.code_slopes.chunks_mut(size)) {
            let mut scratch = Tile::scratch(self.weights, codes);
            let mut tile = Tile::new(self.weights, codes, scratch.values_mut());
            for (row, query_slope) in self.rows.clone().zip(self.query_slopes.chunks_mut(width)) {
                tile.pair_with(&self.queries[row * width..][..width]);
                head.forward(&mut tile);
                sum += tile.score(likelihood, &targets[row * outputs..][..outputs], shares[row]);
                if self.tracked {
                    head.backward(&mut tile, code_slopes, query_slope);
                }
            }
        }
        (sum, head.gradient())
    }
}
