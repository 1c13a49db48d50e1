//! A seed fixes the result, whatever the threads, the interruptions or the device.

use std::{fs, path::Path, process::Stdio, thread::sleep, time::Duration};

use priorwise::{DeviceName, Key, Recipe, Trained};
use tempfile::tempdir;

use crate::support::{command_in, succeeds};

fn stored(run: &Path) -> [Vec<u8>; 2] {
    ["checkpoint.safetensors", "metrics.jsonl"].map(|name| fs::read(run.join(name)).unwrap())
}

#[test]
fn one_two_and_five_threads_give_the_same_bits() {
    let jobs = [
        "--algo rl2 --set pulls=7 --set trials=13 --set steps=500",
        "--algo rl2 --set pulls=60 --set trials=2001 --set minibatches=2 --set steps=2e5",
        "--algo learned-index --set arms=30 --set pulls=40 --set trials=301 --set steps=2e4",
    ];
    for (job, device) in jobs.iter().flat_map(|job| [(job, "cpu"), (job, "ndarray")]) {
        let folder = tempdir().unwrap();
        let [one, two, five, other_seed] =
            [(1, 0), (2, 0), (5, 0), (2, 1)].map(|(threads, seed)| {
                let options = format!("--device {device} --threads {threads} --seed {seed}");
                let scores = succeeds(
                    folder.path(),
                    &format!("train --env bandit {job} {options} --out run --force"),
                );
                (scores, stored(&folder.path().join("run")))
            });
        assert!(one == two && one == five, "{job} on {device}");
        assert!(one.1[1] != other_seed.1[1], "{job} on {device}");
    }
}

#[test]
fn a_run_killed_again_and_again_equals_an_unbroken_one() {
    let folder = tempdir().unwrap();
    let [whole, broken] = ["whole", "broken"].map(|name| folder.path().join(name));
    let start =
        "train --env bandit --algo rl2 --set pulls=10 --set trials=32 --set steps=640000 --out";
    let expected = succeeds(folder.path(), &format!("{start} whole"));
    let logged = || fs::metadata(broken.join("metrics.jsonl")).map_or(0, |file| file.len());

    let mut interruptions = 0;
    for round in 0..40 {
        // Most rounds save all the time, so that kills land in writes. The others leave logs that
        // are ahead of the checkpoint.
        let line = if Trained::load(&broken).is_ok() { "train --resume" } else { start };
        let line =
            format!("{line} broken --checkpoint-every {}", if round % 4 == 3 { 60 } else { 0 });
        let before = logged();
        let mut child = command_in(folder.path(), &line).stdout(Stdio::null()).spawn().unwrap();
        // The first rounds strike during start-up, and the others once training has moved on.
        while round >= 10 && logged() <= before && child.try_wait().unwrap().is_none() {
            sleep(Duration::from_micros(100));
        }
        sleep(Duration::from_micros(500 * (round % 10)));
        child.kill().unwrap();
        let status = child.wait().unwrap();
        assert!(status.success() || status.code().is_none(), "round {round}: {status}");
        interruptions += usize::from(
            Trained::load(&broken).is_ok_and(|run| (1..2000).contains(&run.iteration())),
        );
    }
    assert!(interruptions >= 3, "only {interruptions} kills came in the middle of training");

    assert_eq!(succeeds(folder.path(), "train --resume broken"), expected);
    assert!(stored(&whole) == stored(&broken));
    let events =
        |run: &Path| fs::metadata(run.join("events.out.tfevents.priorwise")).unwrap().len();
    assert_eq!((events(&broken), fs::read_dir(&broken).unwrap().count()), (events(&whole), 3));
}

#[test]
fn devices_agree_in_training() {
    for algo in ["rl2", "learned-index"] {
        let mut recipe = Recipe::new("bandit", algo, 0).unwrap();
        recipe.set("pulls", 6).unwrap().set("trials", 16).unwrap().set("minibatches", 2).unwrap();
        recipe.set("learning_rate", 1e-3).unwrap();
        let figures = |device| {
            let mut trainer = recipe.trainer(device).unwrap();
            (0..3).flat_map(|iteration| trainer.step(iteration).unwrap()).collect::<Vec<_>>()
        };
        let expected = figures(DeviceName::Cpu);
        for device in &DeviceName::built()[1..] {
            for ((name, found), (_, expected)) in figures(*device).into_iter().zip(&expected) {
                let close = (found - expected).abs() < 1e-5 + 1e-3 * expected.abs();
                assert!(close, "{algo} on {device}: {name} is {found}, not {expected}");
            }
        }
    }
}

#[test]
fn devices_agree_on_an_agent_that_any_of_them_saved() {
    let folder = tempdir().unwrap();
    for saver in DeviceName::built() {
        let job = "train --env bandit --algo rl2 --set pulls=6 --set trials=16 --set minibatches=2 --set steps=300";
        succeeds(folder.path(), &format!("{job} --device {saver} --out run --force"));
        let trained = Trained::load(folder.path().join("run")).unwrap();
        let score = |device| trained.score(128, Key::new(5), device).unwrap().regret.unwrap().mean;
        for device in &DeviceName::built()[1..] {
            assert!(
                (score(*device) - score(DeviceName::Cpu)).abs() < 0.01,
                "from {saver} to {device}"
            );
        }
    }
}
