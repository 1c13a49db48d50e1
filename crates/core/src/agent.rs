//! Agents, and the loops that set them to work.

use rayon::prelude::*;

use crate::{Action, Actions, End, Environment, EnvironmentError, Key, Rows, Spec, Steps};

/// A fixed way of acting that adapts within a trial.
pub trait Agent: Send + Sync {
    /// The environment that the agent was made for.
    fn spec(&self) -> &Spec;

    /// Starts one trial for each key, with an empty memory.
    fn begin(&self, keys: &[Key]) -> Box<dyn Actor + '_>;
}

/// An agent's memory of a batch of trials. It crosses episodes and never trials.
pub trait Actor: Send {
    /// Chooses an action in each trial.
    fn act(&mut self, observations: &Rows) -> Actions;

    /// Remembers what the chosen actions did.
    fn observe(&mut self, taken: &Actions, steps: &Steps);
}

/// Plays one trial for each key to its end, and shows every step to `watch`.
pub fn play(
    environment: &dyn Environment,
    actor: &mut dyn Actor,
    keys: &[Key],
    mut watch: impl FnMut(&Actions, &Steps),
) -> Result<(), EnvironmentError> {
    let mut trials = environment.begin(keys)?;
    while !trials.over() {
        let actions = actor.act(trials.observations());
        let steps = trials.step(&actions)?;
        actor.observe(&actions, steps);
        watch(&actions, steps);
    }
    Ok(())
}

/// Plays `trials` trials in parallel and sums a score over the steps of each.
///
/// `scorer` receives a trial's key and returns the score of that trial's actions and rewards.
/// Agents evaluated with the same `key` meet the same tasks.
pub fn evaluate<S: Fn(Action<'_>, f32) -> f64>(
    environment: &dyn Environment,
    agent: &dyn Agent,
    trials: usize,
    key: Key,
    scorer: impl Fn(Key) -> S + Sync,
) -> Result<Vec<f64>, EnvironmentError> {
    const BLOCK: usize = 128;
    let mut totals = vec![0.0; trials];
    let play_block = |(block, totals): (usize, &mut [f64])| {
        let keys = key.indices(block * BLOCK..block * BLOCK + totals.len());
        let scores: Vec<S> = keys.iter().map(|&key| scorer(key)).collect();
        play(environment, agent.begin(&keys).as_mut(), &keys, |actions, steps| {
            for trial in (0..keys.len()).filter(|&trial| steps.active[trial]) {
                totals[trial] += scores[trial](actions.get(trial), steps.reward[trial]);
            }
        })
    };
    totals.par_chunks_mut(BLOCK).enumerate().try_for_each(play_block)?;
    Ok(totals)
}

/// The undiscounted return of each of `trials` trials.
pub fn returns(
    environment: &dyn Environment,
    agent: &dyn Agent,
    trials: usize,
    key: Key,
) -> Result<Vec<f64>, EnvironmentError> {
    evaluate(environment, agent, trials, key, |_| |_: Action<'_>, reward| f64::from(reward))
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
        Self { spec: agent.spec(), actor: agent.begin(&[key]), pending: None, step: 0 }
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
