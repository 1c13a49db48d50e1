//! The way through the last layer and back by matrix products, for any number of outputs.

use super::{
    kernel::Head,
    tile::{Tile, Weights, relu},
};
use crate::{
    Activation,
    cpu::{Matrix, Real, add_product, set_product, vectorised},
};

pub(super) struct Products<T> {
    gradient: Vec<T>,
}

impl<T: Real> Products<T> {
    pub(super) fn new(parameters: usize) -> Self {
        Self { gradient: vec![T::zero(); parameters] }
    }
}

impl<T: Real> Head<T> for Products<T> {
    fn forward(&mut self, tile: &mut Tile<'_, T>) {
        let Weights { outputs, last, .. } = tile.weights;
        vectorised!(tile.second.iter_mut().for_each(|value| *value = relu(*value)));
        let second = Matrix::new(tile.second, tile.columns);
        set_product(tile.outputs, Matrix::new(last, outputs).transposed(), second);
    }

    fn backward(&mut self, tile: &mut Tile<'_, T>, code_slopes: &mut [T], query_slope: &mut [T]) {
        let (Weights { width, outputs, hidden, last }, columns) = (tile.weights, tile.columns);
        let (hidden_gradient, last_gradient) = self.gradient.split_at_mut(hidden.len());

        let slopes = Matrix::new(tile.outputs, columns);
        add_product(last_gradient, Matrix::new(tile.second, columns), slopes.transposed());
        set_product(tile.spare, Matrix::new(&last[..width * outputs], outputs), slopes);
        Activation::Relu.chain_in_place(tile.spare, tile.second);

        let slopes = Matrix::new(tile.spare, columns).transposed();
        add_product(hidden_gradient, Matrix::new(tile.first, columns), slopes);
        // The second layer is spent, and takes the first one's slopes with a row for each pair.
        let matrix = Matrix::new(&hidden[..width * width], width).transposed();
        set_product(tile.second, slopes, matrix);

        let rows = tile.second.chunks_exact(width).zip(tile.codes.chunks_exact(width));
        vectorised!(for ((slopes, code), code_slope) in rows.zip(code_slopes.chunks_mut(width)) {
            let sides =
                code.iter().zip(tile.query).zip(code_slope.iter_mut().zip(&mut *query_slope));
            for (&slope, ((&a, &b), (of_code, of_query))) in slopes.iter().zip(sides) {
                let slope = slope * if a + b > T::zero() { T::one() } else { T::zero() };
                *of_code += slope;
                *of_query += slope;
            }
        });
    }

    fn gradient(self) -> Vec<T> {
        self.gradient
    }
}
