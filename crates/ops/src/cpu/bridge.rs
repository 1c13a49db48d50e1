//! Turns a kernel over slices into a differentiable burn operation on both CPU backends.

use std::{array, fmt::Debug, sync::Arc};

use burn::{
    backend::{
        Autodiff, Backend, BackendTensor, DispatchAutodiffContext, DispatchDevice, DispatchTensor,
        DispatchTensorKind, Flex, TensorMetadata,
        autodiff::{
            checkpoint::{base::Checkpointer, strategy::NoCheckpointing},
            grads::Gradients,
            ops::{Backward, Ops, OpsKind},
        },
        flex::FlexTensor,
        tensor::FloatTensor,
    },
    tensor::{DType, Device, Shape, Tensor, TensorData},
};

use super::{Buffer, Real};

/// An operation on `N` row-major arrays. It knows their shapes itself.
pub(crate) trait Kernel<const N: usize>: Clone + Debug + Send + Sync + 'static {
    /// The output and, if the operation is `tracked`, whatever the backward pass needs.
    fn forward<T: Real>(&self, inputs: [&[T]; N], tracked: bool) -> (Vec<T>, Vec<Buffer>);

    /// The gradient of each input. One that is not wanted may be left empty.
    fn backward<T: Real>(&self, pass: Pass<'_, T, N>) -> [Vec<T>; N];
}

/// A finished forward pass, and the gradient that has come back to its output.
pub(crate) struct Pass<'a, T, const N: usize> {
    pub(crate) inputs: [&'a [T]; N],
    pub(crate) saved: &'a [Buffer],
    pub(crate) slope: &'a [T],
    pub(crate) wanted: [bool; N],
}

impl<T: Real, const N: usize> Pass<'_, T, N> {
    /// Zeros for the gradient of an input, or nothing if it is not wanted.
    pub(crate) fn zeros_for(&self, input: usize) -> Vec<T> {
        vec![T::zero(); if self.wanted[input] { self.inputs[input].len() } else { 0 }]
    }
}

/// A backend whose tensors lie in host memory.
pub(crate) trait Host: Backend {
    const WRAP: fn(BackendTensor<Self>) -> DispatchTensorKind;
    fn unwrap(kind: DispatchTensorKind) -> Option<BackendTensor<Self>>;
    fn contiguous(tensor: FloatTensor<Self>) -> FloatTensor<Self>;
    fn values<T: Real>(tensor: &FloatTensor<Self>) -> Option<&[T]>;
    fn tensor(data: TensorData) -> FloatTensor<Self>;
}

impl Host for Flex {
    const WRAP: fn(BackendTensor<Self>) -> DispatchTensorKind = DispatchTensorKind::Flex;

    fn unwrap(kind: DispatchTensorKind) -> Option<BackendTensor<Self>> {
        match kind {
            DispatchTensorKind::Flex(tensor) => Some(tensor),
            _ => None,
        }
    }

    fn contiguous(tensor: FlexTensor) -> FlexTensor {
        if tensor.layout().contiguous_offsets().is_some() { tensor } else { tensor.to_contiguous() }
    }

    fn values<T: Real>(tensor: &FlexTensor) -> Option<&[T]> {
        tensor.as_slice()
    }

    fn tensor(data: TensorData) -> FlexTensor {
        FlexTensor::from_data(data)
    }
}

/// Whether `device` is one of the CPU backends, which the kernels serve.
pub fn is_host(device: &Device) -> bool {
    match device.clone().without_autodiff().as_dispatch() {
        DispatchDevice::Flex(_) => true,
        #[cfg(feature = "ndarray")]
        DispatchDevice::NdArray(_) => true,
        _ => false,
    }
}

/// Whether the kernels can run on `tensor`. Otherwise the portable definitions serve.
pub(crate) fn serves<const D: usize>(tensor: &Tensor<D>) -> bool {
    is_host(&tensor.device()) && matches!(tensor.dtype(), DType::F32 | DType::F64)
}

/// Applies `kernel` to tensors of one type on one host device, and tracks it if any of them is.
pub(crate) fn run<K: Kernel<N>, const N: usize, const D: usize>(
    kernel: K,
    inputs: [DispatchTensor; N],
    shape: [usize; D],
) -> Tensor<D> {
    let run_on = match without_autodiff(inputs[0].kind.clone()) {
        #[cfg(feature = "ndarray")]
        DispatchTensorKind::NdArray(_) => run_on::<super::ndarray::Backend, K, N>,
        _ => run_on::<Flex, K, N>,
    };
    Tensor::from_dispatch(run_on(kernel, inputs, shape.into()))
}

