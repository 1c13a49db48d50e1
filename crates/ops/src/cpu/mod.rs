//! What the CPU kernels share: their link to burn, matrix products, scratch memory and SIMD.

mod affine;
mod bridge;
mod buffer;
mod dual;
mod matrix;
#[cfg(feature = "ndarray")]
pub(crate) mod ndarray;
mod panels;
mod real;

pub(crate) use affine::{Affine, add_affine_gradient, add_rows};
pub use bridge::is_host;
pub(crate) use bridge::{Kernel, Pass, run, serves};
pub(crate) use buffer::Buffer;
pub(crate) use dual::{Dual, Moving, Number};
pub use matrix::matrix_product_peak;
pub(crate) use matrix::{Matrix, add_cross_product, add_product, set_columns, set_product};
pub(crate) use panels::Panels;
use rayon::prelude::*;
pub(crate) use real::Real;

/// The fewest multiplications worth a thread's job.
pub(crate) const LEAST_JOB: usize = 1 << 20;

/// Compiles `$body` once for each instruction set and picks the widest at run time.
/// Only code that is inlined into the body benefits, hence the `#[inline(always)]` on its callees.
macro_rules! vectorised {
    ($body:expr) => {
        $crate::cpu::dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorised;

/// The `FnOnce` bound matters: any other kind of closure is called through a shim that is not inlined.
#[inline(always)]
pub(crate) fn dispatch<R>(body: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(body)
}

/// `sum += values`.
#[inline(always)]
pub(crate) fn add<T: Real>(sum: &mut [T], values: &[T]) {
    for (sum, &value) in sum.iter_mut().zip(values) {
        *sum += value;
    }
}

/// Adds up the blocks' results in their own order, so that the bits do not depend on the threads.
pub(crate) fn sum_in_order<T: Real>(parts: impl IntoIterator<Item = Vec<T>>) -> Vec<T> {
    const PIECE: usize = 1 << 15;
    let mut parts = parts.into_iter();
    let (mut sum, rest) = (parts.next().unwrap_or_default(), Vec::from_iter(parts));
    sum.par_chunks_mut(PIECE).enumerate().for_each(|(piece, sum)| {
        vectorised!(for part in &rest {
            add(sum, &part[piece * PIECE..]);
        });
    });
    sum
}

/// [`sum_in_order`] for `count` parts that lie one after another. The sum replaces the first.
pub(crate) fn sum_of_parts<T: Real>(parts: &mut [T], count: usize) -> &mut [T] {
    let (sum, rest) = parts.split_at_mut(parts.len() / count);
    vectorised!(rest.chunks(sum.len().max(1)).for_each(|part| add(sum, part)));
    sum
}

/// [`sum_of_parts`], keeping only the sum.
pub(crate) fn into_sum<T: Real>(mut parts: Vec<T>, count: usize) -> Vec<T> {
    let size = sum_of_parts(&mut parts, count).len();
    parts.truncate(size);
    parts
}

/// Splits `values` into `count` chunks of `size`, or into empty ones if it is empty.
pub(crate) fn chunks_or_empty<T>(values: &mut [T], size: usize, count: usize) -> Vec<&mut [T]> {
    let mut chunks: Vec<&mut [T]> = values.chunks_mut(size.max(1)).collect();
    chunks.resize_with(count, Default::default);
    chunks
}

/// Takes the first `length` values off `rest`.
pub(crate) fn take_front<'a, T>(rest: &mut &'a mut [T], length: usize) -> &'a mut [T] {
    rest.split_off_mut(..length).expect("the parts add up to the whole")
}

/// The successive parts of `values` that have these `sizes`.
pub(crate) fn parts<T, const N: usize>(mut values: &[T], sizes: [usize; N]) -> [&[T]; N] {
    sizes.map(|size| values.split_off(..size).expect("the parts add up to the whole"))
}

/// [`parts`], to fill.
pub(crate) fn parts_mut<T, const N: usize>(
    mut values: &mut [T],
    sizes: [usize; N],
) -> [&mut [T]; N] {
    sizes.map(|size| take_front(&mut values, size))
}
