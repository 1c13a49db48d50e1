//! The learned agents for tabular MDPs.

use std::sync::Arc;

use priorwise_classic::mdp::{Mdp, MdpSettings};
use priorwise_core::{Actions, End, Environment, Key, Space, Spec, Steps, Trainer};
use priorwise_ops::{DeviceName, read};
use priorwise_rl::{
    LearnedIndexSettings, Rl2, Rl2Settings,
    policy::{History, Policy, PolicyAgent},
    ppo::{Ppo, PpoSettings},
    tabular::{Prior, TabularIndex},
};

/// Random actions earn 40 a trial.
fn small() -> Mdp {
    let size = MdpSettings { states: 3, actions: 3, episodes: 8, horizon: 5, ..<_>::default() };
    Mdp::new(size).unwrap()
}

fn index(spec: &Spec, prior: Prior) -> TabularIndex {
    let device = DeviceName::Cpu.open().unwrap();
    TabularIndex::new(spec, LearnedIndexSettings::default(), prior, Key::new(1), &device).unwrap()
}

fn by_state() -> Rl2Settings {
    Rl2Settings { hidden: 16, head: 0, by_state: true, reward_centre: 1.5, ..<_>::default() }
}

/// The return of sampled actions after training. Untrained weights may have any greedy policy.
fn learned_return(policy: impl Policy, settings: PpoSettings) -> f64 {
    let mut ppo = Ppo::new(Arc::new(small()), policy, settings, Key::new(2)).unwrap();
    (0..ppo.iterations()).for_each(|iteration| drop(ppo.step(iteration).unwrap()));
    let agent = PolicyAgent { policy: ppo.policy().clone(), greedy: false };
    small().expected_return(&agent, 1000, Key::new(3)).unwrap().mean
}

#[test]
fn the_index_learns_from_rewards() {
    let run = |learning_rate| {
        let settings =
            PpoSettings { steps: 80_000, learning_rate, ..PpoSettings::FOR_LEARNED_INDEX };
        learned_return(index(&small().spec(), Prior::default()), settings)
    };
    let (learned, untrained) = (run(1e-2), run(0.0));
    assert!(learned > 61.0 && untrained < 50.0, "{learned} after learning, {untrained} without");
}

#[test]
fn rl2_learns_a_table_by_state() {
    for unit_per_pair in [false, true] {
        let run = |steps, learning_rate| {
            let network = Rl2Settings { unit_per_pair, ..by_state() };
            let policy =
                Rl2::new(&small().spec(), network, Key::new(1), &DeviceName::Cpu.open().unwrap());
            let settings = PpoSettings { steps, learning_rate, trials: 32, ..PpoSettings::FOR_RL2 };
            learned_return(policy.unwrap(), PpoSettings { value_weight: 0.002, ..settings })
        };
        let (learned, untrained) = (run(300_000, 6e-3), run(1, 0.0));
        assert!(
            learned > 55.0 && untrained < 45.0,
            "{learned} after learning, {untrained} without"
        );
    }
}

#[test]
fn by_state_refuses_what_has_no_table() {
    let refusal = |spec, settings| {
        let policy = Rl2::new(&spec, settings, Key::new(1), &DeviceName::Cpu.open().unwrap());
        policy.unwrap_err().to_string()
    };
    let continuous = Spec { observation: Space::Continuous(2), ..small().spec() };
    assert!(refusal(continuous, by_state()).contains("by_state"));
    let narrow = Rl2Settings { hidden: 8, unit_per_pair: true, ..by_state() };
    assert!(refusal(small().spec(), narrow).contains("at least states × actions, 9"));
}

/// Takes one trial through `(state, action, reward, next, end)`, and encodes the step after.
fn encode_after<P: Policy>(
    policy: &P,
    past: &[(usize, usize, f32, usize, Option<End>)],
    state: usize,
) -> (Vec<f32>, f32) {
    let mut history = policy.history(1);
    for (step, &(state, action, reward, next, end)) in past.iter().enumerate() {
        history.encode(0, step, &[state as f32], &mut vec![0.0; policy.inputs()]);
        let mut steps = Steps::new(policy.spec(), 1);
        (steps.reward[0], steps.reached.row_mut(0)[0], steps.end[0]) = (reward, next as f32, end);
        history.update(&Actions::Discrete(vec![action]), &steps);
    }
    let mut input = vec![0.0; policy.inputs()];
    let guess = history.encode(0, past.len(), &[state as f32], &mut input);
    (input, guess)
}

#[test]
fn by_state_credits_the_pair_that_ended_an_episode() {
    let settings = Rl2Settings { reward_by_action: false, ..by_state() };
    let policy = Rl2::new(&small().spec(), settings, Key::new(1), &DeviceName::Cpu.open().unwrap());
    let past = [(0, 0, 0.0, 2, None), (2, 1, 4.0, 1, Some(End::TimeLimit))];
    let (input, _) = encode_after(&policy.unwrap(), &past, 0);
    assert_eq!(input[input.len() - 9..], [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 4.0 - 1.5, 0.0]);
}

