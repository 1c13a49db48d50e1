//! A residual convolution on a grid with any number of axes.

use std::{iter, ops::Range};

use burn::tensor::{Tensor, TensorData};
use rayon::prelude::*;

use super::{Network, kernel::cut, sweep::Sweep};
use crate::cpu::{self, Buffer, Kernel, Pass, Real, add, chunks_or_empty, into_sum, vectorised};

/// The cells that pass through the network together, in cache.
const TILE: usize = 192;

/// The most jobs for one batch of grids, each with a gradient of its own.
const MOST_JOBS: usize = 8;

/// Each cell of a row-major grid, and its two neighbours along each axis: 1 + 2·axes taps, where a
/// full filter would have 3^axes. Beyond the edges lie zeros.
#[derive(Clone, Debug, PartialEq)]
pub struct Stencil {
    /// The cells along each axis.
    pub sides: Vec<usize>,
    /// The steps from a cell to a neighbour.
    pub dilation: usize,
}

impl Stencil {
    /// The cells of the grid.
    pub fn cells(&self) -> usize {
        self.sides.iter().product()
    }

    /// The cells that one cell sees.
    pub fn taps(&self) -> usize {
        1 + 2 * self.sides.len()
    }

    /// Adds to each cell of `grids`, `[tasks, cells, channels]`, what `network` makes of its taps:
    /// the cell, and then the neighbours before and after it, from the last axis to the first.
    ///
    /// # Panics
    /// Unless `weights` is `[1, parameters]` and the network takes taps × channels to channels,
    /// row by row.
    pub fn residual(&self, network: &Network, weights: Tensor<2>, grids: Tensor<3>) -> Tensor<3> {
        if !cpu::serves(&weights) {
            return self.portable_residual(network, weights, grids);
        }
        let shape @ [tasks, ..] = self.check(network, &weights, &grids);
        let kernel = Residual { stencil: self.clone(), network: network.clone(), tasks };
        cpu::run(kernel, [weights.into_dispatch(), grids.into_dispatch()], shape)
    }

    /// The definition of [`Stencil::residual`].
    pub fn portable_residual(
        &self,
        network: &Network,
        weights: Tensor<2>,
        grids: Tensor<3>,
    ) -> Tensor<3> {
        let [tasks, cells, _] = self.check(network, &weights, &grids);
        let taps = (0..cells).flat_map(|cell| self.around(cell));
        let taps: Vec<_> = taps.map(|tap| tap.unwrap_or(cells) as i32).collect();
        let taps = Tensor::from_data(TensorData::new(taps, [cells * self.taps()]), &grids.device());
        let blank = grids.clone().narrow(1, 0, 1).zeros_like();
        let seen = Tensor::cat(vec![grids.clone(), blank], 1).select(1, taps);
        grids + network.portable_forward(weights, seen.reshape([tasks, cells, network.inputs()]))
    }

    /// The taps of `cell`, with `None` for those beyond an edge.
    #[inline(always)]
    fn around(&self, cell: usize) -> impl Iterator<Item = Option<usize>> + '_ {
        let (mut stride, steps) = (1, self.dilation);
        let along = move |&side: &usize| {
            let at = cell / stride % side;
            let before = (steps <= at).then(|| cell - steps * stride);
            let after = (steps < side - at).then(|| cell + steps * stride);
            stride *= side;
            [before, after]
        };
        iter::once(Some(cell)).chain(self.sides.iter().rev().flat_map(along))
    }

    fn check(&self, network: &Network, weights: &Tensor<2>, grids: &Tensor<3>) -> [usize; 3] {
        let shape @ [_, cells, channels] = grids.dims();
        assert!(!network.couples_rows(), "the network must treat each cell on its own");
        assert_eq!(
            (weights.dims(), cells, self.taps() * channels, channels),
            ([1, network.parameters()], self.cells(), network.inputs(), network.outputs()),
            "the weights, the cells, and the network's inputs and outputs"
        );
        shape
    }
}

#[derive(Clone, Debug)]
struct Residual {
    stencil: Stencil,
    network: Network,
    tasks: usize,
}

impl Residual {
    /// The tasks of a job. They depend on the shapes alone, so the bits do not depend on the threads.
    fn job_size(&self) -> usize {
        self.tasks.div_ceil(MOST_JOBS)
    }

