//! The conjugate posterior and the classical agents.

mod reference;
mod worlds;

use priorwise_classic::mdp::{Mdp, MdpSettings};
use priorwise_core::{
    Actions, Agent, End, Environment, Key, Rows, Space, Spec, Steps, Summary,
    trace::{Trace, record},
};
use priorwise_rl::{
    SetupError,
    tabular::{Plan, Posterior, Prior, Rule, RuleAgent},
};
use reference::{ACTIONS, Reference, STATES, Step};
use worlds::{Chain, Leaky};

const PRIOR: Prior =
    Prior { prior_concentration: 0.4, prior_mean: 0.3, prior_deviation: 0.8, prior_noise: 1.2 };

fn assert_covers(values: impl IntoIterator<Item = f64>, expected: f64) {
    let found = Summary::of(&values.into_iter().collect::<Vec<_>>());
    assert!((found.mean - expected).abs() <= 2.0 * found.ci95, "{found} for {expected}");
}

fn traces(world: &dyn Environment, rule: Rule, prior: Prior, trials: usize) -> Vec<Trace> {
    let agent = RuleAgent::new(&world.spec(), rule, prior).unwrap();
    record(world, &agent, &Key::new(0).indices(0..trials)).unwrap()
}

fn steps_of(trace: &Trace) -> Vec<Step> {
    let step = |at: usize| {
        let terminal = trace.ends[at] == Some(End::Terminal);
        let next = if terminal { STATES } else { trace.reached.row(at)[0] as usize };
        let (state, action) = (trace.observations.row(at)[0], trace.actions.get(at).index());
        (state as usize, action, trace.rewards[at].into(), next)
    };
    (0..trace.len()).map(step).collect()
}

/// A random agent's steps, which include terminal ones, and the posterior after them.
fn experience() -> (Vec<Step>, Posterior) {
    let all = traces(&Leaky::new(), Rule::Random, PRIOR, 8);
    let past = all.iter().map(steps_of).find(|past| past.iter().any(|step| step.3 == STATES));
    let (past, mut posterior) =
        (past.unwrap(), Posterior::new(&Leaky::new().spec(), PRIOR).unwrap());
    for &(state, action, reward, next) in &past {
        posterior.update(state, action, reward as f32, (next < STATES).then_some(next));
    }
    (past, posterior)
}

#[test]
fn the_mean_and_its_plan_match_closed_forms() {
    let ((past, posterior), mut plan) = (experience(), Plan::default());
    let (reference, mean) =
        (Reference { rule: Rule::Greedy, prior: PRIOR, past: &past }, posterior.mean());
    plan.solve(mean, mean.rewards(), 4);
    let assert_close = |ours: f32, theirs: f64| assert!((f64::from(ours) - theirs).abs() < 1e-5);
    for pair in 0..STATES * ACTIONS {
        let (state, action) = (pair / ACTIONS, pair % ACTIONS);
        assert_close(mean.rewards()[pair], reference.reward(state, action));
        for (next, chance) in reference.chances(state, action).into_iter().enumerate() {
            assert_close(mean.chance(pair, (next < STATES).then_some(next)), chance);
        }
        for left in 1..=4 {
            let expected = reference.action_values(state, left)[action];
            assert_close(plan.action_values(left, state)[action], expected);
        }
    }
}

#[test]
fn draws_have_the_moments_of_the_posterior() {
    let (past, posterior) = experience();
    let reference = Reference { rule: Rule::Psrl, prior: PRIOR, past: &past };
    let mut draws = vec![posterior.mean().clone(); 10_000];
    posterior.sample(&mut draws, &mut Key::new(0).rng());
    for pair in 0..STATES * ACTIONS {
        let (state, action) = (pair / ACTIONS, pair % ACTIONS);
        let (visits, mean) =
            (reference.visits(state, action) as f64, reference.reward(state, action));
        let squares = draws.iter().map(|draw| (f64::from(draw.rewards()[pair]) - mean).powi(2));
        assert_covers(squares, 1.0 / (1.0 / 0.64 + visits / 1.44));
        for (next, mean) in reference.chances(state, action).into_iter().enumerate() {
            let next = (next < STATES).then_some(next);
            let squares =
                draws.iter().map(|draw| (f64::from(draw.chance(pair, next)) - mean).powi(2));
            assert_covers(squares, mean * (1.0 - mean) / (1.6 + visits + 1.0));
        }
    }
}

/// How `rule` ranks the actions of step `at`, with `left` steps to go and a plan from `planned`.
fn preferences(rule: Rule, steps: &[Step], [planned, at, left]: [usize; 3]) -> [f64; ACTIONS] {
    let [then, now] =
        [planned, at].map(|end| Reference { rule, prior: PRIOR, past: &steps[..end] });
    let state = steps[at].0;
    match rule {
        Rule::BonusPlanner { depth, .. } => now.action_values(state, left.min(depth)),
        Rule::E3 { known, .. } if now.is_unknown(state, known) => {
            std::array::from_fn(|action| -(now.visits(state, action) as f64))
        }
        Rule::E3 { known, escape } => match then.escapes(state, left, known) {
            chances if chances.iter().any(|&chance| chance > escape.into()) => chances,
            _ => then.action_values(state, left),
        },
        _ => then.action_values(state, left),
    }
}

