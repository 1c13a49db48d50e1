//! `priorwise list`.

use std::io::{self, Write};

use priorwise_ops::DeviceName;

use crate::registry::{ALGORITHMS, ENVIRONMENTS, Settings};

pub fn run() -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "Environments (train --env), with their settings (--set):")?;
    for entry in ENVIRONMENTS {
        describe(&mut out, entry.id, entry.summary, &(entry.defaults)())?;
    }
    writeln!(out, "\nAlgorithms (train --algo):")?;
    for entry in ALGORITHMS {
        describe(&mut out, entry.name, entry.summary, &(entry.defaults)())?;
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
    writeln!(out, "  {name:15}{summary}")?;
    let settings: Vec<String> =
        settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
    settings.chunks(4).try_for_each(|line| writeln!(out, "  {:15}{}", "", line.join("  ")))
}
