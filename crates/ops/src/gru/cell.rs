//! The gate arithmetic of one step of one sequence.

use crate::cpu::Real;

/// What the backward pass needs of each unit: r, z, n and nₕ.
pub(super) const SAVED_PER_UNIT: usize = 4;

// The parts have lengths that the compiler can see, so that the loops keep no bounds checks.
#[inline(always)]
fn thirds<T>(values: &[T], width: usize) -> [&[T]; 3] {
    [&values[..width], &values[width..][..width], &values[2 * width..][..width]]
}

#[inline(always)]
fn thirds_mut<T>(values: &mut [T], width: usize) -> [&mut [T]; 3] {
    let (first, rest) = values.split_at_mut(width);
    let (second, rest) = rest.split_at_mut(width);
    [first, second, &mut rest[..width]]
}

/// Advances `state`, given x·Wₓ + bₓ, h·Wₕ and bₕ, and fills `saved`.
///
/// Short loops overlap better in the processor than one with a long chain of dependencies.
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
    let (gates, new_h) = saved.split_at_mut(3 * width);
    let [reset, update, new] = thirds_mut(gates, width);
    let sources =
        from_state[2 * width..].iter().zip(&bias[2 * width..]).zip(&from_input[2 * width..]);
    for (((new, new_h), reset), ((&recurrent, &bias), &input)) in
        new.iter_mut().zip(new_h).zip(&*reset).zip(sources)
    {
        *new_h = recurrent + bias;
        *new = reset.mul_add(recurrent + bias, input);
    }
    for ((state, new), update) in state.iter_mut().zip(new).zip(&*update) {
        *new = new.fast_tanh();
        *state = update.mul_add(*state - *new, *new);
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
    let [reset, update, new] = thirds(saved, width);
    let (new_h, before) = (&saved[3 * width..][..width], &before[..width]);
    let [reset_x_slope, update_x_slope, new_x_slope] = thirds_mut(input_slope, width);
    let [reset_h_slope, update_h_slope, new_h_slope] = thirds_mut(state_slope, width);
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
