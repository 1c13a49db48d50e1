//! The CPU kernels of a transformer: how padded tasks are shared among threads.

use std::{ops::Range, sync::Arc};

use rayon::prelude::*;

use super::{
    Transformer,
    layer::{Layer, Rows, Slopes},
    rowwise::fill_turns,
    stack::Stack,
};
use crate::{
    attention::Source,
    cpu::{Buffer, Kernel, Pass, Real, sum_in_order, take_front},
};

/// The fewest rows worth a job, which has a whole gradient of its own.
const JOB_ROWS: usize = 192;
const MOST_JOBS: usize = 16;

/// The rows that pass through all layers together when nothing is kept.
const TILE: usize = 192;

/// Tasks of `context` rows, of which the first `counts[task]` are no padding, and `queries`.
#[derive(Clone, Debug)]
pub(super) struct Batch {
    pub(super) shape: Transformer,
    pub(super) counts: Arc<[usize]>,
    pub(super) context: usize,
    pub(super) queries: usize,
    /// Whether the angles are more than a placeholder.
    pub(super) rotary: bool,
}

impl Batch {
    /// The tasks of each job. They depend on the shapes alone, so the bits do not depend on threads.
    fn jobs(&self) -> Vec<Range<usize>> {
        let (tasks, rows) = (self.counts.len(), self.stack(&(0..self.counts.len()), false).rows());
        let jobs = (1 << (rows / JOB_ROWS).clamp(1, MOST_JOBS).ilog2()).min(tasks);
        (0..jobs).map(|job| job * tasks / jobs..(job + 1) * tasks / jobs).collect()
    }

    fn stack(&self, tasks: &Range<usize>, tracked: bool) -> Stack<'_> {
        let counts = &self.counts[tasks.clone()];
        Stack { shape: self.shape, counts, queries: self.queries, tracked }
    }

    /// The numbers of the padded `tasks` that are no padding, for rows of `width`.
    fn places(&self, tasks: Range<usize>, width: usize) -> impl Iterator<Item = Range<usize>> {
        let (split, end) = (self.context * width, (self.context + self.queries) * width);
        self.counts[tasks].iter().enumerate().flat_map(move |(task, count)| {
            [task * end..task * end + count * width, task * end + split..(task + 1) * end]
        })
    }

    fn without_padding<T: Real>(&self, tasks: &Range<usize>, all: &[T], width: usize) -> Vec<T> {
        let own = &all[tasks.start * (self.context + self.queries) * width..];
        self.places(tasks.clone(), width).map(|place| &own[place]).collect::<Vec<_>>().concat()
    }

    /// The reverse of [`Batch::without_padding`], into the part of `tasks` alone.
    fn pad<T: Real>(&self, tasks: &Range<usize>, mut rows: &[T], width: usize, own: &mut [T]) {
        for place in self.places(tasks.clone(), width) {
            let size = place.len();
            own[place].copy_from_slice(rows.split_off(..size).unwrap_or_default());
        }
    }

    /// Fills the `turns` of `tasks`, which are empty without angles.
    fn turn_by<T: Real>(&self, tasks: &Range<usize>, angles: &[T], turns: &mut [T]) {
        if self.rotary {
            fill_turns(turns, &self.without_padding(tasks, angles, self.shape.width / 2));
        }
    }

    /// The numbers that the turns of `rows` take.
    fn turns_of(&self, rows: usize) -> usize {
        if self.rotary { rows * self.shape.width } else { 0 }
    }

    /// Runs `tasks` through all layers. `kept` takes the turns, and then the stack's own numbers.
    fn ascend<'a, T: Real>(
        &self,
        (tasks, stack): (&Range<usize>, &Stack<'_>),
        [weights, tokens, angles]: [&[T]; 3],
        kept: &'a mut [T],
    ) -> &'a [T] {
        let (turns, kept) = kept.split_at_mut(self.turns_of(stack.rows()));
        self.turn_by(tasks, angles, turns);
        let values = self.without_padding(tasks, tokens, self.shape.width);
        stack.forward(weights, Rows { values: &values, turns }, kept);
        kept
    }

    fn kept(&self, stack: &Stack<'_>) -> usize {
        self.turns_of(stack.rows()) + stack.start(self.shape.layers)
    }
}

/// Cuts `all`, an array by task, into the parts of `jobs`.
fn by_job<'a, T>(mut all: &'a mut [T], jobs: &[Range<usize>]) -> Vec<&'a mut [T]> {
    let each = all.len() / jobs.last().map_or(1, |last| last.end);
    jobs.iter().map(|tasks| take_front(&mut all, tasks.len() * each)).collect()
}

/// Weights, tokens and angles to the outputs of the queries.
#[derive(Clone, Debug)]
pub(super) struct Forward(pub(super) Batch);

impl Kernel<3> for Forward {
    fn forward<T: Real>(&self, inputs: [&[T]; 3], tracked: bool) -> (Vec<T>, Vec<Buffer>) {
        let (batch, jobs) = (&self.0, self.0.jobs());
        let mut outputs = vec![T::zero(); batch.counts.len() * batch.queries * batch.shape.width];
        let room = |tasks| Buffer::new::<T>(batch.kept(&batch.stack(tasks, tracked)));
        let mut saved: Vec<_> = jobs.iter().map(room).collect();
        let work = (&jobs, by_job(&mut outputs, &jobs), &mut saved).into_par_iter();
        work.for_each(|(tasks, outputs, saved)| {
            let stack = batch.stack(tasks, tracked);
            let kept = batch.ascend((tasks, &stack), inputs, saved.values_mut());
            outputs
                .copy_from_slice(&stack.kept_by(batch.shape.layers - 1, kept)[0][..outputs.len()]);
        });
        (outputs, saved)
    }

