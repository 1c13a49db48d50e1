//! The objective of MAML and its gradient in one visit to each task, which then stays in cache.

use rayon::prelude::*;

use super::{Descent, Order, kernel::Steps};
use crate::cpu::{Buffer, Kernel, Pass, Real, add, sum_of_parts, vectorised};

/// The most jobs. Each sums the meta-gradients of some tasks.
const JOBS: usize = 16;

/// Takes one set of weights, and then the inputs, labels and shares of the support and query sets.
#[derive(Clone, Debug)]
pub(super) struct AdaptedLoss {
    pub(super) inner: Steps,
    pub(super) query_rows: usize,
}

impl Kernel<7> for AdaptedLoss {
    fn forward<T: Real>(&self, arguments: [&[T]; 7], tracked: bool) -> (Vec<T>, Vec<Buffer>) {
        let [weights, inputs, labels, shares, query @ ..] = arguments;
        let (inner, parameters) = (&self.inner, weights.len());
        // One step from zero at this rate is a task's part of the mean's gradient.
        let descent = Descent { rate: -1.0 / inner.tasks as f64, steps: 1, ..inner.descent };
        let outer = Steps { descent, from_weights: false, rows: self.query_rows, ..inner.clone() };
        // A visit is about four times the work of the descent alone.
        let jobs = (4 * inner.tasks / inner.least_tasks()).clamp(1, JOBS.min(inner.tasks));

        // A job's part is its gradient, and then its loss.
        let mut parts = Buffer::new::<T>(jobs * (parameters + 1));
        let run = |(job, part): (usize, &mut [T])| {
            part.fill(T::zero());
            let (sum, loss) = part.split_at_mut(parameters);
            let mut room = [inner.history_size(), outer.history_size(), parameters, parameters]
                .map(Buffer::new::<T>);
            let [history, kept, adapted, slope] = room.each_mut().map(Buffer::values_mut);
            for task in job * inner.tasks / jobs..(job + 1) * inner.tasks / jobs {
                let support = inner.task([weights, inputs, labels, shares], task);
                support.descend_recording(history, adapted);
                let query = outer.task([adapted, query[0], query[1], query[2]], task);
                query.descend_recording(kept, slope);
                loss[0] += query.loss(kept) / T::of(inner.tasks as f64);
                match inner.descent.order {
                    Order::Exact if tracked => support.reverse(history, slope, sum, &mut []),
                    _ => vectorised!(add(sum, slope)),
                }
            }
        };
        parts.values_mut().par_chunks_mut(parameters + 1).with_max_len(1).enumerate().for_each(run);
        let loss = sum_of_parts(parts.values_mut::<T>(), jobs)[parameters];
        (vec![loss], vec![parts])
    }

    fn backward<T: Real>(&self, pass: Pass<'_, T, 7>) -> [Vec<T>; 7] {
        let gradient = &pass.saved[0].values::<T>()[..pass.inputs[0].len()];
        let mut slopes: [Vec<T>; 7] = Default::default();
        slopes[0] = gradient.iter().map(|&slope| slope * pass.slope[0]).collect();
        slopes
    }
}
