//! Environments that are broken on purpose, against the check and against the guard.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use priorwise_core::{
    Actions, End, Environment, EnvironmentError, Key, RandomAgent, Rows, Space, Spec, Steps,
    Trials,
    conformance::{Check, Promise, check},
    evaluate,
    evaluation::evaluate_episodes,
    images::ImageShape,
    trace::record,
};
use rand::RngExt;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    NoActions,
    BoundsReversed,
    NanAtStart,
    NanPixel,
    NanReward,
    LargeReward,
    NarrowRows,
    MissingRow,
    MissingReward,
    LateLimit,
    EarlyLimit,
    OverEarly,
    NeverOver,
    AlwaysActive,
    NeverActive,
    EarnsWhenOver,
    StaleObservation,
    GlobalNoise,
    SeedByRow,
    SeedByBatchSize,
    SharedScratch,
    AcceptsAnything,
    PanicsOnBadAction,
    Panics,
}

/// A hand-written environment: two episodes of up to three steps, which action 1 cuts short.
struct Lamp {
    flaw: Flaw,
    shared: AtomicU32,
}

const IMAGE: ImageShape = ImageShape { height: 30, width: 40, channels: 3 };

fn lamp(flaw: Flaw) -> Lamp {
    Lamp { flaw, shared: AtomicU32::new(0) }
}

struct Lamps<'a> {
    lamp: &'a Lamp,
    /// Each trial's brightness, episode, and step within it.
    trials: Vec<(f32, usize, usize)>,
    observations: Rows,
    steps: Steps,
    step: usize,
}

impl Environment for Lamp {
    fn spec(&self) -> Spec {
        Spec {
            observation: Space::Image(IMAGE),
            action: Space::Discrete(if self.flaw == Flaw::NoActions { 0 } else { 4 }),
            rewards: Some(if self.flaw == Flaw::BoundsReversed { [2.0, 1.0] } else { [1.0, 2.0] }),
            episodes: 2,
            horizon: 3,
        }
    }

    fn begin(&self, keys: &[Key]) -> Result<Box<dyn Trials + '_>, EnvironmentError> {
        let brightness = |(row, key): (usize, &Key)| {
            let stream = match self.flaw {
                Flaw::GlobalNoise => key.index(self.shared.fetch_add(1, Relaxed).into()),
                Flaw::SeedByRow => key.index(row as u64),
                Flaw::SeedByBatchSize => key.index(keys.len() as u64),
                _ => *key,
            };
            (stream.rng().random(), 0, 0)
        };
        let trials = keys.iter().enumerate().map(brightness).collect();
        if self.flaw == Flaw::SharedScratch {
            self.shared.store(0, Relaxed);
        }
        let mut observations = Rows::zeros(keys.len(), IMAGE.values());
        if self.flaw == Flaw::NanAtStart {
            observations.row_mut(0)[0] = f32::NAN;
        }
        let steps = Steps::new(&self.spec(), keys.len());
        Ok(Box::new(Lamps { lamp: self, trials, observations, steps, step: 0 }))
    }
}

impl Trials for Lamps<'_> {
    fn observations(&self) -> &Rows {
        &self.observations
    }

    fn step(&mut self, actions: &Actions) -> Result<&Steps, EnvironmentError> {
        let (flaw, count, step) = (self.lamp.flaw, self.trials.len(), self.step);
        let chosen = match actions {
            Actions::Discrete(all) if all.len() == count && all.iter().all(|&one| one < 4) => all,
            _ if flaw == Flaw::AcceptsAnything => return Ok(&self.steps),
            _ if flaw == Flaw::PanicsOnBadAction => panic!("no such action"),
            _ => {
                let (action, space) = (format!("{actions:?}"), Space::Discrete(4));
                return Err(EnvironmentError::Action { step, action, space });
            }
        };
        let horizon =
            3 + usize::from(flaw == Flaw::LateLimit) - usize::from(flaw == Flaw::EarlyLimit);
        let clock = match flaw {
            Flaw::SharedScratch => self.lamp.shared.fetch_add(1, Relaxed) as f32,
            _ => 0.0,
        };
        for (row, (brightness, episode, length)) in self.trials.iter_mut().enumerate() {
            let running = *episode < 2;
            self.steps.active[row] = running || flaw == Flaw::AlwaysActive;
            self.steps.reward[row] =
                f32::from(self.steps.active[row] || flaw == Flaw::EarnsWhenOver);
            self.steps.end[row] = None;
            if running {
                *length += 1;
                self.steps.reached.row_mut(row).fill(*brightness + *length as f32 + clock);
                let limit = (*length >= horizon).then_some(End::TimeLimit);
                self.steps.end[row] = if chosen[row] == 1 { Some(End::Terminal) } else { limit };
            }
            if self.steps.end[row].is_some() {
                (*episode, *length) = (*episode + 1, 0);
                self.observations.row_mut(row).fill(0.0);
            } else if flaw != Flaw::StaleObservation {
                self.observations.row_mut(row).copy_from_slice(self.steps.reached.row(row));
            }
        }
        match (flaw, step) {
            (Flaw::NanPixel, 1) => self.steps.reached.row_mut(0)[1207] = f32::NAN,
            (Flaw::NanReward, 1) => self.steps.reward[0] = f32::NAN,
            (Flaw::LargeReward, 1) => self.steps.reward[0] = 7.0,
            (Flaw::NarrowRows, 1) => self.observations = Rows::zeros(count, 1200),
            (Flaw::MissingRow, 1) => self.steps.reached = Rows::zeros(count - 1, IMAGE.values()),
            (Flaw::MissingReward, 1) => self.steps.reward.truncate(count - 1),
            (Flaw::NeverActive, _) => self.steps.active.fill(false),
            (Flaw::Panics, 1) => panic!("the bulb burst"),
            _ => {}
        }
        self.step += 1;
        Ok(&self.steps)
    }

    fn over(&self) -> bool {
        let mut finished = self.trials.iter().map(|&(_, episode, _)| episode >= 2);
        match self.lamp.flaw {
            Flaw::NeverOver => false,
            Flaw::OverEarly => finished.any(|finished| finished),
            _ => finished.all(|finished| finished),
        }
    }
}

