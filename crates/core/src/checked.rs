//! The guard between an environment and whatever plays it.

use crate::{Actions, Environment, EnvironmentError, Key, Rows, Spec, Steps, Trials};

/// [`Environment::begin`], with trials that pass on nothing outside the environment's [`Spec`].
///
/// A wrong shape, a value outside its space, or a trial that outlasts its steps becomes an error
/// that names the environment and the step. Trials that [check themselves](Trials::checked_against),
/// as those of a [`TaskFamily`](crate::TaskFamily) do, are not checked twice.
pub fn begin<'a>(
    environment: &'a dyn Environment,
    keys: &[Key],
) -> Result<Box<dyn Trials + 'a>, EnvironmentError> {
    Ok(Box::new(Checked::begin(environment, keys, true)?))
}

pub(crate) struct Checked<'a> {
    environment: &'a dyn Environment,
    trials: Box<dyn Trials + 'a>,
    spec: Spec,
    count: usize,
    /// A copy of the last step, or `None` if the trials check themselves.
    steps: Option<Steps>,
    step: usize,
}

impl<'a> Checked<'a> {
    /// Without `trust`, trials that say that they check themselves are checked all the same.
    pub(crate) fn begin(
        environment: &'a dyn Environment,
        keys: &[Key],
        trust: bool,
    ) -> Result<Self, EnvironmentError> {
        let named = |error: EnvironmentError| error.of(environment);
        let (spec, count) = (environment.spec(), keys.len());
        let trials = environment.begin(keys).map_err(named)?;
        let first = trials.observations();
        check_shape(&spec, first, count, 0).map_err(named)?;
        let trusted = trust && trials.checked_against() == Some(&spec);
        if !trusted {
            check_observations(&spec, first, count, 0).map_err(named)?;
            if count > 0 && trials.over() {
                return Err(named(EnvironmentError::Activity { step: 0 }));
            }
        }
        let steps = (!trusted).then(|| Steps::new(&spec, count));
        Ok(Self { environment, trials, spec, count, steps, step: 0 })
    }

    fn checked_step(&mut self, actions: &Actions) -> Result<&Steps, EnvironmentError> {
        let Self { trials, spec, count, steps, step, .. } = self;
        let Some(steps) = steps else { return trials.step(actions) };
        let taken = trials.step(actions)?;
        check_steps(spec, taken, *count, *step)?;
        let misflagged = |(&now, &before): (&bool, &bool)| if now { !before } else { *step == 0 };
        if taken.active.iter().zip(&steps.active).any(misflagged) {
            return Err(EnvironmentError::Activity { step: *step });
        }
        steps.clone_from(taken);
        check_observations(spec, trials.observations(), *count, *step)?;
        *step += 1;
        if *step >= spec.trial_steps() && !trials.over() {
            return Err(EnvironmentError::Overrun { step: *step - 1 });
        }
        Ok(steps)
    }
}

impl Trials for Checked<'_> {
    fn observations(&self) -> &Rows {
        self.trials.observations()
    }

    fn step(&mut self, actions: &Actions) -> Result<&Steps, EnvironmentError> {
        let environment = self.environment;
        self.checked_step(actions).map_err(|error| error.of(environment))
    }

    fn over(&self) -> bool {
        self.trials.over()
    }

    fn checked_against(&self) -> Option<&Spec> {
        Some(&self.spec)
    }
}

/// Refuses `found` of `what` where there must be `expected`.
pub(crate) fn check_count(
    what: &'static str,
    found: usize,
    expected: usize,
    step: usize,
) -> Result<(), EnvironmentError> {
    if found == expected {
        return Ok(());
    }
    Err(EnvironmentError::Shape { step, what, found, expected })
}

fn check_shape(
    spec: &Spec,
    rows: &Rows,
    count: usize,
    step: usize,
) -> Result<(), EnvironmentError> {
    check_count("values in an observation", rows.width(), spec.observation.width(), step)?;
    // Rows without a width cannot be counted.
    check_count("observations", if rows.width() == 0 { count } else { rows.len() }, count, step)
}

/// Those of finished trials too: an agent reads every row.
fn check_observations(
    spec: &Spec,
    rows: &Rows,
    count: usize,
    step: usize,
) -> Result<(), EnvironmentError> {
    check_shape(spec, rows, count, step)?;
    (0..count).try_for_each(|trial| spec.check_observation(rows.row(trial), step))
}

fn check_steps(
    spec: &Spec,
    steps: &Steps,
    count: usize,
    step: usize,
) -> Result<(), EnvironmentError> {
    check_count("rewards", steps.reward.len(), count, step)?;
    check_count("`active` flags", steps.active.len(), count, step)?;
    check_count("ends", steps.end.len(), count, step)?;
    for (&reward, &active) in steps.reward.iter().zip(&steps.active) {
        // A finished trial earns 0, which may lie outside the bounds.
        if active || !reward.is_finite() {
            spec.check_reward(reward, step)?;
        }
    }
    check_observations(spec, &steps.reached, count, step)
}
