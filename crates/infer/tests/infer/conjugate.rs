//! Targets whose answers are known: Bayesian linear regression, and a mixture of two Gaussians.

use std::f64::consts::TAU;

use burn::tensor::{DType, Tensor, TensorData};
use priorwise_core::Key;
use priorwise_infer::{Likelihood, NetworkPosterior, Prior};
use priorwise_models::{host, log_sum_exp};
use priorwise_ops::{Activation, DeviceName, Examples, Network};

pub const NOISE_SD: f64 = 0.5;
pub const PRIOR_SD: f64 = 1.5;
/// Input, label and share. The second task has a row that counts twice, and two of padding.
const ROWS: [[[f64; 3]; 5]; 2] = [
    [[0.5, 0.1, 1.], [1.0, 0.2, 1.], [1.5, 1.4, 1.], [2.0, 1.5, 1.], [2.5, 2.6, 1.]],
    [[-1.0, 2.0, 1.], [-2.0, 2.4, 2.], [0.0, 0.9, 1.], [7.0, -7.0, 0.], [3.0, 9.0, 0.]],
];

pub fn like(dtype: DType) -> Tensor<1> {
    Tensor::from_data(TensorData::from([0.0]), (&DeviceName::Cpu.open().unwrap(), dtype))
}

pub fn single() -> Tensor<1> {
    like(DType::F32)
}

pub fn double() -> Tensor<1> {
    like(DType::F64)
}

/// An `f32` tensor on each device of this build.
pub fn devices() -> Vec<Tensor<1>> {
    let on = |name: DeviceName| Tensor::from_floats([0.0], &name.open().unwrap());
    DeviceName::built().into_iter().map(on).collect()
}

pub fn zeros<const D: usize>(shape: [usize; D]) -> Tensor<D> {
    host::tensor(vec![0.0; shape.iter().product()], shape, &single())
}

pub fn prior_draws(count: usize) -> Tensor<3> {
    host::standard_normal([2, count, 2], Key::new(7), &single()) * PRIOR_SD
}

pub fn examples(like: &Tensor<1>) -> Examples {
    let column = |at: usize| {
        host::tensor(ROWS.as_flattened().iter().map(|row| row[at]).collect(), [2, 5, 1], like)
    };
    Examples { inputs: column(0), labels: column(1), shares: column(2) }
}

/// A line, whose weights are the slope and the intercept.
pub fn line() -> Network {
    Network::dense(&[1, 1], Activation::Relu)
}

pub fn regression(network: &Network, examples: &Examples) -> NetworkPosterior {
    let likelihood = Likelihood::Gaussian { noise_sd: NOISE_SD };
    NetworkPosterior::new(network, examples, likelihood, Prior::Gaussian { sd: PRIOR_SD }).unwrap()
}

pub fn posterior(like: &Tensor<1>) -> NetworkPosterior {
    regression(&line(), &examples(like))
}

/// The same posterior in plain tensor operations.
pub fn density(points: Tensor<3>) -> Tensor<2> {
    let log_normal = |x: Tensor<3>, sd: f64| (x / sd).square() * -0.5 - (TAU.sqrt() * sd).ln();
    let Examples { inputs, labels, shares } =
        examples(&points.clone().inner().flatten::<1>(0, 2).narrow(0, 0, 1));
    let fitted =
        points.clone().narrow(2, 0, 1) * inputs.transpose() + points.clone().narrow(2, 1, 1);
    let rows = log_normal(fitted - labels.transpose(), NOISE_SD) * shares.transpose();
    (rows.sum_dim(2) + log_normal(points, PRIOR_SD).sum_dim(2)).squeeze_dim(2)
}

/// The first two moments in two dimensions.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub mean: [f64; 2],
    pub sd: [f64; 2],
    pub correlation: f64,
}

impl Moments {
    /// Each task's, of `[tasks, count, 2]`.
    pub fn of(points: Tensor<3>) -> Vec<Self> {
        let count = points.dims()[1];
        let of_task = |values: &[f64]| {
            let average =
                |f: &dyn Fn(&[f64]) -> f64| values.chunks(2).map(f).sum::<f64>() / count as f64;
            let mean = [0, 1].map(|i| average(&|x| x[i]));
            let moment = |i: usize, j: usize| average(&|x| (x[i] - mean[i]) * (x[j] - mean[j]));
            let sd = [0, 1].map(|i| moment(i, i).sqrt());
            Self { mean, sd, correlation: moment(0, 1) / (sd[0] * sd[1]).max(1e-30) }
        };
        host::values(points).chunks(2 * count).map(of_task).collect()
    }

