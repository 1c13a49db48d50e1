//! VariBAD's belief over the hidden task (Zintgraf et al. 2020).
//!
//! An encoder reads a trial step by step and keeps a Gaussian belief over a code z for its task.
//! Decoders must predict the whole trial from each belief, its future included, so a belief has to
//! say both what is known and what is not. The model learns from stored [`Trace`]s alone, so the
//! same one serves an agent that learns online and one that learns from logs.
//!
//! ```
//! use priorwise_core::{Actions, End, Key, Rows, Space, Spec, trace::Trace};
//! use priorwise_ops::DeviceName;
//! use priorwise_rl::belief::{BeliefModel, BeliefSettings, BeliefTrainer};
//!
//! let (observation, action) = (Space::Continuous(1), Space::Discrete(2));
//! let spec = Spec { observation, action, rewards: None, episodes: 1, horizon: 2 };
//! let trace = Trace {
//!     observations: Rows::new(1, vec![0.0, 0.5]),
//!     actions: Actions::Discrete(vec![1, 0]),
//!     rewards: vec![1.0, 0.0],
//!     reached: Rows::new(1, vec![0.5, 0.0]),
//!     ends: vec![None, Some(End::TimeLimit)],
//! };
//! let (key, device) = (Key::new(0), DeviceName::Cpu.open()?);
//! let model = BeliefModel::new(&spec, BeliefSettings::default(), key.child("model"), &device)?;
//! let mut trainer = BeliefTrainer::new(model);
//! for number in 0..10 {
//!     trainer.update(&[&trace], number, 1e-3, key.index(number as u64))?;
//! }
//! let beliefs = trainer.model().beliefs(&[&trace])?;
//! assert_eq!((beliefs[0].len(), beliefs[0].width()), (3, 10));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod decoder;
mod elbo;
mod encoder;
mod error;
mod filter;
mod question;
mod settings;
mod trainer;

use burn::{
    module::Module,
    tensor::{Device, Tensor, TensorData},
};
use decoder::Decoder;
use encoder::Encoder;
pub use error::BeliefError;
pub(crate) use error::check_traces;
use error::check_transition;
pub use filter::Filter;
use priorwise_core::{Key, Rows, Space, Spec, trace::Trace};
use priorwise_models::{DiagonalGaussian, host};
use priorwise_ops::read;
use question::Question;
pub use question::Transition;
use rayon::prelude::*;
pub use settings::{BeliefSettings, RewardInputs, RewardLoss};
pub use trainer::{BeliefReport, BeliefTrainer};

use crate::{SetupError, shards::shard_size};

/// The widest observation or action, as one-hot or as a vector.
const WIDEST_SPACE: usize = 4096;

/// The most trials that one thread takes at once.
const SHARD_TRIALS: usize = 16;

/// About how many pairs of a draw and a transition [`BeliefModel::expected_rewards`] takes at once.
const PREDICTED_PAIRS: usize = 1 << 13;

/// An encoder of trials into beliefs, and the decoders that train it.
#[derive(Module, Debug)]
pub struct BeliefModel {
    encoder: Encoder,
    rewards: Option<Decoder>,
    transitions: Option<Decoder>,
    #[module(skip)]
    spec: Spec,
    #[module(skip)]
    settings: BeliefSettings,
}

impl BeliefModel {
    /// An untrained model for any environment whose observations and actions are not images.
    pub fn new(
        spec: &Spec,
        settings: BeliefSettings,
        key: Key,
        device: &Device,
    ) -> Result<Self, SetupError> {
        settings.check()?;
        for space in [&spec.observation, &spec.action] {
            let needs = match space {
                Space::Image(_) => "vectors or discrete states, since its decoders read no images",
                _ if (1..=WIDEST_SPACE).contains(&space.encoded_width()) => continue,
                _ => "observations and actions of 1 to 4,096 numbers or choices",
            };
            return Err(SetupError::Unsuitable { needs, spec: spec.clone() });
        }
        let decoder = |name, question| Decoder::new(question, &settings, key.child(name), device);
        let rewards = (settings.reward_weight > 0.0).then(|| Question::reward(spec, &settings));
        Ok(Self {
            encoder: Encoder::new(spec, &settings, key.child("encoder"), device),
            rewards: rewards.transpose()?.map(|question| decoder("rewards", question)),
            transitions: (settings.transition_weight > 0.0)
                .then(|| decoder("transitions", Question::transition(spec, &settings))),
            spec: spec.clone(),
            settings,
        })
    }

