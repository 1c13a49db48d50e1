//! Agents that pull the arm with the highest index.

use priorwise_core::{
    Actions, Actor, Agent, Belief, Key, Rng, Rows, Spec, Steps, settings::within,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{FiniteGittins, Gittins, Posterior, Posteriors, arms_of};
use crate::SetupError;

/// A classical way to choose an arm.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "rule", rename_all = "kebab-case")]
pub enum Rule {
    /// Any arm.
    Random,
    /// The highest posterior mean.
    Greedy,
    /// Greedy, or sometimes any arm.
    EpsilonGreedy {
        /// The chance of pulling any arm.
        epsilon: f32,
    },
    /// The highest mean + scale·√(2 ln t / count), where counts include the prior's two.
    Ucb1 {
        /// The weight of the bonus.
        scale: f32,
    },
    /// The highest of one posterior draw for each arm.
    Thompson,
    /// Thompson sampling on the average of several draws: see [`Posterior::sharpened_draw`].
    OptimisticThompson {
        /// Draws for each arm.
        draws: usize,
    },
    /// The highest discounted Gittins index.
    Gittins {
        /// The discount of one pull.
        discount: f32,
    },
    /// The highest Gittins index for the pulls that are left.
    GittinsFinite,
}

/// A [`Rule`] with its tables computed.
enum Index {
    Mean { epsilon: f32 },
    UpperBound { scale: f32 },
    Draw { draws: usize },
    Gittins(Gittins),
    GittinsFinite(FiniteGittins),
}

/// An agent that follows a [`Rule`] on exact posteriors.
pub struct RuleAgent {
    spec: Spec,
    arms: usize,
    index: Index,
}

impl RuleAgent {
    /// Prepares `rule` for the bandits that `spec` describes.
    pub fn new(spec: &Spec, rule: Rule) -> Result<Self, SetupError> {
        let (arms, pulls) = (arms_of(spec)?, spec.episodes);
        let index = match rule {
            Rule::Random => Index::Mean { epsilon: 1.0 },
            Rule::Greedy => Index::Mean { epsilon: 0.0 },
            Rule::EpsilonGreedy { epsilon } => {
                within("epsilon", epsilon, 0.0..=1.0)?;
                Index::Mean { epsilon }
            }
            Rule::Ucb1 { scale } => {
                within("scale", scale, 0.0..=100.0)?;
                Index::UpperBound { scale }
            }
            Rule::Thompson => Index::Draw { draws: 1 },
            Rule::OptimisticThompson { draws } => {
                within("draws", draws, 1..=10_000)?;
                Index::Draw { draws }
            }
            Rule::Gittins { discount } => {
                within("discount", discount, 0.0..=0.9995)?;
                within("pulls", pulls, 1..=10_000)?;
                Index::Gittins(Gittins::new(pulls, discount))
            }
            Rule::GittinsFinite => {
                within("pulls", pulls, 1..=1_500)?;
                Index::GittinsFinite(FiniteGittins::new(pulls))
            }
        };
        Ok(Self { spec: spec.clone(), arms, index })
    }

    fn choose(&self, arms: &[Posterior], pulled: usize, rng: &mut Rng) -> usize {
        // The search starts at a random arm, which breaks ties.
        let any = rng.random_range(0..arms.len());
        match &self.index {
            Index::Mean { epsilon } if rng.random::<f32>() < *epsilon => any,
            Index::Mean { .. } => highest(arms, any, Posterior::mean),
            Index::UpperBound { scale } => {
                let log_total = ((pulled + 2 * arms.len()) as f32).ln();
                highest(arms, any, |arm| {
                    arm.mean() + scale * (2.0 * log_total / arm.count()).sqrt()
                })
            }
            Index::Draw { draws } => highest(arms, any, |arm| arm.sharpened_draw(*draws, rng)),
            Index::Gittins(table) => highest(arms, any, |arm| table.index(arm)),
            Index::GittinsFinite(table) => {
                highest(arms, any, |arm| table.index(arm, self.spec.episodes - pulled))
            }
        }
    }
}

fn highest(arms: &[Posterior], first: usize, mut index: impl FnMut(Posterior) -> f32) -> usize {
    let higher = |best: (usize, f32), arm: usize| match index(arms[arm]) {
        index if index > best.1 => (arm, index),
        _ => best,
    };
    (first..arms.len()).chain(0..first).fold((first, f32::MIN), higher).0
}

impl Agent for RuleAgent {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn begin(&self, keys: &[Key]) -> Box<dyn Actor + '_> {
        let rngs = keys.iter().map(|key| key.rng()).collect();
        Box::new(RuleActor {
            agent: self,
            posteriors: Posteriors::new(keys.len(), self.arms),
            rngs,
            pulled: 0,
        })
    }
}

struct RuleActor<'a> {
    agent: &'a RuleAgent,
    posteriors: Posteriors,
    rngs: Vec<Rng>,
    pulled: usize,
}

impl Actor for RuleActor<'_> {
    fn act(&mut self, _: &Rows) -> Actions {
        let choose =
            |(trial, rng)| self.agent.choose(self.posteriors.of_trial(trial), self.pulled, rng);
        Actions::Discrete(self.rngs.iter_mut().enumerate().map(choose).collect())
    }

    fn observe(&mut self, taken: &Actions, steps: &Steps) {
        self.posteriors.update(taken, steps);
        self.pulled += 1;
    }

    fn belief(&self, trial: usize) -> Option<Belief> {
        Some(self.posteriors.belief(trial))
    }
}
