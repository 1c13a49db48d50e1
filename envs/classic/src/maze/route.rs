//! One navigation task, and what can be known of it without running an agent.

use std::sync::Arc;

use priorwise_core::SettingError;

use super::{Cell, Layout};

/// A layout with a start, and a goal that can be reached from it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    pub(super) layout: Arc<Layout>,
    pub(super) start: Cell,
    pub(super) goal: Cell,
}

impl Route {
    /// Refuses a wall, a goal at the start, and a goal that no path leads to.
    pub fn new(layout: Arc<Layout>, start: Cell, goal: Cell) -> Result<Self, SettingError> {
        if !layout.is_open(start) {
            return Err(SettingError::new("start", start, "an open cell of the layout"));
        }
        if start == goal || layout.steps_to(start)(goal).is_none() {
            return Err(SettingError::new("goal", goal, "another cell with a path from the start"));
        }
        Ok(Self { layout, start, goal })
    }

    /// The route from each of the [`Layout::rooms`] to each other one that it has a path to.
    pub fn all(layout: &Arc<Layout>) -> impl Iterator<Item = Self> + '_ {
        layout.rooms().into_iter().flat_map(move |start| {
            let steps_from = layout.steps_to(start);
            let goals = layout.rooms().into_iter().filter(move |&goal| steps_from(goal) > Some(0));
            goals.map(move |goal| Self { layout: layout.clone(), start, goal })
        })
    }

    /// The maze.
    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    /// Where each episode starts.
    pub fn start(&self) -> Cell {
        self.start
    }

    /// Where it ends.
    pub fn goal(&self) -> Cell {
        self.goal
    }

    /// [`Layout::shortest_path`] from the start to the goal.
    pub fn shortest_path(&self) -> Vec<Cell> {
        self.layout.shortest_path(self.start, self.goal).expect("a route has a path")
    }

    /// What a tester with the map knows, as inputs for a model. Each is of the order of 1.
    ///
    /// | index | feature |
    /// |---|---|
    /// | 0 to 3 | the row and the column of the start and of the goal, from 0 to 1 |
    /// | 4 | the steps of the shortest path, in units of four sides |
    /// | 5 | the straight-line distance, in sides |
    /// | 6 | the most that the path retreats from its nearest approach to the goal, in sides |
    /// | 7 | its junctions with a wrong turn, in units of 8 |
    /// | 8 | those at which a wrong turn leads most directly towards the goal, in units of 4 |
    /// | 9 to 12 | the steps of four scripted walkers, in units of eight sides and at most 1 |
    ///
    /// A wrong turn is a step that is on no shortest path, other than the step back. The walkers
    /// set out most directly towards the goal, and turn back only in a dead end. At a junction they
    /// take the leftmost turn, the rightmost, the most direct, or the most direct of those that
    /// they have taken least.
    pub fn features(&self) -> [f64; 13] {
        let (path, steps_from) = (self.shortest_path(), self.layout.steps_to(self.goal));
        let away = |cell: Cell| cell.distance(self.goal);
        let (mut nearest, mut retreat) = (f64::INFINITY, 0.0_f64);
        let (mut junctions, mut lures, mut previous) = (0.0, 0.0, self.start);
        for (&cell, &next) in path.iter().zip(&path[1..]) {
            nearest = nearest.min(away(cell));
            retreat = retreat.max(away(cell) - nearest);
            let wrong = |&turn: &Cell| turn != previous && steps_from(turn) > steps_from(cell);
            let turns = cell.neighbours().into_iter().filter(wrong);
            if let Some(most_direct) = turns.map(away).reduce(f64::min) {
                junctions += 1.0;
                lures += f64::from(most_direct <= away(next));
            }
            previous = cell;
        }
        let side = self.layout.side() as f64;
        let place = |at: i32| f64::from(at) / (side - 1.0);
        [
            place(self.start.row),
            place(self.start.column),
            place(self.goal.row),
            place(self.goal.column),
            (path.len() - 1) as f64 / (4.0 * side),
            away(self.start) / side,
            retreat / side,
            junctions / 8.0,
            lures / 4.0,
            self.scripted(|turn, _, _| turn as f64),
            self.scripted(|turn, _, _| -(turn as f64)),
            self.scripted(|_, next, _| away(next)),
            self.scripted(|_, next, visits| 2.0 * side * f64::from(visits) + away(next)),
        ]
    }

    /// The share of eight sides' steps that a walker needs who minimises `cost(turn, next cell,
    /// visits to that cell)`. Turns count clockwise from 0 on the left.
    fn scripted(&self, cost: impl Fn(usize, Cell, u32) -> f64) -> f64 {
        let (side, limit) = (self.layout.side(), 8 * self.layout.side());
        let index = |cell| self.layout.index(cell).expect("an open cell is inside the grid");
        let (mut cell, mut back, mut visits) = (self.start, None, vec![0; side * side]);
        for step in 1..limit {
            visits[index(cell)] += 1;
            let around = cell.neighbours();
            let price = |&way: &usize| match back {
                None => around[way].distance(self.goal),
                Some(back) if way == back => f64::INFINITY,
                Some(back) => cost((way + 3 - back) % 4, around[way], visits[index(around[way])]),
            };
            let ways = (0..4).filter(|&way| self.layout.is_open(around[way]));
            let way =
                ways.min_by(|a, b| price(a).total_cmp(&price(b))).expect("a route has a path");
            (cell, back) = (around[way], Some((way + 2) % 4));
            if cell == self.goal {
                return step as f64 / limit as f64;
            }
        }
        1.0
    }
}
