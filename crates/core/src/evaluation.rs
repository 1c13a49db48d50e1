//! Scoring an agent on fresh tasks.

use rayon::prelude::*;
use serde::Serialize;

use crate::{
    Action, Agent, Environment, EnvironmentError, Key, Summary, agent::agent_keys, checked,
};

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
    Ok(scores(evaluate_each(environment, oracle, agent, trials, key)?, oracle))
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
    Ok(play_blocks(environment, oracle, agent, trials, key, 0)?.0)
}

/// [`evaluate`], and also the return of each episode, which shows how the agent adapts.
pub fn evaluate_episodes(
    environment: &dyn Environment,
    oracle: Option<&dyn Oracle>,
    agent: &dyn Agent,
    trials: usize,
    key: Key,
) -> Result<(Scores, Vec<Summary>), EnvironmentError> {
    let episodes = environment.spec().episodes;
    let (sums, blocks) = play_blocks(environment, oracle, agent, trials, key, episodes)?;
    let summarise = |episode: usize| {
        let total = |power: usize| blocks.iter().map(|block| block[episode][power]).sum();
        Summary::of_sums(trials, total(0), total(1))
    };
    Ok((scores(sums, oracle), (0..episodes).map(summarise).collect()))
}

fn scores([rewards, regrets]: [Vec<f64>; 2], oracle: Option<&dyn Oracle>) -> Scores {
    Scores { total_reward: Summary::of(&rewards), regret: oracle.map(|_| Summary::of(&regrets)) }
}

/// For each episode, the sum of its returns in a block of trials, and the sum of their squares.
type Moments = Vec<[f64; 2]>;

/// The sums of [`evaluate_each`], and each block's moments of the first `episodes` episodes.
fn play_blocks(
    environment: &dyn Environment,
    oracle: Option<&dyn Oracle>,
    agent: &dyn Agent,
    trials: usize,
    key: Key,
    episodes: usize,
) -> Result<([Vec<f64>; 2], Vec<Moments>), EnvironmentError> {
    const BLOCK: usize = 128;
    let (mut rewards, mut regrets) = (vec![0.0; trials], vec![0.0; trials]);
    let blocks = rewards.par_chunks_mut(BLOCK).zip(regrets.par_chunks_mut(BLOCK));
    let moments = blocks.enumerate().map(|(block, (rewards, regrets))| {
        let keys = key.indices(block * BLOCK..block * BLOCK + rewards.len());
        let mut gaps: Vec<Gaps> = keys.iter().filter_map(|&key| Some(oracle?.gaps(key))).collect();
        let mut trials = checked::begin(environment, &keys)?;
        let mut actor = agent.begin(&agent_keys(&keys));
        // Each trial's episode, and what the trial had earned before it.
        let (mut moments, mut under_way) = (vec![[0.0; 2]; episodes], vec![(0, 0.0); keys.len()]);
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
                let (episode, before) = under_way[trial];
                if episode < episodes && steps.end[trial].is_some() {
                    let ([sum, squares], earned) = (&mut moments[episode], rewards[trial] - before);
                    (*sum, *squares) = (*sum + earned, *squares + earned * earned);
                    under_way[trial] = (episode + 1, rewards[trial]);
                }
            }
        }
        Ok(moments)
    });
    let moments = moments.collect::<Result<_, EnvironmentError>>()?;
    Ok(([rewards, regrets], moments))
}
