//! The algorithms. To add one, add an entry to `LEARNERS` or to `CLASSICAL`.

use std::sync::Arc;

use burn::tensor::Device;
use priorwise_core::{Agent, Arrays, Environment, Space, Spec, Trainer};
use priorwise_models::parameters;
use priorwise_rl::{
    LearnedIndex, LearnedIndexSettings, Reactive, ReactiveSettings, Rl2, Rl2Settings,
    policy::{Policy, PolicyAgent},
    ppo::{Ppo, PpoSettings},
    tabular::{Prior, TabularIndex},
    varibad::{BeliefSchedule, Varibad, VaribadSettings, VaribadTrainer},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Settings, classical::CLASSICAL, merged};
use crate::{Error, Recipe};

type BuildTrainer = fn(&Recipe, Arc<dyn Environment>, &Device) -> Result<Box<dyn Trainer>, Error>;
pub(super) type BuildAgent = fn(&Recipe, &Spec, &Arrays, &Device) -> Result<Box<dyn Agent>, Error>;

/// An algorithm by name.
#[derive(Clone, Copy)]
pub struct AlgorithmEntry {
    /// What `--algo` takes.
    pub name: &'static str,
    /// One line for `priorwise list`.
    pub summary: &'static str,
    /// Its settings.
    pub defaults: fn() -> Settings,
    /// The settings that may still change after training, if it [learns](Self::learns).
    pub acting: &'static [&'static str],
    pub(crate) trainer: BuildTrainer,
    pub(crate) agent: BuildAgent,
}

impl AlgorithmEntry {
    /// Whether it learns across trials. A run of one that does not has no iterations.
    pub fn learns(&self) -> bool {
        LEARNERS.iter().any(|learner| learner.name == self.name)
    }

    /// The names of the settings that may change after training: all, if there is none.
    pub fn open_settings(&self) -> Vec<String> {
        let is_open = |name: &String| !self.learns() || self.acting.contains(&name.as_str());
        (self.defaults)().into_iter().map(|(name, _)| name).filter(is_open).collect()
    }
}

/// Every algorithm: those that learn across trials, and then the classical ones, which do not.
pub const ALGORITHMS: &[AlgorithmEntry] = &{
    let mut all = [LEARNERS[0]; LEARNERS.len() + CLASSICAL.len()];
    let (learners, classical) = all.split_at_mut(LEARNERS.len());
    learners.copy_from_slice(LEARNERS);
    classical.copy_from_slice(CLASSICAL);
    all
};

const LEARNERS: &[AlgorithmEntry] = &[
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
        summary: "One network that scores the posterior of each arm or action, trained by PPO",
        defaults: || {
            merged(json!([
                LearnedIndexSettings::default(),
                Prior::default(),
                PpoSettings::FOR_LEARNED_INDEX,
                Acting { greedy: true }
            ]))
        },
        acting: &["greedy"],
        trainer: |recipe, environment, device| match environment.spec() {
            spec if is_tabular(&spec) => {
                ppo(recipe, tabular_index(recipe, &spec, device)?, environment)
            }
            spec => ppo(recipe, learned_index(recipe, &spec, device)?, environment),
        },
        agent: |recipe, spec, state, device| match is_tabular(spec) {
            true => policy_agent(recipe, &tabular_index(recipe, spec, device)?, state),
            false => policy_agent(recipe, &learned_index(recipe, spec, device)?, state),
        },
    },
    AlgorithmEntry {
        name: "varibad",
        summary: "VariBAD: a policy on a belief that a variational encoder learns, trained by PPO",
        defaults: || {
            merged(json!([
                VaribadSettings::default(),
                BeliefSchedule::default(),
                PpoSettings::FOR_VARIBAD,
                Acting { greedy: true }
            ]))
        },
        acting: &["greedy"],
        trainer: |recipe, environment, device| {
            let (policy, key) =
                (varibad(recipe, &environment.spec(), device)?, recipe.key("training"));
            Ok(Box::new(VaribadTrainer::new(
                environment,
                policy,
                recipe.part()?,
                recipe.part()?,
                key,
            )?))
        },
        agent: |recipe, spec, state, device| {
            let policy = varibad(recipe, spec, device)?.restored(state).map_err(Error::Misfit)?;
            Ok(Box::new(PolicyAgent { policy, greedy: recipe.part::<Acting>()?.greedy }))
        },
    },
    AlgorithmEntry {
        name: "ppo",
        summary: "A policy without memory, which cannot adapt to a task, trained by PPO",
        defaults: || {
            let ppo = PpoSettings {
                steps: 2_000_000,
                trials: 32,
                epochs: 2,
                learning_rate: 3e-3,
                discount: 0.95,
                advantage_lambda: 0.9,
                entropy_weight: 0.01,
                value_weight: 0.1,
                ..PpoSettings::FOR_RL2
            };
            merged(json!([ReactiveSettings::default(), ppo, Acting { greedy: false }]))
        },
        acting: &["greedy"],
        trainer: |recipe, environment, device| {
            ppo(recipe, reactive(recipe, &environment.spec(), device)?, environment)
        },
        agent: |recipe, spec, state, device| {
            policy_agent(recipe, &reactive(recipe, spec, device)?, state)
        },
    },
];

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

/// Whether it has discrete states and is not a bandit, which has one state and bounded rewards.
fn is_tabular(spec: &Spec) -> bool {
    matches!(spec.observation, Space::Discrete(states) if states > 1 || spec.rewards.is_none())
}

fn tabular_index(recipe: &Recipe, spec: &Spec, device: &Device) -> Result<TabularIndex, Error> {
    Ok(TabularIndex::new(spec, recipe.part()?, recipe.part()?, recipe.key("weights"), device)?)
}

fn varibad(recipe: &Recipe, spec: &Spec, device: &Device) -> Result<Varibad, Error> {
    Ok(Varibad::new(spec, recipe.part()?, recipe.key("weights"), device)?)
}

fn reactive(recipe: &Recipe, spec: &Spec, device: &Device) -> Result<Reactive, Error> {
    Ok(Reactive::plain(spec, recipe.part()?, recipe.key("weights"), device)?)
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
