//! Exact beliefs and plans over finite priors.

use priorwise_classic::{Bandit, BanditSettings, Gridworld, GridworldSettings};
use priorwise_core::{
    Action, Agent, End, Environment, Key, Rows, Space, Spec, evaluate,
    finite_prior::{Branch, Candidate, FinitePrior},
    trace::record,
};
use priorwise_rl::bayes_adaptive::{Impossible, Planner, Posterior, PosteriorSampling, Redraw};
use rand::RngExt;

fn prior_of(spec: Spec, candidates: Vec<Candidate>) -> FinitePrior {
    let states = (0..spec.observation.encoded_width()).map(|state| state as f32).collect();
    FinitePrior { spec, observations: Rows::new(1, states), start: 0, candidates }
}

/// Three Gauss–Legendre nodes an arm have the first five moments of U(0, 1), and five pulls can
/// tell no more.
fn quadrature(bandit: &Bandit, arms: u32) -> FinitePrior {
    let offset = 0.15_f64.sqrt();
    let nodes = [(0.5 - offset, 5.0 / 18.0), (0.5, 8.0 / 18.0), (0.5 + offset, 5.0 / 18.0)];
    let pull = |(pays, _): (f64, f64)| {
        let branch = |(chance, reward)| Branch { chance, reward, next: 0, terminal: true };
        [(pays, 1.0), (1.0 - pays, 0.0)].map(branch).to_vec()
    };
    let candidate = |code: usize| {
        let arms = (0..arms).map(|arm| nodes[code / 3_usize.pow(arm) % 3]);
        let chance = arms.clone().map(|(_, weight)| weight).product();
        Candidate { chance, branches: arms.map(pull).collect() }
    };
    prior_of(bandit.spec(), (0..3_usize.pow(arms)).map(candidate).collect())
}

#[test]
fn the_planner_finds_the_optimum_of_a_bandit_and_earns_it() {
    for (arms, pulls) in [(2, 2), (2, 5), (3, 5)] {
        let bandit = Bandit::new(BanditSettings { arms, pulls }).unwrap();
        let planner = Planner::new(&quadrature(&bandit, arms as u32)).unwrap();
        let optimum = bandit.bayes_optimal_return().unwrap();
        assert!((planner.expected_return() - optimum).abs() < 1e-9, "{arms} arms, {pulls} pulls");
        let earned = bandit.expected_return(&planner, 4_000, Key::new(0)).unwrap();
        assert!((earned.mean - optimum).abs() < 2.0 * earned.ci95, "{earned} for {optimum}");
    }
}

#[test]
fn the_posterior_follows_laplaces_rule() {
    let prior = quadrature(&Bandit::new(BanditSettings { arms: 1, pulls: 5 }).unwrap(), 1);
    let mut posterior = Posterior::new(&prior).unwrap();
    let mut pull = |reward| {
        posterior.update(&[0.0], Action::Discrete(0), reward, &[0.0], Some(End::Terminal))?;
        let pays = prior.candidates.iter().map(|candidate| candidate.branches[0][0].chance);
        Ok(posterior.chances().iter().zip(pays).map(|(chance, pays)| chance * pays).sum::<f64>())
    };
    for (reward, expected) in [(1.0, 2.0 / 3.0), (1.0, 3.0 / 4.0), (0.0, 3.0 / 5.0)] {
        assert!((pull(reward).unwrap() - expected).abs() < 1e-10);
    }
    assert_eq!(pull(0.5), Err(Impossible { step: 3 }));
    assert!((pull(1.0).unwrap() - 4.0 / 6.0).abs() < 1e-10);
}

/// Two doors pay 10 and −20 and end the episode. For 1, a hint names the good one with `accuracy`.
fn doors(accuracy: f64, episodes: usize, horizon: usize) -> FinitePrior {
    let candidate = |good: usize| {
        let open = |door| {
            let reward = if door == good { 10.0 } else { -20.0 };
            vec![Branch { chance: 1.0, reward, next: 0, terminal: true }]
        };
        let hint = |(chance, next)| Branch { chance, reward: -1.0, next, terminal: false };
        let ask = [(accuracy, good), (1.0 - accuracy, 1 - good)].map(hint).to_vec();
        let state = [open(0), open(1), ask];
        Candidate { chance: 0.5, branches: [state.clone(), state].concat() }
    };
    let (observation, action) = (Space::Discrete(2), Space::Discrete(3));
    let spec = Spec { observation, action, rewards: None, episodes, horizon };
    prior_of(spec, vec![candidate(0), candidate(1)])
}

