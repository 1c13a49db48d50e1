//! The training loop, and the folder that it keeps.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use priorwise_core::{Arrays, Scalars, TrainError, Trainer, arrays::MissingArray};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{
    log::Log,
    progress::Progress,
    store::{self, Format, StoreError},
    tensorboard,
};

const FORMAT: Format = Format { name: "training checkpoint", version: 1 };
const CHECKPOINT: &str = "checkpoint.safetensors";
const METRICS: &str = "metrics.jsonl";
const EVENTS: &str = "events.out.tfevents.priorwise";

/// An update can take less time than a write, so the logs and the progress lag by up to this much.
const REFRESH: Duration = Duration::from_millis(100);

/// Why a run could not start or go on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum RunError {
    #[error("{0} exists already")]
    Exists(PathBuf),
    #[error("{0} holds no run: it has no {CHECKPOINT}")]
    NoRun(PathBuf),
    #[error("another process is training in {0}")]
    Busy(PathBuf),
    #[error(
        "training stopped in iteration {iteration}: {cause}. The checkpoint of iteration {kept} is kept"
    )]
    Stopped { iteration: usize, kept: usize, cause: TrainError },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Weights(#[from] MissingArray),
}

/// What a checkpoint holds besides the trainer's state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint<S> {
    /// Whatever is needed to build the trainer again.
    pub settings: S,
    /// How many iterations are done.
    pub iteration: usize,
    metrics_bytes: u64,
    events_bytes: u64,
}

impl<S: DeserializeOwned> Checkpoint<S> {
    /// Reads the latest checkpoint of the run in `folder`, which may still be training.
    pub fn load(folder: &Path) -> Result<(Self, Arrays), RunError> {
        let path = folder.join(CHECKPOINT);
        if !path.exists() {
            return Err(RunError::NoRun(folder.into()));
        }
        Ok(FORMAT.load(&path)?)
    }
}

/// A folder with a checkpoint and two logs, held by this process while it trains.
pub struct Run<S> {
    folder: PathBuf,
    checkpoint: Checkpoint<S>,
    state: Arrays,
    metrics: Log,
    events: Log,
    /// The most training time that a crash can lose.
    pub checkpoint_interval: Duration,
}

impl<S: Serialize + DeserializeOwned> Run<S> {
    /// Starts a run in `folder` from the trainer's present state.
    ///
    /// An earlier run there is replaced only if `force` is set. Other files are never touched.
    pub fn create(
        folder: &Path,
        settings: S,
        trainer: &dyn Trainer,
        force: bool,
    ) -> Result<Self, RunError> {
        let has_content = |path: &PathBuf| fs::metadata(path).is_ok_and(|file| file.len() > 0);
        let taken = [CHECKPOINT, METRICS, EVENTS]
            .map(|name| folder.join(name))
            .into_iter()
            .find(has_content);
        if let Some(path) = taken.filter(|_| !force) {
            return Err(RunError::Exists(path));
        }
        store::create_folder(folder)?;
        let checkpoint = Checkpoint { settings, iteration: 0, metrics_bytes: 0, events_bytes: 0 };
        let run = Self::claim(folder, checkpoint, trainer.state())?;
        FORMAT.save(&folder.join(CHECKPOINT), &run.checkpoint, &run.state)?;
        Ok(run)
    }

    /// Takes up the run in `folder` at its latest checkpoint.
    pub fn open(folder: &Path) -> Result<Self, RunError> {
        let (checkpoint, state) = Checkpoint::load(folder)?;
        Self::claim(folder, checkpoint, state)
    }

    fn claim(folder: &Path, checkpoint: Checkpoint<S>, state: Arrays) -> Result<Self, RunError> {
        let metrics = Log::open(folder.join(METRICS))?;
        if !metrics.claim() {
            return Err(RunError::Busy(folder.into()));
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(store::PARTIAL) {
                fs::remove_file(entry.path()).map_err(StoreError::writing(&entry.path()))?;
            }
        }
        let events = Log::open(folder.join(EVENTS))?;
        let checkpoint_interval = Duration::from_secs(5);
        Ok(Self { folder: folder.into(), checkpoint, state, metrics, events, checkpoint_interval })
    }

    /// The latest checkpoint.
    pub fn checkpoint(&self) -> &Checkpoint<S> {
        &self.checkpoint
    }

