//! The walls of a maze on a square grid, and the shortest paths between its cells.

use std::{
    collections::{BTreeSet, VecDeque},
    fmt,
    str::FromStr,
};

use priorwise_core::{Key, Rng, SettingError, settings::within};
use rand::{RngExt, seq::IndexedRandom};

/// The most rooms along a side of a random layout.
pub(super) const MAX_ROOMS: usize = 100;

/// A square of the grid. Row 0 is at the top, and everything outside a layout is wall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell {
    /// Counted southwards.
    pub row: i32,
    /// Counted eastwards.
    pub column: i32,
}

impl Cell {
    /// The cell so many rows south and columns east of this one.
    #[must_use]
    pub fn shifted(self, rows: i32, columns: i32) -> Self {
        Self { row: self.row.saturating_add(rows), column: self.column.saturating_add(columns) }
    }

    /// The cells to the north, east, south and west.
    pub fn neighbours(self) -> [Self; 4] {
        [(-1, 0), (0, 1), (1, 0), (0, -1)].map(|(rows, columns)| self.shifted(rows, columns))
    }

    /// The straight-line distance to `other`.
    pub fn distance(self, other: Self) -> f64 {
        let apart = |a: i32, b: i32| (f64::from(a) - f64::from(b)).powi(2);
        (apart(self.row, other.row) + apart(self.column, other.column)).sqrt()
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "row {}, column {}", self.row, self.column)
    }
}

/// Which cells of a square grid are open. As text, a line is a row, `#` a wall and `.` an open cell.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    side: usize,
    open: Vec<bool>,
}

impl Layout {
    /// A connected maze of `rooms` × `rooms` [`Layout::rooms`], so of 2·`rooms` − 1 cells a side.
    ///
    /// A depth-first walk joins the rooms into a tree. Each wall that is left between two rooms
    /// then opens with the chance `loops`.
    pub fn random(rooms: usize, loops: f64, rng: &mut Rng) -> Result<Self, SettingError> {
        within("rooms", rooms, 2..=MAX_ROOMS)?;
        within("loops", loops, 0.0..=1.0)?;
        let side = 2 * rooms - 1;
        let mut layout = Self { side, open: vec![false; side * side] };
        let [row, column] = [(); 2].map(|()| 2 * rng.random_range(0..rooms as i32));
        let (mut walk, mut exits) = (vec![Cell { row, column }], Vec::new());
        layout.carve(walk[0]);
        while let Some(&room) = walk.last() {
            let beyond = |door: Cell| door.shifted(door.row - room.row, door.column - room.column);
            let unvisited = |cell| layout.index(cell).is_some_and(|at| !layout.open[at]);
            exits.clear();
            exits.extend(room.neighbours().into_iter().filter(|&door| unvisited(beyond(door))));
            if let Some(&door) = exits.choose(rng) {
                layout.carve(door);
                layout.carve(beyond(door));
                walk.push(beyond(door));
            } else {
                walk.pop();
            }
        }
        // The side is odd, so the cells between two rooms are those with an odd index.
        for door in layout.open.iter_mut().skip(1).step_by(2).filter(|open| !**open) {
            *door = rng.random_bool(loops);
        }
        Ok(layout)
    }

    /// The cells along a side.
    pub fn side(&self) -> usize {
        self.side
    }

    /// Whether `cell` is inside the grid and no wall.
    #[inline]
    pub fn is_open(&self, cell: Cell) -> bool {
        self.index(cell).is_some_and(|at| self.open[at])
    }

    /// The open cells, row by row.
    pub fn open_cells(&self) -> Vec<Cell> {
        let all = || 0..self.side as i32;
        let cells = all().flat_map(|row| all().map(move |column| Cell { row, column }));
        cells.filter(|&cell| self.is_open(cell)).collect()
    }

    /// The open cells in an even row and an even column, row by row.
    pub fn rooms(&self) -> Vec<Cell> {
        let is_room = |cell: &Cell| cell.row % 2 == 0 && cell.column % 2 == 0;
        self.open_cells().into_iter().filter(is_room).collect()
    }

    /// The fewest steps from each cell to `goal`, by breadth-first search.
    pub fn steps_to(&self, goal: Cell) -> impl Fn(Cell) -> Option<usize> + '_ {
        let mut found = vec![None; self.open.len()];
        let mut frontier = VecDeque::from([(goal, 0)]);
        while let Some((cell, steps)) = frontier.pop_front() {
            if let Some(at) = self.index(cell).filter(|&at| self.open[at] && found[at].is_none()) {
                found[at] = Some(steps);
                frontier.extend(cell.neighbours().map(|next| (next, steps + 1)));
            }
        }
        move |cell| found[self.index(cell)?]
    }

    /// A shortest path with both its ends, if there is any path. Of several, it takes at each cell
    /// the step that ends nearest to the goal in a straight line.
    pub fn shortest_path(&self, start: Cell, goal: Cell) -> Option<Vec<Cell>> {
        let (steps_from, mut path) = (self.steps_to(goal), vec![start]);
        for left in (0..steps_from(start)?).rev() {
            let onward = path.last()?.neighbours().into_iter();
            let onward = onward.filter(|&next| steps_from(next) == Some(left));
            path.push(onward.min_by(|a, b| a.distance(goal).total_cmp(&b.distance(goal)))?);
        }
        Some(path)
    }

    /// Whether it is among the quarter of all layouts that `seed` holds out. A layout and its
    /// rotations go together, since they look alike from inside.
    pub fn is_held_out(&self, seed: u64) -> bool {
        let last = self.side as i32 - 1;
        let turn = |Cell { row, column }| Cell { row: column, column: last - row };
        let turned = |times| {
            let cells = self.open_cells().into_iter();
            let cells = cells.map(|cell| (0..times).fold(cell, |cell, _| turn(cell)));
            cells.filter_map(|cell| self.index(cell)).collect::<BTreeSet<_>>()
        };
        let places = (0..4).map(turned).min().into_iter().flatten();
        places.fold(Key::new(seed), |key, at| key.index(at as u64)).rng().random_ratio(1, 4)
    }

    #[inline]
    pub(super) fn index(&self, Cell { row, column }: Cell) -> Option<usize> {
        let inside = |at: i32| usize::try_from(at).ok().filter(|&at| at < self.side);
        Some(inside(row)? * self.side + inside(column)?)
    }

    fn carve(&mut self, cell: Cell) {
        let at = self.index(cell).expect("the walk stays inside the grid");
        self.open[at] = true;
    }
}

impl FromStr for Layout {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        let side = text.split_whitespace().count();
        within("rows of the layout", side, 1..=2 * MAX_ROOMS - 1)?;
        let mut open = Vec::with_capacity(side * side);
        for (row, line) in text.split_whitespace().enumerate() {
            if line.len() != side || line.contains(|mark| mark != '#' && mark != '.') {
                let expected = format!("a square: {side} of `#` and `.` in each row");
                return Err(SettingError::new(
                    "layout",
                    format!("{line:.200} in row {row}"),
                    expected,
                ));
            }
            open.extend(line.chars().map(|mark| mark == '.'));
        }
        Ok(Self { side, open })
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = |&open: &bool| if open { '.' } else { '#' };
        let mut rows = self.open.chunks(self.side);
        rows.try_for_each(|row| writeln!(out, "{}", row.iter().map(mark).collect::<String>()))
    }
}
