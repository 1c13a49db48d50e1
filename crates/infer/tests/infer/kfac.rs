use burn::tensor::{Tensor, activation::softmax};
use faer::Mat;
use priorwise_core::Key;
use priorwise_core::images::ImageShape;
use priorwise_gp::linalg::Whitener;
use priorwise_infer::Kfac;
use priorwise_models::host;
use priorwise_ops::{Activation, Examples, Layers, Loss, Moments, Network};

use crate::conjugate::{self, NOISE_SD, PRIOR_SD, assert_close, assert_matches, double};

/// Two tasks of random inputs. With several rows, the second task's last is padding.
pub fn random_examples(network: &Network, rows: usize) -> Examples {
    let inputs = host::standard_normal([2, rows, network.inputs()], Key::new(1), &double());
    let shares = (0..2 * rows).map(|at| f64::from(rows == 1 || at + 1 < 2 * rows)).collect();
    let outputs = network.outputs();
    let labels = (0..2 * rows * outputs).map(|at| f64::from(at % outputs == 0)).collect();
    let labels = host::tensor(labels, [2, rows, outputs], &inputs);
    Examples { shares: host::tensor(shares, [2, rows, 1], &inputs), inputs, labels }
}

pub fn random_weights(network: &Network) -> Tensor<2> {
    host::standard_normal([2, network.parameters()], Key::new(2), &double()) * 0.6
}

pub fn convolutional(normalise: bool) -> Network {
    let layers = Layers::image(ImageShape { height: 4, width: 4, channels: 1 }).conv(2, 3, 2);
    let layers = if normalise { layers.normalise(Moments::Support) } else { layers };
    layers.activate(Activation::Tanh).dense(3).build().unwrap()
}

/// Each task's Σ share·JᵀΛJ, with the Jacobians by finite differences of the forward pass.
pub fn gauss_newton(network: &Network, examples: &Examples, loss: Loss) -> Vec<Mat<f64>> {
    let (weights, size) = (random_weights(network), network.parameters());
    let [tasks, rows, outputs] = examples.labels.dims();
    let forward = |weights| network.forward(weights, examples.inputs.clone());
    let derivative = |weight: usize| {
        let step = (0..size).map(|at| 1e-6 * f64::from(at == weight)).collect();
        let step = host::tensor(step, [1, size], &weights);
        host::values(
            (forward(weights.clone() + step.clone()) - forward(weights.clone() - step)) / 2e-6,
        )
    };
    let jacobian: Vec<_> = (0..size).map(derivative).collect();
    let p = host::values(softmax(forward(weights.clone()), 2));
    let shares = host::values(examples.shares.clone());
    let of_row = |row: usize, i: usize, j: usize| {
        let sum =
            |f: &dyn Fn(usize) -> f64| (row * outputs..(row + 1) * outputs).map(f).sum::<f64>();
        let (a, b) = (&jacobian[i], &jacobian[j]);
        match loss {
            Loss::Squared => sum(&|c| a[c] * b[c]),
            Loss::CrossEntropy => {
                sum(&|c| p[c] * a[c] * b[c]) - sum(&|c| p[c] * a[c]) * sum(&|c| p[c] * b[c])
            }
        }
    };
    let entry = |task: usize, i, j| {
        (task * rows..(task + 1) * rows).map(|row| shares[row] * of_row(row, i, j)).sum()
    };
    (0..tasks).map(|task| Mat::from_fn(size, size, |i, j| entry(task, i, j))).collect()
}

#[test]
fn a_linear_model_gets_its_exact_posterior_on_every_device() {
    for like in conjugate::devices() {
        let (mode, examples) = (conjugate::mode(&like), conjugate::examples(&like));
        let (noise, prior) = (NOISE_SD.powi(-2), PRIOR_SD.powi(-2));
        let weights = mode.clone().flatten(0, 1);
        let kfac = Kfac::new(&conjugate::line(), weights, &examples, Loss::Squared, noise, prior);
        let (kfac, exact) = (kfac.unwrap(), conjugate::exact());
        let log_det = |task: conjugate::Moments| {
            -2.0 * (task.sd[0] * task.sd[1]).ln() - (1.0 - task.correlation.powi(2)).ln()
        };
        assert_close(&host::values(kfac.log_det()), &exact.map(log_det), 1e-4);
        assert_matches(kfac.sample(4_000, Key::new(0)).unwrap() + mode, &exact, 0.05);
    }
}

#[test]
fn with_one_row_it_is_the_block_diagonal_of_the_gauss_newton_matrix() {
    let network = Network::dense(&[2, 4, 3], Activation::Tanh);
    let (examples, size) = (random_examples(&network, 1), network.parameters());
    let (split, count) = (3 * 4, 10_000);
    for loss in [Loss::Squared, Loss::CrossEntropy] {
        let kfac =
            Kfac::new(&network, random_weights(&network), &examples, loss, 9.0, 0.5).unwrap();
        let draws = kfac.sample(count, Key::new(0)).unwrap();
        let covariances = host::values(draws.clone().transpose().matmul(draws) / count as f64);
        for (task, fisher) in gauss_newton(&network, &examples, loss).into_iter().enumerate() {
            let block = |i, j| f64::from((i < split) == (j < split)) * fisher[(i, j)];
            let precision = |i, j| 9.0 * block(i, j) + 0.5 * f64::from(i == j);
            let exact = Whitener::new(Mat::from_fn(size, size, precision)).unwrap();
            assert_close(&[host::values(kfac.log_det())[task]], &[exact.log_determinant()], 1e-6);
            let inverse = exact.inverse();
            let expected: Vec<_> =
                (0..size * size).map(|at| inverse[(at / size, at % size)]).collect();
            assert_close(&covariances[task * size * size..][..size * size], &expected, 0.1);
        }
    }
}

