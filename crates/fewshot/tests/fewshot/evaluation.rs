//! Metrics and active learning, on learners whose scores are known in closed form.

use std::f64::consts::{LN_2, TAU};

use burn::tensor::{Device, Tensor};
use priorwise_core::{
    Key,
    episodes::{Episodes, TaskSource},
    fewshot::{FewShot, Labelled, Ragged},
    images::ImageShape,
};
use priorwise_fewshot::{
    Error, Outputs, Prediction,
    active::{Pick, acquire, choose},
    evaluation::{self, Failure, PerTask, Tasks, Tempered},
};
use priorwise_models::DiagonalGaussian;
use priorwise_tasks::SinesAndLines;

fn column(tasks: &[&[f64]]) -> Ragged {
    Ragged::new(1, tasks.iter().map(|task| task.len()), tasks.concat()).unwrap()
}

fn rows(inputs: &[&[f64]], labels: &[&[f64]]) -> Labelled {
    Labelled::new(column(inputs), column(labels)).unwrap()
}

/// Tasks without support rows.
fn tasks(inputs: &[&[f64]], labels: &[&[f64]]) -> Episodes {
    let none = vec![&[][..]; inputs.len()];
    Episodes { support: rows(&none, &none), query: rows(inputs, labels) }
}

/// Predicts from each input x alone, and refuses an infinite one.
enum Known {
    /// N(0, x²).
    Spread,
    /// N(x, 1).
    Centre,
    /// Class 1 with probability x.
    Chance,
}

impl FewShot for Known {
    type Adapted = ();
    type Prediction = Prediction;
    type Error = Error;

    fn adapt(&self, _: &Labelled, _: Key) -> Result<(), Error> {
        Ok(())
    }

    fn predict(&self, (): &(), queries: &Ragged, _: Key) -> Result<Prediction, Error> {
        let like = Tensor::<1>::zeros([1], &Device::flex());
        let padded = priorwise_fewshot::Queries::new(queries, 1, &like)?;
        let x = padded.inputs.unsqueeze_dim::<4>(1);
        let gaussian = |mean, log_sd| Outputs::Gaussian(DiagonalGaussian { mean, log_sd });
        let outputs = match self {
            Self::Spread => gaussian(x.zeros_like(), x.log()),
            Self::Centre => gaussian(x.clone(), x.zeros_like()),
            Self::Chance => Outputs::Logits(Tensor::cat(vec![1.0 - x.clone(), x], 3).log()),
        };
        Ok(outputs.predict(&padded.counts))
    }
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64]) {
    let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5);
    assert!(close && found.len() == expected.len(), "{found:?} is not {expected:?}");
}

#[test]
fn regression_scores_are_means_within_each_task() {
    // The 90% interval of N(x, 1) is x ± 1.6449.
    let episodes = tasks(&[&[0.0], &[1.0, 1.0, 1.0]], &[&[2.0], &[2.64, -0.65, 1.0]]);
    let scores = evaluation::regression(&Known::Centre, &episodes, Key::new(0)).unwrap();
    let mse = [4.0, (1.64_f64.powi(2) + 1.65_f64.powi(2)) / 3.0];
    assert_close(&scores.mse.0, &mse);
    assert_close(&scores.nll.0, &mse.map(|mse| (mse + TAU.ln()) / 2.0));
    assert_close(&scores.coverage90.0, &[0.0, 2.0 / 3.0]);
    assert_eq!(scores.mse.summary().n, 2);
    let paired = scores.mse.minus(&PerTask(mse.map(|mse| mse - 1.0).into())).unwrap().summary();
    assert_close(&[paired.mean, paired.ci95], &[1.0, 0.0]);
}

#[test]
fn classification_scores_match_a_worked_example() {
    let episodes = tasks(&[&[0.95, 0.05], &[0.65, 0.35]], &[&[1.0, 1.0], &[1.0, 0.0]]);
    let scores = evaluation::classification(&Known::Chance, &episodes, Key::new(0)).unwrap();
    assert_close(&scores.accuracy.0, &[0.5, 1.0]);
    assert_close(&scores.nll.0, &[-(0.95_f64 * 0.05).ln() / 2.0, -0.65_f64.ln()]);
    assert_close(&[scores.calibration.ece.mean, scores.calibration.mce.mean], &[0.40, 0.45]);
    let diagram: Vec<_> = scores.calibration.diagram.iter().flat_map(|&(x, y)| [x, y]).collect();
    assert_close(&diagram, &[0.65, 1.0, 0.95, 0.5]);
}

