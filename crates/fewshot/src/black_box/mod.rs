//! Black-box learners: one forward pass turns a support set into a code, and a decoder reads that
//! code beside each query.
//!
//! | method | code | trained by |
//! |---|---|---|
//! | [`BlackBox`] | a point | the likelihood of the queries |
//! | [`AmortisedVi`] | Gaussian | a variational bound, or VERSA's predictive likelihood |
//! | [`ConditionalVae`] | Gaussian | reconstructing single rows, without tasks |
//!
//! They share an [`Embedding`], a [`SetEncoder`], a [`Decoder`] and a [`Head`](crate::heads::Head),
//! from which other methods can be put together too.

mod amortised;
mod conditional_vae;
mod deterministic;
mod model;
mod parts;

pub(crate) use amortised::latent_from;
pub use amortised::{AmortisedSettings, AmortisedVi, Objective};
pub use conditional_vae::{ConditionalVae, ConditionalVaeSettings};
pub use deterministic::{BlackBox, BlackBoxSettings};
pub use model::{Architecture, Codes, FeatureNetworks};
pub(crate) use model::{draw, hide_some};
pub(crate) use parts::perceptron;
pub use parts::{Decoder, Embedding, FrozenEmbedding, SetEncoder};
