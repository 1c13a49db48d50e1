//! One transformer layer over slices, for the rows of some tasks one after another.

use super::{
    Transformer,
    rowwise::{add_and_normalise, add_and_rectify, chain_normalise, chain_turn, turn},
};
use crate::{
    Activation,
    attention::Source,
    cpu::{
        Affine, Buffer, Matrix, Real, add_cross_product, add_product, add_rows, parts, parts_mut,
        set_product, take_front,
    },
};

/// Rows `[rows, width]`, and the cosines and sines of their angles, if they have any.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a, T> {
    pub(super) values: &'a [T],
    pub(super) turns: &'a [T],
}

/// For each task, its number of rows and what they attend to.
pub(super) type Tasks<'a, T> = [(usize, Source<'a, T>)];

/// Where the way back goes: the slopes of some rows and of their angles, which may be empty.
pub(super) struct Slopes<'a, T> {
    pub(super) values: &'a mut [T],
    pub(super) angles: &'a mut [T],
}

impl Transformer {
    /// What a pass over `rows` keeps: the output; the queries and their mixes; before and after
    /// the first normalisation; the hidden units; before the second; and both inverse deviations.
    pub(super) fn kept_sizes(&self, rows: usize) -> [usize; 9] {
        let Self { width, hidden, .. } = *self;
        [width, width, width, width, width, hidden, width, 1, 1].map(|each| rows * each)
    }
}

pub(super) struct Layer<'a, T> {
    shape: Transformer,
    weights: [&'a [T]; 8],
}

impl<'a, T: Real> Layer<'a, T> {
    /// The layer `index` of all `weights`.
    pub(super) fn new(shape: Transformer, weights: &'a [T], index: usize) -> Self {
        Self { shape, weights: parts(&weights[shape.span(index)], shape.weight_sizes()) }
    }

    /// `out = turn(rows·W + b)`.
    fn project(&self, weights: &[T], rows: Rows<'_, T>, out: &mut [T]) {
        let width = self.shape.width;
        Affine::new(weights, width).apply(out, Matrix::new(rows.values, width));
        turn(out, rows.turns, 1.0);
    }

