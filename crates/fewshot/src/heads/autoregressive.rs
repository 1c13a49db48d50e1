//! The autoregressive head: p(y) = Πᵢ p(yᵢ | y₁ … yᵢ₋₁), each factor a mixture of Gaussians that
//! one network gives from the code and the earlier columns (as in Uria, Murray and Larochelle 2013).

use std::{ops::Range, sync::Arc};

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, episodes::Target, fewshot::Regression, settings::within};
use priorwise_models::{Net, host};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::{Density, MixtureHead, MixtureSettings};
use crate::{
    Error, Hypothesis, Prediction, black_box::perceptron, points::select_rows,
    prediction::squared_distance,
};

/// The size of an autoregressive head.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AutoregressiveSettings {
    /// The width of the code, and of the network's two hidden layers.
    pub width: usize,
    /// Each column's distribution, given those before it.
    pub conditional: MixtureSettings,
    /// The density and the samples are exact, but a later column's mean, deviation and quantiles
    /// are averages over this many values of the earlier ones.
    pub paths: usize,
}

impl Default for AutoregressiveSettings {
    fn default() -> Self {
        Self { width: 64, conditional: MixtureSettings::default(), paths: 64 }
    }
}

/// Each column given those before it.
#[derive(Module, Debug)]
pub struct AutoregressiveHead {
    /// From the code, the label with its later columns zeroed, and the mask that zeroed them.
    net: Net,
    conditional: MixtureHead,
    columns: usize,
    #[module(skip)]
    settings: AutoregressiveSettings,
}

impl AutoregressiveHead {
    /// Refuses more than 256 columns, as the work grows with their square.
    pub fn new(
        columns: usize,
        settings: AutoregressiveSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let AutoregressiveSettings { width, conditional, paths } = settings;
        within("label columns", columns, 1..=256)?;
        within("paths", paths, 1..=4096)?;
        within("width", width, 1..=4096)?;
        let conditional = MixtureHead::new(1, conditional)?;
        let net =
            perceptron(width + 2 * columns, &[width; 2], conditional.width(), 1.0, key, device)?;
        Ok(Self { net, conditional, columns, settings })
    }

    /// The mixture's code for each row and each of `columns`, `[rows · columns, width]`.
    fn conditionals(
        &self,
        codes: Tensor<2>,
        labels: Tensor<2>,
        columns: Range<usize>,
    ) -> Tensor<2> {
        let ([rows, width], count) = (codes.dims(), columns.len());
        let earlier = |column| (0..self.columns).map(move |other| f64::from(other < column));
        let mask = columns.flat_map(earlier).collect();
        let mask = host::tensor(mask, [1, count, self.columns], &codes);
        let inputs = vec![
            codes.unsqueeze_dim::<3>(1).expand([rows, count, width]),
            labels.unsqueeze_dim::<3>(1) * mask.clone(),
            mask.expand([rows, count, self.columns]),
        ];
        self.net.forward(Tensor::cat(inputs, 2).flatten::<2>(0, 1).unsqueeze()).squeeze_dim(0)
    }

    /// [`Self::conditionals`] on the host, as a distribution of one column.
    fn given(
        &self,
        codes: &Tensor<2>,
        labels: &[f64],
        columns: Range<usize>,
    ) -> Arc<dyn Hypothesis> {
        let labels = host::tensor(labels.to_vec(), [codes.dims()[0], self.columns], codes);
        self.conditional.hypothesis(self.conditionals(codes.clone(), labels, columns))
    }

    /// Fills in labels column by column, with what `choose` takes from each conditional.
    fn walk(
        &self,
        codes: &Tensor<2>,
        columns: Range<usize>,
        choose: impl Fn(usize, Arc<dyn Hypothesis>) -> Vec<f64>,
    ) -> Vec<f64> {
        let mut labels = vec![0.0; codes.dims()[0] * self.columns];
        for column in columns {
            let chosen = choose(column, self.given(codes, &labels, column..column + 1));
            labels.chunks_exact_mut(self.columns).zip(chosen).for_each(|(row, y)| row[column] = y);
        }
        labels
    }
}

/// `[columns][paths]` probabilities that are evenly spread in each column (McKay et al. 1979).
/// It is a rule of integration, so it is the same for every row and every call.
fn latin_hypercube(columns: usize, paths: usize) -> Vec<Vec<f64>> {
    let shuffled = |key: Key| {
        let mut levels: Vec<_> = (0..paths).map(|at| (at as f64 + 0.5) / paths as f64).collect();
        levels.shuffle(&mut key.rng());
        levels
    };
    Key::new(0).indices(0..columns).into_iter().map(shuffled).collect()
}

impl Density for AutoregressiveHead {
    fn width(&self) -> usize {
        self.settings.width
    }

    fn log_prob(&self, codes: Tensor<2>, labels: Tensor<2>) -> Tensor<2> {
        let [rows, columns] = labels.dims();
        let conditionals = self.conditionals(codes, labels.clone(), 0..columns);
        let terms = self.conditional.log_prob(conditionals, labels.reshape([rows * columns, 1]));
        terms.reshape([rows, columns]).sum_dim(1)
    }

    fn hypothesis(&self, codes: Tensor<2>) -> Arc<dyn Hypothesis> {
        let (rows, levels) = (codes.dims()[0], latin_hypercube(self.columns, self.settings.paths));
        // Nothing depends on the last column.
        let path = |path: usize| {
            self.walk(&codes, 0..self.columns - 1, |column, conditional| {
                let conditional = Prediction::new(&[rows], Target::Real(1), vec![conditional]);
                conditional.quantile(levels[column][path]).values().to_vec()
            })
        };
        let paths = (0..self.settings.paths).map(path).collect();
        Arc::new(Chain { head: self.clone(), codes, paths })
    }
}

struct Chain {
    head: AutoregressiveHead,
    codes: Tensor<2>,
    /// Labels `[rows, columns]` that stand for the joint distribution.
    paths: Vec<Vec<f64>>,
}

impl Chain {
    fn conditionals(&self, labels: &[f64]) -> Arc<dyn Hypothesis> {
        self.head.given(&self.codes, labels, 0..self.head.columns)
    }

    /// Integrates the earlier columns out of a figure of each conditional.
    fn marginal(&self, of: impl Fn(&dyn Hypothesis) -> Vec<f64>) -> Vec<f64> {
        let (mut sums, count) = (vec![0.0; self.paths[0].len()], self.paths.len() as f64);
        for path in &self.paths {
            let values = of(self.conditionals(path).as_ref());
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value / count);
        }
        sums
    }
}

impl Hypothesis for Chain {
    fn log_prob(&self, labels: &[f64]) -> Vec<f64> {
        let terms = self.conditionals(labels).log_prob(labels);
        terms.chunks_exact(self.head.columns).map(|row| row.iter().sum()).collect()
    }

    fn sample(&self, rows: &[usize], key: Key) -> Vec<f64> {
        if rows.is_empty() {
            return Vec::new();
        }
        let codes = select_rows(self.codes.clone(), rows.iter().copied());
        let all: Vec<_> = (0..rows.len()).collect();
        self.head.walk(&codes, 0..self.head.columns, |column, conditional| {
            conditional.sample(&all, key.index(column as u64))
        })
    }

    fn mean(&self) -> Vec<f64> {
        self.marginal(|conditional| conditional.mean())
    }

    fn variance(&self) -> Vec<f64> {
        let mean = self.mean();
        self.marginal(|conditional| squared_distance(conditional, &mean))
    }

    fn cdf(&self, values: &[f64]) -> Vec<f64> {
        self.marginal(|conditional| conditional.cdf(values))
    }
}
