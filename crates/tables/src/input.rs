//! Feature columns as the learner's inputs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use priorwise_data::{Column, cell};
use priorwise_gp::{Feature, MAX_MAGNITUDE};
use serde::{Deserialize, Serialize};

use crate::tasks::Tasks;
use crate::{Kind, Note, TableError};

/// Text with more levels than this also gets a numeric input: each level's mean effect.
const FEW_LEVELS: usize = 32;
/// Only this many levels, the commonest, are stored. The others count as unseen.
const MAX_LEVELS: usize = 100_000;
/// Training rows get the effects measured on the other folds of tasks, so that a row's own target
/// never leaks into its input.
const FOLDS: usize = 10;
/// Imaginary rows of zero effect that each level starts with.
const SHRINKAGE: f64 = 2.0;

/// How one feature column is encoded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub kind: Kind,
    /// For text, the code of each level of training, with its effect on the target.
    pub levels: BTreeMap<u64, f64>,
}

/// Sums of residuals and their counts, one a fold.
type Tally = [(f64, f64); FOLDS];

impl Input {
    /// Learns the encoding from the `training` rows, and encodes the whole column for training.
    pub fn fit(
        column: Column,
        kind: Kind,
        training: &Tasks,
        targets: &[f64],
    ) -> Result<(Self, Vec<Vec<f64>>), TableError> {
        let mut input = Self { name: column.name().into(), kind, levels: BTreeMap::new() };
        if kind != Kind::Text {
            let encoded = input.encode(column).map_err(|error| match error {
                TableError::Data(cause) => TableError::MixedColumn(cause),
                other => other,
            })?;
            return Ok((input, encoded));
        }
        let tallies = tally_levels(column, training, targets);
        let mut commonest: Vec<_> = tallies.iter().collect();
        commonest.sort_by_key(|(_, tally)| {
            Reverse(tally.iter().map(|part| part.1 as usize).sum::<usize>())
        });
        let levels = commonest
            .into_iter()
            .take(MAX_LEVELS)
            .map(|(level, tally)| (code(level), effect(tally, None)));
        input.levels = levels.collect();
        let mut encoded = input.encode(column)?;
        if let Some(effects) = encoded.get_mut(1) {
            for (task, rows) in training.rows.iter().enumerate() {
                for &row in rows {
                    effects[row] = effect(&tallies[level(column.cell(row))], Some(task % FOLDS));
                }
            }
        }
        Ok((input, encoded))
    }

    /// The kinds of the columns that [`Input::encode`] gives.
    pub fn kinds(&self) -> &'static [Feature] {
        match self.kind {
            Kind::Number | Kind::Date => &[Feature::Number],
            Kind::Text if self.levels.len() <= FEW_LEVELS => &[Feature::Category],
            Kind::Text => &[Feature::Category, Feature::Number],
        }
    }

    /// One or two columns of inputs, in which each row depends on its own cell alone.
    pub fn encode(&self, column: Column) -> Result<Vec<Vec<f64>>, TableError> {
        let encode = |kind: &Feature| {
            let value = |level| match kind {
                Feature::Category => code(level) as f64,
                Feature::Number => self.levels.get(&code(level)).copied().unwrap_or(0.0),
            };
            column.cells().map(level).map(value).collect()
        };
        Ok(match self.kind {
            Kind::Number => vec![numbers(column)?],
            Kind::Date => vec![column.days()?],
            Kind::Text => self.kinds().iter().map(encode).collect(),
        })
    }

    /// The levels in `column` that training did not have, if any.
    pub fn unseen(&self, column: Column) -> Option<Note> {
        let known = (self.kind == Kind::Text).then_some(&self.levels)?;
        let mut seen = HashSet::from([""]);
        let is_new = |&level: &_| !known.contains_key(&code(level)) && seen.insert(level);
        let levels: Vec<_> = column.cells().map(level).filter(is_new).map(String::from).collect();
        (!levels.is_empty()).then(|| Note::Unseen { column: self.name.clone(), levels })
    }
}

/// A numeric column, with NaN where a cell is missing.
pub fn numbers(column: Column) -> Result<Vec<f64>, TableError> {
    let values = column.numbers()?;
    match values.iter().position(|value| value.abs() > MAX_MAGNITUDE) {
        Some(row) => Err(TableError::TooLarge(column.place(row))),
        None => Ok(values),
    }
}

/// All spellings of a missing value are one level.
fn level(text: &str) -> &str {
    if cell::is_missing(text) { "" } else { text }
}

/// The low 53 bits of the level's FNV-1a hash. Unlike a position in a list, it gives two rows of a
/// new level the same code without looking at other rows.
fn code(level: &str) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    level.bytes().fold(0xcbf2_9ce4_8422_2325, step) % (1 << 53)
}

/// The shrunken mean residual of a level, leaving out one fold or none.
fn effect(tally: &Tally, without: Option<usize>) -> f64 {
    let folds = tally.iter().enumerate().filter(|&(fold, _)| Some(fold) != without);
    let (sum, count) =
        folds.fold((0.0, SHRINKAGE), |total, (_, part)| (total.0 + part.0, total.1 + part.1));
    sum / count
}

/// Each level's targets, less their task's mean. A level that never varies within a task would
/// vanish that way, so it is measured against the mean of all rows.
fn tally_levels<'a>(
    column: Column<'a>,
    training: &Tasks,
    targets: &[f64],
) -> BTreeMap<&'a str, Tally> {
    let mean =
        |rows: &[usize]| rows.iter().map(|&row| targets[row]).sum::<f64>() / rows.len() as f64;
    let overall = mean(&training.rows.concat());
    let mut tallies = BTreeMap::<&str, Tally>::new();
    for (task, rows) in training.rows.iter().enumerate() {
        let varies = rows.iter().any(|&row| level(column.cell(row)) != level(column.cell(rows[0])));
        let baseline = if varies { mean(rows) } else { overall };
        for &row in rows {
            let (sum, count) =
                &mut tallies.entry(level(column.cell(row))).or_default()[task % FOLDS];
            *sum += targets[row] - baseline;
            *count += 1.0;
        }
    }
    tallies
}
