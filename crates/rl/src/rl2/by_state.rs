//! The coding of inputs and outputs that makes a table of states and actions a linear job.

use burn::tensor::{Int, Tensor};
use priorwise_core::{SettingError, Space, Spec, settings::within};
use priorwise_models::{Recurrent, host, parameters};
use priorwise_ops::Gru;

use super::Rl2Settings;

/// A unit that remembers for long moves little at each step, so its logits need a high gain.
/// One that serves a single pair moves further.
const SHARPNESS: f32 = 50.0;
const SHARPNESS_PER_PAIR: f32 = 15.0;

/// The value's share of the head's output, which is shared with those logits.
const VALUE_SCALE: f32 = 0.3;

/// The first size of the weights that should not stir the memory, against their usual size.
const QUIET: f64 = 0.03;

/// A pair's own unit at first: its update gate's logit after other pairs and after its own, and
/// its candidate's weight on the reward.
const GATE_SHUT: f64 = 6.0;
const GATE_AJAR: f64 = 1.0;
const REWARD_WEIGHT: f64 = 0.4;

/// The pairs of a state and an action. Their inputs come after all others.
#[derive(Clone, Copy, Debug)]
pub(super) struct Table {
    states: usize,
    actions: usize,
    /// The reward that leaves an entry as it is.
    pub(super) centre: f32,
    unit_per_pair: bool,
}

impl Table {
    /// The table of `spec`, if the settings ask for one.
    pub(super) fn new(spec: &Spec, settings: Rl2Settings) -> Result<Option<Self>, SettingError> {
        let Rl2Settings { by_state, reward_centre, unit_per_pair, .. } = settings;
        if !by_state {
            return match unit_per_pair {
                true => Err(SettingError::new("unit_per_pair", true, "false without `by_state`")),
                false => Ok(None),
            };
        }
        let (&Space::Discrete(states @ 2..), &Space::Discrete(actions), false) =
            (&spec.observation, &spec.action, settings.repeat)
        else {
            let expected = "false with `repeat`, or without several discrete states and actions";
            return Err(SettingError::new("by_state", true, expected));
        };
        let pairs = states.saturating_mul(actions);
        within("states × actions, with by_state", pairs, 1..=20_000)?;
        within("reward_centre", reward_centre, -1e6..=1e6)?;
        if unit_per_pair && settings.hidden < pairs {
            let expected = format!("at least states × actions, {pairs}, with `unit_per_pair`");
            return Err(SettingError::new("hidden", settings.hidden, expected));
        }
        Ok(Some(Self { states, actions, centre: reward_centre as f32, unit_per_pair }))
    }

    pub(super) fn pairs(self) -> usize {
        self.states * self.actions
    }

    /// How many numbers [`Table::encode`] writes.
    pub(super) fn inputs(self) -> usize {
        self.pairs() * (1 + usize::from(self.unit_per_pair))
    }

    /// Writes the centred reward in its pair's place and then, for the gates, the pair one-hot.
    pub(super) fn encode(self, state: usize, action: usize, reward: f32, input: &mut [f32]) {
        let pair = input.len() - self.inputs() + state * self.actions + action;
        input[pair] = reward - self.centre;
        if self.unit_per_pair {
            input[pair + self.pairs()] = 1.0;
        }
    }

    /// `memory` with its matrices shrunk, so that little but the pairs' rewards stirs it. Its state
    /// starts as a random projection of their sums, or with a unit for each as running averages.
    pub(super) fn initialise(self, memory: &Recurrent, gru: Gru) -> Recurrent {
        let (rewards, biases) = (gru.inputs - self.inputs(), gru.inputs);
        parameters::map(memory, |parameter| {
            let mut weights = host::values(parameter.values.clone());
            let mut rows: Vec<&mut [f64]> = weights.chunks_exact_mut(3 * gru.hidden).collect();
            let kept = if self.unit_per_pair { biases..=biases } else { rewards..=biases };
            for (_, row) in rows.iter_mut().enumerate().filter(|(at, _)| !kept.contains(at)) {
                row.iter_mut().for_each(|weight| *weight *= QUIET);
            }
            for pair in (0..self.pairs()).filter(|_| self.unit_per_pair) {
                let (gate, candidate) = (gru.hidden + pair, 2 * gru.hidden + pair);
                rows[biases][gate] = GATE_SHUT;
                rows[rewards + self.pairs() + pair][gate] = GATE_AJAR - GATE_SHUT;
                rows[rewards + pair][candidate] = REWARD_WEIGHT;
            }
            Some(host::tensor(weights, [gru.parameters()], &parameter.values))
        })
    }

    /// From `outputs`, `[trials, time, pairs + 1]`, the logits of the state that is one-hot at the
    /// start of `inputs`, and the value.
    pub(super) fn select(self, outputs: Tensor<3>, inputs: Tensor<3>) -> Tensor<3> {
        let state = inputs.narrow(2, 0, self.states).argmax(2);
        let actions = Tensor::<1, Int>::arange(0..self.actions as i64, &state.device());
        let pairs = state * self.actions as i64 + actions.unsqueeze();
        let sharpness = if self.unit_per_pair { SHARPNESS_PER_PAIR } else { SHARPNESS };
        let value = outputs.clone().narrow(2, self.pairs(), 1);
        Tensor::cat(vec![outputs.gather(2, pairs) * sharpness, value * VALUE_SCALE], 2)
    }
}
