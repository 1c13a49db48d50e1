use std::{collections::BTreeSet, f64::consts::PI, ops::RangeInclusive};

use priorwise_core::{Key, episodes::TaskSource, fewshot::Labelled};
use priorwise_tasks::{Circles, Curve, Line, SinesAndLines, Sinusoids, Wave};

use crate::mean;

fn points(part: &Labelled, task: usize) -> Vec<(f64, f64)> {
    let point = |row| (part.inputs().row(row)[0], part.labels().row(row)[0]);
    part.inputs().rows_of(task).map(point).collect()
}

#[test]
fn maml_sinusoids_have_the_derived_errors_without_adaptation() {
    let query = Sinusoids::maml(10).episodes(100_000, Key::new(0)).query;
    let pairs = || query.inputs().values().iter().zip(query.labels().values());
    assert!((mean(pairs().map(|(_, y)| y * y)) - 4.2517).abs() < 0.04);
    // E[A sin(x − b)] = −E[A] (2/π) cos x.
    let best = mean(pairs().map(|(x, y)| (y + 2.55 * 2.0 / PI * x.cos()).powi(2)));
    assert!((best - 3.0057).abs() < 0.04, "{best}");
}

#[test]
fn bmaml_noise_is_a_hundredth_of_the_amplitude() {
    let family = Sinusoids { support: 0..=4, noisy_queries: false, ..Sinusoids::bmaml(5) };
    let (episodes, waves) = family.draw(5000, Key::new(1));
    assert_eq!(episodes, family.episodes(5000, Key::new(1)));
    assert!(episodes.support.inputs().lengths().collect::<BTreeSet<_>>().into_iter().eq(0..=4));
    assert!(episodes.query.inputs().lengths().all(|rows| rows == 10));
    assert!((mean(waves.iter().map(|wave| wave.frequency)) - 1.25).abs() < 0.02);
    assert!((mean(waves.iter().map(|wave| wave.phase)) - PI).abs() < 0.1);
    let relative_sd = |part| {
        let squares = waves.iter().enumerate().flat_map(|(task, wave)| {
            let error =
                |(x, y): (f64, f64)| y / wave.amplitude - (wave.frequency * x - wave.phase).sin();
            points(part, task).into_iter().map(move |point| error(point).powi(2))
        });
        mean(squares).sqrt()
    };
    assert!((relative_sd(&episodes.support) - 0.01).abs() < 3e-4);
    assert!(relative_sd(&episodes.query) < 1e-6);
}

#[test]
fn fits_recover_a_curve_and_stay_inside_the_family() {
    let family = SinesAndLines::default();
    let fit = |curve: Curve| {
        let grid = (-25..=25).map(|step| f64::from(step) / 5.0);
        family.fit(&grid.map(|x| (x, curve.at(x))).collect::<Vec<_>>())
    };
    let wave = Wave { amplitude: 2.0, phase: 1.0, frequency: 1.0 };
    let fits = fit(Curve::Sine(wave));
    assert!(fits.is_sine() && fits.sine_mse < 1e-5 && fits.line_mse > 1.0);
    assert!((fits.sine.amplitude - 2.0).abs() < 1e-3 && (fits.sine.phase - 1.0).abs() < 1e-3);
    let fits = fit(Curve::Line(Line { slope: -0.5, intercept: 2.0 }));
    assert!(!fits.is_sine() && fits.line_mse < 1e-5);
    assert!((fits.line.slope + 0.5).abs() < 1e-3 && (fits.line.intercept - 2.0).abs() < 2e-3);
    assert_eq!(fit(Curve::Sine(Wave { amplitude: 9.0, ..wave })).sine.amplitude, 5.0);
}

#[test]
fn the_sine_probability_matches_sampling_from_the_prior() {
    let family = SinesAndLines::default();
    assert!((family.sine_probability(&[]) - 0.5).abs() < 1e-12);
    let mut rng = Key::new(2).rng();
    let curves: Vec<_> = (0..1_000_000).map(|_| family.task(&mut rng)).collect();
    for points in
        [&[(0.0, -1.0)][..], &[(1.0, 0.5), (1.5, 1.2)], &[(-0.5, -1.5), (0.2, -0.4), (1.0, 0.9)]]
    {
        let mut weights = [0.0; 2];
        for curve in &curves {
            let error: f64 = points.iter().map(|&(x, y)| (y - curve.at(x)).powi(2)).sum();
            weights[usize::from(matches!(curve, Curve::Sine(_)))] += (-error / 0.18).exp();
        }
        let (found, expected) =
            (family.sine_probability(points), weights[1] / (weights[0] + weights[1]));
        assert!((found - expected).abs() < 0.01, "{found} against {expected}");
    }
}

#[test]
fn many_points_settle_the_family_even_with_little_noise() {
    let family = SinesAndLines { noise: 0.02, support: 50..=50, ..Default::default() };
    let (episodes, curves) = family.draw(40, Key::new(3));
    let mut squares = vec![];
    for (task, curve) in curves.iter().enumerate() {
        let probability = family.sine_probability(&points(&episodes.support, task));
        assert!((probability - f64::from(matches!(curve, Curve::Sine(_)))).abs() < 1e-6);
        squares
            .extend(points(&episodes.query, task).iter().map(|&(x, y)| (y - curve.at(x)).powi(2)));
    }
    assert!((mean(squares).sqrt() - 0.02).abs() < 1e-3);
}

#[test]
fn circles_show_only_positives_and_label_queries_by_area() {
    let family = Circles { radius: 0.05..=1.0, support: 1..=3, ..Default::default() };
    let (episodes, circles) = family.draw(10_000, Key::new(4));
    let inputs = episodes.support.inputs();
    for (task, circle) in circles.iter().enumerate() {
        assert!(
            inputs.rows_of(task).all(|row| circle.contains(inputs.row(row).try_into().unwrap()))
        );
    }
    assert!(episodes.support.labels().values().iter().all(|&label| label == 1.0));
    // These circles lie inside the square, so the share is π E[r²] / 25.
    let expected = PI * (1.0 - 0.05_f64.powi(3)) / (3.0 * 0.95) / 25.0;
    assert!((mean(episodes.query.labels().values().iter().copied()) - expected).abs() < 0.002);
}

#[test]
fn bad_settings_are_named_and_do_not_panic() {
    let reversed = Sinusoids { support: RangeInclusive::new(3, 1), ..Default::default() };
    assert_eq!(reversed.check().unwrap_err().name, "support");
    assert_eq!(reversed.episodes(2, Key::new(0)).tasks(), 2);
    let endless = Sinusoids { phase: 0.0..=f64::NAN, ..Default::default() };
    assert_eq!(endless.check().unwrap_err().name, "phase");
    assert_eq!(
        SinesAndLines { noise: 0.0, ..Default::default() }.check().unwrap_err().name,
        "noise"
    );
    assert_eq!(
        Circles { radius: -1.0..=1.0, ..Default::default() }.check().unwrap_err().name,
        "radius"
    );
    Sinusoids::bmaml(5)
        .check()
        .and(SinesAndLines::default().check())
        .and(Circles::default().check())
        .unwrap();
}
