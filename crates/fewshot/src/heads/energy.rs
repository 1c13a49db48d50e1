//! The energy-based head: p(y) = b(y)·exp(−E(code, y)) / Z (LeCun et al. 2006).
//!
//! The base density b is logistic in each column, so every label has a finite log density. A grid
//! cuts b into cells of equal mass, and E is taken at the middle of a label's cell. The midpoint
//! rule for Z is then exact: the density integrates to one, and training cannot hide mass between
//! the nodes. The price is that nothing narrower than a cell is resolved, and that each row costs
//! one pass of the network for each cell.

use std::{f64::consts::PI, sync::Arc};

use burn::{
    module::Module,
    tensor::{Device, Tensor, activation::log_softmax},
};
use priorwise_core::{Key, settings::within};
use priorwise_models::{Net, host};
use rand::{RngExt, distr::Open01};
use serde::{Deserialize, Serialize};

use super::{Density, simple::categorical};
use crate::{Error, Hypothesis, black_box::perceptron};

/// The most cells in a grid, and the most that go through the network at once.
const MOST_CELLS: usize = 1 << 15;

/// Cosines of a position that the network sees. From the bare label it is slow to learn modes.
const HARMONICS: usize = 12;

/// The network and the grid of an energy-based head.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EnergySettings {
    /// The width of the code, and of the network's two hidden layers.
    pub width: usize,
    /// Cells along each column. The whole grid may have 32,768.
    pub cells: usize,
    /// The middle of the base density.
    pub centre: f64,
    /// Its scale: about the labels' deviation. The finest cells are 4·`scale`/`cells` wide.
    pub scale: f64,
}

impl Default for EnergySettings {
    fn default() -> Self {
        Self { width: 32, cells: 32, centre: 0.0, scale: 1.0 }
    }
}

/// The base density, cut into cells. The first column's index changes fastest.
#[derive(Clone, Copy, Debug)]
struct Grid {
    columns: usize,
    settings: EnergySettings,
}

fn logit(probability: f64) -> f64 {
    (probability / (1.0 - probability)).ln()
}

impl Grid {
    fn size(self) -> usize {
        self.settings.cells.pow(self.columns as u32)
    }

    /// The index of `cell` along each column.
    fn indices(self, cell: usize) -> impl Iterator<Item = usize> {
        let cells = self.settings.cells;
        (0..self.columns as u32).map(move |column| cell / cells.pow(column) % cells)
    }

    /// The cells' worth of base mass below `value`.
    fn position(self, value: f64) -> f64 {
        let EnergySettings { cells, centre, scale, .. } = self.settings;
        cells as f64 / (1.0 + ((centre - value) / scale).exp())
    }

    /// The inverse of [`Grid::position`].
    fn value(self, position: f64) -> f64 {
        let EnergySettings { cells, centre, scale, .. } = self.settings;
        centre + scale * logit((position / cells as f64).min(1.0 - f64::EPSILON))
    }

    /// The cell of `label`, and the label's log density given that it lies there.
    fn locate(self, label: &[f64]) -> (usize, f64) {
        let EnergySettings { cells, centre, scale, .. } = self.settings;
        label.iter().rev().fold((0, 0.0), |(cell, log_density), &value| {
            let index = (self.position(value) as usize).min(cells - 1);
            let distance = ((value - centre) / scale).abs();
            let log_base = -distance - 2.0 * (-distance).exp().ln_1p() - scale.ln();
            (cell * cells + index, log_density + log_base + (cells as f64).ln())
        })
    }

    /// The mean of `of` within each cell along a column.
    fn averages(self, of: impl Fn(f64) -> f64) -> Vec<f64> {
        const NODES: usize = 256;
        let node = |index: usize, at: usize| index as f64 + (at as f64 + 0.5) / NODES as f64;
        let sum = |index| (0..NODES).map(|at| of(self.value(node(index, at)))).sum::<f64>();
        (0..self.settings.cells).map(|index| sum(index) / NODES as f64).collect()
    }
}

/// A network scores each candidate label.
#[derive(Module, Debug)]
pub struct EnergyHead {
    /// From the code and the harmonics of each column, −E.
    net: Net,
    #[module(skip)]
    grid: Grid,
}

impl EnergyHead {
    /// Refuses more than three columns, or too large a grid.
    pub fn new(
        columns: usize,
        settings: EnergySettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let EnergySettings { width, cells, centre, scale } = settings;
        within("label columns", columns, 1..=3)?;
        within(
            "cells",
            cells,
            2..=(MOST_CELLS as f64).powf(1.0 / columns as f64).round() as usize,
        )?;
        within("width", width, 1..=4096)?;
        within("centre", centre, -1e9..=1e9)?;
        within("scale", scale, 1e-6..=1e9)?;
        let net = perceptron(width + columns * HARMONICS, &[width; 2], 1, 1.0, key, device)?;
        Ok(Self { net, grid: Grid { columns, settings } })
    }

