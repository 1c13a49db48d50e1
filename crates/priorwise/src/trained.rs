//! An agent that a run has trained.

use std::path::Path;

use priorwise_core::{Agent, Arrays, Key, Scores, evaluate, names};
use priorwise_ops::DeviceName;
use priorwise_run::Checkpoint;
use serde_json::Value;

use crate::{Error, Recipe, registry};

/// The latest checkpoint of a run, which loads on any device.
#[derive(Clone, Debug)]
pub struct Trained {
    recipe: Recipe,
    iteration: usize,
    state: Arrays,
}

impl Trained {
    /// Reads the run in `folder`.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let (checkpoint, state) = Checkpoint::load(folder.as_ref())?;
        Ok(Self { recipe: checkpoint.settings, iteration: checkpoint.iteration, state })
    }

    /// What was trained, with the changes of [`Trained::set`].
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// How many iterations it was trained for.
    pub fn iteration(&self) -> usize {
        self.iteration
    }

    /// Changes a setting of the environment, or of how the agent acts.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<&mut Self, Error> {
        let environment = (registry::environment(&self.recipe.env)?.defaults)();
        let acting = registry::algorithm(&self.recipe.algo)?.acting.iter().copied();
        let open: Vec<&str> = environment.keys().map(String::as_str).chain(acting).collect();
        if !open.contains(&name) {
            return Err(Error::Unknown(names::unknown("setting of a trained agent", name, open)));
        }
        self.recipe.set(name, value)?;
        Ok(self)
    }

    /// The agent, on `device`.
    pub fn agent(&self, device: DeviceName) -> Result<Box<dyn Agent>, Error> {
        let spec =
            (registry::environment(&self.recipe.env)?.build)(&self.recipe)?.environment.spec();
        (registry::algorithm(&self.recipe.algo)?.agent)(
            &self.recipe,
            &spec,
            &self.state,
            &device.open()?,
        )
    }

    /// Plays `trials` trials on the tasks that `key` draws.
    pub fn score(&self, trials: usize, key: Key, device: DeviceName) -> Result<Scores, Error> {
        let agent = self.agent(device)?;
        let family = (registry::environment(&self.recipe.env)?.build)(&self.recipe)?;
        let (environment, oracle) = (family.environment.as_ref(), family.oracle.as_deref());
        Ok(evaluate(environment, oracle, agent.as_ref(), trials, key)?)
    }
}
