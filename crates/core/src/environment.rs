//! Batches of trials, as algorithms see them. A trial is several episodes on one hidden task.

use std::{any::type_name, fmt};

use serde::{Deserialize, Serialize};

use crate::{Actions, Key, Rows, Space, space::counted};

/// Everything that an agent may know about an environment before it acts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// What the agent sees.
    pub observation: Space,
    /// What the agent does.
    pub action: Space,
    /// The least and the greatest reward of one step, where they are known.
    pub rewards: Option<[f32; 2]>,
    /// Episodes in a trial.
    pub episodes: usize,
    /// The time limit of an episode, in steps.
    pub horizon: usize,
}

impl Spec {
    /// The most steps that a trial can last.
    pub fn trial_steps(&self) -> usize {
        self.episodes.saturating_mul(self.horizon)
    }

    /// Refuses an observation from outside its space.
    pub fn check_observation(
        &self,
        observation: &[f32],
        step: usize,
    ) -> Result<(), EnvironmentError> {
        if self.observation.contains(observation) {
            return Ok(());
        }
        let space = self.observation.clone();
        Err(EnvironmentError::Observation { step, observation: observation.to_vec(), space })
    }

    /// Refuses a reward that is not finite or is outside the stated bounds.
    #[inline]
    pub fn check_reward(&self, reward: f32, step: usize) -> Result<(), EnvironmentError> {
        let [least, greatest] = self.rewards.unwrap_or([f32::MIN, f32::MAX]);
        if (least..=greatest).contains(&reward) {
            return Ok(());
        }
        Err(EnvironmentError::Reward { step, reward, least, greatest })
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { observation, action, rewards, episodes, horizon } = self;
        let rewards = rewards.map_or("unbounded rewards".into(), |[least, greatest]| {
            // A bound that was computed has noise in its last digits.
            let short = |bound: f32| format!("{bound:.4e}").parse().unwrap_or(bound);
            format!("rewards from {} to {}", short(least), short(greatest))
        });
        let limit = if *horizon > 1 { "up to " } else { "" };
        write!(
            out,
            "{}, {}, {rewards}, and trials of {} of {limit}{}",
            observation.describe("observation"),
            action.describe("action"),
            counted(*episodes, "episode"),
            counted(*horizon, "step"),
        )
    }
}

/// Why an episode ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The task reached a terminal state.
    Terminal,
    /// The episode ran out of time.
    TimeLimit,
}

/// What one step did in each trial of a batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Steps {
    /// Whether the trial was still running. One that was not has zero reward and no end.
    pub active: Vec<bool>,
    /// The step's reward.
    pub reward: Vec<f32>,
    /// The observation that the step led to, before any reset.
    pub reached: Rows,
    /// Whether and why the step ended an episode.
    pub end: Vec<Option<End>>,
}

impl Steps {
    /// Room for the steps of `trials` running trials.
    pub fn new(spec: &Spec, trials: usize) -> Self {
        Self {
            active: vec![true; trials],
            reward: vec![0.0; trials],
            reached: Rows::zeros(trials, spec.observation.width()),
            end: vec![None; trials],
        }
    }
}

/// A breach of an environment's [`Spec`]. Steps count from zero within the trial.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum EnvironmentError {
    #[error("the reward at step {step} is {reward}, {}", bounds(*reward, *least, *greatest))]
    Reward { step: usize, reward: f32, least: f32, greatest: f32 },
    #[error("the observation at step {step} {}", space.misfit(observation))]
    Observation { step: usize, observation: Vec<f32>, space: Space },
    #[error("the action at step {step} is {action}, outside {space:?}")]
    Action { step: usize, action: String, space: Space },
    #[error("step {step} is past the end of the trial; begin a new one")]
    TrialOver { step: usize },
    #[error("the number of {what} at step {step} is {found}, not {expected}")]
    Shape { step: usize, what: &'static str, found: usize, expected: usize },
    #[error("a trial goes on after step {step}, the last that `episodes` and `horizon` allow")]
    Overrun { step: usize },
    #[error("`active` or `over` is wrong at step {step}: a trial is active from step 0 to its end")]
    Activity { step: usize },
    /// Any of the others, with the [name](Environment::name) of the environment.
    #[error("environment `{environment}`: {cause}")]
    Named { environment: String, cause: Box<Self> },
}

fn bounds(reward: f32, least: f32, greatest: f32) -> String {
    match reward.is_finite() {
        true => format!("outside {least:?} to {greatest:?}"),
        false => "not a finite number".into(),
    }
}

impl EnvironmentError {
    /// The breach itself, without the environment's name.
    pub fn cause(&self) -> &Self {
        match self {
            Self::Named { cause, .. } => cause,
            _ => self,
        }
    }

    /// Names `environment`, unless an environment inside it is named already.
    #[cold]
    pub(crate) fn of(self, environment: &dyn Environment) -> Self {
        match self {
            Self::Named { .. } => self,
            _ => Self::Named { environment: environment.name(), cause: self.into() },
        }
    }
}

/// The name of a type, without its path and its parameters.
pub(crate) fn short_name<T: ?Sized>() -> String {
    let path = type_name::<T>().split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or_default().into()
}

/// A source of trials. Every [`TaskFamily`](crate::TaskFamily) is one.
///
/// Test your own with [`conformance::check`](crate::conformance::check). Algorithms start their
/// trials through [`checked::begin`](crate::checked::begin).
pub trait Environment: Send + Sync {
    /// The spaces and the lengths of episodes and trials.
    fn spec(&self) -> Spec;

    /// What errors call it: by default, the name of its type.
    fn name(&self) -> String {
        short_name::<Self>()
    }

    /// Starts one trial for each key. A trial depends on its own key and actions alone.
    fn begin(&self, keys: &[Key]) -> Result<Box<dyn Trials + '_>, EnvironmentError>;
}

/// Trials under way, stepped together. They never reveal their tasks.
pub trait Trials {
    /// The observations to act on, after any reset.
    fn observations(&self) -> &Rows;

    /// Takes one action in each trial. A trial that is over ignores its action.
    fn step(&mut self, actions: &Actions) -> Result<&Steps, EnvironmentError>;

    /// Whether every trial has ended.
    fn over(&self) -> bool;

    /// The spec that these trials themselves check every step against, if they do.
    fn checked_against(&self) -> Option<&Spec> {
        None
    }
}
