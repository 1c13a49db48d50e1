//! Beliefs one step at a time, for an agent that is acting.

use burn::module::Module;
use priorwise_core::{Actions, Rows, Steps};
use priorwise_ops::read;

use super::{
    constant,
    encoder::{Encoder, Step},
};

/// The beliefs of a batch of trials under way. [`BeliefModel::filter`](super::BeliefModel::filter)
/// makes one. Its methods panic on a trial that it does not have.
#[derive(Clone, Debug)]
pub struct Filter {
    encoder: Encoder,
    memories: Rows,
    beliefs: Rows,
    /// What each trial's last step reached, and whether its episode goes on from there.
    reached: Rows,
    goes_on: Vec<bool>,
}

impl Filter {
    pub(super) fn new(encoder: &Encoder, memory: usize, trials: usize) -> Self {
        let encoder = encoder.valid();
        let prior = read(encoder.prior(1));
        Self {
            encoder,
            memories: Rows::zeros(trials, memory),
            beliefs: Rows::new(prior.len(), prior.repeat(trials)),
            reached: Rows::zeros(0, 1),
            goes_on: vec![false; trials],
        }
    }

    /// The mean of one trial's z, and then its log variance.
    pub fn belief(&self, trial: usize) -> &[f32] {
        self.beliefs.row(trial)
    }

    /// The state of one trial's GRU, of which its belief is a linear function.
    pub fn memory(&self, trial: usize) -> &[f32] {
        self.memories.row(trial)
    }

    /// Takes in one step of every trial. A trial that is over keeps its belief.
    ///
    /// # Panics
    /// If the step is not from the model's spaces, which environments and players check.
    pub fn update(&mut self, taken: &Actions, steps: &Steps) {
        let (trials, width) = (self.goes_on.len(), self.encoder.layout.width());
        let running = || (0..trials).filter(|&trial| steps.active[trial]);
        let (count, memory) = (running().count(), self.memories.width());
        if count == 0 {
            return;
        }
        let (mut inputs, mut start) =
            (vec![0.0; count * width], Vec::with_capacity(count * memory));
        for (trial, input) in running().zip(inputs.chunks_exact_mut(width)) {
            let step = Step {
                action: taken.get(trial),
                reward: steps.reward[trial],
                reached: steps.reached.row(trial),
                ended: steps.end[trial].is_some(),
                before: self.goes_on[trial].then(|| self.reached.row(trial)),
            };
            self.goes_on[trial] = !step.ended;
            self.encoder.layout.encode(step, input);
            start.extend_from_slice(self.memories.row(trial));
        }
        self.reached = steps.reached.clone();

        let like = self.encoder.like();
        let start = constant(start, [count, memory], &like);
        let memories =
            self.encoder.remember(constant(inputs, [count, 1, width], &like), Some(start));
        let beliefs = self.encoder.believe(memories.clone());
        for (rows, values) in [(&mut self.beliefs, beliefs), (&mut self.memories, memories)] {
            for (trial, row) in running().zip(read(values).chunks_exact(rows.width())) {
                rows.row_mut(trial).copy_from_slice(row);
            }
        }
    }
}
