//! An agent that follows a [`Rule`].

use priorwise_core::{Actions, Actor, Agent, Belief, Key, Rng, Rows, Spec, Steps};
use rand::RngExt;

use super::{
    Model, Plan, Posterior, Prior, Rule,
    model::greatest,
    optimism::{self, add_bonus},
};
use crate::SetupError;

/// An agent that follows a [`Rule`] on exact posteriors. Ties are broken at random.
///
/// ```
/// use priorwise_classic::mdp::{Mdp, MdpSettings};
/// use priorwise_core::{Environment, Key};
/// use priorwise_rl::tabular::{Prior, Rule, RuleAgent};
///
/// let mdp = Mdp::new(MdpSettings::default())?;
/// let rule = Rule::BonusPlanner { bonus: 0.5, depth: 3 };
/// let agent = RuleAgent::new(&mdp.spec(), rule, Prior::default())?;
/// // Random actions earn 100.
/// assert!(mdp.expected_return(&agent, 200, Key::new(0))?.mean > 150.0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct RuleAgent {
    spec: Spec,
    rule: Rule,
    prior: Posterior,
}

impl RuleAgent {
    /// Prepares `rule` for the environment that `spec` describes.
    pub fn new(spec: &Spec, rule: Rule, prior: Prior) -> Result<Self, SetupError> {
        let prior = Posterior::new(spec, prior)?;
        rule.check(prior.mean().weights.len())?;
        Ok(Self { spec: spec.clone(), rule, prior })
    }

    /// The steps of this episode that the trial plans for, the next one included.
    fn steps_ahead(&self, trial: &Trial) -> usize {
        let left = self.spec.horizon.saturating_sub(trial.episode_step).max(1);
        match self.rule {
            Rule::BonusPlanner { depth, .. } => left.min(depth),
            _ => left,
        }
    }

    fn plan(&self, trial: &mut Trial, Scratch { rewards, draws, other }: &mut Scratch) {
        let (steps, bound) = (self.steps_ahead(trial), self.spec.rewards.map(|[_, most]| most));
        let Trial { posterior, plan, exploration, rng, .. } = trial;
        let mean = posterior.mean();
        match self.rule {
            Rule::Random => {}
            Rule::Greedy | Rule::EpsilonGreedy { .. } => plan.solve(mean, mean.rewards(), steps),
            Rule::Psrl | Rule::OptimisticPsrl { .. } => {
                posterior.sample(draws, rng);
                plan.solve(&draws[0], draws[0].rewards(), steps);
                for draw in &draws[1..] {
                    other.solve(draw, draw.rewards(), steps);
                    plan.raise_to(other);
                }
            }
            Rule::Ucrl2 { scale } => optimism::ucrl2(posterior, scale, bound, steps, plan),
            Rule::Beb { bonus } | Rule::BonusPlanner { bonus, .. } => {
                add_bonus(posterior, |count| bonus / count, rewards);
                plan.solve(mean, rewards, steps);
            }
            Rule::CountBonus { bonus } => {
                add_bonus(posterior, |count| bonus / count.sqrt(), rewards);
                plan.solve(mean, rewards, steps);
            }
            Rule::RMax { known } => optimism::r_max(posterior, known, bound, steps, plan),
            Rule::E3 { known, .. } => {
                optimism::escape(posterior, known, steps, exploration);
                plan.solve(mean, mean.rewards(), steps);
            }
        }
    }

    fn choose(&self, trial: &mut Trial) -> usize {
        let (left, actions) = (self.steps_ahead(trial), self.prior.mean().actions());
        let Trial { posterior, plan, exploration, rng, state, .. } = trial;
        let visits = &posterior.visits()[*state * actions..][..actions];
        match self.rule {
            Rule::Random => rng.random_range(0..actions),
            Rule::EpsilonGreedy { epsilon } if rng.random::<f32>() < epsilon => {
                rng.random_range(0..actions)
            }
            Rule::E3 { known, .. } if optimism::is_unknown(visits, known) => {
                any_equal(visits, visits.iter().copied().fold(f32::MAX, f32::min), rng)
            }
            Rule::E3 { escape, .. }
                if greatest(exploration.action_values(left, *state)) > escape =>
            {
                any_best(exploration.action_values(left, *state), rng)
            }
            _ => any_best(plan.action_values(left, *state), rng),
        }
    }

