use std::{
    collections::HashSet,
    f64::consts::{FRAC_PI_2, PI},
};

use priorwise_core::Key;
use priorwise_tasks::{Faces, Object, Part, Shapes, Solid};

use crate::mean;

fn part(solid: Solid, centre: [f32; 3], half: [f32; 3]) -> Part {
    Part { solid, centre, half, shade: 1.0 }
}

#[test]
fn solids_cover_their_projected_areas() {
    let (rise, run) = 25_f64.to_radians().sin_cos();
    let (sin, cos) = 0.6_f64.sin_cos();
    for (solid, half, expected) in [
        (Solid::Sphere, [0.6; 3], PI * 0.36),
        (Solid::Cylinder, [0.5, 0.4, 0.5], 0.8 * run + PI * 0.25 * rise),
        (Solid::Box, [0.5, 0.4, 0.3], 0.6 * rise + (0.8 * cos + 0.48 * sin) * run),
    ] {
        // So bright a part saturates wherever a ray hits, so each pixel counts if any of its rays do.
        let touched = Object { parts: vec![Part { shade: 100.0, ..part(solid, [0.0; 3], half) }] };
        let area = 4.0 * mean(touched.view(0.6));
        assert!((1.0..1.15).contains(&(area / expected)), "{solid:?}: {area} against {expected}");
    }
}

#[test]
fn nearer_parts_hide_farther_ones_and_the_light_is_above_left() {
    let wall = part(Solid::Box, [0.0; 3], [0.6, 0.6, 0.05]);
    let ball = part(Solid::Sphere, [0.0, 0.0, 0.3], [0.2; 3]);
    let (both, bare) = (Object { parts: vec![wall, ball] }, Object { parts: vec![wall] });
    assert_ne!(both.view(0.0), bare.view(0.0));
    assert_eq!(both.view(PI), bare.view(PI));
    // The wall faces the camera but for its elevation.
    let (rise, run) = 25_f64.to_radians().sin_cos();
    assert!((bare.view(0.0)[16 * 32 + 16] - (0.3 + 0.7 * (0.64 * run - 0.6 * rise))).abs() < 1e-5);
    // Seen from its right, the ball is on the left.
    let side = Object { parts: vec![ball] }.view(FRAC_PI_2);
    assert!(side.iter().enumerate().all(|(at, &value)| value == 0.0 || at % 32 < 16));
    assert!(side[14 * 32 + 10] > side[17 * 32 + 12] && side[17 * 32 + 12] > 0.0);
}

#[test]
fn each_row_is_another_view_of_one_asymmetric_object() {
    let (episodes, objects) = Shapes { views: 1..=5, ..Shapes::default() }.draw(20, Key::new(0));
    let all = episodes.support.joined(&episodes.query).unwrap();
    for (task, object) in objects.iter().enumerate() {
        let mut azimuths = HashSet::new();
        for row in all.inputs().rows_of(task) {
            let (input, pixels) = (all.inputs().row(row), all.labels().row(row));
            let azimuth = input[0].atan2(input[1]);
            assert!(azimuths.insert((azimuth.to_degrees().round() as i32).rem_euclid(360)));
            let gap = |view: Vec<f64>| mean(view.iter().zip(pixels).map(|(a, b)| (a - b).abs()));
            assert!(gap(object.view(azimuth)) < 5e-4 && gap(object.view(azimuth + PI)) > 5e-4);
            assert!((0.03..0.6).contains(&mean(pixels.iter().copied())));
        }
        assert_eq!(azimuths.len(), 36);
    }
    assert_eq!(Shapes { views: 1..=36, ..Shapes::default() }.check().unwrap_err().name, "views");
}

#[test]
fn face_attributes_are_independent_and_learnable() {
    let data = Faces { images: 3000, ..Default::default() }.generate(Key::new(0)).unwrap();
    let centred =
        |image| data.images.image(image).iter().map(|&byte| f32::from(byte) / 255.0 - 0.5);
    let inputs: Vec<Vec<f32>> =
        (0..3000).map(|image| centred(image).chain([1.0]).collect()).collect();
    for (at, attribute) in data.attributes.iter().enumerate() {
        for other in &data.attributes[..at] {
            let same =
                mean(attribute.values.iter().zip(&other.values).map(|(a, b)| (a == b).into()));
            assert!((same - 0.5).abs() < 0.04);
        }
        // Logistic regression, scored on each of the last images before it learns from it.
        let mut weights = vec![0.0; inputs[0].len()];
        let mut correct = vec![];
        for (input, &value) in inputs.iter().zip(&attribute.values) {
            let logit: f32 = weights.iter().zip(input).map(|(w, x)| w * x).sum();
            correct.push(f64::from((logit > 0.0) == value));
            let error = f32::from(value) - 1.0 / (1.0 + (-logit).exp());
            weights.iter_mut().zip(input).for_each(|(w, x)| *w += 0.1 * error * x);
        }
        let accuracy = mean(correct.split_off(2500));
        assert!(accuracy > 0.7, "{}: {accuracy}", attribute.name);
    }
    assert!(Faces { jitter: 2, ..Default::default() }.generate(Key::new(0)).is_err());
}

#[test]
fn harmonics_add_multiples_of_the_azimuth_and_change_no_view() {
    let [one, two] = [1, 2]
        .map(|harmonics| Shapes { harmonics, ..Shapes::default() }.draw(1, Key::new(0)).0.support);
    let &[sin, cos] = one.inputs().row(0) else { panic!("an input has two columns") };
    let expected = [sin, cos, 2.0 * sin * cos, cos * cos - sin * sin];
    assert_eq!((two.labels(), two.inputs().width()), (one.labels(), 4));
    assert!(two.inputs().row(0).iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12));
}
