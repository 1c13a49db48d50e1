//! A Gaussian prior over rating functions, learned by empirical Bayes (Yu, Tresp and Schwaighofer
//! 2005).
//!
//! ```text
//! ratings of all items ~ N(μ, K)        K₀ = offset + linear kernel on features + noise
//! ```
//!
//! K is a free matrix. EM moves it from K₀ under an inverse-Wishart prior, and μ from a regression
//! on the features. Each trait of a user is one more entry of that Gaussian.

use faer::{Mat, MatRef};
use priorwise_core::{
    Key, SettingError,
    fewshot::{FewShot, Labelled, Ragged},
    settings::within,
};
use priorwise_gp::linalg::{Whitener, add_product, product};
use serde::{Deserialize, Serialize};

use super::{Users, check_items};
use crate::{Error, Prediction, points};

/// K then takes half a GiB, and a step of EM four such matrices.
const MOST_ENTRIES: usize = 8192;
/// The share of the ratings' variance that EM leaves as noise, so that an item may be rated twice.
const NUGGET: f64 = 0.02;
/// The prior precision of the regression on the features, in ratings.
const RIDGE: f64 = 10.0;
/// Steps on μ alone, before K moves.
const FIRST_STEPS: usize = 2;

/// The settings of [`RatingGp`]. Variances are shares of the variance of all ratings.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RatingGpSettings {
    /// In K₀, the variance of a user's offset.
    pub offset: f64,
    /// In K₀, the mean variance of a user's taste for the features.
    pub taste: f64,
    /// In K₀, the variance that is each rating's own.
    pub noise: f64,
    /// The variance of an item's mean around what its features predict.
    pub quality: f64,
    /// How many users K₀ is worth.
    pub prior_users: f64,
}

impl Default for RatingGpSettings {
    fn default() -> Self {
        Self { offset: 0.125, taste: 0.15, noise: 0.6, quality: 0.1, prior_users: 200.0 }
    }
}

/// The prior. [`RatingGp::step`] overfits in the end, so stop by validation users.
#[derive(Clone, Debug)]
pub struct RatingGp {
    settings: RatingGpSettings,
    /// μ and K, for the items and then the traits.
    mean: Vec<f64>,
    covariance: Mat<f64>,
    /// The centres of their priors.
    base_mean: Vec<f64>,
    base_covariance: Mat<f64>,
    items: usize,
    /// Of all the training ratings.
    variance: f64,
}

/// One user's observed entries, the whitener of their covariance, and their whitened surprise.
#[derive(Clone, Debug)]
pub struct RatingPosterior {
    entries: Vec<usize>,
    whitener: Whitener,
    surprise: Mat<f64>,
}

impl RatingGp {
    /// K₀, with μ fitted to the training `users`.
    pub fn new(users: &Users, settings: RatingGpSettings) -> Result<Self, Error> {
        let RatingGpSettings { offset, taste, noise, quality, prior_users } = settings;
        let shares = [("offset", offset), ("taste", taste), ("noise", noise), ("quality", quality)];
        shares.into_iter().try_for_each(|(name, share)| within(name, share, 1e-6..=1e3))?;
        within("prior_users", prior_users, 0.0..=1e9)?;
        let (catalogue, ratings) = (&users.catalogue, users.ratings.labels().values());
        let (items, entries) = (catalogue.rows(), catalogue.rows() + users.shape().inputs - 1);
        within("items and traits", entries, 1..=MOST_ENTRIES)?;

        let count = ratings.len() as f64;
        let usual = ratings.iter().sum::<f64>() / count;
        let variance = ratings.iter().map(|rating| (rating - usual).powi(2)).sum::<f64>() / count;
        within("variance of the ratings", variance, 1e-12..=1e12)?;
        let features = MatRef::from_row_major_slice(catalogue.values(), items, catalogue.width());
        let alike = product(features, features.transpose());
        let taste = taste * items as f64 / features.squared_norm_l2().max(1e-12);
        let covariance = Mat::from_fn(entries, entries, |a, b| match a.max(b) < items {
            true => variance * (offset + taste * alike[(a, b)] + noise * f64::from(a == b)),
            false => f64::from(a == b),
        });
        let mut mean = regression(users, features, usual)?;
        mean.resize(entries, 0.0);
        let (base_mean, base_covariance) = (mean.clone(), covariance.clone());
        let mut gp =
            Self { settings, mean, covariance, base_mean, base_covariance, items, variance };
        (0..FIRST_STEPS).try_for_each(|_| gp.step_mean(users).map(drop))?;
        Ok(gp)
    }

