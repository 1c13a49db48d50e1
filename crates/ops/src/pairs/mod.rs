//! A decoder's loss on every pair of a code and a query, in memory that is linear in both.

mod kernel;
mod products;
mod tables;
mod tile;

use std::{ops::Range, sync::Arc};

use burn::tensor::{
    Tensor,
    activation::{log_sigmoid, log_softmax, relu},
};

use crate::{Activation, Network, cpu};

/// The most numbers in one layer of a block of the portable definition.
const BLOCK_VALUES: usize = 1 << 21;

/// How outputs y are scored against targets t.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likelihood {
    /// Σ (y − t)².
    Gaussian,
    /// −Σ (t·ln σ(y) + (1 − t)·ln σ(−y)).
    Bernoulli,
    /// −Σ t·ln softmax(y), for targets that sum to one.
    Categorical,
}

impl Likelihood {
    /// The terms of the sum, from `outputs` and `targets` whose last axes agree.
    fn terms(self, outputs: Tensor<3>, targets: Tensor<3>) -> Tensor<3> {
        match self {
            Self::Gaussian => (outputs - targets).square(),
            Self::Bernoulli => -log_sigmoid(-outputs.clone()) - outputs * targets,
            Self::Categorical => log_softmax(outputs, 2) * targets.neg(),
        }
    }
}

/// Σᵢ Σⱼ shareⱼ·loss(f(relu(aᵢ + bⱼ)), targetⱼ) over the codes i and the queries j of each group.
///
/// aᵢ and bⱼ are the two parts of a network's first layer, and f is the rest of it:
/// [`PairLoss::network`]. For VariBAD a group is a trial, a code is drawn from the belief after one
/// prefix of it, and a query is one of its steps.
#[derive(Clone, Debug)]
pub struct PairLoss {
    /// The width of the two hidden layers.
    pub width: usize,
    /// The width of a target.
    pub outputs: usize,
    /// The loss of one pair.
    pub likelihood: Likelihood,
    /// How many codes and how many queries each group has, in the order of their rows.
    pub groups: Arc<[[usize; 2]]>,
    /// `[queries, outputs]`.
    pub targets: Arc<[f32]>,
    /// Each query's weight in the sum.
    pub shares: Arc<[f32]>,
}

impl PairLoss {
    /// f: a ReLU layer and a linear one.
    pub fn network(width: usize, outputs: usize) -> Network {
        Network::dense(&[width, width, outputs], Activation::Relu)
    }

    /// The sum, `[1]`, from f's `weights`, `[1, parameters]`, the `codes` a and the `queries` b,
    /// each `[rows, width]`.
    ///
    /// # Panics
    /// If the shapes do not agree, or there is no group, or a group has no pair.
    pub fn apply(&self, weights: Tensor<2>, codes: Tensor<2>, queries: Tensor<2>) -> Tensor<1> {
        if !cpu::serves(&weights) {
            return self.portable_apply(weights, codes, queries);
        }
        self.check(&weights, &codes, &queries);
        let width = tables::table_width(self.width, self.outputs).unwrap_or(self.width);
        let inputs = self.widen([weights, codes, queries], width);
        cpu::run(Self { width, ..self.clone() }, inputs.map(Tensor::into_dispatch), [1])
    }

    /// The same network with hidden layers of `width`, whose added units are all zero.
    fn widen(&self, inputs: [Tensor<2>; 3], width: usize) -> [Tensor<2>; 3] {
        let (own, added) = (self.width, width - self.width);
        if added == 0 {
            return inputs;
        }
        let [weights, codes, queries] = inputs;
        let like = (&weights.device().without_autodiff(), weights.dtype());
        let columns = |rows: Tensor<2>| {
            let zeros = Tensor::zeros([rows.dims()[0], added], like);
            Tensor::cat(vec![rows, zeros], 1)
        };
        let layer = |first: usize, outputs: usize| {
            weights.clone().narrow(1, first, (own + 1) * outputs).reshape([own + 1, outputs])
        };
        let layers = [columns(layer(0, own)), layer((own + 1) * own, self.outputs)].map(|layer| {
            let zeros = Tensor::zeros([added, layer.dims()[1]], like);
            let (matrix, bias) = (layer.clone().narrow(0, 0, own), layer.narrow(0, own, 1));
            Tensor::cat(vec![matrix, zeros, bias], 0).reshape([1, -1])
        });
        [Tensor::cat(layers.into(), 1), columns(codes), columns(queries)]
    }

