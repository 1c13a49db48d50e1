use burn::tensor::DType;
use priorwise_core::images::ImageShape;
use priorwise_ops::{Activation, DeviceName, LayerError, Layers, Moments, Network};

use crate::{
    harness::{assert_close, check, check_threads, host, targets, tensor},
    network::{arguments, pass},
};

fn image(height: usize, width: usize, channels: usize) -> Layers {
    Layers::image(ImageShape { height, width, channels })
}

/// Every kind of layer, and both kinds of moments.
pub fn mixed() -> Network {
    let first = image(6, 5, 2).conv(3, 3, 1).normalise(Moments::Support).max_pool(2);
    let second = first.activate(Activation::Tanh).conv(4, 3, 2).normalise(Moments::Row);
    let third = second.dense(5).normalise(Moments::Support).activate(Activation::Tanh);
    third.dense(3).build().unwrap()
}

fn check_both_passes(network: Network, size: [usize; 3]) {
    let arguments = arguments(&network, size);
    check(pass(network.clone(), size[1]), &arguments[..2]);
    check(pass(network, size[1]), &arguments);
}

#[test]
fn convolutions_of_any_side_and_stride() {
    let layers = image(5, 7, 1).conv(3, 5, 1).activate(Activation::Relu).conv(2, 3, 2).max_pool(2);
    check_both_passes(layers.conv(2, 1, 1).build().unwrap(), [2, 4, 3]);
}

#[test]
fn wide_convolutions_by_tiles() {
    let layers = image(5, 9, 16).conv(32, 3, 1).max_pool(3).conv(16, 3, 1);
    check_both_passes(layers.build().unwrap(), [1, 1, 9]);
}

#[test]
fn normalisation_over_ragged_support_sets() {
    check_both_passes(mixed().with_support(&[4, 0, 2]), [1, 3, 4]);
    let from_the_input = Layers::vector(3).normalise(Moments::Support).dense(2);
    check_both_passes(from_the_input.build().unwrap(), [2, 2, 5]);
}

#[test]
fn a_frozen_network_gives_each_row_what_it_got_beside_the_support_set() {
    let pooled = image(4, 4, 2).max_pool(2).normalise(Moments::Support).dense(2);
    for network in [mixed(), pooled.build().unwrap()].map(|network| network.with_support(&[3, 0])) {
        let arguments = arguments(&network, [1, 2, 5]);
        for (device, dtype, tolerance) in targets() {
            let weights = tensor(&arguments[0], &device, dtype).unsqueeze::<2>();
            let inputs = tensor(&arguments[1], &device, dtype).reshape([2, 5, network.inputs()]);
            let together = network.forward(weights.clone(), inputs.clone()).narrow(1, 4, 1);
            let (frozen, weights) = network.freeze(weights, inputs.clone().narrow(1, 0, 3));
            assert!(network.couples_rows() && !frozen.couples_rows());
            let [alone, together] = [frozen.forward(weights, inputs.narrow(1, 4, 1)), together]
                .map(|outputs| vec![host(outputs.flatten(0, 2))]);
            assert_close(&alone, &together, tolerance, &device);
        }
    }
}

#[test]
fn the_body_and_the_last_layer_make_the_whole() {
    let (whole, cpu) = (mixed(), DeviceName::Cpu.open().unwrap());
    let (Some(body), last) = whole.split_last() else { panic!("it has a body") };
    let arguments = arguments(&whole, [1, 1, 4]);
    let weights = tensor(&arguments[0], &cpu, DType::F64).unsqueeze::<2>();
    let inputs = tensor(&arguments[1], &cpu, DType::F64).reshape([1, 4, whole.inputs()]);
    let features = body.forward(weights.clone().narrow(1, 0, body.parameters()), inputs.clone());
    let in_two = last.forward(weights.clone().narrow(1, body.parameters(), 18), features);
    assert_eq!(host(in_two.flatten(0, 2)), host(whole.forward(weights, inputs).flatten(0, 2)));
    assert!(last.split_last().0.is_none());
}

#[test]
fn mistakes_in_a_network_are_named() {
    let refused = |layers: Layers| layers.build().unwrap_err();
    assert_eq!(refused(image(4, 4, 1).max_pool(2)), LayerError::NoWeights);
    assert_eq!(refused(image(4, 4, 1).conv(8, 2, 1).dense(1)), LayerError::EvenSide(2));
    let message = refused(image(3, 8, 1).max_pool(4).dense(0)).to_string();
    assert_eq!(message, "cannot pool 4 × 4 windows in an image of 3 × 8");
    for layers in
        [image(0, 4, 1).dense(1), image(4, 4, 1).conv(8, 3, 0), Layers::vector(9).dense(usize::MAX)]
    {
        assert!(matches!(refused(layers), LayerError::Size { .. }));
    }
}

#[test]
fn threads_change_no_bit() {
    let block = |layers: Layers, _| layers.conv(32, 3, 1).normalise(Moments::Support).max_pool(2);
    let network = (0..2).fold(image(28, 28, 1), block).build().unwrap();
    check_threads(pass(network.clone(), 1), &arguments(&network, [1, 1, 90])[..2]);
}