    /// One step of EM on the training `users`: K ← (n·K + K·G·K + ν·K₀)/(n + ν), for n users and ν
    /// prior users (Yu, Zhu, Lafferty and Gong 2009).
    pub fn step(&mut self, users: &Users) -> Result<(), Error> {
        let (slope, old) = (self.step_mean(users)?, self.covariance.as_ref());
        let (count, prior) = (users.ratings.inputs().tasks() as f64, self.settings.prior_users);
        let blend =
            |a, b| (count * old[(a, b)] + prior * self.base_covariance[(a, b)]) / (count + prior);
        let mut new = Mat::from_fn(old.nrows(), old.ncols(), blend);
        add_product(
            new.as_mut(),
            1.0 / (count + prior),
            product(old, slope.as_ref()).as_ref(),
            old,
        );
        self.covariance = new;
        Ok(())
    }

    /// A Newton step on each entry of μ. Returns G = Σ ααᵀ − P, where P is the inverse covariance
    /// of a user's entries and α is P times their surprise.
    fn step_mean(&mut self, users: &Users) -> Result<Mat<f64>, Error> {
        self.check(users.ratings.inputs())?;
        let (size, precision) = (self.mean.len(), 1.0 / (self.settings.quality * self.variance));
        let pull = |(mean, base): (&f64, &f64)| (base - mean) * precision;
        let mut pulls: Vec<_> = self.mean.iter().zip(&self.base_mean).map(pull).collect();
        let (mut curvatures, mut slope) = (vec![precision; size], Mat::zeros(size, size));
        for user in 0..users.ratings.inputs().tasks() {
            let RatingPosterior { entries, whitener, surprise } =
                self.condition(&users.ratings, user)?;
            let (alpha, inverse) =
                (whitener.apply_transposed(surprise.as_ref()), whitener.inverse());
            for (j, &column) in entries.iter().enumerate() {
                pulls[column] += alpha[(j, 0)];
                curvatures[column] += inverse[(j, j)];
                for (i, &row) in entries.iter().enumerate() {
                    slope[(row, column)] += alpha[(i, 0)] * alpha[(j, 0)] - inverse[(i, j)];
                }
            }
        }
        (0..size).for_each(|at| self.mean[at] += pulls[at] / curvatures[at]);
        Ok(slope)
    }

    fn check(&self, inputs: &Ragged) -> Result<(), Error> {
        points::check("inputs", inputs, 1 + self.mean.len() - self.items)?;
        check_items(inputs, self.items)
    }

    /// The traits are the mean of the user's rows, so a user without ratings has none.
    fn condition(&self, ratings: &Labelled, user: usize) -> Result<RatingPosterior, Error> {
        let (inputs, rows) = (ratings.inputs(), ratings.inputs().rows_of(user));
        within("ratings of a user", rows.len(), 0..=MOST_ENTRIES)?;
        let rating = |row| (inputs.row(row)[0] as usize, ratings.labels().row(row)[0]);
        let own_trait = |column| {
            let sum: f64 = rows.clone().map(|row| inputs.row(row)[column]).sum();
            (self.items + column - 1, sum / rows.len() as f64)
        };
        let traits = (1..inputs.width()).filter(|_| !rows.is_empty()).map(own_trait);
        let (entries, values): (Vec<_>, Vec<_>) = rows.clone().map(rating).chain(traits).unzip();
        let whitener = whitener(Mat::from_fn(entries.len(), entries.len(), |a, b| {
            self.covariance[(entries[a], entries[b])] + NUGGET * self.variance * f64::from(a == b)
        }))?;
        let surprise = Mat::from_fn(entries.len(), 1, |at, _| values[at] - self.mean[entries[at]]);
        Ok(RatingPosterior { surprise: whitener.apply(surprise.as_ref()), entries, whitener })
    }
}

