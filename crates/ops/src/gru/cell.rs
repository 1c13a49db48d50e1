//! The gate arithmetic of one step of one sequence.

use crate::cpu::Real;

/// What the backward pass needs of each unit: r, z, n and nₕ.
pub(super) const SAVED_PER_UNIT: usize = 4;

#[inline(always)]
fn parts<T, const N: usize>(values: &[T], width: usize) -> [&[T]; N] {
    std::array::from_fn(|part| &values[part * width..][..width])
}

#[inline(always)]
fn parts_mut<T, const N: usize>(values: &mut [T], width: usize) -> [&mut [T]; N] {
    let mut rest = values;
    std::array::from_fn(|_| {
        let (part, later) = std::mem::take(&mut rest).split_at_mut(width);
        rest = later;
        part
    })
}

/// Advances `state`, given x·Wₓ + bₓ, h·Wₕ and bₕ, and fills `saved`.
///
/// Two short loops overlap better in the processor than one with a long chain of dependencies.
#[inline(always)]
pub(super) fn forward<T: Real>(
    state: &mut [T],
    saved: &mut [T],
    from_input: &[T],
    from_state: &[T],
    bias: &[T],
) {
    let width = state.len();
    for (((gate, &input), &recurrent), &bias) in
        saved[..2 * width].iter_mut().zip(from_input).zip(from_state).zip(bias)
    {
        *gate = (input + recurrent + bias).sigmoid();
    }
    let [reset, update, new, new_h] = parts_mut(saved, width);
    let ([_, _, input], [_, _, recurrent], [_, _, bias]) =
        (parts(from_input, width), parts(from_state, width), parts(bias, width));
    for unit in 0..width {
        let from_state = recurrent[unit] + bias[unit];
        let candidate = reset[unit].mul_add(from_state, input[unit]).fast_tanh();
        (new_h[unit], new[unit]) = (from_state, candidate);
        state[unit] = update[unit].mul_add(state[unit] - candidate, candidate);
    }
}

/// Turns `slope`, the gradient of h′, into the gradients of the two projections, and leaves in it
/// the part of the gradient of h that bypasses the gates.
#[inline(always)]
pub(super) fn backward<T: Real>(
    slope: &mut [T],
    input_slope: &mut [T],
    state_slope: &mut [T],
    saved: &[T],
    before: &[T],
) {
    let width = slope.len();
    let ([reset, update, new, new_h], before) = (parts(saved, width), &before[..width]);
    let [reset_x_slope, update_x_slope, new_x_slope] = parts_mut(input_slope, width);
    let [reset_h_slope, update_h_slope, new_h_slope] = parts_mut(state_slope, width);
    let one = T::one();
    for unit in 0..width {
        let (r, z, n) = (reset[unit], update[unit], new[unit]);
        let written = slope[unit] * (one - z);
        let new_slope = written * (one - n * n);
        let update_slope = written * z * (before[unit] - n);
        let reset_slope = new_slope * r * (one - r) * new_h[unit];
        (reset_x_slope[unit], update_x_slope[unit], new_x_slope[unit]) =
            (reset_slope, update_slope, new_slope);
        (reset_h_slope[unit], update_h_slope[unit], new_h_slope[unit]) =
            (reset_slope, update_slope, new_slope * r);
        slope[unit] = slope[unit] * z;
    }
}