/// The flaws that would make an algorithm panic, hang or learn from a NaN, in a batch of 16.
const DANGEROUS: [(Flaw, &str); 8] = [
    (Flaw::NanAtStart, "the observation at step 0 has NaN at index 0 of 3600"),
    (Flaw::NanPixel, "the observation at step 1 has NaN at index 1207 of 3600"),
    (Flaw::NanReward, "the reward at step 1 is NaN, not a finite number"),
    (Flaw::LargeReward, "the reward at step 1 is 7, outside 1.0 to 2.0"),
    (Flaw::NarrowRows, "the number of values in an observation at step 1 is 1200, not 3600"),
    (Flaw::MissingRow, "the number of observations at step 1 is 15, not 16"),
    (Flaw::MissingReward, "the number of rewards at step 1 is 15, not 16"),
    (Flaw::NeverOver, "a trial goes on after step 5, the last that `episodes` and `horizon` allow"),
];

#[test]
fn a_sound_environment_passes_and_a_long_one_is_cut_short() {
    let passed = check(&lamp(Flaw::None)).unwrap();
    assert!(
        passed.finished && passed.trials == 16 && (32..96).contains(&passed.steps),
        "{passed:?}"
    );
    let brief = Check { steps: 1, ..Check::default() }.run(&lamp(Flaw::None)).unwrap();
    assert!(!brief.finished && brief.steps == 16);
}

#[test]
fn each_flaw_is_caught_and_named() {
    let values = DANGEROUS[..7].iter().map(|&(flaw, detail)| (flaw, Promise::Values, detail));
    for (flaw, promise, detail) in values.chain([
        (Flaw::NoActions, Promise::Spec, "action space is empty"),
        (Flaw::BoundsReversed, Promise::Spec, "in order"),
        (Flaw::LateLimit, Promise::TimeLimit, "at step 2, an episode has the end None after 3"),
        (Flaw::EarlyLimit, Promise::TimeLimit, "after 2 of its 3 steps"),
        (Flaw::OverEarly, Promise::Episodes, "`over` is true, but a trial still has"),
        (Flaw::NeverOver, Promise::Episodes, "goes on after step 5"),
        (Flaw::AlwaysActive, Promise::Episodes, "`active` is true after 2 of 2 episodes"),
        (Flaw::NeverActive, Promise::Episodes, "`active` or `over` is wrong at step 0"),
        (Flaw::EarnsWhenOver, Promise::Episodes, "a finished trial has the reward 1"),
        (Flaw::StaleObservation, Promise::Continuity, "at step 0"),
        (Flaw::GlobalNoise, Promise::Determinism, "differs at step 0 when it is played again"),
        (Flaw::SeedByRow, Promise::Independence, "at another place"),
        (Flaw::SeedByBatchSize, Promise::Independence, "alone"),
        (Flaw::SharedScratch, Promise::Independence, "at step 1 while another batch"),
        (Flaw::AcceptsAnything, Promise::Refusal, "accepts an action past the last"),
        (Flaw::PanicsOnBadAction, Promise::Refusal, "panics on an action past the last: no such"),
        (Flaw::Panics, Promise::NoPanic, "the bulb burst"),
    ]) {
        let fault = check(&lamp(flaw)).unwrap_err();
        assert!(fault.promise == promise && fault.detail.contains(detail), "{flaw:?}: {fault}");
        assert!(fault.to_string().starts_with("environment `Lamp` "));
    }
}

#[test]
fn evaluation_names_the_environment_and_the_step() {
    for (flaw, detail) in DANGEROUS {
        let lamp = lamp(flaw);
        let (agent, key) = (RandomAgent(lamp.spec()), Key::new(0));
        let error = evaluate(&lamp, None, &agent, 16, key).unwrap_err();
        assert_eq!(error.to_string(), format!("environment `Lamp`: {detail}"));
        let recorded = record(&lamp, &agent, &key.indices(0..16)).unwrap_err();
        assert_eq!(recorded.to_string(), error.to_string());
    }
}

#[test]
fn returns_by_episode_agree_with_the_recorded_trials() {
    let (lamp, key) = (lamp(Flaw::None), Key::new(1));
    let agent = RandomAgent(lamp.spec());
    let (scores, episodes) = evaluate_episodes(&lamp, None, &agent, 300, key).unwrap();
    assert_eq!(scores, evaluate(&lamp, None, &agent, 300, key).unwrap());
    let traces = record(&lamp, &agent, &key.indices(0..300)).unwrap();
    assert_eq!(episodes.len(), 2);
    for (episode, found) in episodes.iter().enumerate() {
        let returns: Vec<f64> =
            traces.iter().map(|trace| trace.episode_returns()[episode]).collect();
        let expected = priorwise_core::Summary::of(&returns);
        assert!((found.mean - expected.mean).abs() + (found.ci95 - expected.ci95).abs() < 1e-9);
        // One step, a second with the chance 3/4, and a third with the chance 9/16.
        assert!((found.mean - 37.0 / 16.0).abs() < 2.0 * found.ci95, "{found}");
    }
}
