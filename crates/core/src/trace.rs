//! The record of whole trials, for learning from and for drawing.

use std::ops::Range;

use crate::{
    Actions, Agent, End, Environment, EnvironmentError, Key, Rows, Spec, Steps, agent::agent_keys,
    checked,
};

/// One trial, with a row or an entry for each step.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    /// What the agent acted on.
    pub observations: Rows,
    /// What it did.
    pub actions: Actions,
    /// What it earned.
    pub rewards: Vec<f32>,
    /// The observation that the step led to, before any reset.
    pub reached: Rows,
    /// Whether and why the step ended an episode.
    pub ends: Vec<Option<End>>,
}

impl Trace {
    /// A trial that has not begun.
    pub fn new(spec: &Spec) -> Self {
        let observations = Rows::zeros(0, spec.observation.width());
        Self {
            reached: observations.clone(),
            observations,
            actions: Actions::zeros(&spec.action, 0),
            rewards: Vec::new(),
            ends: Vec::new(),
        }
    }

    /// The number of steps.
    pub fn len(&self) -> usize {
        self.rewards.len()
    }

    /// Whether it has no step.
    pub fn is_empty(&self) -> bool {
        self.rewards.is_empty()
    }

    /// The steps of each finished episode.
    pub fn episodes(&self) -> Vec<Range<usize>> {
        let mut start = 0;
        let ends = (1..).zip(&self.ends).filter(|(_, end)| end.is_some());
        ends.map(|(end, _)| std::mem::replace(&mut start, end)..end).collect()
    }

    /// The undiscounted return of each finished episode.
    pub fn episode_returns(&self) -> Vec<f64> {
        let total = |steps: Range<usize>| self.rewards[steps].iter().copied().map(f64::from).sum();
        self.episodes().into_iter().map(total).collect()
    }
}

/// Adds one step of a batch to the `traces` of its trials that were still running.
pub fn extend(traces: &mut [Trace], observations: &Rows, taken: &Actions, steps: &Steps) {
    for (trial, trace) in traces.iter_mut().enumerate().filter(|&(trial, _)| steps.active[trial]) {
        trace.observations.push(observations.row(trial));
        trace.actions.push(taken.get(trial));
        trace.rewards.push(steps.reward[trial]);
        trace.reached.push(steps.reached.row(trial));
        trace.ends.push(steps.end[trial]);
    }
}

/// Plays one trial for each key, as [`play`](crate::agent::play) does, and keeps every step.
pub fn record(
    environment: &dyn Environment,
    agent: &dyn Agent,
    keys: &[Key],
) -> Result<Vec<Trace>, EnvironmentError> {
    let (mut trials, mut actor) =
        (checked::begin(environment, keys)?, agent.begin(&agent_keys(keys)));
    let mut traces = vec![Trace::new(&environment.spec()); keys.len()];
    while !trials.over() {
        let observations = trials.observations().clone();
        let actions = actor.act(&observations);
        let steps = trials.step(&actions)?;
        actor.observe(&actions, steps);
        extend(&mut traces, &observations, &actions, steps);
    }
    Ok(traces)
}
