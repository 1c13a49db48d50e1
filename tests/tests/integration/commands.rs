//! `priorwise train`, `rollout` and `list`.

use std::fs;

use priorwise::Trained;
use priorwise_run::Checkpoint;
use serde_json::Value;
use tempfile::tempdir;

use crate::support::{fails, priorwise, succeeds};

const TRAIN: &str = "train --env bandit --algo rl2 --set pulls=5 --set trials=8 --set steps=120";

#[test]
fn a_run_logs_each_iteration_and_rolls_out() {
    let folder = tempdir().unwrap();
    let scores = succeeds(folder.path(), &format!("{TRAIN} --out a/b"));
    let log = fs::read_to_string(folder.path().join("a/b/metrics.jsonl")).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(lines.iter().map(|line| &line["iteration"]).collect::<Vec<_>>(), [1, 2, 3]);
    assert!(lines.iter().all(|line| line["return"].is_f64() && line["entropy"].is_f64()));

    assert_eq!(succeeds(folder.path(), "rollout a/b"), scores);
    assert_eq!(succeeds(folder.path(), "train --resume a/b"), scores);
    let longer =
        succeeds(folder.path(), "rollout a/b --trials 300 --set pulls=50 --set greedy=true");
    assert_eq!(longer["return"]["n"], 300);
    assert!(longer["return"]["mean"].as_f64().unwrap() > 20.0);
}

#[test]
fn set_overrides_a_config_file_however_it_was_saved() {
    let folder = tempdir().unwrap();
    let text = "\u{feff}# small\r\nhidden = 8\r\npulls = 9\r\ndiscount = 1\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        fs::write(folder.path().join("small.toml"), bytes).unwrap();
        succeeds(folder.path(), &format!("{TRAIN} --config small.toml --out run --force"));
        let trained = Trained::load(folder.path().join("run")).unwrap();
        let settings = trained.recipe().settings();
        assert!(settings["hidden"] == 8 && settings["pulls"] == 5 && settings["discount"] == 1.0);
    }
}

#[test]
fn wrong_calls_name_their_cause_and_leave_nothing() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("typo.toml"), "hiden = 3").unwrap();
    fs::write(folder.path().join("broken.toml"), "hidden = 3\nhead 4").unwrap();
    for (options, cause) in [
        ("--set learning_rte=1", "did you mean `learning_rate`"),
        ("--set arms=0", "`arms` is 0, but must be from 1 to 10000"),
        ("--set arms=2.5", "`arms` is 2.5, but must be a whole number"),
        ("--set discount=nan", "must be a finite number"),
        ("--set minibatches=9", "`minibatches` is 9, but must be from 1 to 8"),
        ("--set pulls=100000 --set trials=1000", "within 8 GB"),
        ("--set arms", "KEY=VALUE"),
        ("--config typo.toml", "typo.toml: unknown setting `hiden`"),
        ("--config broken.toml", "line 2"),
        ("--device gpu", "unknown device `gpu`"),
        ("--threads 0", "--threads"),
    ] {
        fails(folder.path(), &format!("{TRAIN} --out run {options}"), 2, cause);
    }
    fails(folder.path(), "train --env bandits --algo rl2 --out run", 2, "did you mean `bandit`");
    fails(folder.path(), "train --env bandit --algo RL2 --out run", 2, "did you mean `rl2`");
    fails(folder.path(), "train --resume run --set arms=3", 2, "cannot be used with");
    fails(folder.path(), "train --resume run", 1, "run holds no run");
    fails(folder.path(), "rollout run", 1, "run holds no run");
    assert!(!folder.path().join("run").exists());
}

#[test]
fn a_finished_run_is_guarded() {
    let folder = tempdir().unwrap();
    let (run, notes) = (folder.path().join("run"), folder.path().join("run/notes.txt"));
    succeeds(folder.path(), &format!("{TRAIN} --out run"));
    fs::write(&notes, "mine").unwrap();
    fails(folder.path(), &format!("{TRAIN} --out run --seed 1"), 1, "--force");
    fails(folder.path(), "train --resume run --seed 1", 2, "seed is 0");
    fails(folder.path(), "rollout run --set hidden=3", 2, "Choose from: arms, pulls, greedy");
    fails(folder.path(), "rollout run --set arms=3", 2, "does not fit these settings");

    succeeds(folder.path(), &format!("{TRAIN} --out run --seed 1 --force"));
    assert_eq!(Checkpoint::<Value>::load(&run).unwrap().0.settings["seed"], 1);
    assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
    assert_eq!(fs::read_to_string(run.join("metrics.jsonl")).unwrap().lines().count(), 3);

    fs::write(run.join("checkpoint.safetensors"), "not weights").unwrap();
    fails(folder.path(), "rollout run", 1, "is damaged");
}

#[test]
fn list_shows_what_can_be_chosen() {
    let text = String::from_utf8(priorwise(&["list"]).stdout).unwrap();
    for word in [
        "bandit",
        "arms=5",
        "rl2",
        "learned-index",
        "learning_rate=",
        "hgp",
        "cpu, ndarray",
        "test_tasks=0",
        "suits: bandit, mdp, gridworld\n",
        "on maze: steps=3000000",
    ] {
        assert!(text.contains(word), "{word} in {text}");
    }
}
