use burn::tensor::Tensor;
use priorwise_ops::{Activation, Layers, Network, squared_norm};

use crate::harness::{Form, Function, check, check_threads, patterns};

pub fn outputs(network: &Network, form: Form, weights: Tensor<2>, inputs: Tensor<3>) -> Tensor<3> {
    (if form == Form::Fused { Network::forward } else { Network::portable_forward })(
        network, weights, inputs,
    )
}

fn gradient(
    network: &Network,
    form: Form,
    weights: Tensor<2>,
    inputs: Tensor<3>,
    slope: Tensor<3>,
) -> Tensor<2> {
    (if form == Form::Fused { Network::pullback } else { Network::portable_pullback })(
        network, weights, inputs, slope,
    )
}

/// The outputs as a function of the weights and the inputs or, given a slope too, the pullback.
pub fn pass(network: Network, tasks: usize) -> impl Function {
    move |form: Form, tensors: &[Tensor<1>]| {
        let weights = tensors[0].clone().reshape([-1, network.parameters() as i32]);
        let inputs = tensors[1].clone().reshape([tasks as i32, -1, network.inputs() as i32]);
        match tensors
            .get(2)
            .map(|slope| slope.clone().reshape([tasks as i32, -1, network.outputs() as i32]))
        {
            None => outputs(&network, form, weights, inputs).flatten(0, 2),
            Some(slope) => gradient(&network, form, weights, inputs, slope).flatten(0, 1),
        }
    }
}

/// Three tasks' query errors after two inner steps, from shared weights, inputs and labels.
pub fn maml(network: Network) -> impl Function {
    move |form: Form, tensors: &[Tensor<1>]| {
        let half =
            |all: &Tensor<1>, half: usize| all.clone().reshape([3, 14, 1]).narrow(1, 7 * half, 7);
        let error = |weights: &Tensor<2>, part| {
            outputs(&network, form, weights.clone(), half(&tensors[1], part))
                - half(&tensors[2], part)
        };
        let mut weights = tensors[0].clone().unsqueeze::<2>();
        for _ in 0..2 {
            let slope = error(&weights, 0) * (2.0 / 7.0);
            weights = weights.clone()
                - gradient(&network, form, weights, half(&tensors[1], 0), slope) * 0.3;
        }
        error(&weights, 1).square().mean_dim(1).flatten(0, 2)
    }
}

pub fn arguments(network: &Network, [sets, tasks, rows]: [usize; 3]) -> Vec<Vec<f64>> {
    patterns(&[
        sets * network.parameters(),
        tasks * rows * network.inputs(),
        tasks * rows * network.outputs(),
    ])
}

#[test]
fn both_passes_at_awkward_sizes_with_shared_and_separate_weights() {
    let networks = [
        Network::dense(&[1, 1], Activation::Identity),
        Network::dense(&[3, 17, 5, 2], Activation::Relu),
        Network::dense(&[9, 4, 1], Activation::Tanh),
        Layers::vector(2).dense(3).activate(Activation::Tanh).build().unwrap(),
    ];
    for network in networks {
        for size in [[1, 1, 1], [1, 3, 87], [3, 3, 131]] {
            let arguments = arguments(&network, size);
            check(pass(network.clone(), size[1]), &arguments[..2]);
            check(pass(network.clone(), size[1]), &arguments);
        }
    }
}

#[test]
fn a_batch_of_several_jobs() {
    let network = Network::dense(&[5, 70, 70, 3], Activation::Tanh);
    let arguments = arguments(&network, [2, 2, 600]);
    check(pass(network.clone(), 2), &arguments[..2]);
    check(pass(network, 2), &arguments);
}

#[test]
fn the_maml_gradient_is_exact() {
    for activation in [Activation::Relu, Activation::Tanh] {
        let network = Network::dense(&[1, 40, 40, 1], activation);
        let mut arguments = patterns(&[network.parameters(), 42, 42]);
        arguments[0].iter_mut().for_each(|weight| *weight *= 0.5);
        check(maml(network), &arguments);
    }
}

#[test]
fn threads_change_no_bit() {
    let network = Network::dense(&[4, 33, 33, 2], Activation::Relu);
    for size in [[1, 3, 50_001], [200, 200, 300]] {
        let arguments = arguments(&network, size);
        check_threads(pass(network.clone(), size[1]), &arguments[..2]);
        check_threads(pass(network.clone(), size[1]), &arguments);
    }
}

#[test]
fn the_squared_norm_of_few_and_of_many_values() {
    let norm = |form: Form, tensors: &[Tensor<1>]| match form {
        Form::Fused => squared_norm(tensors[0].clone()),
        Form::Portable => tensors[0].clone().square().sum(),
    };
    check(norm, &patterns(&[37]));
    check_threads(norm, &patterns(&[5_000_001]));
}
