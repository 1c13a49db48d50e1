//! The checks on tensors that all methods share.

use burn::tensor::Tensor;
use priorwise_core::{SettingError, settings::within};
use priorwise_models::host;
use priorwise_ops::{Examples, Network};

use crate::InferError;

/// The most values in one set of points: 1 GiB in `f32`.
pub(crate) const MAX_VALUES: usize = 1 << 28;

/// Refuses a tensor whose shape is not `expected`.
pub(crate) fn shape<const D: usize>(
    what: &'static str,
    tensor: &Tensor<D>,
    expected: [usize; D],
) -> Result<(), InferError> {
    let found = tensor.dims();
    if found == expected {
        return Ok(());
    }
    Err(InferError::Shape { what, expected: expected.into(), found: found.into() })
}

/// Refuses a named tensor that cannot meet another.
pub(crate) fn alike<const D: usize, const L: usize>(
    (what, tensor): (&'static str, &Tensor<D>),
    (like, other): (&'static str, &Tensor<L>),
) -> Result<(), InferError> {
    let same_device = tensor.device().without_autodiff() == other.device().without_autodiff();
    (same_device && tensor.dtype() == other.dtype())
        .then_some(())
        .ok_or(InferError::Mixed { what, like })
}

/// Refuses `[tasks, particles, dimensions]` with an empty axis, or with too many values.
pub(crate) fn points([tasks, particles, dimensions]: [usize; 3]) -> Result<(), SettingError> {
    within("tasks", tasks, 1..=MAX_VALUES)?;
    within("dimensions", dimensions, 1..=MAX_VALUES / tasks)?;
    within("particles", particles, 1..=MAX_VALUES / tasks / dimensions)
}

/// The values of `[tasks, …]` on the host, if all are finite.
pub(crate) fn finite<const D: usize>(
    what: &'static str,
    tensor: &Tensor<D>,
) -> Result<Vec<f64>, InferError> {
    let values = host::values(tensor.clone().inner());
    match values.iter().position(|value| !value.is_finite()) {
        Some(at) => {
            Err(InferError::NonFinite { what, task: at / (values.len() / tensor.dims()[0]) })
        }
        None => Ok(values),
    }
}

/// Examples that suit `network`. No rows become one row of padding, which networks accept.
pub(crate) fn examples(network: &Network, examples: &Examples) -> Result<Examples, InferError> {
    let Examples { inputs, labels, shares } = examples;
    let [tasks, rows, _] = inputs.dims();
    within("tasks", tasks, 1..=MAX_VALUES)?;
    shape("the inputs", inputs, [tasks, rows, network.inputs()])?;
    shape("the labels", labels, [tasks, rows, network.outputs()])?;
    shape("the shares", shares, [tasks, rows, 1])?;
    alike(("the labels", labels), ("the inputs", inputs))?;
    alike(("the shares", shares), ("the inputs", inputs))?;
    if rows == 0 {
        let zeros = |width| host::tensor(vec![0.0; tasks * width], [tasks, 1, width], inputs);
        let (inputs, labels) = (zeros(network.inputs()), zeros(network.outputs()));
        return Ok(Examples { inputs, labels, shares: zeros(1) });
    }
    if let Some(share) = finite("a share", shares)?.into_iter().find(|&share| share < 0.0) {
        return Err(SettingError::new("share", share, "at least 0").into());
    }
    Ok(examples.clone())
}

/// Refuses weights `[sets, parameters]` that `network` cannot use on `inputs`.
pub(crate) fn weights(
    network: &Network,
    weights: &Tensor<2>,
    inputs: &Tensor<3>,
) -> Result<(), InferError> {
    alike(("the weights", weights), ("the inputs", inputs))?;
    let (sets, tasks) = (weights.dims()[0], inputs.dims()[0]);
    let sets = if tasks.is_multiple_of(sets) { sets } else { tasks };
    shape("the weights", weights, [sets, network.parameters()])
}
