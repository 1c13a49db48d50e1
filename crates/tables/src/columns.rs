//! Which column plays which part.

use std::collections::HashSet;

use priorwise_data::{Column, Table, cell};
use serde::{Deserialize, Serialize};

use crate::TableError;
use crate::tasks::Tasks;

/// The most feature columns. Each may become two of the learner's inputs.
pub const MAX_FEATURES: usize = priorwise_gp::MAX_FEATURES / 2;

/// Headers that programs give to row numbers, in lower case.
const ROW_NUMBER_NAMES: [&str; 12] = [
    "#",
    "...1",
    "id",
    "idx",
    "index",
    "no",
    "row",
    "row_id",
    "rowid",
    "rownames",
    "row.names",
    "unnamed: 0",
];

/// The parts that a table's columns play, by name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Roles {
    /// The column that says which task a row belongs to.
    pub task: String,
    /// The numeric column to predict.
    pub target: String,
    /// The columns to predict from. `None` takes all others, except those [`LeftOut`].
    pub features: Option<Vec<String>>,
    /// Features to read as categories even though they look like numbers or dates.
    pub categorical: Vec<String>,
}

/// Why a column did not become a feature by default.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeftOut {
    /// Its header is empty.
    Unnamed,
    /// It numbers the rows.
    RowNumbers,
    /// It is another name for the task, which says nothing about a new one.
    TaskCopy,
}

impl std::fmt::Display for LeftOut {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Unnamed => "no name",
            Self::RowNumbers => "row numbers",
            Self::TaskCopy => "a copy of the task id",
        })
    }
}

/// How a feature column is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// As quantities.
    Number,
    /// As ISO 8601 dates, which become a number of days.
    Date,
    /// As levels, of which only equality matters.
    Text,
}

impl Kind {
    fn of(column: Column) -> Self {
        // An empty column must accept whatever a later table puts in it.
        let is_empty = column.cells().all(cell::is_missing);
        if column.is_dates() {
            Self::Date
        } else if column.is_numeric() && !is_empty {
            Self::Number
        } else {
            Self::Text
        }
    }
}

/// The feature columns of one table.
pub(crate) struct Selection<'a> {
    pub features: Vec<(Column<'a>, Kind)>,
    pub left_out: Vec<(String, LeftOut)>,
}

impl Roles {
    /// These two columns, with every other useful one as a feature.
    pub fn new(task: &str, target: &str) -> Self {
        Self { task: task.into(), target: target.into(), features: None, categorical: vec![] }
    }

    pub(crate) fn select<'a>(
        &self,
        table: &'a Table,
        tasks: &Tasks,
    ) -> Result<Selection<'a>, TableError> {
        let found = self.features.as_ref().map_or(table.names().len() - 2, Vec::len);
        if found > MAX_FEATURES {
            return Err(TableError::TooManyFeatures { file: table.file().into(), found });
        }
        let taken = [table.column(&self.task)?, table.column(&self.target)?];
        let mut left_out = vec![];
        let mut names: Vec<&str> = self.features.iter().flatten().map(String::as_str).collect();
        if self.features.is_none() {
            for column in table.columns().filter(|c| taken.iter().all(|t| t.name() != c.name())) {
                match reason_to_leave_out(column, taken[0], tasks) {
                    Some(reason) => left_out.push((column.name().into(), reason)),
                    None => names.push(column.name()),
                }
            }
        }
        let features =
            names.iter().map(|name| table.column(name)).collect::<Result<Vec<_>, _>>()?;
        let mut seen = HashSet::new();
        if let Some(twice) =
            taken.iter().chain(&features).find(|column| !seen.insert(column.name()))
        {
            return Err(TableError::TwoRoles(twice.name().into()));
        }
        let categorical = self.categorical.iter().map(|name| Ok(table.column(name)?.name()));
        let categorical = categorical.collect::<Result<Vec<_>, TableError>>()?;
        if let Some(name) = categorical.iter().find(|&&c| features.iter().all(|f| f.name() != c)) {
            return Err(TableError::NotAFeature((*name).into()));
        }
        let typed = |column: Column<'a>| {
            (
                column,
                if categorical.contains(&column.name()) { Kind::Text } else { Kind::of(column) },
            )
        };
        Ok(Selection { features: features.into_iter().map(typed).collect(), left_out })
    }
}

fn reason_to_leave_out(column: Column, task: Column, tasks: &Tasks) -> Option<LeftOut> {
    if column.name().is_empty() {
        Some(LeftOut::Unnamed)
    } else if numbers_the_rows(column) {
        Some(LeftOut::RowNumbers)
    } else if column.cells().eq(task.cells()) || names_each_task(column, tasks) {
        Some(LeftOut::TaskCopy)
    } else {
        None
    }
}

/// Distinct whole numbers that count up from 0 or 1, or that have a row number's header, since a
/// filtered or sorted table keeps its old numbers.
fn numbers_the_rows(column: Column) -> bool {
    let Ok(numbers) = column.cells().map(str::parse).collect::<Result<Vec<u64>, _>>() else {
        return false;
    };
    let counts_up = |first| numbers.iter().zip(first..).all(|(&number, count)| number == count);
    let is_so_named = ROW_NUMBER_NAMES.contains(&column.name().to_lowercase().as_str());
    counts_up(0)
        || counts_up(1)
        || is_so_named && numbers.iter().collect::<HashSet<_>>().len() == numbers.len()
}

/// Text that is constant within each task and differs between any two.
fn names_each_task(column: Column, tasks: &Tasks) -> bool {
    let mut seen = HashSet::new();
    let is_own_name = |rows: &Vec<usize>| {
        let name = column.cell(rows[0]);
        seen.insert(name) && rows.iter().all(|&row| column.cell(row) == name)
    };
    tasks.rows.iter().all(is_own_name) && Kind::of(column) == Kind::Text
}
