use priorwise_classic::{GridCell, Gridworld, GridworldSettings};
use priorwise_core::{Action, Actions, Environment, Key, Oracle, family::task_of, trace::record};
use rand::RngExt;

fn world(numbered: bool) -> Gridworld {
    Gridworld::new(GridworldSettings { numbered, ..<_>::default() }).unwrap()
}

/// 4 · (16.1 − 1.1 · distance).
fn known_return(goal: GridCell) -> f64 {
    4.0 * (16.1 - 1.1 * (goal.x + goal.y) as f64)
}

#[test]
fn the_oracle_earns_its_closed_form_on_each_of_21_goals() {
    for world in [world(false), world(true)] {
        let keys = world.key_of_each_goal(Key::new(0));
        let goals: Vec<_> = keys.iter().map(|&key| task_of(&world, key)).collect();
        assert_eq!(goals, world.goals());
        let mut total = 0.0;
        for (key, goal) in keys.into_iter().zip(goals) {
            let trace = record(&world, &world.knowing(goal), &[key]).unwrap().remove(0);
            let earned: f64 = trace.episode_returns().iter().sum();
            assert!((earned - known_return(goal)).abs() < 1e-4);
            total += earned;
        }
        assert!((total / 21.0 - 44.286).abs() < 1e-3);
    }
}

#[test]
fn the_gaps_of_a_random_walk_add_up_to_what_it_lost() {
    let world = world(false);
    for key in Key::new(1).indices(0..20) {
        let (mut trials, mut gaps) = (world.begin(&[key]).unwrap(), world.gaps(key));
        let (mut rng, mut total) = (key.rng(), 0.0);
        while !trials.over() {
            let action = rng.random_range(0..5);
            total += gaps(trials.observations().row(0), Action::Discrete(action));
            total += f64::from(trials.step(&Actions::Discrete(vec![action])).unwrap().reward[0]);
        }
        assert!((total - known_return(task_of(&world, key))).abs() < 1e-4);
    }
}

#[test]
fn walls_clamp_and_a_margin_must_leave_a_goal() {
    let (world, corner) = (world(false), GridCell { x: 4, y: 0 });
    let reached = [0, 1, 2, 3, 4].map(|action| world.number(world.moved(corner, action)));
    assert_eq!(reached, [4, 9, 4, 4, 3]);
    let refused = Gridworld::new(GridworldSettings { margin: 5, ..<_>::default() });
    assert_eq!(refused.unwrap_err().name, "margin");
}
