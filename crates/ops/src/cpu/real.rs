//! The number types of the kernels: `f32` for speed and `f64` for finite-difference checks.

use std::ops::AddAssign;

use burn::tensor::Element;

pub(crate) trait Real:
    num_traits::Float + AddAssign + Element + bytemuck::Pod + faer::traits::ComplexField
{
    fn of(value: f64) -> Self;

    fn as_f64(self) -> f64;

    /// `tanh`, in a form that vectorises.
    fn fast_tanh(self) -> Self;

    /// `exp` of a number that is at most zero, in a form that vectorises.
    fn fast_exp(self) -> Self;

    /// The logistic function, in a form that vectorises.
    fn sigmoid(self) -> Self;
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

    fn sigmoid(self) -> Self {
        1.0 / (1.0 + (-self).exp())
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

    #[inline(always)]
    fn fast_tanh(self) -> Self {
        let (x, ratio) = tanh_ratio(self, 1.0);
        x * ratio
    }

    /// σ(x) = ½ + ½·tanh(x/2).
    #[inline(always)]
    fn sigmoid(self) -> Self {
        let (x, ratio) = tanh_ratio(self, 0.5);
        x.mul_add(ratio, 0.5)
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

/// `x`, held within the range where tanh(s·x) still moves, and s·tanh(s·x)/x for the `scale` s.
///
/// tanh(u)/u is a minimax ratio of two quartics in u² on |u| ≤ 8, with a relative error of 7·10⁻⁹.
/// The scale folds into the coefficients at compile time.
#[inline(always)]
fn tanh_ratio(x: f32, scale: f32) -> (f32, f32) {
    const ABOVE: [f32; 5] = [1.529_244_8e-8, 2.193_911_5e-5, 3.574_313e-3, 0.134_467_94, 1.0];
    const BELOW: [f32; 5] = [8.547_689e-7, 3.415_717_8e-4, 2.617_480_2e-2, 0.467_801_24, 1.0];
    let square = scale * scale;
    let scaled = |[a, b, c, d, e]: [f32; 5], by: f32| {
        [
            a * (by * square.powi(4)),
            b * (by * square.powi(3)),
            c * (by * square.powi(2)),
            d * (by * square),
            e * by,
        ]
    };
    let x = x.clamp(-8.0 / scale, 8.0 / scale);
    (x, polynomial(scaled(ABOVE, square), x * x) / polynomial(scaled(BELOW, 1.0), x * x))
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
            assert!((f64::from(x.sigmoid()) - exact.sigmoid()).abs() < 5e-7, "sigmoid {x}");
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
