//! The belief model.

mod learning;
mod naive;
mod objective;
mod usage;

use priorwise_core::{Action, End, Key, Rng, Space, Spec, trace::Trace};
use priorwise_ops::DeviceName;
use priorwise_rl::belief::{BeliefModel, BeliefSettings, RewardInputs, RewardLoss};
use rand::RngExt;

fn spec(observation: Space, action: Space) -> Spec {
    Spec { observation, action, rewards: Some([-1.0, 3.0]), episodes: 3, horizon: 4 }
}

fn model(spec: &Spec, settings: BeliefSettings) -> BeliefModel {
    BeliefModel::new(spec, settings, Key::new(1), &DeviceName::Cpu.open().unwrap()).unwrap()
}

/// Small models with both decoders, which between them have every kind of space and of loss.
fn cases() -> [(Spec, BeliefSettings); 3] {
    let small = BeliefSettings {
        embedding: 6,
        memory: 7,
        latent: 2,
        decoder: 32,
        reward_weight: 0.7,
        transition_weight: 0.4,
        reward_unit: 2.0,
        change_unit: 0.5,
        ..BeliefSettings::default()
    };
    let by_place = BeliefSettings { reward_inputs: RewardInputs::Reached, ..small };
    [
        (spec(Space::Continuous(2), Space::Continuous(3)), small),
        (spec(Space::Discrete(3), Space::Discrete(2)), BeliefSettings { decoder: 5, ..by_place }),
        (
            spec(Space::Discrete(2), Space::Discrete(2)),
            BeliefSettings { reward_loss: RewardLoss::Bernoulli, ..small },
        ),
    ]
}

fn element(space: &Space, rng: &mut Rng) -> Vec<f32> {
    match *space {
        Space::Discrete(count) => vec![rng.random_range(0..count) as f32],
        _ => (0..space.width()).map(|_| rng.random_range(-1.0..1.0)).collect(),
    }
}

/// Trials of these `lengths` in which everything is random.
fn noise(spec: &Spec, lengths: &[usize]) -> Vec<Trace> {
    let mut rng = Key::new(2).rng();
    let trace = |&length: &usize| {
        let mut trace = Trace::new(spec);
        for step in 1..=length {
            let action = element(&spec.action, &mut rng);
            trace.actions.push(match spec.action {
                Space::Discrete(_) => Action::Discrete(action[0] as usize),
                _ => Action::Continuous(&action),
            });
            trace.observations.push(&element(&spec.observation, &mut rng));
            trace.reached.push(&element(&spec.observation, &mut rng));
            trace.rewards.push(rng.random_range(-1.0..3.0));
            trace.ends.push(step.is_multiple_of(spec.horizon).then_some(End::TimeLimit));
        }
        trace
    };
    lengths.iter().map(trace).collect()
}

fn each(traces: &[Trace]) -> Vec<&Trace> {
    traces.iter().collect()
}
