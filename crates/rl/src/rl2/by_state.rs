//! The coding of inputs and outputs that makes a table of states and actions a linear job.

use std::ops::Range;

use burn::tensor::{Int, Tensor};
use priorwise_core::{SettingError, Space, Spec, settings::within};
use priorwise_models::{Recurrent, host, parameters};
use priorwise_ops::Gru;

use super::Rl2Settings;

/// A unit that remembers for long moves little at each step, so its logits need a high gain.
const SHARPNESS: f32 = 50.0;

/// The value's share of the head's output, which is shared with those logits.
const VALUE_SCALE: f32 = 0.3;

/// The first size of every weight that does not come from a pair, against its usual size.
const QUIET: f64 = 0.03;

/// The sizes of the table, and the reward that leaves an entry as it is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Table {
    states: usize,
    pub(super) actions: usize,
    pub(super) centre: f32,
}

impl Table {
    /// The table of `spec`, if the settings ask for one.
    pub(super) fn new(spec: &Spec, settings: Rl2Settings) -> Result<Option<Self>, SettingError> {
        if !settings.by_state {
            return Ok(None);
        }
        let (&Space::Discrete(states @ 2..), &Space::Discrete(actions), false) =
            (&spec.observation, &spec.action, settings.repeat)
        else {
            let expected = "false with `repeat`, or without several discrete states and actions";
            return Err(SettingError::new("by_state", true, expected));
        };
        within("states × actions, with by_state", states.saturating_mul(actions), 1..=20_000)?;
        within("reward_centre", settings.reward_centre, -1e6..=1e6)?;
        Ok(Some(Self { states, actions, centre: settings.reward_centre as f32 }))
    }

    pub(super) fn pairs(self) -> usize {
        self.states * self.actions
    }

    /// From `outputs`, `[trials, time, pairs + 1]`, the logits of the state that is one-hot at the
    /// start of `inputs`, and the value.
    pub(super) fn select(self, outputs: Tensor<3>, inputs: Tensor<3>) -> Tensor<3> {
        let state = inputs.narrow(2, 0, self.states).argmax(2);
        let actions = Tensor::<1, Int>::arange(0..self.actions as i64, &state.device());
        let pairs = state * self.actions as i64 + actions.unsqueeze();
        let value = outputs.clone().narrow(2, self.pairs(), 1);
        Tensor::cat(vec![outputs.gather(2, pairs) * SHARPNESS, value * VALUE_SCALE], 2)
    }
}

/// `memory` with all its matrices shrunk, except the rows of the inputs numbered `pairs`. Its state
/// then starts as a random projection of the summed inputs of the pairs, and little else stirs it.
pub(super) fn quieten(memory: &Recurrent, gru: Gru, pairs: Range<usize>) -> Recurrent {
    let scale = |at: usize| match at / (3 * gru.hidden) {
        row if pairs.contains(&row) || row == gru.inputs => 1.0,
        _ => QUIET,
    };
    parameters::map(memory, |weights| {
        let scales = (0..gru.parameters()).map(scale).collect();
        Some(host::tensor(scales, [gru.parameters()], &weights.values) * weights.values)
    })
}