    /// −E at the middle of each cell, `[rows, cells]`.
    fn logits(&self, codes: Tensor<2>) -> Tensor<2> {
        let (grid, size) = (self.grid, self.grid.size());
        let harmonics = |index: usize| {
            let angle = PI * (index as f64 + 0.5) / grid.settings.cells as f64;
            (1..=HARMONICS).map(move |order| (order as f64 * angle).cos())
        };
        let middles = (0..size).flat_map(|cell| grid.indices(cell)).flat_map(harmonics).collect();
        let middles = host::tensor(middles, [1, size, grid.columns * HARMONICS], &codes);
        let block = |codes: Tensor<2>| {
            let [rows, width] = codes.dims();
            let codes = codes.unsqueeze_dim::<3>(1).expand([rows, size, width]);
            let inputs =
                vec![codes, middles.clone().expand([rows, size, grid.columns * HARMONICS])];
            self.net.forward(Tensor::cat(inputs, 2)).reshape([rows, size])
        };
        Tensor::cat(codes.split(MOST_CELLS / size, 0).into_iter().map(block).collect(), 0)
    }
}

impl Density for EnergyHead {
    fn width(&self) -> usize {
        self.grid.settings.width
    }

    /// No gradient reaches the labels.
    fn log_prob(&self, codes: Tensor<2>, labels: Tensor<2>) -> Tensor<2> {
        let (rows, size) = (codes.dims()[0], self.grid.size());
        let (mut chosen, mut inside) = (vec![0.0; rows * size], Vec::with_capacity(rows));
        for (row, label) in host::values(labels).chunks_exact(self.grid.columns).enumerate() {
            let (cell, log_density) = self.grid.locate(label);
            chosen[row * size + cell] = 1.0;
            inside.push(log_density);
        }
        let chosen = host::tensor(chosen, [rows, size], &codes);
        let inside = host::tensor(inside, [rows, 1], &codes);
        (log_softmax(self.logits(codes), 1) * chosen).sum_dim(1) + inside
    }

    fn hypothesis(&self, codes: Tensor<2>) -> Arc<dyn Hypothesis> {
        let (grid, cells, rows) = (self.grid, self.grid.settings.cells, codes.dims()[0]);
        let choice = categorical(self.logits(codes));
        let mut marginals = vec![0.0; rows * grid.columns * cells];
        for (row, masses) in choice.mean().chunks_exact(grid.size()).enumerate() {
            // The softmax was rounded to 32 bits.
            let total: f64 = masses.iter().sum();
            for (cell, mass) in masses.iter().enumerate() {
                for (column, index) in grid.indices(cell).enumerate() {
                    marginals[(row * grid.columns + column) * cells + index] += mass / total;
                }
            }
        }
        Arc::new(Cells { grid, choice, marginals })
    }
}

struct Cells {
    grid: Grid,
    /// Over the cells.
    choice: Arc<dyn Hypothesis>,
    /// The mass at each index, `[rows, columns, cells along a column]`.
    marginals: Vec<f64>,
}

impl Cells {
    /// For each entry of `[rows, columns]`, the expectation of `of(entry, index)`.
    fn expectation(&self, of: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let sum = |(entry, masses): (usize, &[f64])| {
            masses.iter().enumerate().map(|(index, mass)| mass * of(entry, index)).sum::<f64>()
        };
        self.marginals.chunks_exact(self.grid.settings.cells).enumerate().map(sum).collect()
    }
}

impl Hypothesis for Cells {
    fn log_prob(&self, labels: &[f64]) -> Vec<f64> {
        let located = labels.chunks_exact(self.grid.columns).map(|label| self.grid.locate(label));
        let (cells, inside): (Vec<_>, Vec<_>) = located.map(|(cell, at)| (cell as f64, at)).unzip();
        self.choice.log_prob(&cells).into_iter().zip(inside).map(|(of, at)| of + at).collect()
    }

    fn sample(&self, rows: &[usize], key: Key) -> Vec<f64> {
        let mut rng = key.child("inside").rng();
        let cells = self.choice.sample(rows, key).into_iter();
        let indices = cells.flat_map(|cell| self.grid.indices(cell as usize));
        indices.map(|index| self.grid.value(index as f64 + rng.sample::<f64, _>(Open01))).collect()
    }

    fn mean(&self) -> Vec<f64> {
        let means = self.grid.averages(|value| value);
        self.expectation(|_, index| means[index])
    }

    fn variance(&self) -> Vec<f64> {
        let centre = self.grid.settings.centre;
        let squares = self.grid.averages(|value| (value - centre).powi(2));
        let squares = self.expectation(|_, index| squares[index]).into_iter();
        squares.zip(self.mean()).map(|(square, mean)| square - (mean - centre).powi(2)).collect()
    }

    fn cdf(&self, values: &[f64]) -> Vec<f64> {
        let positions: Vec<_> = values.iter().map(|&value| self.grid.position(value)).collect();
        self.expectation(|entry, index| (positions[entry] - index as f64).clamp(0.0, 1.0))
    }
}
