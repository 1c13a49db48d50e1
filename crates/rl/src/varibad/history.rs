//! What VariBAD's policy is told at each step.

use std::sync::Arc;

use priorwise_core::{Actions, Belief, Key, Rows, Steps, Trace};

use super::whitening::Whitening;
use crate::{
    belief::{BeliefModel, Filter, Transition},
    policy::History,
};

/// How a trial becomes the policy's inputs. PPO trains none of it.
#[derive(Clone, Debug)]
pub(super) struct Senses {
    pub(super) model: Arc<BeliefModel>,
    pub(super) whitening: Arc<Whitening>,
    pub(super) observation_gain: f32,
}

impl Senses {
    /// The observation, the belief, and the time in the episode and in the trial.
    pub(super) fn width(&self) -> usize {
        self.model.spec().observation.encoded_width() + self.model.width() + 2
    }
}

/// Each trial's belief, and how far its episode has gone.
pub struct Beliefs {
    senses: Senses,
    filter: Filter,
    episode_steps: Vec<usize>,
}

impl Beliefs {
    pub(super) fn new(senses: Senses, trials: usize) -> Self {
        Self { filter: senses.model.filter(trials), senses, episode_steps: vec![0; trials] }
    }
}

impl History for Beliefs {
    fn encode(&self, trial: usize, step: usize, observation: &[f32], input: &mut [f32]) -> f32 {
        let Senses { model, whitening, observation_gain } = &self.senses;
        let spec = model.spec();
        let (seen, rest) = input.split_at_mut(spec.observation.encoded_width());
        let (belief, clocks) = rest.split_at_mut(model.width());
        spec.observation.encode(observation, seen);
        seen.iter_mut().for_each(|value| *value *= observation_gain);
        whitening.apply(self.filter.belief(trial), belief);
        let elapsed = [(self.episode_steps[trial], spec.horizon), (step, spec.trial_steps())];
        clocks.copy_from_slice(&elapsed.map(|(done, all)| 4.0 * done as f32 / all as f32 - 2.0));
        spec.rewards.map_or(0.0, |[least, greatest]| least.midpoint(greatest))
    }

    fn update(&mut self, taken: &Actions, steps: &Steps) {
        self.filter.update(taken, steps);
        for (count, end) in self.episode_steps.iter_mut().zip(&steps.end) {
            *count = if end.is_some() { 0 } else { *count + 1 };
        }
    }

    fn belief(&self, trial: usize) -> Option<Belief> {
        let (means, log_variances) =
            self.filter.belief(trial).split_at(self.senses.model.width() / 2);
        let deviations = log_variances.iter().map(|log| (log / 2.0).exp()).collect();
        Some(Belief { means: means.to_vec(), deviations })
    }

    fn expected_rewards(&self, trial: usize, imagined: &Trace) -> Option<Vec<f32>> {
        // The same draws at every step, so that a picture changes only when the belief does.
        const DRAWS: u16 = 64;
        let query = |step| (self.filter.belief(trial), Transition::of(imagined, step));
        let queries: Vec<_> = (0..imagined.len()).map(query).collect();
        self.senses.model.expected_rewards(&queries, DRAWS, Key::new(0)).ok()
    }

    fn memories(&self) -> Option<Rows> {
        let rows = (0..self.episode_steps.len()).flat_map(|trial| self.filter.memory(trial));
        Some(Rows::new(self.senses.model.settings().memory, rows.copied().collect()))
    }
}
