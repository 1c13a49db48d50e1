//! `priorwise rollout` on splits, shifted families and pages, and `priorwise check`.

use std::{collections::HashSet, fs};

use priorwise::{DeviceName, Key, Recipe, Split, Trained, plot::Replay};
use priorwise_classic::{Gridworld, GridworldSettings};
use priorwise_core::trace::record;
use priorwise_rl::bayes_adaptive::{PosteriorSampling, Redraw};
use serde_json::Value;
use tempfile::tempdir;

use crate::support::{fails, succeeds};

const GRID: &str = "train --env gridworld --algo posterior-sampling --out run";

fn mean(line: &Value, name: &str) -> f64 {
    line[name]["mean"].as_f64().unwrap()
}

#[test]
fn held_out_goals_are_never_met_in_training() {
    let mut recipe = Recipe::new("gridworld", "random", 0).unwrap();
    recipe.set("training_tasks", 16).unwrap().set("test_tasks", 5).unwrap();
    let prior = Gridworld::new(GridworldSettings::default()).unwrap().finite_prior().unwrap();
    let finder = PosteriorSampling::new(&prior, Redraw::WhenRefuted).unwrap();
    let [training, test] = [Split::Training, Split::Test].map(|split| {
        let tasks = recipe.tasks(split).unwrap();
        let traces = record(&*tasks.environment, &finder, &Key::new(0).indices(0..300)).unwrap();
        let goals = traces.iter().filter_map(|trace| {
            let paid = trace.rewards.iter().position(|&reward| reward > 0.0)?;
            Some(format!("{:?}", trace.reached.row(paid)))
        });
        goals.collect::<HashSet<_>>()
    });
    assert!(training.len() == 16 && test.len() == 5 && training.is_disjoint(&test));
}

#[test]
fn a_rollout_plays_the_split_that_it_names_or_refuses() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    let too_many = format!("{GRID} --set training_tasks=17 --set test_tasks=5");
    fails(folder, &too_many, 2, "`training_tasks` is 17, but must be at most 16");
    assert!(!folder.join("run").exists());

    let trained = succeeds(folder, &format!("{GRID} --set training_tasks=20 --set test_tasks=1"));
    assert_eq!(trained["split"], "test");
    assert_eq!(succeeds(folder, "rollout run --split test"), trained);
    // On one goal, return + regret is the same in every trial, if the oracle sees that goal.
    let intervals = ["return", "regret"].map(|name| trained[name]["ci95"].as_f64().unwrap());
    assert!((intervals[0] - intervals[1]).abs() < 1e-5 && intervals[0] > 0.1);
    let training = succeeds(folder, "rollout run --split training");
    assert!(training["split"] == "training" && training["return"] != trained["return"]);
    assert_eq!(succeeds(folder, "rollout run --set episodes=6")["split"], "test");
    assert_eq!(succeeds(folder, "rollout run --set side=3")["split"], Value::Null);

    fails(folder, "rollout run --split validation", 2, "no task is left for validation");
    fails(folder, "rollout run --split tset", 2, "did you mean `test`");
    fails(folder, "rollout run --split test --set margin=1", 2, "shifted family has no test split");
    fails(folder, "rollout run --set test_tasks=5", 2, "`test_tasks` cannot change");
    assert_eq!(succeeds(folder, &format!("{GRID} --force"))["split"], Value::Null);
    fails(folder, "rollout run --split test", 2, "held no test tasks out");
    let all = succeeds(folder, &format!("{GRID} --force --set training_tasks=21"));
    assert_eq!(all["split"], "training");
}

#[test]
fn a_longer_trial_shows_each_episode_and_a_classical_agent_takes_new_constants() {
    let folder = tempdir().unwrap();
    let once = succeeds(folder.path(), GRID);
    let longer = succeeds(folder.path(), "rollout run --set episodes=30");
    let episodes: Vec<f64> = serde_json::from_value(longer["return_by_episode"].clone()).unwrap();
    assert!(episodes.len() == 30 && episodes[29] > episodes[0] + 5.0);
    assert!((episodes.iter().sum::<f64>() - mean(&longer, "return")).abs() < 1e-3);
    let eager = succeeds(folder.path(), "rollout run --set redraw=when-refuted");
    assert!(mean(&eager, "return") > mean(&once, "return") + 5.0);
    fails(folder.path(), "rollout run --set redraw=never", 2, "`redraw` cannot be \"never\"");
}

