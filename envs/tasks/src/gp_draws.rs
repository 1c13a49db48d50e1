//! Regression on functions drawn from Gaussian processes.

use std::ops::RangeInclusive;

use priorwise_core::{
    Key, Rng, SettingError,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    fewshot::Ragged,
    settings::within,
};
use priorwise_gp::{
    Amplitude, ExactGp, IntegratedGp, MAX_EXACT_ROWS, MAX_FEATURES,
    kernel::{Correlation, Stationary},
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::draw::{MAX_VALUE, check_range, count, episodes, uniform};

/// The least length, scale or period.
const MIN_VALUE: f64 = 1e-6;

/// The form of the kernel, as in [`Correlation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GpKernel {
    /// The squared exponential.
    Rbf,
    /// Matérn-5/2.
    Matern,
    /// The exponentiated squared sine.
    Periodic,
}

/// Draws from GPs whose hyperparameters are uniform on ranges. The default is [`GpDraws::tnp`]
/// with the RBF kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GpDraws {
    /// The form of the kernel.
    pub kernel: GpKernel,
    /// The columns of an input.
    pub dimensions: usize,
    /// The range of each.
    pub inputs: RangeInclusive<f64>,
    /// The range of the length, which a task's inputs share.
    pub length: RangeInclusive<f64>,
    /// The range of the function's standard deviation.
    pub scale: RangeInclusive<f64>,
    /// The range of the period, if the kernel has one.
    pub period: RangeInclusive<f64>,
    /// The range of the noise's standard deviation.
    pub noise: RangeInclusive<f64>,
    /// The range of the number of support points.
    pub support: RangeInclusive<usize>,
    /// The range of the number of queries, cut short where a task would pass `rows`.
    pub queries: RangeInclusive<usize>,
    /// The most support points and queries in a task together.
    pub rows: usize,
    /// Whether those two numbers are drawn once for a batch, which then needs no padding, rather
    /// than for each task.
    pub sizes_per_batch: bool,
}

impl Default for GpDraws {
    fn default() -> Self {
        Self::tnp(GpKernel::Rbf)
    }
}

impl GpDraws {
    /// The one-dimensional benchmark of Lee et al. 2020 and Nguyen and Grover 2022.
    pub fn tnp(kernel: GpKernel) -> Self {
        Self {
            kernel,
            dimensions: 1,
            inputs: -2.0..=2.0,
            length: 0.1..=0.6,
            scale: 0.1..=1.0,
            period: 0.1..=0.5,
            noise: 0.02..=0.02,
            support: 3..=46,
            queries: 3..=46,
            rows: 49,
            sizes_per_batch: true,
        }
    }

    /// Refuses a range that is reversed, not finite or not positive, and sizes that do not fit.
    pub fn check(&self) -> Result<(), SettingError> {
        within("dimensions", self.dimensions, 1..=MAX_FEATURES)?;
        check_range("inputs", &self.inputs)?;
        for (name, range, least) in [
            ("length", &self.length, MIN_VALUE),
            ("scale", &self.scale, MIN_VALUE),
            ("period", &self.period, MIN_VALUE),
            ("noise", &self.noise, 0.0),
        ] {
            within(name, *range.start(), least..=MAX_VALUE)?;
            check_range(name, range)?;
        }
        within("rows", self.rows, 1..=MAX_EXACT_ROWS)?;
        within("queries", *self.queries.start(), 1..=self.rows)?;
        within("queries", *self.queries.end(), *self.queries.start()..=MAX_EXACT_ROWS)?;
        within("support", *self.support.end(), 0..=self.rows - self.queries.start())?;
        within("support", *self.support.start(), 0..=*self.support.end())
    }

    fn stationary(&self, length: f64, period: f64) -> Stationary {
        let correlation = match self.kernel {
            GpKernel::Rbf => Correlation::Rbf,
            GpKernel::Matern => Correlation::Matern52,
            GpKernel::Periodic => Correlation::Periodic { period },
        };
        Stationary::isotropic(correlation, self.dimensions, length)
    }

    /// Hyperparameters from the prior.
    pub fn task(&self, rng: &mut Rng) -> ExactGp {
        let kernel = self.stationary(uniform(&self.length, rng), uniform(&self.period, rng));
        ExactGp::new(kernel, uniform(&self.scale, rng), uniform(&self.noise, rng))
    }

    fn sizes(&self, rng: &mut Rng) -> [usize; 2] {
        let support = count(&self.support, rng);
        let most = self.rows.saturating_sub(support).min(*self.queries.end());
        [support, count(&(*self.queries.start()..=most), rng)]
    }

