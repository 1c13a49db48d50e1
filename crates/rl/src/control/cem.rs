//! The cross-entropy method over sequences of actions, in the manner of iCEM (Pinneri et al. 2020):
//! noise that is correlated in time, elites that are kept, and a warm start from the last plan.

use priorwise_core::{Rng, SettingError, settings::within};
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::ControlError;

/// The share of the old deviation that a refit keeps, so that a few elites cannot collapse it.
const INERTIA: f64 = 0.3;

/// One decision costs `samples` × `depth` × `rounds` steps of the model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CemSettings {
    /// Steps in a plan.
    pub depth: usize,
    /// Plans that a round scores.
    pub samples: usize,
    /// The best plans, to which the next round's Gaussian is fitted.
    pub elites: usize,
    /// Rounds for one decision.
    pub rounds: usize,
    /// The first round's deviation of each action.
    pub spread: f64,
    /// The correlation of the noise from one step to the next.
    pub correlation: f64,
}

impl Default for CemSettings {
    fn default() -> Self {
        Self { depth: 12, samples: 40, elites: 5, rounds: 3, spread: 0.5, correlation: 0.5 }
    }
}

/// A search that remembers its last plan. A plan is `[depth, width]`, within [−1, 1].
#[derive(Clone, Debug)]
pub struct Cem {
    settings: CemSettings,
    width: usize,
    mean: Vec<f64>,
    best: Vec<f64>,
}

impl Cem {
    /// Starts from the plan of zeros, for actions of `width` columns.
    pub fn new(settings: CemSettings, width: usize) -> Result<Self, SettingError> {
        within("action columns", width, 1..=1 << 10)?;
        within("depth", settings.depth, 1..=1 << 10)?;
        within("samples", settings.samples, 3..=(1 << 26) / (settings.depth * width))?;
        within("elites", settings.elites, 1..=settings.samples)?;
        within("rounds", settings.rounds, 1..=1_000)?;
        within("spread", settings.spread, 0.0..=10.0)?;
        within("correlation", settings.correlation, 0.0..=1.0)?;
        let zeros = vec![0.0; settings.depth * width];
        Ok(Self { settings, width, mean: zeros.clone(), best: zeros })
    }

    /// The plan of the highest value that was found. `values` gives one for each plan; a plan whose
    /// value is not finite is dropped.
    pub fn search(
        &mut self,
        rng: &mut Rng,
        mut values: impl FnMut(&[Vec<f64>]) -> Result<Vec<f64>, ControlError>,
    ) -> Result<&[f64], ControlError> {
        let mut deviations = vec![self.settings.spread; self.mean.len()];
        let mut elites: Vec<(f64, Vec<f64>)> = Vec::new();
        for round in 0..self.settings.rounds {
            let mut plans = vec![self.mean.clone()];
            plans.extend((round == 0).then(|| self.best.clone()));
            plans.resize_with(self.settings.samples, || self.draw(&deviations, rng));
            let scored = values(&plans)?.into_iter().zip(plans);
            elites.extend(scored.filter(|(value, _)| value.is_finite()));
            elites.sort_by(|a, b| b.0.total_cmp(&a.0));
            elites.truncate(self.settings.elites);
            self.best.clone_from(&elites.first().ok_or(ControlError::NoFinitePlan)?.1);
            let count = elites.len() as f64;
            for (at, (mean, deviation)) in self.mean.iter_mut().zip(&mut deviations).enumerate() {
                let actions = || elites.iter().map(|(_, plan)| plan[at]);
                *mean = actions().sum::<f64>() / count;
                let variance =
                    actions().map(|action| (action - *mean).powi(2)).sum::<f64>() / count;
                *deviation = INERTIA * *deviation + (1.0 - INERTIA) * variance.sqrt();
            }
        }
        Ok(&self.best)
    }

    /// Moves on by one step: the rest of the plan, and then a zero, start the next search.
    pub fn shift(&mut self) {
        for plan in [&mut self.mean, &mut self.best] {
            plan[..self.width].fill(0.0);
            plan.rotate_left(self.width);
        }
    }

    /// The mean plus noise zₜ = ρ·zₜ₋₁ + √(1 − ρ²)·εₜ, which has unit variance at each step.
    fn draw(&self, deviations: &[f64], rng: &mut Rng) -> Vec<f64> {
        let correlation = self.settings.correlation;
        let fresh = (1.0 - correlation * correlation).sqrt();
        let mut plan: Vec<f64> = rng.sample_iter(StandardNormal).take(self.mean.len()).collect();
        for at in self.width..plan.len() {
            plan[at] = correlation * plan[at - self.width] + fresh * plan[at];
        }
        for ((action, mean), deviation) in plan.iter_mut().zip(&self.mean).zip(deviations) {
            *action = (mean + deviation * *action).clamp(-1.0, 1.0);
        }
        plan
    }
}
