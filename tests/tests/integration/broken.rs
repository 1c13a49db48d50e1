//! Environments that break in the middle of training.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use priorwise::{DeviceName, Key};
use priorwise_core::{
    Action, Actions, Environment, EnvironmentError, Outcome, Rng, Rows, Space, Spec, Steps,
    TaskFamily, Trainer, Trials,
};
use priorwise_rl::{
    Rl2, Rl2Settings,
    ppo::{Ppo, PpoSettings},
};
use priorwise_run::{Checkpoint, Run};

const TRIALS: usize = 4;

/// After three iterations, its trials give a NaN at step 2, if it `leaks`.
struct Tap {
    drawn: AtomicUsize,
    leaks: bool,
}

impl TaskFamily for Tap {
    type Task = bool;
    type State = f32;

    fn spec(&self) -> Spec {
        let (observation, action) = (Space::Continuous(1), Space::Discrete(2));
        Spec { observation, action, rewards: None, episodes: 1, horizon: 5 }
    }

    fn sample_task(&self, _: &mut Rng) -> bool {
        self.drawn.fetch_add(1, Relaxed) >= 3 * TRIALS && self.leaks
    }

    fn start(&self, _: &bool, _: &mut Rng) -> f32 {
        0.0
    }

    fn advance(&self, &leaks: &bool, level: &mut f32, action: Action<'_>, _: &mut Rng) -> Outcome {
        *level = if leaks && *level == 2.0 { f32::NAN } else { *level + 1.0 };
        Outcome { reward: action.index() as f32, terminal: false }
    }

    fn observe(&self, level: &f32, observation: &mut [f32]) {
        observation[0] = *level;
    }
}

/// Written by hand around a sound tap. After three iterations, its rows are too wide at step 2.
struct Hose(Tap);

struct Flow<'a> {
    inner: Box<dyn Trials + 'a>,
    wide: Option<Rows>,
    steps: usize,
}

impl Environment for Hose {
    fn spec(&self) -> Spec {
        TaskFamily::spec(&self.0)
    }

    fn begin(&self, keys: &[Key]) -> Result<Box<dyn Trials + '_>, EnvironmentError> {
        let wide = (self.0.drawn.load(Relaxed) >= 3 * TRIALS).then(|| Rows::zeros(keys.len(), 2));
        Ok(Box::new(Flow { inner: self.0.begin(keys)?, wide, steps: 0 }))
    }
}

impl Trials for Flow<'_> {
    fn observations(&self) -> &Rows {
        self.wide.as_ref().filter(|_| self.steps == 3).unwrap_or(self.inner.observations())
    }

    fn step(&mut self, actions: &Actions) -> Result<&Steps, EnvironmentError> {
        self.steps += 1;
        self.inner.step(actions)
    }

    fn over(&self) -> bool {
        self.inner.over()
    }
}

#[test]
fn training_names_the_environment_and_the_step_and_keeps_its_checkpoint() {
    let tap = |leaks| Tap { drawn: AtomicUsize::new(0), leaks };
    let cases: [(Arc<dyn Environment>, _); 2] = [
        (Arc::new(tap(true)), "`Tap`: the observation at step 2 has NaN at index 0 of 1"),
        (
            Arc::new(Hose(tap(false))),
            "`Hose`: the number of values in an observation at step 2 is 2, not 1",
        ),
    ];
    for (environment, cause) in cases {
        let (folder, device) = (tempfile::tempdir().unwrap(), DeviceName::Cpu.open().unwrap());
        let policy = Rl2::new(&environment.spec(), Rl2Settings::default(), Key::new(0), &device);
        let settings = PpoSettings { trials: TRIALS, ..PpoSettings::FOR_RL2 };
        let mut ppo = Ppo::new(environment, policy.unwrap(), settings, Key::new(1)).unwrap();
        let mut run = Run::create(folder.path(), (), &ppo, false).unwrap();
        run.checkpoint_interval = Duration::ZERO;
        assert_eq!(
            run.train(&mut ppo, "").unwrap_err().to_string(),
            format!(
                "training stopped in iteration 4: environment {cause}. The checkpoint of iteration 3 is kept"
            )
        );
        let (checkpoint, state) = Checkpoint::<()>::load(folder.path()).unwrap();
        assert!(checkpoint.iteration == 3 && state == ppo.state());
    }
}