fn whitener(covariance: Mat<f64>) -> Result<Whitener, SettingError> {
    let refuse =
        |_| SettingError::new("scale of the inputs", "extreme", "near that of the ratings");
    Whitener::new(covariance).map_err(refuse)
}

/// Each item's rating by ridge regression on its features and a 1, around the `usual` rating.
fn regression(users: &Users, features: MatRef<f64>, usual: f64) -> Result<Vec<f64>, Error> {
    let (items, width) = features.shape();
    let (mut counts, mut sums) = (vec![0.0; items], Mat::zeros(items, 1));
    for (row, rating) in users.ratings.labels().values().iter().enumerate() {
        let item = users.ratings.inputs().row(row)[0] as usize;
        counts[item] += 1.0;
        sums[(item, 0)] += rating - usual;
    }
    let basis =
        Mat::from_fn(items, width + 1, |i, j| if j < width { features[(i, j)] } else { 1.0 });
    let weighted = Mat::from_fn(width + 1, items, |j, i| counts[i] * basis[(i, j)]);
    let mut precision = product(weighted.as_ref(), basis.as_ref());
    (0..=width).for_each(|at| precision[(at, at)] += RIDGE);
    let pull = product(basis.transpose(), sums.as_ref());
    let weights = product(whitener(precision)?.inverse().as_ref(), pull.as_ref());
    Ok(product(basis.as_ref(), weights.as_ref()).col(0).iter().map(|fit| usual + fit).collect())
}

/// Both steps are deterministic and ignore their key.
impl FewShot for RatingGp {
    type Adapted = Vec<RatingPosterior>;
    type Prediction = Prediction;
    type Error = Error;

    fn adapt(&self, context: &Labelled, _: Key) -> Result<Self::Adapted, Error> {
        self.check(context.inputs())?;
        points::check("labels", context.labels(), 1)?;
        (0..context.inputs().tasks()).map(|user| self.condition(context, user)).collect()
    }

    fn predict(
        &self,
        users: &Self::Adapted,
        queries: &Ragged,
        _: Key,
    ) -> Result<Prediction, Error> {
        const BLOCK: usize = 256;
        queries
            .check_tasks(users.len())
            .map_err(|cause| Error::Array { array: "queries", cause })?;
        self.check(queries)?;
        let (mut means, mut log_sds) = (Vec::new(), Vec::new());
        for (task, RatingPosterior { entries, whitener, surprise }) in users.iter().enumerate() {
            let asked: Vec<_> =
                queries.rows_of(task).map(|row| queries.row(row)[0] as usize).collect();
            for items in asked.chunks(BLOCK) {
                let cross = |a: usize, b: usize| self.covariance[(entries[a], items[b])];
                let cross =
                    whitener.apply(Mat::from_fn(entries.len(), items.len(), cross).as_ref());
                let shifts = product(surprise.transpose(), cross.as_ref());
                for (at, &item) in items.iter().enumerate() {
                    let left = self.covariance[(item, item)] - cross.col(at).squared_norm_l2();
                    means.push(self.mean[item] + shifts[(0, at)]);
                    log_sds.push(0.5 * (left.max(0.0) + NUGGET * self.variance).ln());
                }
            }
        }
        Ok(Prediction::of_normals(&Vec::from_iter(queries.lengths()), means, log_sds))
    }
}
