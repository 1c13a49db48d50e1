//! Settings as users write them: `KEY=VALUE`, and TOML files.

use std::{fs::File, io::Read, path::Path};

use anyhow::Context;
use serde_json::Value;

use super::usage;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Parses `KEY=VALUE`. A value that is neither a number nor a truth value is text.
pub(super) fn assignment(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    let value = value.trim();
    let number = value.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite());
    let parsed = value.to_lowercase().parse().map(Value::Bool).ok().or(number.map(Value::from));
    Ok((name.trim().to_owned(), parsed.unwrap_or_else(|| value.into())))
}

/// Reads the `key = value` lines of a TOML file.
pub(super) fn read(path: &Path) -> anyhow::Result<Vec<(String, Value)>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(usage(format!(
            "{} is larger than the limit of 1 MiB for settings",
            path.display()
        )));
    }
    let table = toml::from_str::<crate::registry::Settings>(&encoding_rs::UTF_8.decode(&bytes).0);
    Ok(table.map_err(|error| usage(format!("{}: {error}", path.display())))?.into_iter().collect())
}
