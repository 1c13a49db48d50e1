use std::sync::Arc;

use priorwise_classic::cart_pole::{self, CartPole, CartPoleSettings, Masses};
use priorwise_core::{
    Environment, Key, Summary, Trainer, episodes::TaskSource, evaluate, family::task_of,
};
use priorwise_ops::DeviceName;
use priorwise_rl::{
    Reactive,
    control::{
        Cem, CemSettings, Column, ControlError, Dynamics, Encoding, Known, Learned,
        LearnedSettings, Planner, PlannerSettings, Trajectory, Transition, TransitionSettings,
        Transitions,
    },
    ppo::{Ppo, PpoSettings},
};

use crate::slider::{self, HORIZON, Slider, Slope};

const COLUMNS: [Column; 4] = [
    Column::Ignored { change: 0.5 },
    Column::Plain { scale: 2.0, change: 1.0 },
    Column::Angle { change: 0.5 },
    Column::Plain { scale: 8.0, change: 4.0 },
];

fn keys(count: usize) -> Vec<Key> {
    Key::new(0).indices(0..count)
}

fn slider_planner(
    doubt: f64,
    model: LearnedSettings,
    settings: PlannerSettings,
) -> Planner<Learned<Slope>> {
    let search = CemSettings { depth: 2, samples: 100, rounds: 5, spread: 2.0, ..<_>::default() };
    let dynamics = Learned::new(Slope { doubt }, slider::encoding(), model).unwrap();
    Planner::new(dynamics, slider::reward, PlannerSettings { search, ..settings }).unwrap()
}

fn mean_return(trajectories: &[Trajectory], episode: usize) -> f64 {
    Summary::of(&Vec::from_iter(trajectories.iter().map(|of| of.returns()[episode]))).mean
}

#[test]
fn the_search_finds_the_bounded_optimum_and_starts_from_the_shifted_plan() {
    let goal = [0.3, -0.6, 2.0, 0.1];
    let settings = CemSettings { depth: 2, samples: 100, elites: 20, rounds: 15, ..<_>::default() };
    let (mut cem, mut rng) = (Cem::new(settings, 2).unwrap(), Key::new(0).rng());
    let value = |plan: &Vec<f64>| -> f64 {
        plan.iter().zip(goal).map(|(action, goal)| -(action - goal).powi(2)).sum()
    };
    let best =
        cem.search(&mut rng, |plans| Ok(plans.iter().map(value).collect())).unwrap().to_vec();
    assert!(best.iter().zip(goal).all(|(at, goal)| (at - goal.min(1.0)).abs() < 0.01), "{best:?}");

    cem.shift();
    let broken = cem.search(&mut rng, |plans| {
        assert!(plans.contains(&vec![best[2], best[3], 0.0, 0.0]));
        Ok(vec![f64::NAN; plans.len()])
    });
    assert!(matches!(broken, Err(ControlError::NoFinitePlan)));
}

/// The best return is −1. With the wrong sign, one step away makes it −6, and ten make it −75.
#[test]
fn a_planner_is_as_good_as_what_its_model_has_seen() {
    let wrong: Vec<_> = keys(8).into_iter().filter(|&key| task_of(&Slider, key) < 0.0).collect();
    let each_step = PlannerSettings::default();
    let each_episode = PlannerSettings { adapt_every: HORIZON, ..each_step };
    for (memory, settings, expected) in [
        (100, each_step, [-6.0, -1.0]),
        (100, each_episode, [-75.0, -1.0]),
        (0, each_step, [-75.0, -75.0]),
    ] {
        let planner = slider_planner(0.0, LearnedSettings { memory, particles: 0 }, settings);
        let played = planner.record(&Slider, &wrong).unwrap();
        for (episode, expected) in expected.into_iter().enumerate() {
            let found = mean_return(&played, episode);
            assert!((found - expected).abs() < 0.3, "{found} for {expected}");
        }
    }
}

/// E (2 + a + 3·a·ε)² is least at a = −2/(1 + 3²), where the means alone would take a = −1.
#[test]
fn particles_make_a_planner_careful() {
    let model = LearnedSettings { memory: 0, particles: 1_000 };
    let dynamics = Learned::new(Slope { doubt: 6.0 }, slider::encoding(), model).unwrap();
    let search = CemSettings { depth: 1, samples: 12, elites: 3, rounds: 5, ..<_>::default() };
    let settings = PlannerSettings { search, ..<_>::default() };
    let planner = Planner::new(dynamics, |state, _| -state[0] * state[0], settings).unwrap();
    let action = planner.record(&Slider, &keys(1)).unwrap()[0].transitions[0].action[0];
    assert!((action + 0.2).abs() < 0.06, "{action}");
}

#[test]
fn a_trial_depends_on_its_own_key_alone() {
    let settings = PlannerSettings { random_episodes: 1, exploration: 0.5, ..<_>::default() };
    let planner = slider_planner(0.1, LearnedSettings { memory: 5, particles: 2 }, settings);
    let together = planner.record(&Slider, &keys(3)).unwrap();
    assert_eq!(Trajectory::record(&Slider, &planner, &keys(3)[2..]).unwrap()[0], together[2]);
    assert_ne!(together[0], together[1]);
}

