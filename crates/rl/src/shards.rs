//! How a batch of trials is cut among threads.

use std::iter;

use burn::tensor::{Device, Tensor};
use priorwise_ops::is_host;

/// How many of `trials` go to one thread: an even number of shards, each of at most `most`.
/// It depends on the sizes alone, so the bits do not depend on the threads. A GPU takes them all.
pub(crate) fn shard_size(trials: usize, most: usize, device: &Device) -> usize {
    if is_host(device) {
        trials.div_ceil(trials.div_ceil(most).next_multiple_of(2))
    } else {
        trials
    }
}

/// A gradient for each parameter, and the terms of the objective.
pub(crate) type Graded = (Vec<Tensor<1>>, Tensor<1>);

/// The sum of the shards' gradients and terms, in their order.
pub(crate) fn sum_shards(shards: Vec<Graded>) -> Graded {
    let sum = shards.into_iter().reduce(|(gradient, terms), (more_gradient, more_terms)| {
        (iter::zip(gradient, more_gradient).map(|(a, b)| a + b).collect(), terms + more_terms)
    });
    sum.expect("a batch has trials")
}
