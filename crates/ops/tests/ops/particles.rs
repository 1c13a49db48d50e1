use burn::tensor::Tensor;
use priorwise_ops::{mix, portable_squared_distances, squared_distances};

use crate::harness::{Form, Function, check, check_threads, patterns};

/// A step that mixes particles by their own distances, from particles, a matrix and more particles.
fn step(count: i32, width: i32) -> impl Function {
    move |form: Form, tensors: &[Tensor<1>]| {
        let [x, b, y] = [(0, width), (1, count), (2, width)]
            .map(|(at, columns)| tensors[at].clone().reshape([-1, count, columns]));
        let scale = 1.0 / f64::from(width);
        match form {
            Form::Fused => mix([(squared_distances(x.clone()) * scale, x), (b, y)]),
            Form::Portable => {
                (portable_squared_distances(x.clone()) * scale).matmul(x) + b.matmul(y)
            }
        }
        .flatten(0, 2)
    }
}

#[test]
fn distances_and_mixtures_with_shared_and_separate_parts() {
    check(step(3, 700), &patterns(&[2100, 9, 2 * 2100]));
    check(step(3, 5), &patterns(&[2 * 15, 2 * 9, 15]));
    check(step(1, 4), &patterns(&[4, 1, 4]));
}

#[test]
fn threads_change_no_bit() {
    check_threads(step(10, 3001), &patterns(&[7 * 30_010, 100, 30_010]));
}
