//! The CPU kernel of the GRU. Each block of sequences runs through time on one thread.

use rayon::prelude::*;

use super::{
    Gru,
    cell::{self, SAVED_PER_UNIT},
};
use crate::cpu::{
    Affine, Buffer, Kernel, Matrix, Panels, Pass, Real, add, add_affine_gradient, chunks_or_empty,
    set_product, sum_in_order, vectorised,
};

/// Sequences in a block. It is fixed, so that the bits do not depend on the threads.
const BLOCK: usize = 32;

/// Rows gathered for one product of the recurrent weights' gradient: enough to amortise reading
/// that gradient, and few enough to stay in cache.
const GATHERED_ROWS: usize = 128;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sequence {
    pub(super) gru: Gru,
    pub(super) batch: usize,
    pub(super) time: usize,
}

/// Some of the batch's sequences, and the weights.
struct Block<'a, T> {
    gru: Gru,
    rows: usize,
    time: usize,
    from_input: Affine<'a, T>,
    from_state: Affine<'a, T>,
    inputs: &'a [T],
    start: &'a [T],
    mask: &'a [T],
    /// One-hot inputs pick a few rows of Wₓ, which is cheaper than a product.
    sparse: bool,
}

impl Sequence {
    /// The weights of the input's projection and of the state's.
    fn affine<'a, T: Real>(&self, weights: &'a [T]) -> [Affine<'a, T>; 2] {
        let parts = weights.split_at(self.gru.projections()[0].parameters());
        [parts.0, parts.1].map(|weights| Affine::new(weights, 3 * self.gru.hidden))
    }

    fn block<'a, T: Real>(
        &self,
        [weights, inputs, start, mask]: [&'a [T]; 4],
        index: usize,
    ) -> Block<'a, T> {
        let Self { gru, batch, time } = *self;
        let rows = BLOCK.min(batch - index * BLOCK);
        let own = |all: &'a [T]| {
            &all[index * BLOCK * (all.len() / batch)..][..rows * (all.len() / batch)]
        };
        let [from_input, from_state] = self.affine(weights);
        let (inputs, start, mask) = (own(inputs), own(start), own(mask));
        let sparse =
            2 * vectorised!(inputs.iter().filter(|value| !value.is_zero()).count()) < inputs.len();
        Block { gru, rows, time, from_input, from_state, inputs, start, mask, sparse }
    }
}

impl Kernel<4> for Sequence {
    fn forward<T: Real>(&self, inputs: [&[T]; 4], tracked: bool) -> (Vec<T>, Vec<Buffer>) {
        let per_sequence = self.time * self.gru.hidden;
        let mut states = vec![T::zero(); self.batch * per_sequence];
        // A single step is over before a better layout would pay.
        let panels = (self.time > 1).then(|| Panels::new(self.affine(inputs[0])[1].matrix));
        let blocks = states.par_chunks_mut(BLOCK * per_sequence).enumerate();
        let saved = blocks
            .map(|(index, states)| {
                self.block(inputs, index).forward(states, panels.as_ref(), tracked)
            })
            .collect();
        (states, saved)
    }

    fn backward<T: Real>(&self, pass: Pass<'_, T, 4>) -> [Vec<T>; 4] {
        let (Gru { inputs, hidden }, blocks) = (self.gru, pass.saved.len());
        let transposed = &Panels::new(self.affine(pass.inputs[0])[1].matrix.transposed());
        let (mut input_slopes, mut start_slopes) = (pass.zeros_for(1), pass.zeros_for(2));
        let work = (
            pass.saved,
            pass.slope.par_chunks(BLOCK * self.time * hidden),
            chunks_or_empty(&mut input_slopes, BLOCK * self.time * inputs, blocks),
            chunks_or_empty(&mut start_slopes, BLOCK * hidden, blocks),
        );
        let gradients =
            work.into_par_iter().enumerate().map(|(index, (saved, slopes, inputs, start))| {
                self.block(pass.inputs, index).backward(
                    saved.values(),
                    slopes,
                    transposed,
                    inputs,
                    start,
                )
            });
        [sum_in_order(gradients.collect::<Vec<_>>()), input_slopes, start_slopes, Vec::new()]
    }
}