    /// The diagonal Gaussian with the same mean and the same diagonal of the precision.
    pub fn mean_field(self) -> Self {
        let shrink = (1.0 - self.correlation.powi(2)).sqrt();
        Self { sd: self.sd.map(|sd| sd * shrink), correlation: 0.0, ..self }
    }
}

/// A task's posterior and log evidence, by the normal equations.
fn solve(rows: &[[f64; 3]; 5]) -> (Moments, f64) {
    let sum = |f: fn(f64, f64) -> f64| {
        rows.iter().map(|&[x, y, share]| share * f(x, y)).sum::<f64>() / NOISE_SD.powi(2)
    };
    let ridge = PRIOR_SD.powi(-2);
    let (a, b, c) = (sum(|x, _| x * x) + ridge, sum(|x, _| x), sum(|_, _| 1.0) + ridge);
    let (u, v, det) = (sum(|x, y| x * y), sum(|_, y| y), a * c - b * b);
    let mean = [(c * u - b * v) / det, (a * v - b * u) / det];
    let count = sum(|_, _| 1.0) * NOISE_SD.powi(2);
    let evidence = 0.5 * (mean[0] * u + mean[1] * v - sum(|_, y| y * y) - det.ln()) + ridge.ln()
        - count * (TAU.sqrt() * NOISE_SD).ln();
    let sd = [(c / det).sqrt(), (a / det).sqrt()];
    (Moments { mean, sd, correlation: -b / (a * c).sqrt() }, evidence)
}

pub fn exact() -> [Moments; 2] {
    ROWS.map(|rows| solve(&rows).0)
}

pub fn evidence() -> [f64; 2] {
    ROWS.map(|rows| solve(&rows).1)
}

pub fn mode(like: &Tensor<1>) -> Tensor<3> {
    host::tensor(exact().iter().flat_map(|task| task.mean).collect(), [2, 1, 2], like)
}

/// The worst error of a mean in standard deviations, of a log standard deviation, or of a correlation.
pub fn error(points: Tensor<3>, expected: &[Moments]) -> f64 {
    let found = Moments::of(points);
    assert_eq!(found.len(), expected.len());
    let errors = found.iter().zip(expected).flat_map(|(found, expected)| {
        let mean = [0, 1].map(|i| (found.mean[i] - expected.mean[i]) / expected.sd[i]);
        let sd = [0, 1].map(|i| (found.sd[i] / expected.sd[i]).ln());
        mean.into_iter().chain(sd).chain([found.correlation - expected.correlation])
    });
    errors.map(f64::abs).max_by(f64::total_cmp).unwrap()
}

/// `points` pass a test that the prior fails.
#[track_caller]
pub fn assert_matches(points: Tensor<3>, expected: &[Moments], tolerance: f64) {
    let (found, prior) = (error(points.clone(), expected), error(prior_draws(1_000), expected));
    println!("error {found:.3}, and {prior:.3} for the prior");
    assert!(found < tolerance, "{found}: {:?} for {expected:?}", Moments::of(points));
    assert!(prior > 5.0 * tolerance);
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(close, "{found:?} for {expected:?}");
}

/// 0.3 N((−1.5, 0), 0.5²I) + 0.7 N((1.5, 0), 0.5²I), normalised.
pub fn two_modes(points: Tensor<3>) -> Tensor<2> {
    let part = |share: f64, centre: f64| {
        let offsets = points.clone() - host::tensor(vec![centre, 0.0], [1, 1, 2], &points);
        offsets.square().sum_dim(2) * -2.0 + (share / (TAU * 0.25)).ln()
    };
    log_sum_exp(Tensor::cat(vec![part(0.3, -1.5), part(0.7, 1.5)], 2), 2).squeeze_dim(2)
}

/// Whether one task's `points` give each mode its mass within `slack`, its centre and its spread.
pub fn covers_two_modes(points: Tensor<3>, slack: f64) -> bool {
    let values = host::values(points);
    [(0.3, -1.5), (0.7, 1.5)].into_iter().all(|(share, centre): (f64, f64)| {
        let near: Vec<f64> =
            values.chunks(2).filter(|x| x[0] * centre > 0.0).flatten().copied().collect();
        let (mass, count) = (near.len() as f64 / values.len() as f64, near.len() / 2);
        let expected = Moments { mean: [centre, 0.0], sd: [0.5; 2], correlation: 0.0 };
        let error =
            (count > 1).then(|| error(host::tensor(near, [1, count, 2], &single()), &[expected]));
        println!("mass {mass:.3} for {share}, error {error:.3?}");
        (mass - share).abs() < slack && error.is_some_and(|error| error < 0.25)
    })
}
