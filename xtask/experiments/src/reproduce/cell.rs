//! One cell of an experiment: a method, trained once and scored in one or more settings.

use std::collections::BTreeMap;

use priorwise::Summary;
use priorwise_fewshot::evaluation::PerTask;
use priorwise_run::report::{Plot, Point};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Tier, workplace::Bench};

type Measure = Box<dyn Fn(&Bench) -> anyhow::Result<Measured>>;

pub struct Cell {
    pub method: &'static str,
    /// Every setting that it reports. The first names the cell and its folder.
    pub settings: Vec<String>,
    /// All that the result depends on. An earlier result is reused only if this is the same.
    pub definition: Value,
    /// The trainings that it has in common with other cells, each with its definition.
    pub shared: BTreeMap<String, Value>,
    pub measure: Measure,
}

impl Cell {
    pub fn new(
        method: &'static str,
        settings: impl IntoIterator<Item = impl Into<String>>,
        definition: Value,
        measure: impl Fn(&Bench) -> anyhow::Result<Measured> + 'static,
    ) -> Self {
        let settings: Vec<String> = settings.into_iter().map(Into::into).collect();
        assert!(!settings.is_empty(), "a cell reports a setting");
        Self { method, settings, definition, shared: BTreeMap::new(), measure: Box::new(measure) }
    }

    /// Makes [`Bench::train`] under `name` one training for all the experiment's cells that share
    /// it. `definition` is all that this training depends on.
    pub fn sharing(mut self, name: &str, definition: Value) -> Self {
        self.definition = json!([self.definition, name, definition]);
        self.shared.insert(name.into(), definition);
        self
    }

    /// `SETTING/METHOD` for each setting.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.settings.iter().map(|setting| format!("{setting}/{}", self.method))
    }

    pub fn name(&self) -> String {
        self.names().next().unwrap_or_default()
    }

    pub fn is_named(&self, name: &str) -> bool {
        name == self.method || self.settings.iter().cloned().chain(self.names()).any(|n| n == name)
    }
}

/// One metric on each test task, for pairing with the same tasks under a baseline.
#[derive(Serialize, Deserialize)]
pub struct Paired {
    baseline: String,
    setting: String,
    metric: String,
    values: Vec<f64>,
}

/// What a cell found.
#[derive(Default)]
pub struct Measured {
    /// The settings that gave the scores.
    pub chosen: Value,
    /// Setting, metric and score.
    pub scores: Vec<(String, String, Summary)>,
    /// Each training seed's own score, by the place in `scores` of the score that sums them up.
    pub by_seed: BTreeMap<usize, Vec<(u64, Summary)>>,
    /// The report shows them as they are.
    pub plots: Vec<Plot>,
    /// Named lines for the plots that the experiment makes from all its cells.
    pub curves: BTreeMap<String, Vec<Point>>,
    pub paired: Vec<Paired>,
}

impl Measured {
    pub fn new(chosen: Value) -> Self {
        Self { chosen, ..Self::default() }
    }

    pub fn score(&mut self, setting: &str, metric: &str, score: Summary) -> &mut Self {
        self.scores.push((setting.into(), metric.into(), score));
        self
    }

    /// One score for several trainings. Its interval joins the spread of the seeds with a seed's
    /// own interval, since the luck of the tasks that all of them meet does not average out.
    pub fn score_seeds(
        &mut self,
        setting: &str,
        metric: &str,
        scores: &[(u64, Summary)],
    ) -> &mut Self {
        let overall = match scores {
            [(_, only)] => *only,
            _ => {
                let (means, intervals): (Vec<_>, Vec<_>) =
                    scores.iter().map(|(_, score)| (score.mean, score.ci95)).unzip();
                let (seeds, tasks) = (Summary::of_few(&means), Summary::of(&intervals).mean);
                Summary { ci95: seeds.ci95.hypot(tasks), ..seeds }
            }
        };
        self.by_seed.insert(self.scores.len(), scores.to_vec());
        self.score(setting, metric, overall)
    }

    /// Asks for the row `METRIC_gain`: the paired difference by which `values`, of a metric that
    /// was scored, lie below those of the method `baseline`. Its cell must make the same call.
    pub fn against(&mut self, baseline: &str, [setting, metric]: [&str; 2], values: PerTask) {
        let [baseline, setting, metric] = [baseline, setting, metric].map(String::from);
        self.paired.push(Paired { baseline, setting, metric, values: values.0 });
    }

    pub fn plot(&mut self, plot: impl Into<Plot>) -> &mut Self {
        self.plots.push(plot.into());
        self
    }

    pub fn curve(&mut self, name: &str, points: impl IntoIterator<Item = Point>) -> &mut Self {
        let finite = points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite());
        self.curves.insert(name.into(), finite.collect());
        self
    }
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
    /// The score of each of `seeds`, if the method was scored seed by seed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by_seed: Vec<Summary>,
    pub tier: Tier,
    pub device: String,
    pub commit: Option<String>,
    pub chosen: Value,
}

impl Row {
    /// The one of `rows` with this setting, method and metric.
    pub fn find<'a>(
        rows: &'a [Self],
        setting: &str,
        method: &str,
        metric: &str,
    ) -> Option<&'a Self> {
        rows.iter()
            .find(|row| row.setting == setting && row.method == method && row.metric == metric)
    }

    /// Each seed's mean to `decimals` places, for a table.
    pub fn each_seed(&self, decimals: usize) -> String {
        let means = self.by_seed.iter().map(|score| format!("{:.decimals$}", score.mean));
        means.collect::<Vec<_>>().join(", ")
    }
}

/// What is kept of a cell.
#[derive(Serialize, Deserialize)]
pub struct Finished {
    pub method: String,
    pub rows: Vec<Row>,
    pub plots: Vec<Plot>,
    pub curves: BTreeMap<String, Vec<Point>>,
    #[serde(default)]
    pub paired: Vec<Paired>,
    pub definition: Value,
}

impl Finished {
    /// Its rows, and its gains over those of its baselines that are among `all`.
    pub fn rows_among(&self, all: &[Self]) -> Vec<Row> {
        let gain = |ours: &Paired| {
            let same =
                |setting: &str, metric: &str| setting == ours.setting && metric == ours.metric;
            let baselines = all.iter().filter(|cell| cell.method == ours.baseline);
            let theirs = (baselines.flat_map(|cell| &cell.paired))
                .find(|theirs| same(&theirs.setting, &theirs.metric))?;
            let gains = PerTask(theirs.values.clone()).minus(&PerTask(ours.values.clone())).ok()?;
            let row = self.rows.iter().find(|row| same(&row.setting, &row.metric))?.clone();
            Some(Row { metric: format!("{}_gain", row.metric), score: gains.summary(), ..row })
        };
        let others = self.paired.iter().filter(|paired| paired.baseline != self.method);
        self.rows.iter().cloned().chain(others.filter_map(gain)).collect()
    }
}
