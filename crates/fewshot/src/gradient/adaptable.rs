//! A network as a shared body and a head that adapts, with the scale of its observation noise.

use burn::{
    module::{Module, Param},
    tensor::{Device, Tensor},
};
use priorwise_core::{
    Key, SettingError,
    episodes::{Target, TaskShape},
    settings::within,
};
use priorwise_models::{Net, host, initial_weights};
use priorwise_ops::{Examples, Loss, Network};

use super::{
    Adaptation, Functions,
    functions::outputs,
    objective::{Objective, joined},
    settings::Steps,
};
use crate::{
    Error, Points,
    features::{self, Frozen},
};

/// The most weights that one task may adapt, over all its functions.
const MOST_WEIGHTS: usize = 1 << 27;

/// All of a method but the head's weights. Unless only the last layer adapts, there is no body.
///
/// After [`Adaptable::embed`], rows are the head's inputs. The head's weights are
/// `[sets, parameters]`, and rows that meet several functions are [`Points::repeated`].
#[derive(Module, Debug)]
pub(super) struct Adaptable {
    body: Option<Net>,
    /// ln of the noise's deviation, `[1]`, where that is fitted.
    log_noise: Option<Param<Tensor<1>>>,
    #[module(skip)]
    pub head: Network,
    #[module(skip)]
    pub shape: TaskShape,
    #[module(skip)]
    pub adaptation: Adaptation,
}

impl Adaptable {
    /// Refuses a network that does not fit `shape`, or is too large to hold `functions` times.
    pub fn new(
        shape: TaskShape,
        network: Network,
        adaptation: Adaptation,
        functions: usize,
        key: Key,
        device: &Device,
    ) -> Result<Self, Error> {
        adaptation.check()?;
        for (name, found, needed) in [
            ("network inputs", network.inputs(), shape.inputs),
            ("network outputs", network.outputs(), shape.target.outputs()),
        ] {
            if found != needed {
                let expected = format!("{needed}, as in the tasks");
                return Err(SettingError::new(name, found, expected).into());
            }
        }
        let (body, head) =
            if adaptation.last_layer { network.split_last() } else { (None, network) };
        let adapted = head.parameters().saturating_mul(functions);
        within("adapted weights of one task", adapted, 1..=MOST_WEIGHTS)?;
        let body = body.map(|body| Net::new(body, 1.0, key.child("body"), device));
        Ok(Self { body, log_noise: None, head, shape, adaptation })
    }

    /// Gives real labels a noise scale to fit, if `fit`. Otherwise that scale is 1.
    pub fn with_noise(self, fit: bool, device: &Device) -> Self {
        let start = || Param::from_tensor(Tensor::zeros([1], device));
        Self { log_noise: (fit && self.regresses()).then(start), ..self }
    }

    pub fn regresses(&self) -> bool {
        matches!(self.shape.target, Target::Real(_))
    }

    /// Independent first weights of the head, `[sets, parameters]`.
    pub fn initial(&self, sets: usize, key: Key, device: &Device) -> Tensor<2> {
        let draw = |key| {
            let mut weights = initial_weights(&self.head, 1.0, key);
            let layers = self.head.layers().iter().enumerate();
            for (index, _) in layers.filter(|(_, layer)| layer.fans().is_some()) {
                for weight in &mut weights[self.head.span(index)] {
                    *weight *= self.adaptation.initial_gain as f32;
                }
            }
            weights
        };
        let weights: Vec<_> =
            key.child("head").indices(0..sets).into_iter().flat_map(draw).collect();
        Tensor::<1>::from_data(weights.as_slice(), device).reshape([sets, self.head.parameters()])
    }

    /// Both sets of rows as the head sees them.
    pub fn embed(&self, support: &Points, query: &Points) -> (Points, Points) {
        let Some(body) = &self.body else { return (support.clone(), query.clone()) };
        let (of_support, of_query) =
            features::of_both(body.network(), body.weights(), support, query.inputs.clone());
        (support.with_inputs(of_support), query.with_inputs(of_query))
    }

