//! A batch of independent searches: what each has been told, and what it may ask next.

use std::{collections::HashSet, ops::Range};

use priorwise_core::{
    Key,
    fewshot::{FewShot, Labelled, Ragged, Regression, ShapeError},
    settings::within,
};
use rand::seq::SliceRandom;

use super::{
    Acquisition, Domain, Observation, SearchSettings, Suggestion, domain, propose::Proposal,
};
use crate::{Error, evaluation::Failure};

/// The most searches that share a call of the learner, and the points that they aim to stay under.
const SEARCHES_AT_ONCE: usize = 32;
const POINTS_AT_ONCE: usize = 1 << 13;

/// Independent searches that consult a learner together, which is much faster than one by one.
/// In an error, a search is a task and its observations are rows.
#[derive(Clone, Debug)]
pub struct Searches {
    pub(super) domain: Domain,
    pub(super) settings: SearchSettings,
    key: Key,
    records: Vec<Record>,
}

#[derive(Clone, Debug, Default)]
struct Record {
    told: Vec<Observation>,
    /// The [`bits`] of their points.
    visited: HashSet<Vec<u64>>,
    /// Which of them is best.
    best: usize,
}

/// Equal for equal points: adding zero removes the sign of a zero.
fn bits(point: &[f64]) -> Vec<u64> {
    point.iter().map(|x| (x + 0.0).to_bits()).collect()
}

impl Searches {
    /// `count` searches that have been told nothing.
    pub fn new(
        domain: Domain,
        count: usize,
        settings: SearchSettings,
        key: Key,
    ) -> Result<Self, Error> {
        within("searches", count, 1..=1 << 20)?;
        settings.check()?;
        domain.check(count)?;
        if let Domain::Box(ranges) = &domain {
            within("samples", settings.samples, 1..=(1 << 26) / ranges.len())?;
        }
        Ok(Self { domain, settings, key, records: vec![Record::default(); count] })
    }

    /// The next point of each search. It changes nothing, so asking twice gives the same answer.
    pub fn ask<L: FewShot<Prediction: Regression>>(
        &self,
        learner: &L,
    ) -> Result<Vec<Suggestion>, Failure<L::Error>> {
        let points = match &self.domain {
            Domain::Candidates(rows) => rows.lengths().fold(1, usize::max),
            Domain::Box(_) => self.settings.samples,
        };
        let (count, size) =
            (self.records.len(), (POINTS_AT_ONCE / points).clamp(1, SEARCHES_AT_ONCE));
        let mut asked = Vec::with_capacity(count);
        for first in (0..count).step_by(size) {
            let searches = first..count.min(first + size);
            let options = searches.clone().map(|search| self.options(search));
            let options = options.collect::<Result<Vec<_>, _>>()?;
            asked.extend(options.iter().map(|own| own[0].clone()));
            if searches.clone().any(|search| self.consults(search)) {
                let told: usize = searches.clone().map(|search| self.told(search).len()).sum();
                let key = self.key.child("learner").index(first as u64).index(told as u64);
                let proposal = Proposal { batch: self, searches: searches.clone(), learner, key };
                let proposed = searches.zip(proposal.best(options)?);
                for (search, best) in proposed.filter(|(search, _)| self.consults(*search)) {
                    asked[search] = best;
                }
            }
        }
        Ok(asked)
    }

    /// Records the `value` that `search` found at `point`, which need not have been asked for nor
    /// lie in the domain. After an error nothing has changed.
    pub fn tell(&mut self, search: usize, point: &[f64], value: f64) -> Result<(), Error> {
        within("search", search, 0..=self.records.len() - 1)?;
        let (record, goal) = (&mut self.records[search], self.settings.goal);
        let (expected, found, row) = (self.domain.width(), point.len(), record.told.len());
        if found != expected {
            return Err(Error::Told { search, row, cause: ShapeError::Width { expected, found } });
        }
        let mut numbers = point.iter().map(|&x| ("told points", x)).chain([("told values", value)]);
        if let Some((array, value)) = numbers.find(|&(_, x)| !(x as f32).is_finite()) {
            return Err(Error::NotFinite { array, task: search, row, value });
        }
        record.told.push(Observation { point: point.to_vec(), value });
        record.visited.insert(bits(point));
        if goal.merit(value) > goal.merit(record.told[record.best].value) {
            record.best = row;
        }
        Ok(())
    }

