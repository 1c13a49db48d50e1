//! The gate arithmetic of one step of one sequence.

use crate::cpu::Real;

/// What the backward pass needs of each unit: r, z, n and nₕ.
pub(super) const SAVED_PER_UNIT: usize = 4;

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
/// The loops are kept short because one over many slices at once does not vectorise.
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

/// Fills `gate_slopes` with the gradient of x·Wₓ + bₓ, from `slope`, that of h′. It leaves in
/// `slope` the part of the gradient of h that bypasses the gates.
#[inline(always)]
pub(super) fn backward<T: Real>(slope: &mut [T], gate_slopes: &mut [T], saved: &[T], before: &[T]) {
    let (width, one) = (slope.len(), T::one());
    let ([reset, update, new], new_h) = (thirds(saved, width), &saved[3 * width..]);
    let [reset_slope, update_slope, new_slope] = thirds_mut(gate_slopes, width);
    let units = update.iter().zip(new).zip(before);
    for (((slope, update_slope), new_slope), ((&z, &n), &h)) in
        slope.iter_mut().zip(update_slope).zip(&mut *new_slope).zip(units)
    {
        let written = *slope * (one - z);
        (*slope, *update_slope, *new_slope) =
            (*slope * z, written * z * (h - n), written * (one - n * n));
    }
    for ((reset_slope, &new_slope), (&r, &new_h)) in
        reset_slope.iter_mut().zip(&*new_slope).zip(reset.iter().zip(new_h))
    {
        *reset_slope = new_slope * r * (one - r) * new_h;
    }
}

/// Turns the gradient of x·Wₓ + bₓ into that of h·Wₕ + bₕ, whose n part passes through r.
#[inline(always)]
pub(super) fn through_reset<T: Real>(gate_slopes: &mut [T], saved: &[T]) {
    let width = gate_slopes.len() / 3;
    for (new_slope, &r) in gate_slopes[2 * width..].iter_mut().zip(saved) {
        *new_slope *= r;
    }
}
