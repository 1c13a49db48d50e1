//! The searches and the surrogates of each tier. All was tuned on another seed.

use priorwise_fewshot::{
    Training,
    heads::{HeadSettings, Noise},
    optimise::Acquisition,
    process::{Aggregator, ProcessSettings},
};
use priorwise_gp::RefittedGp;
use serde::Serialize;

use crate::reproduce::Tier;

/// All that a tier fixes beside the population.
#[derive(Clone, Serialize)]
pub struct Plan {
    /// The most evaluations of a search.
    pub budget: usize,
    /// Each surrogate takes the one that is best on the validation pairs.
    pub acquisitions: Vec<Acquisition>,
    pub gp: RefittedGp,
    /// The refitted GP knows nothing until it has some values.
    pub gp_random_starts: usize,
    /// The training tasks of the empirical-Bayes GP.
    pub gp_tasks: usize,
    pub process: ProcessSettings,
    pub training: Training,
    /// The most support rows of a training task, and its queries.
    pub rows: [usize; 2],
    /// The test agents whose first maze is drawn.
    pub pictures: usize,
}

impl Plan {
    pub fn of(tier: Tier) -> Self {
        let transformer = |layers| Aggregator::Transformer { heads: 4, layers, wavelengths: None };
        let bounds = [1.0, 4.0, 16.0, 64.0].map(|sds| Acquisition::Ucb { sds });
        let full = Self {
            budget: 60,
            acquisitions: [Acquisition::ExpectedImprovement].into_iter().chain(bounds).collect(),
            gp: RefittedGp::default(),
            gp_random_starts: 2,
            gp_tasks: 1000,
            process: ProcessSettings {
                width: 48,
                encoder: 2,
                aggregator: transformer(2),
                decoder: vec![64],
                // A high floor keeps the easy routes from taking over the likelihood.
                head: Some(HeadSettings::Gaussian(Noise::AtLeast(0.15))),
                ..ProcessSettings::tnp()
            },
            training: Training {
                iterations: 16_000,
                tasks: 16,
                learning_rate: 2e-3,
                max_norm: 1.0,
                ..Training::default()
            },
            rows: [40, 40],
            pictures: 6,
        };
        match tier {
            Tier::Full => full,
            Tier::Quick => {
                Self { training: Training { iterations: 2500, ..full.training }, ..full }
            }
            Tier::Smoke => Self {
                budget: 3,
                acquisitions: vec![Acquisition::ExpectedImprovement],
                process: ProcessSettings { width: 8, aggregator: transformer(1), ..full.process },
                training: Training { iterations: 1, tasks: 2, ..full.training },
                rows: [3, 3],
                pictures: 1,
                gp_tasks: 4,
                ..full
            },
        }
    }
}
