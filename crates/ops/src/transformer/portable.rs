//! A transformer in plain tensor operations: the definition of its kernels, and what a GPU runs.

use burn::tensor::{Tensor, activation::relu};

use super::{EPSILON, KeysAndValues, Tokens, Transformer};
use crate::{network::Unpacked, portable_attention};

/// The cosines and the sines of the rows' angles, `[tasks, rows, width / 2, 1]`, if they have any.
struct Turns(Option<[Tensor<4>; 2]>);

impl Turns {
    fn of(tokens: &Tokens) -> Self {
        let angles = tokens.angles.clone().map(|angles| angles.unsqueeze_dim::<4>(3));
        Self(angles.map(|angles| [angles.clone().cos(), angles.sin()]))
    }

    /// Rotates each pair of neighbouring columns by `sign` times its angle.
    fn apply(&self, values: Tensor<3>, sign: f64) -> Tensor<3> {
        let Some([cosine, sine]) = self.0.clone() else { return values };
        let [tasks, rows, width] = values.dims();
        let pairs = values.reshape([tasks, rows, width / 2, 2]);
        let [x, y] = [0, 1].map(|column| pairs.clone().narrow(3, column, 1));
        let across = Tensor::cat(vec![-y, x], 3);
        (pairs * cosine + across * (sine * sign)).reshape([tasks, rows, width])
    }
}

/// γ·(x − mean)/√(variance + ε) + β over each row, for `weights` γ and then β.
fn normalise(weights: Tensor<2>, rows: Tensor<3>) -> Tensor<3> {
    let (width, centred) = (rows.dims()[2], rows.clone() - rows.mean_dim(2));
    let [scale, shift] = [0, width].map(|at| weights.clone().narrow(1, at, width).unsqueeze());
    let variance = centred.clone().square().sum_dim(2) * (width as f64).recip();
    centred / (variance + EPSILON).sqrt() * scale + shift
}

impl Transformer {
    /// The definition of [`Transformer::forward`].
    pub fn portable_forward(
        &self,
        weights: Tensor<1>,
        tokens: Tokens,
        context: usize,
        counts: &[usize],
    ) -> Tensor<3> {
        let rows = tokens.values.dims()[1];
        let [context, queries] = [0..context, context..rows]
            .map(|part| tokens.map(|all| all.slice_dim(1, part.clone())));
        let memory = self.portable_remember(weights.clone(), context, counts);
        self.portable_read(weights, &memory, queries)
    }

    pub(super) fn portable_remember(
        &self,
        weights: Tensor<1>,
        context: Tokens,
        counts: &[usize],
    ) -> KeysAndValues {
        let (turns, mut rows, mut all) = (Turns::of(&context), context.values, Vec::new());
        for layer in 0..self.layers {
            let weights = self.weights_of(&weights, layer);
            let memory = [1, 2].map(|part| {
                turns.apply(
                    Unpacked::new(weights[part].clone(), self.width).apply(rows.clone()),
                    1.0,
                )
            });
            all.extend(memory.clone());
            if layer + 1 < self.layers {
                rows = self.layer(weights, (rows, &turns), memory, counts);
            }
        }
        KeysAndValues { all: Tensor::stack(all, 1), counts: counts.into() }
    }

    pub(super) fn portable_read(
        &self,
        weights: Tensor<1>,
        KeysAndValues { all, counts }: &KeysAndValues,
        queries: Tokens,
    ) -> Tensor<3> {
        let turns = Turns::of(&queries);
        (0..self.layers).fold(queries.values, |rows, layer| {
            let memory =
                [0, 1].map(|part| all.clone().narrow(1, 2 * layer + part, 1).squeeze_dim(1));
            self.layer(self.weights_of(&weights, layer), (rows, &turns), memory, counts)
        })
    }

    /// The parts of a layer's weights, each `[1, size]`.
    fn weights_of(&self, weights: &Tensor<1>, layer: usize) -> [Tensor<2>; 8] {
        let mut end = self.span(layer).start;
        self.weight_sizes().map(|size| {
            end += size;
            weights.clone().narrow(0, end - size, size).unsqueeze()
        })
    }

    fn layer(
        &self,
        [query, _, _, join, first_norm, widen, narrow, second_norm]: [Tensor<2>; 8],
        (rows, turns): (Tensor<3>, &Turns),
        memory: [Tensor<3>; 2],
        counts: &[usize],
    ) -> Tensor<3> {
        let [query, join, narrow] = [query, join, narrow].map(|map| Unpacked::new(map, self.width));
        let queries = turns.apply(query.apply(rows.clone()), 1.0);
        let mixed = turns.apply(portable_attention(queries, memory, self.heads, counts), -1.0);
        let middle = normalise(first_norm, rows + join.apply(mixed));
        let units = relu(Unpacked::new(widen, self.hidden).apply(middle.clone()));
        normalise(second_norm, middle + narrow.apply(units))
    }
}
