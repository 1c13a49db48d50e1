//! `reproduce` and `bench` at their smallest sizes.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
    time::SystemTime,
};

use serde_json::Value;
use tempfile::tempdir;

fn run(folder: &Path, line: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_priorwise-experiments"));
    command.env_remove("PRIORWISE_DATA").env_remove("PRIORWISE_ROOT");
    command.args(line.split_whitespace()).current_dir(folder).output().unwrap()
}

/// The rows of a smoke run, and how many cells it computed.
fn smoke(folder: &Path, options: &str) -> (Vec<Value>, usize) {
    let output = run(folder, &format!("reproduce --tier smoke {options}"));
    let progress = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{progress}");
    let rows = serde_json::from_slice(&fs::read(folder.join("results/results.json")).unwrap());
    (rows.unwrap(), progress.matches(" s)\n").count())
}

/// The message of a run that ended with status 1.
fn failure(output: Output) -> String {
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{message}");
    message
}

fn changed(file: &Path) -> SystemTime {
    fs::metadata(file).unwrap().modified().unwrap()
}

fn result_of(folder: &Path, cell: &str) -> PathBuf {
    folder.join(format!("results/rl2-bandits/{cell}/smoke-seed-0-cpu/result.safetensors"))
}

#[test]
fn resuming_computes_only_what_is_missing() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    let (whole, computed) = smoke(folder, "rl2-bandits");
    assert_eq!((whole.len(), computed), (20, 20));
    assert!(whole.iter().all(|row| row["metric"] == "return" && row["ci95"].as_f64() > Some(0.0)));
    assert!(fs::read_to_string(folder.join("results/report.html")).unwrap().contains("<svg"));

    let scores = |rows: &[Value]| rows.iter().map(|row| row["mean"].clone()).collect::<Vec<_>>();
    fs::remove_file(result_of(folder, "n=10,k=5/rl2")).unwrap();
    let (resumed, computed) = smoke(folder, "rl2-bandits --resume");
    assert_eq!((scores(&resumed), computed), (scores(&whole), 1));

    let (part, computed) = smoke(folder, "--only random");
    assert_eq!((part.len(), computed), (2, 2));
    assert_eq!(smoke(folder, "--resume --seed 1 --only n=10,k=5/greedy").1, 1);
    assert_eq!(smoke(folder, "rl2-bandits --resume").1, 0);

    fs::write(result_of(folder, "n=10,k=5/greedy"), "damaged").unwrap();
    assert_eq!(run(folder, "reproduce --tier smoke --resume").status.code(), Some(1));
}

#[test]
fn a_cell_runs_whole_for_any_of_its_settings_and_keeps_its_plots() {
    let folder = tempdir().unwrap();
    let plots = || {
        let page = fs::read_to_string(folder.path().join("results/report.html")).unwrap();
        page.matches("<svg").count()
    };
    let options = "ambiguous-regression --only shots=2/platipus";
    let (rows, computed) = smoke(folder.path(), options);
    assert_eq!((rows.len(), computed, plots()), (9, 1, 2));
    assert!(rows.iter().all(|row| row["method"] == "platipus") && rows[0]["setting"] == "default");
    assert_eq!(smoke(folder.path(), &format!("{options} --resume")), (rows.clone(), 0));
    assert_eq!(plots(), 2);

    // Without its result, the cell goes on from its training's checkpoint.
    let cell = folder.path().join("results/ambiguous-regression/default/platipus/smoke-seed-0-cpu");
    let trained = changed(&cell.join("candidate-0/checkpoint.safetensors"));
    fs::remove_file(cell.join("result.safetensors")).unwrap();
    assert_eq!(smoke(folder.path(), &format!("{options} --resume")), (rows, 1));
    assert_eq!(changed(&cell.join("candidate-0/checkpoint.safetensors")), trained);
}

#[test]
fn a_gain_is_the_baselines_score_less_ours_and_needs_the_baseline() {
    let folder = tempdir().unwrap();
    let mean = |rows: &[Value], method: &str, metric: &str| {
        rows.iter().find(|row| row["method"] == method && row["metric"] == metric)?["mean"].as_f64()
    };
    let (alone, _) = smoke(folder.path(), "ambiguous-circles --only versa");
    assert_eq!(mean(&alone, "versa", "nll_gain"), None);
    let (rows, _) = smoke(folder.path(), "ambiguous-circles --only maml --resume");
    let [theirs, ours] = ["maml", "versa"].map(|method| mean(&rows, method, "nll").unwrap());
    assert!((mean(&rows, "versa", "nll_gain").unwrap() - (theirs - ours)).abs() < 1e-12);
    assert_eq!(mean(&rows, "maml", "nll_gain"), None);
}

