//! The environments and algorithms that a [`Recipe`] can name.

mod algorithms;
mod classical;
mod environments;
mod family;
mod tuned;

pub use algorithms::{ALGORITHMS, AlgorithmEntry};
pub use environments::{ENVIRONMENTS, EnvironmentEntry};
pub(crate) use family::Choice;
pub use family::Tasks;
use priorwise_core::{names, splits::SplitSettings};
use priorwise_ops::DeviceName;
use serde_json::{Map, Value, json};
pub use tuned::tuned;

use crate::{Error, Recipe};

/// Settings by name. An environment and an algorithm never use the same name.
pub type Settings = Map<String, Value>;

/// The environment with this id.
pub fn environment(id: &str) -> Result<&'static EnvironmentEntry, Error> {
    find("environment", id, ENVIRONMENTS, |entry| entry.id)
}

/// The algorithm with this name.
pub fn algorithm(name: &str) -> Result<&'static AlgorithmEntry, Error> {
    find("algorithm", name, ALGORITHMS, |entry| entry.name)
}

/// Succeeds if the algorithm runs on the environment at the pair's defaults, or says why not.
pub fn suits(env: &str, algo: &str) -> Result<(), Error> {
    Recipe::new(env, algo, 0)?.trainer(DeviceName::Cpu).map(drop)
}

/// The settings that every environment has.
pub fn split_settings() -> Settings {
    merged(json!([SplitSettings::default()]))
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
pub(crate) fn merged(parts: Value) -> Settings {
    parts
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_object)
        .flat_map(Map::clone)
        .collect()
}