    /// The way back through [`Layer::project`], which adds to `slopes` and spoils `slope`.
    fn chain_project(
        &self,
        (weights, gradient): (&[T], &mut [T]),
        (rows, projected): (Rows<'_, T>, &[T]),
        slope: &mut [T],
        slopes: &mut Slopes<'_, T>,
    ) {
        let width = self.shape.width;
        chain_turn(slope, [projected, rows.turns], 1.0, slopes.angles);
        let back = pull(weights, gradient, Matrix::new(rows.values, width), slope);
        add_product(slopes.values, Matrix::new(slope, width), back);
    }

    /// Fills the keys and the values of `context`.
    pub(super) fn remember(&self, context: Rows<'_, T>, memory: [&mut [T]; 2]) {
        for (weights, out) in self.weights[1..3].iter().zip(memory) {
            if !out.is_empty() {
                self.project(weights, context, out);
            }
        }
    }

    /// The way back through [`Layer::remember`].
    pub(super) fn chain_remember(
        &self,
        (context, memory): (Rows<'_, T>, [&[T]; 2]),
        of_memory: [&mut [T]; 2],
        gradient: &mut [T],
        mut slopes: Slopes<'_, T>,
    ) {
        let [_, of_key, of_value, ..] = parts_mut(gradient, self.shape.weight_sizes());
        let maps = [(self.weights[1], of_key), (self.weights[2], of_value)];
        for ((map, projected), slope) in maps.into_iter().zip(memory).zip(of_memory) {
            if !slope.is_empty() {
                self.chain_project(map, (context, projected), slope, &mut slopes);
            }
        }
    }

    /// Fills `kept`, which starts with the output, and `shares` unless it is empty.
    pub(super) fn forward(
        &self,
        rows: Rows<'_, T>,
        tasks: &Tasks<'_, T>,
        kept: &mut [T],
        mut shares: &mut [T],
    ) {
        let Transformer { width, hidden, heads, .. } = self.shape;
        let [query, _, _, join, first_norm, widen, narrow, second_norm] = self.weights;
        let [output, queries, mixed, first, middle, units, second, first_inverse, second_inverse] =
            parts_mut(kept, self.shape.kept_sizes(rows.values.len() / width));

        self.project(query, rows, queries);
        let mut start = 0;
        for &(count, source) in tasks {
            let own = start..start + count * width;
            let size = shares.len().min(count * heads * source.keys.len() / width);
            let (shares, mixed) = (take_front(&mut shares, size), &mut mixed[own.clone()]);
            self.shape.split().attend(&queries[own.clone()], source, shares, mixed);
            start = own.end;
        }
        turn(mixed, rows.turns, -1.0);
        let bias = multiply(first, join, Matrix::new(mixed, width));
        add_and_normalise(first_norm, [rows.values, bias], first, first_inverse, middle);

        let bias = multiply(units, widen, Matrix::new(middle, width));
        add_and_rectify(bias, units);
        let bias = multiply(second, narrow, Matrix::new(units, hidden));
        add_and_normalise(second_norm, [middle, bias], second, second_inverse, output);
    }

    /// Turns the slope of the output into that of the rows, and fills those of the keys and values.
    pub(super) fn backward(
        &self,
        (rows, tasks): (Rows<'_, T>, &Tasks<'_, T>),
        [kept, mut shares]: [&[T]; 2],
        mut slopes: Slopes<'_, T>,
        [mut of_keys, mut of_values]: [&mut [T]; 2],
        gradient: &mut [T],
    ) {
        let Transformer { width, hidden, heads, .. } = self.shape;
        let [query, _, _, join, first_norm, widen, narrow, second_norm] = self.weights;
        let [of_query, _, _, of_join, of_first_norm, of_widen, of_narrow, of_second_norm] =
            parts_mut(gradient, self.shape.weight_sizes());
        let [_, queries, mixed, first, middle, units, second, first_inverse, second_inverse] =
            parts(kept, self.shape.kept_sizes(rows.values.len() / width));
        let mut room = Buffer::new::<T>(units.len().max(2 * mixed.len()));

        let (slope, of_units) = (&mut *slopes.values, &mut room.values_mut()[..units.len()]);
        chain_normalise(second_norm, [second, second_inverse], slope, of_second_norm);
        let back = pull(narrow, of_narrow, Matrix::new(units, hidden), slope);
        set_product(of_units, Matrix::new(slope, width), back);
        Activation::Relu.chain_in_place(of_units, units);
        let back = pull(widen, of_widen, Matrix::new(middle, width), of_units);
        add_product(slope, Matrix::new(of_units, hidden), back);

        let [of_mixed, of_queries] = parts_mut(room.values_mut(), [mixed.len(); 2]);
        chain_normalise(first_norm, [first, first_inverse], slope, of_first_norm);
        let back = pull(join, of_join, Matrix::new(mixed, width), slope);
        set_product(of_mixed, Matrix::new(slope, width), back);
        chain_turn(of_mixed, [mixed, rows.turns], -1.0, slopes.angles);
        let mut start = 0;
        for &(count, source) in tasks {
            let (own, keys) = (start..start + count * width, source.keys.len());
            let own_shares;
            (own_shares, shares) = shares.split_at(count * heads * keys / width);
            let [of_keys, of_values] =
                [&mut of_keys, &mut of_values].map(|of| take_front(of, keys));
            let into = [&mut of_queries[own.clone()], of_keys, of_values];
            let (queries, slope) = (&queries[own.clone()], &of_mixed[own.clone()]);
            self.shape.split().pull(queries, source, own_shares, slope, into);
            start = own.end;
        }
        self.chain_project((query, of_query), (rows, queries), of_queries, &mut slopes);
    }
}

/// `out = input·W`. Returns the bias, which the next pass over `out` adds.
fn multiply<'a, T: Real>(out: &mut [T], weights: &'a [T], input: Matrix<'_, T>) -> &'a [T] {
    let affine = Affine::new(weights, weights.len() / (input.shape()[1] + 1));
    set_product(out, input, affine.matrix);
    affine.bias
}

/// Adds to the `gradient` of an affine map, and returns Wᵀ, which takes `slope` to its input.
fn pull<'a, T: Real>(
    weights: &'a [T],
    gradient: &mut [T],
    input: Matrix<'_, T>,
    slope: &[T],
) -> Matrix<'a, T> {
    let [rows, inputs] = input.shape();
    let outputs = slope.len() / rows;
    let (of_matrix, of_bias) = gradient.split_at_mut(inputs * outputs);
    add_rows(of_bias, slope);
    add_cross_product(of_matrix, input, Matrix::new(slope, outputs));
    Affine::new(weights, outputs).matrix.transposed()
}
