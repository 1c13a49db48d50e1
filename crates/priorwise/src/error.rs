//! What can go wrong between a recipe and a trained agent.

use priorwise_core::{EnvironmentError, SettingError, Spec, arrays::MissingArray};
use priorwise_ops::DeviceError;
use priorwise_rl::SetupError;
use priorwise_run::RunError;

/// A failure to build, train, load or score an agent.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    /// No environment, algorithm or setting has the name. The message suggests the nearest.
    #[error("{0}")]
    Unknown(String),
    #[error("setting `{name}` is {value}, but must be {expected}")]
    SettingType { name: String, value: String, expected: &'static str },
    #[error("setting `{name}` cannot be {value}: {cause}")]
    SettingValue { name: String, value: String, cause: serde_json::Error },
    /// The split that was asked for would not be what it claims.
    #[error("{0}")]
    Split(String),
    #[error("the recipe's settings are malformed: {0}")]
    Malformed(serde_json::Error),
    #[error(
        "the trained agent does not fit these settings, because they change the size of its inputs or outputs: {0}"
    )]
    Misfit(MissingArray),
    #[error(
        "the trained agent does not fit these settings. Its weights are for {trained}. The settings give {asked}"
    )]
    Resized { trained: Box<Spec>, asked: Box<Spec> },
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error(transparent)]
    Device(#[from] DeviceError),
    #[error(transparent)]
    Environment(#[from] EnvironmentError),
    #[error(transparent)]
    Run(#[from] RunError),
}

impl Error {
    /// Whether the algorithm cannot handle this kind of environment.
    pub fn is_unsuitable(&self) -> bool {
        matches!(self, Self::Setup(SetupError::Unsuitable { .. }))
    }

    /// Whether the caller asked for something that cannot be, as opposed to a failure on the way.
    pub fn is_wrong_call(&self) -> bool {
        !matches!(
            self,
            Self::Malformed(_)
                | Self::Environment(_)
                | Self::Run(_)
                | Self::Device(DeviceError::NoAdapter)
        )
    }
}