#[test]
fn the_true_model_swings_the_pole_up_and_knows_only_its_own_trials() {
    let family = CartPole::new(CartPoleSettings { episodes: 1, ..<_>::default() }).unwrap();
    let known = Known::new(&family, &keys(4), |masses, state, action| {
        let reached = masses.advance(state.try_into().unwrap(), action[0]);
        state.copy_from_slice(&reached);
    });
    let reward = |state: &[f64], _: &[f64]| cart_pole::reward(state.try_into().unwrap());
    let planner = Planner::new(known, reward, PlannerSettings::default()).unwrap();
    assert!(mean_return(&planner.record(&family, &keys(4)).unwrap(), 0) > 24.0);

    let error = planner.record(&family, &[Key::new(1)]).unwrap_err();
    assert!(matches!(error, ControlError::UnknownTrial));
    assert!(evaluate(&family, None, &planner, 1, Key::new(1)).is_err());
    assert!(matches!(planner.record(&Slider, &keys(1)), Err(ControlError::Mismatch { .. })));
}

#[test]
fn an_encoding_gives_scaled_inputs_and_changes() {
    let family = CartPole::new(CartPoleSettings { forces: 3, ..<_>::default() }).unwrap();
    let encoding = Encoding::new(&family.spec(), &COLUMNS).unwrap();
    let (observation, reached) = (vec![9.0, 1.0, 0.0, -4.0], vec![10.0, 0.0, 7.0, 4.0]);
    let step = [Transition { observation, action: vec![2.0], reached }];
    let rows = encoding.rows(&[&[], &step]).unwrap();
    assert_eq!(rows.inputs().values(), [0.5, 0.0, 1.0, -0.5, 0.0, 0.0, 1.0]);
    assert_eq!(rows.labels().values(), [2.0, -1.0, 14.0, 2.0]);
    assert!(slider::encoding().rows(&[&step]).is_err());
    assert!(Encoding::new(&family.spec(), &COLUMNS[..3]).is_err());
}

#[test]
fn a_compressed_label_turns_back_into_its_change() {
    let encoding = slider::encoding().compressed(true);
    let model = Learned::new(Slope { doubt: 0.0 }, encoding, LearnedSettings::default()).unwrap();
    let seen = [Transition { observation: vec![1.0], action: vec![0.5], reached: vec![-19.0] }];
    let (belief, mut state) = (model.condition(&seen, Key::new(0)).unwrap(), [3.0]);
    assert!((belief * 0.5 + 40.0_f64.asinh()).abs() < 1e-3);
    model.advance(&belief, &mut state, &[0.5], Key::new(0)).unwrap();
    assert!((state[0] + 17.0).abs() < 0.01, "{state:?}");
}

#[test]
fn a_task_is_one_trial_whose_support_starts_an_episode_and_holds_no_query() {
    let settings = PlannerSettings { random_episodes: 2, ..<_>::default() };
    let played = slider_planner(0.0, <_>::default(), settings).record(&Slider, &keys(5)).unwrap();
    let sizes = TransitionSettings { support: 3 * HORIZON, queries: 7 };
    let source = Transitions::new(&played, &slider::encoding(), sizes).unwrap();
    let mut counts = Vec::new();
    for key in keys(200) {
        let episodes = source.episodes(1, key);
        let [support, query] = [&episodes.support, &episodes.query].map(|of| of.inputs().values());
        let actions =
            |of: &Trajectory| Vec::from_iter(of.transitions.iter().map(|at| at.action[0]));
        let all = played.iter().map(actions).find(|all| all.contains(&query[0])).unwrap();
        assert!(
            query.len() == 7 && query.iter().all(|at| all.contains(at) && !support.contains(at))
        );
        assert!([0, HORIZON].iter().any(|&start| all.repeat(2)[start..].starts_with(support)));
        counts.push(support.len());
    }
    assert_eq!((counts.iter().min(), counts.iter().max()), (Some(&0), Some(&(2 * HORIZON - 1))));
    assert!(Transitions::new(&[], &slider::encoding(), sizes).is_err());
}

#[test]
fn a_reactive_policy_learns_one_task() {
    let family = CartPole::new(CartPoleSettings { episodes: 1, horizon: 20, forces: 5 }).unwrap();
    let family = Arc::new(family.only(Masses { cart: 1.0, pole: 0.3 }).unwrap());
    let encoding = Encoding::new(&family.spec(), &COLUMNS).unwrap();
    let device = DeviceName::Cpu.open().unwrap();
    let policy = Reactive::new(encoding, 32, Key::new(0), &device).unwrap();
    let settings = PpoSettings {
        steps: 40_000,
        trials: 16,
        epochs: 4,
        minibatches: 1,
        advantage_lambda: 0.8,
        entropy_weight: 0.01,
        ..PpoSettings::FOR_RL2
    };
    let mut ppo = Ppo::new(family, policy, settings, Key::new(1)).unwrap();
    let returns: Vec<_> =
        (0..ppo.iterations()).map(|at| ppo.iterate(at).unwrap().mean_return).collect();
    assert!(returns[0] < 2.0 && returns[returns.len() - 1] > 4.0, "{returns:?}");
}
