use std::f64::consts::PI;

use priorwise_core::{
    Actions, Actor, Agent, Key, Oracle, Rows, Steps, Summary, evaluate, family::task_of,
};

use super::*;

/// Takes, in each state, the action with the state's number.
struct Fixed(Spec);

impl Agent for Fixed {
    fn spec(&self) -> &Spec {
        &self.0
    }

    fn begin(&self, _: &[Key]) -> Box<dyn Actor + '_> {
        Box::new(Self(self.0.clone()))
    }
}

impl Actor for Fixed {
    fn act(&mut self, observations: &Rows) -> Actions {
        Actions::Discrete(observations.values().iter().map(|&state| state as usize % 5).collect())
    }

    fn observe(&mut self, _: &Actions, _: &Steps) {}
}

fn assert_covers(found: Summary, expected: f64) {
    assert!((found.mean - expected).abs() < 2.0 * found.ci95, "{found} for {expected}");
}

#[test]
fn tasks_have_the_moments_of_their_prior() {
    for concentration in [0.01, 0.25, 1.0, 4.0] {
        let settings = MdpSettings {
            concentration,
            reward_mean: -2.0,
            reward_deviation: 3.0,
            ..<_>::default()
        };
        let mdp = Mdp::new(settings).unwrap();
        let tasks: Vec<_> = (0..200).map(|seed| task_of(&mdp, Key::new(seed))).collect();
        let rows = || tasks.iter().flat_map(|task| task.transitions.chunks(10));
        assert!(rows().all(|row| (row.iter().sum::<f32>() - 1.0).abs() < 1e-5));
        let squares: Vec<_> = rows().map(|row| f64::from(row[3] - 0.1).powi(2)).collect();
        assert_covers(Summary::of(&squares), 0.09 / (10.0 * concentration + 1.0));
        let rewards = tasks.iter().flat_map(|task| &task.rewards);
        let squares: Vec<_> = rewards.map(|reward| f64::from(reward + 2.0).powi(2)).collect();
        assert_covers(Summary::of(&squares), 9.0);
    }
}

#[test]
fn steps_follow_the_task() {
    let mdp = Mdp::new(MdpSettings { reward_noise: 2.0, ..<_>::default() }).unwrap();
    let (task, mut rng) = (task_of(&mdp, Key::new(0)), Key::new(1).rng());
    let step = |_| {
        let mut state = 7;
        let reward = mdp.advance(&task, &mut state, Action::Discrete(2), &mut rng).reward;
        (state, f64::from(reward - task.rewards[37]).powi(2))
    };
    let (states, squares): (Vec<_>, Vec<_>) = (0..50_000).map(step).unzip();
    assert_covers(Summary::of(&squares), 4.0);
    for next in 0..10 {
        let reached: Vec<f64> = states.iter().map(|&state| (state == next).into()).collect();
        assert_covers(Summary::of(&reached), task.transitions[370 + next].into());
    }
}

#[test]
fn gaps_match_a_search_of_the_whole_tree() {
    fn action_value(task: &MdpTask, pair: usize, steps: usize) -> f32 {
        let later = |next| task.transitions[3 * pair + next] * value(task, next, steps - 1);
        task.rewards[pair] + (0..3).map(later).sum::<f32>()
    }
    fn value(task: &MdpTask, state: usize, steps: usize) -> f32 {
        let after = |action| action_value(task, 2 * state + action, steps);
        if steps == 0 { 0.0 } else { after(0).max(after(1)) }
    }
    let settings =
        MdpSettings { states: 3, actions: 2, horizon: 4, concentration: 0.3, ..<_>::default() };
    let mdp = Mdp::new(settings).unwrap();
    let (task, mut gaps) = (task_of(&mdp, Key::new(3)), mdp.gaps(Key::new(3)));
    for step in 0..24 {
        let (pair, left) = (step / 4, 4 - step % 4);
        let expected = value(&task, pair / 2, left) - action_value(&task, pair, left);
        let found = gaps(&[(pair / 2) as f32], Action::Discrete(pair % 2));
        assert!((found - f64::from(expected)).abs() < 1e-5, "step {step}");
    }
}

#[test]
fn the_myopic_return_matches_closed_forms() {
    for (actions, maximum) in [(1, 0.0), (2, 1.0 / PI.sqrt()), (3, 1.5 / PI.sqrt())] {
        let mdp = Mdp::new(MdpSettings { actions, reward_deviation: 2.0, ..<_>::default() });
        assert!((mdp.unwrap().myopic_return() - 100.0 * (1.0 + 2.0 * maximum)).abs() < 1e-4);
    }
}

#[test]
fn scores_are_unbiased() {
    // A policy that ignores the task earns the prior's mean at each step.
    for concentration in [0.1, 1.0] {
        let mdp = Mdp::new(MdpSettings { concentration, episodes: 2, ..<_>::default() }).unwrap();
        let agent = Fixed(TaskFamily::spec(&mdp));
        assert_covers(mdp.expected_return(&agent, 5_000, Key::new(0)).unwrap(), 20.0);
        assert_covers(evaluate(&mdp, None, &agent, 2_000, Key::new(0)).unwrap().total_reward, 20.0);
    }
}

#[test]
fn the_known_task_return_is_precise() {
    let mdp = Mdp::new(MdpSettings { episodes: 1, ..<_>::default() }).unwrap();
    let optimum = mdp.known_task_return(5_000, Key::new(0));
    assert!(optimum.ci95 < 0.01 && (optimum.mean - 21.84).abs() < 0.03, "{optimum}");
}

#[test]
fn bad_settings_are_named() {
    let base = MdpSettings::default();
    for (name, settings) in [
        ("states", MdpSettings { states: usize::MAX, ..base }),
        ("actions", MdpSettings { states: 500, ..base }),
        ("horizon", MdpSettings { horizon: 0, ..base }),
        ("concentration", MdpSettings { concentration: 0.0, ..base }),
        ("reward_noise", MdpSettings { reward_noise: f32::NAN, ..base }),
    ] {
        assert_eq!(Mdp::new(settings).unwrap_err().name, name);
    }
}
