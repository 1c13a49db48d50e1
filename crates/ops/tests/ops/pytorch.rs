//! The values that ../pytorch.py recorded.

use std::collections::HashMap;

use burn::tensor::Tensor;
use priorwise_core::images::ImageShape;
use priorwise_ops::{
    Activation, AdamStep, Descent, Gru, Layers, Loss, Moments, Network, Order, Transformer,
    squared_norm,
};

use crate::{
    descent::adapted_outputs,
    gru::sequence,
    harness::{Form, Function, assert_close, host, pattern, patterns, record, targets, tensor},
    network::{maml, pass},
    transformer::Case,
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
    let hidden = Layers::vector(1).dense(5).activate(Activation::Tanh).dense(3);
    hidden.activate(Activation::Relu).dense(1).build().unwrap()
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
fn the_second_order_gradient_through_convolution_normalisation_and_pooling() {
    let layers = Layers::image(ImageShape { height: 7, width: 6, channels: 2 }).conv(3, 3, 1);
    let layers = layers.normalise(Moments::Support).max_pool(2).activate(Activation::Relu);
    let network = layers.conv(2, 3, 2).normalise(Moments::Row).dense(3).build().unwrap();
    let descent = Descent { loss: Loss::CrossEntropy, rate: 0.3, steps: 2, order: Order::Exact };
    matches("conv_maml", adapted_outputs(network, &[3], descent), &[150, 420]);
}

#[test]
fn a_masked_transformer() {
    let shape = Transformer { width: 4, heads: 2, hidden: 3, layers: 2 };
    let case = Case { shape, context: 3, queries: 2, counts: vec![3, 1] };
    matches("transformer", case.forward(), &[254, 40]);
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
