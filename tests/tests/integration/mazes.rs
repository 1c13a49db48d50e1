//! Mazes against independent answers, and tables of an agent's returns in them.

use std::{collections::HashSet, sync::Arc};

use priorwise_classic::maze::{Cell, Layout, Maze, MazeSettings, Route};
use priorwise_core::{
    Actions, Actor, Agent, End, Environment, Key, Rows, Spec, Steps, episodes::TaskSource,
    evaluate, family::task_of,
};
use priorwise_rl::testing::{ReturnTables, returns, tabulate};
use tempfile::tempdir;

use crate::support::{bandit, succeeds};

const HOOK: &str = "..... .###. ...#. .#.#. .#.#.";

fn cell(row: i32, column: i32) -> Cell {
    Cell { row, column }
}

fn hook() -> Arc<Layout> {
    Arc::new(HOOK.parse().unwrap())
}

fn maze(horizon: usize) -> Maze {
    Maze::new(MazeSettings { horizon, ..MazeSettings::default() }).unwrap()
}

fn open_cells(layout: &Layout) -> Vec<Cell> {
    let side = layout.side() as i32;
    (0..side * side).map(|at| cell(at / side, at % side)).filter(|&at| layout.is_open(at)).collect()
}

#[test]
fn layouts_are_trees_with_the_asked_share_of_loops() {
    let layouts = |loops| {
        let draw = |key: Key| Layout::random(5, loops, &mut key.rng()).unwrap();
        Key::new(0).indices(0..500).into_iter().map(draw).collect::<Vec<_>>()
    };
    // 25 rooms joined by 24 doors are a tree, which leaves 16 of the 40 doors shut.
    for layout in layouts(0.0) {
        let (cells, steps_from) = (open_cells(&layout), layout.steps_to(cell(0, 0)));
        assert!(cells.len() == 49 && cells.iter().all(|&at| steps_from(at).is_some()), "{layout}");
        assert_eq!(layout.to_string().parse(), Ok(layout.clone()));
    }
    let looped = layouts(0.25);
    let open: usize = looped.iter().map(|layout| open_cells(layout).len()).sum();
    assert!((open as f64 / 500.0 - 53.0).abs() < 0.3, "{open}");
    assert_eq!(looped.iter().map(Layout::to_string).collect::<HashSet<_>>().len(), 500);
}

#[test]
fn shortest_paths_agree_with_floyd_and_warshall() {
    let layout = Layout::random(4, 0.3, &mut Key::new(1).rng()).unwrap();
    let cells = open_cells(&layout);
    let direct = |a: Cell, b: Cell| if a.distance(b) <= 1.0 { a.distance(b) as usize } else { 999 };
    let mut steps: Vec<Vec<_>> =
        cells.iter().map(|&a| cells.iter().map(|&b| direct(a, b)).collect()).collect();
    let pairs = || (0..cells.len()).flat_map(|a| (0..cells.len()).map(move |b| (a, b)));
    for via in 0..cells.len() {
        pairs().for_each(|(a, b)| steps[a][b] = steps[a][b].min(steps[a][via] + steps[via][b]));
    }
    for (a, b) in pairs() {
        let path = layout.shortest_path(cells[a], cells[b]).unwrap();
        assert_eq!(
            (path.len(), path[0], path[path.len() - 1]),
            (steps[a][b] + 1, cells[a], cells[b])
        );
        assert!(
            path.windows(2).all(|two| layout.is_open(two[1]) && two[0].distance(two[1]) == 1.0)
        );
    }
}

#[test]
fn a_pinned_route_is_seen_walked_and_described_as_drawn() {
    let route = Route::new(hook(), cell(4, 2), cell(4, 4)).unwrap();
    let maze = maze(30).pinned(route.clone());
    let mut trials = maze.begin(&[Key::new(0)]).unwrap();
    assert_eq!(trials.observations().row(0), [0., 1., 0.4, 1., 0., 1., 1., 0., 1., 1., 1., 1.]);

    // Into the wall, and then the long way round.
    let actions = [1, 0, 0, 3, 3, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2];
    let mut step = |action| trials.step(&Actions::Discrete(vec![action])).unwrap().clone();
    let steps = actions.map(&mut step);
    assert!(steps[..14].iter().all(|step| step.reward == [-1.0] && step.end == [None]));
    assert_eq!((steps[14].reward[0], steps[14].end[0]), (0.0, Some(End::Terminal)));
    assert_eq!(Maze::walk(&route, actions)[1..], route.shortest_path());

    // The farthest cell is the corner, and the one junction tempts southwards.
    let retreat = (32_f64.sqrt() - 2.0) / 5.0;
    assert_eq!(route.features()[..9], [1.0, 0.5, 1.0, 1.0, 0.7, 0.4, retreat, 0.125, 0.25]);
    // Only the right hand avoids that dead end, which costs 4 steps. The direct walker is tempted
    // back to the start, for ever.
    assert_eq!(route.features()[9..], [18.0, 14.0, 40.0, 18.0].map(|steps| steps / 40.0));
}

