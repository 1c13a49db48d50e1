//! The latest trials, from which the belief model learns.

use std::collections::VecDeque;

use priorwise_core::{Action, Array, Arrays, End, Key, Space, Spec, Trace, arrays::MissingArray};
use rand::seq::index;

const PATH: &str = "buffer";

/// How a step ended, by the number under which it is stored.
const ENDS: [Option<End>; 3] = [None, Some(End::Terminal), Some(End::TimeLimit)];

/// Whole trials, oldest first, of at most `capacity` steps in all. The newest is always kept.
pub(super) struct Buffer {
    spec: Spec,
    capacity: usize,
    steps: usize,
    traces: VecDeque<Trace>,
}

impl Buffer {
    pub(super) fn new(spec: &Spec, capacity: usize) -> Self {
        Self { spec: spec.clone(), capacity, steps: 0, traces: VecDeque::new() }
    }

    /// The numbers that a step takes in storage: its observation, the one it reached, its action,
    /// its reward, its end, and whether it began a trial.
    pub(super) fn step_width(spec: &Spec) -> usize {
        2 * spec.observation.width() + spec.action.width() + 3
    }

    pub(super) fn extend(&mut self, traces: Vec<Trace>) {
        self.steps += traces.iter().map(Trace::len).sum::<usize>();
        self.traces.extend(traces);
        while self.steps > self.capacity && self.traces.len() > 1 {
            self.steps -= self.traces.pop_front().map_or(0, |oldest| oldest.len());
        }
    }

    pub(super) fn clear(&mut self) {
        *self = Self::new(&self.spec, self.capacity);
    }

    /// `count` different trials, or all if there are fewer.
    pub(super) fn sample(&self, count: usize, key: Key) -> Vec<&Trace> {
        let held = self.traces.len();
        let chosen = index::sample(&mut key.rng(), held, count.min(held));
        chosen.into_iter().map(|at| &self.traces[at]).collect()
    }

    pub(super) fn to_array(&self) -> (String, Array) {
        let width = Self::step_width(&self.spec);
        let mut values = Vec::with_capacity(self.steps * width);
        for trace in &self.traces {
            for step in 0..trace.len() {
                values.extend(trace.observations.row(step).iter().chain(trace.reached.row(step)));
                match trace.actions.get(step) {
                    Action::Discrete(index) => values.push(index as f32),
                    Action::Continuous(vector) => values.extend(vector),
                }
                let end = ENDS.iter().take_while(|&&end| end != trace.ends[step]).count();
                values.extend([trace.rewards[step], end as f32, f32::from(step == 0)]);
            }
        }
        (PATH.into(), Array { shape: vec![self.steps, width], values })
    }

    pub(super) fn restore(&mut self, state: &Arrays) -> Result<(), MissingArray> {
        let (spec, width) = (&self.spec, Self::step_width(&self.spec));
        let missing = || MissingArray { path: PATH.into(), shape: vec![self.capacity, width] };
        let stored = state.get(PATH).filter(|array| array.shape.last() == Some(&width));
        let mut traces = Vec::new();
        for row in stored.ok_or_else(missing)?.values.chunks_exact(width) {
            let (observation, rest) = row.split_at(spec.observation.width());
            let (reached, rest) = rest.split_at(spec.observation.width());
            let (action, rest) = rest.split_at(spec.action.width());
            let (reward, end, begins) = (rest[0], rest[1], rest[2] == 1.0);
            traces.extend(begins.then(|| Trace::new(spec)));
            let trace = traces.last_mut().ok_or_else(missing)?;
            trace.observations.push(observation);
            trace.reached.push(reached);
            trace.actions.push(match spec.action {
                Space::Discrete(_) => Action::Discrete(action[0] as usize),
                _ => Action::Continuous(action),
            });
            trace.rewards.push(reward);
            trace.ends.push(*ENDS.get(end as usize).ok_or_else(missing)?);
        }
        self.clear();
        self.extend(traces);
        Ok(())
    }
}
