//! Beliefs about hidden tasks, learned from logs of random behaviour.

use priorwise_core::{Action, Key, Rng, Space, Spec, trace::Trace};
use priorwise_ops::read;
use priorwise_rl::belief::{BeliefModel, BeliefSettings, BeliefTrainer, RewardLoss, Transition};
use rand::RngExt;

use super::{each, model};

const STEPS: usize = 10;

fn spec(observation: Space, action: Space) -> Spec {
    Spec { observation, action, rewards: Some([0.0, 1.0]), episodes: 1, horizon: STEPS }
}

/// Models trained on trials from `draw` with learning on and off.
fn train(
    spec: &Spec,
    settings: BeliefSettings,
    draw: impl Fn(&mut Rng) -> Trace,
) -> [BeliefModel; 2] {
    [(400, 1e-2), (3, 0.0)].map(|(updates, rate)| {
        let settings = BeliefSettings { embedding: 16, memory: 16, latent: 2, ..settings };
        let (mut trainer, mut rng) = (BeliefTrainer::new(model(spec, settings)), Key::new(8).rng());
        for number in 0..updates {
            let traces: Vec<_> = (0..16).map(|_| draw(&mut rng)).collect();
            let rate = rate * (1.0 - number as f64 / updates as f64);
            trainer.update(&each(&traces), number, rate, Key::new(9).index(number as u64)).unwrap();
        }
        trainer.model().clone()
    })
}

/// The transition decoder's loss on one pair, over fresh trials.
fn transition_loss(model: &BeliefModel, draw: impl Fn(&mut Rng) -> Trace) -> f32 {
    let traces: Vec<_> =
        Key::new(10).indices(0..500).iter().map(|key| draw(&mut key.rng())).collect();
    read(model.elbo_terms(&each(&traces), Key::new(11)).unwrap())[1] / (STEPS * (STEPS + 1)) as f32
}

fn push(trace: &mut Trace, from: &[f32], action: Action<'_>, reward: f32, to: &[f32]) {
    trace.observations.push(from);
    trace.actions.push(action);
    trace.rewards.push(reward);
    trace.reached.push(to);
    trace.ends.push(None);
}

#[test]
fn the_reward_decoder_gives_the_posterior_over_which_arm_pays() {
    let spec = spec(Space::Discrete(1), Space::Discrete(3));
    let pulls = |arms: &[usize], paying: usize| {
        let mut trace = Trace::new(&spec);
        for &arm in arms {
            push(&mut trace, &[0.0], Action::Discrete(arm), f32::from(arm == paying), &[0.0]);
        }
        trace
    };
    let draw = |rng: &mut Rng| {
        let [paying, arms @ ..] = [(); STEPS + 1].map(|()| rng.random_range(0..3));
        pulls(&arms, paying)
    };
    // The greatest error in any arm's chance: before any pull, after a miss and after a hit.
    let error = |model: &BeliefModel| {
        let (history, every_arm) = (pulls(&[0, 2], 2), pulls(&[0, 1, 2], 0));
        let beliefs = &model.beliefs(&[&history]).unwrap()[0];
        let query = |at: usize| (beliefs.row(at / 3), Transition::of(&every_arm, at % 3));
        let queries: Vec<_> = (0..9).map(query).collect();
        let found = model.expected_rewards(&queries, 200, Key::new(12)).unwrap();
        let exact = [[1.0 / 3.0; 3], [0.0, 0.5, 0.5], [0.0, 0.0, 1.0]].concat();
        found.iter().zip(exact).map(|(found, exact)| (found - exact).abs()).fold(0.0, f32::max)
    };
    for reward_loss in [RewardLoss::Squared, RewardLoss::Bernoulli] {
        let settings = BeliefSettings { reward_loss, kl_weight: 0.02, ..BeliefSettings::default() };
        let [on, off] = train(&spec, settings, draw).each_ref().map(error);
        assert!(on < 0.1 && off > 0.4, "{reward_loss:?}: {on} and {off}");
    }
}

fn dynamics() -> BeliefSettings {
    BeliefSettings { reward_weight: 0.0, transition_weight: 1.0, ..BeliefSettings::default() }
}

#[test]
fn the_transition_decoder_finds_a_faint_wind() {
    let spec = spec(Space::Continuous(2), Space::Continuous(2));
    let draw = |rng: &mut Rng| {
        let mut uniform = |limit: f32| [(); 2].map(|()| rng.random_range(-limit..limit));
        let (wind, mut from, mut trace) = (uniform(0.08), [0.0; 2], Trace::new(&spec));
        for _ in 0..STEPS {
            let action = uniform(1.0);
            let to = [0, 1].map(|axis| from[axis] + 0.1 * action[axis] + wind[axis]);
            push(&mut trace, &from, Action::Continuous(&action), 0.0, &to);
            from = to;
        }
        trace
    };
    // The wind's variance is 0.43 in units of 0.1. The position gives some of it away, but with
    // no belief the best linear guess, even one that is told the time, leaves 0.15.
    let [on, off] = train(&spec, dynamics(), draw).map(|model| transition_loss(&model, draw));
    assert!(on < 0.08 && off > 0.43, "{on} and {off}");
}

#[test]
fn the_transition_decoder_finds_which_way_a_ring_turns() {
    let spec = spec(Space::Discrete(3), Space::Discrete(1));
    let draw = |rng: &mut Rng| {
        let (turn, mut trace) = (rng.random_range(1..=2), Trace::new(&spec));
        for step in 0..STEPS {
            let [from, to] = [step, step + 1].map(|step| [(step * turn % 3) as f32]);
            push(&mut trace, &from, Action::Discrete(0), 0.0, &to);
        }
        trace
    };
    // With no belief the loss is ln 2, and with the exact one it is ln 2 at one prefix of eleven.
    let [on, off] = train(&spec, dynamics(), draw).map(|model| transition_loss(&model, draw));
    assert!((0.06..0.1).contains(&on) && off > 0.69, "{on} and {off}");
}
