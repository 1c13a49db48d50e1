//! A task's whole inner loop on one thread, so that its weights stay in cache.

use rayon::prelude::*;

use super::{Descent, Order};
use crate::{
    Network,
    cpu::{
        Buffer, Kernel, LEAST_JOB, Moving, Pass, Real, add, chunks_or_empty, into_sum, vectorised,
    },
    network::sweep::Sweep,
};

/// The jobs that a backward pass aims for. Each sums the meta-gradients of some tasks.
const JOBS: usize = 8;

/// Takes the weights, inputs, labels and shares.
#[derive(Clone, Debug)]
pub(super) struct Steps {
    pub(super) network: Network,
    pub(super) descent: Descent,
    /// Whether the steps start from the weights or, to give a bare gradient, from zero.
    pub(super) from_weights: bool,
    pub(super) tasks: usize,
    pub(super) rows: usize,
}

/// One task's part of the arguments.
pub(super) struct Task<'a, T> {
    steps: &'a Steps,
    index: usize,
    weights: &'a [T],
    input: &'a [T],
    labels: &'a [T],
    shares: &'a [T],
}

impl Steps {
    pub(super) fn task<'a, T: Real>(
        &'a self,
        arguments: [&'a [T]; 4],
        index: usize,
    ) -> Task<'a, T> {
        let [weights, inputs, labels, shares] = arguments;
        let parameters = self.network.parameters();
        let own = |all: &'a [T]| &all[all.len() / self.tasks * index..][..all.len() / self.tasks];
        let weights = &weights[index * parameters % weights.len()..][..parameters];
        Task {
            steps: self,
            index,
            weights,
            input: own(inputs),
            labels: own(labels),
            shares: own(shares),
        }
    }

    /// The numbers in the record of a step: what its pass kept, and then the weights that it gave.
    fn record_size(&self) -> usize {
        self.kept() + self.network.parameters()
    }

    fn kept(&self) -> usize {
        self.rows * self.network.kept()
    }

    /// The numbers in a task's records. The weights after the last step go to the output instead.
    pub(super) fn history_size(&self) -> usize {
        (self.descent.steps - 1) * self.record_size() + self.kept()
    }

    pub(super) fn least_tasks(&self) -> usize {
        (LEAST_JOB / 16).div_ceil(self.descent.steps * self.rows * self.network.cost())
    }

    /// What a step adds to.
    fn start<T: Real>(&self, sum: &mut [T], before: &[T]) {
        if self.from_weights { sum.copy_from_slice(before) } else { sum.fill(T::zero()) }
    }
}