    /// [`PairLoss::apply`] in plain tensor operations: its definition, and what a GPU runs.
    ///
    /// Each block of pairs is differentiated at once and then forgotten. The result is the sum's
    /// tangent plane at the inputs, which has the same value and the same gradient.
    pub fn portable_apply(
        &self,
        weights: Tensor<2>,
        codes: Tensor<2>,
        queries: Tensor<2>,
    ) -> Tensor<1> {
        self.check(&weights, &codes, &queries);
        let inputs = [weights, codes, queries];
        let constants = inputs.clone().map(Tensor::inner);
        let mut slopes = constants.each_ref().map(Tensor::zeros_like);
        let mut sum = Tensor::zeros([1], (&constants[0].device(), constants[0].dtype()));
        for [codes, queries] in self.spans() {
            let size = (BLOCK_VALUES / (queries.len() * self.width.max(self.outputs))).max(1);
            for first in codes.clone().step_by(size) {
                let rows = [0..1, first..codes.end.min(first + size), queries.clone()];
                let leaves = [0, 1, 2].map(|at| {
                    constants[at].clone().slice([rows[at].clone()]).autodiff().require_grad()
                });
                let loss = self.block_loss(leaves.clone(), queries.clone());
                let gradients = loss.backward();
                for ((all, leaf), rows) in slopes.iter_mut().zip(leaves).zip(rows) {
                    let slope = leaf.grad(&gradients).expect("every input reaches the loss");
                    let slope = slope + all.clone().slice([rows.clone()]);
                    all.inplace(|all| all.slice_assign([rows], slope));
                }
                sum = sum + loss.inner();
            }
        }
        let moves = inputs.into_iter().zip(constants).map(|(input, constant)| input - constant);
        moves.zip(slopes).fold(sum, |sum, (moved, slope)| sum + (moved * slope).sum())
    }

    /// The loss on all pairs of some `codes` and of the `queries` that lie at `rows`.
    fn block_loss(
        &self,
        [weights, codes, queries]: [Tensor<2>; 3],
        rows: Range<usize>,
    ) -> Tensor<1> {
        let like = (&weights.device().without_autodiff(), weights.dtype());
        let own = |all: &[f32], width: usize| {
            let values = &all[rows.start * width..rows.end * width];
            Tensor::<1>::from_data(values, like).reshape([1, rows.len(), width])
        };
        let (targets, shares) = (own(&self.targets, self.outputs), own(&self.shares, 1));
        let [count, width] = codes.dims();
        let first = relu(codes.unsqueeze_dim::<3>(1) + queries.unsqueeze::<3>());
        let outputs = Self::network(width, self.outputs)
            .portable_forward(weights, first.reshape([1, count * rows.len(), width]))
            .reshape([count, rows.len(), self.outputs]);
        (self.likelihood.terms(outputs, targets) * shares).sum()
    }

    /// The rows of each group's codes and of its queries.
    fn spans(&self) -> impl Iterator<Item = [Range<usize>; 2]> {
        self.groups.iter().scan([0, 0], |next, counts| {
            Some([0, 1].map(|side| {
                next[side] += counts[side];
                next[side] - counts[side]..next[side]
            }))
        })
    }

    fn check(&self, weights: &Tensor<2>, codes: &Tensor<2>, queries: &Tensor<2>) {
        let rows = self.spans().last().expect("there is a group").map(|rows| rows.end);
        assert!(!self.groups.as_flattened().contains(&0), "every group has a pair");
        assert_eq!(
            [weights.dims(), codes.dims(), queries.dims(), [self.targets.len(), self.shares.len()]],
            [
                [1, (self.width + 1) * (self.width + self.outputs)],
                [rows[0], self.width],
                [rows[1], self.width],
                [rows[1] * self.outputs, rows[1]]
            ],
            "the shapes of the weights, the codes, the queries, and the targets and shares"
        );
    }
}
