//! Generated tables of awkward shapes and values, from text to predictions.

use priorwise_core::{Key, Rng};
use priorwise_tables::{Kind, LeftOut, Note, Prediction, Roles, Table, TableModel, output};
use rand::RngExt;
use rand_distr::{Poisson, StandardNormal};

/// What a generated row may depend on.
struct Draw {
    task: usize,
    /// Standard normal: one value a task, and two a row.
    offset: f64,
    x: f64,
    noise: f64,
    rng: Rng,
}

/// A row's feature cell and its target.
type Recipe = fn(&mut Draw) -> (String, f64);

/// A table `task,x,y` in which only each task's first `known` targets show, and the hidden ones.
fn generate(recipe: Recipe, [tasks, rows, known]: [usize; 3], seed: u64) -> (String, Vec<f64>) {
    let mut draw = Draw { task: 0, offset: 0.0, x: 0.0, noise: 0.0, rng: Key::new(seed).rng() };
    let (mut text, mut hidden) = (String::from("task,x,y\n"), vec![]);
    for task in 0..tasks {
        (draw.task, draw.offset) = (task, draw.rng.sample(StandardNormal));
        for row in 0..rows {
            [draw.x, draw.noise] = [(); 2].map(|()| draw.rng.sample(StandardNormal));
            let (x, y) = recipe(&mut draw);
            let shown = if row < known { format!("{y:?}") } else { String::new() };
            text += &format!("t{task},{x},{shown}\n");
            hidden.extend((row >= known).then_some(y));
        }
    }
    (text, hidden)
}

fn parse(text: &str) -> Table {
    Table::parse("t.csv", text.as_bytes()).unwrap()
}

fn fit(recipe: Recipe, tasks: usize, rows: usize) -> TableModel {
    let table = parse(&generate(recipe, [tasks, rows, rows], 1).0);
    TableModel::fit(&table, &Roles::new("task", "y"), Key::new(0)).unwrap().0
}

fn predict(model: &TableModel, text: &str) -> Vec<Prediction> {
    model.predict(&parse(text), Key::new(0)).unwrap().rows
}

/// The RMSE in `unit`s and the coverage on new tasks with three rows of context.
fn score(model: &TableModel, recipe: Recipe, unit: f64) -> (f64, f64) {
    let (text, truths) = generate(recipe, [200, 8, 3], 2);
    let (mut squares, mut covered) = (0.0, 0.0);
    for (found, truth) in predict(model, &text).iter().zip(&truths) {
        squares += ((found.mean - truth) / unit).powi(2);
        covered += f64::from((found.q05..=found.q95).contains(truth));
    }
    ((squares / truths.len() as f64).sqrt(), covered / truths.len() as f64)
}

/// Its best RMSE from three rows of context is 0.34; ignoring `x` or the context gives over 1.
fn line(draw: &mut Draw) -> (String, f64) {
    (draw.x.to_string(), draw.offset + draw.x + 0.3 * draw.noise)
}

/// [`line`] with `x` replaced by a level, each of which has its own effect.
fn levels(draw: &mut Draw, level: usize) -> (String, f64) {
    draw.x = Key::new(level as u64).rng().sample(StandardNormal);
    (format!("level {level}"), line(draw).1)
}

#[test]
fn awkward_values_are_predicted_well_and_honestly() {
    let cases: [(&str, Recipe, f64, f64); 14] = [
        ("plain", line, 1.0, 0.37),
        ("huge", |d| (format!("{:?}", d.x * 1e200), line(d).1 * 1e200), 1e200, 0.37),
        ("tiny", |d| (format!("{:?}", d.x * 1e-200), line(d).1 * 1e-200), 1e-200, 0.37),
        ("far from zero", |d| ((d.x + 1e9).to_string(), line(d).1 - 1e9), 1.0, 0.37),
        ("skewed feature", |d| ((3.0 * d.x).exp().to_string(), line(d).1), 1.0, 0.42),
        ("constant feature", |d| ("7".into(), d.offset + 0.3 * d.noise), 1.0, 0.37),
        ("empty feature", |d| ("NA".into(), d.offset + 0.3 * d.noise), 1.0, 0.37),
        ("feature of the task", |d| (d.offset.to_string(), d.offset + 0.3 * d.noise), 1.0, 0.32),
        (
            "gaps that inform",
            |d| (if d.x > 1.0 { String::new() } else { d.x.to_string() }, line(d).1),
            1.0,
            0.42,
        ),
        (
            "few levels",
            |d| {
                let level = d.rng.random_range(0..5);
                levels(d, level)
            },
            1.0,
            0.37,
        ),
        (
            "many levels",
            |d| {
                let level = d.rng.random_range(0..100);
                levels(d, level)
            },
            1.0,
            0.7,
        ),
        (
            "levels within tasks",
            |d| {
                let level = d.rng.random_range(0..2)
                    + 2 * d.task
                    + 1000 * (d.offset.to_bits() % 999) as usize;
                levels(d, level)
            },
            1.0,
            0.75,
        ),
        (
            "dates",
            |d| {
                let [year, month, day] = [2015..2025, 1..13, 1..29].map(|r| d.rng.random_range(r));
                d.x = f64::from(12 * (year - 2020) + month) / 35.0;
                (format!("{year}-{month:02}-{day:02}"), line(d).1)
            },
            1.0,
            0.37,
        ),
        ("duplicate rows", |d| (d.x.signum().to_string(), d.offset + d.x.signum()), 1.0, 0.01),
    ];
    for (name, recipe, unit, bound) in cases {
        let (rmse, coverage) = score(&fit(recipe, 60, 10), recipe, unit);
        assert!(rmse < bound && coverage > 0.85, "{name}: {rmse}, {coverage}");
    }
}

