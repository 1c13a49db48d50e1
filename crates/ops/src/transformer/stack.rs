//! All layers, for a few tasks whose rows lie one after another without padding.

use std::ops::Range;

use super::{
    Transformer,
    layer::{Layer, Rows, Slopes},
};
use crate::{
    attention::Source,
    cpu::{Buffer, Real, add, parts, parts_mut, vectorised},
};

/// Each task has its context rows and then its queries.
pub(super) struct Stack<'a> {
    pub(super) shape: Transformer,
    /// The context rows of each task.
    pub(super) counts: &'a [usize],
    /// The queries of every task.
    pub(super) queries: usize,
    /// Whether the shares of attention are kept, for a way back.
    pub(super) tracked: bool,
}

/// Some rows of each task.
#[derive(Clone, Copy)]
enum Part {
    Context,
    Queries,
}

impl Stack<'_> {
    fn context_rows(&self) -> usize {
        self.counts.iter().sum()
    }

    pub(super) fn rows(&self) -> usize {
        self.context_rows() + self.counts.len() * self.queries
    }

    /// Nothing attends to the last layer's context rows, so only the queries pass through it.
    fn is_last(&self, layer: usize) -> bool {
        layer + 1 == self.shape.layers
    }

    /// The rows of a task with `count` context rows that pass through `layer`.
    fn passing(&self, layer: usize, count: usize) -> usize {
        self.queries + if self.is_last(layer) { 0 } else { count }
    }

    /// What `layer` keeps: its own pass, the keys, the values and the shares.
    fn sizes(&self, layer: usize) -> [usize; 4] {
        let rows = self.counts.iter().map(|&count| self.passing(layer, count)).sum();
        let pairs: usize =
            self.counts.iter().map(|&count| count * self.passing(layer, count)).sum();
        let memory = self.context_rows() * self.shape.width;
        let shares = if self.tracked { pairs * self.shape.heads } else { 0 };
        // Whole cache lines keep the next layer aligned.
        let pass = self.shape.kept_sizes(rows).iter().sum::<usize>();
        [pass, memory, memory, shares].map(|size| size.next_multiple_of(LINE))
    }

    /// Where the part of `layer` starts in `kept`, or the size of all.
    pub(super) fn start(&self, layer: usize) -> usize {
        (0..layer).flat_map(|layer| self.sizes(layer)).sum()
    }

    /// Where `part` of each task lies among all rows, which have `width` numbers each.
    fn places(&self, part: Part, width: usize) -> impl Iterator<Item = Range<usize>> {
        self.counts.iter().scan(0, move |start, &count| {
            let [first, split, end] =
                [0, count, count + self.queries].map(|at| *start + at * width);
            *start = end;
            Some(if matches!(part, Part::Context) { first..split } else { split..end })
        })
    }

    /// `part` of the rows of `all`, or nothing if that is empty.
    fn gather<T: Real>(&self, part: Part, all: &[T]) -> Vec<T> {
        let places = self.places(part, all.len() / self.rows());
        places.map(|place| &all[place]).collect::<Vec<_>>().concat()
    }

    /// The adjoint of [`Stack::gather`], added to `all`.
    fn scatter<T: Real>(&self, part: Part, mut some: &[T], all: &mut [T]) {
        vectorised!(for place in self.places(part, all.len() / self.rows()) {
            let own;
            (own, some) = some.split_at(place.len());
            add(&mut all[place], own);
        });
    }

    /// Each task's keys and values in `layer`, with the number of its rows that attend to them.
    pub(super) fn sources<'b, T>(
        &self,
        layer: usize,
        [mut keys, mut values]: [&'b [T]; 2],
    ) -> Vec<(usize, Source<'b, T>)> {
        let task = |&count: &usize| {
            let [keys, values] = [&mut keys, &mut values]
                .map(|all| all.split_off(..count * self.shape.width).unwrap_or_default());
            (self.passing(layer, count), Source { keys, values })
        };
        self.counts.iter().map(task).collect()
    }

    /// The pass, the keys, the values and the shares of `layer`.
    pub(super) fn kept_by<'b, T>(&self, layer: usize, kept: &'b [T]) -> [&'b [T]; 4] {
        let [pass, keys, values, shares] = parts(&kept[self.start(layer)..], self.sizes(layer));
        let memory = self.context_rows() * self.shape.width;
        [pass, &keys[..memory], &values[..memory], shares]
    }

    /// The rows that enter `layer`.
    fn input_of<'b, T>(&self, layer: usize, first: &'b [T], kept: &'b [T]) -> &'b [T] {
        layer.checked_sub(1).map_or(first, |below| &kept[self.start(below)..][..first.len()])
    }

    /// Fills `kept`. The last layer's pass starts with the outputs of the queries.
    pub(super) fn forward<T: Real>(&self, weights: &[T], rows: Rows<'_, T>, kept: &mut [T]) {
        let context_turns = self.gather(Part::Context, rows.turns);
        for index in 0..self.shape.layers {
            let layer = Layer::new(self.shape, weights, index);
            let (earlier, own) = kept.split_at_mut(self.start(index));
            let [pass, keys, values, shares] = parts_mut(own, self.sizes(index));
            let input = self.input_of(index, rows.values, earlier);
            let context = self.gather(Part::Context, input);
            let [keys, values] = [keys, values].map(|all| &mut all[..context.len()]);
            layer.remember(Rows { values: &context, turns: &context_turns }, [keys, values]);

            let tasks = self.sources(index, [keys, values]);
            if !self.is_last(index) {
                layer.forward(Rows { values: input, ..rows }, &tasks, pass, shares);
            } else if self.queries > 0 {
                let [values, turns] =
                    [input, rows.turns].map(|all| self.gather(Part::Queries, all));
                layer.forward(Rows { values: &values, turns: &turns }, &tasks, pass, shares);
            }
        }
    }

    /// From the `slope` of the outputs, adds to `slopes`, which start at zero, and to `gradient`.
    pub(super) fn backward<T: Real>(
        &self,
        (weights, gradient): (&[T], &mut [T]),
        (rows, kept): (Rows<'_, T>, &[T]),
        slope: &[T],
        slopes: Slopes<'_, T>,
    ) {
        let Slopes { values: of_rows, angles: of_angles } = slopes;
        let context_turns = self.gather(Part::Context, rows.turns);
        let mut of_context_angles = self.gather(Part::Context, of_angles);
        let memory = self.context_rows() * self.shape.width;
        let mut room = Buffer::new::<T>(3 * memory);
        let [of_keys, of_values, of_context] = parts_mut(room.values_mut(), [memory; 3]);
        for index in (0..self.shape.layers).rev() {
            let layer = Layer::new(self.shape, weights, index);
            let gradient = &mut gradient[self.shape.span(index)];
            let [pass, keys, values, shares] = self.kept_by(index, kept);
            let input = self.input_of(index, rows.values, kept);
            let tasks = self.sources(index, [keys, values]);
            let mut back = |rows, values: &mut [T], angles: &mut [T]| {
                let (slopes, of_memory) = (Slopes { values, angles }, [&mut *of_keys, of_values]);
                layer.backward((rows, &tasks), [pass, shares], slopes, of_memory, gradient);
            };
            if self.is_last(index) {
                let [values, turns, mut angles] =
                    [input, rows.turns, of_angles].map(|all| self.gather(Part::Queries, all));
                let mut slope = slope.to_vec();
                back(Rows { values: &values, turns: &turns }, &mut slope, &mut angles);
                self.scatter(Part::Queries, &slope, of_rows);
                self.scatter(Part::Queries, &angles, of_angles);
            } else {
                back(Rows { values: input, ..rows }, of_rows, of_angles);
            }

            let context = self.gather(Part::Context, input);
            of_context.fill(T::zero());
            layer.chain_remember(
                (Rows { values: &context, turns: &context_turns }, [keys, values]),
                [of_keys, of_values],
                gradient,
                Slopes { values: of_context, angles: &mut of_context_angles },
            );
            self.scatter(Part::Context, of_context, of_rows);
        }
        self.scatter(Part::Context, &of_context_angles, of_angles);
    }
}

/// The `f32` numbers in a cache line.
const LINE: usize = 16;
