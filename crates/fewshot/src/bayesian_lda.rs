//! Linear discriminant analysis with a meta-learned conjugate prior. It is MetaQDA (Zhang et al.
//! 2021) with one covariance for all classes, so that every support row informs it.
//!
//! ```text
//! Σ ~ inverse-Wishart(ν, s·I)        μ_c ~ N(m, Σ/κ)        features of class c ~ N(μ_c, Σ)
//! ```
//!
//! Σ and the μ_c integrate out, which leaves a Student-t for each class. Its heavy tails keep a
//! query that is far from all classes uncertain.

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::{
    Key, SettingError,
    episodes::{Target, TaskShape},
    settings::within,
};
use priorwise_infer::inverse;
use priorwise_models::host;
use priorwise_ops::Network;

use crate::{
    Error, Method, Outputs, Points, Prediction, Queries,
    black_box::{Embedding, FrozenEmbedding},
};

/// A task's posterior holds the square of this many numbers.
pub(crate) const MOST_FEATURES: usize = 2_048;

/// Learns m, κ, s and ν, and a power on the likelihoods, which makes up for features that are not
/// Gaussian. They start at m = 0, κ = 0.1, s = 10, ν = the number of features, and a power of 1.
///
/// Classes are equally likely. One without support rows keeps its prior.
#[derive(Module, Debug)]
pub struct BayesianLda {
    embedding: Embedding,
    /// m, `[1, 1, features]`.
    mean: Param<Tensor<3>>,
    /// The logarithms of κ, s, ν + 1 − features and the power, `[4, 1, 1]`.
    logs: Param<Tensor<3>>,
    #[module(skip)]
    shape: TaskShape,
}

/// Each task's posterior over the class means and the covariance.
#[derive(Clone, Debug)]
pub struct Discriminants {
    /// κ_c = κ + the class's rows, `[tasks, 1, classes]`.
    strengths: Tensor<3>,
    /// m_c = (κ·m + the sum of the class's rows)/κ_c, `[tasks, classes, features]`.
    means: Tensor<3>,
    /// The inverse of S = s·I + Σ_rows (x − m_c)(x − m_c)ᵀ + κ·Σ_c (m_c − m)(m_c − m)ᵀ.
    precision: Tensor<3>,
    /// ν + the task's rows, `[tasks, 1, 1]`.
    freedom: Tensor<3>,
}

impl Discriminants {
    /// The log density of `features` under each class, `[tasks, rows, classes]`, less what the
    /// classes share: (d/2)·ln r − ((ν + 1)/2)·ln(1 + r·(x − m_c)ᵀS⁻¹(x − m_c)), r = κ_c/(κ_c + 1).
    fn log_densities(&self, features: Tensor<3>) -> Tensor<3> {
        let half_width = features.dims()[2] as f64 / 2.0;
        let [of_rows, of_means] =
            [&features, &self.means].map(|points| points.clone().matmul(self.precision.clone()));
        let distances = (of_rows.clone() * features).sum_dim(2)
            + (of_means * self.means.clone()).sum_dim(2).transpose()
            - of_rows.matmul(self.means.clone().transpose()) * 2.0;
        let ratio = self.strengths.clone() / (self.strengths.clone() + 1.0);
        let tails = (distances.clamp_min(0.0) * ratio.clone()).log1p();
        ratio.log() * half_width - tails * ((self.freedom.clone() + 1.0) * 0.5)
    }
}

impl BayesianLda {
    /// An untrained learner. Without a `features` network, the inputs are the features.
    pub fn new(
        shape: TaskShape,
        features: Option<Network>,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let Target::Class(classes) = shape.target else {
            return Err(SettingError::new("target", "real", "classes, for discriminants").into());
        };
        within("classes", classes, 2..=1 << 16)?;
        let embedding = Embedding::new(shape.inputs, features, key, device)?;
        within("features", embedding.width(), 1..=MOST_FEATURES)?;
        let mean = Param::from_tensor(Tensor::zeros([1, 1, embedding.width()], device));
        let logs = Tensor::from_floats([0.1_f32, 10.0, 1.0, 1.0].map(|at| [[at.ln()]]), device);
        Ok(Self { embedding, mean, logs: Param::from_tensor(logs), shape })
    }

    /// κ, s, ν + 1 − features and the power, each `[1, 1, 1]`.
    fn positives(&self) -> [Tensor<3>; 4] {
        let all = self.logs.val().exp();
        [0, 1, 2, 3].map(|at| all.clone().narrow(0, at, 1))
    }

    /// The conjugate update, from a support set whose inputs are features.
    fn posterior(&self, support: &Points) -> Discriminants {
        let ([strength, scale, spare_freedom, _], width) =
            (self.positives(), self.embedding.width());
        let (rows, one_hot) = (support.inputs.clone() - self.mean.val(), support.labels.clone());
        let counts = one_hot.clone().sum_dim(1);
        let strengths = counts.clone() + strength.clone();
        let shifts = (one_hot.clone() / strengths.clone()).transpose().matmul(rows.clone());
        let residuals = (rows - one_hot.matmul(shifts.clone())) * support.mask();
        let roots = Tensor::cat(vec![residuals, shifts.clone() * strength.sqrt()], 1);
        let scatter = roots.clone().transpose().matmul(roots);
        Discriminants {
            precision: inverse(host::identity(width, &scatter) * scale + scatter),
            freedom: counts.sum_dim(2) + spare_freedom + (width - 1) as f64,
            means: shifts + self.mean.val(),
            strengths,
        }
    }

    fn outputs(&self, posterior: &Discriminants, features: Tensor<3>) -> Outputs {
        let [.., power] = self.positives();
        Outputs::Logits((posterior.log_densities(features) * power).unsqueeze_dim(1))
    }
}

impl Method for BayesianLda {
    type Posterior = (FrozenEmbedding, Discriminants);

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