#[test]
fn counts_and_zeros_get_unbiased_means_and_no_negative_bounds() {
    let counts: Recipe =
        |d| (d.x.to_string(), d.rng.sample(Poisson::new((0.5 * (d.offset + d.x)).exp()).unwrap()));
    let zeros: Recipe =
        |d| (d.x.to_string(), f64::from(d.rng.random_bool(0.5)) * (0.5 * line(d).1).exp());
    for recipe in [counts, zeros] {
        let model = fit(recipe, 300, 5);
        let (text, truths) = generate(recipe, [300, 8, 3], 2);
        let found = predict(&model, &text);
        let ratio = found.iter().map(|row| row.mean).sum::<f64>() / truths.iter().sum::<f64>();
        assert!((0.85..1.15).contains(&ratio), "{ratio}");
        assert!(found.iter().all(|row| row.q05 >= 0.0) && score(&model, recipe, 1.0).1 > 0.85);
    }
}

/// Zero nine times in ten, and otherwise heavy-tailed.
fn rare(draw: &mut Draw) -> (String, f64) {
    let size = (0.5 * (draw.offset + draw.x) + draw.noise).exp();
    (draw.x.to_string(), f64::from(draw.rng.random_bool(0.1)) * size)
}

#[test]
fn mostly_zero_targets_keep_their_mean_and_spread() {
    let rounded: Recipe = |d| (d.x.to_string(), rare(d).1 + 1e-16 * d.noise.abs());
    for recipe in [rare, rounded] {
        // The training tasks again, since a fresh sample of rare values has another mean.
        let (text, truths) = generate(recipe, [200, 8, 0], 1);
        let found = predict(&fit(recipe, 200, 8), &text);
        let bias = found.iter().map(|row| row.mean).sum::<f64>() / truths.iter().sum::<f64>();
        let errors = found.iter().zip(&truths).map(|(row, truth)| (row.mean - truth).powi(2));
        let variance: f64 = found.iter().map(|row| row.sd * row.sd).sum();
        let spread = (variance / errors.sum::<f64>()).sqrt();
        assert!((0.88..1.12).contains(&bias) && (0.7..1.3).contains(&spread), "{bias}, {spread}");
    }
}

#[test]
fn predictions_follow_the_targets_scale_and_origin() {
    let summaries = |recipe: Recipe| {
        let found = predict(&fit(recipe, 40, 8), &generate(recipe, [20, 5, 3], 2).0);
        found.into_iter().map(|row| [row.mean, row.sd, row.q95])
    };
    let plain = summaries(|d| (d.x.to_string(), rare(d).1 - 1.0));
    let moved = summaries(|d| (d.x.to_string(), 1e-6 * rare(d).1 - 5e-3));
    for ([mean, sd, q95], moved) in plain.zip(moved) {
        let expected = [1e-6 * (mean + 1.0) - 5e-3, 1e-6 * sd, 1e-6 * (q95 + 1.0) - 5e-3];
        assert!(expected.iter().zip(moved).all(|(a, b)| (a - b).abs() < 1e-9), "{moved:?}");
    }
}

#[test]
fn a_target_that_was_always_zero_adds_no_scale_of_its_own() {
    let model = fit(|d| (d.x.to_string(), 0.0), 6, 5);
    for found in predict(&model, "task,x,y\na,0,\nb,1,1e-100\nb,2,\nc,1,-1e-100\nc,-1,\n") {
        assert!(found.mean.abs() <= 1e-100, "{found:?}");
    }
}

#[test]
fn rare_events_in_a_table_too_long_to_search_whole_still_give_a_spread() {
    let model = fit(|d| ("1".into(), f64::from(d.task == 70 && d.x > 0.0)), 10_000, 5);
    let found = predict(&model, "task,x,y\na,1,0\na,1,\n")[0];
    assert!((0.003..0.03).contains(&found.sd) && found.mean < 1e-3, "{found:?}");
}

#[test]
fn a_feature_that_was_empty_in_training_may_later_hold_text() {
    let model = fit(|d| (String::new(), d.offset), 5, 2);
    assert_eq!(predict(&model, "task,x,y\na,late,\n").len(), 1);
}

