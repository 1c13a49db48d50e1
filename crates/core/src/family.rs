//! A distribution over tasks, written one step at a time, and its batched form.

use crate::{
    Action, Actions, End, Environment, EnvironmentError, Key, Rng, Rows, Spec, Steps, Trials,
    checked::check_count, environment::short_name,
};

/// The result of one action.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    /// The step's reward.
    pub reward: f32,
    /// Whether the task itself ended the episode. Time limits are applied for you.
    pub terminal: bool,
}

/// A distribution over Markov decision processes.
///
/// Implementing it gives an [`Environment`], with batching, time limits, resets and checks.
pub trait TaskFamily: Send + Sync {
    /// What stays fixed through a trial and is hidden from the agent.
    type Task;
    /// What changes within an episode.
    type State;

    /// The spaces and the lengths of episodes and trials.
    fn spec(&self) -> Spec;

    /// What errors call it: by default, the name of its type.
    fn name(&self) -> String {
        short_name::<Self>()
    }

    /// Draws a task from the prior.
    fn sample_task(&self, rng: &mut Rng) -> Self::Task;

    /// Draws the first state of an episode.
    fn start(&self, task: &Self::Task, rng: &mut Rng) -> Self::State;

    /// Takes one action.
    fn advance(
        &self,
        task: &Self::Task,
        state: &mut Self::State,
        action: Action<'_>,
        rng: &mut Rng,
    ) -> Outcome;

    /// Writes what the agent sees of `state`, over every value of an earlier observation.
    fn observe(&self, state: &Self::State, observation: &mut [f32]);
}

/// The hidden task of the trial that `key` starts, for oracles and scoring.
pub fn task_of<F: TaskFamily>(family: &F, key: Key) -> F::Task {
    draw_task(family, key).0
}

fn draw_task<F: TaskFamily>(family: &F, key: Key) -> (F::Task, Rng) {
    let mut rng = task_rng(key);
    (family.sample_task(&mut rng), rng)
}

/// The generator that draws the task of the trial that `key` starts, and then its starts and moves.
pub(crate) fn task_rng(key: Key) -> Rng {
    key.child("environment").rng()
}

struct Trial<F: TaskFamily> {
    task: F::Task,
    state: F::State,
    rng: Rng,
    episode: usize,
    episode_step: usize,
}

struct Batch<'a, F: TaskFamily> {
    family: &'a F,
    spec: Spec,
    trials: Vec<Trial<F>>,
    observations: Rows,
    steps: Steps,
    step: usize,
}

impl<F: TaskFamily> Environment for F {
    fn spec(&self) -> Spec {
        TaskFamily::spec(self)
    }

    fn name(&self) -> String {
        TaskFamily::name(self)
    }

    fn begin(&self, keys: &[Key]) -> Result<Box<dyn Trials + '_>, EnvironmentError> {
        begin_on(self, keys.iter().map(|&key| draw_task(self, key)))
    }
}

/// Starts one trial on each of `tasks`, which are chosen and not drawn. Each comes with the
/// generator for its starts and moves.
pub fn begin_on<F: TaskFamily>(
    family: &F,
    tasks: impl ExactSizeIterator<Item = (F::Task, Rng)>,
) -> Result<Box<dyn Trials + '_>, EnvironmentError> {
    let (spec, count) = (TaskFamily::spec(family), tasks.len());
    let mut observations = Rows::zeros(count, spec.observation.width());
    let mut trials = Vec::with_capacity(count);
    for (row, (task, mut rng)) in tasks.enumerate() {
        let state = family.start(&task, &mut rng);
        family.observe(&state, observations.row_mut(row));
        spec.check_observation(observations.row(row), 0)?;
        trials.push(Trial { task, state, rng, episode: 0, episode_step: 0 });
    }
    let steps = Steps::new(&spec, count);
    Ok(Box::new(Batch { family, spec, trials, observations, steps, step: 0 }))
}

