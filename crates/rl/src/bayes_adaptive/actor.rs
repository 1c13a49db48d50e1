//! The memory of an agent that acts on the exact posterior.

use priorwise_core::{Actions, Actor, Key, Rng, Rows, Steps};

use super::{Posterior, belief::Belief};

/// How far a trial has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Clock {
    pub episode: usize,
    /// Within the episode.
    pub step: usize,
}

impl Clock {
    pub fn tick(self, episode_ends: bool) -> Self {
        match episode_ends {
            true => Self { episode: self.episode + 1, step: 0 },
            false => Self { step: self.step + 1, ..self },
        }
    }
}

/// A state of the Bayes-adaptive MDP: all that the future depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Situation {
    pub clock: Clock,
    pub state: usize,
    pub belief: Belief,
}

/// Tracks each trial's [`Situation`] and leaves the choice to a function of the trial's own.
///
/// In an environment that its prior does not describe, it learns nothing from an impossible step,
/// and takes an unlisted observation for the start.
pub(super) struct BeliefActor<C> {
    trials: Vec<(Posterior, Clock, C)>,
    observations: Rows,
}

impl<C: FnMut(&Situation) -> usize + Send> BeliefActor<C> {
    pub fn new(prior: &Posterior, keys: &[Key], chooser: impl Fn(Rng) -> C) -> Self {
        let trial = |key: &Key| (prior.clone(), Clock::default(), chooser(key.rng()));
        let observations = Rows::zeros(keys.len(), prior.tables.spec.observation.width());
        Self { trials: keys.iter().map(trial).collect(), observations }
    }
}

impl<C: FnMut(&Situation) -> usize + Send> Actor for BeliefActor<C> {
    fn act(&mut self, observations: &Rows) -> Actions {
        self.observations.clone_from(observations);
        let act = |(row, (posterior, clock, choose)): (usize, &mut (Posterior, Clock, C))| {
            let Posterior { tables, belief, .. } = posterior;
            let state = tables.state_of(observations.row(row)).unwrap_or(tables.start);
            choose(&Situation { clock: *clock, state, belief: belief.clone() })
        };
        Actions::Discrete(self.trials.iter_mut().enumerate().map(act).collect())
    }

    fn observe(&mut self, taken: &Actions, steps: &Steps) {
        let running = self.trials.iter_mut().enumerate().filter(|&(row, _)| steps.active[row]);
        for (row, (posterior, clock, _)) in running {
            let (from, reached) = (self.observations.row(row), steps.reached.row(row));
            posterior.update(from, taken.get(row), steps.reward[row], reached, steps.end[row]).ok();
            *clock = clock.tick(steps.end[row].is_some());
        }
    }

    /// About whether each candidate is the task, as 1 or 0.
    fn belief(&self, trial: usize) -> Option<priorwise_core::Belief> {
        let means: Vec<f32> = self.trials[trial].0.chances().iter().map(|&it| it as f32).collect();
        let deviations = means.iter().map(|chance| (chance * (1.0 - chance)).sqrt()).collect();
        Some(priorwise_core::Belief { means, deviations })
    }
}
