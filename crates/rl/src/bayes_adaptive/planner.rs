//! The Bayes-optimal agent, by dynamic programming over time, state and belief (Duff 2002).

use std::collections::HashMap;

use priorwise_core::{Actor, Agent, Key, Spec, finite_prior::FinitePrior};

use super::{
    Posterior,
    actor::{BeliefActor, Clock, Situation},
    known_tasks::KnownTasks,
    tables::Tables,
};
use crate::SetupError;

/// The search recurses once for each step.
const MAX_STEPS: usize = 1_000;

/// The most pairs of a situation and a candidate that the search may weigh, counting each branch.
/// That takes a few seconds and some hundreds of megabytes.
const MAX_WORK: usize = 100_000_000;

/// What it costs to store or look up a situation, in the units of [`MAX_WORK`].
const WORK_OF_A_SITUATION: usize = 16;

/// The agent with the greatest expected return under a [`FinitePrior`].
///
/// It minimises the regret against an agent that knows the task,
/// R(t, s, b) = minₐ E_b[V*(t, s) − Q*(t, s, a)] + E[R(t + 1, s′, b′)].
/// Regret is never negative, so a line of play can be dropped as soon as it has cost more than the
/// best one so far. That prunes most beliefs and changes no result.
#[derive(Debug)]
pub struct Planner {
    prior: Posterior,
    known: KnownTasks,
    regret: f64,
    actions: HashMap<Situation, usize>,
}

impl Planner {
    /// Plans the whole trial. Refuses one of more than 1,000 steps at once, and within seconds one
    /// whose search has not ended after weighing 10⁸ branches.
    pub fn new(prior: &FinitePrior) -> Result<Self, SetupError> {
        let too_large = |needs| SetupError::Unsuitable { needs, spec: prior.spec.clone() };
        if prior.spec.trial_steps() > MAX_STEPS {
            return Err(too_large("trials of at most 1,000 steps"));
        }
        let prior = Posterior::new(prior)?;
        let (tables, known) = (&*prior.tables, KnownTasks::solve(&prior.tables)?);
        let mut search = Search { tables, known: &known, found: HashMap::new(), work: 0 };
        let belief = prior.belief.clone();
        let start = Situation { clock: Clock::default(), state: tables.start, belief };
        let Some(Regret { least: regret, .. }) = search.regret(start, f64::INFINITY) else {
            return Err(too_large("fewer tasks or steps, so that a search of 10⁸ branches ends"));
        };
        let solved = |(situation, found): (_, Regret)| Some((situation, found.action?));
        let actions = search.found.into_iter().filter_map(solved).collect();
        Ok(Self { prior, known, regret, actions })
    }

    /// The greatest expected return of any agent, which is its own.
    pub fn expected_return(&self) -> f64 {
        self.known.expected_return - self.regret
    }

    /// The expected return of an agent that is told the task.
    pub fn known_task_return(&self) -> f64 {
        self.known.expected_return
    }

    /// The plan leaves out situations with one candidate, where the least gap is optimal.
    fn choose(&self, situation: &Situation) -> usize {
        let Situation { clock, state, belief } = situation;
        let least_gap = || self.known.ranked_actions(belief, clock.step, *state)[0].0;
        self.actions.get(situation).copied().unwrap_or_else(least_gap)
    }
}

impl Agent for Planner {
    fn spec(&self) -> &Spec {
        &self.prior.tables.spec
    }

    fn begin(&self, keys: &[Key]) -> Box<dyn Actor + '_> {
        let chooser = |_| |situation: &Situation| self.choose(situation);
        Box::new(BeliefActor::new(&self.prior, keys, chooser))
    }
}

/// What is known of a situation's regret.
#[derive(Clone, Copy)]
struct Regret {
    /// A lower bound.
    least: f64,
    /// The optimal action, if the bound is exact.
    action: Option<usize>,
}

struct Search<'a> {
    tables: &'a Tables,
    known: &'a KnownTasks,
    found: HashMap<Situation, Regret>,
    work: usize,
}

impl Search<'_> {
    /// The exact regret, or a proof that it is at least `budget`. `None` past [`MAX_WORK`].
    fn regret(&mut self, situation: Situation, budget: f64) -> Option<Regret> {
        let Situation { clock, state, ref belief } = situation;
        if belief.len() == 1 || clock.episode >= self.tables.spec.episodes {
            return Some(Regret { least: 0.0, action: Some(0) });
        }
        let earlier = self.found.get(&situation);
        if let Some(&earlier) = earlier.filter(|it| it.action.is_some() || it.least >= budget) {
            return Some(earlier);
        }
        self.spend(belief.len() * self.tables.actions)?;
        let (mut best, mut bound) = (Regret { least: budget, action: None }, f64::INFINITY);
        for (action, gap) in self.known.ranked_actions(belief, clock.step, state) {
            let regret = self.action_regret(&situation, action, gap, best.least)?;
            bound = bound.min(regret.least);
            if regret.action.is_some() {
                best = regret;
            }
        }
        if best.action.is_none() {
            best.least = bound.max(budget);
        }
        self.found.insert(situation, best);
        Some(best)
    }

    /// The regret of `action`, whose mean gap is `gap`. It is exact if it is below `budget`.
    fn action_regret(
        &mut self,
        Situation { clock, state, belief }: &Situation,
        action: usize,
        gap: f64,
        budget: f64,
    ) -> Option<Regret> {
        let mut least = gap;
        if least >= budget {
            return Some(Regret { least, action: None });
        }
        let branches = belief.branches(self.tables, *state, action);
        self.spend(branches.iter().map(|(.., belief)| WORK_OF_A_SITUATION + belief.len()).sum())?;
        for (seen, chance, belief) in branches {
            let ends = seen.terminal || clock.step + 1 >= self.tables.spec.horizon;
            let state = if ends { self.tables.start } else { seen.next };
            let next = Situation { clock: clock.tick(ends), state, belief };
            let later = self.regret(next, (budget - least) / chance)?;
            least += chance * later.least;
            if later.action.is_none() || least >= budget {
                return Some(Regret { least, action: None });
            }
        }
        Some(Regret { least, action: Some(action) })
    }

    fn spend(&mut self, work: usize) -> Option<()> {
        self.work += work;
        (self.work <= MAX_WORK).then_some(())
    }
}
