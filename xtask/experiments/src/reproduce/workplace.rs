//! Runs cells, and keeps their trainings and results on disk.

use std::{
    fs, iter,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use anyhow::{Context, ensure};
use burn::tensor::Device;
use priorwise::{DeviceName, Recipe, Summary, Trained};
use priorwise_core::{Arrays, Trainer};
use priorwise_run::{
    Run, RunError,
    progress::say,
    report::Point,
    store::{Format, StoreError, create_folder},
};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Setup,
    cell::{Cell, Finished, Measured, Row},
};

const FORMAT: Format = Format { name: "experiment cell", version: 2 };

const RESULT: &str = "result.safetensors";

/// Where and how one experiment's cells run.
pub struct Workplace<'a> {
    folder: PathBuf,
    experiment: &'static str,
    setup: &'a Setup,
    device: DeviceName,
    commit: Option<String>,
}

impl<'a> Workplace<'a> {
    pub fn new(out: &Path, experiment: &'static str, setup: &'a Setup, device: DeviceName) -> Self {
        let describe = ["describe", "--always", "--dirty"];
        let git = Command::new("git").arg("-C").arg(crate::root()).args(describe).output().ok();
        let commit = git
            .filter(|git| git.status.success())
            .map(|git| String::from_utf8_lossy(&git.stdout).trim().into());
        Self { folder: out.join(experiment), experiment, setup, device, commit }
    }

    fn folder_of(&self, name: &str) -> PathBuf {
        let variant = format!("{:?}-seed-{}-{}", self.setup.tier, self.setup.seed, self.device);
        self.folder.join(name).join(variant.to_lowercase())
    }

    fn shared_folder(&self, name: &str) -> PathBuf {
        self.folder_of(&format!("shared/{name}"))
    }

    /// Removes what an earlier run left of the cell, the trainings that it shares included, so
    /// that neither this run nor a later `--resume` can revive it.
    pub fn forget(&self, cell: &Cell) -> anyhow::Result<()> {
        let shared = cell.shared.keys().map(|name| self.shared_folder(name));
        for folder in iter::once(self.folder_of(&cell.name())).chain(shared) {
            if folder.exists() {
                fs::remove_dir_all(&folder).map_err(StoreError::writing(&folder))?;
            }
        }
        Ok(())
    }

    /// The cell's earlier result, if it has one that still applies.
    pub fn recall(&self, cell: &Cell) -> anyhow::Result<Option<Finished>> {
        let path = self.folder_of(&cell.name()).join(RESULT);
        let earlier = path.exists().then(|| FORMAT.load::<Finished>(&path)).transpose()?;
        Ok(earlier
            .map(|(earlier, _)| earlier)
            .filter(|earlier| earlier.definition == cell.definition))
    }

    pub fn run(&self, cell: &Cell) -> anyhow::Result<Finished> {
        let (start, name) = (Instant::now(), cell.name());
        let folder = self.folder_of(&name);
        create_folder(&folder)?;
        let bench =
            Bench { workplace: self, cell, device: self.device.open()?, device_name: self.device };
        let Measured { chosen, scores, mut by_seed, plots, curves, paired } =
            (cell.measure)(&bench).with_context(|| format!("{} {name}", self.experiment))?;
        let mut rows = Vec::new();
        for (at, (setting, metric, score)) in scores.into_iter().enumerate() {
            ensure!(cell.settings.contains(&setting), "{name} does not list the setting {setting}");
            let finite = score.mean.is_finite() && score.ci95.is_finite();
            ensure!(finite, "{setting}/{}: {metric} is {score}, which is not finite", cell.method);
            let (seeds, by_seed) = match by_seed.remove(&at) {
                Some(scores) => scores.into_iter().unzip(),
                None => (vec![self.setup.seed], Vec::new()),
            };
            rows.push(Row {
                experiment: self.experiment.into(),
                setting,
                method: cell.method.into(),
                metric,
                score,
                seeds,
                by_seed,
                tier: self.setup.tier,
                device: self.device.to_string(),
                commit: self.commit.clone(),
                chosen: chosen.clone(),
            });
        }
        let first = rows.iter().filter(|row| row.setting == cell.settings[0]);
        let headline: Vec<_> = first.map(|row| format!("{} {}", row.metric, row.score)).collect();
        let (method, definition) = (cell.method.into(), cell.definition.clone());
        let finished = Finished { method, rows, plots, curves, paired, definition };
        FORMAT.save(&folder.join(RESULT), &finished, &Arrays::new())?;
        say(format!("{name}: {} ({:.0} s)", headline.join(", "), start.elapsed().as_secs_f64()));
        Ok(finished)
    }
}

/// What a cell works with.
pub struct Bench<'a> {
    workplace: &'a Workplace<'a>,
    cell: &'a Cell,
    pub device: Device,
    pub device_name: DeviceName,
}

impl Bench<'_> {
    /// Takes `trainer` to the end of the training called `name`, from its checkpoint if it has one.
    pub fn train(&self, name: &str, trainer: &mut dyn Trainer) -> anyhow::Result<()> {
        let cell = self.cell.name();
        let (folder, definition) = match self.cell.shared.get(name) {
            Some(definition) => (self.workplace.shared_folder(name), definition),
            None => (self.workplace.folder_of(&cell).join(name), &self.cell.definition),
        };
        resume(&folder, definition, trainer, &format!("{cell} {name}")).map(drop)
    }

    /// Trains `recipe` as `priorwise train` does. Returns the agent, and its training return by the
    /// share of the run that was done. A cell may train one recipe for each seed.
    pub fn train_agent(&self, recipe: &Recipe) -> anyhow::Result<(Trained, Vec<Point>)> {
        const POINTS: usize = 60;
        let (mut trainer, name) = (recipe.trainer(self.device_name)?, self.cell.name());
        let folder = self.workplace.folder_of(&name).join(format!("seed-{}", recipe.seed));
        let label = format!("{name} seed {}", recipe.seed);
        let returns = resume(&folder, recipe, trainer.as_mut(), &label)?.curve("return")?;
        let size = returns.len().div_ceil(POINTS).max(1);
        let point = |(at, values): (usize, &[f64])| {
            ((at * size + values.len()) as f64 / returns.len() as f64, Summary::of(values).mean)
        };
        Ok((Trained::load(&folder)?, returns.chunks(size).enumerate().map(point).collect()))
    }
}

/// Finishes the run in `folder` if it has these `settings`, and otherwise a new one.
fn resume<S: Clone + PartialEq + Serialize + DeserializeOwned>(
    folder: &Path,
    settings: &S,
    trainer: &mut dyn Trainer,
    label: &str,
) -> anyhow::Result<Run<S>> {
    let earlier = match Run::<S>::open(folder) {
        Err(RunError::NoRun(_)) => None,
        opened => Some(opened?),
    };
    let mut run = match earlier.filter(|run| run.checkpoint().settings == *settings) {
        Some(run) => run,
        None => Run::create(folder, settings.clone(), trainer, true)?,
    };
    run.train(trainer, label)?;
    Ok(run)
}
