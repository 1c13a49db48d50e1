//! Model-predictive control as an agent.

use priorwise_core::{
    Actions, Actor, Agent, Environment, Key, Rows, Space, Spec, Steps, agent::agent_keys,
    settings::within,
};
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    Cem, CemSettings, ControlError, Dynamics, Trajectory,
    trajectory::{record, widened},
};
use crate::SetupError;

/// How a [`Planner`] searches, adapts and explores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlannerSettings {
    /// The search.
    pub search: CemSettings,
    /// γ within a plan, whose later steps are less certain.
    pub discount: f64,
    /// The model adapts at the start of each episode, and again after each this many steps.
    pub adapt_every: usize,
    /// Episodes of uniformly random actions before the first plan.
    pub random_episodes: usize,
    /// For collecting data: each episode draws u from U(0, 1), and adds noise of the deviation
    /// `exploration`·u² to its actions.
    pub exploration: f64,
}

impl Default for PlannerSettings {
    fn default() -> Self {
        let search = CemSettings::default();
        Self { search, discount: 0.95, adapt_every: 1, random_episodes: 0, exploration: 0.0 }
    }
}

type Reward = Box<dyn Fn(&[f64], &[f64]) -> f64 + Send + Sync>;

/// Plans in a model that adapts to the trial so far, takes the first action, and plans again.
///
/// An [`Actor`] cannot fail. Where the model does, this one acts with NaN, which every environment
/// refuses; [`Planner::record`] returns the cause instead.
pub struct Planner<D> {
    dynamics: D,
    reward: Reward,
    settings: PlannerSettings,
    /// The search that each episode starts with.
    fresh: Cem,
}

impl<D: Dynamics> Planner<D> {
    /// `reward` takes the state that a step reaches, and its action.
    pub fn new(
        dynamics: D,
        reward: impl Fn(&[f64], &[f64]) -> f64 + Send + Sync + 'static,
        settings: PlannerSettings,
    ) -> Result<Self, SetupError> {
        let spec = dynamics.spec();
        let (Space::Continuous(states @ 1..), Space::Continuous(width)) =
            (&spec.observation, &spec.action)
        else {
            let needs = "continuous observations and actions";
            return Err(SetupError::Unsuitable { needs, spec: spec.clone() });
        };
        let fresh = Cem::new(settings.search, *width)?;
        let rows = settings.search.samples.saturating_mul(dynamics.paths());
        within("samples × paths", rows, 1..=(1 << 26) / (states + width))?;
        within("discount", settings.discount, 0.0..=1.0)?;
        within("adapt_every", settings.adapt_every, 1..=usize::MAX)?;
        within("exploration", settings.exploration, 0.0..=10.0)?;
        Ok(Self { dynamics, reward: Box::new(reward), settings, fresh })
    }

    /// [`Trajectory::record`], with the model's own errors.
    pub fn record(
        &self,
        environment: &dyn Environment,
        keys: &[Key],
    ) -> Result<Vec<Trajectory>, ControlError> {
        let mut actor = Controller::new(self, &agent_keys(keys));
        record(environment, self.spec(), keys, &mut actor, Controller::decide)
    }

    /// Σₜ γᵗ·r(sₜ₊₁, aₜ) for each of `plans` from `start`, summed over the model's paths.
    fn values(
        &self,
        belief: &D::Belief,
        start: &[f64],
        plans: &[Vec<f64>],
        key: Key,
    ) -> Result<Vec<f64>, ControlError> {
        let (width, paths) = (self.spec().action.width(), self.dynamics.paths());
        let (mut states, mut actions) = (start.repeat(plans.len() * paths), Vec::new());
        let mut values = vec![0.0; plans.len()];
        for step in 0..self.settings.search.depth {
            actions.clear();
            for plan in plans {
                (0..paths).for_each(|_| actions.extend(&plan[step * width..][..width]));
            }
            self.dynamics.advance(belief, &mut states, &actions, key.index(step as u64))?;
            let weight = self.settings.discount.powi(step as i32);
            let rows = states.chunks_exact(start.len()).zip(actions.chunks_exact(width));
            for (row, (state, action)) in rows.enumerate() {
                values[row / paths] += weight * (self.reward)(state, action);
            }
        }
        Ok(values)
    }

