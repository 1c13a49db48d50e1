#![doc = include_str!("../README.md")]

mod attribute_file;
pub mod cell;
mod date;
mod decode;
mod delimited;
mod error;
mod folders;
mod idx;
mod image_error;
pub mod movielens;
mod omniglot;
mod table;

pub use attribute_file::read_attributed;
pub use decode::{MAX_IMAGE_BYTES, read_images};
pub use delimited::MAX_BYTES;
pub use error::{DataError, Place};
pub use folders::read_class_folders;
pub use idx::{Mnist, read_idx};
pub use image_error::ImageSetError;
pub use omniglot::Omniglot;
pub use table::{Column, Table};
