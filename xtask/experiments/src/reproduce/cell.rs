//! One cell of an experiment: a setting and a method, run once and kept on disk.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use priorwise::{DeviceName, Recipe, Summary, Trained, cli::Common};
use priorwise_core::Arrays;
use priorwise_run::{
    Run, RunError,
    progress::say,
    store::{Format, StoreError, create_folder},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Tier;

const FORMAT: Format = Format { name: "experiment cell", version: 1 };

const RESULT: &str = "result.safetensors";

/// Points in a learning curve.
const CURVE_POINTS: usize = 60;

pub type Measure = Box<dyn Fn(&Bench) -> anyhow::Result<Measured>>;

pub struct Cell {
    pub setting: String,
    pub method: &'static str,
    pub metric: &'static str,
    /// All that the result depends on. An earlier result is reused only if this is the same.
    pub definition: Value,
    pub measure: Measure,
}

impl Cell {
    pub fn name(&self) -> String {
        format!("{}/{}", self.setting, self.method)
    }

    pub fn is_named(&self, name: &str) -> bool {
        name == self.setting || name == self.method || name == self.name()
    }
}

pub struct Measured {
    pub score: Summary,
    /// The settings that gave the score.
    pub chosen: Value,
    /// The training return by the share of training done, if anything was trained.
    pub curve: Vec<(f64, f64)>,
}

/// One entry of `results.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub experiment: String,
    pub setting: String,
    pub method: String,
    pub metric: String,
    #[serde(flatten)]
    pub score: Summary,
    pub seeds: Vec<u64>,
    pub tier: Tier,
    pub device: String,
    pub commit: Option<String>,
    pub chosen: Value,
}

#[derive(Serialize, Deserialize)]
pub struct Finished {
    pub row: Row,
    pub curve: Vec<(f64, f64)>,
    definition: Value,
}

/// Where and how one experiment's cells run.
pub struct Workplace {
    folder: PathBuf,
    experiment: &'static str,
    tier: Tier,
    seed: u64,
    device: DeviceName,
    commit: Option<String>,
}

impl Workplace {
    pub fn new(out: &Path, experiment: &'static str, tier: Tier, common: &Common) -> Self {
        let describe = ["describe", "--always", "--dirty"];
        let git = Command::new("git").arg("-C").arg(crate::root()).args(describe).output().ok();
        let commit = git
            .filter(|git| git.status.success())
            .map(|git| String::from_utf8_lossy(&git.stdout).trim().into());
        Self {
            folder: out.join(experiment),
            experiment,
            tier,
            seed: common.seed(),
            device: common.device,
            commit,
        }
    }

    fn folder_of(&self, cell: &Cell) -> PathBuf {
        let variant = format!("{:?}-seed-{}-{}", self.tier, self.seed, self.device);
        self.folder.join(cell.name()).join(variant.to_lowercase())
    }

    /// Removes what an earlier run left of the cell, so that a later `--resume` cannot revive it.
    pub fn forget(&self, cell: &Cell) -> anyhow::Result<()> {
        let folder = self.folder_of(cell);
        if folder.exists() {
            fs::remove_dir_all(&folder).map_err(StoreError::writing(&folder))?;
        }
        Ok(())
    }

    /// The cell's earlier result, if it has one that still applies.
    pub fn recall(&self, cell: &Cell) -> anyhow::Result<Option<Finished>> {
        let path = self.folder_of(cell).join(RESULT);
        let earlier = path.exists().then(|| FORMAT.load::<Finished>(&path)).transpose()?;
        Ok(earlier
            .map(|(earlier, _)| earlier)
            .filter(|earlier| earlier.definition == cell.definition))
    }

    pub fn run(&self, cell: &Cell) -> anyhow::Result<Finished> {
        let (start, folder) = (Instant::now(), self.folder_of(cell));
        create_folder(&folder)?;
        let bench = Bench { folder: folder.clone(), label: cell.name(), device: self.device };
        let Measured { score, chosen, curve } = (cell.measure)(&bench)?;
        let row = Row {
            experiment: self.experiment.into(),
            setting: cell.setting.clone(),
            method: cell.method.into(),
            metric: cell.metric.into(),
            score,
            seeds: vec![self.seed],
            tier: self.tier,
            device: self.device.to_string(),
            commit: self.commit.clone(),
            chosen,
        };
        let finished = Finished { row, curve, definition: cell.definition.clone() };
        FORMAT.save(&folder.join(RESULT), &finished, &Arrays::new())?;
        let seconds = start.elapsed().as_secs_f64();
        say(format!("{}: {} {score} ({seconds:.0} s)", cell.name(), cell.metric));
        Ok(finished)
    }
}

/// What a cell works with.
pub struct Bench {
    folder: PathBuf,
    label: String,
    pub device: DeviceName,
}

impl Bench {
    /// Trains `recipe` as `priorwise train` does. Returns the agent, and its training return by the
    /// share of the run that was done.
    pub fn train(&self, recipe: &Recipe) -> anyhow::Result<(Trained, Vec<(f64, f64)>)> {
        let mut trainer = recipe.trainer(self.device)?;
        let earlier = match Run::<Recipe>::open(&self.folder) {
            Err(RunError::NoRun(_)) => None,
            opened => Some(opened?),
        };
        let mut run = match earlier.filter(|run| run.checkpoint().settings == *recipe) {
            Some(run) => run,
            None => Run::create(&self.folder, recipe.clone(), trainer.as_ref(), true)?,
        };
        run.train(trainer.as_mut(), &self.label)?;
        let returns = run.curve("return")?;
        let size = returns.len().div_ceil(CURVE_POINTS).max(1);
        let point = |(at, values): (usize, &[f64])| {
            ((at * size + values.len()) as f64 / returns.len() as f64, Summary::of(values).mean)
        };
        Ok((Trained::load(&self.folder)?, returns.chunks(size).enumerate().map(point).collect()))
    }
}
