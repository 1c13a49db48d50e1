//! Passes through all layers, for a few rows and one set of weights.
//!
//! `values` holds every layer's output for those rows, one layer after another.

use std::{mem::swap, ops::Range};

use super::{Network, dense::Dual};
use crate::cpu::{Buffer, Real};

pub(super) struct Sweep<'a, T> {
    pub(super) network: &'a Network,
    pub(super) weights: &'a [T],
    pub(super) input: &'a [T],
}

impl<T: Real> Sweep<'_, T> {
    fn rows(&self) -> usize {
        self.input.len() / self.network.inputs()
    }

    /// Where a layer's output lies in `values`.
    fn place(&self, layer: usize) -> Range<usize> {
        let start: usize = self.network.layers[..layer].iter().map(|layer| layer.outputs).sum();
        self.rows() * start..self.rows() * (start + self.network.layers[layer].outputs)
    }

    /// A layer's input, which is `first` for the first layer.
    fn input_of<'a>(&self, layer: usize, first: &'a [T], values: &'a [T]) -> &'a [T] {
        if layer == 0 { first } else { &values[self.place(layer - 1)] }
    }

    /// `N` areas, each with room for the gradient of any layer's output.
    fn slope_areas<'a, const N: usize>(
        &self,
        buffer: &'a mut Option<Buffer>,
        room: usize,
    ) -> [&'a mut [T]; N] {
        let room = self.rows()
            * self.network.layers.iter().map(|layer| layer.outputs).fold(room, usize::max);
        let mut areas =
            buffer.insert(Buffer::new::<T>(N * room)).values_mut().chunks_exact_mut(room);
        std::array::from_fn(|_| areas.next().unwrap_or_default())
    }

    /// Fills `values` and returns the last layer's output.
    pub(super) fn forward<'a>(&self, values: &'a mut [T]) -> &'a [T] {
        for (index, layer) in self.network.layers.iter().enumerate() {
            let place = self.place(index);
            let (earlier, later) = values.split_at_mut(place.start);
            let input = self.input_of(index, self.input, earlier);
            layer.forward(
                &self.weights[self.network.span(index)],
                input,
                &mut later[..place.len()],
            );
        }
        &values[self.place(self.network.layers.len() - 1)]
    }

    /// Adds the weights' gradient to `gradient` and fills `input_slope`, each unless it is empty.
    pub(super) fn backward(
        &self,
        values: &[T],
        output_slope: &[T],
        gradient: &mut [T],
        input_slope: &mut [T],
    ) {
        let mut buffer = None;
        let [mut slope, mut below] = self.slope_areas(&mut buffer, 0);
        slope[..output_slope.len()].copy_from_slice(output_slope);
        for (index, layer) in self.network.layers.iter().enumerate().rev() {
            let (input, output) =
                (self.input_of(index, self.input, values), &values[self.place(index)]);
            let span = self.network.span(index);
            layer.backward(
                &self.weights[span.clone()],
                [input, output],
                &mut slope[..output.len()],
                gradient.get_mut(span).unwrap_or_default(),
                if index == 0 { input_slope } else { &mut below[..input.len()] },
            );
            swap(&mut slope, &mut below);
        }
    }

    /// Differentiates both passes as the weights move along `direction` (Pearlmutter 1994).
    ///
    /// Adds the tangent of the weights' gradient to `gradient`. Fills `input_slope` with the tangent
    /// of the input's gradient and `output` with that of the output, each unless it is empty.
    pub(super) fn tangents(
        &self,
        values: &[T],
        output_slope: &[T],
        direction: &[T],
        gradient: &mut [T],
        [input_slope, output]: [&mut [T]; 2],
    ) {
        let layers = &self.network.layers;
        let weights_of = |index| Dual {
            value: &self.weights[self.network.span(index)],
            tangent: &direction[self.network.span(index)],
        };
        let mut buffer = Buffer::new::<T>(self.input.len() + values.len());
        let (still, tangents) = buffer.values_mut().split_at_mut(self.input.len());
        still.fill(T::zero());
        for (index, layer) in layers.iter().enumerate() {
            let place = self.place(index);
            let (earlier, later) = tangents.split_at_mut(place.start);
            let input = Dual {
                value: self.input_of(index, self.input, values),
                tangent: self.input_of(index, still, earlier),
            };
            layer.forward_tangent(
                weights_of(index),
                input,
                &values[place.clone()],
                &mut later[..place.len()],
            );
        }
        output.copy_from_slice(&self.input_of(layers.len(), still, tangents)[..output.len()]);

        let mut buffer = None;
        let [mut slope, mut slope_tangent, mut below, mut below_tangent] =
            self.slope_areas(&mut buffer, self.network.inputs());
        slope[..output_slope.len()].copy_from_slice(output_slope);
        slope_tangent.fill(T::zero());
        for (index, layer) in layers.iter().enumerate().rev() {
            let ends = [index, index + 1].map(|at| Dual {
                value: self.input_of(at, self.input, values),
                tangent: self.input_of(at, still, tangents),
            });
            let [inputs, outputs] = ends.map(|end| end.value.len());
            layer.backward_tangent(
                weights_of(index),
                ends,
                [&mut slope[..outputs], &mut slope_tangent[..outputs]],
                &mut gradient[self.network.span(index)],
                [&mut below[..inputs], &mut below_tangent[..inputs]],
            );
            swap(&mut slope, &mut below);
            swap(&mut slope_tangent, &mut below_tangent);
        }
        input_slope.copy_from_slice(&slope_tangent[..input_slope.len()]);
    }
}
