//! Any method, with the item's number replaced by a learned embedding.
//!
//! ```text
//! eᵢ = W·fᵢ + δᵢ        δᵢ ~ N(0, diag τ²) a priori        q(δᵢ) = N(mᵢ, diag sᵢ²)
//! ```
//!
//! f is the item's features. Training draws δ from q and pays for KL(q ‖ prior), so an item with few
//! ratings stays where its features put it. Prediction uses m.

use std::sync::Arc;

use burn::{
    module::{Module, ModuleDisplay, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, SettingError, episodes::TaskShape, fewshot::Ragged, settings::within};
use priorwise_models::{DiagonalGaussian, Net, host};
use serde::{Deserialize, Serialize};

use super::{Users, check_items};
use crate::{
    Error, Method, Points, Prediction, Queries, black_box::perceptron, points::select_rows,
};

const INITIAL_LOG_SD: f64 = -1.5;

/// The settings of [`Embedded`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EmbeddingSettings {
    /// The numbers in an embedding.
    pub width: usize,
    /// The weight of the KL term, where 1 is variational Bayes for a loss in nats a rating.
    pub regularisation: f64,
}

impl Default for EmbeddingSettings {
    fn default() -> Self {
        Self { width: 32, regularisation: 0.3 }
    }
}

/// A method that sees each row as the item's embedding, and then the row's other inputs.
#[derive(Module, Debug)]
pub struct Embedded<M> {
    method: M,
    /// W.
    projection: Net,
    /// m, `[items, width]`.
    mean: Param<Tensor<2>>,
    /// ln s, `[items, width]`.
    log_sd: Param<Tensor<2>>,
    #[module(skip)]
    catalogue: Arc<Ragged>,
    #[module(skip)]
    shape: TaskShape,
    /// The weight of the KL term beside a loss that is a mean over ratings.
    #[module(skip)]
    penalty: f64,
}

impl<M: Method> Embedded<M> {
    /// An untrained learner for the training `users`. `method` is built for the rows that it sees.
    pub fn new(
        users: &Users,
        EmbeddingSettings { width, regularisation }: EmbeddingSettings,
        key: Key,
        device: &Device,
        method: impl FnOnce(TaskShape, Key) -> Result<M, Error>,
    ) -> Result<Self, Error> {
        let (shape, catalogue) = (users.shape(), Arc::new(users.catalogue.clone()));
        within("embedding width", width, 1..=1024)?;
        within("items × embedding width", catalogue.rows() * width, 1..=1 << 28)?;
        within("regularisation", regularisation, 0.0..=1e6)?;
        let seen = TaskShape { inputs: width + shape.inputs - 1, ..shape };
        let method = method(seen, key.child("method"))?;
        within("inputs of the method", method.shape().inputs, seen.inputs..=seen.inputs)?;
        // An embedding may lie anywhere, so the method must take any input.
        method.admit(&Ragged::new(seen.inputs, [1], vec![f32::MAX.into(); seen.inputs])?).map_err(
            |_| {
                SettingError::new(
                    "method",
                    "one with bounded inputs",
                    "one that takes any, so no grid",
                )
            },
        )?;
        let projection = perceptron(catalogue.width(), &[], width, 0.5, key, device)?;
        let zeros = Tensor::zeros([catalogue.rows(), width], device);
        let [mean, log_sd] = [zeros.clone(), zeros + INITIAL_LOG_SD].map(Param::from_tensor);
        let penalty = regularisation / users.ratings.inputs().rows() as f64;
        Ok(Self { method, projection, mean, log_sd, catalogue, shape, penalty })
    }

    /// The same embedding under a changed method, such as one that takes more steps on new tasks.
    pub fn with_method(self, change: impl FnOnce(M) -> Result<M, Error>) -> Result<Self, Error> {
        Ok(Self { method: change(self.method)?, ..self })
    }