    /// Trains from the latest checkpoint to the end, showing progress under `label`.
    pub fn train(&mut self, trainer: &mut dyn Trainer, label: &str) -> Result<(), RunError> {
        trainer.restore(&self.state)?;
        self.metrics.rewind(self.checkpoint.metrics_bytes)?;
        if self.events.rewind(self.checkpoint.events_bytes)? == 0 {
            self.events.append(&tensorboard::header())?;
        }
        let total = trainer.iterations();
        let mut progress = Progress::new(label, self.checkpoint.iteration, total);
        let (mut last_saved, mut last_shown) = (Instant::now(), Instant::now());
        for iteration in self.checkpoint.iteration..total {
            let (done, kept) = (iteration + 1, self.checkpoint.iteration);
            let stopped = |cause| RunError::Stopped { iteration: done, kept, cause };
            let scalars = trainer.step(iteration).map_err(stopped)?;
            TrainError::unless_finite(&scalars).map_err(stopped)?;
            self.log(done, &scalars)?;
            if last_shown.elapsed() >= REFRESH {
                self.metrics.flush()?;
                self.events.flush()?;
                let headline = scalars.first().map(|(name, value)| format!("{name} {value:.3}"));
                progress.show(done, headline.unwrap_or_default());
                last_shown = Instant::now();
            }
            if done == total || last_saved.elapsed() >= self.checkpoint_interval {
                self.save(done, trainer)?;
                last_saved = Instant::now();
            }
        }
        Ok(())
    }

    /// The logged values of the figure `name`, one for each finished iteration.
    pub fn curve(&self, name: &str) -> Result<Vec<f64>, StoreError> {
        let path = self.folder.join(METRICS);
        let text = fs::read_to_string(&path).map_err(|cause| StoreError::Read { path, cause })?;
        let value = |line| serde_json::from_str::<Value>(line).ok()?.get(name)?.as_f64();
        Ok(text.lines().filter_map(value).collect())
    }

    fn log(&mut self, done: usize, scalars: &Scalars) -> Result<(), StoreError> {
        let mut line = Map::from_iter([("iteration".to_owned(), done.into())]);
        line.extend(scalars.iter().map(|&(name, value)| (name.to_owned(), value.into())));
        self.metrics.append(format!("{}\n", Value::Object(line)).as_bytes())?;
        self.events.append(&tensorboard::scalars(done, scalars))
    }

    fn save(&mut self, done: usize, trainer: &dyn Trainer) -> Result<(), StoreError> {
        self.checkpoint.metrics_bytes = self.metrics.commit()?;
        self.checkpoint.events_bytes = self.events.commit()?;
        self.checkpoint.iteration = done;
        self.state = trainer.state();
        FORMAT.save(&self.folder.join(CHECKPOINT), &self.checkpoint, &self.state)
    }
}

#[cfg(test)]
mod tests {
    use priorwise_core::{Array, arrays::find};

    use super::*;

    /// Adds up the iteration numbers, and reports NaN in iteration `fails_at`.
    struct Adder {
        total: f32,
        fails_at: usize,
    }

    impl Trainer for Adder {
        fn iterations(&self) -> usize {
            6
        }

        fn step(&mut self, iteration: usize) -> Result<Scalars, TrainError> {
            self.total += if iteration == self.fails_at { f32::NAN } else { iteration as f32 };
            Ok(vec![("total", self.total.into())])
        }

        fn state(&self) -> Arrays {
            Arrays::from([("total".into(), Array { shape: vec![1], values: vec![self.total] })])
        }

        fn restore(&mut self, state: &Arrays) -> Result<(), MissingArray> {
            self.total = find(state, "total", &[1])?.values[0];
            Ok(())
        }
    }

    fn adder(fails_at: usize) -> Adder {
        Adder { total: 0.0, fails_at }
    }

    #[test]
    fn a_non_finite_term_stops_training_and_the_run_resumes_without_repeats() {
        for (interval, kept) in [(Duration::ZERO, 3), (Duration::MAX, 0)] {
            let folder = tempfile::tempdir().unwrap();
            let mut run = Run::create(folder.path(), (), &adder(3), false).unwrap();
            run.checkpoint_interval = interval;
            let message = run.train(&mut adder(3), "").unwrap_err().to_string();
            assert!(message.contains("iteration 4: `total` is not finite"), "{message}");
            drop(run);

            let mut run = Run::<()>::open(folder.path()).unwrap();
            assert_eq!(run.checkpoint().iteration, kept);
            run.train(&mut adder(usize::MAX), "").unwrap();
            assert_eq!(run.curve("total").unwrap(), [0.0, 1.0, 3.0, 6.0, 10.0, 15.0]);
        }
    }

    #[test]
    fn a_run_is_neither_shared_nor_replaced_unasked() {
        let folder = tempfile::tempdir().unwrap();
        let create = |force| Run::create(folder.path(), (), &adder(9), force);
        let first = create(false).unwrap();
        assert!(matches!(create(false), Err(RunError::Exists(_))));
        assert!(matches!(create(true), Err(RunError::Busy(_))));
        drop(first);
        assert!(create(true).is_ok());
    }
}
