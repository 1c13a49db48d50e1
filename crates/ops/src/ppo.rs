//! The terms of the PPO objective (Schulman et al. 2017) for categorical and normal policies.

use std::f64::consts::TAU;

use burn::tensor::{Tensor, activation::log_softmax};

use crate::cpu::{self, Buffer, Kernel, Pass, Real, vectorised};

/// What one recorded step contributes to the objective.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PpoTarget {
    /// The step's weight in each sum; zero for padding.
    pub weight: f32,
    /// The action taken, if it is discrete.
    pub action: usize,
    /// Its log-probability when it was taken.
    pub log_probability: f32,
    /// Its advantage, A.
    pub advantage: f32,
    /// The value is the network's last output times this.
    pub value_scale: f32,
    /// What the value should be.
    pub value_target: f32,
}

/// Four weighted sums over steps, with ρ the ratio of an action's probability to its old one:
///
/// 1. the policy loss, −min(ρ·A, clip(ρ, 1 − ε, 1 + ε)·A);
/// 2. the value's squared error;
/// 3. the policy's entropy;
/// 4. ρ − 1 − ln ρ, an estimate of the divergence from the old policy.
#[derive(Clone, Debug)]
pub struct PpoTerms {
    /// ε.
    pub clip: f32,
    /// One for each row of the outputs.
    pub targets: std::sync::Arc<[PpoTarget]>,
}

impl PpoTerms {
    /// The least and the greatest log deviation of a normal policy. Others are clamped.
    pub const LOG_DEVIATIONS: [f32; 2] = [-5.0, 1.0];

    /// The four sums, `[4]`, from `outputs`, `[steps, actions + 1]`: the logits, then the value.
    ///
    /// # Panics
    /// If the targets do not fit the outputs.
    pub fn apply(&self, outputs: Tensor<2>) -> Tensor<1> {
        assert_eq!(outputs.dims()[0], self.targets.len(), "one target for each step");
        if !cpu::serves(&outputs) {
            return self.portable_apply(outputs);
        }
        cpu::run(self.clone(), [outputs.into_dispatch()], [4])
    }

    /// [`PpoTerms::apply`] in plain tensor operations: its definition, and what a GPU runs.
    pub fn portable_apply(&self, outputs: Tensor<2>) -> Tensor<1> {
        let choices = outputs.dims()[1] - 1;
        let log_probabilities = log_softmax(outputs.clone().narrow(1, 0, choices), 1);
        let actions = self.column(|step| step.action as f32, &outputs).int();
        let taken = log_probabilities.clone().gather(1, actions);
        let entropy = -(log_probabilities.clone().exp() * log_probabilities).sum_dim(1);
        self.sums(taken, entropy, outputs.narrow(1, choices, 1))
    }

    /// The four sums for a normal policy that took `actions`, `[steps, width]`. The `outputs` are
    /// `[steps, 2·width + 1]`: the means, the log deviations, then the value.
    pub fn apply_normal(&self, outputs: Tensor<2>, actions: Tensor<2>) -> Tensor<1> {
        let (width, [least, most]) = (actions.dims()[1], Self::LOG_DEVIATIONS);
        let log_deviations = outputs.clone().narrow(1, width, width).clamp(least, most);
        let noise = (actions - outputs.clone().narrow(1, 0, width)) / log_deviations.clone().exp();
        let log_normaliser = log_deviations.sum_dim(1) + 0.5 * width as f64 * TAU.ln();
        let taken = noise.square().sum_dim(1) * -0.5 - log_normaliser.clone();
        self.sums(taken, log_normaliser + 0.5 * width as f64, outputs.narrow(1, 2 * width, 1))
    }

    /// The sums from each step's log-probability of its action, entropy and output for the value,
    /// all `[steps, 1]`.
    fn sums(&self, taken: Tensor<2>, entropy: Tensor<2>, value: Tensor<2>) -> Tensor<1> {
        let column = |field| self.column(field, &value);
        let log_ratio = taken - column(|step| step.log_probability);
        let (ratio, advantage) = (log_ratio.clone().exp(), column(|step| step.advantage));
        let clipped = ratio.clone().clamp(1.0 - self.clip, 1.0 + self.clip);
        let gain = (ratio.clone() * advantage.clone()).min_pair(clipped * advantage);
        let error =
            value.clone() * column(|step| step.value_scale) - column(|step| step.value_target);
        let terms = Tensor::cat(vec![-gain, error.square(), entropy, ratio - 1.0 - log_ratio], 1);
        (terms * column(|step| step.weight)).sum_dim(0).flatten(0, 1)
    }

    /// One field of the targets, `[steps, 1]`, as a constant that can meet `like`.
    fn column(&self, field: fn(&PpoTarget) -> f32, like: &Tensor<2>) -> Tensor<2> {
        let values: Vec<f32> = self.targets.iter().map(field).collect();
        Tensor::<1>::from_data(values.as_slice(), (&like.device(), like.dtype())).unsqueeze_dim(1)
    }

