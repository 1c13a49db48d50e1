//! Plays trials with the current policy and prepares them for learning.

use priorwise_core::{
    Actor, Environment, EnvironmentError, Key, Trace, agent::agent_keys, checked, trace,
};
use priorwise_ops::PpoTarget;

use super::{
    PpoSettings,
    advantage::{discounted_steps, generalised_advantages},
};
use crate::policy::{Policy, PolicyActor};

/// One whole trial, by step.
pub(super) struct Trial {
    /// `[steps, inputs]`.
    pub(super) inputs: Vec<f32>,
    /// `[steps, width]`, if the actions are continuous.
    pub(super) vectors: Vec<f32>,
    pub(super) targets: Vec<PpoTarget>,
    pub(super) rewards: Vec<f32>,
    /// The part of each value that the network does not supply.
    guesses: Vec<f32>,
    values: Vec<f32>,
}

impl Trial {
    fn with_room(steps: usize, inputs: usize) -> Self {
        let [rewards, guesses, values] = [(); 3].map(|()| Vec::with_capacity(steps));
        Self {
            inputs: Vec::with_capacity(steps * inputs),
            vectors: Vec::new(),
            targets: Vec::with_capacity(steps),
            rewards,
            guesses,
            values,
        }
    }

    /// Drops what was recorded after the trial's end, and fills in the advantages and targets.
    fn finish(&mut self, inputs: usize, settings: &PpoSettings) {
        self.inputs.truncate(self.rewards.len() * inputs);
        self.vectors
            .truncate(self.rewards.len() * (self.vectors.len() / self.targets.len().max(1)));
        self.targets.truncate(self.rewards.len());
        let [advantages, value_errors] =
            [settings.advantage_lambda, settings.value_lambda].map(|lambda| {
                generalised_advantages(
                    &self.rewards,
                    &self.values,
                    settings.discount as f32,
                    lambda as f32,
                )
            });
        for (step, target) in self.targets.iter_mut().enumerate() {
            target.advantage = advantages[step];
            target.value_target = self.values[step] + value_errors[step] - self.guesses[step];
        }
    }
}

/// Plays one trial for each key, and returns their traces too if `recording`.
///
/// Without a `value_scale`, a value is the discounted steps left times a reward per step, so that
/// the network's output keeps one scale through the trial.
pub(super) fn collect<P: Policy>(
    environment: &dyn Environment,
    policy: &P,
    keys: &[Key],
    settings: &PpoSettings,
    recording: bool,
) -> Result<(Vec<Trial>, Vec<Trace>), EnvironmentError> {
    let spec = policy.spec();
    let reward_spread = spec.rewards.map_or(1.0, |[least, greatest]| (greatest - least) / 4.0);
    let mut records: Vec<Trial> =
        keys.iter().map(|_| Trial::with_room(spec.trial_steps(), policy.inputs())).collect();
    let mut traces = vec![Trace::new(spec); if recording { keys.len() } else { 0 }];
    let mut actor = PolicyActor::new(policy, &agent_keys(keys), false);
    let mut trials = checked::begin(environment, keys)?;
    for steps_left in (1..=spec.trial_steps()).rev() {
        if trials.over() {
            break;
        }
        let steps_left = discounted_steps(steps_left, settings.discount) as f32;
        let (guess_scale, value_scale) = match settings.value_scale as f32 {
            0.0 => (steps_left, steps_left * reward_spread),
            scale => (0.0, scale),
        };
        let seen = recording.then(|| trials.observations().clone());
        let actions = actor.decide(trials.observations(), |decision| {
            let (record, guess) =
                (&mut records[decision.trial], guess_scale * decision.reward_guess);
            let (action, log_probability) = (decision.choice, decision.log_probability);
            record.inputs.extend_from_slice(decision.input);
            record.vectors.extend_from_slice(decision.vector);
            record.targets.push(PpoTarget {
                action,
                log_probability,
                value_scale,
                ..PpoTarget::default()
            });
            record.guesses.push(guess);
            record.values.push(guess + value_scale * decision.correction);
        });
        let steps = trials.step(&actions)?;
        actor.observe(&actions, steps);
        if let Some(seen) = seen {
            trace::extend(&mut traces, &seen, &actions, steps);
        }
        for (trial, record) in
            records.iter_mut().enumerate().filter(|&(trial, _)| steps.active[trial])
        {
            record.rewards.push(steps.reward[trial]);
        }
    }
    records.iter_mut().for_each(|record| record.finish(policy.inputs(), settings));
    Ok((records, traces))
}
