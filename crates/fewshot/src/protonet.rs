//! Prototypical networks (Snell, Swersky and Zemel 2017).

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::images::ImageShape;
use priorwise_core::{
    Key, SettingError,
    episodes::{Target, TaskShape},
    fewshot::Ragged,
    settings::within,
};
use priorwise_models::host;
use priorwise_ops::{Activation, LayerError, Layers, Moments, Network};

use crate::{
    Error, Method, Outputs, Points, Prediction, Queries,
    black_box::{Embedding, FrozenEmbedding},
};

/// The usual network for small images: four blocks of a 3 × 3 convolution with `filters`,
/// normalisation by the support set, 2 × 2 max-pooling and ReLU.
pub fn four_blocks(image: ImageShape, filters: usize) -> Result<Network, LayerError> {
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
    embedding: Embedding,
    log_sharpness: Param<Tensor<1>>,
    #[module(skip)]
    shape: TaskShape,
}

/// The network with a support set's moments, and the prototypes `[tasks, classes, width]`.
#[derive(Clone, Debug)]
pub struct Prototypes {
    embedding: FrozenEmbedding,
    means: Tensor<3>,
}

/// A trained network as a fixed function of each row, whose features any learner can take.
#[derive(Clone, Debug)]
pub struct Extractor {
    embedding: FrozenEmbedding,
    inputs: usize,
    /// The mean feature, `[1, 1, width]`.
    centre: Tensor<3>,
    /// The root of the sharpness, `[1]`.
    scale: Tensor<1>,
}

impl ProtoNet {
    /// Without a `features` network, the inputs are the features. `sharpness` is where the factor
    /// on the squared distances starts; the paper fixes it at 1.
    pub fn new(
        shape: TaskShape,
        features: Option<Network>,
        sharpness: f32,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        let Target::Class(classes) = shape.target else {
            return Err(SettingError::new("target", "real", "classes, for prototypes").into());
        };
        within("sharpness", sharpness, 1e-6..=1e6)?;
        let embedding = Embedding::new(shape.inputs, features, key, device)?;
        let log_sharpness = Param::from_tensor(Tensor::from_floats([sharpness.ln()], device));
        Self { embedding, log_sharpness, shape }.with_classes(classes)
    }

    /// The same weights, for tasks of another number of classes.
    pub fn with_classes(self, classes: usize) -> Result<Self, Error> {
        within("classes", classes, 2..=1 << 16)?;
        Ok(Self { shape: TaskShape { target: Target::Class(classes), ..self.shape }, ..self })
    }

    /// The network, normalising by the moments of all of `rows` from now on. A few support rows
    /// give noisy moments, which a few hundred rows of the training tasks do not.
    ///
    /// Its features are centred, and scaled so that a sharpness of 1 classifies as this learner does.
    pub fn extractor(&self, rows: &Ragged) -> Result<Extractor, Error> {
        within("rows", rows.rows(), 2..=usize::MAX)?;
        let scale = (self.log_sharpness.val().without_autodiff() * 0.5).exp();
        let all = rows.gather(Some(0..rows.rows()));
        let Queries { inputs, counts } = Queries::new(&all, self.shape.inputs, &scale)?;
        let unlabelled = Points { labels: inputs.clone(), inputs, counts };
        let (embedding, features) = self.embedding.frozen(&unlabelled);
        let centre = features.inputs.mean_dim(1);
        Ok(Extractor { embedding, inputs: self.shape.inputs, centre, scale })
    }

    fn outputs(&self, features: Tensor<3>, prototypes: Tensor<3>) -> Outputs {
        let sharpness = self.log_sharpness.val().exp().unsqueeze();
        Outputs::Logits((closeness(features, prototypes) * sharpness).unsqueeze_dim(1))
    }
}

impl Extractor {
    /// The features of each of `rows`.
    pub fn features(&self, rows: &Ragged) -> Result<Ragged, Error> {
        let all = Queries::new(&rows.gather(Some(0..rows.rows())), self.inputs, &self.scale)?;
        let centred = self.embedding.forward(all.inputs) - self.centre.clone();
        let (width, mut values) =
            (centred.dims()[2], host::values(centred * self.scale.clone().unsqueeze()));
        values.truncate(rows.rows() * width);
        Ok(rows.with_values(width, values)?)
    }
}

impl Method for ProtoNet {
    type Posterior = Prototypes;

    fn shape(&self) -> TaskShape {
        self.shape
    }

    fn needs_every_class(&self) -> bool {
        true
    }

    fn loss(&self, support: &Points, query: &Points, _: Key) -> Tensor<1> {
        let (support, query) = self.embedding.of_both(support, query);
        let prototypes = class_means(support.inputs, support.labels);
        let outputs = self.outputs(query.inputs.clone(), prototypes);
        outputs.nll(&query)
    }

    fn condition(&self, support: &Points, _: Key) -> Prototypes {
        let (embedding, features) = self.embedding.frozen(support);
        Prototypes { embedding, means: class_means(features.inputs, features.labels) }
    }

    fn predict(&self, prototypes: &Prototypes, queries: &Queries, _: Key) -> Prediction {
        let features = prototypes.embedding.forward(queries.inputs.clone());
        self.outputs(features, prototypes.means.clone()).predict(&queries.counts)
    }
}
