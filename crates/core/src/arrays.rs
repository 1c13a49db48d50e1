//! Named host arrays: the device-free form of weights and optimiser state.

use std::collections::BTreeMap;

/// A row-major array.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// As many values as the product of `shape`.
    pub values: Vec<f32>,
}

/// Arrays by parameter path, such as `policy.weights`.
pub type Arrays = BTreeMap<String, Array>;

/// Stored arrays that do not belong to the model that was to receive them.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the stored weights have no array `{path}` of shape {shape:?}")]
pub struct MissingArray {
    /// The parameter path.
    pub path: String,
    /// The shape that the model needs.
    pub shape: Vec<usize>,
}

/// The array at `path`, which must have `shape`.
pub fn find<'a>(
    arrays: &'a Arrays,
    path: &str,
    shape: &[usize],
) -> Result<&'a Array, MissingArray> {
    let found = arrays.get(path).filter(|array| array.shape == shape);
    found.ok_or_else(|| MissingArray { path: path.to_owned(), shape: shape.to_vec() })
}
