//! The families of objectives, and the problems that are searched.

use priorwise_core::{
    Key,
    fewshot::{FewShot, Labelled, Ragged, Regression},
};
use priorwise_fewshot::{
    evaluation::PerTask,
    optimise::{Domain, SearchSettings, Searches, Suggestion},
};
use priorwise_run::report::{Chart, Field};
use priorwise_tasks::{GpDraws, Objective, Objectives, TestFunction};
use rand::RngExt;
use serde::Serialize;

use crate::reproduce::few_shot::{points, ticks};

/// Every input lies within this distance of zero.
pub const REACH: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Family {
    Shifted(TestFunction),
    GpDraws,
}

impl Family {
    pub fn name(self) -> &'static str {
        match self {
            Self::Shifted(TestFunction::Branin) => "branin",
            Self::Shifted(TestFunction::Hartmann3) => "hartmann3",
            Self::GpDraws => "gp-draws",
        }
    }

    pub fn dimensions(self) -> usize {
        match self {
            Self::Shifted(function) => function.dimensions(),
            Self::GpDraws => 1,
        }
    }

    /// The labels of a new task at each task's `points`.
    pub fn evaluate(self, points: Ragged, key: Key) -> anyhow::Result<Labelled> {
        let mut labels = Vec::with_capacity(points.rows());
        for (task, key) in key.indices(0..points.tasks()).into_iter().enumerate() {
            let (rows, mut rng) = (points.rows_of(task), key.child("task").rng());
            match self {
                Self::Shifted(function) => {
                    let objective = Objectives::new(function).task(&mut rng);
                    labels.extend(rows.map(|row| objective.at(&in_unit_cube(points.row(row)))));
                }
                Self::GpDraws => {
                    let gp = GpDraws::default().task(&mut rng);
                    labels.extend(gp.draw(&points.gather([rows]), key)?.values());
                }
            }
        }
        let labels = points.with_values(1, labels)?;
        Ok(Labelled::new(points, labels)?)
    }

    /// `tasks` new tasks, each at `rows` uniform points.
    pub fn at_random(self, tasks: usize, rows: usize, key: Key) -> anyhow::Result<Labelled> {
        let (mut rng, width) = (key.child("points").rng(), self.dimensions());
        let values = (0..tasks * rows * width).map(|_| rng.random_range(-REACH..=REACH)).collect();
        self.evaluate(Ragged::new(width, vec![rows; tasks], values)?, key)
    }

    /// `count` problems. A GP draw is known at `candidates` points, which are its domain.
    pub fn problems(self, count: usize, candidates: usize, key: Key) -> anyhow::Result<Problems> {
        Ok(match self {
            Self::Shifted(function) => {
                Problems::Functions(Objectives::new(function).draw(count, key).1)
            }
            Self::GpDraws => Problems::Tables(self.at_random(count, candidates, key)?),
        })
    }
}

fn in_unit_cube(point: &[f64]) -> Vec<f64> {
    point.iter().map(|x| 0.5 + 0.5 * x / REACH).collect()
}

/// Objectives to minimise.
pub enum Problems {
    Functions(Vec<Objective>),
    Tables(Labelled),
}

impl Problems {
    fn count(&self) -> usize {
        match self {
            Self::Functions(objectives) => objectives.len(),
            Self::Tables(tables) => tables.inputs().tasks(),
        }
    }

    fn values(labels: &Ragged, problem: usize) -> &[f64] {
        &labels.values()[labels.rows_of(problem)]
    }

    /// One search of `steps` evaluations for each problem.
    pub fn search(
        &self,
        learner: &impl FewShot<Prediction: Regression>,
        settings: SearchSettings,
        steps: usize,
        key: Key,
    ) -> anyhow::Result<Searches> {
        let domain = match self {
            Self::Functions(objectives) => {
                Domain::Box(vec![-REACH..=REACH; objectives[0].shift.len()])
            }
            Self::Tables(tables) => Domain::Candidates(tables.inputs().clone()),
        };
        let evaluate = |problem: usize, asked: &Suggestion| match self {
            Self::Functions(objectives) => objectives[problem].at(&in_unit_cube(&asked.point)),
            Self::Tables(tables) => {
                asked.candidate.map_or(f64::NAN, |row| Self::values(tables.labels(), problem)[row])
            }
        };
        let mut searches = Searches::new(domain, self.count(), settings, key)?;
        searches.run(learner, steps, evaluate)?;
        Ok(searches)
    }

    /// How far the best of each search's first `evaluations` is above its problem's minimum.
    pub fn regret(&self, searches: &Searches, evaluations: usize) -> PerTask {
        let regret = |problem: usize| {
            let best = searches.progress(problem)[evaluations - 1];
            match self {
                Self::Functions(objectives) => objectives[problem].regret(best),
                Self::Tables(tables) => {
                    best - Self::values(tables.labels(), problem)
                        .iter()
                        .copied()
                        .fold(best, f64::min)
                }
            }
        };
        PerTask((0..self.count()).map(regret).collect())
    }

    /// The first problem and its first `evaluations`, if it has at most two inputs.
    pub fn picture(&self, title: &str, searches: &Searches, evaluations: usize) -> Option<Chart> {
        let told = searches.told(0).iter().take(evaluations);
        let chart = match self {
            Self::Functions(objectives) if objectives[0].shift.len() == 2 => {
                let (objective, ticks) = (&objectives[0], ticks(-REACH, REACH, 41));
                let depth = |(x, y)| {
                    1.0 / (1.0 + objective.regret(objective.at(&in_unit_cube(&[x, y]))) / 20.0)
                };
                let field = Field::new(&ticks, Field::grid(&ticks).into_iter().map(depth));
                let chart =
                    Chart::new(title, "x₁", "x₂").x_range(-REACH, REACH).y_range(-REACH, REACH);
                chart.shading(field).points("", told.map(|told| (told.point[0], told.point[1])))
            }
            Self::Functions(_) => return None,
            Self::Tables(tables) => {
                let mut curve = points(tables, 0);
                curve.sort_by(|a, b| a.0.total_cmp(&b.0));
                let chart = Chart::new(title, "x", "y").reference("", curve);
                chart.points("", told.map(|told| (told.point[0], told.value)))
            }
        };
        Some(chart.small())
    }
}
