//! Empirical Bayes: the hyperparameters that make the training tasks most probable.

use faer::Mat;
use priorwise_core::Key;
use priorwise_core::fewshot::Labelled;
use rayon::prelude::*;

use super::evidence::{Block, Loss, Model};
use super::hyper::{Hyper, jittered};
use super::prior::{Caution, HyperPrior};
use super::{HierarchicalGp, MAX_FEATURES, check_inputs, check_labels, sample, screen};
use crate::GpError;
use crate::features::{Encoder, Feature};
use crate::lbfgs::{Lbfgs, Minimum};
use crate::linalg::Whitener;
use crate::warp::{Warp, WarpFamily};

const INDUCING_POINTS: usize = 64;
/// The rows that the search for hyperparameters sees. A task gives 32 at most, or more where
/// tasks are too few to supply `FEW_ROWS` that way.
const SEARCH_ROWS: usize = 4096;
const SEARCH_ROWS_PER_TASK: usize = 32;
const FEW_ROWS: usize = 1024;
/// The rows that the one pass for the shared mean sees.
const MEAN_ROWS: usize = 131_072;
const MEAN_ROWS_PER_TASK: usize = 256;
/// Blocks held in memory at once during that pass.
const BLOCKS_AT_ONCE: usize = 32;
/// Further searches, each made only if the last one missed a curve.
const RESTARTS: usize = 2;
const SEARCH: Lbfgs = Lbfgs { max_steps: 200, tolerance: 0.02, max_move: 1.0 };

/// Diagnostics of a fit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct FitInfo {
    /// The rows on which the hyperparameters were learned.
    pub search_rows: usize,
    /// Minus the log marginal likelihood of those rows, plus the priors' penalty, per row.
    pub loss: f64,
    /// Steps of L-BFGS in the search that won.
    pub steps: usize,
    /// Trial steps withdrawn because a matrix did not factorise.
    pub withdrawn: usize,
}

/// The function that the search minimises.
pub(super) struct Objective {
    pub encoder: Encoder,
    pub prior: HyperPrior,
    pub inducing: Mat<f64>,
    pub blocks: Vec<Block>,
    family: WarpFamily,
    labels: Vec<f64>,
}

impl Objective {
    pub fn new(data: &Labelled, encoder: Encoder, tasks: &[Vec<usize>], key: Key) -> Self {
        let prior = HyperPrior::new(&encoder);
        let points = encoder.encode(data.inputs(), &tasks.concat()).points;
        let inducing =
            sample::inducing_points(&points, &prior.mean.shared_kernel, INDUCING_POINTS, key);
        let runs = sample::runs(tasks);
        let blocks: Vec<Block> =
            runs.iter().map(|run| sample::block(data, &encoder, run)).collect();
        let labels = blocks.iter().flat_map(|block| block.labels.clone()).collect();
        let family = WarpFamily::new(data.labels().values());
        Self { encoder, prior, inducing, blocks, family, labels }
    }

    pub fn model<'a>(&'a self, hyper: &'a Hyper) -> Model<'a> {
        Model { hyper, groups: &self.encoder.groups, inducing: &self.inducing }
    }

    pub fn warp(&self, hyper: &Hyper) -> Warp {
        self.family.warp(hyper.shape, &self.labels)
    }

    fn loss(&self, hyper: &Hyper, warp: &Warp) -> Option<Loss> {
        let latent: Vec<_> = self.blocks.iter().map(|block| latent_values(block, warp)).collect();
        self.model(hyper).loss(&self.blocks, &latent).ok()
    }

    /// `−ln p(z) − Σ ln dz/dy − ln prior` and its gradient, where the matrices factorise.
    pub fn evaluate(&self, values: &[f64]) -> Option<(f64, Vec<f64>)> {
        let hyper = self.prior.mean.with(values.iter().copied());
        let warp = self.warp(&hyper);
        let mut loss = self.loss(&hyper, &warp)?;
        loss.by_hyper.shape = self.family.gradient(hyper.shape, &self.labels, &loss.by_latent);
        let log_jacobian: f64 = self.labels.iter().map(|&y| warp.log_slope(y)).sum();
        let (penalty, mut gradient) = self.prior.penalty(&hyper);
        gradient.iter_mut().zip(loss.by_hyper.values_mut()).for_each(|(sum, term)| *sum += *term);
        Some((loss.value - log_jacobian + penalty, gradient))
    }

