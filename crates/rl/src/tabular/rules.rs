//! The classical ways to explore a tabular MDP.

use priorwise_core::{SettingError, settings::within};
use serde::{Deserialize, Serialize};

/// A classical way to act on a [`Posterior`](super::Posterior).
///
/// Each plans to the end of the episode on the posterior mean, once an episode, unless it says
/// otherwise. n is the number of visits to a pair of state and action.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "rule", rename_all = "kebab-case")]
pub enum Rule {
    /// Any action.
    Random,
    /// The best action.
    Greedy,
    /// Greedy, or sometimes any action.
    EpsilonGreedy {
        /// The chance of taking any action.
        epsilon: f32,
    },
    /// Plans on one posterior draw (Strens 2000; Osband, Russo and Van Roy 2013).
    Psrl,
    /// Takes each action value as the greatest over several draws (Osband and Van Roy 2017).
    OptimisticPsrl {
        /// Draws for each episode.
        draws: usize,
    },
    /// Plans on the best MDP within confidence sets (Jaksch, Ortner and Auer 2010).
    Ucrl2 {
        /// The factor on the sets' radii. The regret bound needs 1, which explores far too long.
        scale: f32,
    },
    /// Adds bonus/(1 + n) to each reward (Kolter and Ng 2009).
    Beb {
        /// The bonus of an untried pair.
        bonus: f32,
    },
    /// Adds bonus/√(1 + n) to each reward: MBIE-EB (Strehl and Littman 2008).
    CountBonus {
        /// The bonus of an untried pair.
        bonus: f32,
    },
    /// Takes an unknown pair to earn the greatest reward from then on, and plans again whenever one
    /// becomes known (Brafman and Tennenholtz 2002). Where rewards have no bound, the greatest is
    /// three prior deviations above the prior mean, or the highest posterior mean if that is more.
    RMax {
        /// The visits that make a pair known.
        known: usize,
    },
    /// Takes the least tried action in a state that has an unknown pair. Elsewhere it heads for
    /// such a state if it is likely enough to reach one, and is greedy if not. It plans again
    /// whenever a pair becomes known (Kearns and Singh 2002).
    E3 {
        /// The visits that make a pair known.
        known: usize,
        /// The chance of reaching an unknown state in this episode above which it explores.
        escape: f32,
    },
    /// Adds bonus/(1 + n) to each reward, and plans a few steps ahead again at every step.
    BonusPlanner {
        /// The bonus of an untried pair.
        bonus: f32,
        /// How many steps it looks ahead, this one included.
        depth: usize,
    },
}

impl Rule {
    /// Refuses constants out of range, for MDPs with `entries` transition chances.
    pub(super) fn check(self, entries: usize) -> Result<(), SettingError> {
        let check_bonus = |bonus| within("bonus", bonus, 0.0..=1e9);
        let check_known = |known| within("known", known, 1..=1_000_000);
        match self {
            Self::Random | Self::Greedy | Self::Psrl => Ok(()),
            Self::EpsilonGreedy { epsilon } => within("epsilon", epsilon, 0.0..=1.0),
            // An episode's draws are held at once.
            Self::OptimisticPsrl { draws } => {
                within("draws", draws, 1..=(100_000_000 / entries).min(1_000))
            }
            Self::Ucrl2 { scale } => within("scale", scale, 0.0..=100.0),
            Self::Beb { bonus } | Self::CountBonus { bonus } => check_bonus(bonus),
            Self::RMax { known } => check_known(known),
            Self::E3 { known, escape } => {
                check_known(known).and(within("escape", escape, 0.0..=1.0))
            }
            Self::BonusPlanner { bonus, depth } => {
                check_bonus(bonus).and(within("depth", depth, 1..=usize::MAX))
            }
        }
    }
}
