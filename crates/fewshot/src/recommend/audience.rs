//! Features of items from who rated them, whatever the ratings were.

use faer::{Mat, MatRef};
use priorwise_core::{Key, fewshot::Ragged, settings::within};
use priorwise_gp::linalg::{Whitener, product};
use rand::RngExt;

use super::Users;
use crate::Error;

/// Added to an item's count of ratings, which shrinks the features of rare items.
const PRIOR_RATINGS: f64 = 5.0;
/// The mean squared length of an item's components: a few genre flags' worth.
const SQUARED_LENGTH: f64 = 6.0;
const POWER_STEPS: usize = 12;

impl Users {
    /// The same users, with 1 + `components` further features for each item: the centred logarithm
    /// of its count of ratings, and its place among the items that the same users rated.
    ///
    /// That place is from the leading singular vectors of the matrix of who rated what, normalised
    /// by rows and columns (Dhillon 2001). The first only repeats the counts, and is left out.
    pub fn with_audiences(mut self, components: usize, key: Key) -> Result<Self, Error> {
        within("components", components, 1..=256)?;
        let (inputs, items) = (self.ratings.inputs(), self.catalogue.rows());
        let item = |row| inputs.row(row)[0] as usize;
        let mut counts = vec![0.0; items];
        (0..inputs.rows()).for_each(|row| counts[item(row)] += 1.0);
        let scales: Vec<_> =
            counts.iter().map(|count| (count + PRIOR_RATINGS).powf(-0.5)).collect();

        // BᵀB·V for the normalised matrix B. V has a column for each item.
        let multiply = |vectors: MatRef<f64>| {
            let mut result = Mat::zeros(vectors.nrows(), items);
            for rated in (0..inputs.tasks()).map(|user| inputs.rows_of(user)) {
                let (mut sum, share) = (vec![0.0; vectors.nrows()], 1.0 / rated.len() as f64);
                for item in rated.clone().map(item) {
                    let terms = sum.iter_mut().zip(vectors.col(item).iter());
                    terms.for_each(|(sum, value)| *sum += share * scales[item] * value);
                }
                for item in rated.map(item) {
                    let terms = result.col_as_slice_mut(item).iter_mut().zip(&sum);
                    terms.for_each(|(entry, sum)| *entry += scales[item] * sum);
                }
            }
            result
        };
        let mut rng = key.rng();
        let mut vectors = Mat::from_fn(components + 1, items, |_, _| rng.random_range(-1.0..1.0));
        // The first vector is nearly known, and the others keep clear of it from the start.
        (0..items).for_each(|item| vectors[(0, item)] = counts[item] * scales[item]);
        for _ in 0..POWER_STEPS {
            vectors = multiply(orthonormal_rows(vectors).as_ref());
        }

        let places =
            Mat::from_fn(components, items, |at, item| vectors[(at + 1, item)] * scales[item]);
        let factor = (SQUARED_LENGTH * items as f64 / (places.squared_norm_l2() + 1e-9)).sqrt();
        let usual = counts.iter().map(|count| f64::ln_1p(*count)).sum::<f64>() / items as f64;
        let mut values = Vec::new();
        for (item, count) in counts.iter().enumerate() {
            values.extend(self.catalogue.row(item));
            values.push(count.ln_1p() - usual);
            values.extend(places.col(item).iter().map(|place| factor * place));
        }
        self.catalogue = Ragged::new(self.catalogue.width() + 1 + components, [items], values)?;
        Ok(self)
    }
}

/// Gram–Schmidt by a Cholesky factor. A row that depends on those above it comes out near zero.
fn orthonormal_rows(rows: Mat<f64>) -> Mat<f64> {
    let mut gram = product(rows.as_ref(), rows.transpose());
    let jitter = 1e-10 * rows.squared_norm_l2() + f64::MIN_POSITIVE;
    (0..gram.nrows()).for_each(|at| gram[(at, at)] += jitter);
    Whitener::new(gram).expect("the jitter makes it definite").apply(rows.as_ref())
}
