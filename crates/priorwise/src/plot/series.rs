//! Plots against time, which suit any environment.

use priorwise_core::{Actions, Belief, Rows, Space, Spec, Summary, Trace};
use priorwise_run::report::{Chart, Images, Point};

use super::{episodes, spread};

/// As many as a chart has colours.
const MOST_LINES: usize = 8;

/// The mean return of each episode, with its 95% interval.
pub fn episode_returns(returns: &[Summary]) -> Chart {
    let numbered = || (1..).map(f64::from).zip(returns);
    let chart = Chart::new("Return by episode", "episode", "mean return");
    match returns {
        [only] => chart.points("", [(1.0, only.mean)]).x_range(0.0, 2.0),
        _ => chart.band("", numbered().map(|(at, summary)| (at, summary.mean, summary.ci95))),
    }
}

/// The reward of each step, with a dot where an episode of several steps ends.
pub fn rewards(trace: &Trace) -> Chart {
    let long = trace.episodes().into_iter().filter(|steps| steps.len() > 1);
    let ends = long.map(|steps| ((steps.end - 1) as f64, trace.rewards[steps.end - 1].into()));
    let chart = Chart::new("Rewards", "step", "reward");
    chart.line("", by_step(trace.rewards.iter().copied())).points("episode ends", ends)
}

/// The observations acted on, unless they are images or never vary.
pub fn observations(spec: &Spec, trace: &Trace) -> Option<Chart> {
    let seen = &trace.observations;
    match spec.observation {
        Space::Discrete(1) | Space::Image(_) => None,
        Space::Discrete(_) => Some(
            Chart::new("Observations", "step", "observation")
                .points("", by_step(seen.values().iter().copied())),
        ),
        Space::Continuous(_) => Some(columns("Observations", seen)),
    }
}

/// The actions taken. Continuous ones are shown as drawn, also beyond ±1.
pub fn actions(trace: &Trace) -> Chart {
    match &trace.actions {
        Actions::Discrete(indices) => Chart::new("Actions", "step", "action")
            .points("", by_step(indices.iter().map(|&index| index as f32))),
        Actions::Continuous(rows) => columns("Actions", rows),
    }
}

/// The mean ± one deviation of a belief after each number of steps, or `None` if there is none.
/// Of many numbers, it shows those whose means moved most.
pub fn beliefs(beliefs: &[Belief]) -> Option<Chart> {
    let (first, last) = (beliefs.first()?, beliefs.last()?);
    let moved = |at: &usize| (last.means[*at] - first.means[*at]).abs();
    let mut shown: Vec<usize> = (0..first.means.len()).collect();
    shown.sort_by(|a, b| moved(b).total_cmp(&moved(a)));
    shown.truncate(MOST_LINES);
    shown.sort_unstable();
    let title = title("Belief: mean ± deviation", first.means.len());
    Some(shown.into_iter().fold(Chart::new(title, "steps seen", "value"), |chart, at| {
        let band = (0..).zip(beliefs).map(|(step, Belief { means, deviations })| {
            (f64::from(step), means[at].into(), deviations[at].into())
        });
        chart.band(&at.to_string(), band)
    }))
}

/// Some frames of some episodes, if the observations are grey or colour images.
pub fn frames(spec: &Spec, trace: &Trace) -> Option<Images> {
    let Space::Image(shape) = spec.observation else { return None };
    let title = "What the agent saw, at even intervals";
    let grid = Images::new(title, [shape.height, shape.width, shape.channels]);
    let episodes = episodes(trace);
    spread(episodes.len(), 5).try_fold(grid, |grid, episode| {
        let steps = &episodes[episode];
        let frame = |at: usize| -> Vec<f64> {
            let values = trace.observations.row(steps.start + at);
            values.iter().map(|&value| f64::from(value).midpoint(1.0)).collect()
        };
        let label = format!("episode {}, {} steps", episode + 1, steps.len());
        grid.row(&label, spread(steps.len(), 12).map(frame)).ok()
    })
}

fn by_step(values: impl Iterator<Item = f32>) -> impl Iterator<Item = Point> {
    (0..).map(f64::from).zip(values.map(f64::from))
}

/// A line for each of the first columns of `rows`.
fn columns(name: &str, rows: &Rows) -> Chart {
    let chart = Chart::new(title(name, rows.width()), "step", "value");
    (0..rows.width().min(MOST_LINES)).fold(chart, |chart, at| {
        chart.line(&at.to_string(), by_step((0..rows.len()).map(|step| rows.row(step)[at])))
    })
}

fn title(name: &str, lines: usize) -> String {
    if lines > MOST_LINES { format!("{name} ({MOST_LINES} of {lines})") } else { name.into() }
}
