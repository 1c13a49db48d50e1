//! What a decoder is asked about a step, and what the right answer is.

use priorwise_core::{Action, Space, Spec, trace::Trace};
use priorwise_ops::Likelihood;

use super::{BeliefSettings, RewardInputs, RewardLoss};
use crate::SetupError;

/// A step, without its reward.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transition<'a> {
    /// What the agent acted on.
    pub observation: &'a [f32],
    /// What it did.
    pub action: Action<'a>,
    /// The observation that the step led to.
    pub reached: &'a [f32],
}

impl<'a> Transition<'a> {
    /// The step numbered `step` of `trace`.
    ///
    /// # Panics
    /// If the trace has no such step.
    pub fn of(trace: &'a Trace, step: usize) -> Self {
        let (observation, reached) = (trace.observations.row(step), trace.reached.row(step));
        Self { observation, action: trace.actions.get(step), reached }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Question {
    observation: Space,
    action: Space,
    /// Whether the observation and the action are given.
    gives_cause: bool,
    /// Whether the observation reached is given.
    gives_effect: bool,
    answer: Answer,
    pub(super) likelihood: Likelihood,
}

#[derive(Clone, Copy, Debug)]
enum Answer {
    /// (reward − origin)/unit.
    Reward { origin: f32, unit: f32 },
    /// (reached − observation)/unit.
    Change { unit: f32 },
    /// The discrete observation reached, one-hot.
    Reached,
}

impl Question {
    /// What did the step earn?
    pub(super) fn reward(spec: &Spec, settings: &BeliefSettings) -> Result<Self, SetupError> {
        let (likelihood, origin, unit) = match (settings.reward_loss, spec.rewards) {
            (RewardLoss::Squared, _) => (Likelihood::Gaussian, 0.0, settings.reward_unit as f32),
            (RewardLoss::Bernoulli, Some([least, greatest])) if (greatest - least).is_normal() => {
                (Likelihood::Bernoulli, least, greatest - least)
            }
            (RewardLoss::Bernoulli, _) => {
                let needs = "rewards between two stated bounds when `reward_loss` is `bernoulli`";
                return Err(SetupError::Unsuitable { needs, spec: spec.clone() });
            }
        };
        Ok(Self {
            gives_cause: settings.reward_inputs == RewardInputs::Transition,
            gives_effect: true,
            answer: Answer::Reward { origin, unit },
            likelihood,
            ..Self::transition(spec, settings)
        })
    }

    /// Where did the step lead?
    pub(super) fn transition(spec: &Spec, settings: &BeliefSettings) -> Self {
        let (answer, likelihood) = match spec.observation {
            Space::Discrete(_) => (Answer::Reached, Likelihood::Categorical),
            _ => (Answer::Change { unit: settings.change_unit as f32 }, Likelihood::Gaussian),
        };
        let (observation, action) = (spec.observation.clone(), spec.action.clone());
        Self { observation, action, gives_cause: true, gives_effect: false, answer, likelihood }
    }

    /// The sum of `width` over the parts that are given.
    fn given(&self, width: fn(&Space) -> usize) -> usize {
        usize::from(self.gives_cause) * (width(&self.observation) + width(&self.action))
            + usize::from(self.gives_effect) * width(&self.observation)
    }

    pub(super) fn inputs(&self) -> usize {
        self.given(Space::encoded_width)
    }

    /// How many inputs are non-zero at once.
    pub(super) fn active_inputs(&self) -> usize {
        self.given(Space::width)
    }

    pub(super) fn outputs(&self) -> usize {
        match self.answer {
            Answer::Reward { .. } => 1,
            _ => self.observation.encoded_width(),
        }
    }

    /// A row of inputs for each of `steps`.
    pub(super) fn ask<'a>(&self, steps: impl ExactSizeIterator<Item = Transition<'a>>) -> Vec<f32> {
        let (width, observations) = (self.inputs(), self.observation.encoded_width());
        let mut inputs = vec![0.0; steps.len() * width];
        for (step, input) in steps.zip(inputs.chunks_exact_mut(width)) {
            if self.gives_cause {
                self.observation.encode(step.observation, input);
                step.action.encode(&mut input[observations..]);
            }
            if self.gives_effect {
                self.observation.encode(step.reached, &mut input[width - observations..]);
            }
        }
        inputs
    }

    /// A row of targets for each of the `steps` of `trace`.
    pub(super) fn answers(&self, trace: &Trace, steps: &[usize]) -> Vec<f32> {
        let mut targets = vec![0.0; steps.len() * self.outputs()];
        for (&step, target) in steps.iter().zip(targets.chunks_exact_mut(self.outputs())) {
            let Transition { observation, reached, .. } = Transition::of(trace, step);
            match self.answer {
                Answer::Reward { origin, unit } => {
                    target[0] = (trace.rewards[step] - origin) / unit
                }
                Answer::Change { unit } => {
                    for (change, (to, from)) in
                        target.iter_mut().zip(reached.iter().zip(observation))
                    {
                        *change = (to - from) / unit;
                    }
                }
                Answer::Reached => self.observation.encode(reached, target),
            }
        }
        targets
    }

    /// The reward that `target` stands for.
    pub(super) fn reward_of(&self, target: f32) -> f32 {
        let Answer::Reward { origin, unit } = self.answer else {
            unreachable!("only the reward decoder is asked for rewards")
        };
        origin + unit * target
    }
}
