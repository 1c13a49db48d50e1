//! The record of a trial.

use priorwise_core::{
    Action, Actions, Actor, Agent, Environment, Key, Rows, Spec, Steps, agent::agent_keys, checked,
};

use super::ControlError;

/// One step.
#[derive(Clone, Debug, PartialEq)]
pub struct Transition {
    /// What the agent saw.
    pub observation: Vec<f64>,
    /// What it did. A discrete action is its number.
    pub action: Vec<f64>,
    /// What it saw next, before any reset.
    pub reached: Vec<f64>,
}

/// All that happened in one trial.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trajectory {
    /// The steps of all episodes, in order.
    pub transitions: Vec<Transition>,
    /// The reward of each step.
    pub rewards: Vec<f64>,
    /// The number of steps at the end of each finished episode.
    pub ends: Vec<usize>,
}

impl Trajectory {
    /// Plays one trial for each key.
    pub fn record(
        environment: &dyn Environment,
        agent: &dyn Agent,
        keys: &[Key],
    ) -> Result<Vec<Self>, ControlError> {
        let mut actor = agent.begin(&agent_keys(keys));
        record(environment, agent.spec(), keys, actor.as_mut(), |actor, seen| Ok(actor.act(seen)))
    }

    /// The first step of each episode, the one under way included.
    pub fn starts(&self) -> impl Iterator<Item = usize> + '_ {
        std::iter::once(0).chain(self.ends.iter().copied())
    }

    /// The undiscounted return of each finished episode.
    pub fn returns(&self) -> Vec<f64> {
        let sum = |(start, &end): (usize, &usize)| self.rewards[start..end].iter().sum();
        self.starts().zip(&self.ends).map(sum).collect()
    }

    /// Adds the step of `trial` that began at `observation`, unless that trial was over.
    pub(super) fn push(&mut self, trial: usize, observation: &[f32], taken: &Actions, of: &Steps) {
        if !of.active[trial] {
            return;
        }
        let action = match taken.get(trial) {
            Action::Discrete(index) => vec![index as f64],
            Action::Continuous(values) => widened(values),
        };
        let (observation, reached) = (widened(observation), widened(of.reached.row(trial)));
        self.transitions.push(Transition { observation, action, reached });
        self.rewards.push(of.reward[trial].into());
        self.ends.extend(of.end[trial].map(|_| self.transitions.len()));
    }
}

pub(super) fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

/// [`Trajectory::record`], for an actor that was made for `spec` and whose `act` may fail.
pub(super) fn record<A: Actor + ?Sized>(
    environment: &dyn Environment,
    spec: &Spec,
    keys: &[Key],
    actor: &mut A,
    act: impl Fn(&mut A, &Rows) -> Result<Actions, ControlError>,
) -> Result<Vec<Trajectory>, ControlError> {
    let found = environment.spec();
    if found != *spec {
        return Err(ControlError::Mismatch { expected: spec.clone().into(), found: found.into() });
    }
    let mut trials = checked::begin(environment, keys)?;
    let mut trajectories = vec![Trajectory::default(); keys.len()];
    while !trials.over() {
        let observations = trials.observations().clone();
        let actions = act(actor, &observations)?;
        let steps = trials.step(&actions)?;
        actor.observe(&actions, steps);
        for (trial, trajectory) in trajectories.iter_mut().enumerate() {
            trajectory.push(trial, observations.row(trial), &actions, steps);
        }
    }
    Ok(trajectories)
}
