//! Paths and beliefs in single trials.

use std::f64::consts::TAU;

use anyhow::Context;
use priorwise::Agent;
use priorwise_classic::{GridCell, Gridworld, Position, SemiCircle, Wind};
use priorwise_core::{Actions, Rows, Spec, TaskFamily, Trace};
use priorwise_rl::{bayes_adaptive::Posterior, probe::replay};
use priorwise_run::report::{Chart, Field, Images, Plot, Point};

/// The reward that the agent expects for staying at each of `places`, after each of `steps` steps
/// of each of `traces`: `[trace][step][place]`.
fn expectations(
    agent: &dyn Agent,
    traces: &[&Trace],
    steps: &[usize],
    places: Rows,
) -> anyhow::Result<Vec<Vec<Vec<f32>>>> {
    let count = places.len();
    let staying = Trace {
        observations: places.clone(),
        actions: Actions::zeros(&agent.spec().action, count),
        rewards: vec![0.0; count],
        reached: places,
        ends: vec![None; count],
    };
    let mut expected = vec![Vec::new(); traces.len()];
    replay(agent, traces, |step, actor| {
        for (trial, frames) in expected.iter_mut().enumerate().filter(|_| steps.contains(&step)) {
            frames.push(actor.expected_rewards(trial, &staying));
        }
    })?;
    let whole = expected.into_iter().map(|frames| frames.into_iter().collect::<Option<_>>());
    whole.collect::<Option<_>>().context("the agent has no model of rewards")
}

/// The steps to show, until late in the second episode. About `frames` of them fall in the first.
fn moments(spec: &Spec, frames: usize) -> Vec<usize> {
    let last = (spec.horizon * 5 / 3).min(spec.trial_steps() - 1);
    (0..=last).step_by((spec.horizon / frames).max(3)).collect()
}

/// The pixels along the side of a cell.
const CELL: usize = 7;

/// Shades each cell by its share of the highest chance, dots the agent's cell and frames the goal.
fn grid_image(world: &Gridworld, chances: &[f64], agent: GridCell, goal: GridCell) -> Vec<f64> {
    let pixels = world.settings().side * CELL;
    let most = chances.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let colour = |at: usize| {
        let (across, up) = (at % pixels, pixels - 1 - at / pixels);
        let cell = GridCell { x: across / CELL, y: up / CELL };
        let shade = chances[world.number(cell)].max(0.0) / most;
        match [across, up].map(|at| (at % CELL).abs_diff(CELL / 2)).into_iter().max() {
            Some(0 | 1) if cell == agent => [0.0; 3],
            Some(3) if cell == goal => [0.0, 0.45, 0.7],
            _ => [0.97 - 0.13 * shade, 0.97 - 0.7 * shade, 0.97 - shade],
        }
    };
    (0..pixels * pixels).flat_map(colour).collect()
}

/// The decoded belief above the exact posterior, for a goal of middling return and for the worst.
/// `traces` are those of the world's goals, in their order.
pub fn goal_beliefs(
    world: &Gridworld,
    agent: &dyn Agent,
    traces: &[Trace],
) -> anyhow::Result<Vec<Plot>> {
    let (spec, side) = (world.spec(), world.settings().side);
    let mut ranked: Vec<_> = traces.iter().zip(world.goals()).collect();
    let total = |trace: &Trace| trace.rewards.iter().sum::<f32>();
    ranked.sort_by(|(a, _), (b, _)| total(a).total_cmp(&total(b)));
    let shown = [ranked[ranked.len() / 2], ranked[0]];

    let (prior, steps) = (world.finite_prior()?, moments(&spec, 5));
    let cells = prior.observations.clone();
    let expected = expectations(agent, &shown.map(|(trace, _)| trace), &steps, cells)?;
    let [miss, hit] = spec.rewards.context("the rewards have bounds")?;
    let picture = |((trace, &goal), expected): ((&Trace, &GridCell), Vec<Vec<f32>>)| {
        let posteriors = Posterior::new(&prior)?.along(trace)?;
        let draw = |step: usize, chances: Vec<f64>| {
            grid_image(world, &chances, world.cell(trace.observations.row(step)), goal)
        };
        let decoded = steps.iter().zip(expected).map(|(&step, rewards)| {
            draw(
                step,
                rewards.iter().map(|reward| ((reward - miss) / (hit - miss)).into()).collect(),
            )
        });
        let exact = steps.iter().map(|&step| {
            let mut chances = vec![0.0; side * side];
            for (&cell, &chance) in world.goals().iter().zip(&posteriors[step]) {
                chances[world.number(cell)] = chance;
            }
            draw(step, chances)
        });
        let title = "The decoded chance that a cell pays, and the exact chance that it is the goal, \
                     each darkest at its highest. The dot is the agent and the frame the goal.";
        let images = Images::new(title, [side * CELL, side * CELL, 3]);
        let images = images.columns(steps.iter().map(|step| format!("step {step}")));
        Ok(images.row("varibad", decoded)?.row("exact", exact)?.into())
    };
    shown.into_iter().zip(expected).map(picture).collect()
}

