//! A policy at work in a batch of trials.

use burn::tensor::{Device, Tensor, TensorData};
use priorwise_core::{Actions, Actor, Belief, Key, Rng, Rows, Steps, Trace};
use priorwise_ops::read;
use rand::RngExt;

use super::{
    History, Policy,
    choice::{most_probable, sample_normal, sample_softmax},
    device_of,
};

/// One trial's part in one step.
pub(crate) struct Decision<'a> {
    pub(crate) trial: usize,
    pub(crate) input: &'a [f32],
    /// The logit chosen, if the actions are discrete.
    pub(crate) choice: usize,
    /// The action, if it is continuous.
    pub(crate) vector: &'a [f32],
    pub(crate) log_probability: f32,
    pub(crate) reward_guess: f32,
    pub(crate) correction: f32,
}

pub(crate) struct PolicyActor<'a, P: Policy> {
    policy: &'a P,
    greedy: bool,
    device: Device,
    history: P::History,
    /// The trials that are not known to be over. Only they pass through the network.
    running: Vec<usize>,
    /// A row for each of them.
    memory: Option<Tensor<2>>,
    rngs: Vec<Rng>,
    step: usize,
}

impl<'a, P: Policy> PolicyActor<'a, P> {
    pub(crate) fn new(policy: &'a P, keys: &[Key], greedy: bool) -> Self {
        Self {
            policy,
            greedy,
            device: device_of(policy),
            history: policy.history(keys.len()),
            running: (0..keys.len()).collect(),
            memory: None,
            rngs: keys.iter().map(|key| key.rng()).collect(),
            step: 0,
        }
    }

    /// Acts, and shows each running trial's decision to `record`.
    pub(crate) fn decide(
        &mut self,
        observations: &Rows,
        mut record: impl FnMut(Decision<'_>),
    ) -> Actions {
        let mut actions = Actions::zeros(&self.policy.spec().action, self.rngs.len());
        let (running, width) = (self.running.len(), self.policy.inputs());
        if running == 0 {
            return actions;
        }
        let mut inputs = vec![0.0; running * width];
        let encode =
            |(&trial, input)| self.history.encode(trial, self.step, observations.row(trial), input);
        let guesses: Vec<f32> =
            self.running.iter().zip(inputs.chunks_exact_mut(width)).map(encode).collect();
        let tensor =
            Tensor::from_data(TensorData::new(inputs.clone(), [running, 1, width]), &self.device);
        let outputs = read(self.policy.forward(tensor, &mut self.memory));

        let for_action = outputs.len() / running - 1;
        let mut odds = vec![0.0; for_action];
        for (row, outputs) in outputs.chunks_exact(for_action + 1).enumerate() {
            let (trial, (outputs, correction)) = (self.running[row], outputs.split_at(for_action));
            let rng = &mut self.rngs[trial];
            let (choice, vector, log_probability) = match &mut actions {
                Actions::Discrete(actions) => {
                    let (choice, log_probability) = match self.greedy {
                        true => (most_probable(outputs), 0.0),
                        false => sample_softmax(outputs, rng.random(), &mut odds),
                    };
                    actions[trial] = self.history.action(trial, choice);
                    (choice, &[][..], log_probability)
                }
                Actions::Continuous(actions) => {
                    let ((means, log_deviations), action) =
                        (outputs.split_at(for_action / 2), actions.row_mut(trial));
                    action.copy_from_slice(means);
                    let log_density = match self.greedy {
                        true => 0.0,
                        false => sample_normal(action, log_deviations, rng),
                    };
                    (0, &*action, log_density)
                }
            };
            record(Decision {
                trial,
                input: &inputs[row * width..][..width],
                choice,
                vector,
                log_probability,
                reward_guess: guesses[row],
                correction: correction[0],
            });
        }
        actions
    }

    fn keep_running(&mut self, active: &[bool]) {
        if self.running.iter().all(|&trial| active[trial]) {
            return;
        }
        let rows = (0..).zip(&self.running).filter(|&(_, &trial)| active[trial]);
        let rows: Vec<i32> = rows.map(|(row, _)| row).collect();
        self.running.retain(|&trial| active[trial]);
        let select = |memory: Tensor<2>| memory.select(0, Tensor::from_data(&*rows, &self.device));
        self.memory = self.memory.take().filter(|_| !rows.is_empty()).map(select);
    }
}

impl<P: Policy> Actor for PolicyActor<'_, P> {
    fn act(&mut self, observations: &Rows) -> Actions {
        self.decide(observations, |_| {})
    }

    fn observe(&mut self, taken: &Actions, steps: &Steps) {
        self.history.update(taken, steps);
        self.keep_running(&steps.active);
        self.step += 1;
    }

    fn belief(&self, trial: usize) -> Option<Belief> {
        self.history.belief(trial)
    }

    fn expected_rewards(&self, trial: usize, imagined: &Trace) -> Option<Vec<f32>> {
        self.history.expected_rewards(trial, imagined)
    }

    fn memories(&self) -> Option<Rows> {
        let Some(memory) = self.memory.clone() else { return self.history.memories() };
        let mut rows = Rows::zeros(self.rngs.len(), memory.dims()[1]);
        for (&trial, row) in self.running.iter().zip(read(memory).chunks_exact(rows.width())) {
            rows.row_mut(trial).copy_from_slice(row);
        }
        Some(rows)
    }
}
