//! From a policy's outputs for one step to an action: a softmax, or a diagonal normal.

use priorwise_core::{Rng, Space, Spec};
use priorwise_ops::PpoTerms;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::SetupError;

/// How many of a policy's outputs describe an action of `spec`: a logit for each discrete action,
/// or a mean and a log deviation for each number of a continuous one.
pub fn action_outputs(spec: &Spec) -> Result<usize, SetupError> {
    match spec.action {
        Space::Discrete(count @ 1..) => Ok(count),
        Space::Continuous(width @ 1..) => Ok(2 * width),
        _ => Err(SetupError::Unsuitable {
            needs: "discrete or continuous actions",
            spec: spec.clone(),
        }),
    }
}

pub(super) fn most_probable(logits: &[f32]) -> usize {
    let higher = |best: (usize, f32), (action, &logit): (usize, &f32)| {
        if logit > best.1 { (action, logit) } else { best }
    };
    logits.iter().enumerate().fold((0, logits[0]), higher).0
}

/// The action at the quantile `uniform` of softmax(`logits`), and its log-probability.
pub(super) fn sample_softmax(logits: &[f32], uniform: f32, cumulative: &mut [f32]) -> (usize, f32) {
    let most = logits[most_probable(logits)];
    let mut total = 0.0;
    for (cumulative, logit) in cumulative.iter_mut().zip(logits) {
        total += (logit - most).exp();
        *cumulative = total;
    }
    let action =
        cumulative[..logits.len() - 1].iter().filter(|&&sum| sum <= uniform * total).count();
    (action, logits[action] - most - total.ln())
}

/// Adds normal noise to `action`, which starts as the means, and returns its log density.
pub(super) fn sample_normal(action: &mut [f32], log_deviations: &[f32], rng: &mut Rng) -> f32 {
    let [least, most] = PpoTerms::LOG_DEVIATIONS;
    let draw = |(value, log_deviation): (&mut f32, &f32)| {
        let (noise, log_deviation): (f32, _) =
            (rng.sample(StandardNormal), log_deviation.clamp(least, most));
        *value += log_deviation.exp() * noise;
        -0.5 * (noise * noise + std::f32::consts::TAU.ln()) - log_deviation
    };
    action.iter_mut().zip(log_deviations).map(draw).sum()
}

#[cfg(test)]
mod tests {
    use priorwise_core::Key;

    use super::*;

    #[test]
    fn sampling_inverts_the_softmax() {
        let chances = [0.2_f32, 0.0, 0.5, 0.3];
        let logits = chances.map(|chance| chance.ln() + 40.0);
        for (uniform, expected) in
            [(0.0, 0), (0.19, 0), (0.21, 2), (0.69, 2), (0.71, 3), (0.999_999, 3)]
        {
            let (action, log_probability) = sample_softmax(&logits, uniform, &mut [0.0; 4]);
            assert_eq!(action, expected);
            assert!((log_probability.exp() - chances[action]).abs() < 1e-5);
        }
        assert_eq!(most_probable(&logits), 2);
    }

    #[test]
    fn a_normal_draw_comes_with_its_density() {
        let mut action = [3.0];
        let log_density = sample_normal(&mut action, &[0.5_f32.ln()], &mut Key::new(0).rng());
        let density = (-2.0 * (action[0] - 3.0).powi(2)).exp() * 0.797_884_6;
        assert!(action[0] != 3.0 && (log_density.exp() - density).abs() < 1e-5);
    }
}
