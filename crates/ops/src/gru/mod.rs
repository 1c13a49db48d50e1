//! A gated recurrent unit over whole sequences (Cho et al. 2014), in PyTorch's form.

mod cell;
mod kernel;

use burn::tensor::{Tensor, activation::sigmoid};

use crate::{Activation, Dense, cpu};

/// The shape of a GRU.
///
/// ```text
/// [r, z, n]ₓ = x·Wₓ + bₓ        r = σ(rₓ + rₕ)    n  = tanh(nₓ + r·nₕ)
/// [r, z, n]ₕ = h·Wₕ + bₕ        z = σ(zₓ + zₕ)    h′ = n + z·(h − n)
/// ```
///
/// Its flat weights are those of its two [`Gru::projections`]: Wₓ, bₓ, Wₕ, bₕ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gru {
    /// The width of an input.
    pub inputs: usize,
    /// The width of the state.
    pub hidden: usize,
}

impl Gru {
    /// The maps from the input and from the state to the three gates.
    pub fn projections(&self) -> [Dense; 2] {
        let outputs = 3 * self.hidden;
        [self.inputs, self.hidden].map(|inputs| Dense {
            inputs,
            outputs,
            activation: Activation::Identity,
        })
    }

    /// The number of weights.
    pub fn parameters(&self) -> usize {
        self.projections().iter().map(Dense::parameters).sum()
    }

    /// The state after each step, `[batch, time, hidden]`.
    ///
    /// - `weights`: `[parameters]`.
    /// - `inputs`: `[batch, time, inputs]`, finite even where masked.
    /// - `start`: `[batch, hidden]`, or zeros.
    /// - `mask`: `[batch, time]`, or ones. A step with a zero keeps the state. It gets no gradient.
    ///
    /// # Panics
    /// If the shapes do not agree or one is empty.
    pub fn sequence(
        &self,
        weights: Tensor<1>,
        inputs: Tensor<3>,
        start: Option<Tensor<2>>,
        mask: Option<Tensor<2>>,
    ) -> Tensor<3> {
        if !cpu::serves(&weights) {
            return self.portable_sequence(weights, inputs, start, mask);
        }
        let (start, mask) = self.complete(&weights, &inputs, start, mask);
        let [batch, time] = mask.dims();
        let tensors = [
            weights.into_dispatch(),
            inputs.into_dispatch(),
            start.into_dispatch(),
            mask.into_dispatch(),
        ];
        cpu::run(kernel::Sequence { gru: *self, batch, time }, tensors, [batch, time, self.hidden])
    }

    /// [`Gru::sequence`] in plain tensor operations: its definition, and what a GPU runs.
    pub fn portable_sequence(
        &self,
        weights: Tensor<1>,
        inputs: Tensor<3>,
        start: Option<Tensor<2>>,
        mask: Option<Tensor<2>>,
    ) -> Tensor<3> {
        let (start, mask) = self.complete(&weights, &inputs, start, mask);
        let ([batch, time], hidden) = (mask.dims(), self.hidden);
        let [from_input, from_state] = self.projections();
        let weights = weights.unsqueeze::<2>();
        let input_weights = from_input.unpack(&weights, 0);
        let state_weights = from_state.unpack(&weights, from_input.parameters());
        let projected = input_weights.apply(inputs.swap_dims(0, 1));
        let mask = mask.transpose().unsqueeze_dim::<3>(2);
        let gates =
            |all: Tensor<3>| [0, 1, 2].map(|gate| all.clone().narrow(2, gate * hidden, hidden));

        let mut state = start.reshape([1, batch, hidden]);
        let mut states = Vec::with_capacity(time);
        for step in 0..time {
            let [reset_x, update_x, new_x] = gates(projected.clone().narrow(0, step, 1));
            let [reset_h, update_h, new_h] = gates(state_weights.apply(state.clone()));
            let new = (new_x + sigmoid(reset_x + reset_h) * new_h).tanh();
            let written = (1.0 - sigmoid(update_x + update_h)) * mask.clone().narrow(0, step, 1);
            state = state.clone() + written * (new - state);
            states.push(state.clone());
        }
        Tensor::cat(states, 0).swap_dims(0, 1)
    }

    /// Checks the shapes and fills in the default start and mask.
    fn complete(
        &self,
        weights: &Tensor<1>,
        inputs: &Tensor<3>,
        start: Option<Tensor<2>>,
        mask: Option<Tensor<2>>,
    ) -> (Tensor<2>, Tensor<2>) {
        let [batch, time, width] = inputs.dims();
        let like = (&inputs.device(), inputs.dtype());
        let start = start.unwrap_or_else(|| Tensor::zeros([batch, self.hidden], like));
        let mask = mask.map_or_else(
            || Tensor::ones([batch, time], like),
            |mask| mask.detach().set_require_grad(false),
        );
        assert!(batch * time * width * self.hidden > 0, "a GRU takes no empty axis");
        assert_eq!(
            (weights.dims(), width, start.dims(), mask.dims()),
            ([self.parameters()], self.inputs, [batch, self.hidden], [batch, time]),
            "the shapes of the weights, the input, the start and the mask"
        );
        (start, mask)
    }
}