fn without_autodiff(kind: DispatchTensorKind) -> DispatchTensorKind {
    match kind {
        DispatchTensorKind::Autodiff(inner) => *inner,
        kind => kind,
    }
}

fn run_on<B: Host, K: Kernel<N>, const N: usize>(
    kernel: K,
    inputs: [DispatchTensor; N],
    shape: Shape,
) -> DispatchTensor {
    let autodiff = inputs
        .iter()
        .fold(DispatchAutodiffContext::Disabled, |all, input| all.merge(input.autodiff));
    let inputs =
        inputs.map(|input| B::unwrap(without_autodiff(input.kind)).expect("inputs share a device"));
    if autodiff == DispatchAutodiffContext::Disabled {
        let inputs = inputs.map(|input| B::contiguous(input.float()));
        let (output, _) = forward::<B, K, N>(&kernel, &inputs, shape, false);
        return DispatchTensor { kind: B::WRAP(BackendTensor::Float(output)), autodiff };
    }
    let inputs = inputs.map(|input| match input {
        BackendTensor::Autodiff(tracked) => tracked,
        constant => FloatTensor::<Autodiff<B>>::new(constant.float()),
    });
    let nodes = inputs.each_ref().map(|input| input.node());
    let inputs = inputs.map(|input| B::contiguous(input.into_primitive()));
    // The step holds its own inputs, so burn's checkpointing strategy makes no difference.
    let step = Backward::<B, N>::prepare::<NoCheckpointing>(Step(kernel.clone()), nodes);
    let output = match step.compute_bound().stateful() {
        OpsKind::Tracked(step) => {
            let (output, saved) = forward::<B, K, N>(&kernel, &inputs, shape, true);
            step.finish((inputs, Arc::new(saved)), output)
        }
        OpsKind::UnTracked(step) => {
            step.finish(forward::<B, K, N>(&kernel, &inputs, shape, false).0)
        }
    };
    let kind = DispatchTensorKind::Autodiff(Box::new(B::WRAP(BackendTensor::Autodiff(output))));
    DispatchTensor { kind, autodiff }
}

fn values<B: Host, T: Real>(tensor: &FloatTensor<B>) -> &[T] {
    assert_eq!(tensor.dtype(), T::dtype(), "inputs share a type");
    B::values(tensor).expect("the tensor was made contiguous")
}

fn forward<B: Host, K: Kernel<N>, const N: usize>(
    kernel: &K,
    inputs: &[FloatTensor<B>; N],
    shape: Shape,
    tracked: bool,
) -> (FloatTensor<B>, Vec<Buffer>) {
    fn finish<B: Host, T: Real>(
        (output, saved): (Vec<T>, Vec<Buffer>),
        shape: Shape,
    ) -> (FloatTensor<B>, Vec<Buffer>) {
        (B::tensor(TensorData::new(output, shape)), saved)
    }
    match inputs[0].dtype() {
        DType::F64 => {
            finish::<B, f64>(kernel.forward(inputs.each_ref().map(values::<B, _>), tracked), shape)
        }
        _ => {
            finish::<B, f32>(kernel.forward(inputs.each_ref().map(values::<B, _>), tracked), shape)
        }
    }
}

/// A kernel as a step of burn's backward pass.
#[derive(Debug)]
struct Step<K>(K);

type State<B, const N: usize> = ([FloatTensor<B>; N], Arc<Vec<Buffer>>);

impl<B: Host, K: Kernel<N>, const N: usize> Backward<B, N> for Step<K> {
    type State = State<B, N>;

    fn backward(self, ops: Ops<Self::State, N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let slope = B::contiguous(gradients.consume::<B>(&ops.node));
        match slope.dtype() {
            DType::F64 => backward::<B, K, f64, N>(&self.0, &ops, &slope, gradients),
            _ => backward::<B, K, f32, N>(&self.0, &ops, &slope, gradients),
        }
    }
}

fn backward<B: Host, K: Kernel<N>, T: Real, const N: usize>(
    kernel: &K,
    ops: &Ops<State<B, N>, N>,
    slope: &FloatTensor<B>,
    gradients: &mut Gradients,
) {
    let (inputs, saved) = &ops.state;
    let results = kernel.backward(Pass {
        inputs: inputs.each_ref().map(values::<B, T>),
        saved,
        slope: values::<B, T>(slope),
        wanted: array::from_fn(|input| ops.parents[input].is_some()),
    });
    for ((parent, input), gradient) in ops.parents.iter().zip(inputs).zip(results) {
        if let Some(parent) = parent {
            gradients.register::<B>(parent.id, B::tensor(TensorData::new(gradient, input.shape())));
        }
    }
}
