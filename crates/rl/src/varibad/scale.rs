//! Running standardisation of the policy's inputs, whose sizes change as the encoder learns.

use priorwise_core::{
    Array, Arrays, Rows,
    arrays::{MissingArray, find},
};

const PATH: &str = "input_scale";

/// Added to each variance, so that an input that hardly varies stays small.
const LEAST_VARIANCE: f32 = 0.01;

/// The most deviations that a standardised input may lie from its mean.
const LIMIT: f32 = 10.0;

/// Each input's mean, and the reciprocal of its deviation.
#[derive(Clone, Debug)]
pub(super) struct Scale {
    means: Vec<f32>,
    gains: Vec<f32>,
}

impl Scale {
    pub(super) fn new(width: usize) -> Self {
        Self { means: vec![0.0; width], gains: vec![1.0; width] }
    }

    #[inline]
    pub(super) fn apply(&self, input: &mut [f32]) {
        for ((value, mean), gain) in input.iter_mut().zip(&self.means).zip(&self.gains) {
            *value = ((*value - mean) * gain).clamp(-LIMIT, LIMIT);
        }
    }

    /// Takes the moments of a mixture in which `inputs` have the weight `share`.
    pub(super) fn follow(&mut self, inputs: &Rows, share: f32) {
        for (at, (mean, gain)) in self.means.iter_mut().zip(&mut self.gains).enumerate() {
            let column = || inputs.values()[at..].iter().step_by(inputs.width());
            let count = inputs.len() as f32;
            let shift = share * (column().sum::<f32>() / count - *mean);
            *mean += shift;
            let new = column().map(|value| (value - *mean).powi(2)).sum::<f32>() / count;
            let old = gain.powi(-2) + shift * shift;
            *gain = ((1.0 - share) * old + share * (new + LEAST_VARIANCE)).sqrt().recip();
        }
    }

    pub(super) fn to_array(&self) -> (String, Array) {
        let values = [&self.means[..], &self.gains].concat();
        (PATH.into(), Array { shape: vec![2, self.means.len()], values })
    }

    pub(super) fn restored(&self, state: &Arrays) -> Result<Self, MissingArray> {
        let width = self.means.len();
        let (means, gains) = find(state, PATH, &[2, width])?.values.split_at(width);
        Ok(Self { means: means.to_vec(), gains: gains.to_vec() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_batches_at_equal_shares_give_the_moments_of_both() {
        let mut scale = Scale::new(2);
        scale.follow(&Rows::new(2, vec![0.0, 7.0, 2.0, 7.0]), 1.0);
        scale.follow(&Rows::new(2, vec![4.0, 7.0, 6.0, 7.0]), 0.5);
        let mut input = [8.0, 70.0];
        scale.apply(&mut input);
        assert!((input[0] - 5.0 / (5.0 + LEAST_VARIANCE).sqrt()).abs() < 1e-5);
        assert_eq!(input[1], LIMIT);
    }
}