/// The features are worked out again here, in `f64`, from the raw steps and by plain recursion.
#[test]
fn features_follow_from_the_posterior() {
    let prior =
        Prior { prior_concentration: 0.5, prior_mean: 0.5, prior_deviation: 2.0, prior_noise: 1.0 };
    let past = [
        (1, 0, 2.0, 2, None),
        (2, 1, 5.0, 2, None),
        (2, 1, 3.0, 0, None),
        (0, 2, -1.0, 1, None),
        (1, 2, 0.0, 0, Some(End::TimeLimit)),
        (1, 0, 1.5, 2, None),
        (2, 0, 0.7, 1, None),
        (1, 1, 1.0, 2, None),
        (2, 2, -2.0, 0, None),
    ];
    // The start state with three steps or more to go, then other states with two and with one.
    for (taken, state, ahead) in [(5, 1, 3), (8, 2, 2), (9, 0, 1)] {
        let seen = |s, a| past[..taken].iter().filter(move |step| (step.0, step.1) == (s, a));
        let count = |s, a| seen(s, a).count() as f64;
        let variance = |s, a| 1.0 / (0.25 + count(s, a));
        let mean = |s, a| {
            variance(s, a) * (0.25 * 0.5 + seen(s, a).map(|step| f64::from(step.2)).sum::<f64>())
        };
        let expect = |s, a, of: &dyn Fn(usize) -> f64| {
            let weight = |next| 0.5 + seen(s, a).filter(|step| step.3 == next).count() as f64;
            (0..3).map(|next| weight(next) * of(next)).sum::<f64>() / (1.5 + count(s, a))
        };
        let best = |q: &dyn Fn(usize) -> f64| (0..3).map(q).fold(f64::MIN, f64::max);
        let q2 = |s, a| mean(s, a) + expect(s, a, &|next| best(&|a| mean(next, a)));
        let q3 = |s, a| mean(s, a) + expect(s, a, &|next| best(&|a| q2(next, a)));
        let promise = |s| {
            let leader = (0..3).find(|&a| q3(s, a) == best(&|a| q3(s, a))).unwrap();
            let spread = |a| f64::sqrt(variance(s, a) + variance(s, leader));
            let pass = |a| (q3(s, a) + spread(a) - q3(s, leader)).max(0.0).powi(2);
            (0..3).filter(|&a| a != leader).map(pass).sum::<f64>().sqrt()
        };
        let q = |a| [mean(state, a), q2(state, a), q3(state, a)][ahead - 1];
        let share = |s| 0.8 / 3.0 + if s == 1 { 0.2 } else { 0.0 };
        let returns = (39 - taken) as f64 * share(state);

        let (input, guess) = encode_after(&index(&small().spec(), prior), &past[..taken], state);
        let close = |found: f32, expected: f64| {
            assert!((f64::from(found) - expected).abs() < 1e-5, "{found} is not {expected}");
        };
        for (a, found) in input[8..].chunks(3).enumerate() {
            let deviation = variance(state, a).sqrt() / 2.0;
            let above = expect(state, a, &promise) - (0..3).map(promise).sum::<f64>() / 3.0;
            let expected = [
                (q(a) - best(&q)) / 2.0,
                deviation * returns.ln_1p() / 2.0,
                if ahead > 1 { above / 4.0 } else { 0.0 },
            ];
            found.iter().zip(expected).for_each(|(&found, expected)| close(found, expected));
        }
        close(input[1], (0..3).map(|s| share(s) * promise(s)).sum::<f64>() / 2.0);
        if ahead == 1 {
            let gain = |s| share(s) * best(&|a| q3(s, a)) - best(&|a| q2(s, a)) / 3.0;
            close(guess, (best(&q) + 30.0 * (0..3).map(gain).sum::<f64>()) / 31.0);
        }
    }
}

#[test]
fn by_state_reads_the_logits_of_the_present_state() {
    let device = DeviceName::Cpu.open().unwrap();
    let policy = Rl2::new(&small().spec(), by_state(), Key::new(1), &device).unwrap();
    // With no weights but the head's biases 0, 1, 2, …, each output names its own place.
    let policy = priorwise_models::parameters::map(&policy, |weights| {
        let count = weights.shape[0];
        let place = |at: usize| (at + 10).saturating_sub(count) as f64;
        let values =
            (0..count).map(|at| if weights.path == "head.weights" { place(at) } else { 0.0 });
        Some(priorwise_models::host::tensor(values.collect(), [count], &weights.values))
    });
    for state in 0..3 {
        let input = encode_after(&policy, &[], state).0;
        let input = burn::tensor::Tensor::<1>::from_data(input.as_slice(), &device).unsqueeze();
        let logits = read(policy.forward(input, &mut None));
        let unit = logits[1] - logits[0];
        assert_eq!(logits[..3], [0, 1, 2].map(|action| unit * (3 * state + action) as f32));
        assert!(unit > 0.0);
    }
}
