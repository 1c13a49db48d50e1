//! Every registered environment, and every pair of one with an algorithm.

use priorwise::{
    DeviceName, Key, Recipe, Split, Trained, plot,
    registry::{self, ALGORITHMS, ENVIRONMENTS},
};
use priorwise_core::conformance::Check;
use priorwise_run::{Run, report::Report};
use tempfile::tempdir;

#[test]
fn every_environment_conforms_whole_and_split() {
    for entry in ENVIRONMENTS {
        let mut recipe = Recipe::new(entry.id, "random", 0).unwrap();
        recipe.set("test_tasks", 3).unwrap();
        let splits = [Split::Training, Split::Test].map(|split| recipe.tasks(split));
        for tasks in splits.into_iter().chain([recipe.whole_family()]) {
            let passed = Check { trials: 6, ..Check::default() }.run(&*tasks.unwrap().environment);
            assert!(passed.unwrap_or_else(|fault| panic!("{fault}")).finished, "{}", entry.id);
        }
    }
}

#[test]
fn no_name_is_claimed_twice() {
    for environment in ENVIRONMENTS {
        for algorithm in ALGORITHMS {
            let recipe = Recipe::new(environment.id, algorithm.name, 0).unwrap();
            let parts =
                [(environment.defaults)(), (algorithm.defaults)(), registry::split_settings()];
            assert_eq!(recipe.settings().len(), parts.iter().map(|part| part.len()).sum::<usize>());
            assert_eq!(registry::algorithm(algorithm.name).unwrap().summary, algorithm.summary);
        }
    }
}

/// One iteration on four trials of two episodes.
fn tiny(env: &str, algo: &str) -> Recipe {
    let mut recipe = Recipe::new(env, algo, 0).unwrap();
    for (name, value) in [
        ("pulls", 2),
        ("episodes", 2),
        ("horizon", 3),
        ("steps", 1),
        ("trials", 4),
        ("minibatches", 2),
    ] {
        if recipe.settings().contains_key(name) {
            recipe.set(name, value).unwrap();
        }
    }
    recipe
}

/// Trains, and plays a trial three times as long. Returns whether the pair suits.
fn runs(env: &str, algo: &str) -> Result<bool, Box<dyn std::error::Error>> {
    let (recipe, folder) = (tiny(env, algo), tempdir()?);
    let mut trainer = match recipe.trainer(DeviceName::Cpu) {
        Err(error) if error.is_unsuitable() => {
            let reason = error.to_string();
            assert!(error.is_wrong_call() && reason.contains(" needs ") && !reason.contains('{'));
            return Ok(false);
        }
        trainer => trainer?,
    };
    assert_eq!(trainer.iterations() > 0, registry::algorithm(algo)?.learns());
    Run::create(folder.path(), recipe, &*trainer, false)?.train(&mut *trainer, "")?;
    let mut trained = Trained::load(folder.path())?;
    trained.set(if env == "bandit" { "pulls" } else { "episodes" }, 6)?;
    let (scores, episodes) = trained.score_episodes(3, Key::new(1), DeviceName::Cpu)?;
    let sum: f64 = episodes.iter().map(|episode| episode.mean).sum();
    assert!(episodes.len() == 6 && (sum - scores.total_reward.mean).abs() < 1e-9);

    let (agent, (_, tasks), key) = (trained.agent(DeviceName::Cpu)?, trained.tasks()?, Key::new(2));
    let (mut report, view) = (Report::default(), tasks.top_view(key));
    plot::trial(&mut report, "", &*tasks.environment, &*agent, key, view.as_ref())?;
    let page = report.html("");
    assert!(page.contains("Rewards") && !page.contains("NaN\""));
    assert_eq!(page.contains("From above"), view.is_some());
    let blind = ["rl2", "ppo", "random"].contains(&algo);
    assert_eq!(page.contains("Belief"), !blind, "{algo}");
    assert!(page.contains(": peak ") || (env, algo) != ("gridworld", "varibad"));
    assert_eq!(page.contains("<img"), env == "visual-maze");
    Ok(true)
}

#[test]
fn each_pair_trains_and_rolls_out_or_says_why_not() {
    let all: Vec<&str> = ENVIRONMENTS.iter().map(|entry| entry.id).collect();
    for algo in ALGORITHMS.iter().map(|entry| entry.name) {
        let suits = |env: &&str| runs(env, algo).unwrap_or_else(|e| panic!("{algo} on {env}: {e}"));
        let suited: Vec<&str> = all.iter().copied().filter(suits).collect();
        let expected = match algo {
            "random" | "ppo" | "rl2" => &all[..],
            "varibad" => &all.iter().copied().filter(|&id| id != "visual-maze").collect::<Vec<_>>(),
            "thompson" | "optimistic-thompson" | "ucb1" | "gittins" | "gittins-finite" => {
                &["bandit"]
            }
            "bayes-adaptive" | "posterior-sampling" => &["gridworld"],
            _ => &["bandit", "mdp", "gridworld"],
        };
        assert_eq!(suited, expected, "{algo}");
    }
}
