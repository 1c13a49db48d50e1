//! Any few-shot method as plain data, so that one loop can train, tune and compare many.

use std::{rc::Rc, sync::Arc};

use priorwise_core::{
    Key,
    episodes::{Episodes, Target, TaskSource},
    fewshot::{FewShot, Labelled, Ragged},
};
use priorwise_fewshot::{
    Alpaca, BayesianLda, Ensemble, EnsembleSettings, Error, MetaTrainer, Method, Prediction,
    Training, Versa, VersaSettings,
    black_box::{AmortisedSettings, AmortisedVi, BlackBox, BlackBoxSettings, FeatureNetworks},
    evaluation::{self, PerTask, Tempered},
    gradient::{
        Abml, AbmlSettings, Bmaml, BmamlSettings, Llama, LlamaSettings, Maml, MamlSettings,
        Platipus, PlatipusSettings,
    },
    protonet::ProtoNet,
};
use priorwise_ops::Layers;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Tier,
    few_shot::{self, Keys},
    workplace::Bench,
};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Design {
    Maml(MamlSettings),
    Llama(LlamaSettings),
    Abml(AbmlSettings),
    Platipus(PlatipusSettings),
    Bmaml(BmamlSettings),
    BlackBoxes(BlackBoxSettings, EnsembleSettings),
    Amortised(AmortisedSettings),
    Versa(VersaSettings),
    Protonet { sharpness: f32 },
    Lda {},
    Alpaca(EnsembleSettings),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Contender {
    #[serde(flatten)]
    pub design: Design,
    /// The widths that [`Course::body`] gets. With none, a black-box learner sees raw inputs.
    pub widths: Vec<usize>,
    pub training: Training,
    /// Whether validation judges it by the MSE, and not by the NLL.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_mse: bool,
}

impl Contender {
    /// Takes `iterations` updates of `tasks` tasks, from Adam's `learning_rate`.
    pub fn new(
        design: Design,
        widths: &[usize],
        (iterations, tasks, learning_rate): (usize, usize, f64),
    ) -> Self {
        let training = Training { iterations, tasks, learning_rate, ..Training::default() };
        Self { design, widths: widths.into(), training, by_mse: false }
    }

    fn metric(&self) -> fn(&Prediction, &Ragged) -> Result<PerTask, Error> {
        if self.by_mse { evaluation::mse } else { evaluation::nll }
    }

    /// What `tier` affords of `candidates`, which are sized for `full` and begin with the likeliest.
    pub fn at(tier: Tier, mut candidates: Vec<Self>) -> Vec<Self> {
        candidates.truncate(if tier == Tier::Full { usize::MAX } else { 1 });
        for Self { design, widths, training, .. } in &mut candidates {
            match tier {
                Tier::Smoke => {
                    (training.iterations, training.tasks) = (2, 2);
                    widths.fill(4);
                    if let Design::Amortised(AmortisedSettings { architecture: layers, .. })
                    | Design::BlackBoxes(BlackBoxSettings { architecture: layers, .. }, _) =
                        design
                    {
                        (layers.rows, layers.pooled, layers.decoder) = (vec![4], vec![], vec![4]);
                    }
                }
                Tier::Quick => training.iterations /= 4,
                Tier::Full => {}
            }
        }
        candidates
    }
}

/// All but the last layer of a network, given its widths.
pub type Body = Box<dyn Fn(&[usize]) -> Layers>;

/// What all contenders of an experiment learn from.
pub struct Course {
    pub source: Arc<dyn TaskSource>,
    pub validation: Arc<Episodes>,
    pub body: Body,
    pub keys: Keys,
}

/// A trained contender.
pub struct Winner {
    /// As it was trained, with its sampled functions.
    pub learner: AnyLearner,
    /// The same, except that MAML's class probabilities have a temperature fitted to them.
    pub calibrated: AnyLearner,
    pub chosen: Value,
}

impl Course {
    /// Trains each of `candidates`, and keeps the one with the least error on the validation tasks.
    pub fn best(&self, bench: &Bench, candidates: &[Contender]) -> anyhow::Result<Winner> {
        let (validation, key) = (&*self.validation, self.keys.sampling);
        let classifies = matches!(self.source.shape().target, Target::Class(_));
        let fit = |contender: &&Contender, name: &str| {
            let (learner, mut chosen) = (self.train(bench, name, contender)?, json!(contender));
            let mut calibrated = learner.clone();
            if classifies && matches!(contender.design, Design::Maml(_)) {
                let tempered = Tempered::fit(calibrated, validation, key)?;
                chosen["temperature"] = json!(tempered.temperature);
                calibrated = AnyLearner::new(tempered);
            }
            let error = evaluation::score(&calibrated, validation, key, contender.metric())?.mean();
            Ok((Winner { learner, calibrated, chosen }, error))
        };
        Ok(few_shot::tune(candidates, fit)?.1)
    }

    /// Trains `one` under `name`, and stops early by its error on the validation tasks.
    pub fn train(&self, bench: &Bench, name: &str, one: &Contender) -> anyhow::Result<AnyLearner> {
        let (shape, key, device) = (self.source.shape(), self.keys.weights, &bench.device);
        let body = (self.body)(&one.widths);
        let network = body.clone().dense(shape.target.outputs()).build()?;
        let inputs = (!one.widths.is_empty()).then(|| body.build()).transpose()?;
        let run = (bench, name, one);
        match one.design.clone() {
            Design::Maml(with) => self.run(run, Maml::new(shape, network, with, key, device)?),
            Design::Llama(with) => self.run(run, Llama::new(shape, network, with, key, device)?),
            Design::Abml(with) => self.run(run, Abml::new(shape, network, with, key, device)?),
            Design::Bmaml(with) => self.run(run, Bmaml::new(shape, network, with, key, device)?),
            Design::Versa(with) => self.run(run, Versa::new(shape, inputs, with, key, device)?),
            Design::Alpaca(ensemble) => {
                let member = |key| Alpaca::new(shape, inputs.clone(), key, device);
                self.run(run, Ensemble::new(ensemble, key, member)?)
            }
            Design::Lda {} => self.run(run, BayesianLda::new(shape, inputs, key, device)?),
            Design::Protonet { sharpness } => {
                self.run(run, ProtoNet::new(shape, inputs, sharpness, key, device)?)
            }
            Design::Platipus(with) => {
                self.run(run, Platipus::new(shape, network, with, key, device)?)
            }
            Design::BlackBoxes(with, ensemble) => {
                let networks = FeatureNetworks { inputs, labels: None };
                let member =
                    |key| BlackBox::new(shape, networks.clone(), with.clone(), key, device);
                self.run(run, Ensemble::new(ensemble, key, member)?)
            }
            Design::Amortised(with) => {
                let networks = FeatureNetworks { inputs, labels: None };
                self.run(run, AmortisedVi::new(shape, networks, with, key, device)?)
            }
        }
    }

    fn run<M: Method + 'static>(
        &self,
        (bench, name, one): (&Bench, &str, &Contender),
        method: M,
    ) -> anyhow::Result<AnyLearner> {
        const CHECKS: usize = 5;
        let error = few_shot::criterion(one.metric(), self.validation.clone(), self.keys.sampling);
        let trainer =
            MetaTrainer::new(method, self.source.clone(), one.training, self.keys.training)?;
        Ok(AnyLearner::new(few_shot::train(bench, name, trainer.early_stopping(CHECKS, error))?))
    }
}

