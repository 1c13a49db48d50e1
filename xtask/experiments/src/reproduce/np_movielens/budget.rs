//! What each tier spends. All settings were tuned at seed 100.

use priorwise_fewshot::{
    Training,
    active::InformationGain,
    gradient::Adaptation,
    recommend::{EmbeddingSettings, RatingGpSettings, RatingProcessSettings},
};
use serde::{Deserialize, Serialize};

use super::{
    COUNTS, SHARES,
    learners::{Course, Descending},
    protocol::{Known, Scored, Search, Setting},
};
use crate::reproduce::Tier;

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    /// How many of the five are run.
    pub folds: usize,
    /// How many of the five fifths of a user's ratings are held out in turn.
    pub turns: usize,
    /// Of the features from who rated a film.
    pub components: usize,
    pub settings: Vec<Setting>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Budget {
    pub plan: Plan,
    /// With its factors.
    pub svd_plus_plus: (Course, usize),
    pub multitask: Descending,
    pub maml: Descending,
    /// With its most steps of EM.
    pub gp: (RatingGpSettings, usize),
    pub process: (Course, RatingProcessSettings),
    pub searches: Vec<Search>,
}

pub fn budget(tier: Tier) -> Budget {
    let smoke = tier == Tier::Smoke;
    let size = |usual: usize| if smoke { 2 } else { usual };
    let (folds, members, checks) = match tier {
        Tier::Smoke => (1, 1, 1),
        Tier::Quick => (1, 1, 4),
        Tier::Full => (5, 3, 4),
    };
    let course = Course {
        embedding: EmbeddingSettings { width: size(32), ..EmbeddingSettings::default() },
        training: Training {
            iterations: size(800),
            tasks: size(32),
            learning_rate: 2.5e-3,
            ..Training::default()
        },
        support: 6..=320,
        queries: 64,
        members,
        checks,
    };
    let descending = |course, adaptation, descents: &[(usize, f64)]| Descending {
        course,
        hidden: vec![size(32)],
        adaptation,
        descents: descents[..if smoke { 1 } else { descents.len() }].into(),
    };
    let process = RatingProcessSettings { basis: size(32), width: size(32), implicit: true };

    let one_by_one = Search {
        scored: Scored::HeldOut,
        gain: InformationGain { draws: 1, candidates: size(32), targets: size(32) },
        rounds: (1..=20).map(Known::Count).collect(),
    };
    let by_shares = Search {
        scored: Scored::Remainder,
        gain: InformationGain { draws: 1, candidates: 128, targets: 32 },
        rounds: [10, 20, 35, 50, 65, 80].map(Known::Percent).into(),
    };
    let held_out = COUNTS.into_iter().chain(SHARES).map(|known| (Scored::HeldOut, known));
    let all = held_out.chain(SHARES.map(|known| (Scored::Remainder, known))).collect();
    let (settings, searches) = match tier {
        Tier::Smoke => (
            vec![(Scored::HeldOut, COUNTS[0])],
            vec![Search { rounds: vec![COUNTS[0]], ..one_by_one }],
        ),
        Tier::Quick => (all, vec![one_by_one]),
        Tier::Full => (all, vec![one_by_one, by_shares]),
    };
    Budget {
        plan: Plan { folds, turns: folds, components: size(48), settings },
        svd_plus_plus: (course.clone(), size(32)),
        multitask: descending(
            Course { support: 0..=0, ..course.clone() },
            Adaptation::new(0, 0.0),
            &[(2, 0.03), (5, 0.05), (10, 0.1), (30, 0.1)],
        ),
        maml: descending(
            course.clone(),
            Adaptation::new(size(5), 0.15),
            &[1, 2, 3, 5, 10, 20].map(|steps| (steps, 0.15)),
        ),
        gp: (RatingGpSettings::default(), size(6)),
        process: (course, process),
        searches,
    }
}
