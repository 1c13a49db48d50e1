//! Any few-shot method as plain data, so that one loop can train, tune and compare many.

use std::{rc::Rc, sync::Arc};

use priorwise_core::{
    Key,
    episodes::{Episodes, Target, TaskSource},
    fewshot::{FewShot, Labelled, Ragged},
};
use priorwise_fewshot::{
    BayesianLda, Ensemble, EnsembleSettings, Error, MetaTrainer, Method, Prediction, Training,
    Versa, VersaSettings,
    black_box::{AmortisedSettings, AmortisedVi, BlackBox, BlackBoxSettings, FeatureNetworks},
    evaluation::{self, Tempered},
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
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Contender {
    #[serde(flatten)]
    pub design: Design,
    /// The widths that [`Course::body`] gets. With none, a black-box learner sees raw inputs.
    pub widths: Vec<usize>,
    pub training: Training,
}

impl Contender {
    /// Takes `iterations` updates of `tasks` tasks, from Adam's `learning_rate`.
    pub fn new(
        design: Design,
        widths: &[usize],
        (iterations, tasks, learning_rate): (usize, usize, f64),
    ) -> Self {
        let training = Training { iterations, tasks, learning_rate, ..Training::default() };
        Self { design, widths: widths.into(), training }
    }

    /// What `tier` affords of `candidates`, which are sized for `full` and begin with the likeliest.
    pub fn at(tier: Tier, mut candidates: Vec<Self>) -> Vec<Self> {
        // TUNING
        if let Ok(text) = std::env::var("PW") {
            fn merge(into: &mut Value, patch: &Value) {
                match patch.as_object().filter(|_| into.is_object()) {
                    Some(fields) => fields.iter().for_each(|(name, value)| {
                        if value.is_null() {
                            into.as_object_mut().unwrap().remove(name);
                        } else {
                            merge(&mut into[name], value)
                        }
                    }),
                    None => *into = patch.clone(),
                }
            }
            let mut value = json!(candidates[0]);
            merge(&mut value, &text.parse().unwrap());
            return serde_json::from_value(value).map_or(candidates, |one| vec![one]);
        }
        // END TUNING
        candidates.truncate(if tier == Tier::Full { usize::MAX } else { 1 });
        for Self { design, widths, training } in &mut candidates {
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
    /// Trains each of `candidates`, and keeps the one with the least NLL on the validation tasks.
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
            let nll = evaluation::score(&calibrated, validation, key, evaluation::nll)?.mean();
            Ok((Winner { learner, calibrated, chosen }, nll))
        };
        Ok(few_shot::tune(candidates, fit)?.1)
    }

    /// Trains `one` under `name`, and stops early by its NLL on the validation tasks.
    pub fn train(&self, bench: &Bench, name: &str, one: &Contender) -> anyhow::Result<AnyLearner> {
        let (shape, key, device) = (self.source.shape(), self.keys.weights, &bench.device);
        let body = (self.body)(&one.widths);
        let network = body.clone().dense(shape.target.outputs()).build()?;
        let inputs = (!one.widths.is_empty()).then(|| body.build()).transpose()?;
        let run = (bench, name, one.training);
        match one.design.clone() {
            Design::Maml(with) => self.run(run, Maml::new(shape, network, with, key, device)?),
            Design::Llama(with) => self.run(run, Llama::new(shape, network, with, key, device)?),
            Design::Abml(with) => self.run(run, Abml::new(shape, network, with, key, device)?),
            Design::Bmaml(with) => self.run(run, Bmaml::new(shape, network, with, key, device)?),
            Design::Versa(with) => self.run(run, Versa::new(shape, inputs, with, key, device)?),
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
        (bench, name, training): (&Bench, &str, Training),
        method: M,
    ) -> anyhow::Result<AnyLearner> {
        const CHECKS: usize = 5;
        let nll = few_shot::criterion(evaluation::nll, self.validation.clone(), self.keys.sampling);
        let trainer = MetaTrainer::new(method, self.source.clone(), training, self.keys.training)?;
        Ok(AnyLearner::new(few_shot::train(bench, name, trainer.early_stopping(CHECKS, nll))?))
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