    /// [`TaskSource::episodes`], with each task's GP. The settings must pass [`GpDraws::check`].
    pub fn draw(&self, tasks: usize, key: Key) -> (Episodes, Vec<ExactGp>) {
        let shared = self.sizes_per_batch.then(|| self.sizes(&mut key.child("sizes").rng()));
        episodes([self.dimensions, 1], tasks, key, |support, query, rng| {
            let gp = self.task(rng);
            let [shown, hidden] = shared.unwrap_or_else(|| self.sizes(rng));
            let values =
                (0..(shown + hidden) * self.dimensions).map(|_| uniform(&self.inputs, rng));
            let inputs = Ragged::new(self.dimensions, [shown + hidden], values.collect());
            let inputs = inputs.expect("rows are whole");
            let labels =
                gp.draw(&inputs, Key::new(rng.random())).expect("the settings are checked");
            for (part, rows) in [(support, 0..shown), (query, shown..shown + hidden)] {
                part.lengths.push(rows.len());
                part.labels.extend(&labels.values()[rows.clone()]);
                rows.for_each(|row| part.inputs.extend(inputs.row(row)));
            }
            gp
        })
    }

    /// The Bayes-optimal predictor of these tasks, on a grid of 20 lengths, 10 scales and, if the
    /// noise varies, 8 noises: fine enough for [`GpDraws::tnp`].
    ///
    /// A periodic kernel adds 512 periods. That is slow, and still too coarse for the posterior of a
    /// long context, so its score is a lower bound; [`GpDraws::oracle_through`] gives an upper one.
    pub fn oracle(&self) -> Result<IntegratedGp, SettingError> {
        self.grid(20, &frequency_grid(&self.period, 512, None))
    }

    /// The Bayes-optimal predictor for one who is told that a task's period is among 48, evenly
    /// spaced in frequency, of which that of `truth` is one. The hint cannot hurt, so its expected
    /// score bounds that of any predictor from above. It uses 10 lengths. For a kernel without a
    /// period it is [`GpDraws::oracle`].
    pub fn oracle_through(&self, truth: &ExactGp) -> Result<IntegratedGp, SettingError> {
        let Correlation::Periodic { period } = truth.kernel.correlation else {
            return self.oracle();
        };
        self.grid(10, &frequency_grid(&self.period, 48, Some(period)))
    }

    fn grid(&self, lengths: usize, periods: &[(f64, f64)]) -> Result<IntegratedGp, SettingError> {
        self.check()?;
        let periods = if self.kernel == GpKernel::Periodic { periods } else { &periods[..1] };
        let kernels = product(&cells(&self.length, lengths), periods, |l, p| self.stationary(l, p));
        let amplitude = |scale, noise| Amplitude { scale, noise };
        IntegratedGp::new(
            kernels,
            product(&cells(&self.scale, 10), &cells(&self.noise, 8), amplitude),
        )
    }
}

/// The widths and the middles of `count` cells that grow geometrically through `range`.
fn cells(range: &RangeInclusive<f64>, count: usize) -> Vec<(f64, f64)> {
    let (&start, &end) = (range.start(), range.end());
    if end - start <= 1e-9 * end {
        return vec![(1.0, start)];
    }
    let low = if start > 0.0 { start } else { end / 100.0 };
    let edge =
        |k: usize| if k == 0 { start } else { low * (end / low).powf(k as f64 / count as f64) };
    (0..count).map(|k| ((edge(k + 1) - edge(k)) / end, edge(k).midpoint(edge(k + 1)))).collect()
}

/// `count` periods, evenly spaced in frequency and passing `through` one if it is given. Each
/// comes with the density of its frequency when the period is uniform on `range`.
fn frequency_grid(
    range: &RangeInclusive<f64>,
    count: usize,
    through: Option<f64>,
) -> Vec<(f64, f64)> {
    let lowest = 1.0 / range.end();
    let step = (1.0 / range.start() - lowest) / count as f64;
    if step <= 0.0 {
        return vec![(1.0, *range.start())];
    }
    let offset = through.map_or(0.5, |period| ((1.0 / period - lowest) / step).rem_euclid(1.0));
    let periods = (0..count).map(|k| 1.0 / (lowest + step * (k as f64 + offset)));
    periods.map(|period| (period * period, period)).collect()
}

/// Each pair of weighted values, with the product of their weights.
fn product<T>(a: &[(f64, f64)], b: &[(f64, f64)], join: impl Fn(f64, f64) -> T) -> Vec<(f64, T)> {
    let pairs = a.iter().flat_map(|a| b.iter().map(move |b| (a, b)));
    pairs.map(|(a, b)| (a.0 * b.0, join(a.1, b.1))).collect()
}

impl TaskSource for GpDraws {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: self.dimensions, target: Target::Real(1) }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        self.draw(tasks, key).0
    }
}
