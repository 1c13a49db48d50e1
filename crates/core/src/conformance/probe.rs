//! A batch of trials under watch.

use rand::RngExt;

use super::{Broken, Passed, Promise, ensure};
use crate::{
    Actions, End, Environment, EnvironmentError, Key, Rng, Spec, Steps, Trials, checked::Checked,
    random::push_random,
};

/// Plays a batch, tests each step, and keeps a digest of it for comparison with a replay.
pub(super) struct Probe<'a> {
    spec: Spec,
    trials: Checked<'a>,
    watched: Vec<Watched>,
    step: usize,
    limit: usize,
}

/// One trial. Its actions depend on its key alone.
struct Watched {
    key: Key,
    rng: Rng,
    /// The chance of keeping the last action. Long runs reach walls and limits that jitter does not.
    persistence: f64,
    action: Key,
    episode: usize,
    episode_step: usize,
    /// Of the first observation, and then of each step.
    digests: Vec<u64>,
}

pub(super) fn breach(error: EnvironmentError) -> Broken {
    let promise = match error.cause() {
        EnvironmentError::Overrun { .. } | EnvironmentError::Activity { .. } => Promise::Episodes,
        _ => Promise::Values,
    };
    (promise, error.cause().to_string())
}

impl<'a> Probe<'a> {
    pub(super) fn begin(
        environment: &'a dyn Environment,
        keys: &[Key],
        limit: usize,
    ) -> Result<Self, Broken> {
        let trials = Checked::begin(environment, keys, false).map_err(breach)?;
        let watch = |(trial, &key): (usize, &Key)| {
            let mut rng = key.child("probe").rng();
            let persistence = [0.0, 0.5, 0.9, 0.99][rng.random_range(0..4)];
            let digests = vec![digest(trials.observations().row(trial))];
            let action = Key::new(rng.random());
            Watched { key, rng, persistence, action, episode: 0, episode_step: 0, digests }
        };
        let watched = keys.iter().enumerate().map(watch).collect();
        Ok(Self { spec: environment.spec(), trials, watched, step: 0, limit })
    }

    /// Takes a step, unless the batch is over or has reached its limit.
    pub(super) fn step(&mut self) -> Result<bool, Broken> {
        const REACH: f32 = 3.0;
        let (finished, step) = (self.is_finished(), self.step);
        ensure(self.trials.over() == finished, Promise::Episodes, || {
            let left = if finished { "no trial has" } else { "a trial still has" };
            format!("after {step} steps `over` is {}, but {left} an episode left", !finished)
        })?;
        if finished || step >= self.limit {
            return Ok(false);
        }
        let mut actions = Actions::zeros(&self.spec.action, 0);
        for Watched { rng, persistence, action, .. } in &mut self.watched {
            if !rng.random_bool(*persistence) {
                *action = Key::new(rng.random());
            }
            push_random(&mut actions, &self.spec.action, REACH, &mut action.rng());
        }
        let steps = self.trials.step(&actions).map_err(breach)?.clone();
        for (trial, watched) in self.watched.iter_mut().enumerate() {
            let next = self.trials.observations().row(trial);
            watched
                .follow(&self.spec, &steps, trial, next)
                .map_err(|(promise, detail)| (promise, format!("at step {step}, {detail}")))?;
        }
        self.step += 1;
        Ok(true)
    }

    pub(super) fn finish(mut self) -> Result<Self, Broken> {
        while self.step()? {}
        Ok(self)
    }

    fn is_finished(&self) -> bool {
        self.watched.iter().all(|watched| watched.episode >= self.spec.episodes)
    }

    pub(super) fn passed(&self) -> Passed {
        let steps = self.watched.iter().map(|watched| watched.digests.len() - 1).sum();
        Passed { trials: self.watched.len(), steps, finished: self.is_finished() }
    }

    /// Finds the earliest step in which a trial of `replay` differs from the same trial here.
    pub(super) fn compare(&self, replay: &Self, promise: Promise, how: &str) -> Result<(), Broken> {
        let difference = |again: &Watched| {
            let first = self.watched.iter().find(|first| first.key == again.key)?;
            first.digests.iter().zip(&again.digests).position(|(first, again)| first != again)
        };
        match replay.watched.iter().filter_map(difference).min() {
            None => Ok(()),
            Some(0) => Err((promise, format!("a trial starts differently {how}"))),
            Some(at) => Err((promise, format!("a trial differs at step {} {how}", at - 1))),
        }
    }
}

impl Watched {
    /// Takes in the row `trial` of `steps`, after which the agent is shown `next`.
    fn follow(
        &mut self,
        spec: &Spec,
        steps: &Steps,
        trial: usize,
        next: &[f32],
    ) -> Result<(), Broken> {
        let (reward, reached, end) =
            (steps.reward[trial], steps.reached.row(trial), steps.end[trial]);
        let (running, episodes) = (self.episode < spec.episodes, spec.episodes);
        ensure(steps.active[trial] == running, Promise::Episodes, || {
            format!("`active` is {} after {} of {episodes} episodes", !running, self.episode)
        })?;
        if !running {
            return ensure(reward == 0.0 && end.is_none(), Promise::Episodes, || {
                format!("a finished trial has the reward {reward} and the end {end:?}")
            });
        }
        self.episode_step += 1;
        let on_time = match end {
            None => self.episode_step < spec.horizon,
            Some(End::TimeLimit) => self.episode_step == spec.horizon,
            Some(End::Terminal) => true,
        };
        ensure(on_time, Promise::TimeLimit, || {
            let (length, horizon) = (self.episode_step, spec.horizon);
            format!("an episode has the end {end:?} after {length} of its {horizon} steps")
        })?;
        ensure(end.is_some() || next == reached, Promise::Continuity, || {
            "`observations` differs from `reached`, though the episode goes on".into()
        })?;
        if end.is_some() {
            (self.episode, self.episode_step) = (self.episode + 1, 0);
        }
        // No one acts on what a finished trial shows.
        let next = if self.episode < episodes { next } else { &[] };
        let outcome = [reward, end.map_or(-1.0, |end| f32::from(end as u8))];
        self.digests.push(digest(outcome.iter().chain(reached).chain(next)));
        Ok(())
    }
}

/// Multiplies and rotates, so that a change in any one value changes the result.
fn digest<'a>(values: impl IntoIterator<Item = &'a f32>) -> u64 {
    values.into_iter().fold(1, |digest: u64, value| {
        (digest ^ u64::from(value.to_bits())).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    })
}
