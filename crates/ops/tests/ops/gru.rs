use burn::tensor::Tensor;
use priorwise_ops::Gru;

use crate::harness::{Form, Function, check, check_threads, constant, patterns};

/// A function of the weights, the inputs and, if there is a third tensor, the start.
pub fn sequence(gru: Gru, [batch, time]: [usize; 2], mask: Option<Vec<f64>>) -> impl Function {
    move |form: Form, tensors: &[Tensor<1>]| {
        let apply = if form == Form::Fused { Gru::sequence } else { Gru::portable_sequence };
        let inputs = tensors[1].clone().reshape([batch, time, gru.inputs]);
        let start = tensors.get(2).map(|start| start.clone().reshape([batch, gru.hidden]));
        let mask = mask.as_ref().map(|mask| constant(mask, &tensors[0]).reshape([batch, time]));
        apply(&gru, tensors[0].clone(), inputs, start, mask).flatten(0, 2)
    }
}

fn arguments(gru: Gru, [batch, time]: [usize; 2]) -> Vec<Vec<f64>> {
    let mut arguments =
        patterns(&[gru.parameters(), batch * time * gru.inputs, batch * gru.hidden]);
    arguments[0].iter_mut().for_each(|weight| *weight *= 2.0 / (gru.hidden as f64).sqrt());
    arguments
}

#[test]
fn awkward_sizes_with_and_without_a_start_and_a_mask() {
    for (inputs, hidden, batch, time) in
        [(1, 1, 1, 1), (3, 7, 5, 4), (2, 17, 33, 7), (5, 80, 9, 19)]
    {
        let (gru, size) = (Gru { inputs, hidden }, [batch, time]);
        let holes = (0..batch * time).map(|at| f64::from(at % 5 != 1 && at / time != 2)).collect();
        check(sequence(gru, size, Some(holes)), &arguments(gru, size));
        check(sequence(gru, size, None), &arguments(gru, size)[..2]);
    }
}

#[test]
fn mostly_zero_inputs() {
    let (gru, size) = (Gru { inputs: 13, hidden: 9 }, [35, 5]);
    let mut arguments = arguments(gru, size);
    arguments[1].iter_mut().enumerate().for_each(|(at, value)| *value *= f64::from(at % 7 == 0));
    check(sequence(gru, size, None), &arguments);
}

#[test]
fn strided_views_are_read_in_order() {
    let gru = Gru { inputs: 2, hidden: 3 };
    let time_major = move |form: Form, tensors: &[Tensor<1>]| {
        let apply = if form == Form::Fused { Gru::sequence } else { Gru::portable_sequence };
        let inputs = tensors[1].clone().reshape([4, 5, 2]).swap_dims(0, 1);
        apply(&gru, tensors[0].clone().narrow(0, 3, gru.parameters()), inputs, None, None)
            .swap_dims(0, 2)
            .flatten(0, 2)
    };
    check(time_major, &patterns(&[gru.parameters() + 5, 40]));
}

#[test]
fn threads_change_no_bit() {
    let (gru, size) = (Gru { inputs: 6, hidden: 48 }, [1001, 90]);
    check_threads(sequence(gru, size, None), &arguments(gru, size));
}
