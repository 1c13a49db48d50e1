//! VariBAD (Zintgraf et al. 2020): a policy that acts on its observation and on a learned belief
//! about the task.
//!
//! The [belief model](crate::belief) learns by its own objective from recent trials. To the policy
//! the belief is part of the state, so PPO sends no gradient into the encoder.

mod buffer;
mod history;
mod trainer;
mod whitening;

use std::sync::Arc;

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use history::{Beliefs, Senses};
use priorwise_core::{Arrays, Key, Space, Spec, arrays::MissingArray, settings::within};
use priorwise_models::{Net, parameters};
use priorwise_ops::Activation;
use serde::{Deserialize, Serialize};
pub use trainer::{BeliefSchedule, VaribadTrainer};
use whitening::Whitening;

use crate::{
    SetupError,
    belief::{BeliefModel, BeliefSettings},
    policy::{Policy, action_outputs},
    ppo::PpoSettings,
};

impl PpoSettings {
    /// Settings that suit [`Varibad`].
    pub const FOR_VARIBAD: Self = Self {
        steps: 5_000_000,
        trials: 64,
        learning_rate: 3e-3,
        discount: 0.95,
        advantage_lambda: 0.8,
        value_lambda: 0.8,
        entropy_weight: 0.02,
        value_weight: 0.04,
        ..Self::FOR_RL2
    };
}

/// The shape of a [`Varibad`] agent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct VaribadSettings {
    /// The width of the policy's two ReLU layers.
    pub hidden: usize,
    /// What the policy's observation is multiplied by, to stand out beside the belief's many numbers.
    pub observation_gain: f64,
    /// Whether the policy sees the belief's numbers decorrelated, and not only standardised.
    pub whiten: bool,
    /// The variance that is first added to each, so that one which hardly varies stays small.
    pub belief_floor: f64,
    /// The belief model and its objective.
    #[serde(flatten)]
    pub belief: BeliefSettings,
}

impl Default for VaribadSettings {
    fn default() -> Self {
        let belief = BeliefSettings { latent: 16, prefixes: 16, decoded: 64, ..<_>::default() };
        Self { hidden: 64, observation_gain: 3.0, whiten: true, belief_floor: 0.01, belief }
    }
}

/// A perceptron on the observation, the mean and log variance of the belief, and the elapsed shares
/// of the episode and of the trial.
///
/// Its parameters as a [`Module`] are those that PPO trains. [`Varibad::restored`] loads all.
#[derive(Module, Debug)]
pub struct Varibad {
    network: Net,
    /// Those of continuous actions, `[1, 1, width]`. If they depended on the state, the policy would
    /// earn its entropy bonus where nothing matters, and stop exploring everywhere else.
    log_deviations: Option<Param<Tensor<3>>>,
    hidden: usize,
    #[module(skip)]
    senses: Senses,
}

impl Varibad {
    /// An untrained agent for any environment whose observations are not images.
    pub fn new(
        spec: &Spec,
        VaribadSettings { hidden, observation_gain, whiten, belief_floor, belief }: VaribadSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, SetupError> {
        within("hidden", hidden, 1..=2048)?;
        within("observation_gain", observation_gain, 0.0..=1e6)?;
        within("belief_floor", belief_floor, 1e-6..=1e6)?;
        let model = BeliefModel::new(spec, belief, key.child("belief"), device)?;
        let senses = Senses {
            whitening: Arc::new(Whitening::new(model.width(), whiten, belief_floor)),
            model: Arc::new(model),
            observation_gain: observation_gain as f32,
        };
        let spreads = if let Space::Continuous(width) = spec.action { width } else { 0 };
        let log_deviations =
            (spreads > 0).then(|| Param::from_tensor(Tensor::zeros([1, 1, spreads], device)));
        let widths = [senses.width(), hidden, hidden, action_outputs(spec)? - spreads + 1];
        let network = Net::dense(&widths, Activation::Relu, 0.01, key.child("policy"), device);
        Ok(Self { network, log_deviations, hidden, senses })
    }

    /// The same agent with all that a [`VaribadTrainer`] had learned when it gave `state`.
    pub fn restored(&self, state: &Arrays) -> Result<Self, MissingArray> {
        let senses = Senses {
            model: Arc::new(parameters::from_arrays(self.belief_model(), state)?),
            whitening: Arc::new(self.senses.whitening.restored(state)?),
            ..self.senses
        };
        Ok(Self { senses, ..parameters::from_arrays(self, state)? })
    }

    /// The model that gives its beliefs.
    pub fn belief_model(&self) -> &BeliefModel {
        &self.senses.model
    }
}

impl Policy for Varibad {
    type History = Beliefs;

    fn spec(&self) -> &Spec {
        self.senses.model.spec()
    }

    fn inputs(&self) -> usize {
        self.network.network().inputs()
    }

    fn activations(&self) -> usize {
        self.inputs() + 2 * self.hidden + 4 * self.network.network().outputs()
    }

    fn history(&self, trials: usize) -> Beliefs {
        Beliefs::new(self.senses.clone(), trials)
    }

    fn forward(&self, inputs: Tensor<3>, _: &mut Option<Tensor<2>>) -> Tensor<3> {
        let [trials, time, width] = inputs.dims();
        let outputs = self.network.forward(inputs.reshape([1, trials * time, width]));
        let outputs = outputs.reshape([trials, time, self.network.network().outputs()]);
        let Some(log_deviations) = self.log_deviations.as_ref().map(Param::val) else {
            return outputs;
        };
        let actions = log_deviations.dims()[2];
        let (means, value) = (outputs.clone().narrow(2, 0, actions), outputs.narrow(2, actions, 1));
        Tensor::cat(vec![means, log_deviations.expand([trials, time, actions]), value], 2)
    }
}