type Predictor = Box<dyn Fn(&Ragged, Key) -> Result<Prediction, Error>>;
type Adapter = dyn Fn(&Labelled, Key) -> Result<Predictor, Error>;

/// A learner without its method's type.
#[derive(Clone)]
pub struct AnyLearner(Rc<Adapter>);

impl AnyLearner {
    fn new(learner: impl FewShot<Prediction = Prediction, Error = Error> + 'static) -> Self {
        let learner = Rc::new(learner);
        Self(Rc::new(move |context, key| {
            let (adapted, learner) = (learner.adapt(context, key)?, learner.clone());
            Ok(Box::new(move |queries, key| learner.predict(&adapted, queries, key)))
        }))
    }
}

impl FewShot for AnyLearner {
    type Adapted = Predictor;
    type Prediction = Prediction;
    type Error = Error;

    fn adapt(&self, context: &Labelled, key: Key) -> Result<Predictor, Error> {
        self.0(context, key)
    }

    fn predict(&self, of: &Predictor, queries: &Ragged, key: Key) -> Result<Prediction, Error> {
        of(queries, key)
    }
}

/// ReLU layers on rows of `inputs` numbers.
pub fn perceptron(inputs: usize) -> Body {
    let layer = |layers: Layers, &width: &usize| {
        layers.dense(width).activate(priorwise_ops::Activation::Relu)
    };
    Box::new(move |widths| widths.iter().fold(Layers::vector(inputs), layer))
}
