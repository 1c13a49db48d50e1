//! Pictures of trials: what an agent saw, did, earned and believed.
//!
//! [`trial`] draws any agent in any environment. The pieces are public too, for other layouts.

mod replay;
mod series;
mod top_view;

use priorwise_core::{Agent, Environment, EnvironmentError, Key};
use priorwise_run::report::{Plot, Report};
pub use replay::Replay;
pub use series::{actions, beliefs, episode_returns, frames, observations, rewards};
pub use top_view::TopView;

/// Plays the trial that `key` starts, and adds a section called `title` with every plot that
/// suits it to `report`. `view` is the top view of that trial's task, if there is one.
pub fn trial(
    report: &mut Report,
    title: &str,
    environment: &dyn Environment,
    agent: &dyn Agent,
    key: Key,
    view: Option<&TopView>,
) -> Result<(), EnvironmentError> {
    let spec = environment.spec();
    let Replay { trace, beliefs: believed, reward_maps, finished } =
        Replay::record(environment, agent, key, view)?;
    report.heading(title);
    let earned: f64 = trace.rewards.iter().copied().map(f64::from).sum();
    let steps = if finished { "its" } else { "its first" };
    report.paragraph(&format!("It earned {earned:.2} in {steps} {} steps.", trace.len()));

    let charts = [
        view.map(|view| view.paths(&trace)),
        Some(rewards(&trace)),
        beliefs(&believed),
        observations(&spec, &trace),
        Some(actions(&trace)),
    ];
    report.plots(&charts.into_iter().flatten().map(Plot::from).collect::<Vec<_>>());
    if let Some(view) = view.filter(|_| !reward_maps.is_empty()) {
        report.paragraph(
            "The reward that the agent expects at each place. Each map is darkest at its own peak.",
        );
        let draw = |(step, map): &(usize, Vec<f32>)| view.reward_map(&trace, *step, map).into();
        report.plots(&reward_maps.iter().map(draw).collect::<Vec<Plot>>());
    }
    report.plots(&frames(&spec, &trace).map(Plot::from));
    Ok(())
}

/// At most `most` of the numbers below `count`, evenly spread, with the first and the last.
fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let shown = count.min(most);
    (0..shown).map(move |at| at * (count - 1) / (shown - 1).max(1))
}

/// The steps of each episode of `trace`, an unfinished one included.
fn episodes(trace: &priorwise_core::Trace) -> Vec<std::ops::Range<usize>> {
    let mut episodes = trace.episodes();
    let rest = episodes.last().map_or(0, |last| last.end)..trace.len();
    episodes.extend(Some(rest).filter(|rest| !rest.is_empty()));
    episodes
}
