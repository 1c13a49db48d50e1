//! The devices that priorwise runs on.

use std::{fmt, str::FromStr};

use burn::tensor::{Device, Tensor};
use priorwise_core::names;

/// A device by the name that `--device` takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceName {
    /// burn-flex.
    #[default]
    Cpu,
    /// burn-ndarray, behind the default feature `ndarray`.
    NdArray,
    /// burn-wgpu, behind the feature `wgpu`.
    Wgpu,
}

/// Why a device cannot be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum DeviceError {
    #[error("{}", names::unknown("device", .0, DeviceName::ALL.map(|name| name.to_string())))]
    Unknown(String),
    #[error("this build has no `{0}` device; build with `--features {0}`")]
    NotBuilt(DeviceName),
    #[error(
        "wgpu found no adapter; install a Vulkan, Metal or DirectX 12 driver, or use `--device cpu`"
    )]
    NoAdapter,
}

impl DeviceName {
    /// Every device, built or not.
    pub const ALL: [Self; 3] = [Self::Cpu, Self::NdArray, Self::Wgpu];

    /// The devices that this build includes.
    pub fn built() -> Vec<Self> {
        let built = [true, cfg!(feature = "ndarray"), cfg!(feature = "wgpu")];
        Self::ALL.into_iter().zip(built).filter_map(|(name, built)| built.then_some(name)).collect()
    }

    /// The burn device, without autodiff.
    pub fn open(self) -> Result<Device, DeviceError> {
        match self {
            Self::Cpu => Ok(Device::flex()),
            #[cfg(feature = "ndarray")]
            Self::NdArray => Ok(crate::cpu::ndarray::device()),
            #[cfg(feature = "wgpu")]
            Self::Wgpu => {
                use burn::tensor::{DeviceKind, DeviceType};
                if Device::enumerate(DeviceType::Wgpu).into_vec().is_empty() {
                    return Err(DeviceError::NoAdapter);
                }
                Ok(Device::wgpu(DeviceKind::DefaultDevice))
            }
            #[allow(unreachable_patterns)]
            _ => Err(DeviceError::NotBuilt(self)),
        }
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Cpu => "cpu",
            Self::NdArray => "ndarray",
            Self::Wgpu => "wgpu",
        })
    }
}

impl FromStr for DeviceName {
    type Err = DeviceError;

    fn from_str(text: &str) -> Result<Self, DeviceError> {
        let found = Self::ALL.into_iter().find(|name| name.to_string() == text);
        found.ok_or_else(|| DeviceError::Unknown(text.to_owned()))
    }
}

/// A tensor's values on the host, row-major. On a GPU this waits for the device.
pub fn read<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.try_into_vec_as().expect("the device still answers")
}
