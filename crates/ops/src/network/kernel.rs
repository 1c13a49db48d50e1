//! The CPU kernels of a network: how rows are shared among threads and cut to fit the cache.

use std::ops::Range;

use rayon::prelude::*;

use super::{Network, sweep::Sweep};
use crate::cpu::{Buffer, Kernel, LEAST_JOB, Pass, Real, chunks_or_empty, into_sum, take_front};

/// The most rows that pass through all layers together, and the most numbers that they keep.
const TILE: usize = 128;
const TILE_VALUES: usize = 1 << 21;

/// The most jobs for one set of weights, each with a gradient of its own.
const MOST_JOBS: usize = 16;

/// All rows, numbered through the tasks, in jobs that each use one set of weights.
/// The jobs depend on the shapes alone, so the bits do not depend on the threads.
#[derive(Clone, Debug)]
pub(super) struct Batch {
    network: Network,
    sets: usize,
    rows_per_task: usize,
    rows_per_set: usize,
    rows_per_job: usize,
    rows_per_tile: usize,
}

/// Some rows of one set, its gradient, and their parts of `N` arrays to fill.
struct Job<'a, T, const N: usize> {
    rows: Range<usize>,
    gradient: &'a mut [T],
    outputs: [(&'a mut [T], usize); N],
}

impl Batch {
    /// `sets` is 1 or the number of tasks.
    pub(super) fn new(network: &Network, sets: usize, [tasks, rows_per_task]: [usize; 2]) -> Self {
        let rows_per_set = tasks / sets * rows_per_task;
        let rows_per_tile = match network.couples_rows() {
            true => rows_per_task,
            false => (TILE_VALUES / network.kept()).clamp(1, TILE),
        };
        let rows_per_job = rows_per_set
            .div_ceil(MOST_JOBS)
            .max(LEAST_JOB / network.cost())
            .next_multiple_of(rows_per_tile);
        let network = network.clone();
        Self { network, sets, rows_per_task, rows_per_set, rows_per_job, rows_per_tile }
    }

    fn rows(&self) -> usize {
        self.sets * self.rows_per_set
    }

    /// Calls `work` on every tile, with the tile's rows, its parts of `outputs` (arrays by row, or
    /// empty), and a gradient of `parameters` numbers to add to. Returns each set's gradient.
    fn for_tiles<T: Real, const N: usize>(
        &self,
        outputs: [&mut [T]; N],
        parameters: usize,
        work: impl Fn(Range<usize>, [&mut [T]; N], &mut [T]) + Sync,
    ) -> Vec<T> {
        let jobs_per_set = self.rows_per_set.div_ceil(self.rows_per_job);
        let mut parts = vec![T::zero(); jobs_per_set * self.sets * parameters];
        let mut gradients = chunks_or_empty(&mut parts, parameters, jobs_per_set * self.sets);
        let mut rest = outputs
            .map(|output| (output.len() / self.rows(), output))
            .map(|(width, output)| (output, width));
        let mut jobs = Vec::with_capacity(gradients.len());
        for set in 0..self.sets {
            let own = set * self.rows_per_set..(set + 1) * self.rows_per_set;
            for (index, rows) in cut(own, self.rows_per_job).enumerate() {
                let outputs = rest
                    .each_mut()
                    .map(|(rest, width)| (take_front(rest, rows.len() * *width), *width));
                let gradient = std::mem::take(&mut gradients[index * self.sets + set]);
                jobs.push(Job { rows, gradient, outputs });
            }
        }
        let run = |mut job: Job<'_, T, N>| {
            for rows in cut(job.rows, self.rows_per_tile) {
                let outputs = job
                    .outputs
                    .each_mut()
                    .map(|(rest, width)| take_front(rest, rows.len() * *width));
                work(rows, outputs, job.gradient);
            }
        };
        let job_size = self.rows_per_job.min(self.rows_per_set) * self.network.cost();
        jobs.into_par_iter().with_min_len((LEAST_JOB / 8).div_ceil(job_size)).for_each(run);
        into_sum(parts, jobs_per_set)
    }

    /// The part of `[sets, parameters]` that `rows` use.
    fn set_of<'a, T>(&self, weights: &'a [T], rows: &Range<usize>) -> &'a [T] {
        let set = rows.start / self.rows_per_set;
        rows_of(weights, &(set..set + 1), self.network.parameters())
    }

    /// Where a pass over `rows` keeps its numbers: in `saved`, or in `scratch` if that is empty.
    fn room<'a, T: Real>(
        &self,
        saved: &'a mut [T],
        scratch: &'a mut Option<Buffer>,
        rows: &Range<usize>,
    ) -> &'a mut [T] {
        match saved {
            [] => scratch.insert(Buffer::new::<T>(rows.len() * self.network.kept())).values_mut(),
            saved => saved,
        }
    }

    fn sweep<'a, T: Real>(
        &'a self,
        weights: &'a [T],
        inputs: &'a [T],
        rows: &Range<usize>,
    ) -> Sweep<'a, T> {
        let input = rows_of(inputs, rows, self.network.inputs());
        Sweep::new(
            &self.network,
            self.set_of(weights, rows),
            input,
            rows.start / self.rows_per_task,
        )
    }
}

