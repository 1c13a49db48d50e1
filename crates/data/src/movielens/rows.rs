//! MovieLens as the arrays that few-shot learners take.

use std::collections::BTreeSet;

use priorwise_core::fewshot::{Labelled, Ragged};

use super::{Film, MovieLens, Traits, User};

impl MovieLens {
    /// What [`MovieLens::ratings`] takes from the stars, so that labels lie around zero.
    pub const USUAL_STARS: f64 = 3.5;

    /// A task for each user and a row for each rating, whose label is the stars less
    /// [`MovieLens::USUAL_STARS`]. The input is the film's position in `films` and, if every user
    /// has traits, (age − 35)/12 and 1 for a woman or 0 for a man.
    pub fn ratings(&self) -> Labelled {
        let traits = if self.users.iter().all(|user| user.traits.is_some()) { 2 } else { 0 };
        let (mut inputs, mut labels) = (Vec::new(), Vec::new());
        for User { traits: own, ratings, .. } in &self.users {
            let numbers = |own: &Traits| [(f64::from(own.age) - 35.0) / 12.0, own.female.into()];
            let own = own.as_ref().map(numbers).unwrap_or_default();
            for rating in ratings {
                inputs.push(rating.film.into());
                inputs.extend(&own[..traits]);
                labels.push(f64::from(rating.stars) - Self::USUAL_STARS);
            }
        }
        let lengths = self.users.iter().map(|user| user.ratings.len());
        let inputs = Ragged::new(1 + traits, lengths, inputs).expect("a row for each rating");
        let labels = inputs.with_values(1, labels).expect("a label for each rating");
        Labelled::new(inputs, labels).expect("the rows are the same")
    }

    /// One task with a row for each film: a flag for each genre, in alphabetical order, and then
    /// ln(1 + years before the newest film), less its mean. An unknown year gives 0.
    pub fn film_features(&self) -> Ragged {
        let genres: BTreeSet<_> = self.films.iter().flat_map(|film| &film.genres).collect();
        let newest = self.films.iter().filter_map(|film| film.year).max().unwrap_or_default();
        let age = |film: &Film| film.year.map(|year| f64::from(newest - year).ln_1p());
        let ages: Vec<_> = self.films.iter().filter_map(age).collect();
        let usual = ages.iter().sum::<f64>() / ages.len() as f64;
        let mut values = Vec::new();
        for film in &self.films {
            values.extend(genres.iter().map(|genre| f64::from(film.genres.contains(genre))));
            values.push(age(film).map_or(0.0, |age| age - usual));
        }
        Ragged::new(genres.len() + 1, [self.films.len()], values).expect("a row for each film")
    }
}
