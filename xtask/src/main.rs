//! `cargo xtask`: checks the layer rules, and builds and launches the experiments.

mod layers;

use std::{
    env,
    path::PathBuf,
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context, ensure};
use serde_json::Value;

const USAGE: &str = "Usage: cargo xtask COMMAND

  reproduce  Train from scratch and print our figures beside the published ones
  bench      Time a training step
  docs       Write the tables in docs/ from docs/results, or verify them with --check
  layers     Check the layer rules of docs/architecture.md

`cargo xtask COMMAND --help` gives the options of the first three.";

fn main() -> anyhow::Result<ExitCode> {
    let arguments: Vec<String> =
        env::args_os().skip(1).map(|argument| argument.to_string_lossy().into()).collect();
    match arguments.first().map(String::as_str) {
        Some("layers") => layers::check(&metadata()?).map(|()| ExitCode::SUCCESS),
        Some("reproduce" | "bench" | "docs") => launch(&arguments),
        Some("help" | "--help" | "-h") => {
            println!("{USAGE}");
            Ok(ExitCode::SUCCESS)
        }
        _ => {
            eprintln!("{USAGE}");
            Ok(ExitCode::from(2))
        }
    }
}

fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` describes this package in the environment. Build scripts that watch those
    // variables would see a change, and burn would compile again.
    let describes_us =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| describes_us(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    cargo
}

fn metadata() -> anyhow::Result<Value> {
    let output = cargo()
        .args(["metadata", "--format-version=1", "--no-deps"])
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "cargo metadata failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Builds the whole workspace, so that the artefacts are those of `cargo test --workspace`.
fn launch(arguments: &[String]) -> anyhow::Result<ExitCode> {
    let metadata = metadata()?;
    let folder = |name: &str| {
        metadata[name].as_str().map(PathBuf::from).context("cargo metadata names no folders")
    };
    let mut target = folder("target_directory")?;
    let mut build = cargo();
    build.args(["build", "--workspace", "--bin", "priorwise-experiments"]);
    if arguments.iter().any(|argument| argument == "wgpu" || argument == "--device=wgpu") {
        // A folder of its own keeps the two feature sets from replacing each other's binaries.
        target.push("wgpu");
        build.arg("--all-features").arg("--target-dir").arg(&target);
    }
    ensure!(build.status()?.success(), "the experiments did not build");

    let mut experiments = Command::new(target.join("debug").join("priorwise-experiments"));
    experiments.args(env::args_os().skip(1)).env("PRIORWISE_ROOT", folder("workspace_root")?);
    // Taking this process's place lets a signal meant for it reach the experiments.
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(&mut experiments).into());
    #[cfg(not(unix))]
    Ok(ExitCode::from(experiments.status()?.code().unwrap_or(1) as u8))
}