pub(super) fn cut(rows: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(size).map(move |first| first..rows.end.min(first + size))
}

fn rows_of<'a, T>(all: &'a [T], rows: &Range<usize>, width: usize) -> &'a [T] {
    &all[rows.start * width..rows.end * width]
}

#[derive(Clone, Debug)]
pub(super) struct Forward(pub(super) Batch);

impl Kernel<2> for Forward {
    fn forward<T: Real>(
        &self,
        [weights, inputs]: [&[T]; 2],
        tracked: bool,
    ) -> (Vec<T>, Vec<Buffer>) {
        let (batch, width) = (&self.0, self.0.network.kept());
        let mut outputs = vec![T::zero(); batch.rows() * batch.network.outputs()];
        let mut saved = Buffer::new::<T>(if tracked { batch.rows() * width } else { 0 });
        batch.for_tiles([&mut outputs, saved.values_mut()], 0, |rows, [outputs, saved], _| {
            let mut scratch = None;
            let kept = batch.room(saved, &mut scratch, &rows);
            let sweep = batch.sweep(weights, inputs, &rows);
            sweep.forward(kept);
            outputs.copy_from_slice(sweep.output(kept));
        });
        (outputs, vec![saved])
    }

    fn backward<T: Real>(&self, pass: Pass<'_, T, 2>) -> [Vec<T>; 2] {
        let (batch, [weights, inputs]) = (&self.0, pass.inputs);
        let parameters = if pass.wanted[0] { batch.network.parameters() } else { 0 };
        let mut of_inputs = pass.zeros_for(1);
        let of_weights =
            batch.for_tiles([&mut of_inputs], parameters, |rows, [of_input], gradient| {
                let kept = rows_of(pass.saved[0].values(), &rows, batch.network.kept());
                let slope = rows_of(pass.slope, &rows, batch.network.outputs());
                let start = |room: &mut [T]| room.copy_from_slice(slope);
                batch.sweep(weights, inputs, &rows).backward(kept, start, gradient, of_input);
            });
        [of_weights, of_inputs]
    }
}

#[derive(Clone, Debug)]
pub(super) struct Pullback(pub(super) Batch);

impl Kernel<3> for Pullback {
    fn forward<T: Real>(
        &self,
        [weights, inputs, slopes]: [&[T]; 3],
        tracked: bool,
    ) -> (Vec<T>, Vec<Buffer>) {
        let (batch, network) = (&self.0, &self.0.network);
        let mut saved = Buffer::new::<T>(if tracked { batch.rows() * network.kept() } else { 0 });
        let gradients = batch.for_tiles(
            [saved.values_mut()],
            network.parameters(),
            |rows, [saved], gradient| {
                let mut scratch = None;
                let kept = batch.room(saved, &mut scratch, &rows);
                let (sweep, slope) = (
                    batch.sweep(weights, inputs, &rows),
                    rows_of(slopes, &rows, network.outputs()),
                );
                sweep.forward(kept);
                sweep.backward(kept, |room| room.copy_from_slice(slope), gradient, &mut []);
            },
        );
        (gradients, vec![saved])
    }

    /// Second derivatives commute, so the gradient of ⟨v, pullback⟩ is the tangent along v of the
    /// first-order gradients.
    fn backward<T: Real>(&self, pass: Pass<'_, T, 3>) -> [Vec<T>; 3] {
        let (batch, [weights, inputs, slopes]) = (&self.0, pass.inputs);
        let (mut of_inputs, mut of_slopes) = (pass.zeros_for(1), pass.zeros_for(2));
        let of_weights = batch.for_tiles(
            [&mut of_inputs, &mut of_slopes],
            batch.network.parameters(),
            |rows, [of_input, of_slope], gradient| {
                batch.sweep(weights, inputs, &rows).tangents(
                    rows_of(pass.saved[0].values(), &rows, batch.network.kept()),
                    batch.set_of(pass.slope, &rows),
                    |output, [slope, tangent]| {
                        of_slope.copy_from_slice(&output.tangent[..of_slope.len()]);
                        slope.copy_from_slice(rows_of(slopes, &rows, batch.network.outputs()));
                        tangent.fill(T::zero());
                    },
                    gradient,
                    of_input,
                );
            },
        );
        [of_weights, of_inputs, of_slopes]
    }
}
