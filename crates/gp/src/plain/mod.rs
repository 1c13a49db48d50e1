//! Gaussian processes with a stationary kernel, whose hyperparameters are given, refitted to each
//! context, or integrated out.

mod exact;
mod integrated;
mod mixtures;
mod refitted;
mod tridiagonal;

use priorwise_core::fewshot::{Labelled, Ragged};
use rayon::prelude::*;

pub use self::{
    exact::{Conditioned, ExactGp},
    integrated::{Amplitude, IntegratedGp, Weighed},
    mixtures::NormalMixtures,
    refitted::RefittedGp,
};
use crate::{GpError, stationary::MAX_VALUE};

/// The most rows of one task that a GP with a stationary kernel conditions on or draws at once.
pub const MAX_EXACT_ROWS: usize = 4096;
/// The share of the function's variance added to the noise, so that it may be zero.
const JITTER: f64 = 1e-10;
/// Queries held in memory at once by a thread.
const BLOCK_ROWS: usize = 128;

/// One task's values, row-major.
fn values_of(array: &Ragged, task: usize) -> &[f64] {
    let rows = array.rows_of(task);
    &array.values()[rows.start * array.width()..rows.end * array.width()]
}

/// `work(task)` for each task in parallel. The error is that of the first task to fail.
fn each_task<T: Send>(
    tasks: usize,
    work: impl Fn(usize) -> Result<T, GpError> + Send + Sync,
) -> Result<Vec<T>, GpError> {
    let results: Vec<_> = (0..tasks).into_par_iter().map(work).collect();
    results.into_iter().collect()
}

fn check(array: &'static str, values: &Ragged, width: usize) -> Result<(), GpError> {
    values.check_width(width).map_err(|cause| GpError::Array { array, cause })?;
    for task in 0..values.tasks() {
        let mut own = values_of(values, task).iter().enumerate();
        if let Some((at, &value)) = own.find(|(_, x)| x.is_nan() || x.abs() > MAX_VALUE) {
            return Err(GpError::NotFinite { array, task, row: at / width, value });
        }
    }
    Ok(())
}

fn check_context(context: &Labelled, inputs: usize, outputs: usize) -> Result<(), GpError> {
    check("inputs", context.inputs(), inputs.max(1))?;
    check("labels", context.labels(), outputs.max(1))?;
    let long = context.inputs().lengths().enumerate().find(|&(_, rows)| rows > MAX_EXACT_ROWS);
    long.map_or(Ok(()), |(task, rows)| Err(GpError::TooManyRows { task, rows }))
}

fn check_queries(queries: &Ragged, tasks: usize, inputs: usize) -> Result<(), GpError> {
    queries.check_tasks(tasks).map_err(|cause| GpError::Array { array: "queries", cause })?;
    check("queries", queries, inputs)
}
