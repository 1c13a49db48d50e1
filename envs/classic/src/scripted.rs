//! Agents that follow a rule written by hand, one trial at a time.

use priorwise_core::{Actions, Actor, Agent, Key, Rng, Rows, Spec, Steps};

/// A rule, with its memory of one trial.
pub(crate) trait Script: Clone + Send + Sync {
    /// What it chooses.
    type Choice: Choice;

    fn act(&mut self, observation: &[f32], rng: &mut Rng) -> Self::Choice;

    fn observe(&mut self, _reward: f32, _reached: &[f32], _episode_ended: bool) {}
}

/// One trial's action.
pub(crate) trait Choice: Sized {
    fn batch(choices: Vec<Self>) -> Actions;
}

impl Choice for usize {
    fn batch(choices: Vec<Self>) -> Actions {
        Actions::Discrete(choices)
    }
}

impl<const WIDTH: usize> Choice for [f32; WIDTH] {
    fn batch(choices: Vec<Self>) -> Actions {
        Actions::Continuous(Rows::new(WIDTH, choices.into_flattened()))
    }
}

/// An agent that starts each trial with a copy of `script`.
pub(crate) struct Scripted<S> {
    pub(crate) spec: Spec,
    pub(crate) script: S,
}

impl<S: Script> Agent for Scripted<S> {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn begin(&self, keys: &[Key]) -> Box<dyn Actor + '_> {
        Box::new(Cast(keys.iter().map(|key| (self.script.clone(), key.rng())).collect()))
    }
}

struct Cast<S>(Vec<(S, Rng)>);

impl<S: Script> Actor for Cast<S> {
    fn act(&mut self, observations: &Rows) -> Actions {
        let trials = self.0.iter_mut().enumerate();
        Choice::batch(
            trials.map(|(at, (script, rng))| script.act(observations.row(at), rng)).collect(),
        )
    }

    fn observe(&mut self, _: &Actions, steps: &Steps) {
        for (at, (script, _)) in self.0.iter_mut().enumerate().filter(|&(at, _)| steps.active[at]) {
            script.observe(steps.reward[at], steps.reached.row(at), steps.end[at].is_some());
        }
    }
}
