//! Agents, and the loops that set them to work.

use crate::{
    Action, Actions, End, Environment, EnvironmentError, Key, Rows, Spec, Steps, Trace, Trials,
    checked,
};

/// A fixed way of acting that adapts within a trial.
pub trait Agent: Send + Sync {
    /// The environment that the agent was made for.
    fn spec(&self) -> &Spec;

    /// Starts one trial for each of the [`agent_keys`], with an empty memory.
    fn begin(&self, keys: &[Key]) -> Box<dyn Actor + '_>;
}

/// An agent's memory of a batch of trials. It crosses episodes and never trials.
pub trait Actor: Send {
    /// Chooses an action in each trial.
    fn act(&mut self, observations: &Rows) -> Actions;

    /// Remembers what the chosen actions did.
    fn observe(&mut self, taken: &Actions, steps: &Steps);

    /// What it now believes about the task of `trial`, if it keeps a belief that can be shown.
    fn belief(&self, _trial: usize) -> Option<Belief> {
        None
    }

    /// The reward that it now expects of each of the `imagined` steps in `trial`, if it has a model
    /// of rewards. Their own rewards and ends are not read.
    fn expected_rewards(&self, _trial: usize, _imagined: &Trace) -> Option<Vec<f32>> {
        None
    }

    /// The state of its recurrent network at its last choice, with a row for each trial, if it has
    /// such a network. The row of a trial that is over means nothing.
    fn memories(&self) -> Option<Rows> {
        None
    }
}

/// A belief about some numbers that describe a task, such as latent variables or chances of arms.
#[derive(Clone, Debug, PartialEq)]
pub struct Belief {
    /// Each number's mean.
    pub means: Vec<f32>,
    /// Each number's standard deviation.
    pub deviations: Vec<f32>,
}

/// The agent's streams for the trials that `keys` start. The tasks cannot be drawn from them.
pub fn agent_keys(keys: &[Key]) -> Vec<Key> {
    keys.iter().map(|key| key.child("agent")).collect()
}

/// Plays one trial for each key to its end, and shows every step to `watch`.
pub fn play(
    environment: &dyn Environment,
    agent: &dyn Agent,
    keys: &[Key],
    watch: impl FnMut(&Actions, &Steps),
) -> Result<(), EnvironmentError> {
    play_out(checked::begin(environment, keys)?, agent.begin(&agent_keys(keys)), watch)
}

/// [`play`] on trials that have just begun.
pub fn play_out(
    mut trials: Box<dyn Trials + '_>,
    mut actor: Box<dyn Actor + '_>,
    mut watch: impl FnMut(&Actions, &Steps),
) -> Result<(), EnvironmentError> {
    while !trials.over() {
        let actions = actor.act(trials.observations());
        let steps = trials.step(&actions)?;
        actor.observe(&actions, steps);
        watch(&actions, steps);
    }
    Ok(())
}

/// A call that a [`Player`] refused. Its memory is unchanged.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PlayError {
    /// The values break the agent's [`Spec`].
    #[error(transparent)]
    Environment(#[from] EnvironmentError),
    /// `act` and `observe` did not alternate.
    #[error("call `{0}` first: `act` and `observe` take turns")]
    OutOfTurn(&'static str),
}

/// An agent in one trial of your own, one step at a time.
pub struct Player<'a> {
    spec: &'a Spec,
    actor: Box<dyn Actor + 'a>,
    pending: Option<Actions>,
    step: usize,
}

impl<'a> Player<'a> {
    /// Starts a trial with an empty memory.
    pub fn new(agent: &'a dyn Agent, key: Key) -> Self {
        Self { spec: agent.spec(), actor: agent.begin(&agent_keys(&[key])), pending: None, step: 0 }
    }

    /// Chooses the next action.
    pub fn act(&mut self, observation: &[f32]) -> Result<Action<'_>, PlayError> {
        if self.pending.is_some() {
            return Err(PlayError::OutOfTurn("observe"));
        }
        if self.step >= self.spec.trial_steps() {
            return Err(EnvironmentError::TrialOver { step: self.step }.into());
        }
        let observations = self.checked(observation)?;
        Ok(self.pending.insert(self.actor.act(&observations)).get(0))
    }

    /// Reports the last action's reward, the observation it reached, and any end of the episode.
    pub fn observe(
        &mut self,
        reward: f32,
        reached: &[f32],
        end: Option<End>,
    ) -> Result<(), PlayError> {
        self.spec.check_reward(reward, self.step)?;
        let reached = self.checked(reached)?;
        let taken = self.pending.take().ok_or(PlayError::OutOfTurn("act"))?;
        self.actor.observe(
            &taken,
            &Steps { active: vec![true], reward: vec![reward], reached, end: vec![end] },
        );
        self.step += 1;
        Ok(())
    }

    fn checked(&self, observation: &[f32]) -> Result<Rows, EnvironmentError> {
        self.spec.check_observation(observation, self.step)?;
        let mut rows = Rows::zeros(1, observation.len());
        rows.row_mut(0).copy_from_slice(observation);
        Ok(rows)
    }
}
