//! Where few-shot tasks come from.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::{
    Key,
    fewshot::{Labelled, ShapeError},
};

/// What a label is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    /// This many real numbers.
    Real(usize),
    /// One of this many classes: a number 0, 1, … in one column.
    Class(usize),
}

impl Target {
    /// The columns of a label.
    pub fn columns(self) -> usize {
        match self {
            Self::Real(columns) => columns,
            Self::Class(_) => 1,
        }
    }

    /// The numbers in a point prediction: one for each column, or for each class.
    pub fn outputs(self) -> usize {
        let (Self::Real(outputs) | Self::Class(outputs)) = self;
        outputs
    }
}

/// The widths of a family's inputs and labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskShape {
    /// The columns of an input. An image is a row of `[height, width, channel]` values.
    pub inputs: usize,
    /// What a label is.
    pub target: Target,
}

/// A batch of tasks, each with rows to adapt on and rows to be scored on.
#[derive(Clone, Debug, PartialEq)]
pub struct Episodes {
    /// The rows to adapt on.
    pub support: Labelled,
    /// The rows to be scored on.
    pub query: Labelled,
}

impl Episodes {
    /// The number of tasks.
    pub fn tasks(&self) -> usize {
        self.support.inputs().tasks()
    }

    /// The given tasks, in the given order.
    pub fn select(&self, tasks: &[usize]) -> Self {
        let part =
            |all: &Labelled| all.gather(tasks.iter().map(|&task| all.inputs().rows_of(task)));
        Self { support: part(&self.support), query: part(&self.query) }
    }
}

/// A distribution over few-shot tasks: a simulator, or a data set.
pub trait TaskSource: Send + Sync {
    /// The widths of every episode.
    fn shape(&self) -> TaskShape;

    /// Draws `tasks` tasks. Equal arguments give equal episodes.
    fn episodes(&self, tasks: usize, key: Key) -> Episodes;
}

/// A finite set of tasks with fixed rows, from which batches are drawn with replacement.
#[derive(Clone, Debug)]
pub struct Pool {
    all: Episodes,
    target: Target,
}

impl Pool {
    /// Refuses episodes without tasks, or whose parts do not go together.
    pub fn new(all: Episodes, target: Target) -> Result<Self, ShapeError> {
        all.query.inputs().check_tasks(all.tasks().max(1))?;
        all.support.inputs().check_tasks(all.tasks().max(1))?;
        all.query.inputs().check_width(all.support.inputs().width())?;
        all.support.labels().check_width(target.columns())?;
        all.query.labels().check_width(target.columns())?;
        Ok(Self { all, target })
    }
}

impl TaskSource for Pool {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: self.all.support.inputs().width(), target: self.target }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        let mut rng = key.rng();
        let drawn: Vec<_> = (0..tasks).map(|_| rng.random_range(0..self.all.tasks())).collect();
        self.all.select(&drawn)
    }
}
