//! Filtering, threads, resuming and refusals.

use priorwise_core::{Actions, Key, Rows, Space, Spec, Steps, images::ImageShape, trace::Trace};
use priorwise_ops::DeviceName;
use priorwise_rl::belief::{BeliefModel, BeliefSettings, BeliefTrainer, RewardLoss, Transition};

use super::{cases, each, model, naive::Naive, noise, spec};

#[test]
fn filtering_step_by_step_gives_the_beliefs_of_whole_trials() {
    for (spec, settings) in cases() {
        let (model, traces) = (model(&spec, settings), noise(&spec, &[10, 3, 0, 7, 10]));
        let (bulk, mut filter) = (model.beliefs(&each(&traces)).unwrap(), model.filter(5));
        let naive: Vec<_> =
            traces.iter().map(|trace| Naive::new(&model, trace).beliefs()).collect();
        for time in 0..12 {
            let (mut taken, mut steps) = (Actions::zeros(&spec.action, 0), Steps::new(&spec, 5));
            for (trial, trace) in traces.iter().enumerate() {
                assert_eq!(bulk[trial].len(), trace.len() + 1);
                let seen = time.min(trace.len());
                for found in [filter.belief(trial), bulk[trial].row(seen)] {
                    let near =
                        |(&found, exact): (&f32, &f64)| (f64::from(found) - exact).abs() < 1e-5;
                    assert!(found.iter().zip(&naive[trial][seen]).all(near), "{trial} at {time}");
                }
                assert_eq!(filter.memory(trial) == [0.0; 7], seen == 0);

                steps.active[trial] = time < trace.len();
                let (trace, step) =
                    if steps.active[trial] { (trace, time) } else { (&traces[0], 0) };
                taken.push(trace.actions.get(step));
                (steps.reward[trial], steps.end[trial]) = (trace.rewards[step], trace.ends[step]);
                steps.reached.row_mut(trial).copy_from_slice(trace.reached.row(step));
            }
            filter.update(&taken, &steps);
        }
    }
}

fn train(trainer: &mut BeliefTrainer, traces: &[Trace], updates: std::ops::Range<usize>) {
    for number in updates {
        trainer.update(&each(traces), number, 1e-2, Key::new(number as u64)).unwrap();
    }
}

#[test]
fn neither_threads_nor_resuming_change_the_bits() {
    for (spec, settings) in cases() {
        let settings = BeliefSettings { decoded: 6, ..settings };
        let traces = noise(&spec, &[5, 12, 9].repeat(13));
        let fresh = || BeliefTrainer::new(model(&spec, settings));
        let [one, five] = [1, 5].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let mut trainer = fresh();
            pool.install(|| train(&mut trainer, &traces, 0..4));
            (trainer.state(), pool.install(|| trainer.model().beliefs(&each(&traces)).unwrap()))
        });
        assert!(one == five && one.0 != fresh().state());

        let (mut first, mut second) = (fresh(), fresh());
        train(&mut first, &traces, 0..2);
        second.restore(&first.state()).unwrap();
        train(&mut second, &traces, 2..4);
        assert!(second.state() == one.0);
    }
}

#[test]
fn unsuitable_environments_and_settings_are_refused() {
    let (device, usual) = (DeviceName::Cpu.open().unwrap(), BeliefSettings::default());
    let seeing = |observation| spec(observation, Space::Discrete(2));
    let plain = seeing(Space::Continuous(2));
    let bernoulli = BeliefSettings { reward_loss: RewardLoss::Bernoulli, ..usual };
    for (spec, settings, cause) in [
        (seeing(Space::Image(ImageShape::grey(8))), usual, "read no images"),
        (seeing(Space::Discrete(1 << 40)), usual, "1 to 4,096"),
        (Spec { rewards: None, ..plain.clone() }, bernoulli, "two stated bounds"),
        (plain.clone(), BeliefSettings { latent: 0, ..usual }, "`latent` is 0"),
        (plain, BeliefSettings { reward_weight: 0.0, ..usual }, "nothing is decoded"),
    ] {
        let error = BeliefModel::new(&spec, settings, Key::new(0), &device).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_bad_trial_is_named_and_changes_nothing() {
    let spec = Spec { rewards: None, ..spec(Space::Discrete(3), Space::Discrete(2)) };
    let mut trainer = BeliefTrainer::new(model(&spec, BeliefSettings::default()));
    let before = trainer.state();
    let mut refuses = |traces: &[Trace], cause: &str| {
        let error = trainer.update(&each(traces), 0, 1e-3, Key::new(0)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert!(trainer.state() == before);
    };
    let spoiled = |spoil: fn(&mut Trace)| {
        let mut traces = noise(&spec, &[4, 4]);
        spoil(&mut traces[1]);
        traces
    };
    refuses(&spoiled(|trace| trace.rewards[2] = f32::NAN), "trial 1, the reward at step 2");
    refuses(&spoiled(|trace| trace.reached.row_mut(3)[0] = 3.0), "observation at step 3");
    refuses(&spoiled(|trace| trace.observations = Rows::zeros(4, 2)), "observation at step 0");
    refuses(&spoiled(|trace| trace.actions = Actions::Discrete(vec![2; 4])), "action at step 0");
    refuses(&spoiled(|trace| trace.ends.truncate(3)), "4 rewards but 3 ends");
    refuses(&spoiled(|trace| trace.rewards[0] = 1e30), "`reward_loss` is not finite");
    refuses(&noise(&spec, &[4, 0]), "trial 1 has no steps");
    refuses(&noise(&spec, &[12_000]), "set `prefixes` or `decoded`");
    refuses(&[], "no trials");

    let (model, traces) = (trainer.model(), spoiled(|trace| trace.ends.clear()));
    assert!(model.beliefs(&each(&traces)).is_err());
    assert_eq!(model.beliefs(&[]), Ok(Vec::new()));
    let query = (&[0.0; 9][..], Transition::of(&traces[0], 0));
    let error = model.expected_rewards(&[query], 0, Key::new(0)).unwrap_err();
    assert!(error.to_string().contains("must be 10 finite numbers"), "{error}");
}
