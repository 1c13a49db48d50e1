//! How a walker turns and moves through a maze in small steps.

use std::{
    collections::{HashSet, VecDeque},
    f64::consts::FRAC_PI_2,
};

use super::{Cell, Layout, Route};

/// Half the side of the walker's square body, in cells.
const RADIUS: f32 = 0.2;

/// Where a walker is and where it looks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pose {
    /// The distance south and east of the layout's corner, in cells.
    pub place: [f32; 2],
    /// The small turns clockwise from north.
    pub heading: usize,
}

impl Pose {
    /// The cell that it stands in.
    pub fn cell(self) -> Cell {
        cell_at(self.place)
    }
}

fn cell_at(place: [f32; 2]) -> Cell {
    Cell { row: place[0].floor() as i32, column: place[1].floor() as i32 }
}

/// A walker that takes the same number of actions to cross a cell as to turn a right angle.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Body {
    moves: usize,
    /// The unit vector of each heading, (south, east).
    directions: Vec<[f32; 2]>,
}

impl Body {
    pub(super) fn new(moves: usize) -> Self {
        let direction = |heading: usize| {
            let (east, north) = (heading as f64 * FRAC_PI_2 / moves as f64).sin_cos();
            [-north as f32, east as f32]
        };
        Self { moves, directions: (0..4 * moves).map(direction).collect() }
    }

    /// The middle of `cell`, facing the way numbered as in [`Cell::neighbours`].
    pub(super) fn standing(&self, cell: Cell, facing: usize) -> Pose {
        Pose {
            place: [cell.row, cell.column].map(|at| at as f32 + 0.5),
            heading: facing * self.moves,
        }
    }

    pub(super) fn ahead(&self, pose: Pose) -> [f32; 2] {
        self.directions[pose.heading]
    }

    /// Takes the `action` forward (0), left (1) or right (2), and says whether it met a wall.
    /// A wall stops the part of a move that goes into it, so the walker slides along it.
    pub(super) fn act(&self, layout: &Layout, pose: &mut Pose, action: usize) -> bool {
        let headings = self.directions.len();
        if action > 0 {
            pose.heading = (pose.heading + if action == 1 { headings - 1 } else { 1 }) % headings;
            return false;
        }
        let mut touched = false;
        for (axis, along) in self.ahead(*pose).into_iter().enumerate() {
            let mut place = pose.place;
            place[axis] += along / self.moves as f32;
            let corners = [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]];
            let corner =
                |[south, east]: [f32; 2]| [place[0] + south * RADIUS, place[1] + east * RADIUS];
            match corners.into_iter().all(|side| layout.is_open(cell_at(corner(side)))) {
                true => pose.place = place,
                false => touched = true,
            }
        }
        touched
    }

    /// The actions that follow the shortest path along the middles of its cells, with turns on the
    /// spot, until the goal's cell is entered.
    pub(super) fn corridor_steps(&self, route: &Route, mut facing: usize) -> usize {
        let (path, mut right_angles) = (route.shortest_path(), 0);
        for (cell, next) in path.iter().zip(&path[1..]) {
            let way = cell.neighbours().iter().position(|other| other == next).unwrap_or(facing);
            right_angles += [0, 1, 2, 1][(4 + way - facing) % 4];
            facing = way;
        }
        self.moves * (path.len() - 2 + right_angles) + self.moves / 2 + 1
    }

    /// The fewest actions to the goal that a breadth-first search finds, which cuts corners and
    /// slides along walls. It takes places within a quarter of a move for the same.
    pub(super) fn fewest_steps(&self, route: &Route, facing: usize) -> usize {
        let grain = 4.0 * self.moves as f32;
        let mut frontier = VecDeque::from([(self.standing(route.start, facing), 0)]);
        let (mut seen, most) = (HashSet::new(), self.corridor_steps(route, facing));
        while let Some((pose, steps)) = frontier.pop_front().filter(|&(_, steps)| steps < most) {
            if pose.cell() == route.goal {
                return steps;
            }
            for action in 0..3 {
                let mut next = pose;
                self.act(&route.layout, &mut next, action);
                if seen.insert((next.place.map(|at| (at * grain) as u32), next.heading)) {
                    frontier.push_back((next, steps + 1));
                }
            }
        }
        most
    }
}