#[test]
fn the_smallest_tables_still_learn() {
    for (tasks, rows, bound) in [(2, 10, 0.6), (3, 4, 0.8), (200, 1, 1.1), (2, 1, 2.0)] {
        let (rmse, coverage) = score(&fit(line, tasks, rows), line, 1.0);
        assert!(rmse < bound && coverage > 0.7, "{tasks} tasks of {rows}: {rmse}, {coverage}");
    }
}

#[test]
fn a_constant_target_is_predicted_as_that_constant() {
    let cases: [(Recipe, f64); 2] =
        [(|d| (d.x.to_string(), -4.2), -4.2), (|d| (d.x.to_string(), 0.0), 0.0)];
    for (recipe, constant) in cases {
        let found = predict(&fit(recipe, 5, 4), "task,x,y\na,0.5,\n")[0];
        assert!((found.mean - constant).abs() < 1e-6 && found.sd < 1e-3, "{found:?}");
    }
}

#[test]
fn extrapolation_under_a_logarithmic_warp_stays_sane() {
    let model = fit(|d| (d.x.to_string(), line(d).1.exp()), 40, 10);
    for found in predict(&model, "task,x,y\na,30,\nb,1e200,\nc,-1e200,\nd,0,5000\nd,1,\n") {
        assert!(
            (0.0..1e5).contains(&found.mean) && found.sd < 1e5 && found.q05 <= found.q95,
            "{found:?}"
        );
    }
}

#[test]
fn a_prediction_ignores_other_queries_and_other_tasks() {
    let model = fit(
        |d| {
            let level = d.rng.random_range(0..40);
            levels(d, level)
        },
        20,
        10,
    );
    let alone = predict(&model, "task,x,y\na,new,2\na,level 1,1\na,new,\n");
    let crowd = "task,x,y\nb,other,9\na,new,2\na,newer,\na,level 1,1\nc,level 2,\na,new,\n";
    let crowded = model.predict(&parse(crowd), Key::new(0)).unwrap();
    assert_eq!(alone[0].summaries(), crowded.rows[2].summaries());
    let places: Vec<_> = crowded.rows.iter().map(|row| (row.row, row.n_context)).collect();
    assert_eq!(places, [(2, 2), (4, 0), (5, 2)]);
    let levels = ["other", "new", "newer"].map(String::from).into();
    assert_eq!(crowded.notes, [Note::Unseen { column: "x".into(), levels }]);
}

#[test]
fn spellings_that_look_alike_are_pointed_out() {
    let table = parse("task,x,y\nZo\u{eb},north,1\nZoe\u{308},south,2\nAl,North.,3\n");
    let (_, report) = TableModel::fit(
        &table,
        &Roles { features: Some(vec!["x".into()]), ..Roles::new("task", "y") },
        Key::new(0),
    )
    .unwrap();
    let notes: Vec<_> = report.notes.iter().map(Note::to_string).collect();
    assert!(notes[0].starts_with("t.csv, row 3, column `task`"), "{notes:?}");
    assert!(notes[1].contains("`North.` looks like `north`"), "{notes:?}");
}

#[test]
fn a_stored_model_is_the_same_model() {
    let recipes: [Recipe; 3] = [line, |d| levels(d, d.task % 3), |d| ("1".into(), d.noise)];
    for model in recipes.map(|recipe| fit(recipe, 10, 4)) {
        let stored = serde_json::to_string(&model).unwrap();
        assert!(serde_json::from_str::<TableModel>(&stored).unwrap() == model);
    }
}

#[test]
fn row_numbers_and_task_names_are_not_features_by_default() {
    let table = parse(
        ",n,rownames,task,name,day,y\n0,1,9,1,Al,0,1\n1,2,4,1,Al,1,2\n2,3,7,2,Bo,0,2\n3,4,8,2,Bo,1,4\n",
    );
    let (_, report) = TableModel::fit(&table, &Roles::new("task", "y"), Key::new(0)).unwrap();
    assert_eq!(report.features, [("day".into(), Kind::Number, 0)]);
    let reasons: Vec<_> = report.left_out.iter().map(|(_, reason)| *reason).collect();
    assert_eq!(
        reasons,
        [LeftOut::Unnamed, LeftOut::RowNumbers, LeftOut::RowNumbers, LeftOut::TaskCopy]
    );
}

#[test]
fn output_keeps_the_users_columns_apart_and_their_text_inert() {
    let table = parse("task,x,y,mean,input_mean,@note\n=1+1,-2,,a,b,-\n");
    let found = fit(line, 5, 4).predict(&table, Key::new(0)).unwrap();
    let header = "task,x,y,input_input_mean,input_mean,'@note,mean,sd,median,q05,q95,n_context";
    assert_eq!(output::header(&table).join(","), header);
    assert_eq!(output::record(&table, &found.rows[0])[..6], ["'=1+1", "-2", "", "a", "b", "-"]);
}