    /// Whether a step within an episode, which brought its pair to `visits`, calls for a new plan.
    fn replans(&self, visits: f32) -> bool {
        match self.rule {
            Rule::BonusPlanner { .. } => true,
            Rule::RMax { known } | Rule::E3 { known, .. } => visits == known as f32,
            _ => false,
        }
    }
}

fn any_best(values: &[f32], rng: &mut Rng) -> usize {
    any_equal(values, greatest(values), rng)
}

/// An even draw among the places that hold `wanted`.
fn any_equal(values: &[f32], wanted: f32, rng: &mut Rng) -> usize {
    let mut places = (0..values.len()).filter(|&at| values[at] == wanted);
    let ties = places.clone().count();
    // Rewards near the limit of an `f32` can overflow a plan, and then nothing is equal.
    places.nth(if ties > 1 { rng.random_range(0..ties) } else { 0 }).unwrap_or(0)
}

impl Agent for RuleAgent {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn begin(&self, keys: &[Key]) -> Box<dyn Actor + '_> {
        let trial = |key: &Key| Trial {
            posterior: self.prior.clone(),
            plan: Plan::default(),
            exploration: Plan::default(),
            stale: true,
            state: 0,
            episode_step: 0,
            rng: key.rng(),
        };
        let draws = match self.rule {
            Rule::Psrl => 1,
            Rule::OptimisticPsrl { draws } => draws,
            _ => 0,
        };
        let draws = (0..draws).map(|_| self.prior.mean().clone()).collect();
        let scratch = Scratch { rewards: Vec::new(), draws, other: Plan::default() };
        Box::new(RuleActor { agent: self, trials: keys.iter().map(trial).collect(), scratch })
    }
}

struct Trial {
    posterior: Posterior,
    plan: Plan,
    /// E³'s second plan.
    exploration: Plan,
    /// Whether to plan before the next action.
    stale: bool,
    state: usize,
    episode_step: usize,
    rng: Rng,
}

/// Memory for planning, which the trials of a batch use in turn.
struct Scratch {
    rewards: Vec<f32>,
    draws: Vec<Model>,
    other: Plan,
}

struct RuleActor<'a> {
    agent: &'a RuleAgent,
    trials: Vec<Trial>,
    scratch: Scratch,
}

impl Actor for RuleActor<'_> {
    fn act(&mut self, observations: &Rows) -> Actions {
        let act = |(trial, &state): (&mut Trial, &f32)| {
            trial.state = state as usize;
            if std::mem::take(&mut trial.stale) {
                self.agent.plan(trial, &mut self.scratch);
            }
            self.agent.choose(trial)
        };
        Actions::Discrete(self.trials.iter_mut().zip(observations.values()).map(act).collect())
    }

    fn observe(&mut self, taken: &Actions, steps: &Steps) {
        for (row, trial) in self.trials.iter_mut().enumerate().filter(|&(row, _)| steps.active[row])
        {
            let (action, ended) = (taken.get(row).index(), steps.end[row].is_some());
            trial.posterior.observe(trial.state, action, steps, row);
            let pair = trial.state * trial.posterior.mean().actions() + action;
            trial.stale = ended || self.agent.replans(trial.posterior.visits()[pair]);
            trial.episode_step = if ended { 0 } else { trial.episode_step + 1 };
        }
    }

    fn belief(&self, trial: usize) -> Option<Belief> {
        Some(self.trials[trial].posterior.belief())
    }
}