impl<T: Real> Block<'_, T> {
    fn starts_at_zero(&self) -> bool {
        self.start.iter().all(T::is_zero)
    }

    fn inputs_at(&self, step: usize) -> Matrix<'_, T> {
        let width = self.gru.inputs;
        Matrix::strided(&self.inputs[step * width..], self.rows, width, self.time * width)
    }

    /// Fills `states`. If `tracked`, the result holds the state before every step and then every
    /// step's gates, both time-major.
    fn forward(&self, states: &mut [T], panels: Option<&Panels>, tracked: bool) -> Buffer {
        let (hidden, size) = (self.gru.hidden, self.rows * self.gru.hidden);
        let kept_steps = if tracked { self.time } else { 1 };
        let mut saved = Buffer::new::<T>((1 + SAVED_PER_UNIT) * kept_steps * size);
        let (befores, gates) = saved.values_mut().split_at_mut(kept_steps * size);
        let mut scratch = Buffer::new::<T>(7 * size);
        let (state, projections) = scratch.values_mut().split_at_mut(size);
        let (from_input, from_state) = projections.split_at_mut(3 * size);
        state.copy_from_slice(self.start);

        for step in 0..self.time {
            let kept = step % kept_steps;
            if tracked {
                befores[kept * size..][..size].copy_from_slice(state);
            }
            if step == 0 && self.starts_at_zero() {
                from_state.fill(T::zero());
            } else if let Some(panels) = panels {
                panels.multiply(from_state, Matrix::new(state, hidden), false, step);
            } else {
                set_product(from_state, Matrix::new(state, hidden), self.from_state.matrix);
            }
            let project = if self.sparse { Affine::apply_sparse } else { Affine::apply };
            project(self.from_input, from_input, self.inputs_at(step));
            let gates =
                gates[SAVED_PER_UNIT * kept * size..].chunks_exact_mut(SAVED_PER_UNIT * hidden);
            vectorised!(for (row, (state, gates)) in
                state.chunks_exact_mut(hidden).zip(gates).enumerate()
            {
                let (at, first_gate) = (row * self.time + step, 3 * row * hidden);
                if !self.mask[at].is_zero() {
                    cell::forward(
                        state,
                        gates,
                        &from_input[first_gate..],
                        &from_state[first_gate..],
                        self.from_state.bias,
                    );
                }
                states[at * hidden..][..hidden].copy_from_slice(state);
            });
        }
        saved
    }

    /// Returns the weights' gradient, and fills those of the inputs and the start unless empty.
    fn backward(
        &self,
        saved: &[T],
        slopes: &[T],
        transposed: &Panels,
        input_slopes: &mut [T],
        start_slope: &mut [T],
    ) -> Vec<T> {
        let (Gru { inputs, hidden }, size) = (self.gru, self.rows * self.gru.hidden);
        let (befores, gates) = saved.split_at(self.time * size);
        let mut gradient = vec![T::zero(); self.gru.parameters()];
        let (input_gradient, state_gradient) =
            gradient.split_at_mut(self.gru.projections()[0].parameters());
        let gathered_steps = (GATHERED_ROWS / self.rows).min(self.time);
        let mut scratch = Buffer::new::<T>((1 + 3 * gathered_steps) * size + self.rows * inputs);
        let (slope, rest) = scratch.values_mut().split_at_mut(size);
        let (gathered, step_slopes) = rest.split_at_mut(3 * gathered_steps * size);
        slope.fill(T::zero());

        for step in (0..self.time).rev() {
            let gate_slopes = &mut gathered[3 * (step % gathered_steps) * size..][..3 * size];
            let (befores, gates) =
                (&befores[step * size..], &gates[SAVED_PER_UNIT * step * size..]);
            let running = |row: usize| !self.mask[row * self.time + step].is_zero();
            let gates_of = |row: usize| &gates[SAVED_PER_UNIT * row * hidden..];
            vectorised!(for (row, gate_slopes) in
                gate_slopes.chunks_exact_mut(3 * hidden).enumerate()
            {
                let slope = &mut slope[row * hidden..][..hidden];
                add(slope, &slopes[(row * self.time + step) * hidden..]);
                match running(row) {
                    true => {
                        cell::backward(slope, gate_slopes, gates_of(row), &befores[row * hidden..])
                    }
                    false => gate_slopes.fill(T::zero()),
                }
            });

            add_affine_gradient(input_gradient, self.inputs_at(step), gate_slopes, self.sparse);
            if !input_slopes.is_empty() {
                set_product(
                    step_slopes,
                    Matrix::new(gate_slopes, 3 * hidden),
                    self.from_input.matrix.transposed(),
                );
                for (sequence, slope) in input_slopes
                    .chunks_exact_mut(self.time * inputs)
                    .zip(step_slopes.chunks_exact(inputs))
                {
                    sequence[step * inputs..][..inputs].copy_from_slice(slope);
                }
            }

            vectorised!(for (row, gate_slopes) in
                gate_slopes.chunks_exact_mut(3 * hidden).enumerate()
            {
                if running(row) {
                    cell::through_reset(gate_slopes, gates_of(row));
                }
            });
            if step > 0 || !start_slope.is_empty() {
                transposed.multiply(slope, Matrix::new(gate_slopes, 3 * hidden), true, step);
            }
            if step % gathered_steps == 0 {
                let length = gathered_steps.min(self.time - step) * size;
                // A zero start adds to the bias alone, which the sparse form finds out.
                let zeros = if step == 0 && self.starts_at_zero() { size } else { 0 };
                for (part, sparse) in [(0..zeros, true), (zeros..length, false)] {
                    if !part.is_empty() {
                        let gate_slopes = &gathered[3 * part.start..3 * part.end];
                        add_affine_gradient(
                            state_gradient,
                            Matrix::new(&befores[part], hidden),
                            gate_slopes,
                            sparse,
                        );
                    }
                }
            }
        }
        start_slope.copy_from_slice(&slope[..start_slope.len()]);
        gradient
    }
}