    /// The priors' mean with the best of a few warps, between which the loss has ridges.
    fn start(&self) -> Option<Vec<f64>> {
        let starts =
            self.family.starts().map(|shape| Hyper { shape, ..self.prior.mean.clone() }.to_vec());
        let scored = starts.into_iter().filter_map(|start| Some((self.evaluate(&start)?.0, start)));
        let best = scored.filter(|(loss, _)| loss.is_finite()).min_by(|a, b| a.0.total_cmp(&b.0));
        best.map(|(_, start)| start)
    }

    /// The lowest minimum found.
    fn search(&self) -> Option<Minimum> {
        let descend = |start| SEARCH.minimise(start, |at| self.evaluate(at));
        let mut best = descend(self.start()?)?;
        for _ in 0..RESTARTS {
            let found = self.prior.mean.with(best.point.clone());
            let residuals = self.loss(&found, &self.warp(&found))?.by_latent;
            let start = screen::restart(&found, &self.prior.mean, &self.blocks, &residuals);
            match start.and_then(|start| descend(start.to_vec())) {
                Some(next) if next.value < best.value - 1.0 => best = next,
                _ => break,
            }
        }
        Some(best)
    }

    /// The model with these hyperparameters, its shared mean conditioned on the rows of `tasks`.
    pub fn finish(
        self,
        hyper: Hyper,
        data: &Labelled,
        tasks: &[Vec<usize>],
    ) -> Result<HierarchicalGp, GpError> {
        let (model, warp) = (self.model(&hyper), self.warp(&hyper));
        let mut belief = model.prior();
        for runs in sample::runs(tasks).chunks(BLOCKS_AT_ONCE) {
            let whitened = runs.par_iter().map(|run| {
                let block = sample::block(data, &self.encoder, run);
                model.whiten(&block, &latent_values(&block, &warp))
            });
            for block in whitened.collect::<Result<Vec<_>, _>>()? {
                belief.absorb(&block);
            }
        }
        let (weights, weights_whitener) = belief.solve()?;
        let inducing_whitener = Whitener::new(jittered(&model.inducing_gram()))?;
        let designs = self.blocks.iter().flat_map(|block| &block.tasks);
        let captured = designs
            .map(|design| inducing_whitener.apply(model.shared_basis(design).1.values.as_ref()));
        let least = |captured: Mat<f64>| {
            captured.col_iter().map(|row| row.squared_norm_l2()).fold(1.0, f64::min)
        };
        let least_captured = captured.map(least).fold(1.0, f64::min);
        let caution = Caution::new(tasks.len(), self.labels.len());
        let Self { encoder, inducing, .. } = self;
        Ok(HierarchicalGp {
            encoder,
            warp,
            hyper,
            inducing,
            inducing_whitener,
            least_captured,
            caution,
            weights,
            weights_whitener,
        })
    }
}

fn latent_values(block: &Block, warp: &Warp) -> Vec<f64> {
    block.labels.iter().map(|&label| warp.forward(label)).collect()
}

impl HierarchicalGp {
    /// Learns the prior from `data`: labels of width one, and one input for each of `features`.
    /// `key` picks the inducing points and, on large data, the rows used.
    pub fn fit(
        data: &Labelled,
        features: &[Feature],
        key: Key,
    ) -> Result<(Self, FitInfo), GpError> {
        if features.len() > MAX_FEATURES {
            return Err(GpError::TooManyFeatures(features.len()));
        }
        check_inputs(data.inputs(), features.len())?;
        let labels = data.labels();
        check_labels(labels)?;
        let tasks = (0..labels.tasks()).filter(|&task| !labels.rows_of(task).is_empty()).count();
        if tasks < 2 {
            return Err(GpError::TooFewTasks(tasks));
        }

        let per_task = (FEW_ROWS / tasks).clamp(SEARCH_ROWS_PER_TASK, MEAN_ROWS_PER_TASK);
        let mut searched = sample::choose_rows(data, per_task, SEARCH_ROWS, key.child("search"));
        searched.extend(sample::missed_exception(labels, &searched, per_task));
        let encoder = Encoder::fit(data.inputs(), features);
        let objective = Objective::new(data, encoder, &searched, key.child("inducing"));
        let best = objective.search().ok_or(GpError::NotPositiveDefinite)?;
        let info = FitInfo {
            search_rows: objective.labels.len(),
            loss: best.value / objective.labels.len() as f64,
            steps: best.steps,
            withdrawn: best.undefined,
        };

        let hyper = objective.prior.mean.with(best.point);
        let used = sample::choose_rows(data, MEAN_ROWS_PER_TASK, MEAN_ROWS, key.child("mean"));
        Ok((objective.finish(hyper, data, &used)?, info))
    }
}
