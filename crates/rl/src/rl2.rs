//! RL² (Duan et al. 2016): a recurrent policy whose memory spans the episodes of a trial.

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Actions, Key, Space, Spec, Steps, settings::within};
use priorwise_models::{Net, Recurrent};
use priorwise_ops::{Activation, Gru};
use serde::{Deserialize, Serialize};

use crate::{
    SetupError,
    policy::{History, Policy},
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
}

impl Default for Rl2Settings {
    fn default() -> Self {
        Self { hidden: 64, head: 64, reward_by_action: true, repeat: false }
    }
}

/// A GRU over the agent's own history: its observation, its last action and reward, whether an
/// episode just ended, and the elapsed share of the trial. Parts that never vary are left out.
#[derive(Module, Debug)]
pub struct Rl2 {
    memory: Recurrent,
    head: Net,
    #[module(skip)]
    layout: Layout,
    #[module(skip)]
    settings: Rl2Settings,
}

/// Where each part lies in an input.
#[derive(Clone, Debug)]
struct Layout {
    spec: Spec,
    actions: usize,
    action: usize,
    rewarded_action: Option<usize>,
    reward: usize,
    clock: usize,
    episode_end: Option<usize>,
    changed: Option<usize>,
    width: usize,
}

impl Layout {
    fn new(spec: &Spec, actions: usize, settings: Rl2Settings) -> Self {
        let mut width = match spec.observation {
            Space::Discrete(1) => 0,
            ref space => space.encoded_width(),
        };
        let mut take = |count: usize| {
            width += count;
            width - count
        };
        let (action, rewarded_action) =
            (take(actions), settings.reward_by_action.then(|| take(actions)));
        let (reward, clock, episode_end) = (take(1), take(1), (spec.horizon > 1).then(|| take(1)));
        let changed = settings.repeat.then(|| take(1));
        Self {
            spec: spec.clone(),
            actions,
            changed,
            action,
            rewarded_action,
            reward,
            clock,
            episode_end,
            width,
        }
    }
}

impl Rl2 {
    /// An untrained policy for any environment with discrete actions.
    pub fn new(
        spec: &Spec,
        settings: Rl2Settings,
        key: Key,
        device: &Device,
    ) -> Result<Self, SetupError> {
        let Rl2Settings { hidden, head, repeat, .. } = settings;
        let Space::Discrete(actions @ 1..) = spec.action else {
            return Err(SetupError::Unsuitable { needs: "discrete actions", spec: spec.clone() });
        };
        within("hidden", hidden, 1..=2048)?;
        within("head", head, 0..=2048)?;
        let layout = Layout::new(spec, actions, settings);
        let (gru, active_inputs) =
            (Gru { inputs: layout.width, hidden }, spec.observation.width() + 3);
        let widths: Vec<usize> = [hidden, head, actions + usize::from(repeat) + 1]
            .into_iter()
            .filter(|&width| width > 0)
            .collect();
        Ok(Self {
            memory: Recurrent::new(
                gru,
                active_inputs,
                spec.trial_steps(),
                key.child("memory"),
                device,
            ),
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
        7 * self.settings.hidden + self.settings.head + 4 * self.layout.actions
    }

    fn history(&self, trials: usize) -> LastSteps {
        LastSteps { layout: self.layout.clone(), last: vec![None; trials] }
    }

    fn forward(&self, inputs: Tensor<3>, memory: &mut Option<Tensor<2>>) -> Tensor<3> {
        let states = self.memory.forward(inputs, memory.take());
        let last = states.dims()[1] - 1;
        *memory = Some(states.clone().inner().narrow(1, last, 1).squeeze_dim(1));
        self.head.forward(states)
    }
}

#[derive(Clone, Copy)]
struct LastStep {
    action: usize,
    changed: bool,
    reward: f32,
    ended: bool,
}

/// Each trial's last step, which is all that the network is told.
pub struct LastSteps {
    layout: Layout,
    last: Vec<Option<LastStep>>,
}

impl History for LastSteps {
    fn encode(&self, trial: usize, step: usize, observation: &[f32], input: &mut [f32]) -> f32 {
        let layout = &self.layout;
        match layout.spec.observation {
            Space::Discrete(1) => {}
            ref space => space.encode(observation, input),
        }
        input[layout.clock] = step as f32 / layout.spec.trial_steps() as f32;
        if let Some(LastStep { action, changed, reward, ended }) = self.last[trial] {
            input[layout.reward] = reward;
            input[layout.action + action] = 1.0;
            if let Some(rewarded) = layout.rewarded_action {
                (input[rewarded + action], input[layout.action + action]) = (reward, 1.0 - reward);
            }
            for (place, flag) in [(layout.episode_end, ended), (layout.changed, changed)] {
                place.into_iter().for_each(|place| input[place] = flag.into());
            }
        }
        layout.spec.rewards.map_or(0.0, |[least, greatest]| least.midpoint(greatest))
    }

    fn action(&self, trial: usize, choice: usize) -> usize {
        if choice < self.layout.actions {
            choice
        } else {
            self.last[trial].map_or(0, |last| last.action)
        }
    }

    fn update(&mut self, taken: &Actions, steps: &Steps) {
        for (trial, last) in self.last.iter_mut().enumerate() {
            let action = taken.get(trial).index();
            let changed = last.is_none_or(|last| last.action != action);
            *last = Some(LastStep {
                action,
                changed,
                reward: steps.reward[trial],
                ended: steps.end[trial].is_some(),
            });
        }
    }
}
