//! The Laplace approximation for meta-adaptation (Grant et al. 2018).
//!
//! ```text
//! φ = descent on L_support from θ        minimise L_query(φ) + η·ln det H over θ
//! ```
//!
//! L is the mean loss of a row. H is the Kronecker-factored Fisher of the support set at φ, plus the
//! prior's precision, and a new task draws its weights from N(φ, H⁻¹). Normalisation weights adapt
//! with the others, but are not in H.

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, episodes::TaskShape, settings::within};
use priorwise_infer::{InferError, kfac::Kfac};
use priorwise_models::host;
use priorwise_ops::Network;
use serde::{Deserialize, Serialize};

use super::{
    Adaptation, Functions, Samples, adaptable::Adaptable, objective::Objective, settings::Steps,
};
use crate::{Error, Method, Points, Prediction, Queries};

/// The settings of [`Llama`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LlamaSettings {
    /// The descent to φ.
    pub adaptation: Adaptation,
    /// The draws from N(φ, H⁻¹). Training draws only to fit the noise scale.
    pub samples: Samples,
    /// η.
    pub log_det_weight: f64,
    /// Added to H's diagonal: one over the variance of the weights that the data do not reach.
    pub prior_precision: f64,
    /// Scales the Fisher: one over the variance of a real label, or 1 for classes.
    pub noise_precision: f64,
    /// Fits the noise scale of real labels to the training queries. Otherwise that scale is 1.
    pub fit_noise: bool,
}

impl Default for LlamaSettings {
    fn default() -> Self {
        Self {
            adaptation: Adaptation::default(),
            samples: Samples::default(),
            log_det_weight: 1e-6,
            prior_precision: 1e3,
            noise_precision: 1.0,
            fit_noise: true,
        }
    }
}

/// MAML with a Gaussian around the adapted weights, whose volume enters the objective.
#[derive(Module, Debug)]
pub struct Llama {
    /// θ, `[1, parameters]`.
    start: Param<Tensor<2>>,
    network: Adaptable,
    #[module(skip)]
    settings: LlamaSettings,
}

impl Llama {
    /// An untrained learner for tasks of `shape`.
    pub fn new(
        shape: TaskShape,
        network: Network,
        settings: LlamaSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let LlamaSettings { adaptation, samples, .. } = settings;
        samples.check()?;
        within("log_det_weight", settings.log_det_weight, 0.0..=1e6)?;
        within("prior_precision", settings.prior_precision, 1e-9..=1e12)?;
        within("noise_precision", settings.noise_precision, 1e-9..=1e12)?;
        let network = Adaptable::new(shape, network, adaptation, samples.most(), key, device)?
            .with_noise(settings.fit_noise, device);
        Ok(Self { start: Param::from_tensor(network.initial(1, key, device)), network, settings })
    }

    /// φ, and H there.
    fn laplace(&self, support: &Points, steps: Steps) -> Laplace {
        let LlamaSettings { adaptation, noise_precision, prior_precision, .. } = self.settings;
        let descent = self.network.objective(support, support.averaged());
        let mode = descent.descend(self.start.val(), adaptation.rate, steps);
        let Objective { network, loss, .. } = descent;
        let precision = Kfac::new(
            &network,
            mode.clone(),
            &support.summed(),
            loss,
            noise_precision,
            prior_precision,
        );
        Laplace { mode, precision, tasks: support.tasks(), guarded: steps.guarded }
    }
}

/// Each task's N(φ, H⁻¹). Where descent has diverged there is no H, and the results are NaN, which
/// the trainer and the learner both report.
struct Laplace {
    mode: Tensor<2>,
    precision: Result<Kfac, InferError>,
    tasks: usize,
    guarded: bool,
}

impl Laplace {
    /// The mean of ln det H, `[1]`.
    fn log_det(&self) -> Tensor<1> {
        match &self.precision {
            Ok(precision) => precision.log_det().mean(),
            Err(_) => host::tensor(vec![f64::NAN], [1], &self.mode),
        }
    }

    /// `[tasks × count, parameters]`. One failure leaves no task with an H. All are then NaN, so that
    /// all adapt again with the guard; after that only the culprit is, so that the error names it.
    fn draw(self, count: usize, key: Key) -> Tensor<2> {
        let offsets = self.precision.and_then(|precision| precision.sample(count, key));
        let offsets = offsets.unwrap_or_else(|cause| {
            let spared =
                |at| matches!(cause, InferError::NonFinite { task, .. } if self.guarded && task != at / count);
            let marks = (0..self.tasks * count).map(|at| if spared(at) { 0.0 } else { f64::NAN });
            host::tensor(marks.collect(), [self.tasks, count, 1], &self.mode)
        });
        (self.mode.unsqueeze_dim(1) + offsets).flatten(0, 1)
    }
}

impl Method for Llama {
    type Posterior = Functions;

    fn shape(&self) -> TaskShape {
        self.network.shape
    }

    fn loss(&self, support: &Points, query: &Points, key: Key) -> Tensor<1> {
        let (network, count) = (&self.network, self.settings.samples.training);
        let (support, query) = network.embed(support, query);
        let laplace = self.laplace(&support, self.settings.adaptation.in_training());
        let error = network.query_objective(&support, query.averaged()).value(laplace.mode.clone());
        let loss = error.mean() + laplace.log_det() * self.settings.log_det_weight;
        network.fitting_noise(loss, || laplace.draw(count, key), (&support, &query), count)
    }

    fn condition(&self, support: &Points, key: Key) -> Functions {
        let count = self.settings.samples.test;
        self.network.functions(support, count, |support, steps| {
            self.laplace(support, steps).draw(count, key)
        })
    }

    fn predict(&self, posterior: &Functions, queries: &Queries, _: Key) -> Prediction {
        posterior.outputs(queries.inputs.clone()).predict(&queries.counts)
    }
}
