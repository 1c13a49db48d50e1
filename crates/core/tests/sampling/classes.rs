use std::collections::HashSet;

use priorwise_core::{
    Key,
    classes::{Class, ClassSettings, ClassTasks, FeatureTasks},
    episodes::TaskSource,
    fewshot::{Ragged, ShapeError},
    images::{ImageShape, Images},
};

fn class(name: &str, shape: ImageShape, pixels: Vec<u8>) -> Class {
    Class { name: name.into(), images: Images::new(shape, pixels).unwrap() }
}

fn bytes(row: &[f64]) -> Vec<u8> {
    row.iter().map(|value| (value * 255.0).round() as u8).collect()
}

/// Classes of six images, whose two pixels are the number of the class and of the image.
fn numbered(count: u8) -> Vec<Class> {
    let shape = ImageShape { height: 1, width: 2, channels: 1 };
    let pixels = |number| (0..6).flat_map(|image| [number, image]).collect();
    (0..count).map(|number| class(&format!("c{number}"), shape, pixels(number))).collect()
}

#[test]
fn a_label_stands_for_one_random_class_and_no_image_repeats() {
    let settings = ClassSettings { ways: 3, shots: 2, queries: 4, ..Default::default() };
    let source = ClassTasks::new(&numbered(4), settings).unwrap();
    let episodes = source.episodes(400, Key::new(0));
    assert_eq!(episodes, source.episodes(400, Key::new(0)));
    assert_eq!(source.episodes(0, Key::new(0)).tasks(), 0);

    let all = episodes.support.joined(&episodes.query).unwrap();
    let mut orders = HashSet::new();
    for task in 0..400 {
        let rows = all.inputs().rows_of(task);
        let labels: Vec<_> = rows.clone().map(|row| all.labels().row(row)[0] as usize).collect();
        assert_eq!(labels, [0, 0, 1, 1, 2, 2, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2]);
        let images: Vec<_> = rows.map(|row| bytes(all.inputs().row(row))).collect();
        let order = [0, 2, 4].map(|row| images[row][0]);
        assert!(images.iter().zip(&labels).all(|(image, &label)| image[0] == order[label]));
        assert_eq!(images.iter().collect::<HashSet<_>>().len(), 18);
        orders.insert(order);
    }
    assert_eq!(orders.len(), 4 * 3 * 2);
}

#[test]
fn rotations_and_mirrors_are_further_classes() {
    let turns = [[1, 2, 3, 4], [2, 4, 1, 3], [4, 3, 2, 1], [3, 1, 4, 2]];
    let flips = [[2, 1, 4, 3], [4, 2, 3, 1], [3, 4, 1, 2], [1, 3, 2, 4]];
    let colour = |image: &[u8; 4]| image.iter().flat_map(|&v| [v, 10 * v, 255]).collect::<Vec<_>>();
    let classes = [class("square", ImageShape::colour(2), colour(&turns[0]).repeat(2))];
    for (rotations, mirrors, expected) in [
        (true, false, turns.to_vec()),
        (false, true, vec![turns[0], flips[0]]),
        (true, true, [turns, flips].concat()),
    ] {
        let ways = expected.len();
        let settings = ClassSettings { ways, queries: 1, rotations, mirrors, ..Default::default() };
        let episodes = ClassTasks::new(&classes, settings).unwrap().episodes(1, Key::new(1));
        assert_eq!(episodes.support, episodes.query);
        let found: HashSet<_> = episodes.support.inputs().values().chunks(12).map(bytes).collect();
        assert_eq!(found, expected.iter().map(colour).collect());
        assert!(episodes.support.inputs().values().iter().all(|&value| value <= 1.0));
    }
}