    /// The environment that the model was made for.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The settings that it was made with.
    pub fn settings(&self) -> &BeliefSettings {
        &self.settings
    }

    /// The width of a belief: the mean of z, and then its log variance.
    pub fn width(&self) -> usize {
        2 * self.settings.latent
    }

    /// The beliefs of `trials` trials that have not begun, to update as they go.
    pub fn filter(&self, trials: usize) -> Filter {
        Filter::new(&self.encoder, self.settings.memory, trials)
    }

    /// For each trace, the belief before its first step and after every one. Row t is what an agent
    /// knew when it chose action t.
    pub fn beliefs(&self, traces: &[&Trace]) -> Result<Vec<Rows>, BeliefError> {
        check_traces(&self.spec, traces)?;
        let (encoder, width) = (self.encoder.valid(), self.width());
        let of_shard = |shard: &[&Trace]| {
            let padded = read(encoder.beliefs(shard));
            let rows = shard.iter().zip(padded.chunks(padded.len() / shard.len()));
            let own = rows.map(|(trace, rows)| rows[..(trace.len() + 1) * width].to_vec());
            own.map(|values| Rows::new(width, values)).collect::<Vec<_>>()
        };
        Ok(traces.par_chunks(self.shard_size(traces.len())).flat_map_iter(of_shard).collect())
    }

    /// The reward that the decoder expects of each transition under the belief beside it, averaged
    /// over `draws` of z, or at the belief's mean if that is 0. All transitions share their noise.
    pub fn expected_rewards(
        &self,
        queries: &[(&[f32], Transition<'_>)],
        draws: u16,
        key: Key,
    ) -> Result<Vec<f32>, BeliefError> {
        let decoder = self.rewards.as_ref().ok_or(BeliefError::NoRewardDecoder)?.valid();
        let (width, like) = (self.width(), self.encoder.like());
        for (step, &(belief, transition)) in queries.iter().enumerate() {
            check_transition(&self.spec, transition, step).map_err(BeliefError::Transition)?;
            if !Space::Continuous(width).contains(belief) {
                return Err(BeliefError::Belief { step, width });
            }
        }
        let count = usize::from(draws.max(1));
        let noise = host::standard_normal([count, 1, width / 2], key, &like) * f32::from(draws > 0);
        let of_part = |part: &[(&[f32], Transition<'_>)]| {
            let beliefs = part.iter().flat_map(|query| query.0).copied().collect();
            let latents =
                gaussian(constant(beliefs, [1, part.len(), width], &like)).sample(noise.clone());
            read(decoder.mean(latents, part.iter().map(|query| query.1)))
        };
        let targets = queries.par_chunks(PREDICTED_PAIRS.div_ceil(count)).flat_map_iter(of_part);
        Ok(targets.map(|target| decoder.question.reward_of(target)).collect())
    }

    fn shard_size(&self, trials: usize) -> usize {
        // Even a GPU has a limit, and a log may hold millions of steps.
        const MOST: usize = 256;
        shard_size(trials.max(1), SHARD_TRIALS, &self.encoder.like().device()).min(MOST)
    }
}

/// Beliefs whose last axis holds the means and then the log variances.
fn gaussian<const D: usize>(beliefs: Tensor<D>) -> DiagonalGaussian<D> {
    let latent = beliefs.dims()[D - 1] / 2;
    let [mean, log_variance] =
        [0, latent].map(|first| beliefs.clone().narrow(D - 1, first, latent));
    DiagonalGaussian { mean, log_sd: log_variance * 0.5 }
}

/// [`host::tensor`] for values that are `f32` already.
fn constant<const D: usize, const L: usize>(
    values: Vec<f32>,
    shape: [usize; D],
    like: &Tensor<L>,
) -> Tensor<D> {
    let device = like.device().without_autodiff();
    Tensor::from_data(TensorData::new(values, shape), (&device, like.dtype()))
}

/// The gain that gives a layer's outputs unit variance when only `active` of its inputs are not zero.
fn one_hot_gain(inputs: usize, active: usize) -> f32 {
    (inputs as f32 / active as f32).sqrt()
}
