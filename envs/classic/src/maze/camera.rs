//! The first-person view of a maze, with one ray for each column of pixels.

use priorwise_core::images::ImageShape;

use super::{Cell, Route, body::Pose};

/// The size of a view.
pub const VIEW: ImageShape = ImageShape { height: 30, width: 40, channels: 3 };

const ROW: usize = VIEW.width * VIEW.channels;

/// The distance to the screen in pixels, which gives a view of 90° from side to side.
const FOCUS: f32 = VIEW.width as f32 / 2.0;

const CEILING: [f32; 3] = [0.15, 0.2, 0.45];
const FLOOR: [f32; 3] = [0.3, 0.22, 0.1];
const WALL: [f32; 3] = [0.9; 3];
const GOAL: [f32; 3] = [1.0, 0.05, 0.05];

/// Where a ray meets a wall or the goal.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Hit {
    /// In lengths of the ray's direction.
    depth: f32,
    /// 0 if it crossed from one row to another, and 1 between columns.
    axis: usize,
    goal: bool,
}

/// Follows a ray from cell to cell (Amanatides and Woo 1987). Vectors are (south, east).
fn cast(route: &Route, from: [f32; 2], direction: [f32; 2]) -> Hit {
    let mut cell = from.map(|at| at as i32);
    let across = direction.map(|along| along.abs().recip());
    let mut next = [0, 1].map(|axis| {
        let inside = from[axis] - cell[axis] as f32;
        let left = if direction[axis] < 0.0 { inside } else { 1.0 - inside };
        left * across[axis]
    });
    loop {
        let axis = usize::from(next[1] < next[0]);
        cell[axis] += if direction[axis] < 0.0 { -1 } else { 1 };
        let entered = Cell { row: cell[0], column: cell[1] };
        if entered == route.goal || !route.layout.is_open(entered) {
            return Hit { depth: next[axis], axis, goal: entered == route.goal };
        }
        next[axis] += across[axis];
    }
}

/// Fills `image` with what is seen at `pose`, whose heading is the unit vector `ahead`.
///
/// Walls are one cell high, and dimmer with distance and where they face east or west. The goal is
/// a red block that fills its cell. Values run from −1 to 1.
pub(super) fn render(route: &Route, pose: Pose, ahead: [f32; 2], image: &mut [f32]) {
    let (mut half_heights, mut colours) = ([0.0; ROW], [0.0; ROW]);
    let columns = half_heights.as_chunks_mut().0.iter_mut().zip(colours.as_chunks_mut().0);
    for (column, (half_height, colour)) in columns.enumerate() {
        let rightwards = (column as f32 + 0.5) / FOCUS - 1.0;
        let direction = [ahead[0] + rightwards * ahead[1], ahead[1] - rightwards * ahead[0]];
        let hit = match pose.cell() == route.goal {
            true => Hit { depth: 0.0, axis: 0, goal: true },
            false => cast(route, pose.place, direction),
        };
        let light = [1.0, 0.8][hit.axis] / (1.0 + 0.25 * hit.depth);
        *half_height = [0.5 * FOCUS / hit.depth.max(1e-3); 3];
        *colour = if hit.goal { GOAL } else { WALL }.map(|value| signed(light * value));
    }
    let [ceiling, floor] = [CEILING, FLOOR].map(|colour| [colour.map(signed); VIEW.width]);
    for (row, pixels) in image.as_chunks_mut::<ROW>().0.iter_mut().enumerate() {
        let below = row as f32 + 0.5 - VIEW.height as f32 / 2.0;
        let behind = if below < 0.0 { &ceiling } else { &floor }.as_flattened();
        for at in 0..ROW {
            let covered = (half_heights[at] - below.abs() + 0.5).clamp(0.0, 1.0);
            pixels[at] = behind[at] + covered * (colours[at] - behind[at]);
        }
    }
}

fn signed(brightness: f32) -> f32 {
    2.0 * brightness - 1.0
}
