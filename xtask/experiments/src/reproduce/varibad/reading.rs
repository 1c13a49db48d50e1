//! How well the exact posterior over the gridworld's goals can be read from an agent's memory.

use priorwise::{Agent, Key, Summary};
use priorwise_classic::Gridworld;
use priorwise_core::{Rows, Trace, trace::record};
use priorwise_rl::{
    bayes_adaptive::{Posterior, PosteriorSampling, Redraw},
    probe::{Readings, explained_variance, memories},
};

use super::Figures;

/// The metrics for the steps at which several goals are possible, and for those at which one is.
pub const SEARCHING: &str = "probe_r2_searching";
pub const FOUND: &str = "probe_r2_found";

/// Trials that every agent is shown, with the exact posterior at each step.
///
/// They are a sampler's. A trained agent takes one route, so in its own trials the time alone would
/// give the posterior away.
pub struct Lessons {
    traces: Vec<Trace>,
    posteriors: Vec<Vec<Vec<f64>>>,
}

impl Lessons {
    /// `count` trials to fit on, and then as many to score on.
    pub fn new(world: &Gridworld, count: usize, key: Key) -> anyhow::Result<Self> {
        let prior = world.finite_prior()?;
        let sampler = PosteriorSampling::new(&prior, Redraw::WhenRefuted)?;
        let traces = record(world, &sampler, &key.indices(0..2 * count))?;
        let start = Posterior::new(&prior)?;
        let posteriors = traces.iter().map(|trace| start.along(trace)).collect::<Result<_, _>>()?;
        Ok(Self { traces, posteriors })
    }

    pub fn read(&self, agent: &dyn Agent) -> anyhow::Result<Figures> {
        let memories = memories(agent, &self.traces.iter().collect::<Vec<_>>())?;
        let empty = Readings {
            features: Rows::zeros(0, memories[0].width()),
            targets: Rows::zeros(0, self.posteriors[0][0].len()),
        };
        let mut phases = [(); 2].map(|()| [empty.clone(), empty.clone()]);
        for (trial, (memory, posteriors)) in memories.iter().zip(&self.posteriors).enumerate() {
            for (step, chances) in posteriors[..memory.len()].iter().enumerate() {
                let found = chances.iter().filter(|&&chance| chance > 0.0).count() == 1;
                let readings = &mut phases[usize::from(found)][2 * trial / memories.len()];
                readings.features.push(memory.row(step));
                readings.targets.push(&chances.iter().map(|&p| p as f32).collect::<Vec<_>>());
            }
        }
        let score = |(metric, [fit, test]): (&str, &[Readings; 2])| {
            let (mean, n) = (explained_variance(fit, test)?, test.targets.len());
            Ok((metric.into(), Summary { mean, ci95: 0.0, n }))
        };
        [SEARCHING, FOUND].into_iter().zip(&phases).map(score).collect()
    }
}