#[test]
fn impossible_mazes_are_refused_by_name() {
    let refusal = |start, goal| Route::new(Arc::new(".#. .#. .#.".parse().unwrap()), start, goal);
    for (start, goal, name) in [
        (cell(0, 1), cell(0, 0), "`start` is row 0, column 1"),
        (cell(i32::MIN, 0), cell(0, 0), "`start`"),
        (cell(0, 0), cell(0, 0), "`goal`"),
        (cell(0, 0), cell(0, 2), "`goal` is row 0, column 2"),
    ] {
        assert!(refusal(start, goal).unwrap_err().to_string().contains(name));
    }
    for (text, place) in [("", "rows"), (".. ...", "in row 1"), (".x ..", "in row 0")] {
        assert!(text.parse::<Layout>().unwrap_err().to_string().contains(place));
    }
    assert!(Maze::new(MazeSettings { rooms: 1, ..MazeSettings::default() }).is_err());
    assert!(Layout::random(3, f64::NAN, &mut Key::new(0).rng()).is_err());
    for key in Key::new(0).indices(0..200) {
        let route = task_of(&maze(1), key);
        assert_ne!(route.start(), route.goal());
    }
}

/// Always walks east.
#[derive(Clone)]
struct Eastwards(Spec, usize);

impl Agent for Eastwards {
    fn spec(&self) -> &Spec {
        &self.0
    }

    fn begin(&self, keys: &[Key]) -> Box<dyn Actor + '_> {
        Box::new(Self(self.0.clone(), keys.len()))
    }
}

impl Actor for Eastwards {
    fn act(&mut self, _: &Rows) -> Actions {
        Actions::Discrete(vec![1; self.1])
    }

    fn observe(&mut self, _: &Actions, _: &Steps) {}
}

#[test]
fn tables_hold_each_cases_own_return_and_episodes_stay_within_a_suite() {
    let (maze, key) = (maze(10), Key::new(0));
    let agent = Eastwards(maze.spec(), 0);
    let open = Arc::new(Layout::random(4, 1.0, &mut key.rng()).unwrap());
    let suites = [hook(), open].map(|layout| Route::all(&layout).collect::<Vec<_>>());
    let describe = |route: &Route| {
        let (start, goal) = (route.start(), route.goal());
        [route.layout().side() as i32, start.row, start.column, goal.row, goal.column]
            .map(f64::from)
    };
    let tables = tabulate(&maze, &agent, &suites, describe, key).unwrap();
    assert_eq!(tables.inputs().lengths().collect::<Vec<_>>(), [72, 240]);
    for (route, label) in suites.concat().into_iter().zip(tables.labels().values()) {
        let alone = evaluate(&maze.pinned(route), None, &agent, 1, key).unwrap();
        assert_eq!(*label, alone.total_reward.mean / 10.0);
    }
    assert_eq!(tables.labels().values()[..3], [-0.1, -0.3, -1.0]);

    let source = ReturnTables::new(vec![tables.clone()], 40, 30).unwrap();
    let (mut sides, mut sizes) = (HashSet::new(), HashSet::new());
    for key in key.indices(0..20) {
        let episodes = source.episodes(2, key);
        let drawn = episodes.support.joined(&episodes.query).unwrap();
        sizes.insert(episodes.support.inputs().rows());
        let place = |row| {
            let same = |&at: &usize| tables.inputs().row(at) == drawn.inputs().row(row);
            let at = (0..312).find(same).unwrap();
            assert_eq!(tables.labels().row(at), drawn.labels().row(row));
            at
        };
        for task in 0..2 {
            let places: HashSet<_> = drawn.inputs().rows_of(task).map(place).collect();
            let suites: HashSet<_> = places.iter().map(|&at| at < 72).collect();
            assert_eq!((places.len(), suites.len()), (drawn.inputs().rows_of(task).len(), 1));
            sides.extend(suites);
        }
    }
    assert!(sides.len() == 2 && sizes.len() > 10);

    let short = ReturnTables::new(vec![tables], 43, 30).unwrap_err().to_string();
    assert!(short.contains("`cases of a suite` is 72"), "{short}");
    let stranger = Eastwards(bandit(1, 2).spec(), 0);
    assert!(
        returns(&maze, &stranger, &suites[0], key).unwrap_err().to_string().contains("made for")
    );
}

#[test]
fn the_command_trains_a_maze_agent_that_needs_its_learning() {
    let folder = tempdir().unwrap();
    let mean = |rate: &str| {
        let settings =
            "rooms=3 horizon=20 hidden=16 head=16 trials=64 steps=2e5 advantage_lambda=0.8";
        let settings: String = settings.split(' ').map(|one| format!(" --set {one}")).collect();
        let line = format!("train --env maze --algo rl2 --out {rate} --set learning_rate={rate}");
        succeeds(folder.path(), &(line + &settings))["return"]["mean"].as_f64().unwrap()
    };
    let (learning, frozen) = (mean("0.01"), mean("0"));
    assert!(learning > -10.0 && frozen < -15.0, "{learning} with learning, {frozen} without");
}
