//! RL² (Duan et al. 2016): a recurrent policy whose memory spans the episodes of a trial.

mod by_state;
mod history;

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use by_state::Table;
use history::{LastSteps, Layout};
use priorwise_core::{Key, SettingError, Space, Spec, settings::within};
use priorwise_models::{Net, Recurrent};
use priorwise_ops::{Activation, Gru};
use serde::{Deserialize, Serialize};

use crate::{
    SetupError,
    policy::{Policy, action_outputs},
    sight::{Sight, SightSettings},
};

/// The shape of an [`Rl2`] network.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rl2Settings {
    /// The width of the GRU.
    pub hidden: usize,
    /// The width of a ReLU layer between the GRU and the outputs, or 0 for none.
    pub head: usize,
    /// Whether the last action is given twice, weighted by the reward and by its complement.
    /// Keeping each action's score is then a linear job.
    pub reward_by_action: bool,
    /// Whether the policy has one more choice, "the last action again", and sees whether its last
    /// action was a change. When to stay is then learned once, and not for every action.
    pub repeat: bool,
    /// Whether it sees the elapsed share of the trial.
    pub clock: bool,
    /// Whether the head also sees the GRU's input, which leaves the GRU to remembering.
    pub direct: bool,
    /// The GRU's units start out remembering for 1 to this many steps, or with 0 a whole trial.
    pub longest_memory: usize,
    /// For discrete states and actions: whether the last reward, less `reward_centre`, is also given
    /// in the place of its pair of state and action, and the head has logits for every state, of
    /// which the present state's are used. Keeping each pair's score is then a linear job.
    pub by_state: bool,
    /// With `by_state`, the reward that counts as neither good nor bad.
    pub reward_centre: f64,
    /// With `by_state`, whether each pair starts out with a unit of the GRU whose gate only that
    /// pair opens, so that the unit keeps a running average of its rewards. It suits long trials.
    pub unit_per_pair: bool,
    /// How it looks at images.
    #[serde(flatten)]
    pub sight: SightSettings,
}

impl Default for Rl2Settings {
    fn default() -> Self {
        Self {
            hidden: 64,
            head: 64,
            reward_by_action: true,
            repeat: false,
            clock: true,
            direct: false,
            longest_memory: 0,
            by_state: false,
            reward_centre: 0.0,
            unit_per_pair: false,
            sight: SightSettings::default(),
        }
    }
}

/// A GRU over the agent's own history: its observation, its last action and reward, whether an
/// episode just ended, and the elapsed share of the trial. Parts that never vary are left out.
#[derive(Module, Debug)]
pub struct Rl2 {
    sight: Sight,
    memory: Recurrent,
    head: Net,
    #[module(skip)]
    layout: Layout,
    #[module(skip)]
    settings: Rl2Settings,
}

impl Rl2 {
    /// An untrained policy for any environment.
    pub fn new(
        spec: &Spec,
        settings: Rl2Settings,
        key: Key,
        device: &Device,
    ) -> Result<Self, SetupError> {
        let Rl2Settings { hidden, head, repeat, direct, longest_memory, .. } = settings;
        within("hidden", hidden, 1..=2048)?;
        within("head", head, 0..=2048)?;
        if repeat && !matches!(spec.action, Space::Discrete(_)) {
            return Err(SettingError::new("repeat", repeat, "false with continuous actions").into());
        }
        let table = Table::new(spec, settings)?;
        let outputs = table.map_or(action_outputs(spec)?, Table::pairs) + usize::from(repeat) + 1;
        let sight = Sight::new(&spec.observation, settings.sight, key.child("sight"), device)?;
        let layout = Layout::new(spec, sight.retina(), settings, table);
        let inputs = layout.width - sight.retina().width() + sight.outputs();
        let active_inputs = 3 + spec.observation.width().min(sight.outputs()).max(1);
        let span = if longest_memory == 0 { spec.trial_steps() } else { longest_memory };
        let gru = Gru { inputs, hidden };
        let widths = [hidden + if direct { inputs } else { 0 }, head, outputs];
        let widths: Vec<usize> = widths.into_iter().filter(|&width| width > 0).collect();
        let mut memory = Recurrent::new(gru, active_inputs, span, key.child("memory"), device);
        if let Some(table) = table {
            memory = table.initialise(&memory, gru);
        }
        Ok(Self {
            sight,
            memory,
            head: Net::dense(&widths, Activation::Relu, 0.01, key.child("head"), device),
            layout,
            settings,
        })
    }
}

impl Policy for Rl2 {
    type History = LastSteps;

    fn spec(&self) -> &Spec {
        &self.layout.spec
    }

    fn inputs(&self) -> usize {
        self.layout.width
    }

    fn activations(&self) -> usize {
        let outputs = self.head.network().outputs();
        self.sight.activations() + 7 * self.settings.hidden + self.settings.head + 4 * outputs
    }

    fn history(&self, trials: usize) -> LastSteps {
        LastSteps::new(&self.layout, trials)
    }

    fn forward(&self, inputs: Tensor<3>, memory: &mut Option<Tensor<2>>) -> Tensor<3> {
        let inputs = self.sight.forward(inputs);
        let direct = self.settings.direct.then(|| inputs.clone());
        let table = self.layout.table.map(|table| (table, inputs.clone()));
        let states = self.memory.forward(inputs, memory.take());
        let last = states.dims()[1] - 1;
        *memory = Some(states.clone().inner().narrow(1, last, 1).squeeze_dim(1));
        let outputs = self.head.forward(match direct {
            Some(inputs) => Tensor::cat(vec![states, inputs], 2),
            None => states,
        });
        match table {
            Some((table, inputs)) => table.select(outputs, inputs),
            None => outputs,
        }
    }
}
