use burn::tensor::Tensor;
use priorwise_ops::{DeviceName, Likelihood, PairLoss, read};

use crate::harness::{
    Form, Function, assert_close, check, check_threads, pattern, patterns, record,
};

/// The loss as a function of flat inputs, and some inputs.
fn case(
    likelihood: Likelihood,
    [width, outputs]: [usize; 2],
    groups: &[[usize; 2]],
) -> (impl Function + use<>, Vec<Vec<f64>>) {
    let [codes, queries] = [0, 1].map(|side| groups.iter().map(|group| group[side]).sum::<usize>());
    let positive = |count, salt| pattern(count, salt).into_iter().map(|value| value as f32 + 0.5);
    let mut targets: Vec<f32> = positive(queries * outputs, 8).collect();
    if likelihood == Likelihood::Categorical {
        // Quarters add up to exactly one.
        targets.fill(0.0);
        for (row, target) in targets.chunks_mut(outputs).enumerate() {
            target[row % outputs] += 0.75;
            target[row * row % outputs] += 0.25;
        }
    }
    let loss = PairLoss {
        width,
        outputs,
        likelihood,
        groups: groups.into(),
        targets: targets.into(),
        shares: positive(queries, 9).collect(),
    };
    let function = move |form: Form, tensors: &[Tensor<1>]| {
        let apply = if form == Form::Fused { PairLoss::apply } else { PairLoss::portable_apply };
        let rows = |at: usize, count: usize| tensors[at].clone().reshape([count as i32, -1]);
        apply(&loss, rows(0, 1), rows(1, codes), rows(2, queries))
    };
    let parameters = PairLoss::network(width, outputs).parameters();
    (function, patterns(&[parameters, codes * width, queries * width]))
}

#[test]
fn one_output_by_tables() {
    for (likelihood, width) in [(Likelihood::Gaussian, 16), (Likelihood::Bernoulli, 41)] {
        let (function, inputs) = case(likelihood, [width, 1], &[[131, 3], [1, 1], [16, 5]]);
        check(function, &inputs);
    }
}

#[test]
fn any_outputs_by_products() {
    for (likelihood, shape) in [
        (Likelihood::Gaussian, [257, 1]),
        (Likelihood::Gaussian, [32, 2]),
        (Likelihood::Bernoulli, [9, 3]),
        (Likelihood::Categorical, [20, 27]),
    ] {
        let (function, inputs) = case(likelihood, shape, &[[2, 4], [133, 2]]);
        check(function, &inputs);
    }
}

#[test]
fn the_portable_definition_in_several_blocks() {
    let (function, inputs) = case(Likelihood::Gaussian, [32, 1], &[[3, 2], [270, 260]]);
    let cpu = DeviceName::Cpu.open().unwrap();
    let [fused, portable] = [Form::Fused, Form::Portable]
        .map(|form| record(&function, form, &inputs, &cpu, burn::tensor::DType::F64));
    assert_close(&fused, &portable, 1e-10, &cpu);
}

#[test]
fn threads_do_not_change_the_bits() {
    for outputs in [1, 2] {
        let (function, inputs) = case(Likelihood::Gaussian, [32, outputs], &[[40, 9]; 7]);
        check_threads(function, &inputs);
    }
}

#[test]
fn two_pairs_by_hand() {
    // relu(a + b) is 3 and 0, the second layer 7 and 1, and the first output 200 and 20.
    let device = DeviceName::Cpu.open().unwrap();
    let weights = Tensor::from_floats([[2.0, 1.0, 30.0, 0.0, -10.0, 20.0]], &device);
    let codes = Tensor::from_floats([[2.0], [-5.0]], &device);
    let queries = Tensor::from_floats([[1.0]], &device);
    for (likelihood, expected) in [
        (Likelihood::Gaussian, 200.0 * 200.0 + 20.0 * 20.0 + 2.0 * 19.0 * 19.0),
        (Likelihood::Bernoulli, 220.0),
        (Likelihood::Categorical, 180.0 + 2_f32.ln()),
    ] {
        let (groups, targets, shares) = ([[2, 1]].into(), [0.0, 1.0].into(), [0.5].into());
        let loss = PairLoss { width: 1, outputs: 2, likelihood, groups, targets, shares };
        for apply in [PairLoss::apply, PairLoss::portable_apply] {
            let found = read(apply(&loss, weights.clone(), codes.clone(), queries.clone()))[0];
            assert!((2.0 * found / expected - 1.0).abs() < 1e-6, "{likelihood:?}: {found}");
        }
    }
}
