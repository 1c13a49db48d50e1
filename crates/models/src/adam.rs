//! Adam for any burn module, with state that can be stored.

use burn::{module::Module, tensor::Tensor};
use priorwise_core::{
    Array, Arrays,
    arrays::{MissingArray, find},
};
use priorwise_ops::{AdamStep, read, squared_norm};

use crate::parameters;

/// The share of a learning rate that is left after the share `done` of a run: from 1 to 0 on a cosine.
pub fn cosine_decay(done: f64) -> f64 {
    (1.0 + (std::f64::consts::PI * done).cos()) / 2.0
}

/// The moments of each parameter, `[2, size]`, by the path under which they are stored.
#[derive(Clone, Debug)]
pub struct Adam {
    moments: Vec<(String, Tensor<2>)>,
}

impl Adam {
    /// Zero moments for `module`.
    pub fn new<M: Module>(module: &M) -> Self {
        let mut moments = Vec::new();
        parameters::map(module, |parameter| {
            let zeros = parameter.values.zeros_like();
            moments.push((
                format!("adam.{}", parameter.path),
                Tensor::stack(vec![zeros.clone(), zeros], 0),
            ));
            None
        });
        Self { moments }
    }

    /// Moves `module` against a gradient from [`parameters::gradient`], clipped as a whole.
    /// Returns the gradient's norm before clipping, `[1]`.
    pub fn step<M: Module>(
        &mut self,
        module: &mut M,
        gradient: Vec<Tensor<1>>,
        step: AdamStep,
    ) -> Tensor<1> {
        let squares = gradient.iter().cloned().map(squared_norm).reduce(Tensor::add);
        let squares = squares.expect("the module has parameters");
        let mut parts = self.moments.iter_mut().zip(gradient);
        *module = parameters::map(module, |parameter| {
            let ((_, moments), gradient) = parts.next().expect("a gradient for each parameter");
            let values;
            (values, *moments) =
                step.apply(parameter.values, moments.clone(), gradient, squares.clone());
            Some(values)
        });
        squares.sqrt()
    }

    /// The moments on the host.
    pub fn to_arrays(&self) -> Arrays {
        let array = |moments: &Tensor<2>| Array {
            shape: moments.dims().into(),
            values: read(moments.clone()),
        };
        self.moments.iter().map(|(path, moments)| (path.clone(), array(moments))).collect()
    }

    /// Takes up the moments that [`Adam::to_arrays`] gave.
    pub fn restore(&mut self, arrays: &Arrays) -> Result<(), MissingArray> {
        for (path, moments) in &mut self.moments {
            *moments = parameters::tensor(
                find(arrays, path, &moments.dims())?,
                moments.dims(),
                &moments.device(),
            );
        }
        Ok(())
    }
}
