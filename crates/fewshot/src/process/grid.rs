//! The convolutional aggregator (Gordon et al. 2020): a set convolution carries the context onto a
//! fixed grid, a convolutional network works on that, and a second one carries it to the queries.
//!
//! Both set convolutions have the separable kernel ∏ₐ max(0, 1 − |xₐ − cellₐ|/stepₐ), so a point
//! touches only the 2^axes cells around it, however large the grid.

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, SettingError, fewshot::Ragged, settings::within};
use priorwise_models::{Net, host};
use priorwise_ops::Stencil;
use serde::{Deserialize, Serialize};

use super::aggregate::Parts;
use crate::{Error, Points, black_box::perceptron, points::select_rows};

const MOST_AXES: usize = 8;
const MOST_CELLS: usize = 1 << 18;
/// Of cells × width, which is what a task keeps of its context.
const MOST_VALUES: usize = 1 << 23;
/// The same over the tasks of a batch.
const MOST_BATCH_VALUES: usize = 1 << 27;

/// Below this density a cell's means fade to zero, so that they are continuous in the inputs.
const FAINT: f64 = 0.01;

/// Evenly spaced cells along one input, the first at `low` and the last at `high`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Axis {
    /// The least input that is accepted.
    pub low: f64,
    /// The greatest.
    pub high: f64,
    /// At least two. A step should be about a third of the shortest length scale, or less.
    pub cells: usize,
}

impl Axis {
    /// The cell at or before `input`, and the steps from it to `input`: from 0 to 1.
    fn locate(self, input: f64) -> (usize, f64) {
        let last = (self.cells - 1) as f64;
        // Only padding and rounding lie outside.
        let steps = ((input - self.low) / (self.high - self.low) * last).clamp(0.0, last);
        let before = (steps as usize).min(self.cells - 2);
        (before, steps - before as f64)
    }
}

/// The grid and its network. A grid has up to 8 axes and 2¹⁸ cells, and cells × width is at most 2²³.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GridSettings {
    /// One for each input. A point outside them is refused with [`Error::OutsideGrid`].
    pub axes: Vec<Axis>,
    /// A residual block for each, in which a cell sees those this many steps away along each axis.
    /// Their sum is how far a context point reaches.
    pub dilations: Vec<usize>,
}

impl GridSettings {
    /// Two rounds of blocks with the dilations 1, 2, 4 …, up to 16 or a third of the longest axis.
    pub fn new(axes: Vec<Axis>) -> Self {
        let longest = axes.iter().fold(3, |most, axis| axis.cells.max(most));
        let round = [1, 2, 4, 8, 16].into_iter().filter(|dilation| 3 * dilation <= longest);
        Self { axes, dilations: round.clone().chain(round).collect() }
    }

    fn check(&self, inputs: usize, width: usize) -> Result<(), SettingError> {
        within("inputs of a grid", inputs, 1..=MOST_AXES)?;
        within("axes", self.axes.len(), inputs..=inputs)?;
        for &Axis { low, high, cells } in &self.axes {
            within("cells of an axis", cells, 2..=MOST_CELLS)?;
            // Inputs have 32 bits, which must still tell places within a step apart.
            let finest = 1e-5 * low.abs().max(high.abs()).max(1e-25) * (cells - 1) as f64;
            if !(high - low >= finest && ((high - low) as f32).is_finite()) {
                let expected = "finite and rising, with steps that 32-bit numbers resolve";
                return Err(SettingError::new("axis", format!("{low} to {high}"), expected));
            }
        }
        within("cells of the grid", self.cells(), 2..=MOST_CELLS)?;
        within("cells × width", self.cells().saturating_mul(width), 2..=MOST_VALUES)?;
        within("blocks", self.dilations.len(), 1..=64)?;
        self.dilations.iter().try_for_each(|&steps| within("dilation", steps, 1..=MOST_CELLS))
    }

    fn cells(&self) -> usize {
        self.axes.iter().fold(1, |cells, axis| cells.saturating_mul(axis.cells))
    }

    fn stencil(&self, dilation: usize) -> Stencil {
        Stencil { sides: self.axes.iter().map(|axis| axis.cells).collect(), dilation }
    }

    /// Each input's offset in steps from one of the cells around `point`: the later along those axes
    /// whose bit is set in `corner`. Returns that cell, and the kernel between the two.
    fn touch(&self, point: &[f64], corner: usize, offsets: &mut [f64]) -> (usize, f64) {
        let (mut cell, mut kernel) = (0, 1.0);
        for (at, axis) in self.axes.iter().enumerate() {
            let ((before, steps), later) = (axis.locate(point[at]), corner >> at & 1);
            offsets[at] = steps - later as f64;
            cell = cell * axis.cells + before + later;
            kernel *= 1.0 - offsets[at].abs();
        }
        (cell, kernel)
    }

