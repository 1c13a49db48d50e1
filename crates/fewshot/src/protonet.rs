//! Prototypical networks (Snell, Swersky and Zemel 2017).

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::{
    Key, SettingError,
    episodes::{Target, TaskShape},
    settings::within,
};
use priorwise_models::Net;
use priorwise_ops::{Activation, Image, LayerError, Layers, Moments, Network};

use crate::{
    Error, Method, Outputs, Points, Prediction, Queries,
    features::{self, Frozen},
};

/// The usual network for small images: four blocks of a 3 × 3 convolution with `filters`,
/// normalisation by the support set, 2 × 2 max-pooling and ReLU.
pub fn four_blocks(image: Image, filters: usize) -> Result<Network, LayerError> {
    let block = |layers: Layers, _| {
        let normalised = layers.conv(filters, 3, 1).normalise(Moments::Support);
        normalised.max_pool(2).activate(Activation::Relu)
    };
    (0..4).fold(Layers::image(image), block).build()
}

/// Each class's mean feature, `[tasks, classes, width]`: zero for a class without rows.
pub(crate) fn class_means(features: Tensor<3>, one_hot: Tensor<3>) -> Tensor<3> {
    let counts = one_hot.clone().sum_dim(1).clamp_min(1.0);
    (one_hot / counts).transpose().matmul(features)
}

/// −|feature − prototype|², `[tasks, rows, classes]`, less the |feature|² that all classes share.
fn closeness(features: Tensor<3>, prototypes: Tensor<3>) -> Tensor<3> {
    let norms = prototypes.clone().square().sum_dim(2);
    features.matmul(prototypes.transpose()) * 2.0 - norms.transpose()
}

/// Classifies a query by its distance to each class's mean feature, times a learned sharpness.
#[derive(Module, Debug)]
pub struct ProtoNet {
    features: Net,
    log_sharpness: Param<Tensor<1>>,
    #[module(skip)]
    classes: usize,
}

/// The network with a support set's moments, and the prototypes `[tasks, classes, width]`.
#[derive(Clone, Debug)]
pub struct Prototypes {
    features: Frozen,
    means: Tensor<3>,
}

impl ProtoNet {
    /// `sharpness` is where the factor on the squared distances starts; the paper fixes it at 1.
    pub fn new(
        shape: TaskShape,
        features: Network,
        sharpness: f32,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let Target::Class(classes) = shape.target else {
            return Err(SettingError::new("target", "real", "a class, for prototypes").into());
        };
        within("the network's inputs", features.inputs(), shape.inputs..=shape.inputs)?;
        within("sharpness", sharpness, 1e-6..=1e6)?;
        let log_sharpness = Param::from_tensor(Tensor::from_floats([sharpness.ln()], device));
        Self { features: Net::new(features, 1.0, key, device), log_sharpness, classes }
            .with_classes(classes)
    }

    /// The same weights, for tasks with another number of classes.
    pub fn with_classes(self, classes: usize) -> Result<Self, Error> {
        within("classes", classes, 2..=100_000)?;
        Ok(Self { classes, ..self })
    }

    /// The same learner, normalising by the moments of `inputs` whatever the support set is. Few
    /// support rows give noisy moments, which rows of the training tasks do not.
    #[must_use]
    pub fn frozen(&self, inputs: &Queries) -> Self {
        let rows = inputs.inputs.clone().narrow(0, 0, 1).narrow(1, 0, inputs.counts[0].max(1));
        Self { features: self.features.frozen(rows.squeeze_dim(0)), ..self.clone() }
    }

    /// The network that gives the features.
    pub fn features(&self) -> &Net {
        &self.features
    }

    fn outputs(&self, features: Tensor<3>, prototypes: Tensor<3>) -> Outputs {
        let sharpness = self.log_sharpness.val().exp().unsqueeze();
        Outputs::Logits((closeness(features, prototypes) * sharpness).unsqueeze_dim(1))
    }
}

impl Method for ProtoNet {
    type Posterior = Prototypes;

    fn shape(&self) -> TaskShape {
        TaskShape { inputs: self.features.network().inputs(), target: Target::Class(self.classes) }
    }

    fn needs_every_class(&self) -> bool {
        true
    }

    fn loss(&self, support: &Points, query: &Points, _: Key) -> Tensor<1> {
        let (network, weights) = (self.features.network(), self.features.weights());
        let (known, asked) = features::of_both(network, weights, support, query.inputs.clone());
        let outputs = self.outputs(asked, class_means(known, support.labels.clone()));
        query.mean(outputs.log_prob(query).transpose()).mean().neg()
    }

    fn condition(&self, support: &Points, _: Key) -> Prototypes {
        let features = Frozen::new(self.features.network(), self.features.weights(), support);
        let means = class_means(features.forward(support.inputs.clone()), support.labels.clone());
        Prototypes { features, means }
    }

    fn predict(&self, prototypes: &Prototypes, queries: &Queries, _: Key) -> Prediction {
        let features = prototypes.features.forward(queries.inputs.clone());
        self.outputs(features, prototypes.means.clone()).predict(&queries.counts)
    }
}
