//! The workload `frames`: the first-person maze alone, on one thread.

use priorwise::{Key, cli::Common};
use priorwise_classic::maze::{VisualMaze, VisualMazeSettings};
use priorwise_core::{
    Arrays, Environment, RandomAgent, Scalars, TrainError, Trainer, agent::play,
    arrays::MissingArray,
};

use super::workloads::{Prepared, Sizes, values};

struct Frames {
    maze: VisualMaze,
    trials: usize,
    key: Key,
}

/// Random walks of at most `length` steps.
pub(super) fn prepare(sizes: &Sizes, common: &Common) -> Prepared {
    let [trials, length, rooms] = values(sizes);
    let maze = VisualMaze::new(VisualMazeSettings {
        rooms,
        horizon: length,
        episodes: 1,
        ..<_>::default()
    })?;
    Ok((Box::new(Frames { maze, trials, key: Key::new(common.seed()) }), 0.0))
}

impl Trainer for Frames {
    fn iterations(&self) -> usize {
        usize::MAX
    }

    /// Every iteration walks the same trials, and reports its frames.
    fn step(&mut self, _: usize) -> Result<Scalars, TrainError> {
        let (agent, mut frames) = (RandomAgent(self.maze.spec()), 0);
        play(&self.maze, &agent, &self.key.indices(0..self.trials), |_, steps| {
            frames += steps.active.iter().filter(|&&active| active).count();
        })?;
        Ok(vec![("frames", frames as f64)])
    }

    fn state(&self) -> Arrays {
        Arrays::new()
    }

    fn restore(&mut self, _: &Arrays) -> Result<(), MissingArray> {
        Ok(())
    }
}
