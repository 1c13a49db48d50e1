//! Checks on the settings that a user chose.

use std::{fmt::Display, ops::RangeInclusive};

/// A setting that cannot be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("setting `{name}` is {value}, but must be {expected}")]
pub struct SettingError {
    /// The setting's name.
    pub name: &'static str,
    /// The value given.
    pub value: String,
    /// What would do.
    pub expected: String,
}

impl SettingError {
    /// Refuses `value` for the setting `name`.
    pub fn new(name: &'static str, value: impl Display, expected: impl Display) -> Self {
        Self { name, value: value.to_string(), expected: expected.to_string() }
    }
}

/// Refuses a value outside `range`, NaN included.
pub fn within<T: PartialOrd + Display>(
    name: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), SettingError> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(SettingError::new(name, value, format!("from {} to {}", range.start(), range.end())))
}
