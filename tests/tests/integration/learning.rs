//! Each learner passes a bar that it misses when its learning rate is zero.

use std::sync::Arc;

use priorwise::{Action, DeviceName, Key};
use priorwise_core::{
    Environment, Outcome, Rng, Space, Spec, TaskFamily, TrainError, Trainer, evaluate,
    images::ImageShape, trace::record,
};
use priorwise_rl::{
    LearnedIndex, LearnedIndexSettings, Reactive, ReactiveSettings, Rl2, Rl2Settings,
    SightSettings,
    policy::{Policy, PolicyAgent},
    ppo::{Ppo, PpoSettings},
};
use rand::RngExt;

use crate::support::bandit;

#[track_caller]
fn passes_only_by_learning(
    environment: Arc<dyn Environment>,
    policy: impl Policy,
    settings: PpoSettings,
    bar: f64,
) {
    let trials = 20_000 / environment.spec().observation.width().isqrt();
    let [learning, frozen] = [settings, PpoSettings { learning_rate: 0.0, steps: 1, ..settings }]
        .map(|settings| {
            let mut ppo =
                Ppo::new(environment.clone(), policy.clone(), settings, Key::new(1)).unwrap();
            for iteration in 0..ppo.iterations() {
                ppo.iterate(iteration).unwrap();
            }
            let agent = PolicyAgent { policy: ppo.policy().clone(), greedy: false };
            evaluate(environment.as_ref(), None, &agent, trials, Key::new(2)).unwrap().total_reward
        });
    assert!(learning.mean > bar && frozen.mean < bar, "{learning} with learning, {frozen} without");
}

fn rl2(environment: &dyn Environment, repeat: bool) -> Rl2 {
    let settings = Rl2Settings { hidden: 32, head: 32, repeat, ..Rl2Settings::default() };
    Rl2::new(&environment.spec(), settings, Key::new(0), &DeviceName::Cpu.open().unwrap()).unwrap()
}

#[test]
fn rl2_nears_the_optimum_of_6_66() {
    let (bandit, settings) =
        (bandit(10, 5), PpoSettings { steps: 600_000, ..PpoSettings::FOR_RL2 });
    passes_only_by_learning(bandit.clone(), rl2(bandit.as_ref(), false), settings, 6.5);
}

#[test]
fn rl2_stays_with_a_winner_among_many_arms_by_repeating() {
    let bandit = bandit(10, 50);
    let settings = PpoSettings { steps: 300_000, entropy_weight: 0.02, ..PpoSettings::FOR_RL2 };
    passes_only_by_learning(bandit.clone(), rl2(bandit.as_ref(), true), settings, 6.2);
}

#[test]
fn the_learned_index_beats_the_75_of_greedy() {
    let (bandit, device) = (bandit(100, 5), DeviceName::Cpu.open().unwrap());
    let policy = LearnedIndex::new(
        &Environment::spec(bandit.as_ref()),
        LearnedIndexSettings::default(),
        Key::new(0),
        &device,
    );
    let settings = PpoSettings { steps: 2_000_000, ..PpoSettings::FOR_LEARNED_INDEX };
    passes_only_by_learning(bandit, policy.unwrap(), settings, 77.0);
}

/// One of three doors ends the episode, and each wrong try costs `fine`. Trials differ in length.
struct Doors {
    fine: f32,
}

impl TaskFamily for Doors {
    type Task = usize;
    type State = usize;

    fn spec(&self) -> Spec {
        Spec {
            observation: Space::Discrete(4),
            action: Space::Discrete(3),
            rewards: None,
            episodes: 3,
            horizon: 3,
        }
    }

    fn sample_task(&self, rng: &mut Rng) -> usize {
        rng.random_range(0..3)
    }

    fn start(&self, _: &usize, _: &mut Rng) -> usize {
        0
    }

    fn advance(&self, door: &usize, tries: &mut usize, action: Action<'_>, _: &mut Rng) -> Outcome {
        *tries += 1;
        let terminal = action.index() == *door;
        Outcome { reward: if terminal { 0.0 } else { -self.fine }, terminal }
    }

    fn observe(&self, tries: &usize, observation: &mut [f32]) {
        observation[0] = *tries as f32;
    }
}

