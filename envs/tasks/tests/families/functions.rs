use std::collections::BTreeSet;

use priorwise_core::{
    Key,
    episodes::{Episodes, TaskSource},
    fewshot::{FewShot, Predictive},
};
use priorwise_tasks::{GpDraws, GpKernel, Objectives, TestFunction};

use crate::mean;

#[test]
fn a_batch_of_gp_draws_shares_its_sizes() {
    let family = GpDraws { dimensions: 2, ..GpDraws::default() };
    let (mut contexts, mut totals) = (BTreeSet::new(), BTreeSet::new());
    for key in Key::new(0).indices(0..600) {
        let Episodes { support, query } = family.episodes(2, key);
        let [shown, hidden] = [support, query].map(|part| Vec::from_iter(part.inputs().lengths()));
        assert!(shown[0] == shown[1] && hidden[0] == hidden[1] && hidden[0] >= 3);
        contexts.insert(shown[0]);
        totals.insert(shown[0] + hidden[0]);
    }
    assert!(contexts.into_iter().eq(3..=46));
    assert_eq!(totals.last(), Some(&49));
    assert_eq!(GpDraws { support: 3..=47, ..family.clone() }.check().unwrap_err().name, "support");
    assert_eq!(GpDraws { length: 0.0..=1.0, ..family }.check().unwrap_err().name, "length");
}

/// The mean log density of a query.
fn score(learner: &impl FewShot, episodes: &Episodes) -> f64 {
    let adapted = learner.adapt(&episodes.support, Key::new(0)).unwrap();
    let prediction = learner.predict(&adapted, episodes.query.inputs(), Key::new(0)).unwrap();
    mean(prediction.log_prob(episodes.query.labels()).unwrap())
}

#[test]
fn the_oracle_comes_close_to_knowing_the_hyperparameters() {
    for (kernel, tasks, gap) in [(GpKernel::Rbf, 1000, 0.08), (GpKernel::Periodic, 100, 0.4)] {
        let family = GpDraws { sizes_per_batch: false, ..GpDraws::tnp(kernel) };
        let (episodes, truths) = family.draw(tasks, Key::new(0));
        let (oracle, told): (Vec<f64>, Vec<f64>) = (truths.iter().enumerate())
            .map(|(task, truth)| {
                let own = episodes.select(&[task]);
                (score(&family.oracle_through(truth).unwrap(), &own), score(truth, &own))
            })
            .unzip();
        let (oracle, told) = (mean(oracle), mean(told));
        assert!(oracle < told && told < oracle + gap, "{kernel:?}: {oracle}, {told}");
        assert!(kernel != GpKernel::Rbf || (oracle - 1.48).abs() < 0.08, "{oracle}");
    }
}

#[test]
fn objectives_are_least_where_they_say() {
    let minima = [(TestFunction::Branin, 0.397887), (TestFunction::Hartmann3, -3.86278)];
    for (function, least) in minima {
        assert!((function.at(function.minimiser()) - least).abs() < 1e-5);
        let family = Objectives { queries: 5000, ..Objectives::new(function) };
        let (Episodes { query, .. }, objectives) = family.draw(10, Key::new(0));
        for (task, objective) in objectives.iter().enumerate() {
            assert!(objective.minimiser().iter().all(|x| (0.0..=1.0).contains(x)));
            let labels = &query.labels().values()[query.labels().rows_of(task)];
            let regret = objective.regret(labels.iter().copied().fold(f64::MAX, f64::min));
            assert!((0.0..0.2).contains(&regret), "{regret}");
            let corner = function.at(&vec![0.0; function.dimensions()]);
            assert!(
                (objective.regret(objective.at(&objective.shift)) - corner + least).abs() < 1e-5
            );
        }
        assert!(mean(query.labels().values().iter().copied()).abs() < 0.2);
        assert_eq!(Objectives { shift: 0.0..=0.2, ..family }.check().unwrap_err().name, "shift");
    }
    let other = [(5.0 - std::f64::consts::PI) / 15.0, 12.275 / 15.0];
    assert!((TestFunction::Branin.at(&other) - 0.397887).abs() < 1e-6);
}