    /// Whether clipping leaves the gain of a step at ρ·A.
    fn is_unclipped<T: Real>(&self, ratio: T, advantage: T) -> bool {
        (ratio - T::one()) * advantage.signum() <= T::of(self.clip.into())
    }
}

/// Saved for each step: the largest logit, the sum of exponentials, its logarithm, the entropy, ρ.
const SAVED_PER_STEP: usize = 5;

fn reals<T: Real>(target: &PpoTarget) -> [T; 4] {
    [target.weight, target.advantage, target.value_scale, target.value_target]
        .map(|value| T::of(value.into()))
}

impl Kernel<1> for PpoTerms {
    fn forward<T: Real>(&self, [outputs]: [&[T]; 1], _: bool) -> (Vec<T>, Vec<Buffer>) {
        let actions = outputs.len() / self.targets.len() - 1;
        let mut saved =
            [actions, SAVED_PER_STEP].map(|width| Buffer::new::<T>(self.targets.len() * width));
        let [odds, summaries] = saved.each_mut().map(Buffer::values_mut::<T>);
        let summaries = summaries.as_chunks_mut::<SAVED_PER_STEP>().0;
        let rows = || outputs.chunks_exact(actions + 1);
        vectorised!({
            for ((row, odds), summary) in
                rows().zip(odds.chunks_exact_mut(actions)).zip(&mut *summaries)
            {
                summary[0] = row[..actions]
                    .iter()
                    .fold(row[0], |most, &logit| if logit > most { logit } else { most });
                odds.iter_mut().zip(row).for_each(|(odds, &logit)| *odds = logit - summary[0]);
            }
            // One flat loop fills the vector lanes, however few the actions.
            for odds in &mut *odds {
                *odds = odds.fast_exp();
            }
        });
        let mut sums = [0.0; 4];
        for (((row, odds), summary), target) in
            rows().zip(odds.chunks_exact(actions)).zip(summaries).zip(&*self.targets)
        {
            let ([weight, advantage, value_scale, value_target], most) =
                (reals::<T>(target), summary[0]);
            let (mut total, mut moment) = (T::zero(), T::zero());
            for (&odds, &logit) in odds.iter().zip(row) {
                total += odds;
                moment += odds * (logit - most);
            }
            let log_total = total.ln();
            let entropy = log_total - moment / total;
            let log_ratio = row[..actions][target.action]
                - most
                - log_total
                - T::of(target.log_probability.into());
            let ratio = log_ratio.exp();
            let gain = match self.is_unclipped(ratio, advantage) {
                true => ratio * advantage,
                false => advantage + T::of(self.clip.into()) * advantage.abs(),
            };
            let error = row[actions] * value_scale - value_target;
            for (sum, term) in
                sums.iter_mut().zip([-gain, error * error, entropy, ratio - T::one() - log_ratio])
            {
                *sum += (weight * term).as_f64();
            }
            *summary = [most, total, log_total, entropy, ratio];
        }
        (sums.map(T::of).into(), saved.into())
    }

    fn backward<T: Real>(&self, pass: Pass<'_, T, 1>) -> [Vec<T>; 1] {
        let width = pass.inputs[0].len() / self.targets.len();
        let [of_policy, of_value, of_entropy, of_divergence] =
            [0, 1, 2, 3].map(|term| pass.slope[term]);
        let odds = pass.saved[0].values::<T>().chunks_exact(width - 1);
        let summaries = pass.saved[1].values::<T>().as_chunks::<SAVED_PER_STEP>().0;
        let mut slopes = pass.zeros_for(0);
        let rows = slopes.chunks_exact_mut(width).zip(pass.inputs[0].chunks_exact(width));
        vectorised!(for ((((slopes, row), odds), summary), target) in
            rows.zip(odds).zip(summaries).zip(&*self.targets)
        {
            let [weight, advantage, value_scale, value_target] = reals::<T>(target);
            let [most, total, log_total, entropy, ratio] = *summary;
            let gain_slope =
                if self.is_unclipped(ratio, advantage) { ratio * advantage } else { T::zero() };
            let of_log_ratio = of_divergence * (ratio - T::one()) - of_policy * gain_slope;
            // ∂ ln p(a)/∂lⱼ = [j = a] − pⱼ, and ∂H/∂lⱼ = −pⱼ·(ln pⱼ + H).
            let scale = -weight / total;
            for ((slope, &odds), &logit) in slopes.iter_mut().zip(odds).zip(row) {
                *slope = scale
                    * odds
                    * (of_log_ratio + of_entropy * (logit - most - log_total + entropy));
            }
            slopes[target.action] += weight * of_log_ratio;
            slopes[width - 1] = T::of(2.0)
                * weight
                * of_value
                * value_scale
                * (row[width - 1] * value_scale - value_target);
        });
        [slopes]
    }
}