#[test]
fn memory_crosses_episodes_in_a_family_of_the_users_own() {
    // Searching once costs 1 on average. Searching in every episode would cost 3.
    let (doors, settings) =
        (Arc::new(Doors { fine: 1.0 }), PpoSettings { steps: 300_000, ..PpoSettings::FOR_RL2 });
    passes_only_by_learning(doors.clone(), rl2(doors.as_ref(), false), settings, -1.2);
}

#[test]
fn an_overflowing_loss_and_an_unsuitable_environment_are_named() {
    let doors = Arc::new(Doors { fine: 1e30 });
    let mut ppo =
        Ppo::new(doors.clone(), rl2(doors.as_ref(), false), PpoSettings::FOR_RL2, Key::new(0))
            .unwrap();
    assert!(matches!(ppo.iterate(0), Err(TrainError::NonFinite { .. })));

    let (spec, device) = (TaskFamily::spec(doors.as_ref()), DeviceName::Cpu.open().unwrap());
    let refusal = LearnedIndex::new(&spec, LearnedIndexSettings::default(), Key::new(0), &device);
    assert!(refusal.unwrap_err().to_string().contains("needs a bandit"));
}

/// An image lights a pixel in its left or right half, and then goes dark. The second push costs
/// its squared distance from ½ that way.
struct Flash;

impl TaskFamily for Flash {
    type Task = usize;
    type State = Option<usize>;

    fn spec(&self) -> Spec {
        let (observation, action) = (Space::Image(ImageShape::grey(6)), Space::Continuous(1));
        Spec { observation, action, rewards: None, episodes: 1, horizon: 2 }
    }

    fn sample_task(&self, rng: &mut Rng) -> usize {
        rng.random_range(0..36)
    }

    fn start(&self, &pixel: &usize, _: &mut Rng) -> Option<usize> {
        Some(pixel)
    }

    fn advance(
        &self,
        pixel: &usize,
        lit: &mut Option<usize>,
        push: Action<'_>,
        _: &mut Rng,
    ) -> Outcome {
        // The first push earns nothing, or its reward would tell the side.
        let wanted = if pixel % 6 < 3 { -0.5 } else { 0.5 };
        let reward = if lit.take().is_some() { 0.0 } else { -(push.vector()[0] - wanted).powi(2) };
        Outcome { reward, terminal: false }
    }

    fn observe(&self, lit: &Option<usize>, image: &mut [f32]) {
        image.iter_mut().enumerate().for_each(|(at, value)| *value = f32::from(Some(at) == *lit));
    }
}

#[test]
fn rl2_remembers_an_image_and_acts_continuously() {
    let (spec, device) = (TaskFamily::spec(&Flash), DeviceName::Cpu.open().unwrap());
    let ppo = PpoSettings {
        steps: 40_000,
        advantage_lambda: 0.9,
        entropy_weight: 0.0,
        ..PpoSettings::FOR_RL2
    };
    // Without the image, the best push is 0, which earns −0.25.
    for (pool, strip) in [(1, 0), (3, 1)] {
        let sight = SightSettings { pool, strip, filters: 4, features: 16 };
        let settings = Rl2Settings { hidden: 16, head: 16, sight, ..Rl2Settings::default() };
        let policy = Rl2::new(&spec, settings, Key::new(0), &device).unwrap();
        passes_only_by_learning(Arc::new(Flash), policy, ppo, -0.1);
    }
    let forgetful = Reactive::plain(&spec, ReactiveSettings::default(), Key::new(0), &device);
    passes_only_by_learning(Arc::new(Flash), forgetful.unwrap(), ppo, -0.35);
}

#[test]
fn a_trial_that_ends_early_leaves_the_others_memories_alone() {
    let (doors, keys) = (Doors { fine: 1.0 }, Key::new(0).indices(0..40));
    let settings = PpoSettings { steps: 20_000, ..PpoSettings::FOR_RL2 };
    let mut ppo =
        Ppo::new(Arc::new(Doors { fine: 1.0 }), rl2(&doors, false), settings, Key::new(1)).unwrap();
    (0..ppo.iterations()).for_each(|iteration| _ = ppo.iterate(iteration).unwrap());
    let agent = PolicyAgent { policy: ppo.policy().clone(), greedy: false };
    let together = record(&doors, &agent, &keys).unwrap();
    assert!(together.iter().any(|trace| trace.len() != together[0].len()));
    for (trace, &key) in together.iter().zip(&keys) {
        assert_eq!(record(&doors, &agent, &[key]).unwrap(), std::slice::from_ref(trace));
    }
}
