//! Running whitening of beliefs.
//!
//! A belief's numbers move together, and most of their variance says only how much has been seen.
//! Which task it is lies in directions of little variance, where a policy is slow to look.

use faer::Mat;
use priorwise_core::{
    Array, Arrays, Rows,
    arrays::{MissingArray, find},
};
use priorwise_gp::linalg::{Whitener, product};

const PATH: &str = "belief_moments";

/// The most deviations that a whitened number may lie from zero.
const LIMIT: f32 = 10.0;

/// b ↦ L⁻¹(b − μ), where μ is the beliefs' mean and LLᵀ their covariance plus `floor` · I.
/// Unless it is `joint`, only the covariance's diagonal counts.
#[derive(Clone, Debug)]
pub(super) struct Whitening {
    joint: bool,
    floor: f64,
    /// μ, and then the rows of the covariance.
    moments: Rows,
    /// The columns of L⁻¹.
    columns: Rows,
}

impl Whitening {
    /// For beliefs of mean 0 and covariance I.
    pub(super) fn new(width: usize, joint: bool, floor: f64) -> Self {
        let mut moments = Rows::zeros(width + 1, width);
        (0..width).for_each(|at| moments.row_mut(at + 1)[at] = 1.0);
        Self::of(moments, joint, floor).expect("the identity factorises")
    }

    fn of(moments: Rows, joint: bool, floor: f64) -> Option<Self> {
        let width = moments.width();
        let entry = |i: usize, j| f64::from(moments.row(i + 1)[j]);
        // The moments are rounded to `f32`, which could otherwise outweigh a small floor.
        let rounding = f64::from(f32::EPSILON) * (0..width).map(|at| entry(at, at)).sum::<f64>();
        let raised = |i, j| {
            if i == j { entry(i, j) + floor.max(rounding) } else { f64::from(joint) * entry(i, j) }
        };
        let whitener = Whitener::new(Mat::from_fn(width, width, raised)).ok()?;
        let matrix = whitener.apply(Mat::identity(width, width).as_ref());
        let columns = (0..width * width).map(|at| matrix[(at % width, at / width)] as f32);
        Some(Self { joint, floor, columns: Rows::new(width, columns.collect()), moments })
    }

    /// Writes over the zeros of `white`.
    #[inline]
    pub(super) fn apply(&self, belief: &[f32], white: &mut [f32]) {
        for (at, (value, mean)) in belief.iter().zip(self.moments.row(0)).enumerate() {
            let centred = value - mean;
            white.iter_mut().zip(self.columns.row(at)).for_each(|(sum, by)| *sum += by * centred);
        }
        white.iter_mut().for_each(|value| *value = value.clamp(-LIMIT, LIMIT));
    }

    /// The whitening of a mixture in which `beliefs` have the weight `share`, if they are finite.
    pub(super) fn following(&self, beliefs: &[&[f32]], share: f64) -> Option<Self> {
        let (width, count) = (self.moments.width(), beliefs.len() as f64);
        let old = |row: usize, at: usize| f64::from(self.moments.row(row)[at]);
        let centred =
            Mat::from_fn(beliefs.len(), width, |row, at| f64::from(beliefs[row][at]) - old(0, at));
        let shift: Vec<f64> = (0..width).map(|at| share * centred.col(at).sum() / count).collect();
        let scatter = product(centred.transpose(), centred.as_ref());
        let moment = |at: usize| match (at / width, at % width) {
            (0, j) => old(0, j) + shift[j],
            (row, j) => {
                let about_old = (1.0 - share) * old(row, j) + share * scatter[(row - 1, j)] / count;
                about_old - shift[row - 1] * shift[j]
            }
        };
        let moments = (0..(width + 1) * width).map(|at| moment(at) as f32).collect();
        Self::of(Rows::new(width, moments), self.joint, self.floor)
    }

    fn shape(&self) -> Vec<usize> {
        vec![self.moments.len(), self.moments.width()]
    }

    pub(super) fn to_array(&self) -> (String, Array) {
        (PATH.into(), Array { shape: self.shape(), values: self.moments.values().to_vec() })
    }

    pub(super) fn restored(&self, state: &Arrays) -> Result<Self, MissingArray> {
        let moments = find(state, PATH, &self.shape())?.values.clone();
        let restored = Self::of(Rows::new(self.moments.width(), moments), self.joint, self.floor);
        restored.ok_or_else(|| MissingArray { path: PATH.into(), shape: self.shape() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_batches_at_equal_shares_are_whitened_as_one() {
        let beliefs: [&[f32]; 4] = [&[0.0, 7.0], &[2.0, 8.0], &[4.0, 9.5], &[6.0, 10.0]];
        let first = Whitening::new(2, true, 1e-6).following(&beliefs[..2], 1.0).unwrap();
        let both = first.following(&beliefs[2..], 0.5).unwrap();
        let white = beliefs.map(|belief| {
            let mut white = [0.0; 2];
            both.apply(belief, &mut white);
            white
        });
        for (i, j) in [(0, 0), (0, 1), (1, 1)] {
            let moment = white.iter().map(|row| row[i] * row[j]).sum::<f32>() / 4.0;
            assert!((moment - f32::from(i == j)).abs() < 1e-3, "{i} {j} {moment}");
        }
        assert!(both.following(&[&[f32::NAN, 0.0]], 0.5).is_none());
    }
}