#[test]
fn each_planning_rule_acts_as_an_independent_implementation_does() {
    for rule in [
        Rule::Greedy,
        Rule::Beb { bonus: 2.0 },
        Rule::CountBonus { bonus: 1.5 },
        Rule::BonusPlanner { bonus: 1.0, depth: 2 },
        Rule::Ucrl2 { scale: 0.1 },
        Rule::RMax { known: 2 },
        Rule::E3 { known: 2, escape: 0.37 },
    ] {
        for trace in traces(&Leaky::new(), rule, PRIOR, 40) {
            let steps = steps_of(&trace);
            for episode in trace.episodes() {
                let mut planned = episode.start;
                for (at, left) in episode.zip((1..=3).rev()) {
                    let (state, action, ..) = steps[at];
                    let values = preferences(rule, &steps, [planned, at, left]);
                    assert!(values[action] > values[1 - action] - 1e-4, "{rule:?}, step {at}");
                    let after = Reference { rule, prior: PRIOR, past: &steps[..=at] };
                    if let Rule::RMax { known } | Rule::E3 { known, .. } = rule
                        && after.visits(state, action) == known
                    {
                        planned = at + 1;
                    }
                }
            }
        }
    }
}

#[test]
fn the_random_rules_explore_as_often_as_they_should() {
    const TRIALS: usize = 4_000;
    let (observation, action) = (Space::Discrete(1), Space::Discrete(2));
    let spec = Spec { observation, action, rewards: None, episodes: 1_000, horizon: 1 };
    // Action 0 is seen to pay exactly one prior deviation above the prior mean. Φ(1) = 0.8413.
    let prior = Prior { prior_noise: 1e-4, ..Prior::default() };
    for (rule, expected) in [
        (Rule::Random, 0.5),
        (Rule::Greedy, 0.0),
        (Rule::EpsilonGreedy { epsilon: 0.2 }, 0.1),
        (Rule::Psrl, 1.0 - 0.8413),
        (Rule::OptimisticPsrl { draws: 5 }, 1.0 - 0.8413_f64.powi(5)),
    ] {
        let agent = RuleAgent::new(&spec, rule, prior).unwrap();
        let (mut actor, states) =
            (agent.begin(&Key::new(0).indices(0..TRIALS)), Rows::zeros(TRIALS, 1));
        let (reward, end) = (vec![2.0; TRIALS], vec![Some(End::Terminal); TRIALS]);
        actor.act(&states);
        let steps = Steps { reward, end, ..Steps::new(&spec, TRIALS) };
        actor.observe(&Actions::Discrete(vec![0; TRIALS]), &steps);
        let actions = actor.act(&states);
        assert_covers((0..TRIALS).map(|trial| actions.get(trial).index() as f64), expected);
    }
}

#[test]
fn explorers_find_the_end_of_a_chain_and_greedy_agents_do_not() {
    let prior = Prior {
        prior_concentration: 0.002,
        prior_mean: 0.0,
        prior_deviation: 1.0,
        prior_noise: 0.01,
    };
    let last_return = |rule| {
        let last = |trace: &Trace| *trace.episode_returns().last().unwrap();
        traces(&Chain, rule, prior, 20).iter().map(last).sum::<f64>() / 20.0
    };
    for rule in [Rule::Random, Rule::Greedy, Rule::EpsilonGreedy { epsilon: 0.1 }] {
        assert!(last_return(rule) < 0.3, "{rule:?}: {}", last_return(rule));
    }
    for rule in [
        Rule::Psrl,
        Rule::OptimisticPsrl { draws: 3 },
        Rule::Ucrl2 { scale: 0.05 },
        Rule::Beb { bonus: 0.5 },
        Rule::CountBonus { bonus: 0.3 },
        Rule::BonusPlanner { bonus: 0.5, depth: Chain::LENGTH },
        Rule::RMax { known: 1 },
        Rule::E3 { known: 1, escape: 0.5 },
    ] {
        assert!(last_return(rule) > 0.8, "{rule:?}: {}", last_return(rule));
    }
}

#[test]
fn a_trial_does_not_depend_on_its_batch() {
    for rule in [Rule::OptimisticPsrl { draws: 2 }, Rule::Ucrl2 { scale: 0.1 }] {
        let agent = RuleAgent::new(&Leaky::new().spec(), rule, PRIOR).unwrap();
        let alone = record(&Leaky::new(), &agent, &[Key::new(0).index(5)]).unwrap();
        assert_eq!(alone[0], traces(&Leaky::new(), rule, PRIOR, 8)[5]);
    }
}

#[test]
fn the_bonus_planner_beats_the_published_rl2() {
    let mdp = Mdp::new(MdpSettings::default()).unwrap();
    let rule = Rule::BonusPlanner { bonus: 0.5, depth: 3 };
    let agent = RuleAgent::new(&mdp.spec(), rule, Prior::default()).unwrap();
    let score = mdp.expected_return(&agent, 2_000, Key::new(0)).unwrap();
    assert!(score.mean - score.ci95 > 160.0, "{score}");
}

#[test]
fn unsuitable_spaces_and_bad_constants_are_refused() {
    let spec = Chain.spec();
    for spec in [
        Spec { observation: Space::Continuous(2), ..spec.clone() },
        Spec { action: Space::Continuous(1), ..spec.clone() },
        Spec { observation: Space::Discrete(usize::MAX), ..spec.clone() },
    ] {
        let refused = RuleAgent::new(&spec, Rule::Greedy, PRIOR);
        assert!(matches!(refused, Err(SetupError::Unsuitable { .. })));
    }
    for (name, rule, prior) in [
        ("draws", Rule::OptimisticPsrl { draws: 0 }, PRIOR),
        ("bonus", Rule::Beb { bonus: f32::NAN }, PRIOR),
        ("depth", Rule::BonusPlanner { bonus: 1.0, depth: 0 }, PRIOR),
        ("prior_noise", Rule::Psrl, Prior { prior_noise: 0.0, ..PRIOR }),
    ] {
        assert!(RuleAgent::new(&spec, rule, prior).unwrap_err().to_string().contains(name));
    }
}
