//! What VariBAD's policy is told at each step.

use std::sync::Arc;

use priorwise_core::{Actions, Belief, Key, Rows, Spec, Steps, Trace};

use super::scale::Scale;
use crate::{
    belief::{BeliefModel, Filter, Transition},
    policy::History,
};

/// The inputs after the observation and the belief: the time in the episode and in the trial.
pub(super) const CLOCKS: usize = 2;

/// Writes `observation` and then `belief` over the zeros of `input`.
pub(super) fn join(spec: &Spec, observation: &[f32], belief: &[f32], input: &mut [f32]) {
    spec.observation.encode(observation, input);
    input[spec.observation.encoded_width()..].copy_from_slice(belief);
}

/// Each trial's belief, and how far its episode has gone.
pub struct Beliefs {
    model: Arc<BeliefModel>,
    filter: Filter,
    scale: Scale,
    episode_steps: Vec<usize>,
}

impl Beliefs {
    pub(super) fn new(model: Arc<BeliefModel>, scale: Scale, trials: usize) -> Self {
        Self { filter: model.filter(trials), model, scale, episode_steps: vec![0; trials] }
    }
}

impl History for Beliefs {
    fn encode(&self, trial: usize, step: usize, observation: &[f32], input: &mut [f32]) -> f32 {
        let spec = self.model.spec();
        let (seen, clocks) = input.split_at_mut(input.len() - CLOCKS);
        join(spec, observation, self.filter.belief(trial), seen);
        self.scale.apply(seen);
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
        let (means, log_variances) = self.filter.belief(trial).split_at(self.model.width() / 2);
        let deviations = log_variances.iter().map(|log| (log / 2.0).exp()).collect();
        Some(Belief { means: means.to_vec(), deviations })
    }

    fn expected_rewards(&self, trial: usize, imagined: &Trace) -> Option<Vec<f32>> {
        // The same draws at every step, so that a picture changes only when the belief does.
        const DRAWS: u16 = 64;
        let query = |step| (self.filter.belief(trial), Transition::of(imagined, step));
        let queries: Vec<_> = (0..imagined.len()).map(query).collect();
        self.model.expected_rewards(&queries, DRAWS, Key::new(0)).ok()
    }

    fn memories(&self) -> Option<Rows> {
        let rows = (0..self.episode_steps.len()).flat_map(|trial| self.filter.memory(trial));
        Some(Rows::new(self.model.settings().memory, rows.copied().collect()))
    }
}