impl<T: Real> Task<'_, T> {
    fn sweep<'a>(&'a self, weights: &'a [T]) -> Sweep<'a, T> {
        Sweep::new(&self.steps.network, weights, self.input, self.index)
    }

    /// The slope of −rate·loss, and its tangent if there is room for it.
    fn fill_slopes(&self, output: Moving<'_, T>, [slope, tangent]: [&mut [T]; 2]) {
        let (Descent { loss, rate, .. }, width) =
            (self.steps.descent, self.steps.network.outputs());
        for (row, &share) in self.shares.iter().enumerate() {
            let own = row * width..(row + 1) * width;
            let moved = output.tangent.get(own.clone()).unwrap_or_default();
            loss.fill_slope(
                Moving { value: &output.value[own.clone()], tangent: moved },
                &self.labels[own.clone()],
                T::of(-rate) * share,
                [&mut slope[own.clone()], tangent.get_mut(own).unwrap_or_default()],
            );
        }
    }

    /// The loss of the pass that `kept` is of.
    pub(super) fn loss(&self, kept: &[T]) -> T {
        let (width, outputs) =
            (self.steps.network.outputs(), self.sweep(self.weights).output(kept));
        let rows = outputs.chunks_exact(width).zip(self.labels.chunks_exact(width));
        rows.zip(self.shares).fold(T::zero(), |sum, ((output, label), &share)| {
            sum + share * self.steps.descent.loss.of_row(output, label)
        })
    }

    fn step(&self, before: &[T], kept: &mut [T], after: &mut [T]) {
        let sweep = self.sweep(before);
        sweep.forward(kept);
        self.steps.start(after, before);
        let output = Moving { value: sweep.output(kept), tangent: &[] };
        sweep.backward(kept, |slope| self.fill_slopes(output, [slope, &mut []]), after, &mut []);
    }

    /// Descends to `end`, and fills `history`.
    pub(super) fn descend_recording(&self, history: &mut [T], end: &mut [T]) {
        let mut before = self.weights;
        for record in history.chunks_mut(self.steps.record_size()) {
            let (kept, after) = record.split_at_mut(self.steps.kept());
            if after.is_empty() {
                return self.step(before, kept, end);
            }
            self.step(before, kept, after);
            before = after;
        }
    }

    /// Descends to `end`, in memory that does not grow with the steps.
    fn descend(&self, end: &mut [T]) {
        let mut buffer = Buffer::new::<T>(self.steps.record_size());
        let (kept, before) = buffer.values_mut().split_at_mut(self.steps.kept());
        self.step(self.weights, kept, end);
        for _ in 1..self.steps.descent.steps {
            before.copy_from_slice(end);
            self.step(before, kept, end);
        }
    }

    /// Carries `slope`, that of the last weights, back through the steps: v ← v − rate·H·v. Adds the
    /// result to `sum`, and the inputs' slope to `input_slope` unless it is empty.
    pub(super) fn reverse(&self, history: &[T], slope: &[T], sum: &mut [T], input_slope: &mut [T]) {
        let (size, kept) = (self.steps.record_size(), self.steps.kept());
        let mut part = vec![T::zero(); input_slope.len()];
        let mut undo = |step: usize, direction: &[T], sum: &mut [T]| {
            let record = &history[step * size..];
            let weights = if step == 0 {
                self.weights
            } else {
                &history[(step - 1) * size + kept..step * size]
            };
            let start =
                |output: Moving<'_, T>, slopes: [&mut [T]; 2]| self.fill_slopes(output, slopes);
            self.sweep(weights).tangents(&record[..kept], direction, start, sum, &mut part);
            add(input_slope, &part);
        };
        let mut carried: Option<Buffer> = None;
        for step in (1..self.steps.descent.steps).rev() {
            let direction = carried.as_ref().map_or(slope, Buffer::values);
            let mut next = Buffer::new::<T>(slope.len());
            next.values_mut().copy_from_slice(direction);
            undo(step, direction, next.values_mut());
            carried = Some(next);
        }
        let direction = carried.as_ref().map_or(slope, Buffer::values);
        if self.steps.from_weights {
            vectorised!(add(sum, direction));
        }
        undo(0, direction, sum);
    }
}

impl Kernel<4> for Steps {
    fn forward<T: Real>(&self, arguments: [&[T]; 4], tracked: bool) -> (Vec<T>, Vec<Buffer>) {
        let parameters = self.network.parameters();
        let size =
            if tracked && self.descent.order == Order::Exact { self.history_size() } else { 0 };
        let mut ends = vec![T::zero(); self.tasks * parameters];
        let mut histories = Buffer::new::<T>(self.tasks * size);
        ends.par_chunks_mut(parameters)
            .zip(chunks_or_empty(histories.values_mut(), size, self.tasks))
            .with_min_len(self.least_tasks())
            .enumerate()
            .for_each(|(index, (end, history))| match history {
                [] => self.task(arguments, index).descend(end),
                _ => self.task(arguments, index).descend_recording(history, end),
            });
        (ends, vec![histories])
    }

    fn backward<T: Real>(&self, pass: Pass<'_, T, 4>) -> [Vec<T>; 4] {
        let (parameters, size) = (self.network.parameters(), self.history_size());
        let sets = pass.inputs[0].len() / parameters;
        // A job takes one set through some rounds, so the order of each sum depends on shapes alone.
        let rounds = (self.tasks / sets).div_ceil(JOBS.div_ceil(sets));
        let groups = (self.tasks / sets).div_ceil(rounds);
        let (mut sums, mut of_inputs) =
            (vec![T::zero(); groups * sets * parameters], pass.zeros_for(1));
        let mut jobs: Vec<_> = sums.chunks_mut(parameters).map(|sum| (sum, Vec::new())).collect();
        let width = self.rows * self.network.inputs();
        for (task, slope) in
            chunks_or_empty(&mut of_inputs, width, self.tasks).into_iter().enumerate()
        {
            jobs[task / sets / rounds * sets + task % sets].1.push((task, slope));
        }
        jobs.into_par_iter().with_min_len(self.least_tasks().div_ceil(rounds)).for_each(
            |(sum, tasks)| {
                for (task, input_slope) in tasks {
                    let slope = &pass.slope[task * parameters..][..parameters];
                    match pass.saved[0].values() {
                        [] => vectorised!(add(sum, slope)),
                        histories => {
                            let history = &histories[task * size..][..size];
                            self.task(pass.inputs, task).reverse(history, slope, sum, input_slope);
                        }
                    }
                }
            },
        );
        [into_sum(sums, groups), of_inputs, Vec::new(), Vec::new()]
    }
}
