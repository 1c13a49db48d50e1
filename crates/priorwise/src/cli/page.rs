//! The page of `priorwise rollout --plot`.

use std::{fs::File, io::Read, path::Path};

use anyhow::ensure;
use priorwise_core::{Agent, Key, Scores, Summary};
use priorwise_run::{
    report::{Report, Table},
    store,
};

use super::check_destination;
use crate::{plot, registry::Tasks};

/// How many of the scored trials are drawn.
const DRAWN: usize = 3;

/// The first line of each page, by which the command knows a file that it may replace.
const MARK: &str = "<!-- drawn by priorwise rollout -->\n";

/// Fails before the trials are played, not after, if the page would have nowhere to go.
pub(super) fn check(path: &Path, force: bool) -> anyhow::Result<()> {
    if check_destination(path)?.is_some() && !force {
        let mut start = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(MARK.len() as u64).read_to_end(&mut start));
        ensure!(
            read.is_ok() && (start.is_empty() || start == MARK.as_bytes()),
            "{} exists and is no page of `priorwise rollout`; pass --force to replace it",
            path.display()
        );
    }
    Ok(())
}

/// What a rollout found.
pub(super) struct Page<'a> {
    pub(super) title: String,
    pub(super) tasks: &'a Tasks,
    pub(super) agent: &'a dyn Agent,
    pub(super) key: Key,
    pub(super) scores: Scores,
    pub(super) episodes: &'a [Summary],
}

impl Page<'_> {
    pub(super) fn write(&self, path: &Path) -> anyhow::Result<()> {
        let (mut report, environment) = (Report::default(), &*self.tasks.environment);
        report.paragraph(&format!("The environment has {}.", environment.spec()));
        let trials = self.scores.total_reward.n;
        let rows = [("return", Some(self.scores.total_reward)), ("regret", self.scores.regret)];
        let row = |(name, summary): (&str, Option<Summary>)| {
            Some(vec![name.into(), summary?.to_string()])
        };
        report.table(&Table {
            header: vec![format!("mean of {trials} trials"), "with its 95% interval".into()],
            rows: rows.into_iter().filter_map(row).collect(),
        });
        if self.episodes.len() > 1 {
            report.plots(&[plot::episode_returns(self.episodes).into()]);
        }
        for (number, key) in (1..).zip(self.key.indices(0..trials.min(DRAWN))) {
            let (title, view) = (format!("Trial {number}"), self.tasks.top_view(key));
            plot::trial(&mut report, &title, environment, self.agent, key, view.as_ref())?;
        }
        Ok(store::write_atomically(path, (MARK.to_owned() + &report.html(&self.title)).as_bytes())?)
    }
}
