//! The classical agents against exact values, and any agent one step at a time.

use priorwise::{DeviceName, End, Key, Player, Summary};
use priorwise_core::{Agent, Environment, agent::play, evaluate};
use priorwise_rl::{
    Rl2, Rl2Settings,
    bandit::{Rule, RuleAgent},
    policy::PolicyAgent,
};

use crate::support::bandit;

fn score(pulls: usize, arms: usize, rule: Rule, trials: usize) -> Summary {
    let bandit = bandit(pulls, arms);
    let agent = RuleAgent::new(&bandit.spec(), rule).unwrap();
    bandit.expected_return(&agent, trials, Key::new(1)).unwrap()
}

#[test]
fn finite_gittins_indices_reach_the_exact_optimum_and_greedy_does_not() {
    for arms in [5, 10] {
        let optimum = bandit(10, arms).bayes_optimal_return().unwrap();
        let [gittins, greedy] =
            [Rule::GittinsFinite, Rule::Greedy].map(|rule| score(10, arms, rule, 400_000));
        assert!((gittins.mean - optimum).abs() < 2.0 * gittins.ci95, "{gittins} for {optimum}");
        assert!(greedy.mean < optimum - 2.0 * greedy.ci95, "{greedy} for {optimum}");
    }
}

#[test]
fn two_pulls_of_two_arms_match_their_closed_forms() {
    // The second pull earns 7/12 when it follows the posterior mean, and 1/2 at random. Thompson
    // sampling follows the mean with probability 2/3, and otherwise earns 5/12.
    let follows = |chance: f64| 0.5 + (7.0 * chance + 5.0 * (1.0 - chance)) / 12.0;
    for (rule, expected) in [
        (Rule::Random, follows(0.5)),
        (Rule::Greedy, follows(1.0)),
        (Rule::EpsilonGreedy { epsilon: 0.5 }, follows(0.75)),
        (Rule::Thompson, follows(2.0 / 3.0)),
        (Rule::OptimisticThompson { draws: 10_000 }, follows(1.0)),
        (Rule::Gittins { discount: 0.5 }, follows(1.0)),
        (Rule::Ucb1 { scale: 0.1 }, follows(1.0)),
        // A large bonus always prefers the untried arm.
        (Rule::Ucb1 { scale: 2.0 }, 1.0),
    ] {
        let found = score(2, 2, rule, 200_000);
        assert!(
            (found.mean - expected).abs() < 2.0 * found.ci95,
            "{rule:?}: {found} for {expected}"
        );
    }
}

#[test]
fn summed_gaps_estimate_the_return_with_less_noise() {
    let bandit = bandit(50, 4);
    let agent = RuleAgent::new(&bandit.spec(), Rule::Thompson).unwrap();
    let rewards =
        evaluate(bandit.as_ref(), None, &agent, 20_000, Key::new(2)).unwrap().total_reward;
    let gaps = score(50, 4, Rule::Thompson, 20_000);
    assert!(
        (gaps.mean - rewards.mean).abs() < 2.0 * rewards.ci95 && gaps.ci95 < rewards.ci95 / 2.0
    );
}

fn untrained(bandit: &dyn Environment) -> impl Agent + use<> {
    let settings = Rl2Settings { repeat: true, ..Rl2Settings::default() };
    let policy = Rl2::new(&bandit.spec(), settings, Key::new(0), &DeviceName::Cpu.open().unwrap());
    PolicyAgent { policy: policy.unwrap(), greedy: true }
}

#[test]
fn one_step_at_a_time_equals_a_row_of_a_batch() {
    let (bandit, keys) = (bandit(30, 7), Key::new(3).indices(0..5));
    let agent = untrained(bandit.as_ref());
    let mut player = Player::new(&agent, keys[3]);
    let mut arms = Vec::new();
    play(bandit.as_ref(), &agent, &keys, |actions, steps| {
        assert_eq!(player.act(&[0.0]).unwrap(), actions.get(3));
        player.observe(steps.reward[3], steps.reached.row(3), steps.end[3]).unwrap();
        arms.push(actions.get(3).index());
    })
    .unwrap();
    assert!(arms.len() == 30 && arms.iter().any(|&arm| arm != arms[0]));
}

#[test]
fn a_player_refuses_wrong_calls_and_goes_on() {
    let agent = untrained(bandit(1, 2).as_ref());
    let (mut player, end) = (Player::new(&agent, Key::new(0)), Some(End::Terminal));
    assert!(player.observe(1.0, &[0.0], end).unwrap_err().to_string().contains("call `act` first"));
    assert!(player.act(&[0.0, 1.0]).unwrap_err().to_string().contains("observation at step 0"));
    player.act(&[0.0]).unwrap();
    assert!(player.act(&[0.0]).unwrap_err().to_string().contains("call `observe` first"));
    assert!(
        player.observe(7.0, &[0.0], end).unwrap_err().to_string().contains("reward at step 0 is 7")
    );
    player.observe(1.0, &[0.0], end).unwrap();
    assert!(player.act(&[0.0]).unwrap_err().to_string().contains("past the end"));
}
