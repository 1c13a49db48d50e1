//! Why an algorithm cannot start.

use priorwise_core::{SettingError, Spec};

/// A wrong setting, or an environment that the algorithm cannot handle.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SetupError {
    /// A setting is out of range.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// The environment is of the wrong kind.
    #[error("this algorithm needs {needs}, but the environment has {spec}")]
    Unsuitable {
        /// What would suit.
        needs: &'static str,
        /// What the environment is.
        spec: Spec,
    },
}
