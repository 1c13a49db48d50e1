//! A GP that learns its hyperparameters from each context alone.

use faer::Mat;
use priorwise_core::fewshot::{FewShot, Labelled, Ragged};
use priorwise_core::{Key, SettingError, settings::within};
use serde::{Deserialize, Serialize};

use super::exact::{Conditioned, ExactGp};
use super::{NormalMixtures, check_context, each_task, values_of};
use crate::lbfgs::Lbfgs;
use crate::linalg::{Whitener, add_product};
use crate::stationary::{Correlation, Stationary, check_positive};
use crate::statistics::mean_and_sd;
use crate::{GpError, MAX_FEATURES};

/// The parameters that come before the lengths: the mean, `ln scale` and `ln(noise / scale)`.
const LEADING: usize = 3;

/// For each task and each output, the [`ExactGp`] that maximises the marginal likelihood of the
/// context times weak priors. It learns nothing from other tasks.
///
/// The priors on the lengths, the scale and the noise are log-normal. Those on the mean and the
/// scale centre on the mean and the standard deviation of the context's labels (0 and 1 where it
/// has none), so labels may be on any scale. A period is kept as it is given.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RefittedGp {
    /// The kernel's form.
    pub correlation: Correlation,
    /// The prior median of each input's length. By default it is the input's standard deviation in
    /// the context times the root of the number of inputs; for a periodic kernel, that root alone.
    pub lengths: Option<Vec<f64>>,
    /// The prior standard deviation of the logarithm of a length.
    pub length_spread: f64,
    /// The prior median of `noise / scale`.
    pub noise_share: f64,
    /// The prior standard deviation of its logarithm.
    pub noise_spread: f64,
    /// The most steps of L-BFGS, which starts from the priors' medians.
    pub steps: usize,
}

impl Default for RefittedGp {
    fn default() -> Self {
        Self {
            correlation: Correlation::Matern52,
            lengths: None,
            length_spread: 1.0,
            noise_share: 0.05,
            noise_spread: 2.0,
            steps: 50,
        }
    }
}

/// One output of one task, with its labels standardised.
struct Fit<'a> {
    settings: &'a RefittedGp,
    inputs: &'a [f64],
    labels: Vec<f64>,
    lengths: &'a [f64],
}

impl Fit<'_> {
    /// The GP at `scores`, which count prior standard deviations from the priors' centres.
    fn gp(&self, scores: &[f64]) -> ExactGp {
        let RefittedGp { correlation, length_spread, noise_share, noise_spread, .. } =
            *self.settings;
        let stretched = |(length, score): (&f64, &f64)| length * (length_spread * score).exp();
        let lengths = self.lengths.iter().zip(&scores[LEADING..]).map(stretched).collect();
        let scale = scores[1].exp();
        let noise = scale * noise_share * (noise_spread * scores[2]).exp();
        ExactGp { kernel: Stationary { correlation, lengths }, mean: scores[0], scale, noise }
    }

    /// Minus the log posterior density of `scores`, up to a constant, and its gradient, by
    /// `∂/∂θ = ½ tr((K⁻¹ − ααᵀ) ∂K/∂θ)` (Rasmussen and Williams 2006, equation 5.9).
    fn loss(&self, scores: &[f64]) -> Option<(f64, Vec<f64>)> {
        let (gp, rows) = (self.gp(scores), self.labels.len());
        let points = gp.kernel.embed(self.inputs);
        let whitener = Whitener::new(gp.kernel.among(&points, gp.nugget())).ok()?;
        let gaps = Mat::from_fn(rows, 1, |i, _| (self.labels[i] - gp.mean) / gp.scale);
        let white = whitener.apply(gaps.as_ref());
        let misfit = white.squared_norm_l2();
        let penalty: f64 = scores.iter().map(|score| score * score).sum();
        let value = 0.5 * (misfit + whitener.log_determinant() + penalty) + rows as f64 * scores[1];

        let alpha = whitener.apply_transposed(white.as_ref());
        let mut weight = whitener.inverse();
        add_product(weight.as_mut(), -1.0, alpha.as_ref(), alpha.transpose());
        let trace: f64 = (0..rows).map(|i| weight[(i, i)]).sum();
        // At its floor the noise no longer moves the covariance.
        let nugget = if gp.nugget() > super::JITTER { gp.nugget() } else { 0.0 };
        let by_mean = -alpha.col_as_slice(0).iter().sum::<f64>() / gp.scale;
        let leading = [by_mean, rows as f64 - misfit, self.settings.noise_spread * nugget * trace];
        let by_lengths = gp.kernel.length_gradient(&points, &weight).into_iter();
        let by_lengths = by_lengths.map(|slope| 0.5 * self.settings.length_spread * slope);
        let slopes = leading.into_iter().chain(by_lengths);
        Some((value, slopes.zip(scores).map(|(slope, score)| slope + score).collect()))
    }
}

