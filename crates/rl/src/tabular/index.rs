//! An MDP policy that scores every action's posterior with one shared linear map.

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, Spec, settings::within};
use priorwise_models::Net;
use priorwise_ops::Activation;

use super::{
    Posterior, Prior,
    features::{ACTION_FEATURES, Statistics, VALUE_FEATURES},
};
use crate::{LearnedIndexSettings, SetupError, policy::Policy};

/// Small differences between indices must decide the choice.
const SHARPNESS: f32 = 60.0;

/// A usual error of the guessed reward for a step, in prior deviations.
const VALUE_SCALE: f32 = 0.25;

/// [`LearnedIndex`](crate::LearnedIndex) for discrete states: a policy over posterior values and
/// counts, learned from rewards alone, with no teacher.
///
/// An action's logit is linear in three numbers: its value three steps ahead in the posterior-mean
/// MDP; the deviation of its reward times the log of the visits that this state has left; and how
/// much the states that it leads to have left to explore. So the weights serve for any numbers of
/// states, actions and episodes. `hidden` is the width of the network that learns the value.
#[derive(Module, Debug)]
pub struct TabularIndex {
    index: Net,
    value: Net,
    hidden: usize,
    #[module(skip)]
    prior: Posterior,
    #[module(skip)]
    spec: Spec,
}

impl TabularIndex {
    /// An untrained policy for discrete observations and actions, whose beliefs start at `prior`.
    pub fn new(
        spec: &Spec,
        LearnedIndexSettings { hidden }: LearnedIndexSettings,
        prior: Prior,
        key: Key,
        device: &Device,
    ) -> Result<Self, SetupError> {
        within("hidden", hidden, 1..=2048)?;
        let network = |widths: &[usize], name| {
            Net::dense(widths, Activation::Relu, 0.01, key.child(name), device)
        };
        Ok(Self {
            prior: Posterior::new(spec, prior)?,
            index: network(&[ACTION_FEATURES, 1], "index"),
            value: network(&[VALUE_FEATURES, hidden, hidden, 1], "value"),
            hidden,
            spec: spec.clone(),
        })
    }

    fn actions(&self) -> usize {
        self.prior.mean().actions()
    }
}

impl Policy for TabularIndex {
    type History = Statistics;

    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn inputs(&self) -> usize {
        VALUE_FEATURES + self.actions() * ACTION_FEATURES
    }

    fn activations(&self) -> usize {
        12 * self.actions() + 2 * (self.hidden + VALUE_FEATURES)
    }

    fn history(&self, trials: usize) -> Statistics {
        Statistics::new(&self.spec, &self.prior, trials)
    }

    fn forward(&self, inputs: Tensor<3>, _: &mut Option<Tensor<2>>) -> Tensor<3> {
        let ([trials, time, _], count) = (inputs.dims(), self.actions());
        let actions = inputs.clone().narrow(2, VALUE_FEATURES, count * ACTION_FEATURES);
        let actions = actions.reshape([trials, time * count, ACTION_FEATURES]);
        let indices = self.index.forward(actions) * SHARPNESS;
        let value = self.value.forward(inputs.narrow(2, 0, VALUE_FEATURES))
            * (VALUE_SCALE * self.prior.prior().prior_deviation);
        Tensor::cat(vec![indices.reshape([trials, time, count]), value], 2)
    }
}