#[test]
fn the_planner_pays_for_information_when_it_is_worth_it() {
    for (accuracy, episodes, horizon, expected) in [
        // Ask, then open the door named.
        (0.9, 1, 2, -1.0 + 0.9 * 10.0 - 0.1 * 20.0),
        // A useless hint is still cheaper than a blind door.
        (0.5, 1, 2, -2.0),
        // But a blind door shows the good one for the next episode.
        (0.5, 2, 2, -5.0 + 10.0),
        (1.0, 2, 1, -1.0 + 10.0),
    ] {
        let planner = Planner::new(&doors(accuracy, episodes, horizon)).unwrap();
        assert!((planner.expected_return() - expected).abs() < 1e-9, "{accuracy}, {episodes}");
        assert_eq!(planner.known_task_return(), 10.0 * episodes as f64);
    }
}

/// Expectimax over whole histories, with unnormalised `weights` and no pruning.
fn expectimax(
    prior: &FinitePrior,
    weights: &[f64],
    state: usize,
    [episode, step]: [usize; 2],
) -> f64 {
    if episode == prior.spec.episodes {
        return 0.0;
    }
    let after = |pair: usize, at: usize| {
        let tasks = weights.iter().zip(&prior.candidates);
        let joint: Vec<f64> =
            tasks.map(|(weight, it)| weight * it.branches[pair][at].chance).collect();
        let Branch { reward, next, terminal, .. } = prior.candidates[0].branches[pair][at];
        let later = match terminal || step + 1 == prior.spec.horizon {
            true => expectimax(prior, &joint, prior.start, [episode + 1, 0]),
            false => expectimax(prior, &joint, next, [episode, step + 1]),
        };
        joint.iter().sum::<f64>() * f64::from(reward) + later
    };
    let value = |action: usize| (0..3).map(|at| after(2 * state + action, at)).sum::<f64>();
    value(0).max(value(1))
}

#[test]
fn pruning_changes_no_value() {
    let (observation, action) = (Space::Discrete(2), Space::Discrete(2));
    let spec = Spec { observation, action, rewards: None, episodes: 2, horizon: 3 };
    let chances = [0.1, 0.2, 0.3, 0.4];
    for mut rng in (0..10).map(|seed| Key::new(seed).rng()) {
        let mut step = |_| {
            let mut weights = rng.random::<[f64; 3]>().map(|weight| (weight - 0.3).max(0.0));
            weights[rng.random_range(0..3)] += 0.1;
            let outcomes = [(1.0, 0, false), (-1.0, 1, false), (2.0, 1, true)].into_iter();
            let branch = |((reward, next, terminal), weight)| Branch {
                chance: weight / weights.iter().sum::<f64>(),
                reward,
                next,
                terminal,
            };
            outcomes.zip(weights).map(branch).collect()
        };
        let candidate = |chance| Candidate { chance, branches: (0..4).map(&mut step).collect() };
        let prior = prior_of(spec.clone(), chances.map(candidate).to_vec());
        let expected = expectimax(&prior, &chances, 0, [0, 0]);
        assert!((Planner::new(&prior).unwrap().expected_return() - expected).abs() < 1e-9);
    }
}

#[test]
fn the_planner_solves_the_gridworld() {
    let world = Gridworld::new(GridworldSettings::default()).unwrap();
    let planner = Planner::new(&world.finite_prior().unwrap()).unwrap();
    // A known goal is 96/21 steps away on average. The first episode can try 14 of the 21 goals.
    let known = 16.1 - 1.1 * 96.0 / 21.0;
    assert!((planner.known_task_return() - 4.0 * known).abs() < 1e-5);
    assert!((planner.expected_return() - (4.0 + 3.0 * known)).abs() < 1e-5);
    let traces = record(&world, &planner, &world.key_of_each_goal(Key::new(0))).unwrap();
    let earned: f64 = traces.iter().flat_map(|trace| trace.episode_returns()).sum();
    assert!((earned / 21.0 - 37.2143).abs() < 1e-4, "{earned}");
}

