use burn::tensor::{DType, Tensor};
use priorwise_ops::{Activation, DeviceName, Network, Stencil};

use crate::harness::{Form, Function, check, check_threads, host, patterns, tensor};

const CHANNELS: usize = 3;

/// A block with one hidden layer, and its inputs.
fn block(sides: &[usize], dilation: usize, tasks: usize) -> (impl Function, Vec<Vec<f64>>) {
    let stencil = Stencil { sides: sides.into(), dilation };
    let network = Network::dense(&[stencil.taps() * CHANNELS, 4, CHANNELS], Activation::Tanh);
    let inputs = patterns(&[network.parameters(), tasks * stencil.cells() * CHANNELS]);
    let function = move |form: Form, tensors: &[Tensor<1>]| {
        let weights = tensors[0].clone().unsqueeze();
        let grids = tensors[1].clone().reshape([tasks, stencil.cells(), CHANNELS]);
        match form {
            Form::Fused => stencil.residual(&network, weights, grids),
            Form::Portable => stencil.portable_residual(&network, weights, grids),
        }
        .flatten(0, 2)
    };
    (function, inputs)
}

#[test]
fn grids_of_one_two_and_three_axes() {
    for (sides, dilation, tasks) in [(&[7][..], 2, 11), (&[15, 14], 1, 2), (&[2, 5, 4], 3, 1)] {
        let (function, inputs) = block(sides, dilation, tasks);
        check(function, &inputs);
    }
}

#[test]
fn an_impulse_reaches_its_neighbours_and_does_not_wrap() {
    let device = DeviceName::Cpu.open().unwrap();
    let of = |values: &[f64]| tensor(values, &device, DType::F64);
    let mut grid = [0.0; 12];
    grid[2] = 1.0;
    let found = Stencil { sides: vec![3, 4], dilation: 2 }.residual(
        &Network::dense(&[5, 1], Activation::Identity),
        of(&[10., 2., 3., 4., 5., 0.]).unsqueeze(),
        of(&grid).reshape([1, 12, 1]),
    );
    let expected = [[3., 0., 11., 0.], [0., 0., 0., 0.], [0., 0., 4., 0.]];
    assert_eq!(host(found.flatten(0, 2)), expected.concat());
}

#[test]
fn threads_change_no_bit() {
    let (function, inputs) = block(&[20, 20], 2, 19);
    check_threads(function, &inputs);
}
