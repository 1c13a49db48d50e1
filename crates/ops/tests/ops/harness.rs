//! Checks on any function from flat tensors to a flat tensor.

use burn::tensor::{DType, Device, Tensor, TensorData};
use priorwise_ops::{DeviceName, is_host};

/// Whether to call the fused operation or its portable definition.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Fused,
    Portable,
}

pub trait Function: Fn(Form, &[Tensor<1>]) -> Tensor<1> + Sync {}
impl<F: Fn(Form, &[Tensor<1>]) -> Tensor<1> + Sync> Function for F {}

pub fn pattern(count: usize, salt: usize) -> Vec<f64> {
    (0..count)
        .map(|index| 0.5 * (0.7 * (index * (index % 11 + 1)) as f64 + salt as f64).sin())
        .collect()
}

pub fn patterns(sizes: &[usize]) -> Vec<Vec<f64>> {
    sizes.iter().enumerate().map(|(salt, &size)| pattern(size, salt + 1)).collect()
}

pub fn tensor(values: &[f64], device: &Device, dtype: DType) -> Tensor<1> {
    Tensor::from_data(TensorData::new(values.to_vec(), [values.len()]), (device, dtype))
}

/// A constant of the type and on the device of `like`.
pub fn constant(values: &[f64], like: &Tensor<1>) -> Tensor<1> {
    tensor(values, &like.device(), like.dtype())
}

pub fn host(tensor: Tensor<1>) -> Vec<f64> {
    tensor.try_into_vec_as().unwrap()
}

/// Every device of this build in `f32`, and those on the host in `f64` too, with their tolerances.
pub fn targets() -> Vec<(Device, DType, f64)> {
    let both = |name: DeviceName| {
        let device = name.open().unwrap();
        let precise = is_host(&device).then(|| (device.clone(), DType::F64, 1e-11));
        [(device, DType::F32, 2e-4)].into_iter().chain(precise)
    };
    DeviceName::built().into_iter().flat_map(both).collect()
}

/// The output, then each input's gradient of the output's product with a fixed pattern.
pub fn record(
    function: &impl Function,
    form: Form,
    inputs: &[Vec<f64>],
    device: &Device,
    dtype: DType,
) -> Vec<Vec<f64>> {
    let device = device.clone().autodiff();
    let inputs: Vec<_> =
        inputs.iter().map(|values| tensor(values, &device, dtype).require_grad()).collect();
    let output = function(form, &inputs);
    let gradients =
        (output.clone() * constant(&pattern(output.dims()[0], 99), &output)).sum().backward();
    [output]
        .into_iter()
        .chain(
            inputs.iter().map(|input| input.grad(&gradients).unwrap_or_else(|| input.zeros_like())),
        )
        .map(host)
        .collect()
}

#[track_caller]
pub fn assert_close(found: &[Vec<f64>], expected: &[Vec<f64>], tolerance: f64, device: &Device) {
    assert_eq!(found.len(), expected.len());
    for (part, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert_eq!(found.len(), expected.len());
        let scale = expected.iter().fold(1e-3, |most: f64, value| most.max(value.abs()));
        for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
            assert!(
                (found - expected).abs() <= tolerance * scale,
                "{device:?}, array {part}, entry {at}: {found} for {expected}"
            );
        }
    }
}

/// The fused form agrees with the portable one on every device, tracked or not, and its gradients
/// agree with central differences.
pub fn check(function: impl Function, inputs: &[Vec<f64>]) {
    let cpu = DeviceName::Cpu.open().unwrap();
    let untracked = |inputs: &[Vec<f64>], device: &Device, dtype| {
        host(function(
            Form::Fused,
            &inputs.iter().map(|values| tensor(values, device, dtype)).collect::<Vec<_>>(),
        ))
    };
    let expected = record(&function, Form::Portable, inputs, &cpu, DType::F64);
    for (device, dtype, tolerance) in targets() {
        assert_close(
            &record(&function, Form::Fused, inputs, &device, dtype),
            &expected,
            tolerance,
            &device,
        );
        assert_close(&[untracked(inputs, &device, dtype)], &expected[..1], tolerance, &device);
    }

    const STEP: f64 = 1e-7;
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let gradients = record(&function, Form::Fused, inputs, &cpu, DType::F64);
    for (input, salt) in (0..inputs.len()).flat_map(|input| [(input, 50), (input, 51)]) {
        let direction = pattern(inputs[input].len(), salt);
        let [ahead, behind] = [STEP, -STEP].map(|step| {
            let mut moved = inputs.to_vec();
            moved[input]
                .iter_mut()
                .zip(&direction)
                .for_each(|(value, change)| *value += step * change);
            let output = untracked(&moved, &cpu, DType::F64);
            dot(&output, &pattern(output.len(), 99))
        });
        let (difference, slope) =
            ((ahead - behind) / (2.0 * STEP), dot(&gradients[1 + input], &direction));
        assert!(
            (difference - slope).abs() < 1e-5 * (0.1 + slope.abs()),
            "input {input}: {slope} for {difference}"
        );
    }
}

/// Values and gradients have the same bits on 1, 2 and 5 threads.
pub fn check_threads(function: impl Function, inputs: &[Vec<f64>]) {
    for device in DeviceName::built().into_iter().map(|name| name.open().unwrap()).filter(is_host) {
        let [one, two, five] = [1, 2, 5].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| record(&function, Form::Fused, inputs, &device, DType::F32))
        });
        assert!(one == two && one == five, "{device:?}");
    }
}