#[test]
fn the_belief_is_even_over_the_goals_not_ruled_out() {
    for numbered in [false, true] {
        let world = Gridworld::new(GridworldSettings { numbered, ..<_>::default() }).unwrap();
        let prior = world.finite_prior().unwrap();
        let agent = PosteriorSampling::new(&prior, Redraw::EachEpisode).unwrap();
        for trace in record(&world, &agent, &Key::new(0).indices(0..10)).unwrap() {
            let beliefs = Posterior::new(&prior).unwrap().along(&trace).unwrap();
            let mut left = world.goals().to_vec();
            for (step, belief) in beliefs[1..].iter().enumerate() {
                let cell = world.cell(trace.reached.row(step));
                left.retain(|&goal| (goal == cell) == (trace.rewards[step] > 0.0));
                let chance = |goal| f64::from(left.contains(goal)) / left.len() as f64;
                assert_eq!(*belief, world.goals().iter().map(chance).collect::<Vec<_>>());
            }
        }
    }
}

#[test]
fn posterior_sampling_earns_what_it_should() {
    // The three goals of a 2×2 grid, and two steps. A right draw earns 2, 2 or 0.9. A wrong one
    // earns −0.2, unless it passes the goal on its way to the far corner, which earns 0.9.
    let small = GridworldSettings { side: 2, margin: 1, horizon: 2, episodes: 1, numbered: true };
    let each_episode = (4.9 + 0.9 - 5.0 * 0.2) / 9.0;
    // After a miss, a new draw leads to the far corner half the time, and otherwise to any of five
    // actions. The draw of the far corner now stays on a goal that it passes.
    let when_refuted = each_episode + (2.0 * (0.5 + 0.5 / 5.0) * 1.1 + 1.1) / 9.0;
    let world = Gridworld::new(small).unwrap();
    for (redraw, expected) in
        [(Redraw::EachEpisode, each_episode), (Redraw::WhenRefuted, when_refuted)]
    {
        let agent = PosteriorSampling::new(&world.finite_prior().unwrap(), redraw).unwrap();
        assert_eq!(agent.spec(), &world.spec());
        let found = evaluate(&world, None, &agent, 20_000, Key::new(0)).unwrap().total_reward;
        assert!(
            (found.mean - expected).abs() < 2.0 * found.ci95,
            "{redraw:?}: {found}, {expected}"
        );
    }
}

#[test]
fn bad_and_large_priors_are_refused() {
    type Change = fn(&mut FinitePrior);
    let cases: [(Change, &str); 8] = [
        (|prior| prior.start = 2, "`start`"),
        (|prior| prior.candidates.clear(), "the candidates"),
        (|prior| prior.candidates[1].branches.truncate(5), "candidate 1"),
        (|prior| prior.candidates[1].branches[5][0].chance = 0.2, "candidate 1, state 1, action 2"),
        (|prior| prior.candidates[0].branches[1][0].next = 2, "candidate 0, state 0, action 1"),
        (|prior| prior.observations = Rows::zeros(2, 1), "distinct"),
        (|prior| prior.spec.action = Space::Continuous(1), "discrete actions"),
        (|prior| prior.spec.episodes = 501, "1,000 steps"),
    ];
    for (change, expected) in cases {
        let mut prior = doors(0.9, 1, 2);
        change(&mut prior);
        let message = Planner::new(&prior).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_search_that_is_too_large_is_given_up() {
    let world = Gridworld::new(GridworldSettings { side: 12, horizon: 250, ..<_>::default() });
    let message = Planner::new(&world.unwrap().finite_prior().unwrap()).unwrap_err().to_string();
    assert!(message.contains("fewer tasks or steps"), "{message}");
}
