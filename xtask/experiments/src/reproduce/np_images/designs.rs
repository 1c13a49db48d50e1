//! The processes and their training.

use priorwise_fewshot::{
    Training,
    heads::{HeadSettings, Noise},
    process::{Aggregator, Axis, GridSettings, Latent, ProcessSettings},
};
use serde::Serialize;

use crate::reproduce::Tier;

/// The least deviation of a process. Most pixels are exactly black, so the likelihood needs a bound.
pub const FLOOR: f64 = 0.1;

#[derive(Clone, Serialize)]
pub struct Design {
    pub process: ProcessSettings,
    pub training: Training,
    /// Scored pixels of a training image.
    pub queries: usize,
}

/// For images of `side` × `side` pixels.
pub fn design(method: &str, tier: Tier, side: usize) -> Design {
    let smoke = tier == Tier::Smoke;
    let plain = ProcessSettings {
        encoder: 2,
        decoder: vec![64; 2],
        head: Some(HeadSettings::Gaussian(Noise::AtLeast(FLOOR))),
        prior_share: 0.0,
        ..ProcessSettings::cnp()
    };
    let cnp = ProcessSettings { waves: vec![2.4, 1.2, 0.6], ..plain.clone() };
    let latent = Latent { width: 16, training_samples: 1, samples: 16, ..Latent::default() };
    let np = ProcessSettings { latent: Some(latent), ..cnp.clone() };
    let (process, iterations, tasks, learning_rate, queries) = match method {
        "cnp" => (cnp, 16_000, 16, 4e-3, 96),
        "np" => (np, 14_000, 16, 4e-3, 96),
        "anp" => {
            let aggregator = Aggregator::Attention { heads: 4, self_attention: true };
            (ProcessSettings { aggregator, ..np }, 14_000, 16, 3e-3, 96)
        }
        "tnp" => {
            let layers = if smoke { 1 } else { 3 };
            let aggregator =
                Aggregator::Transformer { heads: 1, layers, wavelengths: Some([0.25, 2.5]) };
            (
                ProcessSettings { width: 32, aggregator, decoder: vec![64], ..plain },
                6_000,
                8,
                3e-3,
                128,
            )
        }
        _ => {
            // A cell on each pixel.
            let axes = vec![Axis { low: -1.0, high: 1.0, cells: side }; 2];
            let dilations = if smoke { vec![1] } else { vec![1, 2, 4, 8, 1, 2, 1] };
            let aggregator = Aggregator::Grid(GridSettings { axes, dilations });
            let process =
                ProcessSettings { width: 32, encoder: 1, aggregator, decoder: vec![32], ..plain };
            (process, 5_000, 4, 5e-3, side * side)
        }
    };
    let training =
        Training { iterations, tasks, learning_rate, max_norm: 1.0, ..Training::default() };
    let (process, training) = match tier {
        Tier::Smoke => {
            let latent = process.latent.map(|latent| Latent { width: 2, samples: 2, ..latent });
            let process =
                ProcessSettings { width: 4, encoder: 1, decoder: vec![4], latent, ..process };
            (process, Training { iterations: 1, tasks: 2, ..training })
        }
        Tier::Quick => (process, Training { iterations: iterations / 10, ..training }),
        Tier::Full => (process, training),
    };
    Design { process, training, queries }
}
