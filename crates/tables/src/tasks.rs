//! Rows grouped into tasks.

use std::collections::HashMap;

use priorwise_core::fewshot::{Labelled, Ragged, ShapeError};
use priorwise_data::Column;

use crate::TableError;

/// Rows of a table, one list a task.
#[derive(Debug, Clone)]
pub struct Tasks {
    pub rows: Vec<Vec<usize>>,
}

impl Tasks {
    /// Groups rows by the text of their id, in order of first appearance.
    pub fn group(ids: Column) -> Result<Self, TableError> {
        let mut positions = HashMap::new();
        let mut rows: Vec<Vec<usize>> = vec![];
        for (row, id) in ids.cells().enumerate() {
            if id.is_empty() {
                return Err(TableError::NoTask(ids.place(row)));
            }
            let position = *positions.entry(id).or_insert(rows.len());
            if position == rows.len() {
                rows.push(vec![]);
            }
            rows[position].push(row);
        }
        Ok(Self { rows })
    }

    /// Refuses a spreadsheet's row of totals, which would pass for a task far from all others.
    pub fn refuse_total(&self, ids: Column) -> Result<(), TableError> {
        let is_total = |row| {
            ["total", "totals", "grand total", "sum"].contains(&&*ids.cell(row).to_lowercase())
        };
        match self.rows.last().map(Vec::as_slice) {
            Some(&[row]) if is_total(row) => Err(TableError::TotalRow(ids.place(row))),
            _ => Ok(()),
        }
    }

    /// The same tasks, each with only the rows that `keep` accepts.
    pub fn filter(&self, keep: impl Fn(usize) -> bool) -> Self {
        let kept = |rows: &Vec<usize>| rows.iter().copied().filter(|&row| keep(row)).collect();
        Self { rows: self.rows.iter().map(kept).collect() }
    }

    /// Every row, task by task.
    pub fn all_rows(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().flatten().copied()
    }

    /// These rows of whole `columns`, as `[task, row, column]`.
    pub fn gather(&self, columns: &[impl AsRef<[f64]>]) -> Result<Ragged, ShapeError> {
        let values =
            self.all_rows().flat_map(|row| columns.iter().map(move |column| column.as_ref()[row]));
        Ragged::new(columns.len(), self.rows.iter().map(Vec::len), values.collect())
    }

    /// These rows of the `inputs` columns, with their `targets`.
    pub fn labelled(&self, inputs: &[Vec<f64>], targets: &[f64]) -> Result<Labelled, ShapeError> {
        Labelled::new(self.gather(inputs)?, self.gather(&[targets])?)
    }
}