fn point(position: &[f32]) -> Point {
    (position[0].into(), position[1].into())
}

fn arc((x, y): Point, radius: f64, [first, last]: [f64; 2]) -> impl Iterator<Item = Point> {
    let angles = (0..=40).map(move |at| first + (last - first) * f64::from(at) / 40.0);
    angles.map(move |angle| (x + radius * angle.cos(), y + radius * angle.sin()))
}

/// Adds a line for each episode, as far as the first `steps` steps of the trial go.
fn with_paths(chart: Chart, trace: &Trace, steps: usize, named: bool) -> Chart {
    let begun = (1..).zip(trace.episodes()).filter(|(_, episode)| episode.start < steps);
    begun.fold(chart, |chart, (number, episode)| {
        let reached = (episode.start..episode.end.min(steps)).map(|step| trace.reached.row(step));
        let path = [trace.observations.row(episode.start)].into_iter().chain(reached).map(point);
        chart.line(&if named { format!("episode {number}") } else { String::new() }, path)
    })
}

/// Adds the arc of all goals, and the circle that pays.
fn with_goal(chart: Chart, family: &SemiCircle, goal: Position) -> Chart {
    let settings = family.settings();
    let chart = chart.reference("", arc((0.0, 0.0), settings.radius, settings.arc()));
    chart.reference("", arc(point(&goal), settings.goal_radius, [0.0, TAU]))
}

pub fn search(method: &str, family: &SemiCircle, goal: Position, trace: &Trace) -> Plot {
    let chart = Chart::new(method, "x", "y").small().x_range(-1.3, 1.3).y_range(-0.6, 1.5);
    with_paths(with_goal(chart, family, goal), trace, trace.len(), true).into()
}

/// The reward that the agent expects across the plane, early in one trial.
pub fn reward_maps(
    family: &SemiCircle,
    agent: &dyn Agent,
    goal: Position,
    trace: &Trace,
) -> anyhow::Result<Vec<Plot>> {
    let ticks: Vec<f64> = (-16..=16).map(|at| f64::from(at) * 0.08).collect();
    let places = Field::grid(&ticks).into_iter().flat_map(|(x, y)| [x as f32, y as f32]).collect();
    let steps: Vec<_> = moments(&family.spec(), 6).into_iter().take(4).collect();
    let expected = expectations(agent, &[trace], &steps, Rows::new(2, places))?.remove(0);
    let map = |(&step, rewards): (&usize, Vec<f32>)| {
        let most = rewards.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        let title = format!("Expected reward at step {step}, up to {most:.2}");
        let field = Field::new(&ticks, rewards.iter().map(|reward| (reward / most).into()));
        let chart = Chart::new(title, "x", "y").small().shading(field);
        with_paths(with_goal(chart, family, goal), trace, step, false).into()
    };
    Ok(steps.iter().zip(expected).map(map).collect())
}

/// The first episode of each of `traces`, which meet different winds.
pub fn drifts(method: &str, traces: &[Trace]) -> Plot {
    let chart = Chart::new(method, "x", "y").small().x_range(-0.3, 0.3).y_range(0.0, 0.7);
    let add = |chart, trace: &Trace| with_paths(chart, trace, trace.episodes()[0].end, false);
    traces.iter().fold(chart, add).reference("", arc(point(&Wind::GOAL), 0.05, [0.0, TAU])).into()
}
