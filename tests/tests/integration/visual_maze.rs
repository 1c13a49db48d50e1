//! The first-person maze against geometry worked out by hand.

use std::{collections::HashSet, iter, sync::Arc};

use priorwise_classic::maze::{
    Cell, Errand, Layout, Layouts, Route, VIEW, VisualMaze, VisualMazeSettings,
};
use priorwise_core::{Action, Key, RandomAgent, TaskFamily, family::task_of, trace::record};
use priorwise_rl::testing::episodes;

const FORWARD: usize = 0;
const RIGHT: usize = 2;

fn maze() -> VisualMaze {
    VisualMaze::new(VisualMazeSettings::default()).unwrap()
}

/// From the top left corner of a U, facing east.
fn errand(row: i32, column: i32) -> Errand {
    let layout = Arc::new("... ##. ...".parse().unwrap());
    let route = Route::new(layout, Cell { row: 0, column: 0 }, Cell { row, column }).unwrap();
    Errand { route, facing: 1 }
}

/// The rewards of `actions`, whether they ended the episode, and the last image.
fn take(errand: &Errand, actions: impl IntoIterator<Item = usize>) -> (Vec<f32>, bool, Vec<f32>) {
    let (maze, mut rng) = (maze(), Key::new(0).rng());
    let mut state = maze.start(errand, &mut rng);
    let advance = |action| maze.advance(errand, &mut state, Action::Discrete(action), &mut rng);
    let outcomes: Vec<_> = actions.into_iter().map(advance).collect();
    let mut image = vec![0.0; VIEW.values()];
    maze.observe(&state, &mut image);
    let ended = outcomes.last().is_some_and(|outcome| outcome.terminal);
    (outcomes.iter().map(|outcome| outcome.reward).collect(), ended, image)
}

fn red_pixels(image: &[f32]) -> Vec<(usize, usize)> {
    let is_red = |&at: &usize| image[3 * at] > 0.0 && image[3 * at + 1] < -0.9;
    (0..VIEW.pixels()).filter(is_red).map(|at| (at / VIEW.width, at % VIEW.width)).collect()
}

#[test]
fn the_goal_is_drawn_in_perspective_and_walls_hide_it() {
    // A unit square spans 20/depth pixels around the middle.
    for (forward, half_side) in [(1, 7), (2, 9)] {
        let red = red_pixels(&take(&errand(0, 2), vec![FORWARD; forward]).2);
        let half = 10.0 / (1.5 - 0.2 * forward as f64);
        assert_eq!(half as usize, half_side);
        let columns: HashSet<_> = red.iter().map(|pixel| pixel.1).collect();
        let rows: HashSet<_> = red.iter().map(|pixel| pixel.0).collect();
        assert_eq!(columns.len(), 2 * half.round() as usize);
        assert_eq!(rows, (15 - half_side..15 + half_side).collect());
    }
    assert_eq!(red_pixels(&take(&errand(2, 0), []).2), []);
    let after_turning_right = red_pixels(&take(&errand(0, 2), [RIGHT, RIGHT]).2);
    assert!(!after_turning_right.is_empty() && after_turning_right.iter().all(|at| at.1 < 20));
}

#[test]
fn five_actions_cross_a_cell_or_turn_a_right_angle() {
    let legs = [(FORWARD, 10), (RIGHT, 5), (FORWARD, 10), (RIGHT, 5), (FORWARD, 8)];
    let actions = legs.into_iter().flat_map(|(action, count)| iter::repeat_n(action, count));
    let (rewards, ended, _) = take(&errand(2, 0), actions);
    assert!(ended);
    assert_eq!(rewards, [vec![-0.04; 37], vec![0.96]].concat());
    assert_eq!(maze().corridor_steps(&errand(2, 0)), 38);
    assert_eq!(maze().corridor_steps(&Errand { facing: 3, ..errand(0, 1) }), 13);

    // No path is shorter than the string around the wall, 1.7 + 1.4 + 1.2 cells, and 10 turns.
    assert!((30..38).contains(&maze().fewest_steps(&errand(2, 0))));
    assert_eq!(maze().fewest_steps(&errand(0, 2)), 8);
}

#[test]
fn a_wall_stops_the_walker_and_costs_a_little() {
    let (rewards, ended, _) = take(&errand(2, 0), vec![FORWARD; 13]);
    assert!(!ended);
    assert_eq!(rewards, [vec![-0.04; 11], vec![-0.04 - 0.001; 2]].concat());
}

#[test]
fn no_held_out_layout_is_a_training_layout_turned() {
    let drawn = |layouts| -> HashSet<String> {
        let maze = VisualMaze::new(VisualMazeSettings { layouts, ..<_>::default() }).unwrap();
        let layout = |key| task_of(&maze, key).route.layout().to_string().replace('\n', "");
        Key::new(0).indices(0..4000).into_iter().map(layout).collect()
    };
    let [all, training, held_out] = [Layouts::All, Layouts::Training, Layouts::HeldOut].map(drawn);
    assert_eq!(&training | &held_out, all);
    assert!(!held_out.is_empty() && training.is_disjoint(&held_out));
    for layout in &held_out {
        let turned: String = (0..25).map(|at| &layout[5 * (4 - at % 5) + at / 5..][..1]).collect();
        assert!(held_out.contains(&turned));
    }
    let one_layout = "... ##. ...".parse::<Layout>().unwrap().is_held_out(0);
    let layouts = if one_layout { Layouts::Training } else { Layouts::HeldOut };
    let refused = VisualMaze::new(VisualMazeSettings { rooms: 2, layouts, ..<_>::default() });
    assert!(refused.unwrap_err().to_string().contains("too few layouts"));
}

#[test]
fn episodes_agree_with_the_traces() {
    let maze =
        VisualMaze::new(VisualMazeSettings { rooms: 2, moves: 1, horizon: 20, ..<_>::default() });
    let (maze, keys) = (maze.unwrap(), Key::new(0).indices(0..20));
    let agent = RandomAgent(maze.spec());
    let trials = episodes(&maze, &agent, &keys).unwrap();
    assert!(trials.iter().any(|trial| trial[0].steps < 20));
    for (trial, trace) in trials.iter().zip(record(&maze, &agent, &keys).unwrap()) {
        let lengths = trace.episodes().into_iter().map(|steps| steps.len());
        let expected: Vec<_> = lengths.zip(trace.episode_returns()).collect();
        assert_eq!(trial.iter().map(|one| (one.steps, one.reward)).collect::<Vec<_>>(), expected);
    }
}
