//! The surrogates, and how each is tuned and scored.

use std::sync::Arc;

use priorwise_core::{
    episodes::TaskSource,
    fewshot::{FewShot, Regression},
};
use priorwise_fewshot::{
    MetaTrainer, Training,
    heads::{HeadSettings, Noise},
    optimise::{Acquisition, SearchSettings},
    process::{Aggregator, NeuralProcess, ProcessSettings},
};
use priorwise_gp::{Feature, HierarchicalGp, RefittedGp, kernel::Correlation};
use priorwise_ops::{Activation, Network};
use priorwise_run::report::Plot;
use priorwise_tasks::GpDraws;
use serde_json::{Value, json};

use super::{
    BASELINE, Budget, RULES,
    archive::Archive,
    family::{Family, REACH},
};
use crate::reproduce::{
    Tier,
    cell::Measured,
    few_shot::{self, Keys},
    workplace::Bench,
};

/// One family at one budget.
#[derive(Clone, Copy)]
pub(super) struct Contest {
    pub family: Family,
    pub tier: Tier,
    pub budget: Budget,
    pub keys: Keys,
}

impl Contest {
    fn search_settings(&self, acquisition: Acquisition, random_starts: usize) -> SearchSettings {
        let (samples, refinements) =
            (self.budget.samples, if self.tier == Tier::Smoke { 0 } else { 4 });
        SearchSettings { acquisition, random_starts, samples, refinements, ..Default::default() }
    }

    /// Tunes the surrogate and its number of random starts under the first rule, and then the rule.
    /// Reports the winner on the test problems.
    fn measure<L: FewShot<Prediction: Regression>>(
        &self,
        method: &str,
        surrogates: &[(Value, L)],
        starts: &[usize],
        rules: &[(&str, Acquisition)],
    ) -> anyhow::Result<Measured> {
        let Self { family, budget: Budget { evaluations, samples, .. }, keys, .. } = *self;
        let validation = family.problems(self.budget.validation, samples, keys.validation)?;
        let validate = |learner: &L, rule, starts| {
            let (settings, key) =
                (self.search_settings(rule, starts), keys.validation.child("search"));
            let searches = validation.search(learner, settings, evaluations, key)?;
            anyhow::Ok(validation.regret(&searches, evaluations))
        };
        let pairs =
            surrogates.iter().flat_map(|one| starts.iter().map(move |&starts| (one, starts)));
        let (((described, learner), starts), first) =
            few_shot::tune(pairs, |&((_, learner), starts), _| {
                validate(learner, rules[0].1, starts).map(|regret| (regret.clone(), regret.mean()))
            })?;
        let mut by_rule = Vec::new();
        let (&(_, rule), ()) = few_shot::tune(rules, |&&(name, rule), _| {
            let regret =
                if by_rule.is_empty() { first.clone() } else { validate(learner, rule, starts)? };
            by_rule.push((name, regret.summary()));
            Ok(((), regret.mean()))
        })?;

        let (setting, settings) = (family.name(), self.search_settings(rule, starts));
        let test = family.problems(self.budget.test, samples, keys.test)?;
        let searches = test.search(learner, settings, 2 * evaluations, keys.sampling)?;
        let regret = |after| test.regret(&searches, after);
        let mut measured = Measured::new(json!({ "surrogate": described, "search": settings }));
        measured
            .score(setting, "regret", regret(evaluations).summary())
            .score(setting, "regret_early", regret(evaluations / 2).summary())
            .score(setting, "regret_late", regret(2 * evaluations).summary())
            .curve(setting, (1..=2 * evaluations).map(|after| (after as f64, regret(after).mean())))
            .against(BASELINE, [setting, "regret"], regret(evaluations));
        for (name, regret) in by_rule.into_iter().filter(|_| rules.len() > 1) {
            measured.score(setting, &format!("validation_regret_{name}"), regret);
        }
        let picture = test.picture(&format!("{method} on {setting}"), &searches, evaluations);
        measured.plots.extend(picture.map(Plot::from));
        Ok(measured)
    }

