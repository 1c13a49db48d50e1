//! What [`TabularIndex`](super::TabularIndex) is told of a trial's posterior.

use std::cell::Cell;

use priorwise_core::{Actions, Belief, Spec, Steps};

use super::{Plan, Posterior, model::greatest};
use crate::policy::History;

/// The numbers that describe one action; see [`Trial::describe_actions`].
pub(super) const ACTION_FEATURES: usize = 3;

/// The numbers from which the value is learned; see [`Trial::describe_prospects`].
pub(super) const VALUE_FEATURES: usize = 8;

/// Action values look this many steps ahead.
const DEPTH: usize = 3;

/// The degrees of optimism, in deviations, at which a state's [`promise`] is measured.
const OPTIMISM: [f32; 4] = [0.5, 1.0, 1.75, 2.75];

/// The degree at which the promise of the next state describes an action.
const USUAL: usize = 1;

/// The posterior of each trial, and the plan that follows from it.
pub struct Statistics {
    trials: Vec<Trial>,
    horizon: usize,
    trial_steps: usize,
}

#[derive(Clone)]
struct Trial {
    posterior: Posterior,
    plan: Plan,
    /// The posterior deviation of each pair's mean reward.
    deviations: Vec<f32>,
    /// `[state]`.
    promises: Vec<[f32; OPTIMISM.len()]>,
    episode_step: usize,
    /// Only `encode` is shown the state that an episode starts in.
    start: Cell<usize>,
    state: Cell<usize>,
}

impl Statistics {
    pub(super) fn new(spec: &Spec, prior: &Posterior, trials: usize) -> Self {
        let mut trial = Trial {
            posterior: prior.clone(),
            plan: Plan::default(),
            deviations: vec![prior.reward_deviation(0); prior.visits().len()],
            promises: vec![[0.0; OPTIMISM.len()]; prior.mean().states()],
            episode_step: 0,
            start: Cell::new(0),
            state: Cell::new(0),
        };
        trial.replan();
        Self { trials: vec![trial; trials], horizon: spec.horizon, trial_steps: spec.trial_steps() }
    }
}

/// How much exploring a state could gain: the norm of the amounts by which its other actions would
/// pass the leader, were each difference better than its mean by `OPTIMISM` deviations.
fn promise(values: &[f32], deviations: &[f32]) -> [f32; OPTIMISM.len()] {
    let best = greatest(values);
    let leader = values.iter().position(|&value| value == best).unwrap_or(0);
    let mut squares = [0.0_f32; OPTIMISM.len()];
    for (action, (value, deviation)) in values.iter().zip(deviations).enumerate() {
        let spread = (deviation.powi(2) + deviations[leader].powi(2)).sqrt();
        let spread = if action == leader { 0.0 } else { spread };
        for (square, optimism) in squares.iter_mut().zip(OPTIMISM) {
            *square += (optimism * spread - (best - value)).max(0.0).powi(2);
        }
    }
    squares.map(f32::sqrt)
}

impl Trial {
    fn replan(&mut self) {
        let model = self.posterior.mean();
        self.plan.solve(model, model.rewards(), DEPTH);
        let deviations = self.deviations.chunks_exact(model.actions());
        for (state, (out, deviations)) in self.promises.iter_mut().zip(deviations).enumerate() {
            *out = promise(self.plan.action_values(DEPTH, state), deviations);
        }
    }

    /// A rough share of the steps spent in `state`: each episode's first step is at the start, and
    /// the others are spread evenly.
    fn share(&self, state: usize, horizon: usize) -> f32 {
        let first = (horizon as f32).recip();
        (1.0 - first) / self.promises.len() as f32 + first * f32::from(state == self.start.get())
    }

    /// The mean over states of the value with `steps` steps to go.
    fn mean_value(&self, steps: usize) -> f32 {
        let states = 0..if steps == 0 { 0 } else { self.promises.len() };
        let values = states.map(|state| greatest(self.plan.action_values(steps, state)));
        values.sum::<f32>() / self.promises.len() as f32
    }

