//! Users' ratings, and the few-shot tasks that are made of them.

use std::ops::RangeInclusive;

use priorwise_core::{
    Key,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    fewshot::{Labelled, Ragged},
    settings::within,
};
use rand::{
    RngExt,
    distr::weighted::WeightedIndex,
    seq::{SliceRandom, index::sample},
};

use super::{check_catalogue, check_items};
use crate::{Error, points};

/// A task for each user, and the catalogue of the items that they rate.
#[derive(Clone, Debug, PartialEq)]
pub struct Users {
    pub(super) ratings: Labelled,
    pub(super) catalogue: Ragged,
}

impl Users {
    /// Refuses values that are not finite, unknown items, and users without ratings.
    pub fn new(ratings: Labelled, catalogue: Ragged) -> Result<Self, Error> {
        let inputs = ratings.inputs();
        check_catalogue(&catalogue)?;
        within("users", inputs.tasks(), 1..=usize::MAX)?;
        points::check("inputs", inputs, inputs.width())?;
        points::check("labels", ratings.labels(), 1)?;
        check_items(inputs, catalogue.rows())?;
        within("fewest ratings of a user", inputs.lengths().min().unwrap_or(0), 1..=usize::MAX)?;
        Ok(Self { ratings, catalogue })
    }

    /// Each user's rows.
    pub fn ratings(&self) -> &Labelled {
        &self.ratings
    }

    /// Each item's features.
    pub fn catalogue(&self) -> &Ragged {
        &self.catalogue
    }

    /// The widths of the rows.
    pub fn shape(&self) -> TaskShape {
        TaskShape { inputs: self.ratings.inputs().width(), target: Target::Real(1) }
    }

    /// The training, validation and test users of fold number `fold`. One `key` makes each user a
    /// test user in one of the `folds`. The validation users are half as many.
    ///
    /// Each part has its users by rising number of ratings, so that batches need little padding,
    /// and each user's ratings in random order.
    pub fn fold(&self, fold: usize, folds: usize, key: Key) -> Result<[Self; 3], Error> {
        let (inputs, mut rng) = (self.ratings.inputs(), key.rng());
        let users = inputs.tasks();
        within("folds", folds, 2..=1000)?;
        within("fold", fold, 0..=folds - 1)?;
        within("users", users, 2 * folds..=usize::MAX)?;
        let mut rows: Vec<Vec<_>> = (0..users).map(|user| inputs.rows_of(user).collect()).collect();
        rows.iter_mut().for_each(|own| own.shuffle(&mut rng));
        rows.shuffle(&mut rng);
        let [start, end] = [fold, fold + 1].map(|at| at * users / folds);
        rows.rotate_left(start);
        let (test, rest) = rows.split_at_mut(end - start);
        let (validation, training) = rest.split_at_mut(test.len() / 2);
        Ok([training, validation, test].map(|part| {
            part.sort_by_key(Vec::len);
            let ratings = self.ratings.gather(part.iter().map(|own| own.iter().copied()));
            Self { ratings, catalogue: self.catalogue.clone() }
        }))
    }
}

/// Users as tasks to train on. A user is drawn in proportion to the number of ratings, so that all
/// ratings count alike, and gives a random support set and other ratings as queries.
#[derive(Clone, Debug)]
pub struct UserTasks {
    users: Users,
    chances: WeightedIndex<usize>,
    support: RangeInclusive<usize>,
    queries: usize,
}

impl UserTasks {
    /// A batch has one size of support set, log-uniform over `support`, but a fifth of a user's
    /// ratings is always left. At most `queries` of those that are left are queries.
    pub fn new(
        users: Users,
        support: RangeInclusive<usize>,
        queries: usize,
    ) -> Result<Self, Error> {
        within("largest support set", *support.end(), *support.start()..=1 << 30)?;
        within("queries", queries, 1..=1 << 30)?;
        let chances = WeightedIndex::new(users.ratings.inputs().lengths());
        Ok(Self { chances: chances.expect("every user has ratings"), users, support, queries })
    }
}

impl TaskSource for UserTasks {
    fn shape(&self) -> TaskShape {
        self.users.shape()
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        let (ratings, mut rng) = (&self.users.ratings, key.rng());
        let (least, most) = (*self.support.start(), *self.support.end());
        let [low, high] = [least, most + 1].map(|size| (size as f64).ln_1p());
        let size = (rng.random_range(low..=high).exp_m1() as usize).clamp(least, most);
        let draw = |_| {
            let own = ratings.inputs().rows_of(rng.sample(&self.chances));
            let known = size.min(own.len() * 4 / 5);
            let rows = sample(&mut rng, own.len(), own.len().min(known + self.queries));
            let mut support: Vec<_> = rows.iter().map(|row| own.start + row).collect();
            let query = support.split_off(known);
            (support, query)
        };
        let (support, query): (Vec<_>, Vec<_>) = (0..tasks).map(draw).unzip();
        Episodes { support: ratings.gather(support), query: ratings.gather(query) }
    }
}