#[test]
fn a_shared_training_is_reused_only_when_resuming() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    let shared = folder.join("results/omniglot/shared/backbone/smoke-seed-0-cpu");
    let backbone = shared.join("checkpoint.safetensors");
    smoke(folder, "omniglot --only protonet");
    let trained = changed(&backbone);
    assert_eq!(smoke(folder, "omniglot --only versa --resume").1, 1);
    smoke(folder, "omniglot --only maml");
    assert_eq!(changed(&backbone), trained);

    fs::write(&backbone, "damaged").unwrap();
    let resumed = run(folder, "reproduce omniglot --tier smoke --only bayes-lda --resume");
    assert!(failure(resumed).contains("checkpoint.safetensors"));
    assert_eq!(smoke(folder, "omniglot --only bayes-lda").1, 1);
}

#[test]
fn missing_data_fails_a_named_experiment_and_is_a_note_otherwise() {
    let folder = tempdir().unwrap();
    let message = failure(run(folder.path(), "reproduce omniglot --data nowhere"));
    assert!(message.contains("nowhere"), "{message}");
    let all = run(folder.path(), "reproduce --all --data nowhere --only n=10,k=5/random");
    let note = message.replacen("error:", "note: skipped omniglot:", 1);
    assert!(all.status.success() && String::from_utf8(all.stderr).unwrap().contains(&note));
}

#[test]
fn a_celeba_folder_takes_the_place_of_generated_faces() {
    let folder = tempdir().unwrap();
    let celeba = folder.path().join("data/celeba");
    fs::create_dir_all(&celeba).unwrap();
    let options = "ambiguous-attributes --only maml --data data";
    let message = failure(run(folder.path(), &format!("reproduce --tier smoke {options}")));
    assert!(message.contains("attributes.csv"), "{message}");

    // A grey PNG of one pixel.
    let png = b"\x89PNG\x0d\x0a\x1a\x0a\0\0\0\x0dIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0\x3a\x7e\x9bU\
        \0\0\0\x0aIDATx\x9cch\0\0\0\x82\0\x81w\xcdr\xb6\0\0\0\0IEND\xaeB\x60\x82";
    let mut table = "image,a,b,c,d\n".to_owned();
    for at in 0..1600 {
        fs::write(celeba.join(format!("{at}.png")), png).unwrap();
        table += &format!("{at}.png,{},{},{},{}\n", at % 2, at / 2 % 2, at / 4 % 2, at / 8 % 2);
    }
    fs::write(celeba.join("attributes.csv"), table).unwrap();
    let (rows, _) = smoke(folder.path(), options);
    assert!(!rows.is_empty() && rows.iter().all(|row| row["setting"] == "celeba"));
    let page = fs::read_to_string(folder.path().join("results/report.html")).unwrap();
    assert!(page.contains("data:image/png;base64,"));
}

#[test]
fn docs_updates_the_pages_that_it_can_and_names_the_others() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    smoke(folder, "active-learning --only maml");
    fs::create_dir_all(folder.join("docs/results")).unwrap();
    let results = folder.join("docs/results/active-learning.json");
    fs::copy(folder.join("results/results.json"), results).unwrap();
    let page = folder.join("docs/active-learning.md");
    let empty = "<!-- Generated by `cargo xtask docs`. -->\n<!-- End of the generated part. -->\n";
    fs::write(&page, empty).unwrap();

    assert!(failure(run(folder, "docs --check")).contains("active-learning.md is out of date"));
    assert_eq!(fs::read_to_string(&page).unwrap(), empty);
    let message = failure(run(folder, "docs"));
    assert!(message.contains("rl2-bandits.json") && message.contains("omniglot.json"), "{message}");
    assert!(fs::read_to_string(&page).unwrap().contains("| maml"));
    assert!(!failure(run(folder, "docs --check")).contains("active-learning"));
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
    for line in ["maml hidden=4", "bmaml hidden=4 steps=2", "protonet ways=2 filters=2 side=16"] {
        let line: Value =
            serde_json::from_slice(&run(folder.path(), &format!("bench {line}")).stdout).unwrap();
        assert!(line["ms"].is_f64() && line["first"].is_f64(), "{line}");
    }
    for line in [
        "bench maml tasks=0",
        "bench rl3",
        "bench rl2 hiden=3",
        "reproduce bandits",
        "reproduce --only n=7",
    ] {
        assert_eq!(run(folder.path(), line).status.code(), Some(2), "{line}");
    }
}
