//! One trial, with the agent's mind along the way.

use priorwise_core::{
    Agent, Belief, Environment, EnvironmentError, Key, Trace, agent::agent_keys, checked, trace,
};

use super::{TopView, spread};

/// A replay stops after this many steps, or once it holds this many numbers.
const MOST_STEPS: usize = 10_000;
const MOST_VALUES: usize = 30_000_000;

/// A trial, and what the agent made of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Replay {
    /// The steps.
    pub trace: Trace,
    /// The agent's belief after 0, 1, 2… steps, if it shows one.
    pub beliefs: Vec<Belief>,
    /// Some numbers of steps, each with the rewards that the agent then expected over a top view.
    pub reward_maps: Vec<(usize, Vec<f32>)>,
    /// Whether the trial was played to its end.
    pub finished: bool,
}

impl Replay {
    /// Plays the trial that `key` starts, for at most 10,000 steps, or fewer if they are very wide.
    pub fn record(
        environment: &dyn Environment,
        agent: &dyn Agent,
        key: Key,
        view: Option<&TopView>,
    ) -> Result<Self, EnvironmentError> {
        let spec = environment.spec();
        let mut trials = checked::begin(environment, &[key])?;
        let mut actor = agent.begin(&agent_keys(&[key]));
        let believed = actor.belief(0).map_or(0, |belief| belief.means.len());
        let width = 2 * (spec.observation.width() + believed) + spec.action.width();
        let limit = spec.trial_steps().min(MOST_STEPS).min(MOST_VALUES / width.max(1));
        // Most is learned in the first episode, so most maps are from there.
        let mapped: Vec<usize> =
            spread(spec.horizon.min(limit) + 1, 6).chain(spread(limit + 1, 3)).collect();

        let mut traces = [Trace::new(&spec)];
        let (mut beliefs, mut reward_maps) = (Vec::new(), Vec::new());
        for step in 0..=limit {
            beliefs.extend(actor.belief(0));
            let imagined = view.and_then(TopView::imagined).filter(|_| mapped.contains(&step));
            reward_maps
                .extend(imagined.and_then(|all| Some((step, actor.expected_rewards(0, all)?))));
            if trials.over() || step == limit {
                break;
            }
            let observations = trials.observations().clone();
            let actions = actor.act(&observations);
            let steps = trials.step(&actions)?;
            actor.observe(&actions, steps);
            trace::extend(&mut traces, &observations, &actions, steps);
        }
        let [trace] = traces;
        Ok(Self { trace, beliefs, reward_maps, finished: trials.over() })
    }
}
