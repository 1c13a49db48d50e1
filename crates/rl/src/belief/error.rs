//! What a belief model refuses, and the checks that find it. Stored trials may come from anywhere.

use priorwise_core::{Actions, EnvironmentError, Spec, TrainError, trace::Trace};

use super::Transition;

/// Input that a belief model cannot use. Trials count from zero in the order given.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum BeliefError {
    #[error("in trial {trial}, {cause}")]
    Trial { trial: usize, cause: EnvironmentError },
    #[error("trial {trial} has {rewards} rewards but {count} {part}")]
    Ragged { trial: usize, rewards: usize, part: &'static str, count: usize },
    #[error("there are no trials to learn from")]
    NoTrials,
    #[error("trial {trial} has no steps to learn from")]
    NoSteps { trial: usize },
    #[error(
        "trial {trial} has {pairs} pairs of a prefix and a step, and the most is {most}; \
         set `prefixes` or `decoded` to sample them"
    )]
    TooManyPairs { trial: usize, pairs: usize, most: usize },
    #[error(transparent)]
    Transition(EnvironmentError),
    #[error("the belief at step {step} must be {width} finite numbers")]
    Belief { step: usize, width: usize },
    #[error("this model has no reward decoder, since its `reward_weight` is 0")]
    NoRewardDecoder,
}

impl From<BeliefError> for TrainError {
    fn from(cause: BeliefError) -> Self {
        Self::Tasks(Box::new(cause))
    }
}

pub(super) fn check_transition(
    spec: &Spec,
    Transition { observation, action, reached }: Transition<'_>,
    step: usize,
) -> Result<(), EnvironmentError> {
    spec.check_observation(observation, step)?;
    if !action.is_in(&spec.action) {
        let (action, space) = (format!("{action:?}"), spec.action.clone());
        return Err(EnvironmentError::Action { step, action, space });
    }
    spec.check_observation(reached, step)
}

pub(crate) fn check_traces(spec: &Spec, traces: &[&Trace]) -> Result<(), BeliefError> {
    for (trial, trace) in traces.iter().enumerate() {
        let actions = match &trace.actions {
            Actions::Discrete(indices) => indices.len(),
            Actions::Continuous(rows) => rows.len(),
        };
        let parts = [
            ("observations", trace.observations.len()),
            ("actions", actions),
            ("reached observations", trace.reached.len()),
            ("ends", trace.ends.len()),
        ];
        if let Some(&(part, count)) = parts.iter().find(|part| part.1 != trace.len()) {
            return Err(BeliefError::Ragged { trial, rewards: trace.len(), part, count });
        }
        let check = |step| {
            check_transition(spec, Transition::of(trace, step), step)?;
            spec.check_reward(trace.rewards[step], step)
        };
        (0..trace.len())
            .try_for_each(check)
            .map_err(|cause| BeliefError::Trial { trial, cause })?;
    }
    Ok(())
}