    /// The head's loss on `examples`, which begin with the rows of `support`.
    pub fn objective(&self, support: &Points, examples: Examples) -> Objective {
        let network = self.head.with_support(&support.counts);
        let loss = if self.regresses() { Loss::Squared } else { Loss::CrossEntropy };
        Objective { network, examples, loss, order: self.adaptation.order }
    }

    /// The head's loss on `query` alone. The support rows only lend their moments.
    pub fn query_objective(&self, support: &Points, mut query: Examples) -> Objective {
        if self.head.couples_rows() {
            query = joined(Examples { shares: support.shares(|_| 0.0), ..support.summed() }, query);
        }
        self.objective(support, query)
    }

    /// `loss`, unchanged in value, with a gradient that fits the noise scale to the likelihood of
    /// `query` under the mixture of each task's `functions`. None of that reaches the weights.
    pub fn fitting_noise(
        &self,
        loss: Tensor<1>,
        weights: impl FnOnce() -> Tensor<2>,
        (support, query): (&Points, &Points),
        functions: usize,
    ) -> Tensor<1> {
        let Some(log_noise) = &self.log_noise else { return loss };
        let support = support.with_inputs(support.inputs.clone().detach()).repeated(functions);
        let queries = host::repeat_each(query.inputs.clone().detach(), functions);
        let means = features::of_queries(&self.head, weights().detach(), &support, queries);
        let nll = outputs(means, functions, Some(log_noise.val().unsqueeze())).nll(query);
        loss + (nll.clone() - nll.detach())
    }

    /// The `count` functions of each task, whose heads `adapt` makes of the embedded support set.
    pub fn functions(
        &self,
        support: &Points,
        count: usize,
        adapt: impl Fn(&Points, Steps) -> Tensor<2>,
    ) -> Functions {
        self.functions_with_noise(support, count, |support, steps| (adapt(support, steps), None))
    }

    /// [`Adaptable::functions`], where `adapt` may also give each function a noise scale of its own.
    /// A task whose descent blows up takes the functions of a guarded one.
    pub fn functions_with_noise(
        &self,
        support: &Points,
        count: usize,
        adapt: impl Fn(&Points, Steps) -> (Tensor<2>, Option<Tensor<4>>),
    ) -> Functions {
        let freeze = |body: &Net| Frozen::new(body.network(), body.weights(), support);
        let body = self.body.as_ref().map(freeze);
        let features =
            body.iter().fold(support.inputs.clone(), |inputs, body| body.forward(inputs));
        let (support, steps) = (support.with_inputs(features), self.adaptation.at_test());
        let repeated = support.repeated(count);
        let (mut heads, mut own_noise) = adapt(&support, steps);
        if !steps.guarded
            && let Some(blown) = self.objective(&repeated, repeated.averaged()).blown(&heads, count)
        {
            let (safe_heads, safe_noise) = adapt(&support, Steps { guarded: true, ..steps });
            heads = replace_tasks(heads, safe_heads, &blown);
            own_noise =
                own_noise.zip(safe_noise).map(|(own, safe)| replace_tasks(own, safe, &blown));
        }
        let log_noise = own_noise.unwrap_or_else(|| match &self.log_noise {
            Some(log_noise) => log_noise.val().unsqueeze(),
            None => host::tensor(vec![0.0], [1; 4], &support.inputs),
        });
        let head = Frozen::new(&self.head, heads, &repeated);
        Functions { body, head, count, log_noise: self.regresses().then_some(log_noise) }
    }
}

/// `values`, with the parts of the `chosen` tasks taken from `others`. What all tasks share has
/// not adapted, and stays.
fn replace_tasks<const D: usize>(
    values: Tensor<D>,
    others: Tensor<D>,
    chosen: &[bool],
) -> Tensor<D> {
    let mut shape = [1; D];
    shape[0] = values.dims()[0];
    if shape[0] < chosen.len() {
        return values;
    }
    let marks = (0..shape[0]).map(|at| f64::from(chosen[at * chosen.len() / shape[0]]));
    let marks = host::tensor(marks.collect(), shape, &values).greater_elem(0.0);
    values.clone().mask_where(marks.expand(values.dims()), others)
}
