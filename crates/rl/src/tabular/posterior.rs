//! The exact belief over a tabular MDP: Dirichlet transitions and normal mean rewards.

use priorwise_core::{Belief, End, Rng, Space, Spec, Steps, settings::within};
use rand::RngExt;
use rand_distr::{Gamma, StandardNormal};
use serde::{Deserialize, Serialize};

use super::Model;
use crate::SetupError;

/// The most numbers in one table of a trial, since a batch holds a hundred trials at once.
const MAX_ENTRIES: usize = 2_000_000;

/// What an agent believes of each pair of state and action before it acts. The defaults are the
/// prior of Duan et al. 2016.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prior {
    /// The Dirichlet parameter of each next state. Make it small where moves are nearly certain.
    pub prior_concentration: f32,
    /// The mean of a mean reward.
    pub prior_mean: f32,
    /// The standard deviation of a mean reward.
    pub prior_deviation: f32,
    /// The standard deviation of a reward about its mean.
    pub prior_noise: f32,
}

impl Default for Prior {
    fn default() -> Self {
        Self { prior_concentration: 1.0, prior_mean: 1.0, prior_deviation: 1.0, prior_noise: 1.0 }
    }
}

/// The conjugate posterior of one trial. Tables are indexed by the pair `state * actions + action`.
///
/// The end of an episode is one more outcome of a step. It has no weight until it is seen, so it
/// changes nothing where episodes end only by their time limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Posterior {
    prior: Prior,
    /// Its weights are the Dirichlet parameters.
    mean: Model,
    visits: Vec<f32>,
}

impl Posterior {
    /// The belief before any step in the environment that `spec` describes.
    pub fn new(spec: &Spec, prior: Prior) -> Result<Self, SetupError> {
        let unsuitable = |needs| Err(SetupError::Unsuitable { needs, spec: spec.clone() });
        let (&Space::Discrete(states @ 1..), &Space::Discrete(actions @ 1..)) =
            (&spec.observation, &spec.action)
        else {
            return unsuitable("discrete observations and discrete actions");
        };
        if states.saturating_mul(actions).saturating_mul(states.max(spec.horizon)) > MAX_ENTRIES {
            return unsuitable("states × actions × max(states, horizon) of at most 2,000,000");
        }
        within("prior_concentration", prior.prior_concentration, 1e-3..=1e4)?;
        within("prior_mean", prior.prior_mean, -1e6..=1e6)?;
        within("prior_deviation", prior.prior_deviation, 1e-6..=1e6)?;
        within("prior_noise", prior.prior_noise, 1e-6..=1e6)?;
        let pairs = states * actions;
        let mut weights = vec![prior.prior_concentration; (states + 1) * pairs];
        weights[states * pairs..].fill(0.0);
        let rewards = vec![prior.prior_mean; pairs];
        let totals = vec![states as f32 * prior.prior_concentration; pairs];
        let mean = Model { states, actions, rewards, weights, totals };
        Ok(Self { prior, mean, visits: vec![0.0; pairs] })
    }

    /// The prior that it started from.
    pub fn prior(&self) -> &Prior {
        &self.prior
    }

    /// The MDP of the posterior means. It is always up to date, and costs nothing.
    pub fn mean(&self) -> &Model {
        &self.mean
    }

    /// How often each pair was tried.
    pub fn visits(&self) -> &[f32] {
        &self.visits
    }

    /// The posterior standard deviation of a pair's mean reward, σ/√(σ²/σ₀² + visits).
    pub fn reward_deviation(&self, pair: usize) -> f32 {
        self.prior.prior_noise / self.reward_count(pair).sqrt()
    }

    /// The mean and the deviation of each pair's mean reward.
    pub fn belief(&self) -> Belief {
        let deviations = (0..self.visits.len()).map(|pair| self.reward_deviation(pair)).collect();
        Belief { means: self.mean.rewards.clone(), deviations }
    }

    /// The visits, and the number that the prior is worth.
    fn reward_count(&self, pair: usize) -> f32 {
        (self.prior.prior_noise / self.prior.prior_deviation).powi(2) + self.visits[pair]
    }

    /// Bayes' rule for one step. `next` is `None` if the step reached a terminal state.
    ///
    /// # Panics
    /// If a state or the action is outside its space.
    pub fn update(&mut self, state: usize, action: usize, reward: f32, next: Option<usize>) {
        let Model { states, actions, .. } = self.mean;
        assert!(action < actions && next.is_none_or(|next| next < states), "outside the spaces");
        let pair = state * actions + action;
        self.visits[pair] += 1.0;
        self.mean.rewards[pair] += (reward - self.mean.rewards[pair]) / self.reward_count(pair);
        self.mean.weights[next.unwrap_or(states) * states * actions + pair] += 1.0;
        self.mean.totals[pair] += 1.0;
    }

    /// [`Self::update`] for the trial numbered `trial` of a batch, unless it is over.
    pub fn observe(&mut self, state: usize, action: usize, steps: &Steps, trial: usize) {
        if steps.active[trial] {
            let goes_on = steps.end[trial] != Some(End::Terminal);
            let next = goes_on.then(|| steps.reached.row(trial)[0] as usize);
            self.update(state, action, steps.reward[trial], next);
        }
    }

    /// Overwrites `draws`, each a clone of some [`Self::mean`] of this size, with independent draws.
    pub fn sample(&self, draws: &mut [Model], rng: &mut Rng) {
        let pairs = self.visits.len();
        for (pair, mean) in self.mean.rewards.iter().enumerate() {
            let deviation = self.reward_deviation(pair);
            for draw in draws.iter_mut() {
                draw.rewards[pair] = mean + deviation * rng.sample::<f32, _>(StandardNormal);
            }
        }
        for (at, &shape) in self.mean.weights.iter().enumerate() {
            // Only an end that was never seen has no gamma distribution.
            match Gamma::new(shape, 1.0) {
                // At a small concentration every weight of a pair may underflow.
                Ok(gamma) => {
                    draws.iter_mut().for_each(|draw| draw.weights[at] = rng.sample(gamma) + 1e-30)
                }
                Err(_) => draws.iter_mut().for_each(|draw| draw.weights[at] = 0.0),
            }
        }
        for Model { weights, totals, .. } in draws {
            totals.fill(0.0);
            for weights in weights.chunks_exact(pairs) {
                totals.iter_mut().zip(weights).for_each(|(total, weight)| *total += weight);
            }
        }
    }
}
