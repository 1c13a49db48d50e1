//! The learners. Their settings were chosen on other tasks than the test's.

use std::sync::Arc;

use priorwise_classic::cart_pole::{CartPole, CartPoleSettings};
use priorwise_core::{Key, Trainer, family::task_of};
use priorwise_fewshot::{
    MetaTrainer, Method, Training,
    gradient::{Adaptation, Maml, MamlSettings},
    process::{NeuralProcess, ProcessSettings},
};
use priorwise_gp::RefittedGp;
use priorwise_ops::{Activation, Network};
use priorwise_rl::{
    Reactive,
    control::{
        Encoding, Learned, LearnedSettings, PlannerSettings, Trajectory, TransitionSettings,
        Transitions,
    },
    policy::PolicyAgent,
    ppo::{Ppo, PpoSettings},
};
use serde::Serialize;

use super::task::{Task, encoding, policy_encoding};
use crate::reproduce::{Tier, few_shot, workplace::Bench};

/// The network of a meta-learned model.
#[derive(Clone, Serialize)]
enum Model {
    Process(ProcessSettings),
    Maml { hidden: Vec<usize>, settings: MamlSettings },
}

/// A model that trains on the recorded trials, and then serves the planner.
#[derive(Clone, Serialize)]
pub struct Pretrained {
    model: Model,
    rows: TransitionSettings,
    training: Training,
    use_of_context: LearnedSettings,
}

impl Pretrained {
    pub fn process(tier: Tier) -> Self {
        let (width, iterations, tasks, support, queries) = match tier {
            Tier::Smoke => (4, 2, 2, 2, 2),
            Tier::Quick => (64, 4_000, 8, 80, 64),
            Tier::Full => (64, 25_000, 8, 80, 64),
        };
        let (encoder, decoder) = (3, vec![width; 3]);
        let cnp = ProcessSettings::cnp();
        Self {
            model: Model::Process(ProcessSettings { width, encoder, decoder, ..cnp }),
            rows: TransitionSettings { support, queries },
            training: Training { iterations, tasks, learning_rate: 3e-3, ..Training::default() },
            use_of_context: LearnedSettings::default(),
        }
    }

    /// The same network, which never sees a context.
    pub fn multitask(tier: Tier) -> Self {
        let mut same = Self::process(tier);
        (same.rows.support, same.use_of_context.memory) = (0, 0);
        same
    }

    /// A network of the size of the process's decoder.
    pub fn maml(tier: Tier) -> Self {
        let (width, steps, test_steps) = if tier == Tier::Smoke { (4, 1, 1) } else { (64, 3, 30) };
        let adaptation = Adaptation { test_steps, guarded: true, ..Adaptation::new(steps, 0.05) };
        let settings = MamlSettings { adaptation, fit_noise: false, ..MamlSettings::default() };
        Self { model: Model::Maml { hidden: vec![width; 3], settings }, ..Self::process(tier) }
    }

    pub fn play(&self, task: &Task, bench: &Bench) -> anyhow::Result<Vec<Trajectory>> {
        let encoding = encoding(&task.family)?.compressed(true);
        let (shape, key, device) = (encoding.shape(), task.keys.weights, &bench.device);
        match &self.model {
            Model::Process(settings) => {
                let process = NeuralProcess::new(shape, None, settings.clone(), key, device)?;
                self.train_and_plan(process, encoding, task, bench)
            }
            Model::Maml { hidden, settings } => {
                let widths = [&[shape.inputs], &hidden[..], &[shape.target.outputs()]].concat();
                let network = Network::dense(&widths, Activation::Relu);
                let maml = Maml::new(shape, network, *settings, key, device)?;
                self.train_and_plan(maml, encoding, task, bench)
            }
        }
    }

    fn train_and_plan(
        &self,
        method: impl Method + Sync,
        encoding: Encoding,
        task: &Task,
        bench: &Bench,
    ) -> anyhow::Result<Vec<Trajectory>> {
        let source = Arc::new(Transitions::new(task.training()?, &encoding, self.rows)?);
        let trainer = MetaTrainer::new(method, source, self.training, task.keys.training)?;
        let learner = few_shot::train(bench, "training", trainer)?;
        let dynamics = Learned::new(learner, encoding, self.use_of_context)?;
        task.plan_in(dynamics, task.protocol.planner, &task.test_keys())
    }
}

/// A GP that starts from nothing on each task.
#[derive(Clone, Serialize)]
pub struct Pilco {
    gp: RefittedGp,
    refit_every: usize,
}

impl Pilco {
    pub fn new() -> Self {
        let gp = RefittedGp { length_spread: 2.0, noise_share: 0.01, ..RefittedGp::default() };
        Self { gp, refit_every: 10 }
    }

    pub fn play(&self, task: &Task) -> anyhow::Result<Vec<Trajectory>> {
        let dynamics = Learned::new(self.gp.clone(), encoding(&task.family)?, <_>::default())?;
        let (adapt_every, planner) = (self.refit_every, task.protocol.planner);
        let settings = PlannerSettings { random_episodes: 1, adapt_every, ..planner };
        task.plan_in(dynamics, settings, &task.test_keys())
    }
}

/// PPO that starts from nothing on each task, with discrete forces.
#[derive(Clone, Copy, Serialize)]
pub struct ModelFree {
    forces: usize,
    hidden: usize,
    pub episodes: usize,
    pub ppo: PpoSettings,
}

impl ModelFree {
    pub fn new(tier: Tier, horizon: usize) -> Self {
        let (hidden, episodes, trials, epochs) = match tier {
            Tier::Smoke => (4, 2, 2, 1),
            Tier::Quick => (32, 1_024, 16, 4),
            Tier::Full => (32, 8_192, 16, 4),
        };
        let ppo = PpoSettings {
            steps: episodes * horizon,
            trials,
            epochs,
            minibatches: 2,
            learning_rate: 0.025,
            discount: 0.95,
            advantage_lambda: 0.8,
            entropy_weight: 0.02,
            ..PpoSettings::FOR_RL2
        };
        Self { forces: 7, hidden, episodes, ppo }
    }

    fn untrained(&self, family: &CartPole, key: Key, bench: &Bench) -> anyhow::Result<Reactive> {
        Ok(Reactive::new(policy_encoding(family)?, self.hidden, key, &bench.device)?)
    }

    /// The test trials. They are no longer than PPO's first batch, so the policy is its first.
    pub fn play(&self, task: &Task, bench: &Bench) -> anyhow::Result<Vec<Trajectory>> {
        let settings = CartPoleSettings { forces: self.forces, ..task.protocol.family };
        let family = CartPole::new(settings)?;
        let policy = self.untrained(&family, task.keys.weights, bench)?;
        Ok(Trajectory::record(&family, &PolicyAgent { policy, greedy: false }, &task.test_keys())?)
    }

    /// The mean return of each batch of a whole run on the masses of the trial `key`.
    pub fn learn(&self, task: &Task, key: Key, bench: &Bench) -> anyhow::Result<Vec<f64>> {
        let settings =
            CartPoleSettings { forces: self.forces, episodes: 1, ..task.protocol.family };
        let family = CartPole::new(settings)?.only(task_of(&task.family, key))?;
        let policy = self.untrained(&family, key.child("weights"), bench)?;
        let mut ppo = Ppo::new(Arc::new(family), policy, self.ppo, key.child("training"))?;
        (0..ppo.iterations()).map(|iteration| Ok(ppo.iterate(iteration)?.mean_return)).collect()
    }
}
