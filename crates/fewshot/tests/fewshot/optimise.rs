//! The ask/tell optimiser, against closed forms and with each kind of learner.

use priorwise_core::{
    Key,
    fewshot::{FewShot, Ragged, Regression},
};
use priorwise_fewshot::{
    Error, Learner, Method,
    gradient::{Adaptation, Bmaml, BmamlSettings},
    optimise::*,
    process::{Aggregator, NeuralProcess, ProcessSettings},
};
use priorwise_gp::{
    ExactGp, RefittedGp,
    kernel::{Correlation, Stationary},
};
use priorwise_ops::{Activation, Network};
use rand::RngExt;

use crate::{
    conformance::{assert_close, cpu},
    gradient::SCALAR,
    toy::{Toy, column, moments, normal},
};

const RULES: [Acquisition; 3] = [
    Acquisition::ExpectedImprovement,
    Acquisition::Ucb { sds: 1.0 },
    Acquisition::Thompson { shortlist: 4 },
];

fn gp() -> ExactGp {
    ExactGp::new(Stationary::isotropic(Correlation::Rbf, 1, 1.0), 1.0, 0.001)
}

fn by(acquisition: Acquisition) -> SearchSettings {
    SearchSettings { acquisition, ..SearchSettings::default() }
}

fn among(candidates: &[f64], settings: SearchSettings) -> Result<Optimiser, Error> {
    Optimiser::new(Domain::Candidates(column(candidates)), settings, Key::new(0))
}

#[test]
fn expected_improvement_matches_known_values_and_keeps_its_order_far_out() {
    let found = [(0.0, 1.0), (0.2, 0.5), (0.3, 0.0), (-0.3, 0.0)];
    let found = found.map(|(gain, sd)| log_expected_improvement(gain, sd).exp());
    assert_close(&found, &[0.398942, 0.315219, 0.3, 0.0], 1e-6, "improvement");
    let far = [-30.0 + 1e-6, -30.0 - 1e-6, -1e3, -1e4].map(|z| log_expected_improvement(z, 1.0));
    // The slope there is about 30.
    assert!((far[0] - far[1] - 6e-5).abs() < 1e-6, "{far:?}");
    assert!(far.is_sorted_by(|a, b| a > b) && far[3].is_finite());
}

#[test]
fn each_rule_weighs_a_sure_gain_against_an_unknown_in_either_direction() {
    // Beside the point told, the label is 1 ± 0.1 better than average; far away it is 0 ± 1.
    for (goal, value) in [(Goal::Maximise, 1.0), (Goal::Minimise, -1.0)] {
        let choice = |acquisition, times: f64| {
            let mut search =
                among(&[0.1, 9.0], SearchSettings { goal, ..by(acquisition) }).unwrap();
            search.tell(&[0.0], times * value).unwrap();
            search.ask(&gp()).unwrap().candidate.unwrap()
        };
        assert_eq!([1.05, 1.15].map(|sds| choice(Acquisition::Ucb { sds }, 1.0)), [0, 1]);
        // The improvements are 0.037 against 0.083, and 0.035 against 0.008.
        assert_eq!([1.0, 2.0].map(|times| choice(Acquisition::ExpectedImprovement, times)), [1, 0]);
    }
}

#[test]
fn refinement_finds_the_peak_of_the_acquisition_in_a_box() {
    // After one label, mean + sd is k + √(1 − k²), which is greatest at k = 1/√2.
    let settings =
        SearchSettings { goal: Goal::Maximise, samples: 64, ..by(Acquisition::Ucb { sds: 1.0 }) };
    let mut searches =
        Searches::new(Domain::Box(vec![0.0..=5.0]), 40, settings, Key::new(0)).unwrap();
    (0..40).for_each(|search| searches.tell(search, &[0.0], 1.0).unwrap());
    let asked = searches.ask(&gp()).unwrap();
    let misses = Vec::from_iter(asked.iter().map(|at| (at.point[0] - 2_f64.ln().sqrt()).abs()));
    // The first look alone would come this near one time in eight.
    assert!(misses.iter().filter(|&&miss| miss < 0.005).count() >= 34, "{misses:?}");
    assert_eq!(asked, searches.ask(&gp()).unwrap());
}

#[test]
fn thompson_draws_whole_functions() {
    // Nine candidates share one value, so the tenth is best half of the time and not a tenth.
    let candidates = Vec::from_iter((0..9).map(|at| f64::from(at) * 1e-4).chain([9.0]));
    let domain = Domain::Candidates(column(&candidates));
    let searches =
        Searches::new(domain, 1000, by(Acquisition::Thompson { shortlist: 10 }), Key::new(0));
    let asked = searches.unwrap().ask(&gp()).unwrap();
    let share = asked.iter().filter(|at| at.candidate == Some(9)).count() as f64 / 1000.0;
    assert!((share - 0.5).abs() < 0.05, "{share}");
}

#[test]
fn each_search_goes_through_its_own_candidates_once_unless_it_may_repeat() {
    let own = Ragged::new(1, [3, 4], vec![0.0, 1.0, 2.0, 5.0, 6.0, 7.0, 8.0]).unwrap();
    for acquisition in RULES.into_iter().chain([Acquisition::Random]) {
        for repeats in [false, true] {
            let settings = SearchSettings { repeats, ..by(acquisition) };
            let domain = Domain::Candidates(own.clone());
            let mut searches = Searches::new(domain, 2, settings, Key::new(0)).unwrap();
            let outcome = searches.run(&gp(), 4, |search, asked| {
                assert_eq!(asked.point, own.row(3 * search + asked.candidate.unwrap()));
                asked.point[0]
            });
            assert_eq!(outcome.err(), (!repeats).then(|| Error::EmptyPool { task: 0 }.into()));
            assert!(repeats || searches.progress(0)[2] == 0.0 && searches.told(1).len() == 3);
        }
    }
}

