//! How a batch of trials is cut among threads.

use burn::tensor::Device;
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
