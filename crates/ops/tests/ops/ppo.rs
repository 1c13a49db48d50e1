use burn::tensor::Tensor;
use priorwise_ops::{DeviceName, PpoTarget, PpoTerms, read};

use crate::harness::{Form, check, pattern};

#[test]
fn clipped_unclipped_and_padded_steps() {
    for (steps, actions) in [(1, 1), (41, 3), (30, 19)] {
        let noise = pattern(4 * steps, 7);
        let target = |(step, noise): (usize, &[f64])| PpoTarget {
            weight: if step % 6 == 5 { 0.0 } else { 0.125 },
            action: step % actions,
            log_probability: noise[0] as f32 - (actions as f32).ln(),
            advantage: noise[1] as f32,
            value_scale: 2.0 + noise[2] as f32,
            value_target: noise[3] as f32,
        };
        let terms =
            PpoTerms { clip: 0.25, targets: noise.chunks(4).enumerate().map(target).collect() };
        let function = |form: Form, tensors: &[Tensor<1>]| {
            let apply =
                if form == Form::Fused { PpoTerms::apply } else { PpoTerms::portable_apply };
            apply(&terms, tensors[0].clone().reshape([steps, actions + 1]))
        };
        check(function, &[pattern(steps * (actions + 1), 1)]);
    }
}

#[test]
fn one_step_by_hand() {
    // Two equal logits give a probability of ½, which is twice the old one.
    let outputs = Tensor::from_floats([[900.0, 900.0, 1.5]], &DeviceName::Cpu.open().unwrap());
    let step = PpoTarget {
        weight: 1.0,
        action: 1,
        log_probability: 0.25_f32.ln(),
        advantage: 0.0,
        value_scale: 2.0,
        value_target: 1.0,
    };
    for (advantage, loss) in [(3.0, -3.6), (-3.0, 6.0)] {
        let terms = read(
            PpoTerms { clip: 0.2, targets: [PpoTarget { advantage, ..step }].into() }
                .apply(outputs.clone()),
        );
        for (found, expected) in terms.iter().zip([loss, 4.0, 2_f32.ln(), 1.0 - 2_f32.ln()]) {
            assert!((found - expected).abs() < 1e-5, "{terms:?}");
        }
    }
}

#[test]
fn one_normal_step_by_hand() {
    // N(1, 2²) at 3 and N(0, ½²) at 0 have the joint density exp(−½)/2π, twice the old one.
    let device = DeviceName::Cpu.open().unwrap();
    let outputs = Tensor::from_floats([[1.0, 0.0, 2_f32.ln(), 0.5_f32.ln(), 1.5]], &device);
    let log_tau = std::f32::consts::TAU.ln();
    let step = PpoTarget {
        weight: 1.0,
        log_probability: -0.5 - log_tau - 2_f32.ln(),
        advantage: -3.0,
        value_scale: 2.0,
        value_target: 1.0,
        ..PpoTarget::default()
    };
    let terms = PpoTerms { clip: 0.2, targets: [step].into() };
    let terms = read(terms.apply_normal(outputs, Tensor::from_floats([[3.0, 0.0]], &device)));
    for (found, expected) in terms.iter().zip([6.0, 4.0, 1.0 + log_tau, 1.0 - 2_f32.ln()]) {
        assert!((found - expected).abs() < 1e-5, "{terms:?}");
    }
}
