//! A transition as a row of a regression: from the state and the action to the change of the state.

use priorwise_core::{
    SettingError, Space, Spec,
    episodes::{Target, TaskShape},
    fewshot::{Labelled, Ragged, ShapeError},
    settings::within,
};
use serde::{Deserialize, Serialize};

use super::Transition;
use crate::SetupError;

/// An imagined path may run away. Inputs stop at this many scales, and so stay finite.
const MOST_SCALES: f64 = 1e4;

/// How one column of an observation enters a model. Its label is its change over `change`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Column {
    /// The input is the value over `scale`.
    Plain { scale: f64, change: f64 },
    /// Radians that are not wrapped. The inputs are their sine and cosine.
    Angle { change: f64 },
    /// The dynamics do not depend on it, so it is no input.
    Ignored { change: f64 },
}

impl Column {
    fn change(self) -> f64 {
        let (Self::Plain { change, .. } | Self::Angle { change } | Self::Ignored { change }) = self;
        change
    }

    fn inputs(self) -> usize {
        match self {
            Self::Ignored { .. } => 0,
            Self::Plain { .. } => 1,
            Self::Angle { .. } => 2,
        }
    }
}

/// The inputs and labels of an environment's transitions. A discrete action is one-hot.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    spec: Spec,
    columns: Vec<Column>,
    compressed: bool,
}

impl Encoding {
    /// Takes one of `columns` for each number of an observation, which must be continuous.
    pub fn new(spec: &Spec, columns: &[Column]) -> Result<Self, SetupError> {
        let Space::Continuous(width @ 1..) = spec.observation else {
            let needs = "continuous observations";
            return Err(SetupError::Unsuitable { needs, spec: spec.clone() });
        };
        if columns.len() != width {
            let expected = format!("{width}, the width of an observation");
            return Err(SettingError::new("columns", columns.len(), expected).into());
        }
        for column in columns {
            within("change", column.change(), 1e-12..=1e12)?;
            if let Column::Plain { scale, .. } = *column {
                within("scale", scale, 1e-12..=1e12)?;
            }
        }
        Ok(Self { spec: spec.clone(), columns: columns.into(), compressed: false })
    }

    /// Passes scaled values and changes through asinh, for tasks whose speeds differ by orders of
    /// magnitude. The fastest then no longer rule a squared error.
    #[must_use]
    pub fn compressed(self, compressed: bool) -> Self {
        Self { compressed, ..self }
    }

    /// The environment that it was made for.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The tasks that a dynamics model must be built for.
    pub fn shape(&self) -> TaskShape {
        TaskShape {
            inputs: self.state_inputs() + self.spec.action.encoded_width(),
            target: Target::Real(self.columns.len()),
        }
    }

    /// One task for each list of transitions.
    pub fn rows(&self, tasks: &[&[Transition]]) -> Result<Labelled, ShapeError> {
        let (mut inputs, mut labels, width) = (Vec::new(), Vec::new(), self.columns.len());
        for Transition { observation, action, reached } in tasks.iter().copied().flatten() {
            for (part, expected) in
                [(observation, width), (action, self.spec.action.width()), (reached, width)]
            {
                if part.len() != expected {
                    return Err(ShapeError::Width { expected, found: part.len() });
                }
            }
            self.push_inputs(observation, action, &mut inputs);
            for ((column, from), to) in self.columns.iter().zip(observation).zip(reached) {
                labels.push(self.compress((to - from) / column.change()));
            }
        }
        let lengths = || tasks.iter().map(|task| task.len());
        let inputs = Ragged::new(self.shape().inputs, lengths(), inputs)?;
        Labelled::new(inputs, Ragged::new(width, lengths(), labels)?)
    }

    /// One task of queries, from row-major `states` and `actions`.
    pub(super) fn queries(&self, states: &[f64], actions: &[f64]) -> Result<Ragged, ShapeError> {
        let (states, width) = (states.chunks_exact(self.columns.len()), self.shape().inputs);
        let rows = states.len();
        let mut inputs = Vec::with_capacity(rows * width);
        for (state, action) in states.zip(actions.chunks_exact(self.spec.action.width())) {
            self.push_inputs(state, action, &mut inputs);
        }
        Ragged::new(width, [rows], inputs)
    }

    /// Adds to row-major `states` the changes that `labels` stand for.
    pub(super) fn apply(&self, states: &mut [f64], labels: impl Iterator<Item = f64>) {
        for ((value, label), column) in
            states.iter_mut().zip(labels).zip(self.columns.iter().cycle())
        {
            let scales = if self.compressed { label.sinh() } else { label };
            *value += column.change() * scales.clamp(-MOST_SCALES, MOST_SCALES);
        }
    }

    fn compress(&self, value: f64) -> f64 {
        if self.compressed { value.asinh() } else { value }
    }

    /// How many of the inputs come from the state. They are the first.
    pub(crate) fn state_inputs(&self) -> usize {
        self.columns.iter().map(|column| column.inputs()).sum()
    }

    pub(crate) fn push_state(&self, state: &[f64], inputs: &mut Vec<f64>) {
        for (column, &value) in self.columns.iter().zip(state) {
            match *column {
                Column::Plain { scale, .. } => {
                    inputs.push(self.compress((value / scale).clamp(-MOST_SCALES, MOST_SCALES)));
                }
                Column::Angle { .. } => inputs.extend(<[f64; 2]>::from(value.sin_cos())),
                Column::Ignored { .. } => {}
            }
        }
    }

    fn push_inputs(&self, state: &[f64], action: &[f64], inputs: &mut Vec<f64>) {
        self.push_state(state, inputs);
        match self.spec.action {
            Space::Discrete(count) => {
                inputs.extend((0..count).map(|index| f64::from(index as f64 == action[0])));
            }
            _ => inputs.extend(action),
        }
    }
}
