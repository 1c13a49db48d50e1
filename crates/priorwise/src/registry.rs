//! The environments and algorithms that a [`Recipe`] can name.

use std::sync::Arc;

use burn::tensor::Device;
use priorwise_classic::{
    Bandit, BanditSettings,
    cart_pole::{CartPole, CartPoleSettings},
    maze::{Maze, MazeSettings},
};
use priorwise_core::{Agent, Arrays, Environment, Oracle, Spec, Trainer, names};
use priorwise_models::parameters;
use priorwise_rl::{
    LearnedIndex, LearnedIndexSettings, Rl2, Rl2Settings,
    policy::{Policy, PolicyAgent},
    ppo::{Ppo, PpoSettings},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Error, Recipe};

/// Settings by name. An environment and an algorithm never use the same name.
pub type Settings = Map<String, Value>;

type BuildEnvironment = fn(&Recipe) -> Result<Arc<dyn Environment>, Error>;
type BuildOracle = fn(&Recipe) -> Result<Box<dyn Oracle>, Error>;
type BuildTrainer = fn(&Recipe, Arc<dyn Environment>, &Device) -> Result<Box<dyn Trainer>, Error>;
type BuildAgent = fn(&Recipe, &Spec, &Arrays, &Device) -> Result<Box<dyn Agent>, Error>;

/// A task family by id.
pub struct EnvironmentEntry {
    /// What `--env` takes.
    pub id: &'static str,
    /// One line for `priorwise list`.
    pub summary: &'static str,
    /// Its settings.
    pub defaults: fn() -> Settings,
    pub(crate) build: BuildEnvironment,
    pub(crate) oracle: Option<BuildOracle>,
}

/// An algorithm by name.
pub struct AlgorithmEntry {
    /// What `--algo` takes.
    pub name: &'static str,
    /// One line for `priorwise list`.
    pub summary: &'static str,
    /// Its settings.
    pub defaults: fn() -> Settings,
    /// The settings that may still change after training.
    pub acting: &'static [&'static str],
    pub(crate) trainer: BuildTrainer,
    pub(crate) agent: BuildAgent,
}

/// Every environment.
pub const ENVIRONMENTS: &[EnvironmentEntry] = &[
    EnvironmentEntry {
        id: "bandit",
        summary: "Bernoulli arms whose chances are drawn from U(0, 1) for each trial",
        defaults: || merged(json!([BanditSettings::default()])),
        build: |recipe| Ok(Arc::new(Bandit::new(recipe.part()?)?)),
        oracle: Some(|recipe| Ok(Box::new(Bandit::new(recipe.part()?)?))),
    },
    EnvironmentEntry {
        id: "cart-pole",
        summary: "Swing up and balance a pole on a cart, whose masses are drawn for each trial",
        defaults: || merged(json!([CartPoleSettings { forces: 5, ..<_>::default() }])),
        build: |recipe| Ok(Arc::new(CartPole::new(recipe.part()?)?)),
        oracle: None,
    },
    EnvironmentEntry {
        id: "maze",
        summary: "Reach a goal in a random grid maze, from its bearing and the walls nearby",
        defaults: || merged(json!([MazeSettings::default()])),
        build: |recipe| Ok(Arc::new(Maze::new(recipe.part()?)?)),
        oracle: None,
    },
];

/// Every algorithm.
pub const ALGORITHMS: &[AlgorithmEntry] = &[
    AlgorithmEntry {
        name: "rl2",
        summary: "RL²: a recurrent policy that sees only its own history, trained by PPO",
        defaults: || {
            merged(json!([Rl2Settings::default(), PpoSettings::FOR_RL2, Acting { greedy: false }]))
        },
        acting: &["greedy"],
        trainer: |recipe, environment, device| {
            ppo(recipe, rl2(recipe, &environment.spec(), device)?, environment)
        },
        agent: |recipe, spec, state, device| {
            policy_agent(recipe, &rl2(recipe, spec, device)?, state)
        },
    },
    AlgorithmEntry {
        name: "learned-index",
        summary: "One network that scores each bandit arm's posterior, trained by PPO",
        defaults: || {
            merged(json!([
                LearnedIndexSettings::default(),
                PpoSettings::FOR_LEARNED_INDEX,
                Acting { greedy: true }
            ]))
        },
        acting: &["greedy"],
        trainer: |recipe, environment, device| {
            ppo(recipe, learned_index(recipe, &environment.spec(), device)?, environment)
        },
        agent: |recipe, spec, state, device| {
            policy_agent(recipe, &learned_index(recipe, spec, device)?, state)
        },
    },
];

/// The environment with this id.
pub fn environment(id: &str) -> Result<&'static EnvironmentEntry, Error> {
    find("environment", id, ENVIRONMENTS, |entry| entry.id)
}

/// The algorithm with this name.
pub fn algorithm(name: &str) -> Result<&'static AlgorithmEntry, Error> {
    find("algorithm", name, ALGORITHMS, |entry| entry.name)
}

fn find<'a, T>(
    kind: &str,
    name: &str,
    entries: &'a [T],
    name_of: fn(&T) -> &'static str,
) -> Result<&'a T, Error> {
    let found = entries.iter().find(|entry| name_of(entry) == name);
    found.ok_or_else(|| Error::Unknown(names::unknown(kind, name, entries.iter().map(name_of))))
}

/// The fields of an array of objects.
fn merged(parts: Value) -> Settings {
    parts
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_object)
        .flat_map(Map::clone)
        .collect()
}

#[derive(Serialize, Deserialize)]
struct Acting {
    greedy: bool,
}

fn rl2(recipe: &Recipe, spec: &Spec, device: &Device) -> Result<Rl2, Error> {
    Ok(Rl2::new(spec, recipe.part()?, recipe.key("weights"), device)?)
}

fn learned_index(recipe: &Recipe, spec: &Spec, device: &Device) -> Result<LearnedIndex, Error> {
    Ok(LearnedIndex::new(spec, recipe.part()?, recipe.key("weights"), device)?)
}

fn ppo(
    recipe: &Recipe,
    policy: impl Policy + 'static,
    environment: Arc<dyn Environment>,
) -> Result<Box<dyn Trainer>, Error> {
    Ok(Box::new(Ppo::new(environment, policy, recipe.part()?, recipe.key("training"))?))
}

fn policy_agent(
    recipe: &Recipe,
    untrained: &(impl Policy + 'static),
    state: &Arrays,
) -> Result<Box<dyn Agent>, Error> {
    let policy = parameters::from_arrays(untrained, state).map_err(Error::Misfit)?;
    Ok(Box::new(PolicyAgent { policy, greedy: recipe.part::<Acting>()?.greedy }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_setting_is_claimed_twice() {
        for (environment, algorithm) in
            ENVIRONMENTS.iter().flat_map(|e| ALGORITHMS.iter().map(move |a| (e, a)))
        {
            let recipe = Recipe::new(environment.id, algorithm.name, 0).unwrap();
            assert_eq!(
                recipe.settings().len(),
                (environment.defaults)().len() + (algorithm.defaults)().len()
            );
        }
    }
}
