//! Temperature scaling (Guo et al. 2017): the baseline that a Bayesian classifier has to beat.

use priorwise_core::{
    Key,
    fewshot::{Classification, FewShot, Labelled, Ragged},
};
use priorwise_infer::calibration::Temperature;

use super::{Failure, Tasks, each_batch};
use crate::{Error, Prediction};

/// A classifier whose log probabilities are divided by a temperature. It predicts one function.
#[derive(Clone, Debug)]
pub struct Tempered<L> {
    /// The classifier as it was.
    pub learner: L,
    /// What its log probabilities are divided by.
    pub temperature: Temperature,
}

impl<L: FewShot<Prediction: Classification>> Tempered<L> {
    /// Takes the temperature under which the queries of the `validation` tasks are most likely.
    pub fn fit<'a>(
        learner: L,
        validation: impl Into<Tasks<'a>>,
        key: Key,
    ) -> Result<Self, Failure<L::Error>> {
        let (mut classes, mut probabilities, mut labels) = (0, Vec::new(), Vec::new());
        each_batch(&learner, validation, key, |prediction, batch| {
            let predicted = prediction.probabilities();
            super::metrics::check_class_labels(batch.query.labels(), &predicted)?;
            classes = predicted.width();
            probabilities.extend(predicted.values());
            labels.extend(batch.query.labels().values());
            Ok(())
        })?;
        let rows = [labels.len()];
        let pooled = |width, values| Ragged::new(width, rows, values).map_err(Error::from);
        let temperature = Temperature::fit(&pooled(classes, probabilities)?, &pooled(1, labels)?);
        Ok(Self { learner, temperature: temperature.map_err(Error::from)? })
    }
}

impl<L: FewShot<Prediction: Classification, Error: From<Error>>> FewShot for Tempered<L> {
    type Adapted = L::Adapted;
    type Prediction = Prediction;
    type Error = L::Error;

    fn adapt(&self, context: &Labelled, key: Key) -> Result<L::Adapted, L::Error> {
        self.learner.adapt(context, key)
    }

    fn predict(
        &self,
        adapted: &L::Adapted,
        queries: &Ragged,
        key: Key,
    ) -> Result<Prediction, L::Error> {
        let probabilities = self.learner.predict(adapted, queries, key)?.probabilities();
        let tempered = self.temperature.apply(&probabilities).map_err(Error::from)?;
        Ok(Prediction::of_classes(&tempered))
    }
}