    /// The next action in one trial.
    fn decide(&self, trial: &mut Trial<D::Belief>) -> Result<Vec<f64>, ControlError> {
        let Trial { key, observation, past, belief, search } = trial;
        let (width, episode) = (self.spec().action.width(), past.ends.len());
        let step_key = key.child("steps").index(past.transitions.len() as u64);
        let mut rng = step_key.rng();
        if episode < self.settings.random_episodes || episode >= self.spec().episodes {
            return Ok((0..width).map(|_| rng.random_range(-1.0..=1.0)).collect());
        }

        let step = past.transitions.len() - past.ends.last().unwrap_or(&0);
        match step {
            0 => search.clone_from(&self.fresh),
            _ => search.shift(),
        }
        let belief = match belief {
            Some(belief) if !step.is_multiple_of(self.settings.adapt_every) => belief,
            _ => belief.insert(self.dynamics.condition(&past.transitions, *key)?),
        };
        let start = widened(observation);
        let plan = search.search(&mut rng, |plans| self.values(belief, &start, plans, step_key))?;

        let level: f64 = key.child("exploration").index(episode as u64).rng().random();
        let deviation = self.settings.exploration * level * level;
        let explore = |action: &f64| action + deviation * rng.sample::<f64, _>(StandardNormal);
        Ok(plan[..width].iter().map(explore).map(|action| action.clamp(-1.0, 1.0)).collect())
    }
}

impl<D: Dynamics> Agent for Planner<D> {
    fn spec(&self) -> &Spec {
        self.dynamics.spec()
    }

    fn begin(&self, keys: &[Key]) -> Box<dyn Actor + '_> {
        Box::new(Controller::new(self, keys))
    }
}

struct Trial<B> {
    key: Key,
    observation: Vec<f32>,
    past: Trajectory,
    belief: Option<B>,
    search: Cem,
}

struct Controller<'a, D: Dynamics> {
    planner: &'a Planner<D>,
    trials: Vec<Trial<D::Belief>>,
}

impl<'a, D: Dynamics> Controller<'a, D> {
    fn new(planner: &'a Planner<D>, keys: &[Key]) -> Self {
        let trial = |&key| Trial {
            key,
            observation: Vec::new(),
            past: Trajectory::default(),
            belief: None,
            search: planner.fresh.clone(),
        };
        Self { planner, trials: keys.iter().map(trial).collect() }
    }

    fn decide(&mut self, observations: &Rows) -> Result<Actions, ControlError> {
        let planner = self.planner;
        let decide = |(at, trial): (usize, &mut Trial<D::Belief>)| {
            trial.observation = observations.row(at).into();
            planner.decide(trial)
        };
        let chosen: Vec<_> = self.trials.par_iter_mut().enumerate().map(decide).collect();
        let chosen = chosen.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(self.actions(|trial, column| chosen[trial][column] as f32))
    }

    fn actions(&self, value: impl Fn(usize, usize) -> f32) -> Actions {
        let mut rows = Rows::zeros(self.trials.len(), self.planner.spec().action.width());
        for trial in 0..self.trials.len() {
            let row = rows.row_mut(trial).iter_mut().enumerate();
            row.for_each(|(column, action)| *action = value(trial, column));
        }
        Actions::Continuous(rows)
    }
}

impl<D: Dynamics> Actor for Controller<'_, D> {
    fn act(&mut self, observations: &Rows) -> Actions {
        self.decide(observations).unwrap_or_else(|_| self.actions(|_, _| f32::NAN))
    }

    fn observe(&mut self, taken: &Actions, steps: &Steps) {
        for (at, trial) in self.trials.iter_mut().enumerate() {
            trial.past.push(at, &trial.observation, taken, steps);
        }
    }
}
