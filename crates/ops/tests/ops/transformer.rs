use burn::tensor::Tensor;
use priorwise_ops::{Tokens, Transformer, attention, portable_attention};

use crate::harness::{
    Form, Function, assert_close, check, check_threads, host, patterns, targets, tensor,
};

/// A function of the queries, the keys and the values.
fn attend(heads: usize, [rows, context, width]: [usize; 3], counts: Vec<usize>) -> impl Function {
    move |form: Form, tensors: &[Tensor<1>]| {
        let apply = if form == Form::Fused { attention } else { portable_attention };
        let [queries, keys, values] = [(0, rows), (1, context), (2, context)]
            .map(|(at, rows)| tensors[at].clone().reshape([counts.len(), rows, width]));
        apply(queries * 4.0, [keys, values], heads, &counts).flatten(0, 2)
    }
}

#[test]
fn attention_of_awkward_sizes() {
    for (heads, size, counts) in
        [(1, [1, 1, 1], vec![1]), (3, [5, 7, 9], vec![7, 0, 2]), (2, [70, 33, 32], vec![33, 1])]
    {
        let [rows, context, width] = size.map(|size| size * counts.len());
        let width = width / counts.len();
        let inputs = patterns(&[rows * width, context * width, context * width]);
        check(attend(heads, size, counts.clone()), &inputs);
        check_threads(attend(heads, size, counts), &inputs);
    }
}

#[test]
fn attention_gives_its_closed_form_and_ignores_padding() {
    // The scores are 0 and ln 3, so the shares are a quarter and three quarters.
    let inputs = [vec![0.25], vec![0.0, 3_f64.ln(), 50.0], vec![4.0, 8.0, 1000.0]];
    for (device, dtype, tolerance) in targets() {
        let tensors = inputs.each_ref().map(|values| tensor(values, &device, dtype));
        let found = host(attend(1, [1, 3, 1], vec![2])(Form::Fused, &tensors));
        assert_close(&[found], &[vec![7.0]], tolerance, &device);
    }
}

#[derive(Clone)]
pub struct Case {
    pub shape: Transformer,
    pub context: usize,
    pub queries: usize,
    pub counts: Vec<usize>,
}

impl Case {
    /// From the weights, the tokens and, if there is a third tensor, the angles.
    fn tokens(&self, tensors: &[Tensor<1>], first: usize, rows: usize) -> Tokens {
        let part = |all: &Tensor<1>, width: usize| {
            let shape = [self.counts.len(), self.context + self.queries, width];
            all.clone().reshape(shape).narrow(1, first, rows)
        };
        let angles = tensors.get(2).map(|angles| part(angles, self.shape.width / 2) * 5.0);
        Tokens { values: part(&tensors[1], self.shape.width), angles }
    }

    pub fn forward(self) -> impl Function {
        move |form: Form, tensors: &[Tensor<1>]| {
            let fused = form == Form::Fused;
            let apply = if fused { Transformer::forward } else { Transformer::portable_forward };
            let tokens = self.tokens(tensors, 0, self.context + self.queries);
            apply(&self.shape, tensors[0].clone(), tokens, self.context, &self.counts).flatten(0, 2)
        }
    }

    fn arguments(&self) -> Vec<Vec<f64>> {
        let values = self.counts.len() * (self.context + self.queries) * self.shape.width;
        patterns(&[self.shape.parameters(), values, values / 2])
    }
}

fn cases() -> [Case; 4] {
    let case = |[width, heads, hidden, layers]: [usize; 4], context, queries, counts: &[usize]| {
        let shape = Transformer { width, heads, hidden, layers };
        Case { shape, context, queries, counts: counts.into() }
    };
    [
        case([4, 1, 1, 1], 1, 1, &[1]),
        case([4, 2, 3, 2], 2, 3, &[0, 0]),
        case([12, 3, 7, 3], 5, 2, &[5, 0, 3]),
        case([16, 2, 40, 2], 40, 75, &[40, 1, 0, 17, 33]),
    ]
}

#[test]
fn transformers_of_awkward_sizes_with_and_without_angles() {
    for case in cases() {
        let arguments = case.arguments();
        check(case.clone().forward(), &arguments);
        check(case.clone().forward(), &arguments[..2]);
        check_threads(case.forward(), &arguments);
    }
}

#[test]
fn a_remembered_context_gives_the_same_outputs() {
    for (case, given) in cases().into_iter().flat_map(|case| [(case.clone(), 2), (case, 3)]) {
        for (device, dtype, tolerance) in targets() {
            let arguments = &case.arguments()[..given];
            let tensors: Vec<_> = arguments.iter().map(|all| tensor(all, &device, dtype)).collect();
            let (weights, context) = (tensors[0].clone(), case.tokens(&tensors, 0, case.context));
            let memory = case.shape.remember(weights.clone(), context, &case.counts);
            let queries = case.tokens(&tensors, case.context, case.queries);
            let found = host(case.shape.read(weights, &memory, queries).flatten(0, 2));
            let expected = host(case.clone().forward()(Form::Portable, &tensors));
            assert_close(&[found], &[expected], tolerance, &device);
        }
    }
}

#[test]
fn only_differences_of_angles_matter() {
    let [_, _, case, _] = cases();
    let (device, dtype, tolerance) = targets().remove(1);
    let [plain, shifted, stretched] = [(1.0, 0.0), (1.0, 0.3), (1.5, 0.0)].map(|(scale, shift)| {
        let mut tensors: Vec<_> =
            case.arguments().iter().map(|values| tensor(values, &device, dtype)).collect();
        tensors[2] = tensors[2].clone() * scale + shift;
        host(case.clone().forward()(Form::Fused, &tensors))
    });
    assert!(plain.iter().zip(stretched).any(|(a, b)| (a - b).abs() > 1e-4));
    assert_close(&[shifted], &[plain], tolerance, &device);
}
