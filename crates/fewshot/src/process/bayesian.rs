//! Bayesian aggregation (Volpp et al. 2021), in a basis that depends on the input.
//!
//! ```text
//! w ~ N(a(c), I)        y − m(x) + shift(x, y) ~ N(φ(x)·w, 1/λ(x, y))
//! ```
//!
//! Each row is evidence on the weights w, and a network says how to shift and how to trust it. c is
//! the rows' mean code, so it can carry what the choice of the inputs reveals. The process starts
//! near a Gaussian one and takes contexts of any size, which suits few and noisy training tasks.

use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use priorwise_core::{Key, settings::within};
use priorwise_models::Net;

use super::aggregate::{Parts, Reading};
use crate::{Error, Points, black_box::perceptron, ridge::Weights};

#[derive(Module, Debug)]
pub(super) struct Bayesian {
    /// To m and φ.
    basis: Net,
    /// From x and y − m to the shift, ln λ and the code.
    rows: Net,
    /// a.
    centre: Net,
    outputs: usize,
}

/// The posterior of w, and for each task `[tasks, 1, _]` of c, the mean of w and the context's size.
#[derive(Clone, Debug)]
pub(super) struct Evidence {
    weights: Weights,
    summary: Tensor<3>,
}

impl Bayesian {
    /// The path, and the widths of the two parts of its readings.
    pub(super) fn new(
        Parts { inputs, outputs, width, depth }: Parts,
        basis: usize,
        key: Key,
        device: &Device,
    ) -> Result<(Self, [usize; 2]), Error> {
        within("basis", basis, 1..=1024)?;
        let net = |name, inputs, hidden: &[usize], outputs, gain| {
            perceptron(inputs, hidden, outputs, gain, key.child(name), device)
        };
        let path = Self {
            basis: net("basis", inputs, &[], outputs + basis, 0.3)?,
            rows: net("rows", inputs + outputs, &vec![width; depth - 1], outputs + 1 + width, 0.1)?,
            centre: net("centre", width, &[], basis * outputs, 0.05)?,
            outputs,
        };
        Ok((path, [width + basis * outputs + 1, inputs + 2 * outputs + 1]))
    }

    /// m and φ.
    fn prior_at(&self, inputs: Tensor<3>) -> (Tensor<3>, Tensor<3>) {
        let both = self.basis.forward(inputs);
        (both.clone().slice_dim(2, ..self.outputs), both.slice_dim(2, self.outputs..))
    }

    pub(super) fn encode(&self, context: &Points) -> Evidence {
        let (expected, basis) = self.prior_at(context.inputs.clone());
        let ([tasks, _, size], outputs) = (basis.dims(), self.outputs);
        let surprise = context.labels.clone() - expected;
        let rows =
            self.rows.forward(Tensor::cat(vec![context.inputs.clone(), surprise.clone()], 2));
        let (code, fullness) = context.fading_mean(rows.clone());
        let code = code.slice_dim(2, outputs + 1..);
        let centre = self.centre.forward(code.clone()).reshape([tasks, size, outputs]);

        let values = surprise + rows.clone().narrow(2, 0, outputs);
        // Bounded, so that one wild row cannot ruin the factorisation.
        let precisions = rows.narrow(2, outputs, 1).clamp(-8.0, 8.0).exp() * context.mask();
        let weights = Weights::around(centre, basis, values, precisions);
        let mean = weights.mean.clone().reshape([tasks, 1, size * outputs]);
        Evidence { weights, summary: Tensor::cat(vec![code, mean, fullness], 2) }
    }

    /// Each query's inputs, its label's prior and posterior mean, and ln(1 + variance).
    pub(super) fn read(&self, evidence: &Evidence, queries: Tensor<3>) -> Reading {
        let (expected, basis) = self.prior_at(queries.clone());
        let (shift, variance) = evidence.weights.at(basis);
        let each = vec![queries, expected.clone(), expected + shift, variance.log1p()];
        Reading { shared: Some(evidence.summary.clone()), each: Tensor::cat(each, 2) }
    }
}
