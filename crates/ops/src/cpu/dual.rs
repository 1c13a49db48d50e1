//! Dual numbers: a pass written for any [`Number`] gives its own tangents.

use std::ops::{Add, Mul, Sub};

use super::Real;

/// A plain number, or one that carries its derivative along some direction.
pub(crate) trait Number:
    Copy + Send + Sync + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    type Value: Real;

    fn constant(value: f64) -> Self;

    /// The number without its derivative, for comparisons.
    fn value(self) -> Self::Value;

    fn inverse_root(self) -> Self;

    fn hyperbolic_tangent(self) -> Self;

    /// `*self = if keep { *self } else { other }`. Adding zero stops the compiler from making that
    /// a masked store, which is several times slower on AMD processors.
    #[inline(always)]
    fn keep_or(&mut self, keep: bool, other: Self) {
        *self = (if keep { *self } else { other }) + Self::constant(0.0);
    }
}

impl<T: Real> Number for T {
    type Value = T;

    #[inline(always)]
    fn constant(value: f64) -> Self {
        T::of(value)
    }

    #[inline(always)]
    fn value(self) -> T {
        self
    }

    #[inline(always)]
    fn inverse_root(self) -> Self {
        self.sqrt().recip()
    }

    #[inline(always)]
    fn hyperbolic_tangent(self) -> Self {
        self.fast_tanh()
    }
}

/// A value and its tangent.
#[derive(Clone, Copy)]
pub(crate) struct Dual<T>(pub(crate) T, pub(crate) T);

impl<T: Real> Add for Dual<T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl<T: Real> Sub for Dual<T> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1)
    }
}

impl<T: Real> Mul for Dual<T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(self.0 * other.0, self.0 * other.1 + self.1 * other.0)
    }
}

impl<T: Real> Number for Dual<T> {
    type Value = T;

    #[inline(always)]
    fn constant(value: f64) -> Self {
        Self(T::of(value), T::zero())
    }

    #[inline(always)]
    fn value(self) -> T {
        self.0
    }

    #[inline(always)]
    fn inverse_root(self) -> Self {
        let root = self.0.inverse_root();
        Self(root, T::of(-0.5) * root * root * root * self.1)
    }

    #[inline(always)]
    fn hyperbolic_tangent(self) -> Self {
        let value = self.0.fast_tanh();
        Self(value, (T::one() - value * value) * self.1)
    }
}

/// Values and their tangents, in separate arrays. Empty tangents stand for zeros.
#[derive(Clone, Copy)]
pub(crate) struct Moving<'a, T> {
    pub(crate) value: &'a [T],
    pub(crate) tangent: &'a [T],
}

impl<T: Real> Moving<'_, T> {
    pub(crate) fn duals(self) -> Vec<Dual<T>> {
        match self.tangent {
            [] => self.value.iter().map(|&value| Dual(value, T::zero())).collect(),
            tangent => self.value.iter().zip(tangent).map(|(&a, &b)| Dual(a, b)).collect(),
        }
    }
}
