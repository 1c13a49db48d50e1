//! The Gaussian processes, through their public API.

mod hierarchical;
mod plain;
