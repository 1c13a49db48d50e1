//! The bound of one trial, a pair at a time in `f64`, from a model's stored weights.

use priorwise_core::{Action, Arrays, Key, Space, trace::Trace};
use priorwise_models::parameters;
use priorwise_rl::belief::{BeliefModel, RewardInputs, RewardLoss};
use rand::RngExt;
use rand_distr::StandardNormal;

/// x·W + b, with the weights that it takes off the front of `weights`.
fn affine(weights: &mut &[f32], input: &[f64], outputs: usize) -> Vec<f64> {
    let own = weights.split_off(..(input.len() + 1) * outputs).unwrap();
    let rows = || input.iter().chain(&[1.0]).zip(own.chunks(outputs));
    (0..outputs).map(|at| rows().map(|(x, row)| x * f64::from(row[at])).sum()).collect()
}

fn relu(values: Vec<f64>) -> Vec<f64> {
    values.into_iter().map(|value| value.max(0.0)).collect()
}

fn sigmoid(value: f64) -> f64 {
    1.0 / (1.0 + (-value).exp())
}

fn encoded(space: &Space, element: &[f32]) -> Vec<f64> {
    match *space {
        Space::Discrete(count) => (0..count).map(|at| (at as f32 == element[0]).into()).collect(),
        _ => element.iter().map(|&value| value.into()).collect(),
    }
}

pub struct Naive<'a> {
    model: &'a BeliefModel,
    weights: Arrays,
    trace: &'a Trace,
}

impl<'a> Naive<'a> {
    pub fn new(model: &'a BeliefModel, trace: &'a Trace) -> Self {
        Self { model, weights: parameters::to_arrays(model), trace }
    }

    fn weights(&self, path: &str) -> &[f32] {
        &self.weights[&format!("{path}.weights")].values
    }

    /// The observation, the action and the observation reached.
    fn parts(&self, step: usize) -> [Vec<f64>; 3] {
        let spec = self.model.spec();
        let action = match self.trace.actions.get(step) {
            Action::Discrete(index) => vec![index as f32],
            Action::Continuous(values) => values.to_vec(),
        };
        [
            encoded(&spec.observation, self.trace.observations.row(step)),
            encoded(&spec.action, &action),
            encoded(&spec.observation, self.trace.reached.row(step)),
        ]
    }

    pub fn beliefs(&self) -> Vec<Vec<f64>> {
        let (settings, trace) = (self.model.settings(), self.trace);
        let (width, mut states) = (settings.memory, vec![vec![0.0; settings.memory]]);
        for step in 0..trace.len() {
            let [_, action, reached] = self.parts(step);
            let reward = f64::from(trace.rewards[step]) / settings.reward_unit;
            let mut input = vec![reward, trace.ends[step].is_some().into()];
            input.extend(action.iter().chain(&reached));
            if let Space::Continuous(_) = self.model.spec().observation {
                let goes_on = step > 0 && trace.ends[step - 1].is_none();
                let before = &self.parts(step - usize::from(goes_on))[2];
                let changes = reached.iter().zip(before).map(|(to, from)| to - from);
                input.extend(changes.map(|change| change / settings.change_unit));
            }
            let input = affine(&mut self.weights("encoder.embedding"), &input, settings.embedding);
            let (mut gru, state) = (self.weights("encoder.memory"), &states[step]);
            let [x, h] = [&relu(input), state].map(|from| affine(&mut gru, from, 3 * width));
            let unit = |at: usize| {
                let [reset, update] = [at, width + at].map(|gate| sigmoid(x[gate] + h[gate]));
                let new = (x[2 * width + at] + reset * h[2 * width + at]).tanh();
                (1.0 - update) * new + update * state[at]
            };
            states.push((0..width).map(unit).collect());
        }
        let head = self.weights("encoder.head");
        states.iter().map(|state| affine(&mut { head }, state, self.model.width())).collect()
    }

    fn decode(&self, name: &str, latent: &[f64], step: &[f64], outputs: usize) -> Vec<f64> {
        let width = self.model.settings().decoder;
        let [a, b] = [("from_latent", latent), ("from_step", step)].map(|(part, input)| {
            affine(&mut self.weights(&format!("{name}.{part}")), input, width)
        });
        let first = relu(a.iter().zip(b).map(|(a, b)| a + b).collect());
        let mut rest = self.weights(&format!("{name}.rest"));
        let second = relu(affine(&mut rest, &first, width));
        affine(&mut rest, &second, outputs)
    }

    pub fn reward(&self, latent: &[f64], step: usize) -> f64 {
        let (settings, parts) = (self.model.settings(), self.parts(step));
        let first = if settings.reward_inputs == RewardInputs::Reached { 2 } else { 0 };
        let output = self.decode("rewards", latent, &parts[first..].concat(), 1)[0];
        match settings.reward_loss {
            RewardLoss::Squared => output * settings.reward_unit,
            RewardLoss::Bernoulli => 4.0 * sigmoid(output) - 1.0,
        }
    }

    fn reward_loss(&self, latent: &[f64], step: usize) -> f64 {
        let (expected, reward) = (self.reward(latent, step), f64::from(self.trace.rewards[step]));
        if self.model.settings().reward_loss == RewardLoss::Squared {
            return ((expected - reward) / self.model.settings().reward_unit).powi(2);
        }
        let [chance, target] = [expected, reward].map(|reward| (reward + 1.0) / 4.0);
        -target * chance.ln() - (1.0 - target) * (1.0 - chance).ln()
    }

    fn transition_loss(&self, latent: &[f64], step: usize) -> f64 {
        let [from, action, to] = self.parts(step);
        let outputs = self.decode("transitions", latent, &[&from[..], &action].concat(), to.len());
        if let Space::Discrete(_) = self.model.spec().observation {
            let total: f64 = outputs.iter().map(|logit| logit.exp()).sum();
            return total.ln() - outputs[self.trace.reached.row(step)[0] as usize];
        }
        let unit = self.model.settings().change_unit;
        (0..to.len()).map(|at| (outputs[at] - (to[at] - from[at]) / unit).powi(2)).sum()
    }

    /// The rewards' loss, the transitions' and the divergences, with the trial's noise from `key`.
    pub fn terms(&self, key: Key) -> [f64; 3] {
        let (width, mut rng) = (self.model.settings().latent, key.child("noise").rng());
        let (mut terms, mut previous) = ([0.0; 3], vec![0.0; 2 * width]);
        for belief in self.beliefs() {
            let mut latent = Vec::new();
            for at in 0..width {
                let [variance, old] = [&belief, &previous].map(|belief| belief[width + at].exp());
                let spread = (variance + (belief[at] - previous[at]).powi(2)) / old;
                terms[2] += 0.5 * ((old / variance).ln() + spread - 1.0);
                latent.push(belief[at] + variance.sqrt() * rng.sample::<f64, _>(StandardNormal));
            }
            for step in 0..self.trace.len() {
                terms[0] += self.reward_loss(&latent, step);
                terms[1] += self.transition_loss(&latent, step);
            }
            previous = belief;
        }
        terms
    }
}
