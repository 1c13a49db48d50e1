//! VERSA (Gordon et al. 2019): networks that all classes share turn a class's mean feature into a
//! Gaussian over that class's weights and bias in a linear classifier.

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::{
    Key, SettingError,
    episodes::{Target, TaskShape},
    settings::within,
};
use priorwise_models::{DiagonalGaussian, Net, host};
use priorwise_ops::Network;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Method, Outputs, Points, Prediction, Queries,
    black_box::{Embedding, FrozenEmbedding, perceptron},
    protonet::class_means,
};

/// The settings of [`Versa`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VersaSettings {
    /// The hidden ReLU layers of the network for the means, and of the one for the deviations.
    pub hidden: Vec<usize>,
    /// Draws of each query's logits in training.
    pub training_samples: usize,
    /// Classifiers in a prediction.
    pub samples: usize,
    /// ln σ of each weight before training.
    pub initial_log_sd: f64,
    /// Adds a prototypical network's classifier, times a learned factor, to the means, and starts
    /// from it. The paper does not; it suits features that were trained for prototypes.
    pub from_prototypes: bool,
    /// Adds this multiple of KL(q ‖ N(0, I)) to each task's loss. The paper has no such term, and
    /// without it the classifiers of one task may become all alike.
    pub kl_weight: f64,
}

impl Default for VersaSettings {
    fn default() -> Self {
        Self {
            hidden: vec![256; 2],
            training_samples: 10,
            samples: 32,
            initial_log_sd: -3.0,
            from_prototypes: false,
            kl_weight: 0.0,
        }
    }
}

/// VERSA for classes. For real labels, see
/// [`AmortisedSettings::versa`](crate::black_box::AmortisedSettings::versa).
#[derive(Module, Debug)]
pub struct Versa {
    embedding: Embedding,
    mean: Net,
    log_sd: Net,
    /// ln of the factor on the prototypical classifier.
    log_sharpness: Option<Param<Tensor<1>>>,
    #[module(skip)]
    shape: TaskShape,
    #[module(skip)]
    settings: VersaSettings,
}

/// Linear classifiers drawn for a batch of tasks.
#[derive(Clone, Debug)]
pub struct Classifiers {
    /// `[tasks, samples, classes, features + 1]`, with the bias last.
    pub weights: Tensor<4>,
    embedding: FrozenEmbedding,
}

/// `features` with a column of ones, which meets the bias.
pub(crate) fn with_ones(features: Tensor<3>) -> Tensor<3> {
    let [tasks, rows, _] = features.dims();
    let ones = host::tensor(vec![1.0; tasks * rows], [tasks, rows, 1], &features);
    Tensor::cat(vec![features, ones], 2)
}

/// The weights 2c and the bias −|c|², whose softmax is that of −|h − c|² (Snell et al. 2017).
fn nearest_prototype(prototypes: Tensor<3>) -> Tensor<3> {
    Tensor::cat(vec![prototypes.clone() * 2.0, -prototypes.square().sum_dim(2)], 2)
}

/// The Gaussian that `weights`, `[tasks, classes, width]`, induce on the logits of `features`,
/// `[tasks, rows, width]`, as `[tasks, 1, rows, classes]`. Drawing from it has less variance than
/// drawing weights (Kingma, Salimans and Welling 2015).
fn induced_logits(weights: DiagonalGaussian<3>, features: Tensor<3>) -> DiagonalGaussian<4> {
    let mean = features.clone().matmul(weights.mean.transpose());
    let variance = features.square().matmul((weights.log_sd * 2.0).exp().transpose());
    let log_sd = (variance + 1e-12).log() * 0.5;
    DiagonalGaussian { mean: mean.unsqueeze_dim(1), log_sd: log_sd.unsqueeze_dim(1) }
}

