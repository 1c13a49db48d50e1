//! What an agent's memory holds: recorded trials are shown to it, and a linear map reads it out.

use faer::Mat;
use priorwise_core::{Actions, Actor, Agent, EnvironmentError, Key, Rows, Steps, Trace};
use priorwise_gp::{
    GpError,
    linalg::{Whitener, product},
};

use crate::belief::{BeliefError, check_traces};

/// Why a memory could not be read.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ProbeError {
    #[error("the agent has no recurrent memory")]
    NoMemory,
    #[error("a probe needs rows of the same widths to fit and to test on, with a target for each")]
    Shapes,
    #[error(transparent)]
    Traces(#[from] BeliefError),
    #[error(transparent)]
    Environment(#[from] EnvironmentError),
    #[error(transparent)]
    Fit(#[from] GpError),
}

/// Leads `agent` through `traces` as if it had chosen their actions. `look` sees each step's number
/// and the actor as it chooses, which knows the steps before that one.
pub fn replay(
    agent: &dyn Agent,
    traces: &[&Trace],
    mut look: impl FnMut(usize, &dyn Actor),
) -> Result<(), ProbeError> {
    let (spec, trials) = (agent.spec(), traces.len());
    check_traces(spec, traces)?;
    let longest = traces.iter().map(|trace| trace.len()).max().unwrap_or(0);
    if longest > spec.trial_steps() {
        return Err(EnvironmentError::TrialOver { step: spec.trial_steps() }.into());
    }
    let mut actor = agent.begin(&Key::new(0).indices(0..trials));
    let mut steps = Steps::new(spec, trials);
    let (mut observations, idle) = (steps.reached.clone(), Actions::zeros(&spec.action, 1));
    for step in 0..longest {
        let mut taken = Actions::zeros(&spec.action, 0);
        for (trial, trace) in traces.iter().enumerate() {
            steps.active[trial] = step < trace.len();
            if !steps.active[trial] {
                (steps.reward[trial], steps.end[trial]) = (0.0, None);
                taken.push(idle.get(0));
                continue;
            }
            (steps.reward[trial], steps.end[trial]) = (trace.rewards[step], trace.ends[step]);
            taken.push(trace.actions.get(step));
            observations.row_mut(trial).copy_from_slice(trace.observations.row(step));
            steps.reached.row_mut(trial).copy_from_slice(trace.reached.row(step));
        }
        actor.act(&observations);
        look(step, actor.as_ref());
        actor.observe(&taken, &steps);
    }
    Ok(())
}

/// For each of `traces`, the agent's [memory](Actor::memories) at each step of a [`replay`].
pub fn memories(agent: &dyn Agent, traces: &[&Trace]) -> Result<Vec<Rows>, ProbeError> {
    let mut by_step = Vec::new();
    replay(agent, traces, |_, actor| by_step.push(actor.memories()))?;
    let by_step: Vec<Rows> =
        by_step.into_iter().collect::<Option<_>>().ok_or(ProbeError::NoMemory)?;
    let width = by_step.first().map_or(0, Rows::width);
    let of_trial = |(trial, trace): (usize, &&Trace)| {
        let rows = by_step[..trace.len()].iter().flat_map(|rows| rows.row(trial));
        Rows::new(width, rows.copied().collect())
    };
    Ok(traces.iter().enumerate().map(of_trial).collect())
}

/// Rows of features, each with the row of targets that a probe should read from it.
#[derive(Clone, Debug, PartialEq)]
pub struct Readings {
    /// What the probe sees.
    pub features: Rows,
    /// What it should say.
    pub targets: Rows,
}

/// R² = 1 − Σ‖y − ŷ‖² / Σ‖y − ȳ‖² on `test`, where the affine map ŷ and the mean ȳ are fitted to
/// `fit` by least squares. It is 1 if the targets can be read exactly, about 0 if not at all, and
/// not finite if they never vary.
pub fn explained_variance(fit: &Readings, test: &Readings) -> Result<f64, ProbeError> {
    // A ridge, as a variance, that only keeps constant or repeated features from failing the fit.
    const RIDGE: f64 = 1e-6;
    let widths = |set: &Readings| [set.features.width(), set.targets.width()];
    let paired =
        |set: &Readings| !set.targets.is_empty() && set.features.len() == set.targets.len();
    if widths(fit) != widths(test) || !paired(fit) || !paired(test) {
        return Err(ProbeError::Shapes);
    }
    let [x, test_x] = centred(&fit.features, &test.features);
    let [y, test_y] = centred(&fit.targets, &test.targets);
    let mut gram = product(x.transpose(), x.as_ref());
    (0..x.ncols()).for_each(|at| gram[(at, at)] += RIDGE * x.nrows() as f64);
    let inverse = Whitener::new(gram)?.inverse();
    let weights = product(inverse.as_ref(), product(x.transpose(), y.as_ref()).as_ref());
    let errors = product(test_x.as_ref(), weights.as_ref()) - &test_y;
    Ok(1.0 - errors.squared_norm_l2() / test_y.squared_norm_l2())
}

/// Both sets, less the mean row of `fit`.
fn centred(fit: &Rows, test: &Rows) -> [Mat<f64>; 2] {
    let sum = |at| (0..fit.len()).map(|row| f64::from(fit.row(row)[at])).sum::<f64>();
    let means: Vec<f64> = (0..fit.width()).map(|at| sum(at) / fit.len() as f64).collect();
    [fit, test].map(|rows| {
        Mat::from_fn(rows.len(), rows.width(), |row, at| f64::from(rows.row(row)[at]) - means[at])
    })
}
