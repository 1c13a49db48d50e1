//! A maze with a route, and the path that an agent takes on it.

use priorwise_classic::maze::{Cell, Maze, Route};
use priorwise_core::{Agent, Key, agent::play};
use priorwise_run::report::{Chart, Point};

fn point(cell: Cell) -> Point {
    (cell.column.into(), (-cell.row).into())
}

pub fn picture(
    title: &str,
    maze: &Maze,
    route: &Route,
    agent: &dyn Agent,
) -> anyhow::Result<Chart> {
    let mut actions = Vec::new();
    // The agent is greedy and the route pinned, so the key has no effect.
    play(&maze.pinned(route.clone()), agent, &[Key::new(0)], |taken, _| {
        actions.push(taken.get(0).index());
    })?;
    let (walk, shortest) = (Maze::walk(route, actions), route.shortest_path());
    // The path drifts, so that a corridor that is walked twice shows two lines.
    let drifting = walk.iter().enumerate().map(|(step, &cell)| {
        let ((x, y), drift) = (point(cell), 0.15 + 0.55 * step as f64 / walk.len() as f64);
        (x + drift, y + drift)
    });

    let side = route.layout().side() as i32;
    let is_wall = |cell: Cell| cell.row.max(cell.column) <= side && !route.layout().is_open(cell);
    let cells = (-1..=side).flat_map(|row| (-1..=side).map(move |column| Cell { row, column }));
    let ends = cells.flat_map(|cell| [[cell, cell.shifted(0, 1)], [cell, cell.shifted(1, 0)]]);
    let walls = ends.filter(|ends| ends.iter().all(|&end| is_wall(end)));

    let verdict =
        if walk.last() == Some(&route.goal()) { "arrives after" } else { "is lost after" };
    let label = format!("{verdict} {} steps; {} suffice", walk.len() - 1, shortest.len() - 1);
    Ok(Chart::new(title, &label, "")
        .samples(walls.map(|ends| ends.map(point).to_vec()))
        .reference("shortest path", shortest.into_iter().map(point))
        .points("start", [point(route.start())])
        .line("agent", drifting)
        .points("goal", [point(route.goal())]))
}
