use std::collections::HashSet;

use priorwise_core::{
    Key,
    attributes::{Attribute, AttributeSettings, AttributeTasks, Attributed, Condition},
    episodes::TaskSource,
    fewshot::Labelled,
    images::{ImageShape, Images},
};

/// Each image's two pixels spell its number, whose lowest six bits are its attributes.
fn numbered(count: u16) -> Attributed {
    let shape = ImageShape { height: 1, width: 2, channels: 1 };
    let images = Images::new(shape, (0..count).flat_map(u16::to_le_bytes).collect()).unwrap();
    let attribute = |bit: u16| Attribute {
        name: format!("bit{bit}"),
        values: (0..count).map(|number| number >> bit & 1 == 1).collect(),
    };
    Attributed { images, attributes: (0..6).map(attribute).collect() }
}

fn split(data: &Attributed) -> [AttributeTasks; 3] {
    AttributeTasks::split(data, AttributeSettings { shots: 3, queries: 4 }, Key::new(0)).unwrap()
}

/// The number and label of each row.
fn rows(part: &Labelled, task: usize) -> Vec<(u16, bool)> {
    let number = |row| [0, 1].map(|at| (part.inputs().row(row)[at] * 255.0).round() as u8);
    let read = |row| (u16::from_le_bytes(number(row)), part.labels().row(row)[0] == 1.0);
    part.inputs().rows_of(task).map(read).collect()
}

fn agrees((number, label): (u16, bool), condition: Condition) -> bool {
    ((number >> condition.attribute & 1 == 1) == condition.value) == label
}

#[test]
fn the_support_fits_three_classifiers_and_each_query_set_one() {
    let [train, ..] = split(&numbered(2000));
    let drawn = train.draw(200, Key::new(1));
    assert_eq!(drawn.episodes, train.episodes(200, Key::new(1)));
    let mut ignored_agrees = 0;
    for (task, rule) in drawn.rules.iter().enumerate() {
        let support = rows(&drawn.episodes.support, task);
        assert!(support.iter().map(|row| row.1).eq([false, false, false, true, true, true]));
        assert!(support.iter().all(|&row| rule.conditions.iter().all(|&one| agrees(row, one))));
        assert_eq!(rows(&drawn.episodes.query, task), rows(&drawn.classifiers[rule.ignored], task));
        for (ignored, classifier) in drawn.classifiers.iter().enumerate() {
            let queries = rows(classifier, task);
            assert_eq!(queries.iter().filter(|row| row.1).count(), 4);
            let distinct: HashSet<_> = support.iter().chain(&queries).map(|row| row.0).collect();
            assert_eq!(distinct.len(), 14);
            let agreeing =
                rule.conditions.map(|one| queries.iter().filter(|&&row| agrees(row, one)).count());
            assert!((0..3).all(|at| at == ignored || agreeing[at] == 8));
            ignored_agrees += agreeing[ignored];
        }
    }
    assert!((ignored_agrees as f64 / (200.0 * 3.0 * 8.0) - 0.5).abs() < 0.03);
    assert_eq!(drawn.rules.iter().map(|rule| rule.ignored).collect::<HashSet<_>>().len(), 3);
}

#[test]
fn the_parts_share_no_image_and_no_triple() {
    let parts = split(&numbered(2000));
    assert_eq!(parts.each_ref().map(|part| part.triples().len()), [16 * 8, 2 * 8, 2 * 8]);
    let triples = parts.each_ref().map(|part| -> HashSet<_> {
        part.triples().iter().map(|triple| triple.map(|one| one.attribute)).collect()
    });
    let images = parts.each_ref().map(|part| -> HashSet<_> {
        let queries = part.episodes(200, Key::new(2)).query;
        (0..200).flat_map(|task| rows(&queries, task)).map(|row| row.0).collect()
    });
    for (a, b) in [(0, 1), (0, 2), (1, 2)] {
        assert!(triples[a].is_disjoint(&triples[b]) && images[a].is_disjoint(&images[b]));
    }
}

#[test]
fn triples_without_enough_images_are_left_out() {
    let mut data = numbered(2000);
    data.attributes[1].values = data.attributes[0].values.clone();
    let [train, ..] = split(&data);
    let with_twins = || train.triples().iter().filter(|triple| triple[1].attribute == 1);
    assert!(
        with_twins().count() > 0 && with_twins().all(|triple| triple[0].value == triple[1].value)
    );
}

#[test]
fn errors_name_the_cause() {
    let error = |data: &Attributed| {
        AttributeTasks::split(data, AttributeSettings::default(), Key::new(0))
            .unwrap_err()
            .to_string()
    };
    assert!(error(&numbered(0)).contains("the 0 training images"));
    assert!(error(&numbered(150)).contains("the 15 validation images"));
    let mut data = numbered(2000);
    data.attributes[2].values.pop();
    assert!(error(&data).contains("`bit2` has 1999 values for 2000 images"));
    data.attributes.truncate(2);
    assert!(error(&data).contains("`attributes` is 2"));
}
