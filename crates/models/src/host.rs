//! Constants in the type and on the device of another tensor, and the way back to the host.

use burn::tensor::{DType, Tensor, TensorData};
use priorwise_core::Key;
use rand::RngExt;
use rand_distr::StandardNormal;

/// Row-major `values` as a constant that can meet `like`.
pub fn tensor<const D: usize, const L: usize>(
    values: Vec<f64>,
    shape: [usize; D],
    like: &Tensor<L>,
) -> Tensor<D> {
    let data = match like.dtype() {
        // burn's own conversion is slower, as it goes through a dynamic type.
        DType::F32 => TensorData::new(values.iter().map(|&value| value as f32).collect(), shape),
        _ => TensorData::new(values, shape),
    };
    Tensor::from_data(data, (&like.device().without_autodiff(), like.dtype()))
}

/// The identity matrix, `[1, side, side]`, as a constant that can meet `like`.
pub fn identity<const L: usize>(side: usize, like: &Tensor<L>) -> Tensor<3> {
    let entries = (0..side * side).map(|at| f64::from(at % (side + 1) == 0));
    tensor(entries.collect(), [1, side, side], like)
}

/// A tensor's values, row-major. On a GPU this waits for the device.
pub fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f64> {
    tensor.try_into_vec_as().expect("the device still answers")
}

/// Independent N(0, 1) draws that can meet `like`. A longer first axis only adds draws at the end.
pub fn standard_normal<const D: usize, const L: usize>(
    shape: [usize; D],
    key: Key,
    like: &Tensor<L>,
) -> Tensor<D> {
    let draws = key.rng().sample_iter(StandardNormal).take(shape.iter().product());
    tensor(draws.collect(), shape, like)
}

/// Each entry of the first axis `times` in a row: a, a, b, b.
pub fn repeat_each<const D: usize>(tensor: Tensor<D>, times: usize) -> Tensor<D> {
    if times == 1 {
        return tensor;
    }
    let mut shape = tensor.dims();
    let (first, rest) = (shape[0], shape[1..].iter().product::<usize>());
    shape[0] *= times;
    tensor.reshape([first, 1, rest]).expand([first, times, rest]).reshape(shape)
}
