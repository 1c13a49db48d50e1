//! Generalised advantage estimation (Schulman et al. 2016).

/// Aₜ = δₜ + γλ·Aₜ₊₁, with δₜ = rₜ + γ·Vₜ₊₁ − Vₜ, over one whole trial.
///
/// The ends of episodes cut nothing, because what one episode learns pays off in the next.
/// After the trial's last step the value is zero.
pub fn generalised_advantages(
    rewards: &[f32],
    values: &[f32],
    discount: f32,
    lambda: f32,
) -> Vec<f32> {
    let mut advantages = vec![0.0; rewards.len()];
    let (mut value_next, mut advantage_next) = (0.0, 0.0);
    for step in (0..rewards.len()).rev() {
        let surprise = rewards[step] + discount * value_next - values[step];
        advantages[step] = surprise + discount * lambda * advantage_next;
        (value_next, advantage_next) = (values[step], advantages[step]);
    }
    advantages
}

/// Σ γᵗ over `steps` steps: the value of a reward of 1 at each.
pub(super) fn discounted_steps(steps: usize, discount: f64) -> f64 {
    if discount == 1.0 {
        steps as f64
    } else {
        (1.0 - discount.powf(steps as f64)) / (1.0 - discount)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lambda_runs_from_one_step_errors_to_whole_returns() {
        let advantages =
            |lambda| generalised_advantages(&[1.0, 0.0, 4.0], &[2.0, 8.0, 1.0], 0.5, lambda);
        assert_eq!(advantages(0.0), [1.0 + 4.0 - 2.0, 0.5 - 8.0, 4.0 - 1.0]);
        assert_eq!(advantages(1.0), [2.0 - 2.0, 2.0 - 8.0, 4.0 - 1.0]);
        assert_eq!(advantages(0.5), [3.0 - 7.5 / 4.0 + 3.0 / 16.0, -7.5 + 3.0 / 4.0, 3.0]);
        assert_eq!([0.0, 0.5, 1.0].map(|discount| discounted_steps(3, discount)), [1.0, 1.75, 3.0]);
    }
}
