//! The black-box learners, against a conjugate posterior.

use burn::tensor::Device;
use priorwise_core::{
    Key,
    episodes::TaskShape,
    fewshot::{FewShot, Labelled, Regression},
};
use priorwise_fewshot::{
    Error, Learner, Method,
    black_box::{
        AmortisedSettings, AmortisedVi, Architecture, BlackBox, BlackBoxSettings, ConditionalVae,
        ConditionalVaeSettings, FeatureNetworks, Objective,
    },
    heads::{HeadSettings, Noise},
};
use priorwise_ops::{Activation, Layers, Moments, Network};

use crate::{
    conformance::{self, CLASSES, REAL, assert_close, assert_refused, cpu, predict},
    toy::{OFFSETS, clusters, column, moments},
};

pub fn small(head: Option<HeadSettings>) -> Architecture {
    Architecture {
        rows: vec![16; 2],
        pooled: vec![16],
        code: 4,
        decoder: vec![16],
        head,
        ..Default::default()
    }
}

/// Features that normalise over rows, which is where one query could leak into another.
pub fn normalising(columns: usize) -> Network {
    let layers = Layers::vector(columns).dense(6).normalise(Moments::Support);
    layers.activate(Activation::Tanh).build().unwrap()
}

fn networks(shape: TaskShape) -> FeatureNetworks {
    let [inputs, labels] = [shape.inputs, shape.target.outputs()].map(normalising).map(Some);
    FeatureNetworks { inputs, labels }
}

pub fn black_box(shape: TaskShape, key: Key, device: &Device) -> Result<BlackBox, Error> {
    let settings = BlackBoxSettings { architecture: small(None), prior_share: 0.1 };
    BlackBox::new(shape, FeatureNetworks::default(), settings, key, device)
}

/// Linear layers suffice for [`OFFSETS`], and the head knows its noise.
fn for_offsets() -> Architecture {
    let head = Some(HeadSettings::Gaussian(Noise::Fixed(0.5)));
    Architecture {
        rows: vec![4],
        pooled: vec![],
        code: 1,
        decoder: vec![],
        head,
        ..Default::default()
    }
}

fn amortised(
    objective: Objective,
    kl_weight: f64,
    training_samples: usize,
) -> Learner<AmortisedVi> {
    // The deviation is not linear in the size of the set.
    let architecture = Architecture { rows: vec![8; 2], pooled: vec![16], ..for_offsets() };
    let settings = AmortisedSettings {
        architecture,
        objective,
        kl_weight,
        training_samples,
        samples: 2000,
        prior_share: 0.1,
    };
    let method = AmortisedVi::new(OFFSETS.shape, Default::default(), settings, Key::new(0), &cpu());
    OFFSETS.train(method.unwrap(), 1000)
}

/// Rows at x = 0 with the given labels.
fn context(labels: &[f64]) -> Labelled {
    Labelled::new(column(&vec![0.0; labels.len()]), column(labels)).unwrap()
}

/// The mean and the deviation of the sampled functions at x = 0, which estimate those of μ.
fn offset<M: Method>(learner: &Learner<M>, labels: &[f64]) -> [f64; 2] {
    let functions = predict(learner, &context(labels), &column(&[0.0])).unwrap().functions();
    moments(&functions.iter().map(|function| function.values()[0]).collect::<Vec<_>>())
}

#[test]
fn a_black_box_learns_the_posterior_predictive_and_the_prior() {
    let learner = OFFSETS.train(black_box(OFFSETS.shape, Key::new(0), &cpu()).unwrap(), 1000);
    for (labels, mean, variance) in [(&[0.8, 1.0][..], 0.8, 1.0 / 9.0), (&[], 0.0, 1.0_f64)] {
        let prediction = predict(&learner, &context(labels), &column(&[0.0])).unwrap();
        let found = [prediction.mean().values()[0], prediction.sd().values()[0]];
        assert_close(&found, &[mean, (variance + 0.25).sqrt()], 0.1, "the predictive");
    }
}

#[test]
fn a_black_box_learns_to_classify() {
    let toy = clusters::<2>();
    let architecture = Architecture { code: 8, decoder: vec![32; 2], ..small(None) };
    let settings = BlackBoxSettings { architecture, ..Default::default() };
    let method = BlackBox::new(toy.shape, Default::default(), settings, Key::new(0), &cpu());
    // Guessing scores ln 2 = 0.69.
    assert!(toy.nll(&toy.train(method.unwrap(), 1000)) < 0.2);
}

