use burn::tensor::Tensor;
use priorwise_core::Key;
use priorwise_infer::*;
use priorwise_models::host;
use priorwise_ops::{Examples, Loss};

use crate::conjugate::{self, density, examples, line, single, zeros};

#[track_caller]
fn refused<T>(result: Result<T, InferError>, cause: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(cause), "{message}");
}

/// Every method that takes any log-density refuses `target` around `start`, `[tasks, 1, dimensions]`.
#[track_caller]
fn all_refuse(target: &dyn LogDensity, start: Tensor<3>, cause: &str) {
    let key = Key::new(0);
    refused(Ascent::new(target, start.clone(), Schedule::default()).unwrap().step(key), cause);
    refused(Svgd::new(target, start.clone(), SvgdSettings::default()).unwrap().step(key), cause);
    let q = Diagonal::new(start.clone(), 1e-3).unwrap();
    refused(Vi::new(target, q, ViSettings::default()).unwrap().step(key), cause);
    refused(Chains::new(target, start.clone(), ChainSettings::HMC), cause);
    refused(Laplace::diagonal(target, start.clone()), cause);
    refused(Laplace::full(target, start), cause);
}

#[test]
fn zero_particles_or_far_too_many() {
    let (key, cause, posterior) =
        (Key::new(0), "`particles` is 0", conjugate::posterior(&single()));
    refused(Ascent::new(&density, zeros([2, 0, 2]), Schedule::default()), cause);
    refused(Svgd::new(&density, zeros([2, 0, 2]), SvgdSettings::default()), cause);
    refused(Chains::new(&density, zeros([2, 0, 2]), ChainSettings::HMC), cause);
    let q = Diagonal::new(zeros([2, 1, 2]), 1.0).unwrap();
    let laplace = Laplace::kfac(&posterior, zeros([2, 1, 2])).unwrap();
    for count in [0, usize::MAX] {
        let cause = &format!("is {count}, but");
        let settings = ViSettings { particles: count, ..Default::default() };
        refused(Vi::new(&density, q.clone(), settings), cause);
        let settings = BackpropSettings { particles: count, ..Default::default() };
        refused(BayesByBackprop::new(&posterior, settings, key), cause);
        let settings = EnsembleSettings { members: count, ..Default::default() };
        refused(Ensemble::new(&posterior, settings, key), cause);
        let settings = ChainSettings { draws: count, ..ChainSettings::HMC };
        refused(Chains::new(&density, zeros([2, 1, 2]), settings), cause);
        refused(q.sample(count, key), cause);
        refused(laplace.sample(count, key), cause);
        refused(posterior.initial(count, key), cause);
    }
}

#[test]
fn mismatched_shapes() {
    let posterior = conjugate::posterior(&single());
    all_refuse(&posterior, zeros([2, 1, 3]), "the shape of the weights");
    all_refuse(&posterior, zeros([3, 1, 2]), "the shape of the weights");
    all_refuse(&posterior, conjugate::mode(&conjugate::double()), "must have the type and device");
    let summed = |points: Tensor<3>| density(points).sum_dim(0);
    all_refuse(&summed, zeros([2, 1, 2]), "the shape of the log-density is [1, ");
    refused(posterior.predict(zeros([2, 4, 2]), zeros([2, 3, 5])), "the shape of the inputs");
    refused(Laplace::full(&density, zeros([2, 3, 2])), "the shape of the modes");
    refused(Diagonal::new(zeros([2, 3, 2]), 1.0), "the shape of the mean");
    let narrow = Diagonal::new(zeros([1, 1, 1]), 1.0).unwrap();
    refused(Flow::new(narrow, FlowSettings::default(), Key::new(0)), "`dimensions` is 1");

    let kfac = |weights, examples| Kfac::new(&line(), weights, &examples, Loss::Squared, 1.0, 1.0);
    let good = || examples(&single());
    refused(kfac(zeros([3, 2]), good()), "the shape of the weights is [3, 2], but must be [2, 2]");
    refused(kfac(zeros([2, 2]), Examples { labels: zeros([2, 4, 1]), ..good() }), "the labels");
    refused(kfac(zeros([2, 2]), Examples { shares: -good().shares, ..good() }), "`share` is -1");
}

#[test]
fn a_density_that_is_not_finite_or_has_no_gradient() {
    let start = host::tensor(vec![1.0, -1.0], [2, 1, 1], &single());
    let log = |points: Tensor<3>| points.log().squeeze_dim::<2>(2);
    all_refuse(&log, start.clone(), "the log-density is not finite in task 1");
    let cusp = |points: Tensor<3>| (points * 0.0).sqrt().squeeze_dim::<2>(2);
    all_refuse(&cusp, start.clone(), "the log-density's gradient is not finite in task 0");
    let cut = |points: Tensor<3>| points.inner().squeeze_dim::<2>(2);
    all_refuse(&cut, start, "has no gradient");

    let settings = ChainSettings { step_size: 100.0, ..ChainSettings::ULA };
    let chains = Chains::new(&density, zeros([2, 1, 2]), settings).unwrap();
    refused(chains.sample(Key::new(0)), "is not finite");
}

#[test]
fn a_failed_step_keeps_the_state() {
    let cliff = |points: Tensor<3>| (points * 1e30).sum_dim(2).squeeze_dim::<2>(2);
    let mut ascent = Ascent::new(&cliff, zeros([1, 1, 2]), Schedule::default()).unwrap();
    refused(ascent.step(Key::new(0)), "not finite at step 1");
    assert_eq!((host::values(ascent.points()), ascent.progress().0), (vec![0.0; 2], 0));
}

#[test]
fn models_that_a_method_cannot_serve() {
    let bowl = |points: Tensor<3>| points.square().sum_dim(2).squeeze_dim::<2>(2);
    refused(Laplace::full(&bowl, zeros([1, 1, 2])), "not a maximum");
    refused(Laplace::diagonal(&bowl, zeros([1, 1, 2])), "not a maximum");

    let prior = Prior::ScaleMixture { wide_share: 0.5, wide_sd: 1.0, narrow_sd: 0.1 };
    let with = |examples, noise_sd| {
        NetworkPosterior::new(&line(), &examples, Likelihood::Gaussian { noise_sd }, prior)
    };
    let good = || examples(&single());
    refused(Laplace::kfac(&with(good(), 1.0).unwrap(), zeros([2, 1, 2])), "a Gaussian prior");
    refused(with(good(), 0.0), "`noise_sd` is 0");
    refused(with(Examples { labels: good().labels.log(), ..good() }, 1.0), "a label is not finite");
}