    /// For each action, in prior deviations:
    ///
    /// 1. its value over `ahead` steps of the posterior-mean MDP, less the best action's;
    /// 2. σ·ln(1 + k)/2, for the deviation σ of its mean reward and k expected `returns` to this state;
    /// 3. half the expected promise of the next state above the states' mean, if the episode goes on.
    fn describe_actions(&self, ahead: usize, returns: f32, out: &mut [[f32; ACTION_FEATURES]]) {
        let (model, state) = (self.posterior.mean(), self.state.get());
        let per_unit = self.posterior.prior().prior_deviation.recip();
        let values = self.plan.action_values(ahead, state);
        let (best, log_returns) = (greatest(values), (1.0 + returns).ln() / 2.0);
        let promises = || self.promises.iter().map(|promise| promise[USUAL]);
        let mean_promise = promises().sum::<f32>() / model.states() as f32;
        for (pair, (out, value)) in (state * model.actions()..).zip(out.iter_mut().zip(values)) {
            let weigh = |(next, promise)| model.chance(pair, Some(next)) * promise;
            let next_promise = match ahead {
                1 => mean_promise,
                _ => promises().enumerate().map(weigh).sum(),
            };
            let bonus = self.deviations[pair] * log_returns;
            *out = [value - best, bonus, (next_promise - mean_promise) / 2.0].map(|x| per_unit * x);
        }
    }

    /// The states' mean promise at each degree, this state's promise for each step that is left,
    /// the reward for a step of the present plan, and the logs of the steps `left` and `taken`.
    /// Each is scaled to lie within about ±1. Returns that reward.
    fn describe_prospects(&self, horizon: usize, left: f32, taken: f32, out: &mut [f32]) -> f32 {
        let prior = self.posterior.prior();
        let per_unit = prior.prior_deviation.recip();
        let (mut gain, mut promises) = (-self.mean_value(DEPTH - 1), [0.0; OPTIMISM.len()]);
        for (state, (value, promise)) in self.plan.values().iter().zip(&self.promises).enumerate() {
            let share = self.share(state, horizon);
            gain += share * value;
            promises.iter_mut().zip(promise).for_each(|(sum, promise)| *sum += share * promise);
        }
        out.copy_from_slice(&[
            per_unit * promises[0],
            per_unit * promises[1],
            per_unit * promises[2] * 0.5,
            per_unit * promises[3] * 0.3,
            per_unit * (self.promises[self.state.get()][USUAL] - promises[USUAL]) * 3.0 / left,
            per_unit * (gain - prior.prior_mean) - 1.0,
            left.ln() / 3.0 - 1.0,
            (1.0 + taken).ln() / 3.0 - 1.0,
        ]);
        gain
    }
}

impl History for Statistics {
    fn encode(&self, trial: usize, step: usize, observation: &[f32], input: &mut [f32]) -> f32 {
        let (trial, state) = (&self.trials[trial], observation[0] as usize);
        trial.state.set(state);
        if trial.episode_step == 0 {
            trial.start.set(state);
        }
        let left = self.trial_steps.saturating_sub(step).max(1) as f32;
        let ahead = self.horizon.saturating_sub(trial.episode_step).clamp(1, DEPTH);
        let (for_value, for_actions) = input.split_at_mut(VALUE_FEATURES);
        let returns = (left - 1.0) * trial.share(state, self.horizon);
        trial.describe_actions(ahead, returns, for_actions.as_chunks_mut().0);
        let gain = trial.describe_prospects(self.horizon, left, step as f32, for_value);
        // This step is worth its own state's value, and each later one the plan's mean.
        let now = greatest(trial.plan.action_values(ahead, state)) - trial.mean_value(ahead - 1);
        gain + (now - gain) / left
    }

    fn update(&mut self, taken: &Actions, steps: &Steps) {
        for (row, trial) in self.trials.iter_mut().enumerate().filter(|&(row, _)| steps.active[row])
        {
            let (state, action) = (trial.state.get(), taken.get(row).index());
            trial.posterior.observe(state, action, steps, row);
            let pair = state * trial.posterior.mean().actions() + action;
            trial.deviations[pair] = trial.posterior.reward_deviation(pair);
            trial.episode_step = if steps.end[row].is_some() { 0 } else { trial.episode_step + 1 };
            trial.replan();
        }
    }

    fn belief(&self, trial: usize) -> Option<Belief> {
        Some(self.trials[trial].posterior.belief())
    }
}
