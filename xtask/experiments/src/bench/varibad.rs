//! The `varibad` workload: belief updates on one batch of stored trials.

use priorwise::{Key, cli::Common};
use priorwise_core::{
    Actions, Arrays, Rows, Scalars, Space, Spec, TrainError, Trainer, arrays::MissingArray,
    settings::within, trace::Trace,
};
use priorwise_rl::belief::{BeliefModel, BeliefSettings, BeliefTrainer, RewardInputs};
use rand::RngExt;

use super::workloads::{Prepared, Sizes, values};

const EMBEDDING: usize = 64;

/// Every prefix decodes every reward. The steps are random, so that no two can be merged.
/// The operations are those of plain matrix products.
pub(super) fn prepare(sizes: &Sizes, common: &Common) -> Prepared {
    let [trials, length, state, action, hidden, latent, decoder] = values(sizes);
    within("trials × length × (state + action)", trials * length * (state + action), 1..=1 << 27)?;
    let (observation, rewards) = (Space::Continuous(state), None);
    let spec = Spec {
        observation,
        action: Space::Continuous(action),
        rewards,
        episodes: 1,
        horizon: length,
    };
    let settings = BeliefSettings {
        embedding: EMBEDDING,
        memory: hidden,
        latent,
        decoder,
        kl_weight: 0.05,
        reward_inputs: RewardInputs::Reached,
        ..BeliefSettings::default()
    };
    let key = Key::new(common.seed());
    let model = BeliefModel::new(&spec, settings, key.child("model"), &common.device.open()?)?;

    let mut rng = key.child("trials").rng();
    let mut rows = |width: usize| {
        // This range has unit variance.
        Rows::new(width, (0..length * width).map(|_| rng.random_range(-1.732..1.732)).collect())
    };
    let trace = |_| Trace {
        observations: rows(state),
        actions: Actions::Continuous(rows(action)),
        rewards: rows(1).values().to_vec(),
        reached: rows(state),
        ends: vec![None; length],
    };
    let traces = (0..trials).map(trace).collect();

    let per_step = EMBEDDING * (state + action + 1)
        + hidden * (3 * (EMBEDDING + hidden) + 2 * latent)
        + (length + 1) * decoder * (decoder + 1);
    let operations = 6.0 * per_step as f64 * (trials * length) as f64;
    Ok((Box::new(Stored { trainer: BeliefTrainer::new(model), traces, key }), operations))
}

struct Stored {
    trainer: BeliefTrainer,
    traces: Vec<Trace>,
    key: Key,
}

impl Trainer for Stored {
    fn iterations(&self) -> usize {
        usize::MAX
    }

    fn step(&mut self, iteration: usize) -> Result<Scalars, TrainError> {
        let (traces, key) = (Vec::from_iter(&self.traces), self.key.index(iteration as u64));
        Ok(self.trainer.update(&traces, iteration, 1e-3, key)?.scalars())
    }

    fn state(&self) -> Arrays {
        self.trainer.state()
    }

    fn restore(&mut self, state: &Arrays) -> Result<(), MissingArray> {
        self.trainer.restore(state)
    }
}
