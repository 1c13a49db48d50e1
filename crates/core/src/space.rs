//! What agents see and do, singly and in batches.

use serde::{Deserialize, Serialize};

/// The set that an observation or an action comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Space {
    /// The integers below this count. An observation holds the integer as its one number.
    Discrete(usize),
    /// Vectors of this many real numbers.
    Continuous(usize),
}

impl Space {
    /// How many numbers hold one element.
    pub fn width(&self) -> usize {
        match *self {
            Self::Discrete(_) => 1,
            Self::Continuous(width) => width,
        }
    }

    /// Whether `element` belongs to the space.
    pub fn contains(&self, element: &[f32]) -> bool {
        let belongs = |value: &f32| match *self {
            Self::Discrete(count) => {
                (0.0..count as f32).contains(value) && *value == (*value as usize) as f32
            }
            Self::Continuous(_) => value.is_finite(),
        };
        element.len() == self.width() && element.iter().all(belongs)
    }
}

/// A row of numbers for each trial of a batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows {
    width: usize,
    values: Vec<f32>,
}

impl Rows {
    /// `count` rows of `width` zeros.
    pub fn zeros(count: usize, width: usize) -> Self {
        Self { width, values: vec![0.0; count * width] }
    }

    /// One trial's row.
    #[inline]
    pub fn row(&self, trial: usize) -> &[f32] {
        &self.values[trial * self.width..][..self.width]
    }

    /// One trial's row, to fill.
    #[inline]
    pub fn row_mut(&mut self, trial: usize) -> &mut [f32] {
        &mut self.values[trial * self.width..][..self.width]
    }
}

/// One action.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action<'a> {
    /// An element of [`Space::Discrete`].
    Discrete(usize),
    /// An element of [`Space::Continuous`].
    Continuous(&'a [f32]),
}

impl Action<'_> {
    /// The number of a discrete action.
    ///
    /// # Panics
    /// If the action is continuous. A task family receives only actions of its own space.
    #[inline]
    pub fn index(self) -> usize {
        match self {
            Self::Discrete(index) => index,
            Self::Continuous(_) => panic!("a continuous action has no index"),
        }
    }

    /// Whether the action belongs to `space`.
    #[inline]
    pub fn is_in(self, space: &Space) -> bool {
        match (self, space) {
            (Self::Discrete(index), Space::Discrete(count)) => index < *count,
            (Self::Continuous(values), Space::Continuous(_)) => space.contains(values),
            _ => false,
        }
    }
}

/// An action for each trial of a batch.
#[derive(Clone, Debug, PartialEq)]
pub enum Actions {
    /// Elements of [`Space::Discrete`].
    Discrete(Vec<usize>),
    /// Elements of [`Space::Continuous`].
    Continuous(Rows),
}

impl Actions {
    /// One trial's action.
    #[inline]
    pub fn get(&self, trial: usize) -> Action<'_> {
        match self {
            Self::Discrete(indices) => Action::Discrete(indices[trial]),
            Self::Continuous(rows) => Action::Continuous(rows.row(trial)),
        }
    }
}
