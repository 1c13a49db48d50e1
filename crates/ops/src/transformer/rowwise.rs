//! What a transformer does to each row on its own: layer normalisation, and rotary positions.

use super::EPSILON;
use crate::cpu::{Real, vectorised};

const LANES: usize = 8;

/// Σ term(a, b), in an order that vectorises.
#[inline(always)]
fn total<T: Real>(a: &[T], b: &[T], term: impl Fn(T, T) -> T) -> T {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [T::zero(); LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane], b[lane]);
        }
    }
    let [first, second, third, fourth] = std::array::from_fn(|lane| lanes[lane] + lanes[lane + 4]);
    let all = (first + third) + (second + fourth);
    a_rest.iter().zip(b_rest).fold(all, |sum, (&a, &b)| sum + term(a, b))
}

/// `units = relu(units + bias)`. As in a dense layer, a NaN passes.
pub(super) fn add_and_rectify<T: Real>(bias: &[T], units: &mut [T]) {
    vectorised!(for row in units.chunks_exact_mut(bias.len()) {
        for (unit, &bias) in row.iter_mut().zip(bias) {
            let sum = *unit + bias;
            *unit = if sum <= T::zero() { T::zero() } else { sum };
        }
    });
}

/// Adds `base` and `bias` to `rows`, standardises each row in place, keeps 1/√(variance + ε) in
/// `inverses`, and fills `out` with γ·row + β. `weights` are γ and then β.
pub(super) fn add_and_normalise<T: Real>(
    weights: &[T],
    [base, bias]: [&[T]; 2],
    rows: &mut [T],
    inverses: &mut [T],
    out: &mut [T],
) {
    let (scales, shifts) = weights.split_at(weights.len() / 2);
    let (width, share) = (scales.len(), T::of(1.0 / scales.len() as f64));
    let rows = rows.chunks_exact_mut(width).zip(out.chunks_exact_mut(width));
    vectorised!(
        for (((row, out), kept), base) in rows.zip(inverses).zip(base.chunks_exact(width)) {
            for ((value, &base), &bias) in row.iter_mut().zip(base).zip(bias) {
                *value += base + bias;
            }
            let mean = total(row, row, |value, _| value) * share;
            let variance = total(row, row, |value, _| (value - mean) * (value - mean)) * share;
            let inverse = (variance + T::of(EPSILON)).sqrt().recip();
            for (((value, out), &scale), &shift) in row.iter_mut().zip(out).zip(scales).zip(shifts)
            {
                *value = (*value - mean) * inverse;
                *out = value.mul_add(scale, shift);
            }
            *kept = inverse;
        }
    );
}

/// Takes `slope` back through [`add_and_normalise`], and adds to the `gradient` of its weights.
pub(super) fn chain_normalise<T: Real>(
    weights: &[T],
    [standardised, inverses]: [&[T]; 2],
    slope: &mut [T],
    gradient: &mut [T],
) {
    let width = weights.len() / 2;
    let (share, (of_scales, of_shifts)) = (T::of(1.0 / width as f64), gradient.split_at_mut(width));
    let rows = standardised.chunks_exact(width).zip(slope.chunks_exact_mut(width));
    vectorised!(for ((row, slope), &inverse) in rows.zip(inverses) {
        let sums = of_scales.iter_mut().zip(of_shifts.iter_mut());
        for (((slope, &value), &scale), (of_scale, of_shift)) in
            slope.iter_mut().zip(row).zip(weights).zip(sums)
        {
            *of_scale = slope.mul_add(value, *of_scale);
            *of_shift += *slope;
            *slope *= scale;
        }
        let mean = total(slope, row, |slope, _| slope) * share;
        let along = total(slope, row, |slope, value| slope * value) * share;
        for (slope, &value) in slope.iter_mut().zip(row) {
            *slope = (*slope - value.mul_add(along, mean)) * inverse;
        }
    });
}

/// The cosine and the sine of each angle, side by side.
pub(super) fn fill_turns<T: Real>(turns: &mut [T], angles: &[T]) {
    for ([cosine, sine], angle) in turns.as_chunks_mut().0.iter_mut().zip(angles) {
        (*sine, *cosine) = angle.sin_cos();
    }
}

/// Rotates each pair of `values` by `sign` times its angle. Without `turns` it does nothing.
pub(super) fn turn<T: Real>(values: &mut [T], turns: &[T], sign: f64) {
    let (pairs, sign) = (values.as_chunks_mut().0.iter_mut(), T::of(sign));
    vectorised!(for ([x, y], &[cosine, sine]) in pairs.zip(turns.as_chunks().0) {
        let sine = sine * sign;
        (*x, *y) = (*x * cosine - *y * sine, *x * sine + *y * cosine);
    });
}

/// Takes `slope` back through the [`turn`] that gave `turned`, and adds to the slope of the
/// angles unless that is empty.
pub(super) fn chain_turn<T: Real>(
    slope: &mut [T],
    [turned, turns]: [&[T]; 2],
    sign: f64,
    of_angles: &mut [T],
) {
    let pairs = slope.as_chunks().0.iter().zip(turned.as_chunks().0);
    vectorised!(for (sum, (&[along_x, along_y], &[x, y])) in of_angles.iter_mut().zip(pairs) {
        *sum += T::of(sign) * (x * along_y - y * along_x);
    });
    turn(slope, turns, -sign);
}
