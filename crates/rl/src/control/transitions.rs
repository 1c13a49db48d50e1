//! Recorded trials as few-shot tasks.

use priorwise_core::{
    Key, SettingError,
    episodes::{Episodes, TaskShape, TaskSource},
    fewshot::Labelled,
    settings::within,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Encoding, Trajectory};
use crate::SetupError;

/// The sizes of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TransitionSettings {
    /// The most support rows. Each batch draws one count, evenly from 0 to this.
    pub support: usize,
    /// Query rows, drawn with replacement.
    pub queries: usize,
}

/// Each trial is a task. Its support set is a run of steps from the start of any episode, as an
/// agent would have met them, and its queries are among the other steps.
///
/// The run goes on from the trial's last step to its first, and leaves at least one step.
#[derive(Clone, Debug)]
pub struct Transitions {
    rows: Labelled,
    /// The first step of each episode of each trial.
    starts: Vec<Vec<usize>>,
    shape: TaskShape,
    settings: TransitionSettings,
}

impl Transitions {
    /// Refuses an empty list, and a trajectory that is empty or does not fit `encoding`.
    pub fn new(
        trajectories: &[Trajectory],
        encoding: &Encoding,
        settings: TransitionSettings,
    ) -> Result<Self, SetupError> {
        within("support", settings.support, 0..=1 << 20)?;
        within("queries", settings.queries, 1..=1 << 20)?;
        let steps: Vec<_> = trajectories.iter().map(|of| of.transitions.as_slice()).collect();
        let shortest = steps.iter().map(|steps| steps.len()).min().unwrap_or(0);
        within("steps of the shortest trajectory", shortest, 1..=1 << 40)?;
        let rows = encoding.rows(&steps).map_err(|cause| {
            SettingError::new("trajectories", format!("unfit ({cause})"), "the encoding's")
        })?;
        let starts = |of: &Trajectory| of.starts().take(of.ends.len().max(1)).collect();
        let starts = trajectories.iter().map(starts).collect();
        Ok(Self { rows, starts, shape: encoding.shape(), settings })
    }
}

impl TaskSource for Transitions {
    fn shape(&self) -> TaskShape {
        self.shape
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        let mut rng = key.rng();
        let count = rng.random_range(0..=self.settings.support);
        let (mut support, mut query) = (Vec::<Vec<_>>::new(), Vec::<Vec<_>>::new());
        for _ in 0..tasks {
            let trial = rng.random_range(0..self.starts.len());
            let (rows, starts) = (self.rows.inputs().rows_of(trial), &self.starts[trial]);
            let start = starts[rng.random_range(0..starts.len())];
            let (count, all) = (count.min(rows.len() - 1), rows.len());
            let row = |step: usize| rows.start + (start + step) % all;
            support.push((0..count).map(row).collect());
            let other = |_| row(rng.random_range(count..all));
            query.push((0..self.settings.queries).map(other).collect());
        }
        let gather = |of: &[Vec<usize>]| self.rows.gather(of.iter().map(|of| of.iter().copied()));
        Episodes { support: gather(&support), query: gather(&query) }
    }
}