    fn backward<T: Real>(&self, pass: Pass<'_, T, 3>) -> [Vec<T>; 3] {
        let (batch, jobs, [weights, tokens, _]) = (&self.0, self.0.jobs(), pass.inputs);
        let (width, slope) = (batch.shape.width, pass.slope);
        let (mut of_tokens, mut of_angles) = (vec![T::zero(); tokens.len()], pass.zeros_for(2));
        let work =
            (&jobs, pass.saved, by_job(&mut of_tokens, &jobs), by_job(&mut of_angles, &jobs));
        let gradients = work.into_par_iter().map(|(tasks, saved, of_tokens, of_angles)| {
            let (stack, each) = (batch.stack(tasks, true), batch.queries * width);
            let angles_in_row = if of_angles.is_empty() { 0 } else { width / 2 };
            let sizes = [weights.len(), stack.rows() * width, stack.rows() * angles_in_row];
            let [mut gradient, mut values, mut angles] = sizes.map(|size| vec![T::zero(); size]);
            let (turns, kept) = saved.values().split_at(batch.turns_of(stack.rows()));
            stack.backward(
                (weights, &mut gradient),
                (Rows { values: &batch.without_padding(tasks, tokens, width), turns }, kept),
                &slope[tasks.start * each..tasks.end * each],
                Slopes { values: &mut values, angles: &mut angles },
            );
            batch.pad(tasks, &values, width, of_tokens);
            batch.pad(tasks, &angles, angles_in_row, of_angles);
            gradient
        });
        [sum_in_order(gradients.collect::<Vec<_>>()), of_tokens, of_angles]
    }
}

/// Weights, the tokens of contexts and their angles to `[task, layer, key or value, row, width]`.
#[derive(Clone, Debug)]
pub(super) struct Remember(pub(super) Batch);

impl Kernel<3> for Remember {
    fn forward<T: Real>(&self, inputs: [&[T]; 3], _: bool) -> (Vec<T>, Vec<Buffer>) {
        let Batch { shape, context, ref counts, .. } = self.0;
        let (part, together) = (context * shape.width, TILE.div_ceil(context));
        let each = 2 * shape.layers * part;
        let mut memory = vec![T::zero(); counts.len() * each];
        memory.par_chunks_mut(together * each).enumerate().for_each(|(job, memory)| {
            let tasks = job * together..job * together + memory.len() / each;
            let stack = self.0.stack(&tasks, false);
            if stack.rows() == 0 {
                return;
            }
            let mut room = Buffer::new::<T>(self.0.kept(&stack));
            let kept = self.0.ascend((&tasks, &stack), inputs, room.values_mut());
            for layer in 0..shape.layers {
                let [_, keys, values, _] = stack.kept_by(layer, kept);
                for (task, (_, source)) in stack.sources(layer, [keys, values]).iter().enumerate() {
                    let own = &mut memory[task * each + 2 * layer * part..];
                    own[..source.keys.len()].copy_from_slice(source.keys);
                    own[part..][..source.values.len()].copy_from_slice(source.values);
                }
            }
        });
        (memory, Vec::new())
    }

    fn backward<T: Real>(&self, _: Pass<'_, T, 3>) -> [Vec<T>; 3] {
        unreachable!("`remember` takes its inputs out of the graph")
    }
}

/// Weights, the tokens of queries, their angles and a memory to the queries' outputs.
#[derive(Clone, Debug)]
pub(super) struct Read(pub(super) Batch);

impl Kernel<4> for Read {
    fn forward<T: Real>(&self, inputs: [&[T]; 4], _: bool) -> (Vec<T>, Vec<Buffer>) {
        let [weights, tokens, angles, memory] = inputs;
        let Batch { shape, context, queries, ref counts, .. } = self.0;
        let mut outputs = tokens.to_vec();
        outputs.par_chunks_mut(TILE * shape.width).enumerate().for_each(|(tile, values)| {
            let rows = tile * TILE..tile * TILE + values.len() / shape.width;
            let mut room = Buffer::new::<T>(shape.kept_sizes(rows.len()).iter().sum());
            let mut turns = vec![T::zero(); self.0.turns_of(rows.len())];
            fill_turns(&mut turns, angles.get(rows.start * shape.width / 2..).unwrap_or_default());
            for layer in 0..shape.layers {
                let task = |task: usize| {
                    let own = rows.end.min((task + 1) * queries) - rows.start.max(task * queries);
                    let [keys, values] = [0, 1].map(|which| {
                        let start = (2 * (task * shape.layers + layer) + which) * context;
                        &memory[start * shape.width..][..counts[task] * shape.width]
                    });
                    (own, Source { keys, values })
                };
                let tasks: Vec<_> =
                    (rows.start / queries..rows.end.div_ceil(queries)).map(task).collect();
                let (input, kept) = (Rows { values, turns: &turns }, room.values_mut());
                Layer::new(shape, weights, layer).forward(input, &tasks, kept, &mut []);
                values.copy_from_slice(&kept[..values.len()]);
            }
        });
        (outputs, Vec::new())
    }

    fn backward<T: Real>(&self, _: Pass<'_, T, 4>) -> [Vec<T>; 4] {
        unreachable!("`read` takes its inputs out of the graph")
    }
}