    /// The taps of `cells` of one grid, `[cells, taps·channels]`.
    fn gather<'a, T: Real>(&self, grid: &[T], cells: &Range<usize>, room: &'a mut [T]) -> &'a [T] {
        let (channels, seen) =
            (self.network.outputs(), &mut room[..cells.len() * self.network.inputs()]);
        let mut places = seen.chunks_exact_mut(channels);
        cells.clone().flat_map(|cell| self.stencil.around(cell)).for_each(|tap| {
            let place = places.next().expect("there is a place for each tap");
            match tap {
                Some(tap) => place.copy_from_slice(&grid[tap * channels..][..channels]),
                None => place.fill(T::zero()),
            }
        });
        seen
    }

    /// The adjoint of [`Residual::gather`], added to `grid`.
    fn scatter<T: Real>(&self, seen: &[T], cells: &Range<usize>, grid: &mut [T]) {
        let channels = self.network.outputs();
        let mut places = seen.chunks_exact(channels);
        vectorised!(for cell in cells.clone() {
            for (tap, place) in self.stencil.around(cell).zip(&mut places) {
                if let Some(tap) = tap {
                    add(&mut grid[tap * channels..], place);
                }
            }
        });
    }
}

impl Kernel<2> for Residual {
    fn forward<T: Real>(
        &self,
        [weights, grids]: [&[T]; 2],
        tracked: bool,
    ) -> (Vec<T>, Vec<Buffer>) {
        let (network, cells) = (&self.network, self.stencil.cells());
        let (channels, width) = (network.outputs(), network.kept());
        let mut outputs = grids.to_vec();
        let mut saved = Buffer::new::<T>(if tracked { self.tasks * cells * width } else { 0 });
        (grids.par_chunks(cells * channels), outputs.par_chunks_mut(cells * channels))
            .into_par_iter()
            .zip(chunks_or_empty(saved.values_mut::<T>(), cells * width, self.tasks))
            .for_each(|((grid, output), saved)| {
                let [mut room, mut scratch] =
                    [network.inputs(), width].map(|width| Buffer::new::<T>(TILE * width));
                for tile in cut(0..cells, TILE) {
                    let kept = match tracked {
                        true => &mut saved[tile.start * width..tile.end * width],
                        false => &mut scratch.values_mut()[..tile.len() * width],
                    };
                    let seen = self.gather(grid, &tile, room.values_mut());
                    let sweep = Sweep::new(network, weights, seen, 0);
                    sweep.forward(kept);
                    vectorised!(add(&mut output[tile.start * channels..], sweep.output(kept)));
                }
            });
        (outputs, vec![saved])
    }

    fn backward<T: Real>(&self, pass: Pass<'_, T, 2>) -> [Vec<T>; 2] {
        let (network, cells, [weights, grids]) = (&self.network, self.stencil.cells(), pass.inputs);
        let (channels, width, size) = (network.outputs(), network.kept(), self.job_size());
        let (values, jobs) = (cells * channels, self.tasks.div_ceil(size));
        let mut gradients = vec![T::zero(); jobs * weights.len()];
        let mut of_grids = pass.slope.to_vec();
        (gradients.par_chunks_mut(weights.len()), of_grids.par_chunks_mut(size * values))
            .into_par_iter()
            .enumerate()
            .for_each(|(job, (gradient, of_grids))| {
                let [mut room, mut back] =
                    [(); 2].map(|()| Buffer::new::<T>(TILE * network.inputs()));
                for (task, of_grid) in (job * size..).zip(of_grids.chunks_mut(values)) {
                    for tile in cut(0..cells, TILE) {
                        let first = task * cells + tile.start;
                        let kept = &pass.saved[0].values()[first * width..][..tile.len() * width];
                        let slope = &pass.slope[first * channels..][..tile.len() * channels];
                        let seen = self.gather(&grids[task * values..], &tile, room.values_mut());
                        let of_seen = &mut back.values_mut()[..seen.len()];
                        let start = |room: &mut [T]| room.copy_from_slice(slope);
                        Sweep::new(network, weights, seen, 0)
                            .backward(kept, start, gradient, of_seen);
                        self.scatter(of_seen, &tile, of_grid);
                    }
                }
            });
        [into_sum(gradients, jobs), of_grids]
    }
}
