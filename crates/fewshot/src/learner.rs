//! What a method defines on tensors, and how that becomes a few-shot learner on host arrays.

use burn::{module::Module, tensor::Tensor};
use priorwise_core::{
    Key,
    episodes::{Episodes, Target, TaskShape},
    fewshot::{FewShot, Labelled, Ragged, ShapeError},
};
use priorwise_models::parameters;

use crate::{Error, Points, Prediction, Queries, points::check_every_class};

/// A meta-learning algorithm. The module's parameters are the prior that it learns.
///
/// Its input has been checked. A task may have no support rows, and must then give the prior.
pub trait Method: Module {
    /// What it keeps of a batch of support sets.
    type Posterior: Send + Sync;

    /// The tasks that it was built for.
    fn shape(&self) -> TaskShape;

    /// Whether a support set that has any rows must have some of each class.
    fn needs_every_class(&self) -> bool {
        false
    }

    /// Refuses finite inputs of the right width that the method still cannot take.
    fn admit(&self, _inputs: &Ragged) -> Result<(), Error> {
        Ok(())
    }

    /// The objective of meta-training, averaged over the tasks, `[1]`.
    fn loss(&self, support: &Points, query: &Points, key: Key) -> Tensor<1>;

    /// Adapts to each support set. The module is outside any graph.
    fn condition(&self, support: &Points, key: Key) -> Self::Posterior;

    /// Predicts each query on its own. Functions that were sampled in
    /// [`Method::condition`] stay the same from call to call.
    fn predict(&self, posterior: &Self::Posterior, queries: &Queries, key: Key) -> Prediction;
}

/// A [`Method`] behind the [`FewShot`] trait: it checks and pads the arrays, and keeps no graph.
#[derive(Clone, Debug)]
pub struct Learner<M> {
    method: M,
    /// Has the type and the device of the method's weights.
    like: Tensor<1>,
}

/// A method's posterior for a batch of tasks.
#[derive(Clone, Debug)]
pub struct Adapted<P> {
    /// What the method kept.
    pub posterior: P,
    tasks: usize,
}

impl<M: Method> Learner<M> {
    /// Wraps `method`, which must have parameters.
    pub fn new(method: M) -> Self {
        let mut like = None;
        let method = parameters::map(&method, |parameter| {
            like.get_or_insert(parameter.values.narrow(0, 0, 1));
            None
        });
        Self { method, like: like.expect("a method has parameters") }
    }

    /// The method, with its weights.
    pub fn method(&self) -> &M {
        &self.method
    }

    pub(crate) fn method_mut(&mut self) -> &mut M {
        &mut self.method
    }

    /// The support sets and the query sets, checked and padded, as [`Method::loss`] takes them.
    pub fn points(&self, episodes: &Episodes) -> Result<(Points, Points), Error> {
        episodes.query.inputs().check_tasks(episodes.tasks())?;
        let support = self.support(&episodes.support)?;
        let query = Points::new(&episodes.query, self.method.shape(), &self.like)?;
        self.method.admit(episodes.query.inputs()).map(|()| (support, query))
    }

    fn support(&self, context: &Labelled) -> Result<Points, Error> {
        if context.inputs().tasks() == 0 {
            return Err(ShapeError::Tasks { expected: 1, found: 0 }.into());
        }
        let shape = self.method.shape();
        let points = Points::new(context, shape, &self.like)?;
        self.method.admit(context.inputs())?;
        if let (Target::Class(classes), true) = (shape.target, self.method.needs_every_class()) {
            check_every_class(context.labels(), classes)?;
        }
        Ok(points)
    }
}

impl<M: Method> FewShot for Learner<M> {
    type Adapted = Adapted<M::Posterior>;
    type Prediction = Prediction;
    type Error = Error;

    fn adapt(&self, context: &Labelled, key: Key) -> Result<Self::Adapted, Error> {
        let support = self.support(context)?;
        Ok(Adapted { posterior: self.method.condition(&support, key), tasks: support.tasks() })
    }

    fn predict(
        &self,
        adapted: &Self::Adapted,
        queries: &Ragged,
        key: Key,
    ) -> Result<Prediction, Error> {
        let refuse = |cause| Error::Array { array: "queries", cause };
        queries.check_tasks(adapted.tasks).map_err(refuse)?;
        let padded = Queries::new(queries, self.method.shape().inputs, &self.like)?;
        self.method.admit(queries)?;
        let prediction = self.method.predict(&adapted.posterior, &padded, key);
        prediction.diverged().map_or(Ok(prediction), |task| Err(Error::Diverged { task }))
    }
}
