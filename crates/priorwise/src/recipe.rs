//! A complete, storable description of one training run.

use priorwise_core::{
    Key, Spec, Trainer, names,
    splits::{Split, SplitSettings},
};
use priorwise_ops::DeviceName;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    Error,
    registry::{self, Settings, Tasks},
};

/// An environment, an algorithm, a seed and every setting of both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// The environment's id.
    pub env: String,
    /// The algorithm's name.
    pub algo: String,
    /// The root of all random streams.
    pub seed: u64,
    settings: Settings,
}

impl Recipe {
    /// The pair's default settings, with the changes of [`registry::tuned`].
    pub fn new(env: &str, algo: &str, seed: u64) -> Result<Self, Error> {
        let settings = defaults(env, algo)?;
        let mut recipe = Self { env: env.into(), algo: algo.into(), seed, settings };
        recipe.set_all(registry::tuned(env, algo))?;
        Ok(recipe)
    }

    /// Every setting and its value.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Changes one setting. Its range is checked when the run is built.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<&mut Self, Error> {
        let Some(current) = self.settings.get_mut(name) else {
            return Err(Error::Unknown(names::unknown("setting", name, self.settings.keys())));
        };
        let value: Value = value.into();
        // People write large counts as 3e7.
        let whole = |number: &f64| number.fract() == 0.0 && (0.0..1e18).contains(number);
        let (converted, expected) = match current {
            Value::Bool(_) => (value.as_bool().map(Value::from), "true or false"),
            Value::Number(number) if number.is_u64() => (
                (value.as_u64().or(value.as_f64().filter(whole).map(|count| count as u64)))
                    .map(Value::from),
                "a whole number of at least 0",
            ),
            Value::Number(_) => (value.as_f64().map(Value::from), "a finite number"),
            _ => (value.as_str().map(Value::from), "text"),
        };
        *current = converted.ok_or_else(|| Error::SettingType {
            name: name.into(),
            value: value.to_string(),
            expected,
        })?;
        Ok(self)
    }

    /// [`Recipe::set`] for each field of the JSON object `changes`.
    pub fn set_all(&mut self, changes: impl Into<Value>) -> Result<&mut Self, Error> {
        for (name, value) in Settings::deserialize(changes.into()).map_err(Error::Malformed)? {
            self.set(&name, value)?;
        }
        Ok(self)
    }

    /// An untrained learner on `device`, for the training split.
    pub fn trainer(&self, device: DeviceName) -> Result<Box<dyn Trainer>, Error> {
        let environment = self.tasks(Split::Training)?.environment;
        (registry::algorithm(&self.algo)?.trainer)(self, environment, &device.open()?)
    }

    /// The environment's tasks in `split`.
    pub fn tasks(&self, split: Split) -> Result<Tasks, Error> {
        (registry::environment(&self.env)?.build)(self, (self.part()?, split))
    }

    /// The environment's tasks, whatever the splits.
    pub fn whole_family(&self) -> Result<Tasks, Error> {
        let unlimited = (SplitSettings::default(), Split::Training);
        (registry::environment(&self.env)?.build)(self, unlimited)
    }

    /// The environment's spaces and lengths.
    pub fn spec(&self) -> Result<Spec, Error> {
        Ok(self.whole_family()?.environment.spec())
    }

    /// The settings that `T` has fields for.
    pub(crate) fn part<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.part_with(json!({}))
    }

    /// [`Self::part`], with the fields of `more` among the settings.
    pub(crate) fn part_with<T: DeserializeOwned>(&self, more: Value) -> Result<T, Error> {
        self.read(|settings| T::deserialize(registry::merged(json!([settings, more]))))
    }

    /// The setting called `name`.
    pub(crate) fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        self.read(|settings| T::deserialize(settings.get(name).unwrap_or(&Value::Null)))
    }

    /// Makes the changes from the defaults one by one, so that an error can name the one at fault.
    /// That also fills in the settings that were added after a stored recipe was written.
    fn read<T>(&self, read: impl Fn(&Settings) -> serde_json::Result<T>) -> Result<T, Error> {
        let mut settings = defaults(&self.env, &self.algo)?;
        let mut found = read(&settings).map_err(Error::Malformed)?;
        for (name, value) in &self.settings {
            if settings.insert(name.clone(), value.clone()).as_ref() != Some(value) {
                found = read(&settings).map_err(|cause| Error::SettingValue {
                    name: name.clone(),
                    value: value.to_string(),
                    cause,
                })?;
            }
        }
        Ok(found)
    }

    pub(crate) fn key(&self, purpose: &str) -> Key {
        Key::new(self.seed).child(purpose)
    }
}

fn defaults(env: &str, algo: &str) -> Result<Settings, Error> {
    let mut settings = (registry::environment(env)?.defaults)();
    settings.extend((registry::algorithm(algo)?.defaults)());
    settings.extend(registry::split_settings());
    Ok(settings)
}
