//! VariBAD's objective: the evidence lower bound at every prefix (Zintgraf et al. 2020).

use burn::tensor::{Int, Tensor, TensorData};
use priorwise_core::{Key, SettingError, trace::Trace};
use priorwise_models::host;
use rand::{RngExt, seq::index};
use rand_distr::StandardNormal;

use super::{
    BeliefError, BeliefModel, BeliefSettings, constant, decoder::Selection, error::check_traces,
    gaussian,
};

/// The most pairs of a prefix and a step in one trial: all those of 10,000 steps, and some more.
const MOST_PAIRS: usize = 1 << 27;

/// The most memory that an update may take.
const MOST_BYTES: f64 = 8e9;

impl BeliefModel {
    /// The three terms of the negative bound, unweighted and averaged over `traces`, `[3]`:
    ///
    /// ```text
    /// Σₜ Σⱼ loss(rewardⱼ | zₜ)      Σₜ Σⱼ loss(reachedⱼ | zₜ)      Σₜ KL(qₜ ‖ qₜ₋₁)
    /// ```
    ///
    /// t runs from 0 to a trial's length and j over all its steps, past and future. zₜ is one draw
    /// from the belief qₜ after t steps, and q₋₁ is N(0, I). A missing decoder's term is zero. Where
    /// `prefixes` or `decoded` is set, the first two terms are unbiased estimates.
    pub fn elbo_terms(&self, traces: &[&Trace], key: Key) -> Result<Tensor<1>, BeliefError> {
        self.check_lessons(traces)?;
        Ok(self.summed_terms(traces, &key.indices(0..traces.len())) / traces.len() as f64)
    }

    /// Refuses in advance an update on `trials` trials of full length that would be too large.
    pub fn check_room(&self, trials: usize) -> Result<(), SettingError> {
        let BeliefSettings { embedding, memory, latent, decoder, prefixes, .. } = self.settings;
        let steps = self.spec.trial_steps();
        if self.pairs(steps) > MOST_PAIRS {
            let expected = format!(
                "such that, with `decoded`, a trial of {steps} steps has at most {MOST_PAIRS} pairs of a prefix and a step"
            );
            return Err(SettingError::new("prefixes", prefixes, expected));
        }
        let inputs = 2 * self.spec.observation.encoded_width() + self.spec.action.encoded_width();
        let per_step = 2 * inputs + 3 * embedding + 8 * memory + 30 * latent + 4 * decoder;
        let most = (MOST_BYTES / (4.0 * per_step as f64 * steps as f64)) as usize;
        let expected = format!("at most {most} at these sizes, to keep an update within 8 GB");
        if trials > most {
            Err(SettingError::new("belief_trials", trials, expected))
        } else {
            Ok(())
        }
    }

    /// The pairs of a prefix and a step that an update decodes in a trial of `steps`.
    fn pairs(&self, steps: usize) -> usize {
        let prefixes = kept(steps.saturating_add(1), self.settings.prefixes);
        prefixes.saturating_mul(kept(steps, self.settings.decoded))
    }

    /// Refuses traces that cannot be learned from.
    pub(super) fn check_lessons(&self, traces: &[&Trace]) -> Result<(), BeliefError> {
        if traces.is_empty() {
            return Err(BeliefError::NoTrials);
        }
        for (trial, trace) in traces.iter().enumerate() {
            let pairs = self.pairs(trace.len());
            match pairs {
                0 => return Err(BeliefError::NoSteps { trial }),
                1..=MOST_PAIRS => {}
                _ => return Err(BeliefError::TooManyPairs { trial, pairs, most: MOST_PAIRS }),
            }
        }
        check_traces(&self.spec, traces)
    }

    /// [`BeliefModel::elbo_terms`] summed over checked `traces`, each with a key of its own.
    pub(super) fn summed_terms(&self, traces: &[&Trace], keys: &[Key]) -> Tensor<1> {
        let BeliefSettings { prefixes, decoded, .. } = self.settings;
        let selections = traces.iter().zip(keys).map(|(&trace, key)| Selection {
            trace,
            prefixes: choose(trace.len() + 1, prefixes, key.child("prefixes")),
            steps: choose(trace.len(), decoded, key.child("steps")),
        });
        let selections: Vec<_> = selections.collect();
        let beliefs = self.encoder.beliefs(traces);
        let latents = draw_latents(beliefs.clone(), &selections, keys);
        let [rewards, transitions] =
            [&self.rewards, &self.transitions].map(|decoder| match decoder {
                Some(decoder) => decoder.loss(latents.clone(), &selections),
                None => constant(vec![0.0], [1], &latents),
            });
        Tensor::cat(vec![rewards, transitions, divergences(beliefs, traces)], 0)
    }
}

/// How many of `count` are used when a setting asks for `wanted`, or for all with 0.
fn kept(count: usize, wanted: usize) -> usize {
    if wanted == 0 { count } else { wanted.min(count) }
}

/// That many different numbers below `count`, each as likely as any other.
fn choose(count: usize, wanted: usize, key: Key) -> Vec<usize> {
    match kept(count, wanted) {
        all if all == count => (0..count).collect(),
        some => index::sample(&mut key.rng(), count, some).into_vec(),
    }
}

/// zₜ ~ qₜ for each selected prefix, `[prefixes, latent]`, from `[trials, time + 1, 2·latent]`.
fn draw_latents(beliefs: Tensor<3>, selections: &[Selection<'_>], keys: &[Key]) -> Tensor<2> {
    let [trials, time, width] = beliefs.dims();
    let (mut rows, mut noise) = (Vec::new(), Vec::new());
    for (trial, (Selection { prefixes, .. }, key)) in selections.iter().zip(keys).enumerate() {
        rows.extend(prefixes.iter().map(|prefix| (trial * time + prefix) as i64));
        let draws = key.child("noise").rng().sample_iter::<f64, _>(StandardNormal);
        noise.extend(draws.take(prefixes.len() * width / 2));
    }
    let count = rows.len();
    let noise = host::tensor(noise, [count, width / 2], &beliefs);
    let rows = Tensor::<1, Int>::from_data(TensorData::new(rows, [count]), &noise.device());
    gaussian(beliefs.reshape([trials * time, width]).select(0, rows)).sample(noise)
}

/// Σₜ KL(qₜ ‖ qₜ₋₁) over all trials, `[1]`, from `[trials, time + 1, 2·latent]`.
fn divergences(beliefs: Tensor<3>, traces: &[&Trace]) -> Tensor<1> {
    let [trials, time, width] = beliefs.dims();
    let real = traces.iter().flat_map(|trace| (0..time).map(|t| f32::from(t <= trace.len())));
    let real = constant(real.collect(), [trials, time, 1], &beliefs);
    let standard = constant(vec![0.0; trials * width], [trials, 1, width], &beliefs);
    let previous = gaussian(Tensor::cat(vec![standard, beliefs.clone().narrow(1, 0, time - 1)], 1));
    (gaussian(beliefs).kl(&previous).sum_dim(2) * real).sum()
}
