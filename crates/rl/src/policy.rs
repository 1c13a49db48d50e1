//! Neural policies over discrete actions, and the agent that acts by one.

use burn::{
    module::Module,
    tensor::{Device, Tensor, TensorData},
};
use priorwise_core::{Actions, Actor, Agent, Key, Rng, Rows, Spec, Steps};
use priorwise_ops::read;
use rand::RngExt;

/// A network that maps what has happened in a trial to an action's logits and a value.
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

    /// `[trials, time, inputs]` to `[trials, time, choices + 1]`: the logits, and then a correction
    /// to the guess of [`History::encode`]. A recurrent policy goes on from `memory` and updates it.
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

/// One trial's part in one step.
pub(crate) struct Decision<'a> {
    pub(crate) trial: usize,
    pub(crate) input: &'a [f32],
    pub(crate) choice: usize,
    pub(crate) log_probability: f32,
    pub(crate) reward_guess: f32,
    pub(crate) correction: f32,
}

pub(crate) struct PolicyActor<'a, P: Policy> {
    policy: &'a P,
    greedy: bool,
    device: Device,
    history: P::History,
    memory: Option<Tensor<2>>,
    rngs: Vec<Rng>,
    step: usize,
}

impl<'a, P: Policy> PolicyActor<'a, P> {
    pub(crate) fn new(policy: &'a P, keys: &[Key], greedy: bool) -> Self {
        let rngs = keys.iter().map(|key| key.rng()).collect();
        Self {
            policy,
            greedy,
            device: device_of(policy),
            history: policy.history(keys.len()),
            memory: None,
            rngs,
            step: 0,
        }
    }

    /// Acts, and shows each trial's decision to `record`.
    pub(crate) fn decide(
        &mut self,
        observations: &Rows,
        mut record: impl FnMut(Decision<'_>),
    ) -> Actions {
        let (trials, width) = (self.rngs.len(), self.policy.inputs());
        let mut inputs = vec![0.0; trials * width];
        let encode =
            |(trial, input)| self.history.encode(trial, self.step, observations.row(trial), input);
        let guesses: Vec<f32> = inputs.chunks_exact_mut(width).enumerate().map(encode).collect();
        let tensor =
            Tensor::from_data(TensorData::new(inputs.clone(), [trials, 1, width]), &self.device);
        let outputs = read(self.policy.forward(tensor, &mut self.memory));

        let choices = outputs.len() / trials - 1;
        let mut odds = vec![0.0; choices];
        let choose = |(trial, outputs): (usize, &[f32])| {
            let (logits, correction) = (&outputs[..choices], outputs[choices]);
            let (choice, log_probability) = match self.greedy {
                true => (most_probable(logits), 0.0),
                false => sample(logits, self.rngs[trial].random(), &mut odds),
            };
            let input = &inputs[trial * width..][..width];
            record(Decision {
                trial,
                input,
                choice,
                log_probability,
                reward_guess: guesses[trial],
                correction,
            });
            self.history.action(trial, choice)
        };
        Actions::Discrete(outputs.chunks_exact(choices + 1).enumerate().map(choose).collect())
    }
}

impl<P: Policy> Actor for PolicyActor<'_, P> {
    fn act(&mut self, observations: &Rows) -> Actions {
        self.decide(observations, |_| {})
    }

    fn observe(&mut self, taken: &Actions, steps: &Steps) {
        self.history.update(taken, steps);
        self.step += 1;
    }
}

pub(crate) fn device_of(policy: &impl Policy) -> Device {
    policy.devices().swap_remove(0)
}

fn most_probable(logits: &[f32]) -> usize {
    let higher = |best: (usize, f32), (action, &logit): (usize, &f32)| {
        if logit > best.1 { (action, logit) } else { best }
    };
    logits.iter().enumerate().fold((0, logits[0]), higher).0
}

/// The action at the quantile `uniform` of softmax(`logits`), and its log-probability.
fn sample(logits: &[f32], uniform: f32, cumulative: &mut [f32]) -> (usize, f32) {
    let most = logits[most_probable(logits)];
    let mut total = 0.0;
    for (cumulative, logit) in cumulative.iter_mut().zip(logits) {
        total += (logit - most).exp();
        *cumulative = total;
    }
    let action =
        cumulative[..logits.len() - 1].iter().filter(|&&sum| sum <= uniform * total).count();
    (action, logits[action] - most - total.ln())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sampling_inverts_the_softmax() {
        let chances = [0.2_f32, 0.0, 0.5, 0.3];
        let logits = chances.map(|chance| chance.ln() + 40.0);
        for (uniform, expected) in
            [(0.0, 0), (0.19, 0), (0.21, 2), (0.69, 2), (0.71, 3), (0.999_999, 3)]
        {
            let (action, log_probability) = sample(&logits, uniform, &mut [0.0; 4]);
            assert_eq!(action, expected);
            assert!((log_probability.exp() - chances[action]).abs() < 1e-5);
        }
        assert_eq!(most_probable(&logits), 2);
    }
}
