//! Any burn module's weights by parameter path, which is stable where burn's ids are random.

use burn::{
    module::{Module, ModuleMapper, Param},
    tensor::{Device, Gradients, Tensor, TensorData},
};
use priorwise_core::{
    Array, Arrays,
    arrays::{MissingArray, find},
};
use priorwise_ops::read;

/// One parameter of a module.
pub struct Parameter<'a> {
    /// The field names that lead to it, such as `head.weights`.
    pub path: &'a str,
    /// Its shape.
    pub shape: &'a [usize],
    /// Its values, flattened.
    pub values: Tensor<1>,
    /// Its gradient, flattened, if gradients were given and it has one.
    gradient: Option<Tensor<1>>,
}

struct Walk<'a, F> {
    path: Vec<String>,
    gradients: Option<&'a Gradients>,
    visit: F,
}

impl<F: FnMut(Parameter<'_>) -> Option<Tensor<1>>> ModuleMapper for Walk<'_, F> {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.to_owned());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn map_float<const D: usize>(&mut self, parameter: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let shape = parameter.dims();
        let flat = |tensor: Tensor<D>| tensor.inner().reshape([shape.iter().product::<usize>()]);
        let gradient = self.gradients.and_then(|gradients| parameter.grad(gradients)).map(flat);
        match (self.visit)(Parameter {
            path: &self.path.join("."),
            shape: &shape,
            values: flat(parameter.val()),
            gradient,
        }) {
            Some(values) => parameter.map(|_| values.reshape(shape)),
            None => parameter,
        }
    }
}

/// Shows each parameter to `visit`, in a fixed order, and replaces it if `visit` returns values.
/// New values are outside any graph, as [`Module::valid`] leaves them.
pub fn map<M: Module>(module: &M, visit: impl FnMut(Parameter<'_>) -> Option<Tensor<1>>) -> M {
    module.valid().map(&mut Walk { path: Vec::new(), gradients: None, visit })
}

/// The gradient of `loss` for each parameter, flattened, in the order of [`map`].
///
/// Each call builds a graph of its own, so threads may share `module`.
pub fn gradient<M: Module>(module: &M, loss: impl FnOnce(&M) -> Tensor<1>) -> Vec<Tensor<1>> {
    let tracked = module.valid().train();
    let gradients = loss(&tracked).backward();
    let mut found = Vec::new();
    let visit = |parameter: Parameter<'_>| {
        found.push(parameter.gradient.unwrap_or_else(|| parameter.values.zeros_like()));
        None
    };
    tracked.map(&mut Walk { path: Vec::new(), gradients: Some(&gradients), visit });
    found
}

/// The module's weights on the host.
pub fn to_arrays<M: Module>(module: &M) -> Arrays {
    let mut arrays = Arrays::new();
    map(module, |Parameter { path, shape, values, .. }| {
        arrays.insert(path.to_owned(), Array { shape: shape.to_vec(), values: read(values) });
        None
    });
    arrays
}

/// The module with the weights in `arrays`, on the device where it is.
pub fn from_arrays<M: Module>(module: &M, arrays: &Arrays) -> Result<M, MissingArray> {
    let mut outcome = Ok(());
    let module = map(module, |Parameter { path, shape, values, .. }| {
        let found =
            find(arrays, path, shape).map(|array| tensor(array, values.dims(), &values.device()));
        found.map_err(|missing| outcome = Err(missing)).ok()
    });
    outcome.map(|()| module)
}

pub(crate) fn tensor<const D: usize>(
    array: &Array,
    shape: [usize; D],
    device: &Device,
) -> Tensor<D> {
    Tensor::from_data(TensorData::new(array.values.clone(), shape), device)
}
