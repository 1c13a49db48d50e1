//! One choice of the next point, for a few searches at once.

use std::ops::RangeInclusive;

use priorwise_core::{
    Key, Rng,
    fewshot::{FewShot, Labelled, Predictive, Ragged, Regression},
};
use rand::seq::SliceRandom;

use super::{Acquisition, Domain, Searches, Suggestion, domain};
use crate::{
    Error,
    evaluation::Failure,
    joint::{self, Blocks},
};

/// In a box, each refinement looks around this many of the best points so far.
const LEADERS: usize = 4;
/// A refinement has this many times fewer points than the first, uniform, look.
const THINNING: usize = 8;

/// Some searches of a batch, and the learner that they consult.
pub(super) struct Proposal<'a, L> {
    pub batch: &'a Searches,
    pub searches: std::ops::Range<usize>,
    pub learner: &'a L,
    pub key: Key,
}

impl<L: FewShot<Prediction: Regression>> Proposal<'_, L> {
    /// The most promising point of each search: the best of its `options`, refined in a box.
    pub fn best(
        &self,
        options: Vec<Vec<Suggestion>>,
    ) -> Result<Vec<Suggestion>, Failure<L::Error>> {
        let settings = &self.batch.settings;
        let mut context = self.batch.context(self.searches.clone());
        if let Acquisition::Thompson { shortlist } = settings.acquisition {
            context = self.imagined(&context, &options, shortlist)?;
        }
        let adapted = self.adapt(&context)?;
        let mut leaders = vec![Vec::new(); options.len()];
        self.challenge(&adapted, &mut leaders, options)?;

        if let Domain::Box(ranges) = &self.batch.domain {
            let mut rng = self.key.child("refine").rng();
            // About the distance between neighbours of the first look.
            let mut radius = (settings.samples as f64).powf(-1.0 / ranges.len() as f64).min(0.25);
            for _ in 0..settings.refinements {
                let around = |(search, own): (usize, &Vec<_>)| {
                    self.around(search, own, (ranges, radius), &mut rng)
                };
                let options = self.searches.clone().zip(&leaders).map(around).collect();
                self.challenge(&adapted, &mut leaders, options)?;
                radius /= 2.0;
            }
        }
        Ok(leaders.into_iter().map(|mut own| own.swap_remove(0).1).collect())
    }

    /// Points near a search's `leaders`, and near its best point told, where a sharp peak of the
    /// acquisition often lies.
    fn around(
        &self,
        search: usize,
        leaders: &[(f64, Suggestion)],
        (ranges, radius): (&[RangeInclusive<f64>], f64),
        rng: &mut Rng,
    ) -> Vec<Suggestion> {
        let told = self.batch.best(search).map(|best| &best.point);
        let centres = leaders.iter().map(|(_, leader)| &leader.point).chain(told).cycle();
        let centres = centres.take(self.batch.settings.samples.div_ceil(THINNING));
        centres.map(|centre| Suggestion::free(domain::near(ranges, centre, radius, rng))).collect()
    }

    /// Scores `options`, and keeps the best few of them and of `leaders`, in order.
    fn challenge(
        &self,
        adapted: &L::Adapted,
        leaders: &mut [Vec<(f64, Suggestion)>],
        options: Vec<Vec<Suggestion>>,
    ) -> Result<(), Failure<L::Error>> {
        let settings = &self.batch.settings;
        let prediction = self.predict(adapted, &self.points(&options))?;
        let (means, sds) = (prediction.mean(), prediction.sd());
        let mut moments = means.values().iter().zip(sds.values());
        for ((search, leaders), options) in self.searches.clone().zip(leaders).zip(options) {
            let best = self.batch.best(search).map(|best| settings.goal.merit(best.value));
            for (option, (&mean, &sd)) in options.into_iter().zip(&mut moments) {
                let score = settings.acquisition.score(settings.goal.merit(mean), sd, best);
                let usable = !score.is_nan() && self.batch.is_open(search, &option.point);
                let score = if usable { score } else { f64::NEG_INFINITY };
                let place = leaders.partition_point(|(ahead, _)| *ahead >= score);
                if place < LEADERS {
                    leaders.insert(place, (score, option));
                    leaders.truncate(LEADERS);
                }
            }
        }
        Ok(())
    }

    /// `context`, and a joint draw at the `count` options with the best independent draws. Those
    /// spread over all plausible optima, where the best bounds would crowd around one.
    fn imagined(
        &self,
        context: &Labelled,
        options: &[Vec<Suggestion>],
        count: usize,
    ) -> Result<Labelled, Failure<L::Error>> {
        let points = self.points(options);
        let draws = self.predict(&self.adapt(context)?, &points)?.sample(self.key.child("screen"));
        let merit = |&row: &usize| self.batch.settings.goal.merit(draws.values()[row]);
        let mut rng = self.key.child("order").rng();
        let shortlist = points.gather((0..points.tasks()).map(|task| {
            let mut rows: Vec<_> = points.rows_of(task).collect();
            rows.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
            rows.truncate(count);
            rows.shuffle(&mut rng);
            rows
        }));
        let key = self.key.child("draw");
        let labels = match joint::sample(self.learner, context, &shortlist, Blocks::SINGLE, key) {
            Err(Failure::Learner { cause, .. }) => Err(self.refused(cause)),
            labels => labels,
        }?;
        let drawn = Labelled::new(shortlist, labels).map_err(Error::from)?;
        Ok(context.joined(&drawn).map_err(Error::from)?)
    }

    fn points(&self, options: &[Vec<Suggestion>]) -> Ragged {
        let values = options.iter().flatten().flat_map(|option| &option.point).copied().collect();
        Ragged::new(self.batch.domain.width(), options.iter().map(Vec::len), values)
            .expect("points have the domain's width")
    }

    fn adapt(&self, context: &Labelled) -> Result<L::Adapted, Failure<L::Error>> {
        self.learner.adapt(context, self.key.child("adapt")).map_err(|cause| self.refused(cause))
    }

    /// Every call has the same key, so that a learner that samples scores all points alike.
    fn predict(
        &self,
        adapted: &L::Adapted,
        at: &Ragged,
    ) -> Result<L::Prediction, Failure<L::Error>> {
        let prediction = self.learner.predict(adapted, at, self.key.child("predict"));
        prediction.map_err(|cause| self.refused(cause))
    }

    fn refused(&self, cause: L::Error) -> Failure<L::Error> {
        Failure::Learner { first: self.searches.start, cause }
    }
}
