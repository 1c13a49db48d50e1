//! The direction of Stein variational gradient descent (Liu and Wang 2016).
//!
//! ```text
//! φᵢ = (1/M) Σⱼ [kᵢⱼ·∇log p(θⱼ) + c·kᵢⱼ·(θᵢ − θⱼ)/h]        kᵢⱼ = exp(−|θᵢ − θⱼ|²/h)
//! ```

use burn::tensor::Tensor;
use priorwise_models::host;
use priorwise_ops::mix;
pub use priorwise_ops::squared_distances;
use serde::{Deserialize, Serialize};

/// The choice of the repulsion c and the bandwidth h.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Convention {
    /// c = 2, and h = (the median distance of distinct pairs)² / ln M.
    #[default]
    Textbook,
    /// That of the code of Kim et al. 2018: c = 1, and h = (the median of all M² squared
    /// distances) / ln M.
    Bmaml,
}

/// The matrices, `[tasks, M, M]`, for which φ = attraction·score + repulsion·particles.
#[derive(Clone, Debug)]
pub struct SteinKernel {
    /// k/M.
    pub attraction: Tensor<3>,
    /// c·(diag(k·1) − k)/(M·h).
    pub repulsion: Tensor<3>,
}

impl SteinKernel {
    /// Gradients reach the distances through k, but not through the bandwidth.
    pub fn new(squared_distances: Tensor<3>, convention: Convention) -> Self {
        let [tasks, count, _] = squared_distances.dims();
        let squares = host::values(squared_distances.clone());
        let of_task = |squares| bandwidth(squares, count, convention);
        let widths: Vec<f64> = squares.chunks_exact(count * count).map(of_task).collect();
        Self::with_bandwidth(
            squared_distances.clone(),
            host::tensor(widths, [tasks, 1, 1], &squared_distances),
            convention,
        )
    }

    /// The same for a given bandwidth h, `[tasks, 1, 1]`.
    pub fn with_bandwidth(
        squared_distances: Tensor<3>,
        bandwidth: Tensor<3>,
        convention: Convention,
    ) -> Self {
        let count = squared_distances.dims()[1];
        let identity = host::identity(count, &squared_distances);
        let attraction = (squared_distances / bandwidth.clone().neg()).exp() / count as f64;
        let strength = if convention == Convention::Textbook { 2.0 } else { 1.0 };
        let spread = identity * attraction.clone().sum_dim(2) - attraction.clone();
        Self { attraction, repulsion: spread * (bandwidth.recip() * strength) }
    }
}

/// The median heuristic on one task's `[M, M]` squared distances. It is 1 if nothing is apart.
fn bandwidth(squares: &[f64], count: usize, convention: Convention) -> f64 {
    let median = |mut values: Vec<f64>| {
        values.sort_by(f64::total_cmp);
        values[values.len() / 2].midpoint(values[(values.len() - 1) / 2])
    };
    if count == 1 {
        return 1.0;
    }
    let typical = match convention {
        Convention::Bmaml => median(squares.to_vec()),
        Convention::Textbook => {
            let pairs = (0..count).flat_map(|row| &squares[row * count..][..row]);
            median(pairs.map(|square| square.max(0.0).sqrt()).collect()).powi(2)
        }
    };
    if typical > 1e-20 { typical / (count as f64).ln() } else { 1.0 }
}

/// φ for `particles` and their `score` ∇log p, all `[tasks, M, dimensions]`.
pub fn stein_direction(
    particles: Tensor<3>,
    score: Tensor<3>,
    convention: Convention,
) -> Tensor<3> {
    let kernel = SteinKernel::new(squared_distances(particles.clone()), convention);
    mix([(kernel.attraction, score), (kernel.repulsion, particles)])
}