#[test]
fn weights_that_fit_by_chance_are_refused_too() {
    let folder = tempdir().unwrap();
    let train = "train --env cart-pole --algo ppo --set forces=2 --set steps=1 --set horizon=2";
    succeeds(folder.path(), &format!("{train} --out run"));
    fails(folder.path(), "rollout run --set forces=0", 2, "continuous actions of 1 number");
    fails(folder.path(), "rollout run --set forces=3", 2, "3 discrete actions");

    succeeds(folder.path(), "train --env mdp --algo rl2 --set steps=1 --set episodes=1 --out mdp");
    fails(folder.path(), "rollout mdp --set states=5 --set actions=10", 2, "10 discrete actions");
}

#[test]
fn a_belief_model_that_is_too_large_or_diverges_names_its_own_settings() {
    let folder = tempdir().unwrap();
    let train = "train --env wind --algo varibad --out run --set trials=8 --set minibatches=1";
    let long = format!("{train} --set episodes=1 --set horizon=100000");
    fails(folder.path(), &format!("{long} --set prefixes=0 --set decoded=0"), 2, "`prefixes` is 0");
    let wide = "--set prefixes=9 --set decoded=9 --set embedding=2048 --set belief_trials=16";
    fails(folder.path(), &format!("{long} {wide}"), 2, "`belief_trials` is 16");
    assert!(!folder.path().join("run").exists());
    let hasty = format!("{train} --set steps=1e5 --set warm_up_rate=10 --set belief_rate=10");
    fails(folder.path(), &hasty, 1, "`belief_rate`");
}

#[test]
fn an_unsuitable_pair_says_why_and_leaves_nothing() {
    let folder = tempdir().unwrap();
    let reason = "`psrl` does not suit `wind`: this algorithm needs discrete observations and \
        discrete actions, but the environment has continuous observations of 2 numbers";
    fails(folder.path(), "train --env wind --algo psrl --out run", 2, reason);
    assert!(!folder.path().join("run").exists());
}

#[test]
fn a_page_replaces_only_its_own_kind() {
    let folder = tempdir().unwrap();
    let (folder, read) =
        (folder.path(), |name| fs::read_to_string(folder.path().join(name)).unwrap());
    let scores = succeeds(folder, "train --env gridworld --algo beb --out run");
    assert_eq!(succeeds(folder, "rollout run --plot"), scores);
    for part in ["Return by episode", "Trial 3", "From above", "episode 4", "Belief"] {
        assert!(read("run/rollout.html").contains(part), "{part}");
    }
    succeeds(folder, "rollout run --trials 2 --plot run/rollout.html");
    assert!(!read("run/rollout.html").contains("Trial 3"));

    fs::write(folder.join("mine.html"), "<!doctype html>").unwrap();
    fails(folder, "rollout run --plot mine.html", 1, "pass --force");
    assert_eq!(read("mine.html"), "<!doctype html>");
    fails(folder, "rollout run --plot run --force", 1, "not a regular file");
    fails(folder, "rollout run --plot nowhere/page.html", 1, "there is no folder");
    succeeds(folder, "rollout run --trials 2 --plot mine.html --force");
    assert_eq!(read("mine.html"), read("run/rollout.html"));
}

#[test]
fn a_replay_holds_the_exact_belief_after_each_step() {
    let folder = tempdir().unwrap();
    succeeds(folder.path(), "train --env bandit --algo thompson --set pulls=20 --out run");
    let mut trained = Trained::load(folder.path().join("run")).unwrap();
    let replay = |trained: &Trained| {
        let (agent, tasks) = (trained.agent(DeviceName::Cpu).unwrap(), trained.tasks().unwrap().1);
        Replay::record(&*tasks.environment, &*agent, Key::new(0), None).unwrap()
    };
    let Replay { trace, beliefs, finished, .. } = replay(&trained);
    assert!(finished && beliefs.len() == 21 && beliefs[0].means == [0.5; 5]);
    for (arm, mean) in beliefs[20].means.iter().enumerate() {
        let pulls = || (0..20).filter(|&step| trace.actions.get(step).index() == arm);
        let wins: f32 = pulls().map(|step| trace.rewards[step]).sum();
        assert_eq!(*mean, (wins + 1.0) / (pulls().count() as f32 + 2.0));
    }
    let long = replay(trained.set("pulls", 100_000).unwrap());
    assert!(!long.finished && long.trace.len() == 10_000);
}

#[test]
fn check_reports_what_it_played() {
    let folder = tempdir().unwrap();
    let line = succeeds(folder.path(), "check --env wind --set horizon=5 --trials 3");
    assert_eq!(line["passed"]["steps"], 3 * 2 * 5);
    fails(folder.path(), "check --env wind --set gusts=1", 2, "did you mean `gust`");
}
