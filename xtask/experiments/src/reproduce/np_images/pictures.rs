//! Pictures of what a learner makes of a few test images.

use priorwise_core::{
    Key,
    episodes::{Episodes, TaskSource},
    fewshot::{FewShot, Labelled, Predictive, Ragged, Regression, ShapeError},
    images::Images,
    pixels::{PixelTasks, Shown, positions},
};
use priorwise_fewshot::joint::{self, Blocks};
use priorwise_run::report::{self, Plot};
use serde::Serialize;

use super::designs::FLOOR;

/// The colour of a pixel that is not shown.
const HIDDEN: [f64; 3] = [0.25, 0.4, 0.75];

#[derive(Clone, Copy, Serialize)]
pub struct Gallery {
    /// Images for each setting.
    pub images: usize,
    pub samples: usize,
    /// The hidden pixels that a sample draws. It shows the mean given those, which has no noise.
    pub drawn: usize,
    /// The side of an enlarged image.
    pub enlarged: usize,
}

/// A learner, or its prediction, whose draws are black within three floors of it and at most white.
/// No digit has the floor's noise in its background, so a process would take that for ink.
struct Cleaned<T>(T);

impl<L: FewShot> FewShot for Cleaned<&L> {
    type Adapted = L::Adapted;
    type Prediction = Cleaned<L::Prediction>;
    type Error = L::Error;

    fn adapt(&self, context: &Labelled, key: Key) -> Result<L::Adapted, L::Error> {
        self.0.adapt(context, key)
    }

    fn predict(
        &self,
        adapted: &L::Adapted,
        queries: &Ragged,
        key: Key,
    ) -> Result<Self::Prediction, L::Error> {
        self.0.predict(adapted, queries, key).map(Cleaned)
    }
}

impl<P: Predictive> Predictive for Cleaned<P> {
    fn log_prob(&self, labels: &Ragged) -> Result<Vec<f64>, ShapeError> {
        self.0.log_prob(labels)
    }

    fn sample(&self, key: Key) -> Ragged {
        let drawn = self.0.sample(key);
        let clean = |value: f64| if value < 3.0 * FLOOR { 0.0 } else { value.min(1.0) };
        drawn.map_rows(|row| clean(drawn.row(row)[0]))
    }
}

/// The prediction of every pixel of a square of `side`, for each task.
fn whole<L: FewShot>(
    learner: &L,
    context: &Labelled,
    side: usize,
    key: Key,
) -> anyhow::Result<L::Prediction> {
    let tasks = context.inputs().tasks();
    let inputs = positions(side, side).concat().repeat(tasks);
    let queries = Ragged::new(2, vec![side * side; tasks], inputs)?;
    Ok(learner.predict(&learner.adapt(context, key.child("adapt"))?, &queries, key)?)
}

/// Each task's values times `gain`, as a grey picture in three channels.
fn grey(values: &Ragged, gain: f64) -> Vec<Vec<f64>> {
    let picture =
        |task| values.rows_of(task).flat_map(|row| [gain * values.row(row)[0]; 3]).collect();
    (0..values.tasks()).map(picture).collect()
}

/// Each task's pixels in their places.
fn placed(source: &PixelTasks, rows: &Labelled, side: usize) -> Vec<Vec<f64>> {
    let picture = |task| {
        let mut colours = vec![HIDDEN; side * side];
        for row in rows.inputs().rows_of(task) {
            let input = rows.inputs().row(row);
            colours[source.pixel_at([input[0], input[1]])] = [rows.labels().row(row)[0]; 3];
        }
        colours.concat()
    };
    (0..rows.inputs().tasks()).map(picture).collect()
}

impl Gallery {
    /// Completions in each of `settings`, and enlargements in the coarse ones.
    pub fn draw<'a, L: FewShot<Prediction: Regression> + 'a>(
        self,
        method: &str,
        settings: impl Iterator<Item = (&'a str, Shown, &'a L)>,
        images: &Images,
        key: Key,
    ) -> anyhow::Result<[Plot; 2]> {
        let side = images.shape().height;
        let mut labels = Vec::from(["image", "context", "mean", "sd × 2"].map(String::from));
        labels.extend((1..=self.samples).map(|sample| format!("sample {sample}")));
        let mut completed =
            report::Images::new(format!("{method}: completion"), [side, side, 3]).columns(labels);
        let title = format!("{method}: the coarse contexts at {0} × {0}", self.enlarged);
        let mut enlarged = report::Images::new(title, [self.enlarged, self.enlarged, 3]);
        for (name, shown, learner) in settings {
            let (source, key) =
                (PixelTasks::new(images.clone(), &[shown], usize::MAX)?, key.child(name));
            let Episodes { support, query } = source.episodes(self.images, key.child("tasks"));
            let prediction = whole(learner, &support, side, key)?;
            let mut columns = vec![
                placed(&source, &support.joined(&query)?, side),
                placed(&source, &support, side),
                grey(&prediction.mean(), 1.0),
                grey(&prediction.sd(), 2.0),
            ];
            let some = (0..self.images).map(|task| query.inputs().rows_of(task).take(self.drawn));
            let inputs = query.inputs().gather(some);
            for key in key.indices(0..self.samples) {
                let drawn =
                    joint::sample(&Cleaned(learner), &support, &inputs, Blocks::growing(0.2), key)?;
                let seen = support.joined(&Labelled::new(inputs.clone(), drawn)?)?;
                columns.push(grey(&whole(learner, &seen, side, key)?.mean(), 1.0));
            }
            for task in 0..self.images {
                completed = completed.row(name, columns.iter().map(|column| &column[task]))?;
            }
            if let Shown::Coarse(_) = shown {
                let means = whole(learner, &support, self.enlarged, key)?.mean();
                enlarged = enlarged.row(name, grey(&means, 1.0))?;
            }
        }
        Ok([completed.into(), enlarged.into()])
    }
}
