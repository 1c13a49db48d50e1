//! Beta posteriors over the arms' chances of paying.

use priorwise_core::{Actions, Belief, Rng, Space, Spec, Steps};
use rand::RngExt;
use rand_distr::Beta;

use crate::SetupError;

/// The number of arms, if `spec` describes a bandit with rewards from 0 to 1.
pub(crate) fn arms_of(spec: &Spec) -> Result<usize, SetupError> {
    match *spec {
        Spec {
            observation: Space::Discrete(1),
            action: Space::Discrete(arms @ 1..),
            rewards: Some([0.0, 1.0]),
            horizon: 1,
            ..
        } => Ok(arms),
        _ => Err(SetupError::Unsuitable {
            needs: "a bandit: one observation, discrete actions, one-step episodes and rewards from 0 to 1",
            spec: spec.clone(),
        }),
    }
}

/// Beta(α, β): one more than the successes, and one more than the failures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Posterior {
    /// α.
    pub alpha: f32,
    /// β.
    pub beta: f32,
}

impl Posterior {
    /// The uniform prior.
    pub const PRIOR: Self = Self { alpha: 1.0, beta: 1.0 };

    /// α + β: the pulls, and the prior's two.
    pub fn count(self) -> f32 {
        self.alpha + self.beta
    }

    /// α/(α + β).
    pub fn mean(self) -> f32 {
        self.alpha / self.count()
    }

    /// √(μ(1 − μ)/(α + β + 1)).
    pub fn deviation(self) -> f32 {
        (self.mean() * (1.0 - self.mean()) / (self.count() + 1.0)).sqrt()
    }

    /// One Beta draw with the mean and the variance of the average of `draws` posterior draws.
    /// With `draws` of 1 it is a posterior draw.
    pub fn sharpened_draw(self, draws: usize, rng: &mut Rng) -> f32 {
        let scale = (draws as f32 * (self.count() + 1.0) - 1.0) / self.count();
        rng.sample(
            Beta::new(scale * self.alpha, scale * self.beta).expect("the counts are positive"),
        )
    }
}

/// The posterior of every arm in a batch of trials.
#[derive(Clone, Debug)]
pub(crate) struct Posteriors {
    arms: usize,
    all: Vec<Posterior>,
}

impl Posteriors {
    pub(crate) fn new(trials: usize, arms: usize) -> Self {
        Self { arms, all: vec![Posterior::PRIOR; trials * arms] }
    }

    pub(crate) fn of_trial(&self, trial: usize) -> &[Posterior] {
        &self.all[trial * self.arms..][..self.arms]
    }

    /// The mean and the deviation of each arm's chance.
    pub(crate) fn belief(&self, trial: usize) -> Belief {
        let moments = self.of_trial(trial).iter().map(|arm| (arm.mean(), arm.deviation()));
        let (means, deviations) = moments.unzip();
        Belief { means, deviations }
    }

    /// Bayes' rule. A reward between 0 and 1 counts as that share of a success.
    pub(crate) fn update(&mut self, taken: &Actions, steps: &Steps) {
        for (trial, arms) in self.all.chunks_mut(self.arms).enumerate() {
            let arm = &mut arms[taken.get(trial).index()];
            arm.alpha += steps.reward[trial];
            arm.beta += 1.0 - steps.reward[trial];
        }
    }
}

#[cfg(test)]
mod tests {
    use priorwise_core::{Key, Summary};

    use super::*;

    #[test]
    fn draws_have_the_right_moments() {
        let mut rng = Key::new(0).rng();
        let cases = [
            (1.0, 1.0, 1, 0.5, 1.0 / 12.0),
            (3.0, 5.0, 1, 0.375, 15.0 / 576.0),
            (2.0, 1.0, 4, 2.0 / 3.0, 1.0 / 72.0),
        ];
        for (alpha, beta, draws, mean, variance) in cases {
            let draw = |_| f64::from(Posterior { alpha, beta }.sharpened_draw(draws, &mut rng));
            let values: Vec<f64> = (0..100_000).map(draw).collect();
            let squares: Vec<f64> = values.iter().map(|x| (x - mean).powi(2)).collect();
            for (found, expected) in
                [(Summary::of(&values), mean), (Summary::of(&squares), variance)]
            {
                assert!(
                    (found.mean - expected).abs() < 2.0 * found.ci95,
                    "Beta({alpha}, {beta}): {found} for {expected}"
                );
            }
        }
    }
}
