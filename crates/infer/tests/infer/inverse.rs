use burn::tensor::Tensor;
use priorwise_infer::inverse;
use priorwise_ops::{DeviceName, read};

#[test]
fn the_inverse_and_its_gradient_match_their_closed_forms() {
    let device = DeviceName::Cpu.open().unwrap().autodiff();
    let matrix = Tensor::<3>::from_floats([[[2.0, 1.0], [1.0, 1.0]]], &device).require_grad();
    let found = inverse(matrix.clone());
    let first = found.clone().narrow(1, 0, 1).narrow(2, 0, 1).sum();
    // The first entry is d/(ad − bc).
    let gradient = matrix.grad(&first.backward()).unwrap();
    let expected = [[1.0, -1.0, -1.0, 2.0], [-1.0, 1.0, 1.0, -1.0]];
    for (found, expected) in [found, gradient].map(read).into_iter().zip(expected) {
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{found:?}");
    }
    assert!(read(inverse(matrix.neg()))[0].is_nan());
}