impl RefittedGp {
    /// Refuses a setting that is out of range.
    pub fn check(&self) -> Result<(), SettingError> {
        self.correlation.check()?;
        self.lengths.iter().flatten().try_for_each(|&length| check_positive("lengths", length))?;
        within("length_spread", self.length_spread, 0.0..=10.0)?;
        within("noise_share", self.noise_share, 0.0..=1000.0)?;
        within("noise_spread", self.noise_spread, 0.0..=10.0)?;
        within("steps", self.steps, 0..=100_000)
    }

    /// The prior median of each length, for a context's row-major `inputs`.
    fn typical_lengths(&self, inputs: &[f64], width: usize) -> Vec<f64> {
        let spread = |input| match self.correlation {
            Correlation::Periodic { .. } => 1.0,
            _ => centre_and_unit(&column(inputs, input, width)).1,
        };
        let from_context =
            || (0..width).map(|input| spread(input) * (width as f64).sqrt()).collect();
        self.lengths.clone().unwrap_or_else(from_context)
    }

    /// The most probable hyperparameters of one output, in its own units.
    fn fit(&self, inputs: &[f64], labels: &[f64], lengths: &[f64]) -> Result<ExactGp, GpError> {
        let (centre, unit) = centre_and_unit(labels);
        // Labels that do not vary would drive the scale to zero.
        let max_steps = if labels.iter().any(|&y| y != labels[0]) { self.steps } else { 0 };
        let labels = labels.iter().map(|y| (y - centre) / unit).collect();
        let fit = Fit { settings: self, inputs, labels, lengths };
        let search = Lbfgs { max_steps, tolerance: 0.01, max_move: 1.0 };
        let best = search.minimise(vec![0.0; LEADING + lengths.len()], |scores| fit.loss(scores));
        let ExactGp { kernel, mean, scale, noise } =
            fit.gp(&best.ok_or(GpError::NotPositiveDefinite)?.point);
        Ok(ExactGp { kernel, mean: centre + unit * mean, scale: unit * scale, noise: unit * noise })
    }
}

fn column(values: &[f64], column: usize, width: usize) -> Vec<f64> {
    values.iter().skip(column).step_by(width).copied().collect()
}

/// The mean and the standard deviation, which is taken to be 1 where the values do not vary.
fn centre_and_unit(values: &[f64]) -> (f64, f64) {
    match values.first() {
        None => (0.0, 1.0),
        Some(&first) if values.iter().all(|&value| value == first) => (first, 1.0),
        Some(_) => mean_and_sd(values),
    }
}

/// Both steps are deterministic and ignore their key.
impl FewShot for RefittedGp {
    type Adapted = Conditioned;
    type Prediction = NormalMixtures;
    type Error = GpError;

    fn adapt(&self, context: &Labelled, _: Key) -> Result<Conditioned, GpError> {
        self.check()?;
        let width = self.lengths.as_ref().map_or(context.inputs().width(), Vec::len);
        let outputs = context.labels().width();
        within("number of inputs", width, 1..=MAX_FEATURES)?;
        check_context(context, width, outputs)?;
        let tasks = each_task(context.inputs().tasks(), |task| {
            let inputs = values_of(context.inputs(), task);
            let lengths = self.typical_lengths(inputs, width);
            each_task(outputs, |output| {
                let labels = column(values_of(context.labels(), task), output, outputs);
                let gp = self.fit(inputs, &labels, &lengths)?;
                gp.condition(inputs, &Mat::from_fn(labels.len(), 1, |i, _| labels[i]))
            })
        })?;
        Ok(Conditioned { inputs: width, outputs, tasks })
    }

    fn predict(
        &self,
        adapted: &Conditioned,
        queries: &Ragged,
        _: Key,
    ) -> Result<NormalMixtures, GpError> {
        adapted.predict(queries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gradient_matches_finite_differences() {
        let inputs: Vec<f64> = (0..14).map(|i| f64::from(i * i).sin()).collect();
        let labels: Vec<f64> = (0..7).map(|i| f64::from(i).cos()).collect();
        let periodic = Correlation::Periodic { period: 1.3 };
        for correlation in [Correlation::Rbf, Correlation::Matern52, periodic] {
            let settings = &RefittedGp { correlation, length_spread: 0.7, ..Default::default() };
            let fit =
                Fit { settings, inputs: &inputs, labels: labels.clone(), lengths: &[0.6, 1.1] };
            let at = [0.2, -0.3, 0.4, 0.1, -0.5];
            for (index, slope) in fit.loss(&at).unwrap().1.into_iter().enumerate() {
                let [down, up] = [-1e-6, 1e-6].map(|step| {
                    let mut moved = at;
                    moved[index] += step;
                    fit.loss(&moved).unwrap().0
                });
                let error = (up - down) / 2e-6 - slope;
                assert!(
                    error.abs() < 1e-5 * (1.0 + slope.abs()),
                    "{correlation:?} {index}: {error}"
                );
            }
        }
    }
}