    /// `[tasks, rows, inputs]` as the method sees it, with δ drawn from q if there is a key.
    fn embed(&self, inputs: &Tensor<3>, noise: Option<Key>) -> Tensor<3> {
        let ([tasks, rows, columns], width) = (inputs.dims(), self.mean.dims()[1]);
        let numbers = host::values(inputs.clone().narrow(2, 0, 1));
        // Each item that occurs is embedded once, however large the catalogue or the batch.
        let (mut items, mut places) = (Vec::new(), vec![None; self.catalogue.rows()]);
        let place = |&number: &f64| {
            *places[number as usize].get_or_insert_with(|| {
                items.push(number as usize);
                items.len() - 1
            })
        };
        let places: Vec<_> = numbers.iter().map(place).collect();

        let features = items.iter().flat_map(|&item| self.catalogue.row(item)).copied().collect();
        let features = host::tensor(features, [1, items.len(), self.catalogue.width()], inputs);
        let own = |table: &Param<Tensor<2>>| select_rows(table.val(), items.iter().copied());
        let mut table = self.projection.forward(features).squeeze_dim::<2>(0) + own(&self.mean);
        if let Some(key) = noise {
            let noise = host::standard_normal(table.dims(), key, inputs);
            table = DiagonalGaussian { mean: table, log_sd: own(&self.log_sd) }.sample(noise);
        }
        let embedded = select_rows(table, places.into_iter()).reshape([tasks, rows, width]);
        match columns {
            1 => embedded,
            _ => Tensor::cat(vec![embedded, inputs.clone().narrow(2, 1, columns - 1)], 2),
        }
    }
}

/// KL(q ‖ prior) of `[items, width]`, `[1]`, at the best τ² of each column: the mean of m² + s².
fn divergence(mean: Tensor<2>, log_sd: Tensor<2>) -> Tensor<1> {
    let items = mean.dims()[0] as f64;
    let prior_variances = (mean.square() + (log_sd.clone() * 2.0).exp()).mean_dim(0);
    prior_variances.log().sum() * (0.5 * items) - log_sd.sum()
}

impl<M: Method + ModuleDisplay> Method for Embedded<M> {
    type Posterior = M::Posterior;

    fn shape(&self) -> TaskShape {
        self.shape
    }

    fn admit(&self, inputs: &Ragged) -> Result<(), Error> {
        check_items(inputs, self.catalogue.rows())
    }

    fn loss(&self, support: &Points, query: &Points, key: Key) -> Tensor<1> {
        let both = Tensor::cat(vec![support.inputs.clone(), query.inputs.clone()], 1);
        let both = self.embed(&both, Some(key.child("embedding")));
        let [support, query] = [(support, 0), (query, support.rows())].map(|(points, first)| {
            points.with_inputs(both.clone().narrow(1, first, points.rows()))
        });
        self.method.loss(&support, &query, key)
            + divergence(self.mean.val(), self.log_sd.val()) * self.penalty
    }

    fn condition(&self, support: &Points, key: Key) -> M::Posterior {
        self.method.condition(&support.with_inputs(self.embed(&support.inputs, None)), key)
    }

    fn predict(&self, posterior: &M::Posterior, queries: &Queries, key: Key) -> Prediction {
        let inputs = self.embed(&queries.inputs, None);
        self.method.predict(posterior, &Queries { inputs, counts: queries.counts.clone() }, key)
    }
}

#[cfg(test)]
mod tests {
    use priorwise_ops::{DeviceName, read};

    use super::*;

    #[test]
    fn the_divergence_is_from_the_best_prior() {
        let device = DeviceName::Cpu.open().unwrap();
        let column = |values: [f32; 2]| Tensor::<1>::from_floats(values, &device).reshape([2, 1]);
        let posterior =
            DiagonalGaussian { mean: column([1., -3.]), log_sd: column([2., 2.]).log() };
        let best = DiagonalGaussian { mean: column([0., 0.]), log_sd: column([3., 3.]).log() };
        let expected = read(posterior.kl(&best).sum())[0];
        assert!((read(divergence(posterior.mean, posterior.log_sd))[0] - expected).abs() < 1e-5);
    }
}
