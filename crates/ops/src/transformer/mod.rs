//! A post-norm transformer in which every row attends to its task's context, and to nothing else.

mod kernel;
mod layer;
mod portable;
mod rowwise;
mod stack;

use std::{ops::Range, sync::Arc};

use burn::{backend::DispatchTensor, tensor::Tensor};

use crate::{attention::Heads, cpu, network::EPSILON};

/// The shape of a transformer. A layer maps each row x to y:
///
/// ```text
/// u = norm(x + attention(x·Q, c·K, c·V)·J)      c: the context's rows as they enter the layer
/// y = norm(u + relu(u·W)·N)
/// ```
///
/// Its flat weights are Q, K, V, J, the first norm's scales and shifts, W, N and the second norm's,
/// each matrix row-major and followed by a bias.
///
/// With angles, queries, keys and values are rotated by those of their rows, and each mix is
/// rotated back (Su et al. 2021; Miyato et al. 2024). Then only differences of angles matter.
///
/// Every operation panics on tensors of other shapes, and unless `heads` divides `width` (into
/// even sizes, with angles).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transformer {
    /// The width of a row.
    pub width: usize,
    /// The heads of attention.
    pub heads: usize,
    /// The columns of W.
    pub hidden: usize,
    /// The number of layers.
    pub layers: usize,
}

/// The rows that enter a [`Transformer`].
#[derive(Clone, Debug)]
pub struct Tokens {
    /// `[tasks, rows, width]`.
    pub values: Tensor<3>,
    /// One for each pair of neighbouring columns, `[tasks, rows, width / 2]`.
    pub angles: Option<Tensor<3>>,
}

/// The keys and the values of a batch of contexts in every layer.
#[derive(Clone, Debug)]
pub struct KeysAndValues {
    /// `[tasks, 2·layers, context, width]`.
    all: Tensor<4>,
    counts: Arc<[usize]>,
}

impl Transformer {
    /// `[fan_in, fan_out]` of each part of a layer's weights, or nothing for a norm.
    pub fn fans(&self) -> [Option<[usize; 2]>; 8] {
        let (Self { width, hidden, .. }, square) = (*self, Some([self.width; 2]));
        [square, square, square, square, None, Some([width, hidden]), Some([hidden, width]), None]
    }

    fn weight_sizes(&self) -> [usize; 8] {
        self.fans().map(|fans| fans.map_or(2 * self.width, |[from, to]| (from + 1) * to))
    }

    /// Where a layer's weights lie.
    fn span(&self, layer: usize) -> Range<usize> {
        let each: usize = self.weight_sizes().iter().sum();
        layer * each..(layer + 1) * each
    }

    /// The number of weights.
    pub fn parameters(&self) -> usize {
        self.span(self.layers).start
    }

    fn split(&self) -> Heads {
        Heads { count: self.heads, width: self.width }
    }

    /// The outputs of the queries, `[tasks, queries, width]`. A task's `tokens` are `context` rows,
    /// of which only the first `counts[task]` are no padding, and then at least one query.
    pub fn forward(
        &self,
        weights: Tensor<1>,
        tokens: Tokens,
        context: usize,
        counts: &[usize],
    ) -> Tensor<3> {
        if !cpu::serves(&weights) {
            return self.portable_forward(weights, tokens, context, counts);
        }
        let queries = tokens.values.dims()[1].saturating_sub(context);
        assert!(queries > 0, "no row follows the context");
        let (batch, inputs) = self.batch(weights, tokens, [context, queries], counts.into());
        cpu::run(kernel::Forward(batch), inputs, [counts.len(), queries, self.width])
    }

    /// All that queries need of the contexts `tokens`, outside any graph.
    pub fn remember(&self, weights: Tensor<1>, tokens: Tokens, counts: &[usize]) -> KeysAndValues {
        let (weights, tokens) = (weights.without_autodiff(), tokens.without_autodiff());
        if !cpu::serves(&weights) {
            return self.portable_remember(weights, tokens, counts);
        }
        let context = tokens.values.dims()[1];
        let (batch, inputs) = self.batch(weights, tokens, [context, 0], counts.into());
        let shape = [counts.len(), 2 * self.layers, context, self.width];
        KeysAndValues {
            all: cpu::run(kernel::Remember(batch), inputs, shape),
            counts: counts.into(),
        }
    }

    /// What [`Transformer::forward`] gives for the queries `tokens`, outside any graph. On the CPU
    /// its memory does not grow with the product of the queries and the context.
    pub fn read(&self, weights: Tensor<1>, memory: &KeysAndValues, tokens: Tokens) -> Tensor<3> {
        let (weights, tokens) = (weights.without_autodiff(), tokens.without_autodiff());
        if !cpu::serves(&weights) {
            return self.portable_read(weights, memory, tokens);
        }
        let ([_, parts, context, width], shape) = (memory.all.dims(), tokens.values.dims());
        assert_eq!([parts, width], [2 * self.layers, self.width], "another transformer's memory");
        let (batch, [weights, values, angles]) =
            self.batch(weights, tokens, [context, shape[1]], memory.counts.clone());
        let inputs = [weights, values, angles, memory.all.clone().into_dispatch()];
        cpu::run(kernel::Read(batch), inputs, shape)
    }

    fn batch(
        &self,
        weights: Tensor<1>,
        Tokens { values, angles }: Tokens,
        [context, queries]: [usize; 2],
        counts: Arc<[usize]>,
    ) -> (kernel::Batch, [DispatchTensor; 3]) {
        let ([tasks, rows, width], rotary) = (values.dims(), angles.is_some());
        let unit = self.heads * if rotary { 2 } else { 1 };
        assert!(self.layers > 0 && self.width.is_multiple_of(unit), "{self:?}");
        assert_eq!(
            (weights.dims(), width),
            ([self.parameters()], self.width),
            "weights and tokens"
        );
        assert!(
            counts.len() == tasks && counts.iter().all(|&count| count <= context),
            "{counts:?}"
        );
        let angles = match angles {
            Some(angles) => {
                assert_eq!(angles.dims(), [tasks, rows, width / 2], "the shape of the angles");
                angles
            }
            None => Tensor::zeros([1; 3], (&values.device().without_autodiff(), values.dtype())),
        };
        let batch = kernel::Batch { shape: *self, counts, context, queries, rotary };
        (batch, [weights.into_dispatch(), values.into_dispatch(), angles.into_dispatch()])
    }
}

impl Tokens {
    fn map(&self, change: impl Fn(Tensor<3>) -> Tensor<3>) -> Self {
        Self { values: change(self.values.clone()), angles: self.angles.clone().map(change) }
    }

    fn without_autodiff(self) -> Self {
        self.map(Tensor::without_autodiff)
    }
}
