//! Small task families whose best predictions are known.

use std::sync::Arc;

use priorwise_core::{
    Key, Rng,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    fewshot::{Labelled, Predictive, Ragged},
};
use priorwise_fewshot::{Learner, MetaTrainer, Method, Training};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::conformance::predict;

/// A task is 16 standard normal numbers, from which `row` draws its rows.
#[derive(Clone, Copy)]
pub struct Toy {
    pub shape: TaskShape,
    pub shots: usize,
    pub queries: usize,
    /// From the task and the row's number, its input and then its label.
    pub row: fn(&[f64], usize, &mut Rng) -> Vec<f64>,
}

pub fn normal(rng: &mut Rng) -> f64 {
    rng.sample(StandardNormal)
}

/// y = μ + x + N(0, ½²) with μ ~ N(0, 1). After n rows, μ has the variance 1/(1 + 4n).
pub const OFFSETS: Toy = Toy {
    shape: TaskShape { inputs: 1, target: Target::Real(1) },
    shots: 2,
    queries: 8,
    row: |task, _, rng| {
        let input = rng.random_range(-1.0..1.0);
        vec![input, task[0] + input + 0.5 * normal(rng)]
    },
};

/// Tight clusters in the plane, with one support row each.
pub const fn clusters<const WAYS: usize>() -> Toy {
    Toy {
        shape: TaskShape { inputs: 2, target: Target::Class(WAYS) },
        shots: WAYS,
        queries: 2 * WAYS,
        row: |task, row, rng| {
            let centre = &task[2 * (row % WAYS)..];
            vec![centre[0] + 0.1 * normal(rng), centre[1] + 0.1 * normal(rng), (row % WAYS) as f64]
        },
    }
}

impl TaskSource for Toy {
    fn shape(&self) -> TaskShape {
        self.shape
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        let mut rng = key.rng();
        let hidden: Vec<_> = (0..16 * tasks).map(|_| normal(&mut rng)).collect();
        let [support, query] = [self.shots, self.queries].map(|count| {
            let (mut inputs, mut labels) = (Vec::new(), Vec::new());
            for (task, row) in hidden.chunks(16).flat_map(|task| (0..count).map(move |r| (task, r)))
            {
                let values = (self.row)(task, row, &mut rng);
                inputs.extend(&values[..self.shape.inputs]);
                labels.extend(&values[self.shape.inputs..]);
            }
            let inputs = Ragged::new(self.shape.inputs, vec![count; tasks], inputs).unwrap();
            let labels = inputs.with_values(self.shape.target.columns(), labels).unwrap();
            Labelled::new(inputs, labels).unwrap()
        });
        Episodes { support, query }
    }
}

impl Toy {
    pub fn train<M: Method>(self, method: M, iterations: usize) -> Learner<M> {
        let training =
            Training { iterations, tasks: 32, learning_rate: 0.01, ..Training::default() };
        MetaTrainer::new(method, Arc::new(self), training, Key::new(0)).unwrap().run().unwrap()
    }

    /// The mean negative log-likelihood on 200 fresh tasks.
    pub fn nll<M: Method>(self, learner: &Learner<M>) -> f64 {
        let Episodes { support, query } = self.episodes(200, Key::new(1));
        let prediction = predict(learner, &support, query.inputs()).unwrap();
        -moments(&prediction.log_prob(query.labels()).unwrap())[0]
    }
}

/// The mean and the standard deviation.
pub fn moments(values: &[f64]) -> [f64; 2] {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    [mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt()]
}

/// One task of one column.
pub fn column(values: &[f64]) -> Ragged {
    Ragged::new(1, [values.len()], values.to_vec()).unwrap()
}
