//! Neural policies, and the agent that acts by one.

mod actor;
mod choice;

pub(crate) use actor::PolicyActor;
use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
pub use choice::action_outputs;
use priorwise_core::{Actions, Actor, Agent, Belief, Key, Rows, Spec, Steps, Trace};

/// A network that maps what has happened in a trial to a distribution over actions and a value.
pub trait Policy: Module + Sync {
    /// The host-side record from which the network's inputs are made.
    type History: History;

    /// The environment that the policy was made for.
    fn spec(&self) -> &Spec;

    /// The width of one step's input.
    fn inputs(&self) -> usize;

    /// About how many numbers one step keeps for the backward pass, which bounds a batch's size.
    fn activations(&self) -> usize;

    /// The history of `trials` trials that have not begun.
    fn history(&self, trials: usize) -> Self::History;

    /// `[trials, time, inputs]` to `[trials, time, outputs]`. The outputs are the logits of the
    /// choices, or the means and then the log deviations of a continuous action; and last a
    /// correction to the guess of [`History::encode`]. A recurrent policy goes on from `memory`,
    /// which has a row for each trial, and updates it.
    fn forward(&self, inputs: Tensor<3>, memory: &mut Option<Tensor<2>>) -> Tensor<3>;
}

/// What a batch of trials has seen so far.
pub trait History: Send {
    /// Fills one trial's `input`, which starts as zeros, for the step numbered `step`.
    /// Returns a first guess at the mean reward of the steps to come.
    fn encode(&self, trial: usize, step: usize, observation: &[f32], input: &mut [f32]) -> f32;

    /// The action that the policy's logit numbered `choice` stands for.
    fn action(&self, _trial: usize, choice: usize) -> usize {
        choice
    }

    /// Takes in one step.
    fn update(&mut self, taken: &Actions, steps: &Steps);

    /// What [`Actor::belief`] gives.
    fn belief(&self, _trial: usize) -> Option<Belief> {
        None
    }

    /// What [`Actor::expected_rewards`] gives.
    fn expected_rewards(&self, _trial: usize, _imagined: &Trace) -> Option<Vec<f32>> {
        None
    }

    /// What [`Actor::memories`] gives, if the policy's own network is not recurrent.
    fn memories(&self) -> Option<Rows> {
        None
    }
}

/// A trained policy as an agent.
#[derive(Clone, Debug)]
pub struct PolicyAgent<P> {
    /// The policy.
    pub policy: P,
    /// Whether to take the most probable choice, and not a sampled one.
    pub greedy: bool,
}

impl<P: Policy> Agent for PolicyAgent<P> {
    fn spec(&self) -> &Spec {
        self.policy.spec()
    }

    fn begin(&self, keys: &[Key]) -> Box<dyn Actor + '_> {
        Box::new(PolicyActor::new(&self.policy, keys, self.greedy))
    }
}

pub(crate) fn device_of(policy: &impl Policy) -> Device {
    policy.devices().swap_remove(0)
}