    /// The first set convolution, `[tasks, cells, 2 + axes + outputs]`. For the density d = Σ kernel
    /// a cell has whether it is touched, ln(1 + d), and the means under the kernel of the points'
    /// offsets and labels. The offsets keep the places that the grid is too coarse for.
    fn spread(&self, context: &Points) -> Tensor<3> {
        let ([tasks, rows, outputs], axes) = (context.labels.dims(), self.axes.len());
        let [inputs, labels] =
            [&context.inputs, &context.labels].map(|of| host::values(of.clone()));
        let (width, mut offsets) = (2 + axes + outputs, vec![0.0; axes]);
        let mut grids = vec![0.0; tasks * self.cells() * width];
        for (task, grid) in grids.chunks_exact_mut(self.cells() * width).enumerate() {
            for row in task * rows..task * rows + context.counts[task] {
                for corner in 0..1 << axes {
                    let (cell, kernel) = self.touch(&inputs[row * axes..], corner, &mut offsets);
                    let values =
                        [1.0].iter().chain(&offsets).chain(&labels[row * outputs..][..outputs]);
                    let sums = grid[cell * width + 1..].iter_mut();
                    sums.zip(values).for_each(|(sum, value)| *sum += kernel * value);
                }
            }
            for cell in grid.chunks_exact_mut(width).filter(|cell| cell[1] > 0.0) {
                let (density, divisor) = (cell[1], cell[1].max(FAINT));
                cell[2..].iter_mut().for_each(|sum| *sum /= divisor);
                (cell[0], cell[1]) = (density / divisor, density.ln_1p());
            }
        }
        host::tensor(grids, [tasks, self.cells(), width], &context.inputs)
    }
}

/// Turns a context into features on a grid, which queries then interpolate.
#[derive(Module, Debug)]
pub(super) struct Grid {
    /// From a cell's part of the context to its first features.
    lift: Net,
    blocks: Vec<Net>,
    #[module(skip)]
    settings: GridSettings,
}

impl Grid {
    pub(super) fn new(
        parts: Parts,
        settings: &GridSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let Parts { inputs, outputs, width, .. } = parts;
        settings.check(inputs, width)?;
        // The blocks together start out adding about as much as is there.
        let gain = (settings.dilations.len() as f32).sqrt().recip();
        let seen = settings.stencil(1).taps() * width;
        let block = |key| perceptron(seen, &[width], width, gain, key, device);
        let keys = key.child("blocks").indices(0..settings.dilations.len());
        Ok(Self {
            lift: parts.row_encoder(2 + inputs + outputs, key.child("lift"), device)?,
            blocks: keys.into_iter().map(block).collect::<Result<_, _>>()?,
            settings: settings.clone(),
        })
    }

    /// Refuses too many tasks at once, and the first of `inputs` that lies outside the grid.
    pub(super) fn admit(&self, inputs: &Ragged) -> Result<(), Error> {
        let values = self.settings.cells() * self.lift.network().outputs();
        within("tasks in a batch on this grid", inputs.tasks(), 0..=MOST_BATCH_VALUES / values)?;
        for task in 0..inputs.tasks() {
            for (row, point) in inputs.rows_of(task).map(|row| inputs.row(row)).enumerate() {
                for (column, (&value, axis)) in point.iter().zip(&self.settings.axes).enumerate() {
                    let (Axis { low, high, .. }, rounding) = (*axis, 1e-9 * (axis.high - axis.low));
                    if !(low - rounding..=high + rounding).contains(&value) {
                        return Err(Error::OutsideGrid { task, row, column, value, low, high });
                    }
                }
            }
        }
        Ok(())
    }

    /// Each task's features, `[tasks, cells, width]`.
    pub(super) fn encode(&self, context: &Points) -> Tensor<3> {
        let convolve = |features, (block, &dilation): (&Net, &usize)| {
            self.settings.stencil(dilation).residual(block.network(), block.weights(), features)
        };
        let features = self.lift.forward(self.settings.spread(context));
        self.blocks.iter().zip(&self.settings.dilations).fold(features, convolve)
    }

    /// The second set convolution: `features` at `queries`, as `[tasks, rows, width]`.
    pub(super) fn read(&self, features: &Tensor<3>, queries: Tensor<3>) -> Tensor<3> {
        let ([tasks, rows, axes], [_, cells, width]) = (queries.dims(), features.dims());
        let (points, mut offsets) = (host::values(queries), vec![0.0; axes]);
        let table = features.clone().reshape([tasks * cells, width]);
        let term = |corner| {
            let touch = |(row, point)| {
                let (cell, kernel) = self.settings.touch(point, corner, &mut offsets);
                (row / rows * cells + cell, kernel)
            };
            let (touched, kernels): (Vec<usize>, _) =
                points.chunks_exact(axes).enumerate().map(touch).unzip();
            select_rows(table.clone(), touched.into_iter())
                * host::tensor(kernels, [tasks * rows, 1], &table)
        };
        let sum = (0..1 << axes).map(term).reduce(|sum, term| sum + term);
        sum.expect("a point has corners").reshape([tasks, rows, width])
    }
}
