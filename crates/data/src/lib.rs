#![doc = include_str!("../README.md")]

pub mod cell;
mod date;
mod delimited;
mod error;
mod table;

pub use delimited::MAX_BYTES;
pub use error::{DataError, Place};
pub use table::{Column, Table};