    /// Asks and tells `steps` times, with the values that `objective(search, suggestion)` gives.
    /// After an error, all that was told before it remains.
    pub fn run<L: FewShot<Prediction: Regression>>(
        &mut self,
        learner: &L,
        steps: usize,
        mut objective: impl FnMut(usize, &Suggestion) -> f64,
    ) -> Result<(), Failure<L::Error>> {
        for _ in 0..steps {
            for (search, asked) in self.ask(learner)?.iter().enumerate() {
                self.tell(search, &asked.point, objective(search, asked))?;
            }
        }
        Ok(())
    }

    /// All that `search` has been told, in order; nothing if there is no such search.
    pub fn told(&self, search: usize) -> &[Observation] {
        self.records.get(search).map_or(&[], |record| &record.told)
    }

    /// The best observation of `search`, the first of equals.
    pub fn best(&self, search: usize) -> Option<&Observation> {
        self.records.get(search).and_then(|record| record.told.get(record.best))
    }

    /// The best value of `search` after each observation.
    pub fn progress(&self, search: usize) -> Vec<f64> {
        let goal = self.settings.goal;
        let running = self.told(search).iter().scan(f64::NEG_INFINITY, |best, told| {
            *best = goal.merit(told.value).max(*best);
            Some(goal.merit(*best))
        });
        running.collect()
    }

    /// The observations of all searches, a task each: a context, or data to train on.
    pub fn observations(&self) -> Labelled {
        self.context(0..self.records.len())
    }

    pub(super) fn context(&self, searches: Range<usize>) -> Labelled {
        let records = &self.records[searches];
        let told = || records.iter().flat_map(|record| &record.told);
        let lengths = records.iter().map(|record| record.told.len());
        let points = told().flat_map(|told| &told.point).copied().collect();
        let labelled = Ragged::new(self.domain.width(), lengths, points).and_then(|points| {
            let values = points.with_values(1, told().map(|told| told.value).collect())?;
            Labelled::new(points, values)
        });
        labelled.expect("told points have the domain's width")
    }

    /// Whether `search` may ask for `point`.
    pub(super) fn is_open(&self, search: usize, point: &[f64]) -> bool {
        self.settings.repeats || !self.records[search].visited.contains(&bits(point))
    }

    /// Whether the learner chooses the next point of `search`, and not chance.
    fn consults(&self, search: usize) -> bool {
        self.settings.acquisition != Acquisition::Random
            && self.told(search).len() >= self.settings.random_starts
    }

    /// The points that `search` weighs first. Their order is random, which also breaks ties.
    fn options(&self, search: usize) -> Result<Vec<Suggestion>, Error> {
        let key = self.key.child("options").index(search as u64);
        let mut rng = key.index(self.told(search).len() as u64).rng();
        let wanted = if self.consults(search) { usize::MAX } else { 1 };
        match &self.domain {
            Domain::Box(ranges) => {
                let draw = |_| Suggestion::free(domain::anywhere(ranges, &mut rng));
                Ok((0..self.settings.samples.min(wanted)).map(draw).collect())
            }
            Domain::Candidates(all) => {
                let mut rows: Vec<_> = all.rows_of(search % all.tasks()).enumerate().collect();
                rows.shuffle(&mut rng);
                let open = rows.into_iter().filter(|&(_, row)| self.is_open(search, all.row(row)));
                let option =
                    |(at, row)| Suggestion { point: all.row(row).to_vec(), candidate: Some(at) };
                let options: Vec<_> = open.take(wanted).map(option).collect();
                (!options.is_empty()).then_some(options).ok_or(Error::EmptyPool { task: search })
            }
        }
    }
}
