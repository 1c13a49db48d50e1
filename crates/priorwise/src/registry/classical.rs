//! Agents that learn within a trial and nothing across trials.
//!
//! A run of one has no iterations. It stores the recipe, so that `rollout` treats it as any other.

use std::sync::Arc;

use burn::tensor::Device;
use priorwise_core::{
    Agent, Arrays, Environment, Scalars, Spec, TrainError, Trainer, arrays::MissingArray,
};
use priorwise_rl::bandit::{Rule, RuleAgent};
use serde_json::json;

use super::{AlgorithmEntry, Settings, algorithm, algorithms::BuildAgent, merged};
use crate::{Error, Recipe};

pub(super) const THOMPSON: AlgorithmEntry = entry(
    "thompson",
    "Pull the arm whose posterior draw is highest",
    Settings::new,
    &[],
    |_, spec, _, _| bandit(spec, Rule::Thompson),
);

pub(super) const OPTIMISTIC_THOMPSON: AlgorithmEntry = entry(
    "optimistic-thompson",
    "Thompson sampling on the average of several draws",
    || merged(json!([{"draws": 4}])),
    &["draws"],
    |recipe, spec, _, _| bandit(spec, Rule::OptimisticThompson { draws: recipe.get("draws")? }),
);

pub(super) const UCB1: AlgorithmEntry = entry(
    "ucb1",
    "Pull the arm with the highest upper confidence bound",
    || merged(json!([{"scale": 0.2}])),
    &["scale"],
    |recipe, spec, _, _| bandit(spec, Rule::Ucb1 { scale: recipe.get("scale")? }),
);

pub(super) const GITTINS: AlgorithmEntry = entry(
    "gittins",
    "Pull the arm with the highest discounted Gittins index",
    || merged(json!([{"discount": 0.97}])),
    &["discount"],
    |recipe, spec, _, _| bandit(spec, Rule::Gittins { discount: recipe.get("discount")? }),
);

pub(super) const GITTINS_FINITE: AlgorithmEntry = entry(
    "gittins-finite",
    "Pull the arm with the highest Gittins index for the pulls that are left",
    Settings::new,
    &[],
    |_, spec, _, _| bandit(spec, Rule::GittinsFinite),
);

pub(super) const GREEDY: AlgorithmEntry = entry(
    "greedy",
    "Act as if the posterior mean were true",
    Settings::new,
    &[],
    |_, spec, _, _| bandit(spec, Rule::Greedy),
);

pub(super) const EPSILON_GREEDY: AlgorithmEntry = entry(
    "epsilon-greedy",
    "Greedy, or sometimes any action",
    || merged(json!([{"epsilon": 0.05}])),
    &["epsilon"],
    |recipe, spec, _, _| bandit(spec, Rule::EpsilonGreedy { epsilon: recipe.get("epsilon")? }),
);

fn bandit(spec: &Spec, rule: Rule) -> Result<Box<dyn Agent>, Error> {
    Ok(Box::new(RuleAgent::new(spec, rule)?))
}

const fn entry(
    name: &'static str,
    summary: &'static str,
    defaults: fn() -> Settings,
    acting: &'static [&'static str],
    agent: BuildAgent,
) -> AlgorithmEntry {
    AlgorithmEntry { name, summary, defaults, acting, trainer: no_training, agent }
}

/// Builds the agent once, so that a wrong call is refused before the run has a folder.
fn no_training(
    recipe: &Recipe,
    environment: Arc<dyn Environment>,
    device: &Device,
) -> Result<Box<dyn Trainer>, Error> {
    (algorithm(&recipe.algo)?.agent)(recipe, &environment.spec(), &Arrays::new(), device)?;
    Ok(Box::new(NoTraining))
}

struct NoTraining;

impl Trainer for NoTraining {
    fn iterations(&self) -> usize {
        0
    }

    fn step(&mut self, _: usize) -> Result<Scalars, TrainError> {
        Ok(Scalars::new())
    }

    fn state(&self) -> Arrays {
        Arrays::new()
    }

    fn restore(&mut self, _: &Arrays) -> Result<(), MissingArray> {
        Ok(())
    }
}