#[test]
fn the_interval_of_the_ece_counts_tasks_and_not_queries() {
    // In one overconfident bin, the ECE is the confidence less the mean of the tasks' accuracies.
    let labels: Vec<&[f64]> = (0..400).map(|at| [&[0.0; 9][..], &[1.0; 9]][at % 2]).collect();
    let episodes = tasks(&[&[0.95; 9][..]; 400], &labels);
    let scores = evaluation::classification(&Known::Chance, &episodes, Key::new(0)).unwrap();
    let (ece, expected) = (scores.calibration.ece, 1.96 * 0.5 / 20.0);
    assert!((ece.mean - 0.45).abs() < 1e-5 && (ece.ci95 / expected - 1.0).abs() < 0.15, "{ece}");
}

#[test]
fn a_fitted_temperature_brings_confidence_down_to_accuracy() {
    // Odds of 9 to 1 are right three times in four, and √9 = 3.
    let (episodes, key) = (tasks(&[&[0.9], &[0.9; 3]], &[&[0.0], &[1.0; 3]]), Key::new(0));
    let tempered = Tempered::fit(Known::Chance, &episodes, key).unwrap();
    assert_close(&[tempered.temperature.value()], &[2.0]);
    let scores = evaluation::classification(&tempered, &episodes, key).unwrap();
    assert_close(&scores.nll.0, &[4.0_f64.ln(), -0.75_f64.ln()]);
    assert_close(&[scores.calibration.ece.mean], &[0.0]);
}

#[test]
fn batches_keep_every_task_in_order_and_drawn_ones_differ() {
    let (source, key) = (SinesAndLines::default(), Key::new(0));
    let episodes = source.episodes(70, key);
    let whole = Known::Centre.predict(&(), episodes.query.inputs(), key).unwrap();
    let batched = evaluation::score(&Known::Centre, &episodes, key, evaluation::mse).unwrap();
    assert_eq!(batched, evaluation::mse(&whole, episodes.query.labels()).unwrap());

    let drawn = Tasks::Drawn(&source, 70, key);
    assert!(drawn.batches().unwrap().count() > 1);
    let mut scores = evaluation::score(&Known::Centre, drawn, key, evaluation::mse).unwrap().0;
    scores.sort_by(f64::total_cmp);
    scores.dedup();
    assert_eq!(scores.len(), 70);
}

#[test]
fn a_mode_is_covered_by_the_functions_that_match_it_best() {
    let function = |modes: [[f64; 2]; 3]| modes.map(|tasks| PerTask(tasks.into())).to_vec();
    let errors = [
        function([[1.0, 5.0], [2.0, 4.0], [3.0, 6.0]]),
        function([[9.0, 2.0], [8.0, 1.0], [7.0, f64::NAN]]),
        function([[0.0, 3.0], [0.0, 0.0], [0.1, 1.0]]),
    ];
    let covered = evaluation::mode_coverage;
    assert_eq!(covered(&errors, f64::INFINITY).unwrap().0, [2.0, 1.0]);
    assert_eq!(covered(&errors[..2], 6.0).unwrap().0, [1.0, 1.0]);
    assert_eq!(covered(&errors[..2], 0.5).unwrap().0, [0.0, 0.0]);
    assert!(covered(&[], 1.0).is_err());
    assert!(covered(&[errors[0].clone(), errors[1][..2].to_vec()], 1.0).is_err());

    let probabilities = Ragged::new(2, [2], vec![0.5, 0.5, 0.75, 0.25]).unwrap();
    let entropy = evaluation::cross_entropy(&probabilities, &column(&[&[0.0, 1.0]])).unwrap();
    assert_close(&entropy.0, &[1.5 * LN_2]);
}

#[test]
fn the_joint_likelihood_mixes_whole_classifiers() {
    let sure = |classes: [f64; 2]| Ragged::new(2, [3], classes.repeat(3)).unwrap();
    let classifiers = [sure([0.2, 0.8]), sure([0.8, 0.2])];
    let joint = evaluation::joint_cross_entropy(&classifiers, &column(&[&[1.0; 3]])).unwrap();
    assert_close(&joint.0, &[-((0.512_f64 + 0.008) / 2.0).ln() / 3.0]);
}

