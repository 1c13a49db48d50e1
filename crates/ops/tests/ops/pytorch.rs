//! The values that ../pytorch.py recorded.

use std::collections::HashMap;

use burn::tensor::Tensor;
use priorwise_ops::{Activation, AdamStep, Dense, Gru, Network, squared_norm};

use crate::{
    gru::sequence,
    harness::{Form, Function, assert_close, host, pattern, patterns, record, targets, tensor},
    network::{maml, pass},
};

fn recorded(case: &str) -> Vec<Vec<f64>> {
    serde_json::from_str::<HashMap<String, _>>(include_str!("../pytorch.json"))
        .unwrap()
        .remove(case)
        .unwrap()
}

fn matches(case: &str, function: impl Function, sizes: &[usize]) {
    for (device, dtype, tolerance) in targets() {
        assert_close(
            &record(&function, Form::Fused, &patterns(sizes), &device, dtype),
            &recorded(case),
            tolerance,
            &device,
        );
    }
}

fn network() -> Network {
    let layers = [(1, 5, Activation::Tanh), (5, 3, Activation::Relu), (3, 1, Activation::Identity)];
    Network::new(
        layers.map(|(inputs, outputs, activation)| Dense { inputs, outputs, activation }).into(),
    )
}

#[test]
fn a_masked_gru() {
    let mask = [4, 1, 3]
        .iter()
        .flat_map(|&length| (0..4).map(move |step| f64::from(step < length)))
        .collect();
    matches("gru", sequence(Gru { inputs: 2, hidden: 3 }, [3, 4], Some(mask)), &[63, 24, 9]);
}

#[test]
fn a_dense_stack_with_weights_for_each_task() {
    matches("dense", pass(network(), 3), &[96, 21]);
}

#[test]
fn the_second_order_maml_gradient() {
    matches("maml", maml(network()), &[32, 42, 42]);
}

#[test]
fn adam_with_clipping() {
    for (device, dtype, tolerance) in targets() {
        for apply in [AdamStep::apply, AdamStep::portable_apply] {
            let mut state =
                (tensor(&pattern(19, 1), &device, dtype), Tensor::zeros([2, 19], (&device, dtype)));
            for number in 1..=3 {
                let gradient = tensor(&pattern(19, 1 + number), &device, dtype) * number as f64;
                let step = AdamStep { rate: 0.1, number, max_norm: 2.0 };
                state = apply(step, state.0, state.1, gradient.clone(), squared_norm(gradient));
            }
            // PyTorch adds 10⁻⁶ to the norm that it clips by.
            assert_close(&[host(state.0)], &recorded("adam"), tolerance.max(1e-6), &device);
        }
    }
}