#[test]
fn versa_with_a_latent_input_recovers_the_posterior_and_the_prior() {
    let learner = amortised(Objective::Predictive, 0.0, 16);
    assert_close(&offset(&learner, &[0.8, 1.0]), &[0.8, 1.0 / 3.0], 0.1, "the posterior");
    assert_close(&offset(&learner, &[]), &[0.0, 1.0], 0.2, "the prior");
}

#[test]
fn the_bound_against_the_support_recovers_the_posterior_and_the_prior() {
    let learner = amortised(Objective::AgainstSupport, 1.0, 1);
    assert_close(&offset(&learner, &[0.8, 1.0]), &[0.8, 1.0 / 3.0], 0.1, "the posterior");
    assert_close(&offset(&learner, &[]), &[0.0, 1.0], 0.2, "the prior");
}

#[test]
fn against_the_prior_the_spread_follows_the_kl_weight() {
    let spread = |weight| offset(&amortised(Objective::AgainstPrior, weight, 1), &[0.8, 1.0])[1];
    let (light, heavy) = (spread(0.25), spread(4.0));
    assert!(heavy > 2.0 * light, "{light} and {heavy}");
}

#[test]
fn a_linear_conditional_vae_combines_rows_by_bayes_rule() {
    let settings =
        ConditionalVaeSettings { architecture: for_offsets(), kl_weight: 1.0, samples: 2000 };
    let method =
        ConditionalVae::new(OFFSETS.shape, Default::default(), settings, Key::new(0), &cpu());
    let learner = OFFSETS.train(method.unwrap(), 1000);
    for rows in [0, 1, 4] {
        let precision = 1.0 + 4.0 * rows as f64;
        let expected = [1.0 - 1.0 / precision, precision.powf(-0.5)];
        assert_close(&offset(&learner, &vec![1.0; rows]), &expected, 0.06, "the posterior");
    }
}

#[test]
fn sampled_functions_stay_the_same_from_call_to_call() {
    let settings = AmortisedSettings { architecture: small(None), ..Default::default() };
    let method = AmortisedVi::new(OFFSETS.shape, Default::default(), settings, Key::new(0), &cpu());
    let learner = Learner::new(method.unwrap());
    let adapted = learner.adapt(&context(&[1.0]), Key::new(0)).unwrap();
    let [first, second] = [1, 2].map(|seed| {
        learner.predict(&adapted, &column(&[0.5]), Key::new(seed)).unwrap().functions()
    });
    assert_eq!(first, second);
    assert_ne!(first[0], first[1]);
}

#[test]
fn all_conform_with_normalising_features() {
    use Objective::*;
    let key = Key::new(0);
    for shape in [REAL, CLASSES] {
        conformance::check(|device| {
            let settings = BlackBoxSettings { architecture: small(None), ..Default::default() };
            BlackBox::new(shape, networks(shape), settings, key, device).unwrap()
        });
        conformance::check(|device| {
            let settings =
                ConditionalVaeSettings { architecture: small(None), ..Default::default() };
            ConditionalVae::new(shape, networks(shape), settings, key, device).unwrap()
        });
        for objective in [AgainstPrior, AgainstSupport, Predictive] {
            let settings = AmortisedSettings {
                architecture: small(None),
                objective,
                ..AmortisedSettings::versa()
            };
            conformance::check(|device| {
                AmortisedVi::new(shape, networks(shape), settings.clone(), key, device).unwrap()
            });
        }
    }
}

#[test]
fn bad_settings_are_refused_by_name() {
    let build = |networks, change: fn(&mut AmortisedSettings)| {
        let mut settings = AmortisedSettings::default();
        change(&mut settings);
        AmortisedVi::new(REAL, networks, settings, Key::new(0), &cpu())
    };
    let refused = |change, cause| assert_refused(build(FeatureNetworks::default(), change), cause);
    refused(|settings| settings.samples = 0, "`samples` is 0");
    refused(|settings| settings.kl_weight = f64::NAN, "`kl_weight` is NaN");
    refused(|settings| settings.prior_share = 1.5, "`prior_share` is 1.5");
    refused(|settings| settings.architecture.code = 0, "`code` is 0");
    refused(|settings| settings.architecture.hidden_gain = 0.0, "`hidden_gain` is 0");
    refused(|settings| settings.architecture.rows.clear(), "`rows` is empty");
    refused(|settings| settings.architecture.decoder = vec![0], "`layer width` is 0");
    refused(|settings| settings.architecture.decoder = vec![1 << 20; 2], "`weights of a network`");
    assert_refused(build(networks(CLASSES), |_| ()), "`network inputs` is 4, but must be 3");
}
