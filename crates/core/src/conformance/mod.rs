//! Whether an environment keeps the promises that algorithms rely on.
//!
//! Run [`check`] in a test of your own environment. It plays trials with random actions, so it
//! finds the faults that such play reaches, and proves nothing about the rest.

mod probe;

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

use probe::Probe;
use serde::Serialize;

use crate::{Actions, Environment, Key, Rows, Space, Spec};

/// A promise of every [`Environment`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// No space is empty, actions are no images, reward bounds are finite and in order, a trial has
    /// a step, and the spec never changes.
    Spec,
    /// Every array has its shape, and every value is finite and within its space or its bounds.
    /// That holds for continuous actions beyond ±1 too, which a Gaussian policy draws.
    Values,
    /// An episode that has not terminated reaches its time limit at `horizon` steps exactly.
    TimeLimit,
    /// A trial is active for `episodes` episodes. After that it earns nothing and ends no more.
    /// The batch is over when no trial is active.
    Episodes,
    /// Within an episode, the observation to act on is the one that the last step reached.
    Continuity,
    /// The same keys and actions give the same trials.
    Determinism,
    /// A trial depends neither on the others of its batch nor on other batches under way.
    Independence,
    /// An action from outside the space, or a wrong number of actions, gets an error.
    Refusal,
    /// No call panics.
    NoPanic,
}

impl fmt::Display for Promise {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Spec => "has an unusable spec",
            Self::Values => "breaks its spec",
            Self::TimeLimit => "does not keep its time limit",
            Self::Episodes => "miscounts its episodes",
            Self::Continuity => "changes an observation between steps",
            Self::Determinism => "is not determined by its keys",
            Self::Independence => "lets trials affect one another",
            Self::Refusal => "does not refuse bad actions",
            Self::NoPanic => "panics",
        })
    }
}

/// The first broken promise.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("environment `{environment}` {promise}: {detail}")]
pub struct Fault {
    /// The environment's [name](Environment::name).
    pub environment: String,
    /// The promise.
    pub promise: Promise,
    /// What was seen, and at which step.
    pub detail: String,
}

/// What a check has played, not counting its replays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Passed {
    /// Trials.
    pub trials: usize,
    /// Their steps.
    pub steps: usize,
    /// Whether each was played to its end.
    pub finished: bool,
}

/// How much a check plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Check {
    /// Trials in the batch. At least two are played.
    pub trials: usize,
    /// A trial is left unfinished after this many steps.
    pub steps: usize,
    /// Draws the tasks and the actions.
    pub key: Key,
}

impl Default for Check {
    fn default() -> Self {
        Self { trials: 16, steps: 10_000, key: Key::new(0) }
    }
}

/// Tests every [`Promise`] with the default [`Check`].
pub fn check(environment: &dyn Environment) -> Result<Passed, Fault> {
    Check::default().run(environment)
}

type Broken = (Promise, String);

fn ensure(holds: bool, promise: Promise, detail: impl FnOnce() -> String) -> Result<(), Broken> {
    if holds { Ok(()) } else { Err((promise, detail())) }
}

impl Check {
    /// Tests every [`Promise`].
    pub fn run(&self, environment: &dyn Environment) -> Result<Passed, Fault> {
        let outcome = catching(|| self.promises(environment));
        let outcome = outcome.unwrap_or_else(|message| Err((Promise::NoPanic, message)));
        outcome.map_err(|(promise, detail)| Fault {
            environment: environment.name(),
            promise,
            detail,
        })
    }

    fn promises(&self, environment: &dyn Environment) -> Result<Passed, Broken> {
        let spec = environment.spec();
        check_spec(&spec)?;
        let keys = self.key.child("checked").indices(0..self.trials.max(2));
        let begin = |keys: &[Key]| Probe::begin(environment, keys, self.steps);
        let first = begin(&keys)?.finish()?;
        let again = begin(&keys)?.finish()?;
        first.compare(&again, Promise::Determinism, "when it is played again")?;

        let reversed: Vec<Key> = keys.iter().rev().copied().collect();
        let last = keys.len() - 1;
        for (keys, how) in
            [(&reversed[..], "at another place of its batch"), (&keys[last..], "alone")]
        {
            first.compare(&begin(keys)?.finish()?, Promise::Independence, how)?;
        }
        let (mut own, mut other) = (begin(&keys)?, begin(&self.key.child("other").indices(0..2))?);
        while own.step()? {
            other.step()?;
        }
        first.compare(&own, Promise::Independence, "while another batch is under way")?;

        check_refusals(environment, &spec, &keys[..2])?;
        ensure(environment.spec() == spec, Promise::Spec, || "it changes between calls".into())?;
        Ok(first.passed())
    }
}

fn check_spec(spec: &Spec) -> Result<(), Broken> {
    let bounded = |[least, greatest]: [f32; 2]| least <= greatest && (greatest - least).is_finite();
    [
        (
            spec.observation.encoded_width() > 0,
            "its observation space is empty; `Discrete(1)` shows nothing",
        ),
        (spec.action.encoded_width() > 0, "its action space is empty"),
        (!matches!(spec.action, Space::Image(_)), "its actions are images"),
        (
            spec.rewards.is_none_or(bounded),
            "its reward bounds must be finite and in order, or `None`",
        ),
        (spec.episodes > 0, "a trial has no episode"),
        (spec.horizon > 0, "an episode has no step"),
    ]
    .into_iter()
    .try_for_each(|(holds, detail)| ensure(holds, Promise::Spec, || detail.into()))
}

/// Offers bad actions to a batch of two trials.
fn check_refusals(environment: &dyn Environment, spec: &Spec, keys: &[Key]) -> Result<(), Broken> {
    let width = spec.action.width();
    let vectors =
        |width: usize, value| Actions::Continuous(Rows::new(width, vec![value; 2 * width]));
    let mut cases = match spec.action {
        Space::Discrete(count) => vec![
            ("an action past the last", Actions::Discrete(vec![0, count])),
            ("continuous actions", vectors(1, 0.0)),
        ],
        _ => vec![
            ("actions that are NaN", vectors(width, f32::NAN)),
            ("actions that are too long", vectors(width + 1, 0.0)),
            ("discrete actions", Actions::Discrete(vec![0, 0])),
        ],
    };
    cases.push(("one action for two trials", Actions::zeros(&spec.action, 1)));
    cases.push(("three actions for two trials", Actions::zeros(&spec.action, 3)));
    for (case, actions) in cases {
        let mut trials = environment.begin(keys).map_err(probe::breach)?;
        let refused = catching(|| trials.step(&actions).is_err())
            .map_err(|message| (Promise::Refusal, format!("it panics on {case}: {message}")))?;
        ensure(refused, Promise::Refusal, || format!("it accepts {case}"))?;
    }
    Ok(())
}

/// The result of `call`, or the message of its panic.
fn catching<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|panic| {
        let fixed = panic.downcast_ref::<&str>().map(ToString::to_string);
        fixed.or_else(|| panic.downcast_ref::<String>().cloned()).unwrap_or_default()
    })
}
