//! What RL²'s network is told at each step.

use std::cell::Cell;

use priorwise_core::{Action, Actions, Spec, Steps};

use super::{Rl2Settings, by_state::Table};
use crate::{policy::History, sight::Retina};

/// Where each part lies in an input. The observation comes first.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub(super) spec: Spec,
    retina: Retina,
    actions: usize,
    action: usize,
    rewarded_action: Option<usize>,
    reward: usize,
    clock: Option<usize>,
    episode_end: Option<usize>,
    changed: Option<usize>,
    pub(super) table: Option<Table>,
    pub(super) width: usize,
}

impl Layout {
    pub(super) fn new(
        spec: &Spec,
        retina: &Retina,
        settings: Rl2Settings,
        table: Option<Table>,
    ) -> Self {
        let (mut width, actions) = (retina.width(), spec.action.encoded_width());
        let mut take = |count: usize| {
            width += count;
            width - count
        };
        Self {
            spec: spec.clone(),
            retina: retina.clone(),
            actions,
            action: take(actions),
            rewarded_action: settings.reward_by_action.then(|| take(actions)),
            reward: take(1),
            clock: settings.clock.then(|| take(1)),
            episode_end: (spec.horizon > 1).then(|| take(1)),
            changed: settings.repeat.then(|| take(1)),
            table,
            width: width + table.map_or(0, Table::inputs),
        }
    }
}

#[derive(Clone, Copy)]
struct LastStep {
    state: usize,
    changed: bool,
    reward: f32,
    ended: bool,
}

/// Each trial's last step, which is all that the network is told.
pub struct LastSteps {
    layout: Layout,
    actions: Actions,
    last: Vec<Option<LastStep>>,
    /// With a table, the state to act in. Only `encode` is shown it after a reset.
    states: Vec<Cell<usize>>,
}

impl LastSteps {
    pub(super) fn new(layout: &Layout, trials: usize) -> Self {
        let actions = Actions::zeros(&layout.spec.action, trials);
        Self {
            layout: layout.clone(),
            actions,
            last: vec![None; trials],
            states: vec![Cell::new(0); trials],
        }
    }
}

impl History for LastSteps {
    fn encode(&self, trial: usize, step: usize, observation: &[f32], input: &mut [f32]) -> f32 {
        let layout = &self.layout;
        layout.retina.encode(observation, input);
        if let Some(clock) = layout.clock {
            input[clock] = step as f32 / layout.spec.trial_steps() as f32;
        }
        if let Some(LastStep { state, changed, reward, ended }) = self.last[trial] {
            let action = self.actions.get(trial);
            input[layout.reward] = reward;
            action.encode(&mut input[layout.action..]);
            if let Some(rewarded) = layout.rewarded_action {
                let set = match action {
                    Action::Discrete(index) => index..index + 1,
                    Action::Continuous(values) => 0..values.len(),
                };
                for at in set {
                    input[rewarded + at] = input[layout.action + at] * reward;
                    input[layout.action + at] *= 1.0 - reward;
                }
            }
            if let Some(table) = layout.table {
                table.encode(state, action.index(), reward, input);
            }
            for (place, flag) in [(layout.episode_end, ended), (layout.changed, changed)] {
                place.into_iter().for_each(|place| input[place] = flag.into());
            }
        }
        if let Some(table) = layout.table {
            self.states[trial].set(observation[0] as usize);
            return table.centre;
        }
        layout.spec.rewards.map_or(0.0, |[least, greatest]| least.midpoint(greatest))
    }

    fn action(&self, trial: usize, choice: usize) -> usize {
        if choice < self.layout.actions { choice } else { self.actions.get(trial).index() }
    }

    fn update(&mut self, taken: &Actions, steps: &Steps) {
        for (trial, last) in self.last.iter_mut().enumerate() {
            *last = Some(LastStep {
                state: self.states[trial].get(),
                changed: last.is_none() || self.actions.get(trial) != taken.get(trial),
                reward: steps.reward[trial],
                ended: steps.end[trial].is_some(),
            });
        }
        self.actions = taken.clone();
    }
}
