//! Conditioning the learned prior on one task's context.

use faer::Mat;
use priorwise_core::fewshot::{Labelled, Ragged};

use super::HierarchicalGp;
use crate::GpError;
use crate::linalg::{Whitener, add_product, inner, product};

/// The longest context that is conditioned on exactly.
const EXACT_ROWS: usize = 512;

/// A task's posterior. A long context is halved along its most telling input until each part can
/// be solved exactly, and a query is answered by the part that it falls in.
#[derive(Debug, Clone)]
pub enum Posterior {
    Exact(Box<Exact>),
    Split { input: usize, threshold: f64, halves: Box<[Posterior; 2]> },
}

#[derive(Debug, Clone)]
pub struct Exact {
    context: Embedded,
    whitener: Whitener,
    /// The whitened gap between the latent labels and the prior mean.
    surprise: Mat<f64>,
}

/// Rows under the learned prior: `z ~ N(mean, basis · basisᵀ + Matérn(points) + noise · I)`.
#[derive(Debug, Clone)]
struct Embedded {
    mean: Mat<f64>,
    /// The task's linear part, then what remains uncertain about the shared mean.
    basis: Mat<f64>,
    points: Mat<f64>,
}

impl HierarchicalGp {
    /// The rows under the prior, and their correlations with the inducing points.
    fn embed(&self, inputs: &Ragged, rows: &[usize]) -> (Embedded, Mat<f64>) {
        let design = self.encoder.encode(inputs, rows);
        let (shared, sections) = self.model().shared_basis(&design);
        let own = self.hyper.task_basis(&design, &self.encoder.groups);
        let uncertain = self.weights_whitener.apply(shared.transpose());
        let embedded = Embedded {
            mean: product(shared.as_ref(), self.weights.as_ref()),
            basis: faer::concat![[own, uncertain.transpose()]],
            points: design.points,
        };
        (embedded, sections.values)
    }

    /// The posterior given these `rows` of `context`, which may be none.
    pub(super) fn condition(
        &self,
        context: &Labelled,
        rows: &[usize],
    ) -> Result<Posterior, GpError> {
        if rows.len() > EXACT_ROWS {
            return self.split(context, rows);
        }
        let (embedded, _) = self.embed(context.inputs(), rows);
        let gram = self.hyper.task_kernel.gram(&embedded.points, &embedded.points);
        let whitener = Whitener::new(self.hyper.task_covariance(&gram, &embedded.basis))?;
        let labels = context.labels().values();
        let gaps = Mat::from_fn(rows.len(), 1, |i, _| {
            self.warp.forward(labels[rows[i]]) - embedded.mean[(i, 0)]
        });
        let surprise = whitener.apply(gaps.as_ref());
        Ok(Posterior::Exact(Box::new(Exact { context: embedded, whitener, surprise })))
    }

    fn split(&self, context: &Labelled, rows: &[usize]) -> Result<Posterior, GpError> {
        let points = self.encoder.encode(context.inputs(), rows).points;
        let kernel = &self.hyper.task_kernel;
        let cuts = (0..points.ncols()).filter_map(|input| {
            let column = points.col_as_slice(input);
            let threshold = middle_cut(column)?;
            let spread: f64 = column.iter().map(|&x| kernel.squared_gap(input, x, threshold)).sum();
            Some((spread.ln() + 2.0 * kernel.log_rates[input], input, threshold))
        });
        let Some((_, input, threshold)) = cuts.max_by(|a, b| a.0.total_cmp(&b.0)) else {
            // The rows are nearly all at one point, where an even sample of them says enough.
            let step = rows.len().div_ceil(EXACT_ROWS);
            return self
                .condition(context, &rows.iter().copied().step_by(step).collect::<Vec<_>>());
        };
        let half = |upper: bool| {
            let placed = rows.iter().zip(points.col_as_slice(input));
            let rows: Vec<usize> =
                placed.filter(|&(_, &x)| (x >= threshold) == upper).map(|(&row, _)| row).collect();
            self.condition(context, &rows)
        };
        let (lower, upper) = rayon::join(|| half(false), || half(true));
        Ok(Posterior::Split { input, threshold, halves: Box::new([lower?, upper?]) })
    }

    /// The latent mean and standard deviation of one query. Queries go one at a time, so that not
    /// even rounding lets one affect another.
    pub(super) fn latent(&self, posterior: &Posterior, queries: &Ragged, row: usize) -> (f64, f64) {
        let (query, sections) = self.embed(queries, &[row]);
        let Exact { context, whitener, surprise } = posterior.part_for(&query.points);
        let kernel = &self.hyper.task_kernel;
        let mut cross = kernel.gram(&context.points, &query.points).values;
        add_product(cross.as_mut(), 1.0, context.basis.as_ref(), query.basis.transpose());
        let cross = whitener.apply(cross.as_ref());
        let mean = query.mean[(0, 0)] + inner(cross.as_ref(), surprise.as_ref());
        let remaining = kernel.variance() + query.basis.squared_norm_l2() - cross.squared_norm_l2();
        let function = remaining.max(0.0) + self.unseen_variance(&sections);
        let variance =
            self.caution.function * function + self.caution.noise * self.hyper.noise_variance();
        (mean, variance.sqrt())
    }

    /// The shared function's variance that the inducing points miss at a query, beyond the most
    /// that they missed in training. Without it, a far query would look certain.
    fn unseen_variance(&self, sections: &Mat<f64>) -> f64 {
        let captured = self.inducing_whitener.apply(sections.as_ref()).squared_norm_l2();
        self.hyper.shared_kernel.variance() * (self.least_captured - captured).max(0.0)
    }
}

impl Posterior {
    fn part_for(&self, point: &Mat<f64>) -> &Exact {
        match self {
            Self::Exact(exact) => exact,
            Self::Split { input, threshold, halves } => {
                halves[usize::from(point[(0, *input)] >= *threshold)].part_for(point)
            }
        }
    }
}

/// The threshold that parts `values` most evenly, if one leaves a sixteenth on each side.
fn middle_cut(values: &[f64]) -> Option<f64> {
    let values = crate::statistics::sorted(values.iter().copied());
    let margin = values.len() / 16;
    let cuts = (margin..values.len() - margin).filter(|&i| values[i - 1] < values[i]);
    cuts.min_by_key(|i| i.abs_diff(values.len() / 2)).map(|i| values[i])
}
