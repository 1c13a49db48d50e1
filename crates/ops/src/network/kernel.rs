//! The CPU kernels of a network: how rows are shared among threads and cut to fit the cache.

use std::ops::Range;

use rayon::prelude::*;

use super::{Network, sweep::Sweep};
use crate::cpu::{Buffer, Kernel, Pass, Real, add, vectorised};

/// Rows that pass through all layers together.
const TILE: usize = 128;

/// The fewest multiplications worth a thread's job.
const LEAST_JOB: usize = 1 << 20;

/// The most jobs for one set of weights, each with a gradient of its own.
const MOST_JOBS: usize = 16;

/// All rows, numbered through the tasks, in jobs that each use one set of weights.
/// The jobs depend on the shapes alone, so the bits do not depend on the threads.
#[derive(Clone, Debug)]
pub(super) struct Batch {
    network: Network,
    sets: usize,
    rows_per_set: usize,
    rows_per_job: usize,
    /// The summed widths of the layers' outputs.
    units: usize,
}

/// Some rows of one set, and their parts of `N` arrays to fill.
struct Job<'a, T, const N: usize> {
    set: usize,
    rows: Range<usize>,
    outputs: [(&'a mut [T], usize); N],
}

impl Batch {
    pub(super) fn new(network: &Network, sets: usize, rows: usize) -> Self {
        let rows_per_set = rows / sets;
        let rows_per_job = rows_per_set
            .div_ceil(MOST_JOBS)
            .max(LEAST_JOB / network.parameters())
            .next_multiple_of(TILE);
        let units = network.layers.iter().map(|layer| layer.outputs).sum();
        Self { network: network.clone(), sets, rows_per_set, rows_per_job, units }
    }

    fn rows(&self) -> usize {
        self.sets * self.rows_per_set
    }

    /// Calls `work` on every tile, with the tile's set, its rows, its parts of `outputs` (arrays by
    /// row, or empty), and a gradient of `parameters` numbers to add to. Returns each set's gradient.
    fn for_tiles<T: Real, const N: usize>(
        &self,
        outputs: [&mut [T]; N],
        parameters: usize,
        work: impl Fn(usize, Range<usize>, [&mut [T]; N], &mut [T]) + Sync,
    ) -> Vec<T> {
        let mut rest = outputs
            .map(|output| (output.len() / self.rows(), output))
            .map(|(width, output)| (output, width));
        let mut jobs = Vec::new();
        for set in 0..self.sets {
            for rows in
                cut(set * self.rows_per_set..(set + 1) * self.rows_per_set, self.rows_per_job)
            {
                let outputs = rest
                    .each_mut()
                    .map(|(rest, width)| (take_front(rest, rows.len() * *width), *width));
                jobs.push(Job { set, rows, outputs });
            }
        }
        let run = |mut job: Job<'_, T, N>| {
            let mut gradient = vec![T::zero(); parameters];
            for rows in cut(job.rows, TILE) {
                let outputs = job
                    .outputs
                    .each_mut()
                    .map(|(rest, width)| take_front(rest, rows.len() * *width));
                work(job.set, rows, outputs, &mut gradient);
            }
            (job.set, gradient)
        };
        let job_size = self.rows_per_job.min(self.rows_per_set) * self.network.parameters();
        let parts: Vec<_> = jobs
            .into_par_iter()
            .with_min_len((LEAST_JOB / 8).div_ceil(job_size))
            .map(run)
            .collect();
        let mut gradients = vec![T::zero(); self.sets * parameters];
        vectorised!(for (set, part) in &parts {
            add(&mut gradients[set * parameters..], part);
        });
        gradients
    }

    fn sweep<'a, T: Real>(
        &'a self,
        weights: &'a [T],
        inputs: &'a [T],
        set: usize,
        rows: &Range<usize>,
    ) -> Sweep<'a, T> {
        let weights = rows_of(weights, &(set..set + 1), self.network.parameters());
        Sweep {
            network: &self.network,
            weights,
            input: rows_of(inputs, rows, self.network.inputs()),
        }
    }
}

fn cut(rows: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(size).map(move |first| first..rows.end.min(first + size))
}

fn take_front<'a, T>(rest: &mut &'a mut [T], length: usize) -> &'a mut [T] {
    rest.split_off_mut(..length).expect("the parts add up to the whole")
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
        let batch = &self.0;
        let mut outputs = vec![T::zero(); batch.rows() * batch.network.outputs()];
        let mut saved = Buffer::new::<T>(if tracked { batch.rows() * batch.units } else { 0 });
        batch.for_tiles([&mut outputs, saved.values_mut()], 0, |set, rows, [outputs, saved], _| {
            let mut scratch = None;
            let values = if tracked {
                saved
            } else {
                scratch.insert(Buffer::new::<T>(rows.len() * batch.units)).values_mut()
            };
            outputs.copy_from_slice(batch.sweep(weights, inputs, set, &rows).forward(values));
        });
        (outputs, vec![saved])
    }

    fn backward<T: Real>(&self, pass: Pass<'_, T, 2>) -> [Vec<T>; 2] {
        let (batch, [weights, inputs]) = (&self.0, pass.inputs);
        let parameters = if pass.wanted[0] { batch.network.parameters() } else { 0 };
        let mut input_slopes = pass.zeros_for(1);
        let gradients = batch.for_tiles(
            [&mut input_slopes],
            parameters,
            |set, rows, [input_slopes], gradient| {
                let values = rows_of(pass.saved[0].values(), &rows, batch.units);
                let slope = rows_of(pass.slope, &rows, batch.network.outputs());
                batch.sweep(weights, inputs, set, &rows).backward(
                    values,
                    slope,
                    gradient,
                    input_slopes,
                );
            },
        );
        [gradients, input_slopes]
    }
}

#[derive(Clone, Debug)]
pub(super) struct Pullback(pub(super) Batch);

impl Kernel<3> for Pullback {
    fn forward<T: Real>(
        &self,
        [weights, inputs, slopes]: [&[T]; 3],
        _: bool,
    ) -> (Vec<T>, Vec<Buffer>) {
        let batch = &self.0;
        let mut saved = Buffer::new::<T>(batch.rows() * batch.units);
        let gradients = batch.for_tiles(
            [saved.values_mut()],
            batch.network.parameters(),
            |set, rows, [values], gradient| {
                let sweep = batch.sweep(weights, inputs, set, &rows);
                sweep.forward(values);
                sweep.backward(
                    values,
                    rows_of(slopes, &rows, batch.network.outputs()),
                    gradient,
                    &mut [],
                );
            },
        );
        (gradients, vec![saved])
    }

    /// Second derivatives commute, so the gradient of ⟨v, pullback⟩ is the tangent along v of the
    /// first-order gradients.
    fn backward<T: Real>(&self, pass: Pass<'_, T, 3>) -> [Vec<T>; 3] {
        let (batch, [weights, inputs, slopes]) = (&self.0, pass.inputs);
        let parameters = batch.network.parameters();
        let (mut of_inputs, mut of_slopes) = (pass.zeros_for(1), pass.zeros_for(2));
        let of_weights = batch.for_tiles(
            [&mut of_inputs, &mut of_slopes],
            parameters,
            |set, rows, outputs, gradient| {
                let values = rows_of(pass.saved[0].values(), &rows, batch.units);
                let slope = rows_of(slopes, &rows, batch.network.outputs());
                let direction = rows_of(pass.slope, &(set..set + 1), parameters);
                batch
                    .sweep(weights, inputs, set, &rows)
                    .tangents(values, slope, direction, gradient, outputs);
            },
        );
        [of_weights, of_inputs, of_slopes]
    }
}