#[test]
fn a_lone_convolution_is_exact_with_squared_error() {
    let image = ImageShape { height: 3, width: 3, channels: 1 };
    let network = Layers::image(image).conv(2, 3, 1).build().unwrap();
    let (examples, size) = (random_examples(&network, 3), network.parameters());
    let kfac = Kfac::new(&network, random_weights(&network), &examples, Loss::Squared, 1.0, 0.5);
    let log_det = |fisher: Mat<f64>| {
        let precision = Mat::from_fn(size, size, |i, j| fisher[(i, j)] + 0.5 * f64::from(i == j));
        Whitener::new(precision).unwrap().log_determinant()
    };
    let exact: Vec<_> =
        gauss_newton(&network, &examples, Loss::Squared).into_iter().map(log_det).collect();
    assert_close(&host::values(kfac.unwrap().log_det()), &exact, 1e-6);
}

#[test]
fn many_outputs_share_passes_without_bias() {
    let network = Network::dense(&[1, 40], Activation::Relu);
    let mut examples = random_examples(&network, 2_000);
    examples.inputs = examples.inputs.zeros_like();
    let kfac = Kfac::new(&network, random_weights(&network), &examples, Loss::Squared, 1.0, 1.0);
    // Each bias has precision rows + 1. Without signs, 8 of them would keep the prior's.
    let exact = [2_001_f64, 2_000.0].map(|precision| 40.0 * precision.ln());
    assert_close(&host::values(kfac.unwrap().log_det()), &exact, 0.05);
}

#[test]
fn the_log_determinant_has_the_gradient_of_finite_differences() {
    let dense = Network::dense(&[2, 6, 3, 2], Activation::Tanh);
    let cases = [
        (dense.clone(), Loss::Squared),
        (dense, Loss::CrossEntropy),
        (convolutional(false), Loss::CrossEntropy),
        (convolutional(true), Loss::CrossEntropy),
    ];
    for (network, loss) in cases {
        let (weights, examples) = (random_weights(&network), random_examples(&network, 4));
        let log_det =
            |weights| Kfac::new(&network, weights, &examples, loss, 4.0, 0.1).unwrap().log_det();
        let tracked = weights.clone().autodiff().require_grad();
        let gradient = tracked.grad(&log_det(tracked.clone()).sum().backward()).unwrap();
        let step = host::standard_normal(weights.dims(), Key::new(3), &weights);
        let [ahead, behind] =
            [1e-6, -1e-6].map(|size| log_det(weights.clone() + step.clone() * size));
        let expected = host::values((ahead - behind) / 2e-6);
        assert!(expected.iter().all(|slope| slope.abs() > 0.01));
        assert_close(&host::values((gradient * step).sum_dim(1)), &expected, 1e-5);
    }
}

#[test]
fn padding_changes_nothing_and_no_rows_give_the_prior() {
    let network = Network::dense(&[2, 6, 2], Activation::Tanh);
    let padded = random_examples(&network, 4);
    let first = |rows: usize| {
        let cut = |part: &Tensor<3>| {
            let width = part.dims()[2];
            let values = host::values(part.clone())[4 * width..][..rows * width].to_vec();
            host::tensor(values, [1, rows, width], part)
        };
        Examples {
            inputs: cut(&padded.inputs),
            labels: cut(&padded.labels),
            shares: cut(&padded.shares),
        }
    };
    let weights = random_weights(&network).narrow(0, 1, 1);
    let kfac = |examples: &Examples| {
        Kfac::new(&network, weights.clone(), examples, Loss::CrossEntropy, 1.0, 4.0).unwrap()
    };
    let log_det = |examples: &Examples| host::values(kfac(examples).log_det());
    assert_close(&log_det(&padded)[1..], &log_det(&first(3)), 1e-9);
    assert_close(&log_det(&first(0)), &[32.0 * 4_f64.ln()], 1e-9);
    let draws = kfac(&first(0)).sample(1_000, Key::new(0)).unwrap();
    assert_close(&host::values(draws.square().mean().sqrt()), &[0.5], 0.01);
}

#[test]
fn normalisation_weights_stay_at_the_mode_and_threads_change_no_bit() {
    let network = convolutional(true);
    let (weights, examples) = (random_weights(&network), random_examples(&network, 4));
    let draw = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            let kfac =
                Kfac::new(&network, weights.clone(), &examples, Loss::CrossEntropy, 1.0, 1.0);
            host::values(kfac.unwrap().sample(3, Key::new(0)).unwrap())
        })
    };
    let offsets = draw(1);
    assert_eq!(offsets, draw(3));
    // After the convolution's 20 weights come a scale and a shift for each of its 2 channels.
    let still: Vec<_> = (0..network.parameters()).filter(|&at| offsets[at] == 0.0).collect();
    assert_eq!(still, [20, 21, 22, 23]);
}
