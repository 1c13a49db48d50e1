//! The exact belief of one trial.

use std::sync::Arc;

use priorwise_core::{Action, End, finite_prior::FinitePrior, trace::Trace};

use super::{
    belief::Belief,
    tables::{Seen, Tables},
};
use crate::SetupError;

/// A step that none of the remaining candidates could have made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("step {step} is impossible in every candidate task that the earlier steps allow")]
pub struct Impossible {
    /// The number of steps before it.
    pub step: usize,
}

/// The exact posterior over the candidates of a [`FinitePrior`]. Clones share the prior's tables.
#[derive(Clone, Debug)]
pub struct Posterior {
    pub(super) tables: Arc<Tables>,
    pub(super) belief: Belief,
    steps: usize,
}

impl Posterior {
    /// The belief before any step.
    pub fn new(prior: &FinitePrior) -> Result<Self, SetupError> {
        let tables = Arc::new(Tables::new(prior)?);
        Ok(Self { belief: Belief::prior(&tables), tables, steps: 0 })
    }

    /// The probability of each candidate.
    pub fn chances(&self) -> Vec<f64> {
        let mut chances = vec![0.0; self.tables.chances.len()];
        self.belief.chances().for_each(|(number, chance)| chances[number] = chance);
        chances
    }

    /// Bayes' rule for one step. After an error the belief is as it was.
    pub fn update(
        &mut self,
        observation: &[f32],
        action: Action<'_>,
        reward: f32,
        reached: &[f32],
        end: Option<End>,
    ) -> Result<(), Impossible> {
        let tables = &self.tables;
        let after = || {
            let action = action.is_in(&tables.spec.action).then(|| action.index())?;
            let seen = Seen::new(reward, tables.state_of(reached)?, end == Some(End::Terminal));
            self.belief.after(tables, tables.state_of(observation)?, action, seen)
        };
        self.belief = after().ok_or(Impossible { step: self.steps })?;
        self.steps += 1;
        Ok(())
    }

    /// The [chances](Self::chances) after 0, 1, … and all of the steps of `trace`.
    pub fn along(&self, trace: &Trace) -> Result<Vec<Vec<f64>>, Impossible> {
        let (mut posterior, mut all) = (self.clone(), vec![self.chances()]);
        for (step, (&reward, &end)) in trace.rewards.iter().zip(&trace.ends).enumerate() {
            let (observation, reached) = (trace.observations.row(step), trace.reached.row(step));
            posterior.update(observation, trace.actions.get(step), reward, reached, end)?;
            all.push(posterior.chances());
        }
        Ok(all)
    }
}
