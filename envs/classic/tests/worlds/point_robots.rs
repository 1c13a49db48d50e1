use priorwise_classic::{
    SemiCircle, SemiCircleSettings, Wind, WindSettings,
    semi_circle::{GoalPosterior, Search},
};
use priorwise_core::{Actions, Environment, Key, Rows, evaluate, family::task_of, trace::record};
use rand::RngExt;

#[test]
fn the_posterior_allows_exactly_the_goals_that_explain_the_rewards() {
    let wrapping = SemiCircleSettings { first_angle: 90.0, last_angle: 360.0, ..<_>::default() };
    for settings in [SemiCircleSettings::default(), wrapping] {
        let (family, [first, last]) = (SemiCircle::new(settings).unwrap(), settings.arc());
        for key in Key::new(0).indices(0..20) {
            let (goal, mut rng) = (task_of(&family, key), key.rng());
            let places: Vec<_> =
                (0..40).map(|_| [(); 2].map(|()| rng.random_range(-1.2..1.2))).collect();
            let mut posterior = GoalPosterior::new(settings);
            places.iter().for_each(|&at| posterior.update(at, family.reward(goal, at) > 0.0));
            for angle in (0..200).map(|at| first + (last - first) * (f64::from(at) + 0.5) / 200.0) {
                let same =
                    |&at| family.reward(settings.goal_at(angle), at) == family.reward(goal, at);
                assert_eq!(posterior.allows(angle), places.iter().all(same));
            }
            assert!(posterior.allows(posterior.quantile(rng.random())));
        }
    }
}

#[test]
fn a_sweep_beats_thompson_sampling_and_loses_to_knowing_the_goal() {
    let family = SemiCircle::new(SemiCircleSettings::default()).unwrap();
    let [thompson, resampling, sweep] =
        [Search::Thompson, Search::ThompsonResampling, Search::Sweep].map(|search| {
            let scores = evaluate(&family, None, &family.searching(search), 4000, Key::new(0));
            scores.unwrap().total_reward.mean
        });
    assert!(thompson < resampling && resampling < sweep, "{thompson} {resampling} {sweep}");
    assert!((94.0..96.0).contains(&sweep), "{sweep}");

    // A goal on the diagonal is within 0.2 after six steps of 0.1·√2.
    let settings = SemiCircleSettings { first_angle: 45.0, last_angle: 45.0, ..<_>::default() };
    let (family, key) = (SemiCircle::new(settings).unwrap(), Key::new(0));
    let traces = record(&family, &family.knowing(task_of(&family, key)), &[key]).unwrap();
    assert_eq!(traces[0].episode_returns(), [55.0, 55.0]);
}

#[test]
fn the_wind_adds_to_a_clamped_action() {
    let (family, key) =
        (Wind::new(WindSettings { gust: 0.0, ..<_>::default() }).unwrap(), Key::new(0));
    let ([x, y], mut trials) = (task_of(&family, key), family.begin(&[key]).unwrap());
    let steps = trials.step(&Actions::Continuous(Rows::new(2, vec![7.0, -0.5]))).unwrap();
    assert_eq!(steps.reached.row(0), [0.1 + x, -0.05 + y]);
    assert!((Wind::reward([0.03, 0.54]) - 0.5).abs() < 1e-6);
}

#[test]
fn ignoring_the_wind_loses_a_third_or_more() {
    let family = Wind::new(WindSettings::default()).unwrap();
    let mut totals = [0.0; 2];
    for key in Key::new(0).indices(0..200) {
        for (total, wind) in totals.iter_mut().zip([[0.0; 2], task_of(&family, key)]) {
            let traces = record(&family, &family.knowing(wind), &[key]).unwrap();
            *total += traces[0].rewards.iter().sum::<f32>() / 200.0;
        }
    }
    assert!(totals[0] < totals[1] * 2.0 / 3.0, "{totals:?}");
}
