//! Methods that adapt to a task by gradient steps, and learn where those steps start.
//!
//! | method | what adapts | what is learned |
//! |---|---|---|
//! | [`Maml`] | one set of weights, a noisy copy, or each member of an ensemble | their start |
//! | [`Llama`] | one set of weights, with a Laplace approximation around it | their start |
//! | [`Abml`] | a diagonal Gaussian over the weights | the Gaussian prior |
//! | [`Bmaml`] | particles that repel each other | their start |
//! | [`Platipus`] | weights drawn near a start that depends on the task | that distribution |
//!
//! Each takes any [`Network`](priorwise_ops::Network), for regression or classification, and an
//! [`Adaptation`].

mod abml;
mod adaptable;
mod bmaml;
mod functions;
mod llama;
mod maml;
mod objective;
mod particles;
mod platipus;
mod settings;

pub use abml::{Abml, AbmlSettings};
pub use bmaml::{Bmaml, BmamlLoss, BmamlSettings};
pub use functions::Functions;
pub use llama::{Llama, LlamaSettings};
pub use maml::{Jitter, Maml, MamlSettings};
pub use particles::Precision;
pub use platipus::{Platipus, PlatipusSettings};
pub use priorwise_infer::stein::Convention;
pub use settings::{Adaptation, Gamma, Samples};
