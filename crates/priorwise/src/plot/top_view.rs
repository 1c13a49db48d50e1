//! A task seen from above, with the paths of a trial through it.

use std::{f64::consts::TAU, ops::Range};

use priorwise_classic::{
    GridCell, Gridworld, Position, SPEED, SemiCircle, Wind,
    maze::{Cell, Errand, Maze, Route, VisualMaze},
};
use priorwise_core::{Action, TaskFamily, Trace};
use priorwise_run::report::{Chart, Field, Point};

use super::{episodes, spread};

/// The tiles along a side of a reward map of the plane.
const TILES: usize = 25;

type Path = Box<dyn Fn(&Trace, Range<usize>) -> Vec<Point>>;

/// The map of one task. It shows what the agent never sees, such as the goal.
pub struct TopView {
    /// The middles of the tiles along either axis.
    ticks: Vec<f64>,
    /// The grey beneath the paths: walls, or a chequered floor.
    ground: Option<Field>,
    /// Named outlines.
    landmarks: Vec<(&'static str, Vec<Point>)>,
    /// The places that some steps of one episode lead through.
    path: Path,
    /// How far apart to draw paths that would otherwise hide one another.
    spacing: f64,
    /// A step onto each tile, and the least reward. The step is a move, because an agent stays
    /// only where it is paid, and so its model of rewards learns that staying pays.
    imagined: Option<(Trace, f32)>,
}

impl TopView {
    /// A gridworld with this goal.
    pub fn gridworld(world: &Gridworld, goal: &GridCell) -> Self {
        let ticks: Vec<f64> = (0..world.settings().side).map(|at| at as f64).collect();
        let (mut imagined, places) = (Trace::new(&world.spec()), Field::grid(&ticks));
        for to in places.iter().map(|&(x, y)| GridCell { x: x as usize, y: y as usize }) {
            let from = match to {
                GridCell { x: 0, y: 0 } => GridCell { x: 1, y: 0 },
                GridCell { x, y } if x > y => GridCell { x: x - 1, y },
                GridCell { x, y } => GridCell { x, y: y - 1 },
            };
            let action = (0..5).find(|&action| world.moved(from, action) == to).unwrap_or(0);
            imagine(&mut imagined, world, [from, to], Action::Discrete(action));
        }
        let imagined = world.spec().rewards.map(|[least, _]| (imagined, least));
        let ground =
            Some(Field::new(&ticks, places.iter().map(|(x, y)| 0.15 + 0.2 * ((x + y) % 2.0))));
        let (world, middle) = (world.clone(), |cell: GridCell| (cell.x as f64, cell.y as f64));
        Self {
            ticks,
            ground,
            landmarks: vec![("goal", square(middle(*goal)))],
            path: observed_path(move |observation| middle(world.cell(observation))),
            spacing: 0.07,
            imagined,
        }
    }

    /// A semi-circle with this goal.
    pub fn semi_circle(family: &SemiCircle, goal: &Position) -> Self {
        let settings = family.settings();
        let goal = circle(point(goal), settings.goal_radius);
        let [first, last] = settings.arc();
        let angles = (0..=32).map(|part| first + (last - first) * f64::from(part) / 32.0);
        let arc = angles.map(|angle| point(&settings.goal_at(angle))).collect();
        let reach = 1.1 * settings.radius + settings.goal_radius;
        Self::plane(family, reach, vec![("goal", goal), ("", arc)])
    }

    /// The wind task. A line from the start shows the drift of five steps.
    pub fn wind(family: &Wind, wind: &Position) -> Self {
        let drift = vec![(0.0, 0.0), point(&wind.map(|part| 5.0 * part))];
        let landmarks = vec![("goal", circle(point(&Wind::GOAL), 0.05)), ("wind × 5", drift)];
        Self::plane(family, 0.75, landmarks)
    }

    /// A grid maze with this route.
    pub fn maze(_: &Maze, route: &Route) -> Self {
        let own = route.clone();
        Self::walled(route, 0.07, move |actions| {
            Maze::walk(&own, actions).into_iter().map(|cell| middle(&own, cell)).collect()
        })
    }

    /// A first-person maze with this errand.
    pub fn visual_maze(maze: &VisualMaze, errand: &Errand) -> Self {
        let (maze, own, side) = (maze.clone(), errand.clone(), errand.route.layout().side() as f64);
        Self::walled(&errand.route, 0.0, move |actions| {
            let places = maze.walk(&own, actions).into_iter().map(|pose| point(&pose.place));
            places.map(|(south, east)| (east, side - south)).collect()
        })
    }

