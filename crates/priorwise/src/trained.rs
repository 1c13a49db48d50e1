//! An agent that a run has trained.

use std::path::Path;

use priorwise_core::{
    Agent, Arrays, Key, Scores, Summary, evaluate,
    evaluation::evaluate_episodes,
    names,
    splits::{Split, SplitSettings},
};
use priorwise_ops::DeviceName;
use priorwise_run::Checkpoint;
use serde_json::Value;

use crate::{
    Error, Recipe,
    registry::{self, Tasks},
};

/// The latest checkpoint of a run, which loads on any device.
#[derive(Clone, Debug)]
pub struct Trained {
    original: Recipe,
    recipe: Recipe,
    chosen: Option<Split>,
    iteration: usize,
    state: Arrays,
}

impl Trained {
    /// Reads the run in `folder`.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let (checkpoint, state) = Checkpoint::<Recipe>::load(folder.as_ref())?;
        let (recipe, iteration) = (checkpoint.settings, checkpoint.iteration);
        Ok(Self { original: recipe.clone(), recipe, chosen: None, iteration, state })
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
        if registry::split_settings().contains_key(name) {
            let reason = format!("`{name}` cannot change, as it decided what training has met");
            return Err(Error::Split(reason));
        }
        let mut open: Vec<String> = (registry::environment(&self.recipe.env)?.defaults)()
            .into_iter()
            .map(|s| s.0)
            .collect();
        open.extend(registry::algorithm(&self.recipe.algo)?.open_settings());
        if !open.iter().any(|open| open == name) {
            return Err(Error::Unknown(names::unknown("setting of a trained agent", name, open)));
        }
        self.recipe.set(name, value)?;
        Ok(self)
    }

    /// Chooses the split to be scored on.
    pub fn choose(&mut self, split: Split) -> &mut Self {
        self.chosen = Some(split);
        self
    }

    /// The tasks to be scored on, and their split unless they are the whole family's.
    ///
    /// Without a [choice](Self::choose), that is the test split if it is held out, or else the
    /// validation split. A family that [`Trained::set`] has shifted has other tasks than were
    /// split, so it is taken whole. A chosen split that may hold training tasks is refused.
    pub fn tasks(&self) -> Result<(Option<Split>, Tasks), Error> {
        let (sizes, whole) = (self.recipe.part::<SplitSettings>()?, self.recipe.whole_family()?);
        let is_shifted = || Ok::<_, Error>(!whole.agrees_with(&self.original.whole_family()?));
        let of = |split| Ok((Some(split), self.recipe.tasks(split)?));
        match self.chosen {
            Some(split) if split != Split::Training && !sizes.holds_out(split) => {
                Err(Error::Split(format!(
                    "this run held no {split} tasks out; train with `{}` or `training_tasks` above 0",
                    split.setting()
                )))
            }
            Some(split) if is_shifted()? => Err(Error::Split(format!(
                "these settings shift the family's tasks, and the shifted family has no {split} split"
            ))),
            Some(split) => of(split),
            None if sizes.is_unlimited() || is_shifted()? => Ok((None, whole)),
            None => {
                // An unlimited split fails if the others have left it nothing.
                let held_out = Split::ALL.into_iter().filter(|&split| sizes.holds_out(split));
                held_out.map(of).find(Result::is_ok).unwrap_or_else(|| of(Split::Training))
            }
        }
    }

    /// The agent, on `device`.
    pub fn agent(&self, device: DeviceName) -> Result<Box<dyn Agent>, Error> {
        let entry = registry::algorithm(&self.recipe.algo)?;
        let (trained, asked) = (self.original.spec()?, self.recipe.spec()?);
        // Other spaces may fit the weights by chance, and would scramble the inputs.
        let same_spaces =
            (&trained.observation, &trained.action) == (&asked.observation, &asked.action);
        // An index is shared by all actions and states.
        let any_size = !entry.learns() || entry.name == "learned-index";
        match (entry.agent)(&self.recipe, &asked, &self.state, &device.open()?) {
            Ok(agent) if same_spaces || any_size => Ok(agent),
            Ok(_) | Err(Error::Misfit(_)) if trained != asked => {
                Err(Error::Resized { trained: trained.into(), asked: asked.into() })
            }
            other => other,
        }
    }

    /// Plays `trials` trials on the [tasks](Self::tasks) that `key` draws.
    pub fn score(&self, trials: usize, key: Key, device: DeviceName) -> Result<Scores, Error> {
        let (agent, (_, tasks)) = (self.agent(device)?, self.tasks()?);
        Ok(evaluate(&*tasks.environment, tasks.oracle.as_deref(), &*agent, trials, key)?)
    }

    /// [`Trained::score`], and the return of each episode.
    pub fn score_episodes(
        &self,
        trials: usize,
        key: Key,
        device: DeviceName,
    ) -> Result<(Scores, Vec<Summary>), Error> {
        let (agent, (_, tasks)) = (self.agent(device)?, self.tasks()?);
        Ok(evaluate_episodes(&*tasks.environment, tasks.oracle.as_deref(), &*agent, trials, key)?)
    }
}