impl<F: TaskFamily> Trials for Batch<'_, F> {
    fn observations(&self) -> &Rows {
        &self.observations
    }

    fn step(&mut self, actions: &Actions) -> Result<&Steps, EnvironmentError> {
        let Self { family, spec, trials, observations, steps, step } = self;
        check_count("actions", actions.count(), trials.len(), *step)?;
        for (row, trial) in trials.iter_mut().enumerate() {
            (steps.reward[row], steps.end[row]) = (0.0, None);
            steps.active[row] = trial.episode < spec.episodes;
            if !steps.active[row] {
                continue;
            }
            let action = actions.get(row);
            if !action.is_in(&spec.action) {
                return Err(refusal(action, spec, *step));
            }
            let outcome = family.advance(&trial.task, &mut trial.state, action, &mut trial.rng);
            family.observe(&trial.state, steps.reached.row_mut(row));
            spec.check_reward(outcome.reward, *step)?;
            spec.check_observation(steps.reached.row(row), *step)?;
            trial.episode_step += 1;
            steps.reward[row] = outcome.reward;
            steps.end[row] = match outcome.terminal {
                true => Some(End::Terminal),
                false => (trial.episode_step >= spec.horizon).then_some(End::TimeLimit),
            };
            if steps.end[row].is_some() {
                (trial.episode, trial.episode_step) = (trial.episode + 1, 0);
                trial.state = family.start(&trial.task, &mut trial.rng);
                family.observe(&trial.state, observations.row_mut(row));
                spec.check_observation(observations.row(row), *step)?;
            } else {
                observations.row_mut(row).copy_from_slice(steps.reached.row(row));
            }
        }
        *step += 1;
        Ok(steps)
    }

    fn over(&self) -> bool {
        self.trials.iter().all(|trial| trial.episode >= self.spec.episodes)
    }

    fn checked_against(&self) -> Option<&Spec> {
        Some(&self.spec)
    }
}

#[cold]
fn refusal(action: Action<'_>, spec: &Spec, step: usize) -> EnvironmentError {
    const SHOWN: usize = 8;
    let action = match action {
        Action::Continuous(values) if values.len() > SHOWN => {
            format!("a vector that {}", spec.action.misfit(values))
        }
        _ => format!("{action:?}"),
    };
    EnvironmentError::Action { step, action, space: spec.action.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Space;

    /// Action 0 walks on; action 1 stops the episode and earns `prize`.
    struct Walk {
        prize: f32,
    }

    impl TaskFamily for Walk {
        type Task = ();
        type State = f32;

        fn spec(&self) -> Spec {
            let (observation, action) = (Space::Continuous(1), Space::Discrete(2));
            Spec { observation, action, rewards: None, episodes: 2, horizon: 2 }
        }

        fn sample_task(&self, _: &mut Rng) {}

        fn start(&self, (): &(), _: &mut Rng) -> f32 {
            0.0
        }

        fn advance(&self, (): &(), place: &mut f32, action: Action<'_>, _: &mut Rng) -> Outcome {
            *place += 1.0;
            let terminal = action.index() == 1;
            Outcome { reward: if terminal { self.prize } else { 0.0 }, terminal }
        }

        fn observe(&self, place: &f32, observation: &mut [f32]) {
            observation[0] = *place;
        }
    }

    #[test]
    fn termination_time_limit_and_trial_end_are_distinct() {
        let mut trials = Walk { prize: 5.0 }.begin(&Key::new(0).indices(0..2)).unwrap();
        let actions = Actions::Discrete(vec![0, 1]);
        assert_eq!(trials.step(&actions).unwrap().end, [None, Some(End::Terminal)]);
        assert_eq!(trials.observations().row(0), [1.0]);

        let steps = trials.step(&actions).unwrap().clone();
        assert_eq!(steps.end, [Some(End::TimeLimit), Some(End::Terminal)]);
        assert_eq!((steps.reached.row(0), trials.observations().row(0)), (&[2.0][..], &[0.0][..]));

        let steps = trials.step(&actions).unwrap();
        assert_eq!((&steps.active, &steps.reward), (&vec![true, false], &vec![0.0, 0.0]));
        assert!(!trials.over());
        trials.step(&actions).unwrap();
        assert!(trials.over());
    }

    #[test]
    fn breaches_name_the_step() {
        let mut trials = Walk { prize: f32::NAN }.begin(&[Key::new(0)]).unwrap();
        trials.step(&Actions::Discrete(vec![0])).unwrap();
        let mut error =
            |action| trials.step(&Actions::Discrete(vec![action])).unwrap_err().to_string();
        assert_eq!(error(2), "the action at step 1 is Discrete(2), outside Discrete(2)");
        assert!(error(1).starts_with("the reward at step 1 is NaN"));
    }
}
