//! What agents see and do, singly and in batches.

use serde::{Deserialize, Serialize};

use crate::images::ImageShape;

/// The set that an observation or an action comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Space {
    /// The integers below this count. An observation holds the integer as its one number.
    Discrete(usize),
    /// Vectors of this many real numbers. Those of an action are useful from −1 to 1.
    Continuous(usize),
    /// Images, row by row and then by channel, with values of about −1 to 1. Not for actions.
    Image(ImageShape),
}

impl Space {
    /// How many numbers hold one element.
    pub fn width(&self) -> usize {
        match *self {
            Self::Discrete(_) => 1,
            Self::Continuous(width) => width,
            Self::Image(image) => image.values(),
        }
    }

    /// How many numbers [`Space::encode`] fills.
    pub fn encoded_width(&self) -> usize {
        match *self {
            Self::Discrete(count) => count,
            _ => self.width(),
        }
    }

    /// Writes `element` over the first zeros of `encoded`: one-hot if it is discrete, or as it is.
    #[inline]
    pub fn encode(&self, element: &[f32], encoded: &mut [f32]) {
        match self {
            Self::Discrete(_) => encoded[element[0] as usize] = 1.0,
            _ => encoded[..element.len()].copy_from_slice(element),
        }
    }

    /// Whether `element` belongs to the space.
    pub fn contains(&self, element: &[f32]) -> bool {
        element.len() == self.width()
            && match *self {
                Self::Discrete(count) => {
                    let value = element[0];
                    (0.0..count as f32).contains(&value) && value == (value as usize) as f32
                }
                // Without an early exit, the loop over an image fills the vector lanes.
                _ => element.iter().fold(true, |finite, value| finite & value.is_finite()),
            }
    }

    /// The space in plain words, such as "5 discrete actions" for the `noun` "action".
    pub(crate) fn describe(&self, noun: &str) -> String {
        match *self {
            Self::Discrete(count) => counted(count, &format!("discrete {noun}")),
            Self::Continuous(width) => {
                format!("continuous {noun}s of {}", counted(width, "number"))
            }
            Self::Image(ImageShape { height, width, channels }) => {
                format!(
                    "image {noun}s of {width}×{height} pixels in {}",
                    counted(channels, "channel")
                )
            }
        }
    }

    /// Why `element` is not in the space, in a few words however long it is.
    pub(crate) fn misfit(&self, element: &[f32]) -> String {
        let broken = element.iter().position(|value| !value.is_finite());
        match (self, element, broken) {
            _ if element.len() != self.width() => {
                format!("has {}, not {}", counted(element.len(), "value"), self.width())
            }
            (Self::Discrete(count), [value], _) => {
                format!("is {value:?}, not a whole number below {count}")
            }
            (_, _, Some(at)) => format!("has {} at index {at} of {}", element[at], element.len()),
            _ => format!("is outside {self:?}"),
        }
    }
}

/// "1 step", "2 steps".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A row of numbers for each trial of a batch, or for each step of a trial.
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

    /// Rows of `width` numbers, from `values` in that order.
    ///
    /// # Panics
    /// If the values do not fill whole rows.
    pub fn new(width: usize, values: Vec<f32>) -> Self {
        assert!(values.len().is_multiple_of(width), "{} values in rows of {width}", values.len());
        Self { width, values }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.values.len() / self.width.max(1)
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The numbers in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// All rows, one after the other.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// Adds a row at the end.
    ///
    /// # Panics
    /// If it has another width.
    #[inline]
    pub fn push(&mut self, row: &[f32]) {
        assert_eq!(row.len(), self.width, "the width of a row");
        self.values.extend_from_slice(row);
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

impl<'a> Action<'a> {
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

    /// The numbers of a continuous action.
    ///
    /// # Panics
    /// If the action is discrete.
    #[inline]
    pub fn vector(self) -> &'a [f32] {
        match self {
            Self::Continuous(values) => values,
            Self::Discrete(_) => panic!("a discrete action is no vector"),
        }
    }

    /// Writes the action over the first zeros of `encoded`: one-hot, or clamped to ±1.
    #[inline]
    pub fn encode(self, encoded: &mut [f32]) {
        match self {
            Self::Discrete(index) => encoded[index] = 1.0,
            Self::Continuous(values) => {
                encoded.iter_mut().zip(values).for_each(|(to, from)| *to = from.clamp(-1.0, 1.0));
            }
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

/// An action for each trial of a batch, or for each step of a trial.
#[derive(Clone, Debug, PartialEq)]
pub enum Actions {
    /// Elements of [`Space::Discrete`].
    Discrete(Vec<usize>),
    /// Elements of [`Space::Continuous`].
    Continuous(Rows),
}

impl Actions {
    /// `count` actions of `space` whose numbers are all zero.
    pub fn zeros(space: &Space, count: usize) -> Self {
        match space {
            Space::Discrete(_) => Self::Discrete(vec![0; count]),
            _ => Self::Continuous(Rows::zeros(count, space.width())),
        }
    }

    /// The number of actions.
    pub(crate) fn count(&self) -> usize {
        match self {
            Self::Discrete(indices) => indices.len(),
            Self::Continuous(rows) => rows.len(),
        }
    }

    /// Adds an action at the end.
    ///
    /// # Panics
    /// If it is from another space.
    #[inline]
    pub fn push(&mut self, action: Action<'_>) {
        match self {
            Self::Discrete(indices) => indices.push(action.index()),
            Self::Continuous(rows) => rows.push(action.vector()),
        }
    }

    /// One trial's action.
    #[inline]
    pub fn get(&self, trial: usize) -> Action<'_> {
        match self {
            Self::Discrete(indices) => Action::Discrete(indices[trial]),
            Self::Continuous(rows) => Action::Continuous(rows.row(trial)),
        }
    }
}
