use burn::tensor::Tensor;
use priorwise_core::Key;
use priorwise_infer::{
    Ascent, Inference, Schedule, Svgd, SvgdSettings,
    stein::{Convention, stein_direction},
};
use priorwise_models::host;

use crate::conjugate::*;

const SETTINGS: SvgdSettings = SvgdSettings {
    schedule: Schedule { steps: 400, learning_rate: 0.2 },
    convention: Convention::Textbook,
};

#[test]
fn both_conventions_give_the_worked_directions_on_every_device() {
    let cases = [
        (Convention::Textbook, [-0.523208, -0.649607, -0.942667]),
        (Convention::Bmaml, [-0.233286, -0.232653, -0.995017]),
    ];
    let normal = |x: Tensor<3>| (x.square() * -0.5).squeeze_dim::<2>(2);
    for like in devices() {
        for (convention, expected) in cases {
            let points = host::tensor(vec![0.0, 1.0, 3.0], [1, 3, 1], &like);
            let direction = stein_direction(points.clone(), -points.clone(), convention);
            assert_close(&host::values(direction), &expected, 2e-6);

            let mut svgd =
                Svgd::new(&normal, points, SvgdSettings { convention, ..SETTINGS }).unwrap();
            let norm = expected.iter().map(|x| x * x).sum::<f64>().sqrt();
            assert_close(&[svgd.step(Key::new(0)).unwrap().gradient_norm], &[norm], 1e-5);
        }
    }
}

#[test]
fn one_particle_is_gradient_ascent() {
    let svgd = Svgd::new(&density, prior_draws(1), SETTINGS).unwrap().fit(Key::new(0)).unwrap();
    let ascent = Ascent::new(&density, prior_draws(1), SETTINGS.schedule).unwrap();
    let found = host::values(svgd.points());
    assert_eq!(found, host::values(ascent.fit(Key::new(0)).unwrap().points()));
    assert_close(&found, &host::values(mode(&single())), 1e-3);
}

#[test]
fn svgd_finds_the_conjugate_posterior_where_ascent_collapses() {
    let posterior = posterior(&single());
    let svgd = Svgd::new(&posterior, prior_draws(100), SETTINGS).unwrap();
    assert_matches(svgd.fit(Key::new(0)).unwrap().points(), &exact(), 0.1);
    let ascent = Ascent::new(&posterior, prior_draws(100), SETTINGS.schedule).unwrap();
    assert!(error(ascent.fit(Key::new(0)).unwrap().points(), &exact()) > 2.0);
}

#[test]
fn svgd_covers_two_modes() {
    // Particles seldom cross the gap, so the masses lie between the start's halves and the truth.
    let start = host::standard_normal([1, 100, 2], Key::new(0), &single()) * 0.5;
    assert!(!covers_two_modes(start.clone(), 0.25));
    let svgd = Svgd::new(&two_modes, start, SETTINGS).unwrap();
    assert!(covers_two_modes(svgd.fit(Key::new(0)).unwrap().points(), 0.25));
}
