use burn::tensor::{DType, Tensor};
use priorwise_ops::{Activation, Descent, DeviceName, Examples, Loss, Network, Order};

use crate::{
    harness::{
        Form, Function, assert_close, check, check_threads, constant, pattern, patterns, record,
    },
    layers::mixed,
    network::outputs,
};

/// Row r has the label r, one-hot. The rows past a task's count are padding.
fn examples(network: &Network, counts: &[usize], inputs: &Tensor<1>) -> Examples {
    let (tasks, width) = (counts.len(), network.outputs());
    let rows = inputs.dims()[0] / network.inputs() / tasks;
    let hot =
        (0..tasks * rows * width).map(|at| f64::from(at / width % rows % width == at % width));
    let share =
        |count: usize| (0..rows).map(move |row| f64::from(row < count) / count.max(1) as f64);
    let shares: Vec<f64> = counts.iter().copied().flat_map(share).collect();
    Examples {
        inputs: inputs.clone().reshape([tasks, rows, network.inputs()]),
        labels: constant(&hot.collect::<Vec<_>>(), inputs).reshape([tasks, rows, width]),
        shares: constant(&shares, inputs).reshape([tasks, rows, 1]),
    }
}

/// The outputs for all rows after descent on the first `counts`, from weights and inputs.
pub fn adapted_outputs(network: Network, counts: &[usize], descent: Descent) -> impl Function {
    let (network, counts) = (network.with_support(counts), counts.to_vec());
    move |form: Form, tensors: &[Tensor<1>]| {
        let weights = tensors[0].clone().reshape([-1, network.parameters() as i32]);
        let examples = examples(&network, &counts, &tensors[1]);
        let descend =
            if form == Form::Fused { Network::descend } else { Network::portable_descend };
        let adapted = descend(&network, weights, &examples, descent);
        outputs(&network, form, adapted, examples.inputs).flatten(0, 2)
    }
}

fn gradient(network: Network, counts: &[usize], loss: Loss) -> impl Function {
    let (network, counts) = (network.with_support(counts), counts.to_vec());
    move |form: Form, tensors: &[Tensor<1>]| {
        let weights = tensors[0].clone().reshape([-1, network.parameters() as i32]);
        let of = if form == Form::Fused { Network::gradient } else { Network::portable_gradient };
        let examples = examples(&network, &counts, &tensors[1]);
        of(&network, weights, &examples, loss, Order::Exact).flatten(0, 1)
    }
}

fn arguments(network: &Network, [sets, tasks, rows]: [usize; 3]) -> Vec<Vec<f64>> {
    patterns(&[sets * network.parameters(), tasks * rows * network.inputs()])
}

fn descent(loss: Loss, steps: usize, order: Order) -> Descent {
    Descent { loss, rate: 0.05, steps, order }
}

#[test]
fn inner_loops_are_exact_for_ragged_tasks_and_any_sharing_of_weights() {
    let (network, counts) = (Network::dense(&[2, 19, 9, 3], Activation::Tanh), [4, 0, 5, 1, 2, 5]);
    for (loss, sets, steps) in
        [(Loss::Squared, 1, 3), (Loss::CrossEntropy, 2, 4), (Loss::Squared, 6, 1)]
    {
        let arguments = arguments(&network, [sets, 6, 5]);
        check(
            adapted_outputs(network.clone(), &counts, descent(loss, steps, Order::Exact)),
            &arguments,
        );
        check(gradient(network.clone(), &counts, loss), &arguments);
    }
}

#[test]
fn an_inner_loop_through_every_kind_of_layer() {
    let descent = descent(Loss::CrossEntropy, 2, Order::Exact);
    check(adapted_outputs(mixed(), &[3, 0], descent), &arguments(&mixed(), [1, 2, 4]));
}

#[test]
fn the_fused_objective_of_maml_equals_its_parts() {
    let dense = Network::dense(&[2, 19, 3], Activation::Tanh);
    let cases = [
        (dense.clone(), Loss::Squared, 3),
        (dense, Loss::CrossEntropy, 1),
        (mixed(), Loss::CrossEntropy, 2),
    ];
    for (network, loss, steps) in cases {
        let counts: Vec<usize> =
            (0..if network.couples_rows() { 2 } else { 19 }).map(|task| 3 - task % 4).collect();
        let (network, tasks) = (network.with_support(&counts), counts.len());
        let objective = |order| {
            let (network, counts) = (&network, &counts);
            move |form: Form, tensors: &[Tensor<1>]| {
                let [support, query] =
                    [(3, counts.clone()), (5, vec![5; tasks])].map(|(rows, counts)| {
                        let inputs = pattern(tasks * rows * network.inputs(), rows);
                        examples(network, &counts, &constant(&inputs, &tensors[0]))
                    });
                let (weights, descent) =
                    (tensors[0].clone().unsqueeze(), descent(loss, steps, order));
                if form == Form::Fused {
                    return network.adapted_loss(weights, [&support, &query], descent);
                }
                network
                    .loss(network.portable_descend(weights, &support, descent), &query, loss)
                    .mean()
            }
        };
        let (weights, cpu) = (patterns(&[network.parameters()]), DeviceName::Cpu.open().unwrap());
        check(objective(Order::Exact), &weights);
        let [fused, portable] = [Form::Fused, Form::Portable]
            .map(|form| record(&objective(Order::First), form, &weights, &cpu, DType::F64));
        assert_close(&fused, &portable, 1e-11, &cpu);
    }
}

#[test]
fn an_inner_loop_on_many_rows() {
    let network = Network::dense(&[2, 5, 2], Activation::Tanh);
    let function =
        adapted_outputs(network.clone(), &[600], descent(Loss::Squared, 2, Order::Exact));
    check(function, &arguments(&network, [1, 1, 600]));
}

#[test]
fn the_first_order_takes_the_same_steps_and_skips_the_hessian() {
    let (network, cpu) =
        (Network::dense(&[2, 7, 3], Activation::Tanh), DeviceName::Cpu.open().unwrap());
    let run = |order, form| {
        let function =
            adapted_outputs(network.clone(), &[4, 2, 3, 4], descent(Loss::Squared, 3, order));
        record(&function, form, &arguments(&network, [2, 4, 4]), &cpu, DType::F64)
    };
    let (first, exact) = (run(Order::First, Form::Fused), run(Order::Exact, Form::Fused));
    assert_close(&first, &run(Order::First, Form::Portable), 1e-11, &cpu);
    assert_eq!(first[0], exact[0]);
    assert!(first[1].iter().zip(&exact[1]).any(|(first, exact)| (first - exact).abs() > 1e-2));
}

#[test]
fn threads_change_no_bit() {
    let network = Network::dense(&[1, 40, 40, 2], Activation::Relu);
    let function =
        adapted_outputs(network.clone(), &[10; 75], descent(Loss::Squared, 2, Order::Exact));
    check_threads(function, &arguments(&network, [3, 75, 10]));
}
