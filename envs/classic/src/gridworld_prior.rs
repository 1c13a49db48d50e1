//! The tasks of a [`Gridworld`] as a list, for exact inference and planning.

use priorwise_core::{
    Rows, SettingError, TaskFamily,
    finite_prior::{Branch, Candidate, FinitePrior},
    settings::within,
};

use crate::{GridCell, Gridworld};

/// The list grows with the fourth power of the side.
const MAX_SIDE: usize = 20;

impl Gridworld {
    /// One candidate for each of the [goals](Self::goals), in their order, for a side of at most 20.
    /// A state is a cell's [number](Self::number).
    pub fn finite_prior(&self) -> Result<FinitePrior, SettingError> {
        let (spec, side) = (self.spec(), self.settings().side);
        within("side", side, 2..=MAX_SIDE)?;
        let cells = || (0..side).flat_map(|y| (0..side).map(move |x| GridCell { x, y }));
        let mut observations = Rows::zeros(side * side, spec.observation.width());
        cells().for_each(|cell| self.observe(&cell, observations.row_mut(self.number(cell))));
        let actions = spec.action.encoded_width();
        let candidate = |&goal| {
            let reached = cells().flat_map(|cell| (0..actions).map(move |by| self.moved(cell, by)));
            let only_branch = |cell| {
                let (reward, next) = (Self::reward(goal, cell), self.number(cell));
                vec![Branch { chance: 1.0, reward, next, terminal: false }]
            };
            let chance = (self.goals().len() as f64).recip();
            Candidate { chance, branches: reached.map(only_branch).collect() }
        };
        let candidates = self.goals().iter().map(candidate).collect();
        Ok(FinitePrior { spec, observations, start: self.number(GridCell::default()), candidates })
    }
}
