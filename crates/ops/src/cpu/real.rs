//! The number types of the kernels: `f32` for speed and `f64` for finite-difference checks.

use std::ops::AddAssign;

use burn::tensor::Element;

pub(crate) trait Real: num_traits::Float + AddAssign + Element + bytemuck::Pod {
    fn of(value: f64) -> Self;

    fn as_f64(self) -> f64;

    /// `tanh`, in a form that vectorises.
    fn fast_tanh(self) -> Self;

    /// `exp` of a number that is at most zero, in a form that vectorises.
    fn fast_exp(self) -> Self;

    #[inline(always)]
    fn sigmoid(self) -> Self {
        let half = Self::of(0.5);
        (half * self).fast_tanh().mul_add(half, half)
    }
}

impl Real for f64 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn as_f64(self) -> f64 {
        self
    }

    fn fast_tanh(self) -> Self {
        self.tanh()
    }

    fn fast_exp(self) -> Self {
        self.exp()
    }
}

impl Real for f32 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn as_f64(self) -> f64 {
        self.into()
    }

    /// A rational minimax approximation of degree 13 over 6, with the coefficients that Eigen uses.
    #[inline(always)]
    fn fast_tanh(self) -> Self {
        const ODD: [f32; 7] = [
            -2.760_768_4e-16,
            2.000_188e-13,
            -8.604_672e-11,
            5.122_297_3e-8,
            1.485_722_35e-5,
            6.372_619_5e-4,
            4.893_524_6e-3,
        ];
        const EVEN: [f32; 4] = [1.198_258_4e-6, 1.185_347_1e-4, 2.268_434_7e-3, 4.893_525e-3];
        let x = self.clamp(-7.905_311, 7.905_311);
        x * polynomial(ODD, x * x) / polynomial(EVEN, x * x)
    }

    /// 2ⁿ·exp(r) with |r| ≤ ln 2/2, and a Taylor series for exp(r).
    #[inline(always)]
    fn fast_exp(self) -> Self {
        const SERIES: [f32; 7] = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
        // Adding this rounds to an integer and leaves it in the low bits.
        const ROUNDER: f32 = 12_582_912.0;
        // The floor keeps products with the result clear of subnormal numbers, which are slow.
        let x = self.clamp(-50.0, 0.0);
        let rounded = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
        let rest = (ROUNDER - rounded).mul_add(std::f32::consts::LN_2, x);
        polynomial(SERIES, rest) * f32::from_bits(rounded.to_bits().wrapping_add(127) << 23)
    }
}

/// Horner's rule, highest power first.
#[inline(always)]
fn polynomial<const N: usize>(coefficients: [f32; N], x: f32) -> f32 {
    let mut sum = coefficients[0];
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::Real;

    #[test]
    fn approximations_are_as_good_as_f32() {
        for x in (-200_000..=200_000).map(|step| step as f32 * 1e-4) {
            let exact = f64::from(x);
            assert!((f64::from(x.fast_tanh()) - exact.tanh()).abs() < 5e-7, "tanh {x}");
            assert!(
                x > 0.0 || (f64::from(x.fast_exp()) / exact.exp() - 1.0).abs() < 5e-7,
                "exp {x}"
            );
        }
        assert!(
            (f32::INFINITY.fast_tanh() - 1.0).abs() < 5e-7 && f32::NEG_INFINITY.fast_exp() < 1e-20
        );
        assert!(f32::NAN.fast_tanh().is_nan() && f32::NAN.fast_exp().is_nan());
    }
}