    /// The refitted GP's priors on the lengths are shares of the domain, and its noise is small.
    pub fn refitted_gps(&self) -> Vec<(Value, RefittedGp)> {
        let shares: &[f64] =
            if self.tier == Tier::Smoke { &[0.3] } else { &[0.04, 0.08, 0.15, 0.3, 0.6] };
        let mut gps = Vec::new();
        for correlation in [Correlation::Matern52, Correlation::Rbf] {
            for share in shares {
                for length_spread in [0.4, 1.0] {
                    let lengths = Some(vec![share * 2.0 * REACH; self.family.dimensions()]);
                    gps.push(RefittedGp {
                        correlation,
                        lengths,
                        length_spread,
                        noise_share: 0.01,
                        noise_spread: 1.0,
                        ..Default::default()
                    });
                }
            }
        }
        gps.into_iter().map(|gp| (json!(gp), gp)).collect()
    }

    /// The widths of the network that a process puts its inputs through, if any, and its settings.
    pub fn process(&self, method: &str) -> (Option<[usize; 4]>, ProcessSettings, Training) {
        let size = |full: usize| if self.tier == Tier::Smoke { 4 } else { full };
        let shared = ProcessSettings {
            head: Some(HeadSettings::Gaussian(Noise::AtLeast(5e-4))),
            prior_share: 0.0,
            ..ProcessSettings::cnp()
        };
        let training = Training {
            iterations: self.budget.updates,
            tasks: size(16),
            learning_rate: 3e-3,
            max_norm: 1.0,
            ..Training::default()
        };
        if method == "tnp" {
            // Only the GP draws are stationary.
            let wavelengths = (self.family == Family::GpDraws).then_some([0.3, 12.0]);
            let aggregator = Aggregator::Transformer { heads: 2, layers: 2, wavelengths };
            let decoder = vec![size(64)];
            return (
                None,
                ProcessSettings { width: size(32), encoder: 3, aggregator, decoder, ..shared },
                training,
            );
        }
        let features = [self.family.dimensions(), size(64), size(64), size(24)];
        let (aggregator, decoder) = (Aggregator::Bayesian { basis: size(16) }, vec![size(32)]);
        (
            Some(features),
            ProcessSettings { width: size(16), encoder: 2, aggregator, decoder, ..shared },
            training,
        )
    }

    pub fn run(&self, bench: &Bench, method: &str) -> anyhow::Result<Measured> {
        let Self { family, budget, keys, .. } = *self;
        let rules = &RULES[..budget.rules];
        let archive = || Archive::new(family, budget.tasks, keys.training);
        match method {
            "random" => {
                let unused = [(Value::Null, RefittedGp::default())];
                self.measure(method, &unused, &[1], &[("random", Acquisition::Random)])
            }
            BASELINE => self.measure(method, &self.refitted_gps(), &[1, 3, 5, 7], rules),
            "gp-oracle" => {
                self.measure(method, &[(Value::Null, GpDraws::default().oracle()?)], &[1], rules)
            }
            "hierarchical-gp" => {
                let features = vec![Feature::Number; family.dimensions()];
                let (gp, _) = HierarchicalGp::fit(&archive()?.0, &features, keys.weights)?;
                self.measure(method, &[(Value::Null, gp)], &[1], rules)
            }
            _ => {
                let (features, settings, training) = self.process(method);
                let chosen =
                    json!({ "features": features, "process": settings, "training": training });
                let features = features.map(|widths| Network::dense(&widths, Activation::Tanh));
                let (archive, key) = (Arc::new(archive()?), keys.training.child("splits"));
                let process = NeuralProcess::new(
                    archive.shape(),
                    features,
                    settings,
                    keys.weights,
                    &bench.device,
                )?;
                let trainer = MetaTrainer::new(process, archive, training, key)?;
                let learner = few_shot::train(bench, "process", trainer)?;
                self.measure(method, &[(chosen, learner)], &[1], rules)
            }
        }
    }
}
