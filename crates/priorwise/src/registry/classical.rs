//! Agents that learn within a trial and nothing across trials.
//!
//! A run of one has no iterations. It stores the recipe, so that `rollout` treats it as any other.

use std::sync::Arc;

use burn::tensor::Device;
use priorwise_core::{
    Agent, Arrays, Environment, RandomAgent, Scalars, Spec, TrainError, Trainer,
    arrays::MissingArray, finite_prior::FinitePrior,
};
use priorwise_rl::{
    SetupError, bandit,
    bayes_adaptive::{Planner, PosteriorSampling, Redraw},
    tabular::{self, Prior},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{AlgorithmEntry, Settings, algorithm, algorithms::BuildAgent, merged};
use crate::{Error, Recipe};

pub(super) const CLASSICAL: &[AlgorithmEntry] = &[
    entry("random", "Any action, evenly", Settings::new, |_, spec, _, _| {
        Ok(Box::new(RandomAgent(spec.clone())))
    }),
    entry("greedy", "Act as if the posterior mean were true", || with_prior(json!({})), either),
    entry(
        "epsilon-greedy",
        "Greedy, or sometimes any action",
        || with_prior(json!({"epsilon": 0.05})),
        either,
    ),
    entry("thompson", "Pull the arm whose posterior draw is highest", Settings::new, for_arms),
    entry(
        "optimistic-thompson",
        "Thompson sampling on the average of several draws",
        || merged(json!([{"draws": 5}])),
        for_arms,
    ),
    entry(
        "ucb1",
        "Pull the arm with the highest upper confidence bound",
        || merged(json!([{"scale": 0.2}])),
        for_arms,
    ),
    entry(
        "gittins",
        "Pull the arm with the highest discounted Gittins index",
        || merged(json!([{"discount": 0.98}])),
        for_arms,
    ),
    entry(
        "gittins-finite",
        "Pull the arm with the highest Gittins index for the pulls that are left",
        Settings::new,
        for_arms,
    ),
    entry("psrl", "Plan each episode on one posterior draw", || with_prior(json!({})), for_tables),
    entry(
        "optimistic-psrl",
        "Plan each episode on the best of several posterior draws",
        || with_prior(json!({"draws": 4})),
        for_tables,
    ),
    entry(
        "ucrl2",
        "Plan each episode on the best MDP within confidence sets",
        || with_prior(json!({"scale": 0.03})),
        for_tables,
    ),
    entry(
        "beb",
        "Plan each episode with a reward bonus that falls as 1/visits",
        || with_prior(json!({"bonus": 0.3})),
        for_tables,
    ),
    entry(
        "count-bonus",
        "Plan each episode with a reward bonus that falls as 1/√visits",
        || with_prior(json!({"bonus": 0.3})),
        for_tables,
    ),
    entry(
        "r-max",
        "Take what is not yet known to earn the greatest reward",
        || with_prior(json!({"known": 1})),
        for_tables,
    ),
    entry(
        "e3",
        "E³: head for what is not yet known while it is within reach, and then exploit",
        || with_prior(json!({"known": 1, "escape": 0.9})),
        for_tables,
    ),
    entry(
        "bonus-planner",
        "Plan a few steps ahead at every step, with a bonus that falls as 1/visits",
        || with_prior(json!({"bonus": 0.6, "depth": 3})),
        for_tables,
    ),
    entry(
        "posterior-sampling",
        "Draw a task from the exact posterior over a list of tasks, and act best for it",
        || merged(json!([{"redraw": Redraw::EachEpisode}])),
        |recipe, spec, _, _| {
            Ok(Box::new(PosteriorSampling::new(&listed(recipe, spec)?, recipe.get("redraw")?)?))
        },
    ),
    entry(
        "bayes-adaptive",
        "The exact Bayes-optimal agent for a short list of tasks",
        Settings::new,
        |recipe, spec, _, _| Ok(Box::new(Planner::new(&listed(recipe, spec)?)?)),
    ),
];

const fn entry(
    name: &'static str,
    summary: &'static str,
    defaults: fn() -> Settings,
    agent: BuildAgent,
) -> AlgorithmEntry {
    AlgorithmEntry { name, summary, defaults, acting: &[], trainer: no_training, agent }
}

type Built = Result<Box<dyn Agent>, Error>;

fn with_prior(constants: Value) -> Settings {
    merged(json!([constants, Prior::default()]))
}

/// The rule that has the algorithm's name, with its constants from the settings.
fn rule<R: DeserializeOwned>(recipe: &Recipe) -> Result<R, Error> {
    recipe.part_with(json!({"rule": recipe.algo}))
}

fn for_arms(recipe: &Recipe, spec: &Spec, _: &Arrays, _: &Device) -> Built {
    Ok(Box::new(bandit::RuleAgent::new(spec, rule(recipe)?)?))
}

fn for_tables(recipe: &Recipe, spec: &Spec, _: &Arrays, _: &Device) -> Built {
    Ok(Box::new(tabular::RuleAgent::new(spec, rule(recipe)?, recipe.part()?)?))
}

/// A bandit has a posterior of its own, which is exact for its rewards.
fn either(recipe: &Recipe, spec: &Spec, state: &Arrays, device: &Device) -> Built {
    match for_arms(recipe, spec, state, device) {
        Err(error) if error.is_unsuitable() => for_tables(recipe, spec, state, device),
        built => built,
    }
}

fn listed(recipe: &Recipe, spec: &Spec) -> Result<FinitePrior, Error> {
    let needs = "a family that lists all its tasks, as `gridworld` does";
    let prior = recipe.whole_family()?.finite_prior();
    Ok(prior.ok_or_else(|| SetupError::Unsuitable { needs, spec: spec.clone() })??)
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
