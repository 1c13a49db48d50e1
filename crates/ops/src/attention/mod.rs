//! Multi-head attention to the rows of a context that are not padding (Vaswani et al. 2017).

mod heads;

use std::sync::Arc;

use burn::tensor::{Tensor, TensorData, activation::softmax};
pub(crate) use heads::{Heads, Source};
use rayon::prelude::*;

use crate::cpu::{self, Buffer, Kernel, Pass, Real, chunks_or_empty};

/// softmax(q·kᵀ/√size)·v in each of `heads` heads of `size` columns, `[tasks, rows, width]`.
///
/// `queries` are `[tasks, rows, width]`; `keys` and `values` are `[tasks, context, width]`, and
/// only the first `counts[task]` of them count. A task without any gives zeros.
///
/// # Panics
/// On other shapes, and if `heads` does not divide the width.
pub fn attention(
    queries: Tensor<3>,
    [keys, values]: [Tensor<3>; 2],
    heads: usize,
    counts: &[usize],
) -> Tensor<3> {
    if !cpu::serves(&queries) {
        return portable_attention(queries, [keys, values], heads, counts);
    }
    let ([tasks, rows, width], context) = (queries.dims(), keys.dims()[1]);
    assert_eq!([keys.dims(), values.dims()], [[tasks, context, width]; 2], "keys and values");
    assert!(width.is_multiple_of(heads), "{heads} heads in a width of {width}");
    assert!(counts.len() == tasks && counts.iter().all(|&count| count <= context), "{counts:?}");
    let heads = Heads { count: heads, width };
    let kernel = Attention { heads, rows, context, counts: counts.into() };
    cpu::run(kernel, [queries, keys, values].map(Tensor::into_dispatch), [tasks, rows, width])
}

/// The definition of [`attention`], and what a GPU runs.
pub fn portable_attention(
    queries: Tensor<3>,
    [keys, values]: [Tensor<3>; 2],
    heads: usize,
    counts: &[usize],
) -> Tensor<3> {
    let ([tasks, rows, width], context) = (queries.dims(), keys.dims()[1]);
    let size = width / heads;
    let by_head = |all: Tensor<3>, rows| all.reshape([tasks, rows, heads, size]).swap_dims(1, 2);
    let seen = counts.iter().flat_map(|&count| (0..context).map(move |key| f32::from(key < count)));
    let seen = Tensor::<4>::from_data(
        TensorData::new(seen.collect(), [tasks, 1, 1, context]),
        (&queries.device().without_autodiff(), queries.dtype()),
    );
    let scores = by_head(queries, rows).matmul(by_head(keys, context).transpose());
    let scores = scores * (size as f64).sqrt().recip() + (seen.clone() - 1.0) * 1e30;
    let mixed = (softmax(scores, 3) * seen).matmul(by_head(values, context));
    mixed.swap_dims(1, 2).reshape([tasks, rows, width])
}

#[derive(Clone, Debug)]
struct Attention {
    heads: Heads,
    rows: usize,
    context: usize,
    counts: Arc<[usize]>,
}

impl Attention {
    /// The room for a task's shares.
    fn room(&self) -> usize {
        self.context * self.heads.count * self.rows
    }

    /// A task's queries, its keys and values, and the number of its shares.
    fn task<'a, T>(&self, task: usize, inputs: [&'a [T]; 3]) -> (&'a [T], Source<'a, T>, usize) {
        let ([queries, keys, values], width) = (inputs, self.heads.width);
        let [keys, values] = [keys, values]
            .map(|all| &all[task * self.context * width..][..self.counts[task] * width]);
        let shares = self.counts[task] * self.heads.count * self.rows;
        (&queries[task * self.rows * width..][..self.rows * width], Source { keys, values }, shares)
    }
}

impl Kernel<3> for Attention {
    fn forward<T: Real>(&self, inputs: [&[T]; 3], tracked: bool) -> (Vec<T>, Vec<Buffer>) {
        let (tasks, mut mixed) = (self.counts.len(), vec![T::zero(); inputs[0].len()]);
        let mut saved = Buffer::new::<T>(if tracked { tasks * self.room() } else { 0 });
        let rooms = chunks_or_empty(saved.values_mut(), self.room(), tasks);
        let parts = mixed.par_chunks_mut(self.rows * self.heads.width).zip(rooms);
        parts.enumerate().for_each(|(task, (mixed, room))| {
            let (queries, source, shares) = self.task(task, inputs);
            self.heads.attend(queries, source, room.get_mut(..shares).unwrap_or_default(), mixed);
        });
        (mixed, vec![saved])
    }

    fn backward<T: Real>(&self, pass: Pass<'_, T, 3>) -> [Vec<T>; 3] {
        let (inputs, slope, saved) = (pass.inputs, pass.slope, pass.saved[0].values::<T>());
        let mut slopes = inputs.map(|input| vec![T::zero(); input.len()]);
        let [of_queries, of_keys, of_values] = slopes.each_mut().map(|all| {
            let size = all.len() / self.counts.len();
            all.par_chunks_mut(size)
        });
        let parts = (of_queries, of_keys, of_values).into_par_iter().enumerate();
        parts.for_each(|(task, (of_queries, of_keys, of_values))| {
            let (queries, source, shares) = self.task(task, inputs);
            let [of_keys, of_values] = [of_keys, of_values].map(|of| &mut of[..source.keys.len()]);
            let (shares, slope) = (
                &saved[task * self.room()..][..shares],
                &slope[task * queries.len()..][..queries.len()],
            );
            self.heads.pull(queries, source, shares, slope, [of_queries, of_keys, of_values]);
        });
        slopes
    }
}
