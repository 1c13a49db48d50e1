//! Passes through all layers, for a few rows and one set of weights.
//!
//! `kept` holds what every layer keeps of those rows, one layer after another.

use std::{mem::swap, ops::Range};

use super::{
    Layer, Network,
    layer::{Passes, Site, of_any_kind},
};
use crate::cpu::{Buffer, Moving, Real};

pub(super) struct Sweep<'a, T> {
    network: &'a Network,
    weights: &'a [T],
    input: &'a [T],
    rows: usize,
    support: usize,
}

impl<'a, T: Real> Sweep<'a, T> {
    /// If the network couples rows, `input` is all of those of `task`.
    pub(super) fn new(network: &'a Network, weights: &'a [T], input: &'a [T], task: usize) -> Self {
        let rows = input.len() / network.inputs();
        Self { network, weights, input, rows, support: network.support_of(task, rows) }
    }

    /// A layer's part of `kept`.
    fn place(&self, layer: usize) -> Range<usize> {
        let starts = &self.network.starts;
        self.rows * starts[layer].kept..self.rows * starts[layer + 1].kept
    }

    /// A layer's input, which is `first` for the first layer.
    fn input_of<'b>(&self, layer: usize, first: &'b [T], kept: &'b [T]) -> &'b [T] {
        let Some(below) = layer.checked_sub(1) else { return first };
        &kept[self.place(below).start..][..self.rows * self.network.layers[below].outputs()]
    }

    /// The last layer's output.
    pub(super) fn output<'b>(&self, kept: &'b [T]) -> &'b [T] {
        self.input_of(self.network.layers.len(), &[], kept)
    }

    fn site<'b>(&'b self, layer: usize, kept: &'b [T]) -> Site<&'b [T]> {
        let weights = &self.weights[self.network.span(layer)];
        Site { weights, input: self.input_of(layer, self.input, kept), support: self.support }
    }

    fn moving_site<'b>(
        &'b self,
        layer: usize,
        kept: Moving<'b, T>,
        direction: &'b [T],
    ) -> Site<Moving<'b, T>> {
        let Site { weights, input, support } = self.site(layer, kept.value);
        Site {
            weights: Moving { value: weights, tangent: &direction[self.network.span(layer)] },
            input: Moving { value: input, tangent: self.input_of(layer, &[], kept.tangent) },
            support,
        }
    }

    /// `N` areas, each with room for the slope of any layer's output.
    fn slope_areas<'b, const N: usize>(&self, buffer: &'b mut Option<Buffer>) -> [&'b mut [T]; N] {
        let room = self.rows * self.network.layers.iter().map(Layer::outputs).fold(1, usize::max);
        let mut areas =
            buffer.insert(Buffer::new::<T>(N * room)).values_mut().chunks_exact_mut(room);
        std::array::from_fn(|_| areas.next().unwrap_or_default())
    }

    /// Fills `kept`.
    pub(super) fn forward(&self, kept: &mut [T]) {
        for (index, layer) in self.network.layers.iter().enumerate() {
            let place = self.place(index);
            let (earlier, own) = kept[..place.end].split_at_mut(place.start);
            of_any_kind!(layer, layer => layer.forward(self.site(index, earlier), own));
        }
    }

    /// Adds the weights' gradient to `gradient` and fills `input_slope`, each unless it is empty.
    /// `start` fills in the slope of the output.
    pub(super) fn backward(
        &self,
        kept: &[T],
        start: impl FnOnce(&mut [T]),
        gradient: &mut [T],
        input_slope: &mut [T],
    ) {
        let mut buffer = None;
        let [mut slope, mut below] = self.slope_areas(&mut buffer);
        start(&mut slope[..self.rows * self.network.outputs()]);
        for (index, layer) in self.network.layers.iter().enumerate().rev() {
            let (site, outputs) = (self.site(index, kept), self.rows * layer.outputs());
            of_any_kind!(layer, layer => layer.backward(
                site,
                &kept[self.place(index)],
                &mut slope[..outputs],
                gradient.get_mut(self.network.span(index)).unwrap_or_default(),
                if index == 0 { input_slope } else { &mut below[..site.input.len()] },
            ));
            swap(&mut slope, &mut below);
        }
    }

    /// Differentiates both passes as the weights move along `direction` (Pearlmutter 1994).
    ///
    /// `start` is shown the moving output, and fills in its slope and that slope's tangent. The
    /// tangent of the weights' gradient is added to `gradient`, and that of the input's fills
    /// `input_slope` unless it is empty.
    pub(super) fn tangents(
        &self,
        kept: &[T],
        direction: &[T],
        start: impl FnOnce(Moving<'_, T>, [&mut [T]; 2]),
        gradient: &mut [T],
        input_slope: &mut [T],
    ) {
        let layers = &self.network.layers;
        let mut buffer = Buffer::new::<T>(kept.len());
        let tangents = buffer.values_mut();
        for (index, layer) in layers.iter().enumerate() {
            let place = self.place(index);
            let (earlier, own) = tangents[..place.end].split_at_mut(place.start);
            let site = self.moving_site(index, Moving { value: kept, tangent: earlier }, direction);
            of_any_kind!(layer, layer => layer.forward_tangent(site, &kept[place], own));
        }

        let (all, mut buffer) = (Moving { value: kept, tangent: tangents }, None);
        let [mut slope, mut slope_tangent, mut below, mut below_tangent] =
            self.slope_areas(&mut buffer);
        let output = Moving { value: self.output(kept), tangent: self.output(all.tangent) };
        let outputs = output.value.len();
        start(output, [&mut slope[..outputs], &mut slope_tangent[..outputs]]);
        for (index, layer) in layers.iter().enumerate().rev() {
            let (site, place) = (self.moving_site(index, all, direction), self.place(index));
            let (inputs, outputs) = (site.input.value.len(), self.rows * layer.outputs());
            of_any_kind!(layer, layer => layer.backward_tangent(
                site,
                Moving { value: &kept[place.clone()], tangent: &all.tangent[place] },
                [&mut slope[..outputs], &mut slope_tangent[..outputs]],
                &mut gradient[self.network.span(index)],
                match index {
                    0 => [&mut [], &mut *input_slope],
                    _ => [&mut below[..inputs], &mut below_tangent[..inputs]],
                },
            ));
            swap(&mut slope, &mut below);
            swap(&mut slope_tangent, &mut below_tangent);
        }
    }
}
