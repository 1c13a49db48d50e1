//! Scoring an agent on fresh tasks.

use rayon::prelude::*;
use serde::Serialize;

use crate::{Action, Agent, Environment, EnvironmentError, Key, Summary, agent::agent_keys};

/// The expected reward that an action gives up against the best one, given the observation that it
/// answers. It is called for each step of one trial, in order.
pub type Gaps = Box<dyn FnMut(&[f32], Action<'_>) -> f64>;

/// Knowledge of an environment's hidden tasks, for scoring. An agent never receives it.
pub trait Oracle: Send + Sync {
    /// The gaps in the trial that `key` starts.
    fn gaps(&self, key: Key) -> Gaps;
}

/// How an agent did, per trial.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Scores {
    /// The undiscounted sum of rewards.
    #[serde(rename = "return")]
    pub total_reward: Summary,
    /// The sum of gaps, if there was an oracle: the loss against an agent that knows the task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regret: Option<Summary>,
}

/// Plays `trials` trials in parallel. Agents evaluated with the same `key` meet the same tasks.
pub fn evaluate(
    environment: &dyn Environment,
    oracle: Option<&dyn Oracle>,
    agent: &dyn Agent,
    trials: usize,
    key: Key,
) -> Result<Scores, EnvironmentError> {
    let [rewards, regrets] = evaluate_each(environment, oracle, agent, trials, key)?;
    Ok(Scores {
        total_reward: Summary::of(&rewards),
        regret: oracle.map(|_| Summary::of(&regrets)),
    })
}

/// What [`evaluate`] summarises: each trial's sum of rewards, and each trial's sum of gaps, which is
/// zero without an oracle. Trial `i` is the one that `key.index(i)` starts.
pub fn evaluate_each(
    environment: &dyn Environment,
    oracle: Option<&dyn Oracle>,
    agent: &dyn Agent,
    trials: usize,
    key: Key,
) -> Result<[Vec<f64>; 2], EnvironmentError> {
    const BLOCK: usize = 128;
    let (mut rewards, mut regrets) = (vec![0.0; trials], vec![0.0; trials]);
    let blocks = rewards.par_chunks_mut(BLOCK).zip(regrets.par_chunks_mut(BLOCK));
    blocks.enumerate().try_for_each(|(block, (rewards, regrets))| {
        let keys = key.indices(block * BLOCK..block * BLOCK + rewards.len());
        let mut gaps: Vec<Gaps> = keys.iter().filter_map(|&key| Some(oracle?.gaps(key))).collect();
        let (mut trials, mut actor) = (environment.begin(&keys)?, agent.begin(&agent_keys(&keys)));
        while !trials.over() {
            let seen = oracle.map(|_| trials.observations().clone());
            let actions = actor.act(trials.observations());
            let steps = trials.step(&actions)?;
            actor.observe(&actions, steps);
            for trial in (0..keys.len()).filter(|&trial| steps.active[trial]) {
                rewards[trial] += f64::from(steps.reward[trial]);
                if let Some(seen) = &seen {
                    regrets[trial] += gaps[trial](seen.row(trial), actions.get(trial));
                }
            }
        }
        Ok::<_, EnvironmentError>(())
    })?;
    Ok([rewards, regrets])
}
