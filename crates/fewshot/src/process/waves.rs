//! Fourier features (Tancik et al. 2020), with which a perceptron learns fine detail far sooner.

use std::f64::consts::TAU;

use burn::tensor::Tensor;
use priorwise_core::{SettingError, settings::within};

use super::Aggregator;

/// Refuses bad `wavelengths`, and any at all where the aggregator takes inputs as positions.
pub(super) fn check(wavelengths: &[f64], aggregator: &Aggregator) -> Result<(), SettingError> {
    let positional = matches!(
        aggregator,
        Aggregator::Grid(_) | Aggregator::Transformer { wavelengths: Some(_), .. }
    );
    if positional && !wavelengths.is_empty() {
        let expected = "empty for a grid or rotary positions";
        return Err(SettingError::new("waves", format!("{wavelengths:?}"), expected));
    }
    within("number of waves", wavelengths.len(), 0..=64)?;
    wavelengths.iter().try_for_each(|&length| within("waves", length, 1e-9..=1e12))
}

/// x, and sin and cos of 2πx/λ for each wavelength λ: `[tasks, rows, columns·(1 + 2·wavelengths)]`.
pub(super) fn with_waves(inputs: Tensor<3>, wavelengths: &[f64]) -> Tensor<3> {
    if wavelengths.is_empty() {
        return inputs;
    }
    let angles = wavelengths.iter().map(|length| inputs.clone() * (TAU / length));
    let angles = Tensor::cat(angles.collect(), 2);
    Tensor::cat(vec![inputs, angles.clone().sin(), angles.cos()], 2)
}

#[cfg(test)]
mod tests {
    use priorwise_models::host;
    use priorwise_ops::DeviceName;

    use super::*;

    #[test]
    fn a_quarter_turn_and_a_half_turn() {
        let inputs = Tensor::from_floats([[[0.5]]], &DeviceName::Cpu.open().unwrap());
        let found = host::values(with_waves(inputs, &[2.0, 1.0]));
        let expected = [0.5, 1.0, 0.0, 0.0, -1.0];
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
    }
}