impl Versa {
    /// An untrained learner. Without a `features` network, the inputs are the features.
    pub fn new(
        shape: TaskShape,
        features: Option<Network>,
        settings: VersaSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let Target::Class(classes) = shape.target else {
            let expected = "classes; `AmortisedSettings::versa` is the form for real labels";
            return Err(SettingError::new("target", "real", expected).into());
        };
        within("training_samples", settings.training_samples, 1..=10_000)?;
        within("samples", settings.samples, 1..=10_000)?;
        within("kl_weight", settings.kl_weight, 0.0..=1e6)?;
        within("initial_log_sd", settings.initial_log_sd, -12.0..=5.0)?;
        let embedding = Embedding::new(shape.inputs, features, key.child("features"), device)?;
        let width = embedding.width();
        // A gain of zero makes the first outputs exactly those that the settings describe.
        let amortiser = |name: &str, gain: f32| {
            perceptron(width, &settings.hidden, width + 1, gain, key.child(name), device)
        };
        let mean = amortiser("mean", if settings.from_prototypes { 0.0 } else { 1.0 })?;
        let log_sd = amortiser("log_sd", 0.0)?;
        let log_sharpness =
            settings.from_prototypes.then(|| Param::from_tensor(Tensor::zeros([1], device)));
        Self { embedding, mean, log_sd, log_sharpness, shape, settings }.with_classes(classes)
    }

    /// The same weights, for tasks of another number of classes.
    pub fn with_classes(self, classes: usize) -> Result<Self, Error> {
        within("classes", classes, 2..=1 << 16)?;
        let shape = TaskShape { target: Target::Class(classes), ..self.shape };
        Ok(Self { shape, ..self })
    }

    /// q(weights | the class's rows), `[tasks, classes, features + 1]`.
    fn weights(&self, support: &Points) -> DiagonalGaussian<3> {
        let prototypes = class_means(support.inputs.clone(), support.labels.clone());
        let mut mean = self.mean.forward(prototypes.clone());
        if let Some(log_sharpness) = &self.log_sharpness {
            let sharpness = log_sharpness.val().exp().unsqueeze();
            mean = mean + nearest_prototype(prototypes.clone()) * sharpness;
        }
        let log_sd = self.log_sd.forward(prototypes) + self.settings.initial_log_sd;
        DiagonalGaussian { mean, log_sd }
    }
}

impl Method for Versa {
    type Posterior = Classifiers;

    fn shape(&self) -> TaskShape {
        self.shape
    }

    fn needs_every_class(&self) -> bool {
        true
    }

    /// Minus the log of each query's mean likelihood, and the KL term if there is one.
    fn loss(&self, support: &Points, query: &Points, key: Key) -> Tensor<1> {
        let (support, query) = self.embedding.of_both(support, query);
        let weights = self.weights(&support);
        let logits = induced_logits(weights.clone(), with_ones(query.inputs.clone()));
        let [tasks, _, rows, classes] = logits.mean.dims();
        let shape = [tasks, self.settings.training_samples, rows, classes];
        let logits = logits.sample(host::standard_normal(shape, key, &query.inputs));
        let nll = Outputs::Logits(logits).nll(&query);
        if self.settings.kl_weight == 0.0 {
            return nll;
        }
        let zero = host::tensor(vec![0.0], [1; 3], &query.inputs);
        let divergence = weights.kl(&DiagonalGaussian { mean: zero.clone(), log_sd: zero }).sum();
        nll + divergence * (self.settings.kl_weight / tasks as f64)
    }

    fn condition(&self, support: &Points, key: Key) -> Classifiers {
        let (embedding, features) = self.embedding.frozen(support);
        let DiagonalGaussian { mean, log_sd } = self.weights(&features);
        let [tasks, classes, width] = mean.dims();
        let noise =
            host::standard_normal([tasks, self.settings.samples, classes, width], key, &mean);
        let [mean, log_sd] = [mean, log_sd].map(|part| part.unsqueeze_dim(1));
        // Without rows the classes are alike, which a finite sample would only approximate.
        let has_rows = support.mask().narrow(1, 0, 1).unsqueeze_dim(1);
        Classifiers {
            weights: DiagonalGaussian { mean, log_sd }.sample(noise) * has_rows,
            embedding,
        }
    }

    fn predict(&self, posterior: &Classifiers, queries: &Queries, _: Key) -> Prediction {
        let features = with_ones(posterior.embedding.forward(queries.inputs.clone()));
        let ([tasks, samples, classes, _], rows) = (posterior.weights.dims(), features.dims()[1]);
        let logits = features.matmul(posterior.weights.clone().flatten::<3>(1, 2).transpose());
        let logits = logits.reshape([tasks, rows, samples, classes]).swap_dims(1, 2);
        Outputs::Logits(logits).predict(&queries.counts)
    }
}
