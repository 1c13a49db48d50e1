//! Everything that names burn-ndarray, which burn has deprecated in favour of burn-flex.
#![allow(deprecated)]

use burn::{
    backend::{BackendTensor, DispatchTensorKind, NdArray, ndarray::NdArrayTensor},
    tensor::{Device, TensorData},
};

use super::{Real, bridge::Host};

pub(crate) fn device() -> Device {
    Device::ndarray()
}

impl Host for NdArray {
    const WRAP: fn(BackendTensor<Self>) -> DispatchTensorKind = DispatchTensorKind::NdArray;

    fn unwrap(kind: DispatchTensorKind) -> Option<BackendTensor<Self>> {
        match kind {
            DispatchTensorKind::NdArray(tensor) => Some(tensor),
            _ => None,
        }
    }

    fn contiguous(tensor: NdArrayTensor) -> NdArrayTensor {
        match &tensor {
            NdArrayTensor::F32(values) if !values.view().is_standard_layout() => {
                values.view().as_standard_layout().into_owned().into_shared().into()
            }
            NdArrayTensor::F64(values) if !values.view().is_standard_layout() => {
                values.view().as_standard_layout().into_owned().into_shared().into()
            }
            _ => tensor,
        }
    }

    fn values<T: Real>(tensor: &NdArrayTensor) -> Option<&[T]> {
        match tensor {
            NdArrayTensor::F32(values) => values.view().to_slice().map(bytemuck::cast_slice),
            NdArrayTensor::F64(values) => values.view().to_slice().map(bytemuck::cast_slice),
            _ => None,
        }
    }

    fn tensor(data: TensorData) -> NdArrayTensor {
        NdArrayTensor::from_data(data)
    }
}

pub(crate) type Backend = NdArray;
