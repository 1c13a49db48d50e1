//! Posterior sampling over a finite prior (Strens 2000).

use priorwise_core::{Actor, Agent, Key, Rng, Spec, finite_prior::FinitePrior};
use rand::seq::{IndexedRandom, IteratorRandom};
use serde::{Deserialize, Serialize};

use super::{
    Posterior,
    actor::{BeliefActor, Situation},
    known_tasks::KnownTasks,
};
use crate::SetupError;

/// Gaps below this are rounding errors.
const TIE: f64 = 1e-9;

/// When [`PosteriorSampling`] draws a candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Redraw {
    /// At the start of each episode, as in the literature.
    EachEpisode,
    /// Also as soon as a step rules the last draw out, which wastes fewer steps.
    WhenRefuted,
}

/// Draws a candidate from the exact posterior and acts optimally in it. Ties are broken at random.
#[derive(Debug)]
pub struct PosteriorSampling {
    prior: Posterior,
    known: KnownTasks,
    redraw: Redraw,
}

impl PosteriorSampling {
    /// Solves each candidate. The prior's branches × horizon may be at most 50,000,000.
    pub fn new(prior: &FinitePrior, redraw: Redraw) -> Result<Self, SetupError> {
        let prior = Posterior::new(prior)?;
        Ok(Self { known: KnownTasks::solve(&prior.tables)?, prior, redraw })
    }

    fn choose(&self, situation: &Situation, drawn: &mut usize, rng: &mut Rng) -> usize {
        let Situation { clock, state, belief } = situation;
        if clock.step == 0 || (self.redraw == Redraw::WhenRefuted && !belief.allows(*drawn)) {
            let chances: Vec<_> = belief.chances().collect();
            let draw = chances.choose_weighted(rng, |&(_, chance)| chance);
            *drawn = draw.expect("a belief is a distribution").0;
        }
        let gaps = self.known.gaps(*drawn, clock.step, *state);
        let best = (0..gaps.len()).filter(|&action| gaps[action] < TIE);
        best.choose(rng).expect("the best action has no gap")
    }
}

impl Agent for PosteriorSampling {
    fn spec(&self) -> &Spec {
        &self.prior.tables.spec
    }

    fn begin(&self, keys: &[Key]) -> Box<dyn Actor + '_> {
        Box::new(BeliefActor::new(&self.prior, keys, |mut rng| {
            let mut drawn = 0;
            move |situation: &Situation| self.choose(situation, &mut drawn, &mut rng)
        }))
    }
}