/// Valleys whose lowest points are normal around ½.
const VALLEYS: Toy = Toy {
    shape: SCALAR,
    shots: 3,
    queries: 8,
    row: |task, _, rng| {
        let input = rng.random_range(-2.0..2.0);
        vec![input, valley(task[0], input)]
    },
};

fn valley(hidden: f64, input: f64) -> f64 {
    0.5 * (input - 0.5 - 0.3 * hidden).abs()
}

/// The mean of the least value after `steps` evaluations, of which the first two are random.
fn regret(learner: &impl FewShot<Prediction: Regression>, rule: Acquisition, steps: usize) -> f64 {
    let settings = SearchSettings { random_starts: 2, samples: 32, refinements: 2, ..by(rule) };
    let mut searches =
        Searches::new(Domain::Box(vec![-2.0..=2.0]), 64, settings, Key::new(0)).unwrap();
    let hidden =
        Vec::from_iter(Key::new(1).indices(0..64).iter().map(|key| normal(&mut key.rng())));
    searches.run(learner, steps, |search, asked| valley(hidden[search], asked.point[0])).unwrap();
    moments(&Vec::from_iter((0..64).map(|search| searches.best(search).unwrap().value)))[0]
}

#[test]
fn a_refitted_gp_beats_random_search_by_each_rule() {
    let random = regret(&gp(), Acquisition::Random, 8);
    for rule in RULES {
        let found = regret(&RefittedGp::default(), rule, 8);
        assert!(found < 0.5 * random, "{rule:?}: {found} against {random}");
    }
}

fn assert_training_helps<M: Method>(method: M) {
    let (untrained, trained) = (Learner::new(method.clone()), VALLEYS.train(method, 1000));
    for rule in RULES {
        let others = regret(&untrained, rule, 4).min(regret(&gp(), Acquisition::Random, 4));
        let found = regret(&trained, rule, 4);
        assert!(found < 0.7 * others, "{rule:?}: {found} against {others}");
    }
}

#[test]
fn bayesian_maml_searches_better_after_training() {
    let adaptation = Adaptation::new(2, 0.01);
    let settings = BmamlSettings { adaptation, particles: 3, ..BmamlSettings::default() };
    let network = Network::dense(&[1, 16, 1], Activation::Relu);
    assert_training_helps(Bmaml::new(SCALAR, network, settings, Key::new(0), &cpu()).unwrap());
}

#[test]
fn a_neural_process_searches_better_after_training() {
    let settings =
        ProcessSettings { width: 16, encoder: 2, decoder: vec![16; 2], ..ProcessSettings::cnp() };
    assert_training_helps(NeuralProcess::new(SCALAR, None, settings, Key::new(0), &cpu()).unwrap());
}

#[test]
fn bayesian_aggregation_survives_crowded_points_that_dwarf_its_prior() {
    let aggregator = Aggregator::Bayesian { basis: 16 };
    let settings = ProcessSettings { aggregator, ..ProcessSettings::cnp() };
    let process = NeuralProcess::new(SCALAR, None, settings, Key::new(0), &cpu()).unwrap();
    let mut search = among(&[0.0], SearchSettings::default()).unwrap();
    for sign in [-1.0, 1.0] {
        (0..10).for_each(|at| search.tell(&[sign * 1e6 + f64::from(at)], 0.0).unwrap());
    }
    assert!(search.ask(&Learner::new(process)).is_ok());
}

#[test]
fn bad_input_is_refused_with_its_place_and_loses_nothing() {
    let says = |error: Error, words: &str| assert!(error.to_string().contains(words), "{error}");
    let settings = SearchSettings::default();
    let inside = |ranges| Optimiser::new(Domain::Box(ranges), settings, Key::new(0)).unwrap_err();
    says(among(&[], settings).unwrap_err(), "task 0 has no candidates");
    says(among(&[0.0, f64::NAN], settings).unwrap_err(), "candidates of task 0, row 1");
    says(among(&[0.0], by(Acquisition::Ucb { sds: f64::NAN })).unwrap_err(), "`sds`");
    says(inside(vec![]), "inputs of the domain");
    says(inside(vec![0.0..=1.0, 1.0..=0.0]), "1.0..=0.0 along input 1");
    says(inside(vec![0.0..=f64::INFINITY]), "along input 0");

    let mut search = among(&[0.0, 1.0, 2.0], settings).unwrap();
    search.tell(&[0.0], 1.0).unwrap();
    let asked = search.ask(&gp()).unwrap();
    says(search.tell(&asked.point, f64::NAN).unwrap_err(), "told values of task 0, row 1");
    says(search.tell(&[f64::INFINITY], 0.0).unwrap_err(), "told points of task 0, row 1");
    says(search.tell(&[1.0, 2.0], 0.0).unwrap_err(), "width 1, found 2");
    let plane = ExactGp::new(Stationary::isotropic(Correlation::Rbf, 2, 1.0), 1.0, 0.1);
    assert!(search.ask(&plane).unwrap_err().to_string().contains("width 2, found 1"));
    assert_eq!((search.told().len(), search.ask(&gp()).unwrap()), (1, asked));
}
