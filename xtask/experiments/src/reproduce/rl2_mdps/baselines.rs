//! The values among which each classical agent's constants are tuned.

use priorwise_rl::tabular::{Prior, Rule};
use serde::Serialize;

/// A rule and the prior that it is given.
#[derive(Clone, Copy, Serialize)]
pub struct Baseline {
    #[serde(flatten)]
    pub rule: Rule,
    #[serde(flatten)]
    pub prior: Prior,
}

pub fn candidates(method: &str) -> Vec<Baseline> {
    let means: &[f32] = match method {
        // Sampling explores too long in trials this short, and a low prior mean is its only brake.
        "psrl" | "optimistic-psrl" => &[1.0, 0.0],
        "optimistic-greedy" => &[1.25, 1.5, 1.75, 2.0, 2.25, 2.5, 3.0],
        _ => &[1.0],
    };
    let with_priors = |rule| {
        let prior = |&prior_mean| Prior { prior_mean, ..Prior::default() };
        means.iter().map(prior).map(move |prior| Baseline { rule, prior })
    };
    rules(method).into_iter().flat_map(with_priors).collect()
}

fn rules(method: &str) -> Vec<Rule> {
    match method {
        "random" => vec![Rule::Random],
        "psrl" => vec![Rule::Psrl],
        "optimistic-psrl" => [2, 4, 8].map(|draws| Rule::OptimisticPsrl { draws }).into(),
        "ucrl2" => {
            [0.003, 0.01, 0.02, 0.03, 0.045, 0.07, 0.1].map(|scale| Rule::Ucrl2 { scale }).into()
        }
        "beb" => [0.1, 0.3, 0.6, 1.0, 1.5, 2.0, 3.0, 4.0].map(|bonus| Rule::Beb { bonus }).into(),
        "epsilon-greedy" => {
            [0.0, 0.01, 0.02, 0.05, 0.1].map(|epsilon| Rule::EpsilonGreedy { epsilon }).into()
        }
        "greedy" | "optimistic-greedy" => vec![Rule::Greedy],
        "r-max" => [1, 2, 3, 5].map(|known| Rule::RMax { known }).into(),
        "e3" => {
            [1, 2, 3, 4].map(|known| [0.5, 1.0].map(|escape| Rule::E3 { known, escape })).concat()
        }
        "count-bonus" => {
            [0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0].map(|bonus| Rule::CountBonus { bonus }).into()
        }
        _ => [0.3, 0.5, 0.7, 0.9, 1.2, 1.5, 1.8, 2.2]
            .map(|bonus| Rule::BonusPlanner { bonus, depth: 3 })
            .into(),
    }
}
