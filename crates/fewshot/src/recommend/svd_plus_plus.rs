//! SVD++ (Koren 2008), for users that it was not trained on.
//!
//! ```text
//! r̂ᵢ = bᵢ + qᵢ·(p + |N|^−½ Σ_{j ∈ N} yⱼ)
//! ```
//!
//! N is the items that the user has rated. The user's factors p are folded in by ridge regression on
//! those ratings, and the user's bias is the factor whose q is the same for all items. Training goes
//! through that fold-in, so the scale of q, which is the ridge's strength, is learned too.

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, episodes::TaskShape, settings::within};
use priorwise_models::{DiagonalGaussian, Net};

use super::check_target;
use crate::{
    Error, Method, Outputs, Points, Prediction, Queries, black_box::perceptron, ridge::Weights,
};

/// b, q and y are affine in a row's inputs, which [`Embedded`](super::Embedded) makes of its item.
#[derive(Module, Debug)]
pub struct SvdPlusPlus {
    /// To b and q.
    item: Net,
    /// To y.
    implicit: Net,
    /// ln of the deviation of a rating, `[1]`.
    log_noise: Param<Tensor<1>>,
    #[module(skip)]
    shape: TaskShape,
}

impl SvdPlusPlus {
    /// An untrained learner with so many `factors`.
    pub fn new(shape: TaskShape, factors: usize, key: Key, device: &Device) -> Result<Self, Error> {
        check_target(shape)?;
        within("factors", factors, 1..=1024)?;
        Ok(Self {
            item: perceptron(shape.inputs, &[], 1 + factors, 0.3, key.child("item"), device)?,
            implicit: perceptron(shape.inputs, &[], factors, 0.0, key.child("implicit"), device)?,
            log_noise: Param::from_tensor(Tensor::zeros([1], device)),
            shape,
        })
    }

    /// b, `[tasks, rows, 1]`, and q, `[tasks, rows, factors]`.
    fn items(&self, inputs: Tensor<3>) -> (Tensor<3>, Tensor<3>) {
        let both = self.item.forward(inputs);
        let factors = both.dims()[2] - 1;
        (both.clone().narrow(2, 0, 1), both.narrow(2, 1, factors))
    }

    /// All that multiplies q, `[tasks, factors, 1]`.
    fn fold_in(&self, support: &Points) -> Tensor<3> {
        // A sum over hundreds of items would otherwise make y learn far faster than the rest.
        const PACE: f64 = 0.1;
        let shares = support.shares(|count| PACE / (count as f64).sqrt());
        let implicit = self.implicit.forward(support.inputs.clone()).transpose().matmul(shares);
        let (bias, factors) = self.items(support.inputs.clone());
        Weights::around(implicit, factors, support.labels.clone() - bias, support.mask()).mean
    }

    fn outputs(&self, user: Tensor<3>, inputs: Tensor<3>) -> Outputs {
        let (bias, factors) = self.items(inputs);
        let mean = (bias + factors.matmul(user)).unsqueeze_dim(1);
        Outputs::Gaussian(DiagonalGaussian { mean, log_sd: self.log_noise.val().unsqueeze() })
    }
}

impl Method for SvdPlusPlus {
    type Posterior = Tensor<3>;

    fn shape(&self) -> TaskShape {
        self.shape
    }

    fn loss(&self, support: &Points, query: &Points, _: Key) -> Tensor<1> {
        self.outputs(self.fold_in(support), query.inputs.clone()).nll(query)
    }

    fn condition(&self, support: &Points, _: Key) -> Tensor<3> {
        self.fold_in(support)
    }

    fn predict(&self, user: &Tensor<3>, queries: &Queries, _: Key) -> Prediction {
        self.outputs(user.clone(), queries.inputs.clone()).predict(&queries.counts)
    }
}