    /// A robot that sees its position, within ±`reach`.
    fn plane(
        family: &impl TaskFamily<State = Position>,
        reach: f64,
        landmarks: Vec<(&'static str, Vec<Point>)>,
    ) -> Self {
        let tick = |at| reach * (2.0 * at as f64 / (TILES - 1) as f64 - 1.0);
        let ticks: Vec<f64> = (0..TILES).map(tick).collect();
        let mut imagined = Trace::new(&family.spec());
        for to in Field::grid(&ticks).into_iter().map(|(x, y)| [x as f32, y as f32]) {
            let push = to.map(|part| part / to[0].abs().max(to[1].abs()).max(SPEED));
            let from = [0, 1].map(|axis| to[axis] - SPEED * push[axis]);
            imagine(&mut imagined, family, [from, to], Action::Continuous(&push));
        }
        let imagined = family.spec().rewards.map(|[least, _]| (imagined, least));
        Self { ticks, ground: None, landmarks, path: observed_path(point), spacing: 0.0, imagined }
    }

    /// A maze whose paths `walk` makes from an episode's actions.
    fn walled(
        route: &Route,
        spacing: f64,
        walk: impl Fn(Vec<usize>) -> Vec<Point> + 'static,
    ) -> Self {
        let side = route.layout().side();
        // One more on each side, for the outer wall.
        let ticks: Vec<f64> = (0..side + 2).map(|at| at as f64 - 0.5).collect();
        let cell = |&(x, y): &Point| Cell {
            row: (side as f64 - y).floor() as i32,
            column: x.floor() as i32,
        };
        let is_wall = |place| f64::from(!route.layout().is_open(cell(&place)));
        let path = move |trace: &Trace, steps: Range<usize>| {
            walk(steps.map(|step| trace.actions.get(step).index()).collect())
        };
        Self {
            ground: Some(Field::new(&ticks, Field::grid(&ticks).into_iter().map(is_wall))),
            ticks,
            landmarks: vec![("goal", square(middle(route, route.goal())))],
            path: Box::new(path),
            spacing,
            imagined: None,
        }
    }

    /// The steps whose [expected rewards](priorwise_core::Actor::expected_rewards) make a reward
    /// map, if a place alone decides the reward.
    pub fn imagined(&self) -> Option<&Trace> {
        self.imagined.as_ref().map(|(steps, _)| steps)
    }

    /// The path of each episode of a trial on this task, or of six if there are more.
    pub fn paths(&self, trace: &Trace) -> Chart {
        let episodes = episodes(trace);
        let shown: Vec<usize> = spread(episodes.len(), 6).collect();
        let mut chart = self.ground.iter().cloned().fold(map("From above"), Chart::walls);
        for (at, &episode) in shown.iter().enumerate() {
            let shift = self.spacing * (at as f64 - (shown.len() - 1) as f64 / 2.0);
            let path = (self.path)(trace, episodes[episode].clone());
            let path = path.into_iter().map(|(x, y)| (x + shift, y + shift));
            chart = chart.line(&format!("episode {}", episode + 1), path);
        }
        let start = (self.path)(trace, 0..trace.len().min(1)).first().copied();
        let outline = |chart: Chart, (name, points): &(&str, Vec<Point>)| {
            chart.reference(name, points.clone())
        };
        self.landmarks.iter().fold(chart.points("start", start), outline)
    }

    /// The `rewards` expected of the [imagined](Self::imagined) steps after `step` steps of `trace`,
    /// darkest at their peak, under the path of the episode so far.
    pub fn reward_map(&self, trace: &Trace, step: usize, rewards: &[f32]) -> Chart {
        let least = self.imagined.as_ref().map_or(0.0, |&(_, least)| least);
        let peak = rewards.iter().copied().fold(f32::MIN, f32::max);
        let shares = rewards.iter().map(|reward| f64::from((reward - least) / (peak - least)));
        let title = format!("after {step} steps: peak {peak:.2}");
        let chart = map(&title).tiles(Field::new(&self.ticks, shares)).small();
        let episode = episodes(trace).into_iter().find(|steps| steps.end >= step);
        let path = episode.map_or(Vec::new(), |steps| (self.path)(trace, steps.start..step));
        let chart = chart.line("", path.clone()).points("", path.last().copied());
        self.landmarks.iter().fold(chart, |chart, (_, points)| chart.reference("", points.clone()))
    }
}

fn map(title: &str) -> Chart {
    Chart::new(title, "x", "y").equal_scales()
}

fn point(position: &[f32]) -> Point {
    (position[0].into(), position[1].into())
}

/// North is up.
fn middle(route: &Route, cell: Cell) -> Point {
    (f64::from(cell.column) + 0.5, route.layout().side() as f64 - f64::from(cell.row) - 0.5)
}

fn square((x, y): Point) -> Vec<Point> {
    let corners = [(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0)];
    corners.map(|(right, up)| (x + 0.45 * right, y + 0.45 * up)).into()
}

fn circle((x, y): Point, radius: f64) -> Vec<Point> {
    let angles = (0..=32).map(|part| TAU * f64::from(part) / 32.0);
    angles.map(|angle| (x + radius * angle.cos(), y + radius * angle.sin())).collect()
}

/// The path of an agent whose observations tell its `place`.
fn observed_path(place: impl Fn(&[f32]) -> Point + 'static) -> Path {
    Box::new(move |trace, steps| {
        let first = (steps.start < trace.len()).then(|| trace.observations.row(steps.start));
        first.into_iter().chain(steps.map(|step| trace.reached.row(step))).map(&place).collect()
    })
}

/// Adds a step from one state to another to `steps`.
fn imagine<F: TaskFamily>(
    steps: &mut Trace,
    family: &F,
    states: [F::State; 2],
    action: Action<'_>,
) {
    let mut seen = vec![0.0; steps.reached.width()];
    for (state, rows) in states.iter().zip([&mut steps.observations, &mut steps.reached]) {
        family.observe(state, &mut seen);
        rows.push(&seen);
    }
    steps.actions.push(action);
    steps.rewards.push(0.0);
    steps.ends.push(None);
}
