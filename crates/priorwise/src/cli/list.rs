//! `priorwise list`.

use std::io::{self, Write};

use priorwise_ops::DeviceName;

use crate::registry::{self, ALGORITHMS, AlgorithmEntry, ENVIRONMENTS, Settings};

/// The width of the column of names, and of what stands beside it.
const NAMES: usize = 21;
const TEXT: usize = 96;

pub fn run() -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "Environments (train --env), with their settings (--set):")?;
    for entry in ENVIRONMENTS {
        describe(&mut out, entry.id, entry.summary, &(entry.defaults)())?;
    }
    let splits = "Finite sets of training, validation and test tasks; 0 is unlimited";
    describe(&mut out, "(every one)", splits, &registry::split_settings())?;
    for (learns, kind) in [(true, "learn across trials"), (false, "need no training")] {
        writeln!(out, "\nAlgorithms that {kind} (train --algo):")?;
        for entry in ALGORITHMS.iter().filter(|entry| entry.learns() == learns) {
            describe(&mut out, entry.name, entry.summary, &(entry.defaults)())?;
            pairs(&mut out, entry)?;
        }
    }
    writeln!(out, "\nTable methods (fit --method):")?;
    describe(
        &mut out,
        "hgp",
        "A hierarchical Gaussian process with a prior learned by empirical Bayes",
        &Settings::new(),
    )?;
    let devices: Vec<String> = DeviceName::built().iter().map(ToString::to_string).collect();
    Ok(writeln!(out, "\nDevices in this build (--device): {}", devices.join(", "))?)
}

fn describe(
    out: &mut impl Write,
    name: &str,
    summary: &str,
    settings: &Settings,
) -> io::Result<()> {
    writeln!(out, "  {name:NAMES$}{summary}")?;
    wrap(out, "", settings)
}

/// The environments that `entry` suits, and the defaults that differ on each.
fn pairs(out: &mut impl Write, entry: &AlgorithmEntry) -> io::Result<()> {
    let ids = ENVIRONMENTS.iter().map(|environment| environment.id);
    let suited: Vec<&str> = ids.filter(|id| registry::suits(id, entry.name).is_ok()).collect();
    writeln!(out, "  {:NAMES$}suits: {}", "", suited.join(", "))?;
    suited
        .iter()
        .try_for_each(|id| wrap(out, &format!("on {id}: "), &registry::tuned(id, entry.name)))
}

/// Writes `settings`, if there are any, on lines that hang from `label`.
fn wrap(out: &mut impl Write, label: &str, settings: &Settings) -> io::Result<()> {
    let mut lines: Vec<String> = Vec::new();
    for (name, value) in settings {
        // As `--set` takes it: text without quotes, and 3e6 without a point.
        let value = match (value.as_str(), value.as_f64()) {
            (Some(text), _) => text.to_owned(),
            (_, Some(number)) => number.to_string(),
            _ => value.to_string(),
        };
        let word = format!("{name}={value}");
        match lines.last_mut().filter(|line| line.len() + word.len() + 2 <= TEXT) {
            Some(line) => *line += &format!("  {word}"),
            None => {
                let lead = if lines.is_empty() { label } else { "" };
                lines.push(format!("{lead:0$}{word}", label.len()));
            }
        }
    }
    lines.iter().try_for_each(|line| writeln!(out, "  {:NAMES$}{line}", ""))
}
