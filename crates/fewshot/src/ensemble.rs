//! Ensembles of any method (Lakshminarayanan, Pritzel and Blundell 2017).

use burn::{
    module::{Module, ModuleDisplay},
    tensor::Tensor,
};
use priorwise_core::{Key, SettingError, episodes::TaskShape, fewshot::Ragged, settings::within};
use priorwise_models::host;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::{Error, Method, Points, Prediction, Queries, points::select_rows};

/// The settings of [`Ensemble`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EnsembleSettings {
    /// How many there are.
    pub members: usize,
    /// Whether each member sees its own resample of the support rows, in training and after it.
    /// For a method that needs every class, each class is resampled on its own.
    pub bootstrap: bool,
}

impl Default for EnsembleSettings {
    fn default() -> Self {
        Self { members: 5, bootstrap: false }
    }
}

/// Members with their own weights, noise and losses, whose predictions are mixed evenly.
///
/// They train on the same tasks, and the trainer clips their gradients as one.
#[derive(Module, Debug)]
pub struct Ensemble<M> {
    members: Vec<M>,
    bootstrap: bool,
}

impl<M: Method> Ensemble<M> {
    /// Builds each member from a key of its own.
    pub fn new(
        settings: EnsembleSettings,
        key: Key,
        member: impl FnMut(Key) -> Result<M, Error>,
    ) -> Result<Self, Error> {
        within("members", settings.members, 1..=1000)?;
        let members = key.indices(0..settings.members).into_iter().map(member);
        Self::of(members.collect::<Result<_, _>>()?, settings.bootstrap)
    }

    /// Joins `members`, which may be trained already. They must be for tasks of one shape.
    pub fn of(members: Vec<M>, bootstrap: bool) -> Result<Self, Error> {
        within("members", members.len(), 1..=1000)?;
        let first = members[0].shape();
        if let Some(other) = members.iter().map(M::shape).find(|&shape| shape != first) {
            let expected = format!("{first:?} for every member");
            return Err(SettingError::new("task shape", format!("{other:?}"), expected).into());
        }
        Ok(Self { members, bootstrap })
    }

    /// The members.
    pub fn members(&self) -> &[M] {
        &self.members
    }

    /// Each member with its key.
    fn keyed(&self, key: Key) -> impl Iterator<Item = (&M, Key)> {
        self.members.iter().zip(key.indices(0..self.members.len()))
    }

    fn seen_by(&self, member: &M, support: &Points, key: Key) -> Points {
        match self.bootstrap {
            true => resample(support, member.needs_every_class(), key.child("bootstrap")),
            false => support.clone(),
        }
    }
}

/// Draws each task's rows with replacement (Efron 1979), within equal labels if `by_label`.
fn resample(points: &Points, by_label: bool, key: Key) -> Points {
    let [inputs, labels] = [&points.inputs, &points.labels]
        .map(|tensor| (host::values(tensor.clone()), tensor.dims()[2]));
    let input = |row: usize| &inputs.0[row * inputs.1..][..inputs.1];
    let label = |row: usize| &labels.0[row * labels.1..][..labels.1];
    let mut drawn = Vec::with_capacity(points.tasks() * points.rows());
    for (task, &count) in points.counts.iter().enumerate() {
        let (first, mut rng) = (task * points.rows(), key.index(task as u64).rng());
        // Sorted by value, so that the draw does not depend on the order of the rows.
        let mut rows: Vec<_> = (first..first + count).collect();
        rows.sort_by(|&a, &b| {
            (label(a), input(a)).partial_cmp(&(label(b), input(b))).expect("the rows are finite")
        });
        for group in rows.chunk_by(|&a, &b| !by_label || label(a) == label(b)) {
            drawn.extend(group.iter().map(|_| group[rng.random_range(0..group.len())]));
        }
        drawn.extend(first + count..first + points.rows());
    }
    let [inputs, labels] = [&points.inputs, &points.labels].map(|tensor| {
        select_rows(tensor.clone().flatten(0, 1), drawn.iter().copied()).reshape(tensor.dims())
    });
    Points { inputs, labels, counts: points.counts.clone() }
}

impl<M: Method + ModuleDisplay> Method for Ensemble<M> {
    type Posterior = Vec<M::Posterior>;

    fn shape(&self) -> TaskShape {
        self.members[0].shape()
    }

    fn needs_every_class(&self) -> bool {
        self.members.iter().any(M::needs_every_class)
    }

    fn admit(&self, inputs: &Ragged) -> Result<(), Error> {
        self.members.iter().try_for_each(|member| member.admit(inputs))
    }

    fn loss(&self, support: &Points, query: &Points, key: Key) -> Tensor<1> {
        let loss =
            |(member, key): (&M, Key)| member.loss(&self.seen_by(member, support, key), query, key);
        Tensor::cat(self.keyed(key).map(loss).collect(), 0).mean()
    }

    fn condition(&self, support: &Points, key: Key) -> Self::Posterior {
        let condition =
            |(member, key): (&M, Key)| member.condition(&self.seen_by(member, support, key), key);
        self.keyed(key).map(condition).collect()
    }

    fn predict(&self, posterior: &Self::Posterior, queries: &Queries, key: Key) -> Prediction {
        let each = self.keyed(key).zip(posterior);
        let each = each.map(|((member, key), posterior)| member.predict(posterior, queries, key));
        Prediction::mixture(each.collect()).expect("there are members")
    }
}