#[test]
fn distortion_is_a_small_affine_map() {
    // Bilinear interpolation is exact on ramps, so two of them show where each pixel came from.
    let ramps: Vec<u8> =
        (0..21).flat_map(|y| (0..21).flat_map(move |x| [10 * x, 10 * y])).collect();
    let shape = ImageShape { height: 21, width: 21, channels: 2 };
    let classes = ["a", "b"].map(|name| class(name, shape, ramps.clone()));
    let settings =
        ClassSettings { ways: 2, shots: 0, queries: 1, distortion: 1.0, ..Default::default() };
    let episodes = ClassTasks::new(&classes, settings).unwrap().episodes(100, Key::new(2));
    let mut largest = [0.0_f64; 3];
    for view in episodes.query.inputs().values().chunks(shape.values()) {
        let from = |x: usize, y: usize, axis: usize| 25.5 * view[2 * (21 * y + x) + axis];
        for axis in 0..2 {
            let centre = from(10, 10, axis);
            let (by_x, by_y) = (from(11, 10, axis) - centre, from(10, 11, axis) - centre);
            assert!((from(13, 6, axis) - (centre + 3.0 * by_x - 4.0 * by_y)).abs() < 1e-6);
        }
        let [dx, dy] = [0, 1].map(|axis| from(11, 10, axis) - from(10, 10, axis));
        let found = [from(10, 10, 0) - 10.0, dy.atan2(dx).to_degrees(), dx.hypot(dy).ln()];
        largest = [0, 1, 2].map(|at| largest[at].max(found[at].abs()));
    }
    for (found, limit) in largest.into_iter().zip([2.1, 15.0, 0.15]) {
        assert!((0.9..1.001).contains(&(found / limit)), "{found} against {limit}");
    }
}

#[test]
fn errors_name_the_cause() {
    let error =
        |classes: &[Class], settings| ClassTasks::new(classes, settings).unwrap_err().to_string();
    let small = ClassSettings { ways: 2, queries: 5, ..Default::default() };
    assert!(error(&[], small).contains("needs 2 classes, but there are 0"));
    assert!(error(&numbered(2), ClassSettings { shots: 2, ..small }).contains("`c0` has 6 images"));
    assert!(error(&numbered(2), ClassSettings { rotations: true, ..small }).contains("not square"));
    assert!(
        error(&numbered(2), ClassSettings { distortion: f32::NAN, ..small }).contains("distortion")
    );
    let mixed = [numbered(1), vec![class("odd", ImageShape::grey(1), vec![0; 6])]].concat();
    assert!(error(&mixed, small).contains("`odd` has images of 1×1×1"));
    assert!(Images::new(ImageShape::grey(2), vec![0; 5]).is_err());
    assert!(Images::new(ImageShape::grey(0), vec![]).is_err());
}

#[test]
fn feature_tasks_are_the_image_tasks_mapped_row_by_row() {
    let settings = ClassSettings { ways: 3, queries: 2, mirrors: true, ..Default::default() };
    let difference = |rows: &Ragged| rows.map_rows(|row| rows.row(row)[0] - 9.0 * rows.row(row)[1]);
    let images = ClassTasks::new(&numbered(4), settings).unwrap();
    let features =
        FeatureTasks::new(&images, |rows| Ok::<_, ShapeError>(difference(rows))).unwrap();

    let larger = ClassTasks::new(&numbered(4), ClassSettings { ways: 7, shots: 4, ..settings });
    let expected = larger.unwrap().episodes(20, Key::new(0));
    let found = features.resized(7, 4, 2).unwrap().episodes(20, Key::new(0));
    for (found, expected) in [(found.support, expected.support), (found.query, expected.query)] {
        assert_eq!(*found.inputs(), difference(expected.inputs()));
        assert_eq!(found.labels(), expected.labels());
    }
    assert!(features.resized(9, 1, 1).is_err());
    let lossy = FeatureTasks::new(&images, |rows| Ok::<_, ShapeError>(rows.gather(Some(0..1))));
    assert_eq!(lossy.unwrap_err(), ShapeError::Rows);
}
