use std::{
    path::Path,
    process::{Command, Output},
    sync::Arc,
};

use priorwise_classic::{Bandit, BanditSettings};
use serde_json::Value;

pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_priorwise-under-test"));
    command.args(arguments);
    command
}

pub fn priorwise(arguments: &[&str]) -> Output {
    command(arguments).output().unwrap()
}

/// The command that `line` spells, to be run in `folder`.
pub fn command_in(folder: &Path, line: &str) -> Command {
    let mut command = command(&line.split_whitespace().collect::<Vec<_>>());
    command.current_dir(folder);
    command
}

/// Runs `line` in `folder` and returns the JSON that it prints.
#[track_caller]
pub fn succeeds(folder: &Path, line: &str) -> Value {
    let output = command_in(folder, line).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Runs `line` in `folder`, and expects this exit status, this `cause` and no result.
#[track_caller]
pub fn fails(folder: &Path, line: &str, status: i32, cause: &str) {
    let output = command_in(folder, line).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(status) && message.contains(cause),
        "{line}: {}, {message}",
        output.status
    );
    assert!(output.stdout.is_empty());
}

pub fn bandit(pulls: usize, arms: usize) -> Arc<Bandit> {
    Arc::new(Bandit::new(BanditSettings { arms, pulls }).unwrap())
}