/// The expected values are from scikit-image 0.26's `structural_similarity`, with
/// `gaussian_weights=True, sigma=1.5, use_sample_covariance=False, data_range=1`.
#[test]
fn ssim_matches_scikit_image() {
    for (height, width, channels, expected) in [
        (11, 11, 1, 0.728_290_415_256_046),
        (16, 13, 1, 0.737_275_880_075_514),
        (12, 15, 3, 0.721_913_358_629_333),
    ] {
        let shape = ImageShape { height, width, channels };
        let image = |pixel: fn(f64) -> f64| {
            let pixels = (0..shape.values()).map(|at| pixel(at as f64));
            Ragged::new(shape.values(), [1], pixels.collect()).unwrap()
        };
        let first = image(|i| 0.5 + 0.5 * (0.37 * i).sin());
        let second = image(|i| 0.4 + 0.3 * (0.37 * i + 0.5).sin() + 0.1 * (0.011 * i * i).cos());
        let found = evaluation::ssim(&first, &second, shape).unwrap().mean();
        assert!((found - expected).abs() < 1e-12, "{found} for {shape}");
        assert_close(&evaluation::ssim(&first, &first, shape).unwrap().0, &[1.0]);
    }
}

#[test]
fn errors_name_the_cause() {
    let key = Key::new(0);
    let message = |inputs: &[&[f64]], labels: &[&[f64]]| {
        let scores = evaluation::classification(&Known::Chance, &tasks(inputs, labels), key);
        scores.unwrap_err().to_string()
    };
    let mut many = [&[0.5][..]; 40];
    assert!(message(&[], &[]).contains("`tasks` is 0"));
    assert!(message(&[&[0.5]], &[&[2.0]]).contains("the label 2"));
    many[35] = &[];
    assert!(
        message(&many, &many.map(|task| &[0.0][..task.len()])).contains("task 35 has no queries")
    );
    many[35] = &[f64::INFINITY];
    let refused = message(&many, &[&[0.0][..]; 40]);
    assert!(refused.contains("task 3, row 0") && refused.contains("is task 32"), "{refused}");

    let (one, two) = (column(&[&[0.0]]), column(&[&[0.0, 0.0]]));
    let prediction = Known::Centre.predict(&(), &one, key).unwrap();
    let says = |found: Result<PerTask, Error>, text| found.unwrap_err().to_string().contains(text);
    assert!(says(evaluation::mse(&prediction, &two), "the labels do not fit"));
    assert!(says(evaluation::coverage(&prediction, &one, 1.0), "`level`"));
    assert!(says(evaluation::accuracy(&prediction, &one), "`classes` is 0"));
    assert!(says(evaluation::ssim(&one, &one, ImageShape::grey(1)), "`height` is 1"));
    assert!(says(PerTask(vec![1.0]).minus(&PerTask::default()), "expected 1 tasks"));
}

#[test]
fn entropy_picks_the_widest_prediction_and_moves_its_label() {
    let start = tasks(&[&[1.0, 9.0, 3.0], &[4.0, 0.5]], &[&[10.0, 11.0, 12.0], &[13.0, 14.0]]);
    let round = |episodes| acquire(&Known::Spread, episodes, Pick::Entropy, Key::new(0));
    let first = round(&start).unwrap();
    let second = round(&first).unwrap();
    assert_eq!(second.support, rows(&[&[9.0, 3.0], &[4.0, 0.5]], &[&[11., 12.], &[13., 14.]]));
    assert_eq!(second.query, rows(&[&[1.0], &[]], &[&[10.0], &[]]));
    assert_eq!(round(&second), Err(Failure::Tasks(Error::EmptyPool { task: 1 })));
}

#[test]
fn classes_are_picked_nearest_to_even_odds_and_random_picks_are_uniform() {
    let pool = [&[0.9, 0.4, 0.2][..]; 3000];
    let episodes = tasks(&pool, &pool);
    let picks = |pick| {
        choose(&Known::Chance, &episodes.support, episodes.query.inputs(), pick, Key::new(0))
    };
    assert_eq!(picks(Pick::Entropy).unwrap(), [1; 3000]);
    let random = picks(Pick::Random).unwrap();
    for row in 0..3 {
        assert!(random.iter().filter(|&&pick| pick == row).count().abs_diff(1000) < 100);
    }
}
