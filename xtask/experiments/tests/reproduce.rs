//! `reproduce` and `bench` at their smallest sizes.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::tempdir;

fn run(folder: &Path, line: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_priorwise-experiments"));
    command.args(line.split_whitespace()).current_dir(folder).output().unwrap()
}

/// The rows of a smoke run, and how many cells it computed.
fn smoke(folder: &Path, options: &str) -> (Vec<Value>, usize) {
    let output = run(folder, &format!("reproduce --tier smoke {options}"));
    let progress = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{progress}");
    let rows = serde_json::from_slice(&fs::read(folder.join("results/results.json")).unwrap());
    (rows.unwrap(), progress.matches(": return ").count())
}

fn result_of(folder: &Path, cell: &str) -> PathBuf {
    folder.join(format!("results/rl2-bandits/{cell}/smoke-seed-0-cpu/result.safetensors"))
}

#[test]
fn resuming_computes_only_what_is_missing() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    let (whole, computed) = smoke(folder, "");
    assert_eq!((whole.len(), computed), (20, 20));
    assert!(whole.iter().all(|row| row["metric"] == "return" && row["ci95"].as_f64() > Some(0.0)));
    assert!(fs::read_to_string(folder.join("results/report.html")).unwrap().contains("<svg"));

    let scores = |rows: &[Value]| rows.iter().map(|row| row["mean"].clone()).collect::<Vec<_>>();
    fs::remove_file(result_of(folder, "n=10,k=5/rl2")).unwrap();
    let (resumed, computed) = smoke(folder, "--resume");
    assert_eq!((scores(&resumed), computed), (scores(&whole), 1));

    let (part, computed) = smoke(folder, "--only random");
    assert_eq!((part.len(), computed), (2, 2));
    assert_eq!(smoke(folder, "--resume --seed 1 --only n=10,k=5/greedy").1, 1);
    assert_eq!(smoke(folder, "--resume").1, 0);

    fs::write(result_of(folder, "n=10,k=5/greedy"), "damaged").unwrap();
    assert_eq!(run(folder, "reproduce --tier smoke --resume").status.code(), Some(1));
}

#[test]
fn the_users_own_results_are_kept() {
    let folder = tempdir().unwrap();
    let theirs = folder.path().join("results.json");
    fs::write(&theirs, "mine").unwrap();
    let line = "reproduce --tier smoke --only random --out .";
    assert_eq!(run(folder.path(), line).status.code(), Some(1));
    assert_eq!(fs::read_to_string(&theirs).unwrap(), "mine");
    assert!(run(folder.path(), &format!("{line} --force")).status.success());
}

#[test]
fn bench_prints_its_sizes_and_wrong_names_are_wrong_calls() {
    let folder = tempdir().unwrap();
    let output = run(folder.path(), "bench rl2 pulls=4 trials=8 hidden=8");
    let line: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(line["hidden"] == 8 && line["arms"] == 5 && line["ms"].is_f64(), "{line}");
    for line in ["bench rl3", "bench rl2 hiden=3", "reproduce bandits", "reproduce --only n=7"] {
        assert_eq!(run(folder.path(), line).status.code(), Some(2), "{line}");
    }
}
