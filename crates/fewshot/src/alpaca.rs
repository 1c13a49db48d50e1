//! ALPaCA (Harrison, Sharma and Pavone 2018): exact Bayesian inference on the last layer of a
//! meta-learned network. Here each task also has a scale of its own.
//!
//! ```text
//! v ~ inverse-Gamma(1 + a, b)        w ~ N(m, v·L·Lᵀ)        y ~ N(φ(x)·w, v)
//! ```
//!
//! φ(x) is the features and a 1. A prediction is the Gaussian with the mean and the variance of the
//! Student-t that is left when v and w are integrated out.

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::{
    Key, SettingError,
    episodes::{Target, TaskShape},
    settings::within,
};
use priorwise_infer::{inverse, preconditioner};
use priorwise_models::{DiagonalGaussian, host};
use priorwise_ops::Network;

use crate::{
    Error, Method, Outputs, Points, Prediction, Queries,
    bayesian_lda::MOST_FEATURES,
    black_box::{Embedding, FrozenEmbedding},
    versa::with_ones,
};

/// Learns the features, m, L, a and b. They start at m = 0, L = I and a = b = 1.
#[derive(Module, Debug)]
pub struct Alpaca {
    embedding: Embedding,
    /// m, `[1, features + 1, columns]`.
    mean: Param<Tensor<3>>,
    /// L but for a factor, `[1, features + 1, features + 1]`.
    root: Param<Tensor<3>>,
    /// The logarithms of that factor, a and b, `[3, 1, 1]`.
    logs: Param<Tensor<3>>,
    #[module(skip)]
    shape: TaskShape,
}

/// Each task's posterior over u and v, where w = m + L·T·u.
#[derive(Clone, Debug)]
pub struct LastLayer {
    /// T, which only keeps the arithmetic well conditioned.
    turn: Tensor<3>,
    /// The mean of u, `[tasks, features + 1, columns]`.
    shift: Tensor<3>,
    /// Its covariance over v, (TᵀT + ΨᵀΨ)⁻¹ for the support rows Ψ = φ·L·T.
    covariance: Tensor<3>,
    /// The mean of v, `[tasks, 1, columns]`.
    scale: Tensor<3>,
}

impl Alpaca {
    /// An untrained learner. Without a `features` network, it is linear in the inputs.
    pub fn new(
        shape: TaskShape,
        features: Option<Network>,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let Target::Real(columns) = shape.target else {
            let expected = "real; `BayesianLda` is the conjugate model for classes";
            return Err(SettingError::new("target", "classes", expected).into());
        };
        within("columns", columns, 1..=1 << 16)?;
        let embedding = Embedding::new(shape.inputs, features, key, device)?;
        within("features", embedding.width(), 1..=MOST_FEATURES)?;
        let mean = Tensor::zeros([1, embedding.width() + 1, columns], device);
        let root = host::identity(embedding.width() + 1, &mean);
        let [mean, root, logs] =
            [mean, root, Tensor::zeros([3, 1, 1], device)].map(Param::from_tensor);
        Ok(Self { embedding, mean, root, logs, shape })
    }

    /// The factor on L, a and b, each `[1, 1, 1]`.
    fn positives(&self) -> [Tensor<3>; 3] {
        let all = self.logs.val().exp();
        [0, 1, 2].map(|at| all.clone().narrow(0, at, 1))
    }

    /// φ·m and φ·L.
    fn prior_at(&self, features: Tensor<3>) -> (Tensor<3>, Tensor<3>) {
        let (features, [factor, ..]) = (with_ones(features), self.positives());
        (features.clone().matmul(self.mean.val()), features.matmul(self.root.val() * factor))
    }

    /// The conjugate update, from a support set whose inputs are features.
    fn posterior(&self, support: &Points) -> LastLayer {
        let ([_, a, b], mask) = (self.positives(), support.mask());
        let (expected, basis) = self.prior_at(support.inputs.clone());
        let (surprise, basis) =
            ((support.labels.clone() - expected) * mask.clone(), basis * mask.clone());
        let turn = preconditioner(&basis);
        let basis = basis.matmul(turn.clone());
        let roots = Tensor::cat(vec![turn.clone(), basis.clone()], 1);
        let covariance = inverse(roots.clone().transpose().matmul(roots));
        let shift = covariance.clone().matmul(basis.clone().transpose().matmul(surprise.clone()));
        let misfits =
            vec![turn.clone().matmul(shift.clone()), surprise - basis.matmul(shift.clone())];
        let squares = Tensor::<3>::cat(misfits, 1).square().sum_dim(1);
        let scale = (b + squares * 0.5) / (a + mask.sum_dim(1) * 0.5);
        LastLayer { turn, shift, covariance, scale }
    }

    fn outputs(&self, posterior: &LastLayer, features: Tensor<3>) -> Outputs {
        let (expected, basis) = self.prior_at(features);
        let basis = basis.matmul(posterior.turn.clone());
        let mean = expected + basis.clone().matmul(posterior.shift.clone());
        let spread = (basis.clone().matmul(posterior.covariance.clone()) * basis).sum_dim(2);
        let log_sd = (spread.clamp_min(0.0).log1p() + posterior.scale.clone().log()) * 0.5;
        let [mean, log_sd] = [mean, log_sd].map(|part| part.unsqueeze_dim(1));
        Outputs::Gaussian(DiagonalGaussian { mean, log_sd })
    }
}

impl Method for Alpaca {
    type Posterior = (FrozenEmbedding, LastLayer);

    fn shape(&self) -> TaskShape {
        self.shape
    }

    fn loss(&self, support: &Points, query: &Points, _: Key) -> Tensor<1> {
        let (support, query) = self.embedding.of_both(support, query);
        let outputs = self.outputs(&self.posterior(&support), query.inputs.clone());
        outputs.nll(&query)
    }

    fn condition(&self, support: &Points, _: Key) -> Self::Posterior {
        let (embedding, features) = self.embedding.frozen(support);
        (embedding, self.posterior(&features))
    }

    fn predict(&self, (embedding, of): &Self::Posterior, queries: &Queries, _: Key) -> Prediction {
        self.outputs(of, embedding.forward(queries.inputs.clone())).predict(&queries.counts)
    }
}
