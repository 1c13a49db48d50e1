//! The planning rules again, from the papers, by plain recursion over a list of past steps.

use priorwise_rl::tabular::{Prior, Rule};

pub const STATES: usize = 4;
pub const ACTIONS: usize = 2;

/// State, action, reward, and the next state, which is `STATES` for a terminal one.
pub type Step = (usize, usize, f64, usize);

pub struct Reference<'a> {
    pub rule: Rule,
    pub prior: Prior,
    pub past: &'a [Step],
}

impl Reference<'_> {
    fn steps(&self, state: usize, action: usize) -> impl Iterator<Item = &Step> {
        self.past.iter().filter(move |step| (step.0, step.1) == (state, action))
    }

    pub fn visits(&self, state: usize, action: usize) -> usize {
        self.steps(state, action).count()
    }

    pub fn precision(&self, state: usize, action: usize) -> f64 {
        let noise = f64::from(self.prior.prior_noise);
        f64::from(self.prior.prior_deviation).powi(-2)
            + self.visits(state, action) as f64 / noise.powi(2)
    }

    pub fn reward(&self, state: usize, action: usize) -> f64 {
        let Prior { prior_mean, prior_deviation, prior_noise, .. } = self.prior;
        let sum: f64 = self.steps(state, action).map(|step| step.2).sum();
        (f64::from(prior_mean / prior_deviation.powi(2)) + sum / f64::from(prior_noise).powi(2))
            / self.precision(state, action)
    }

    pub fn chances(&self, state: usize, action: usize) -> [f64; STATES + 1] {
        let mut counts = [f64::from(self.prior.prior_concentration); STATES + 1];
        counts[STATES] = 0.0;
        self.steps(state, action).for_each(|step| counts[step.3] += 1.0);
        counts.map(|count| count / counts.iter().sum::<f64>())
    }

    pub fn action_values(&self, state: usize, left: usize) -> [f64; ACTIONS] {
        let later = onward(left, |next| self.action_values(next, left - 1));
        std::array::from_fn(|action| {
            let (visits, mut chances) = (self.visits(state, action), self.chances(state, action));
            let count = 1.0 + visits as f64;
            let bonus = match self.rule {
                Rule::Beb { bonus } | Rule::BonusPlanner { bonus, .. } => f64::from(bonus) / count,
                Rule::CountBonus { bonus } => f64::from(bonus) / count.sqrt(),
                Rule::RMax { known } if visits < known => return self.most_reward() * left as f64,
                Rule::Ucrl2 { scale } => {
                    let (scale, states) = (f64::from(scale), STATES as f64);
                    let events = 2.0 * (ACTIONS * (1 + self.past.len())) as f64 / 0.05;
                    shift(
                        &mut chances,
                        &later,
                        scale * (14.0 * states * events.ln() / count).sqrt(),
                    );
                    scale * (3.5 * (states * events).ln() / self.precision(state, action)).sqrt()
                }
                _ => 0.0,
            };
            self.reward(state, action) + bonus + dot(&chances, &later)
        })
    }

    fn most_reward(&self) -> f64 {
        let means = (0..STATES * ACTIONS).map(|pair| self.reward(pair / ACTIONS, pair % ACTIONS));
        means.fold((self.prior.prior_mean + 3.0 * self.prior.prior_deviation).into(), f64::max)
    }

    pub fn is_unknown(&self, state: usize, known: usize) -> bool {
        (0..ACTIONS).any(|action| self.visits(state, action) < known)
    }

    /// The chance of acting in an unknown state within `left` steps.
    pub fn escapes(&self, state: usize, left: usize, known: usize) -> [f64; ACTIONS] {
        if self.is_unknown(state, known) {
            return [1.0; ACTIONS];
        }
        let later = onward(left, |next| self.escapes(next, left - 1, known));
        std::array::from_fn(|action| dot(&self.chances(state, action), &later))
    }
}

/// The value of each outcome of a step.
fn onward(left: usize, action_values: impl Fn(usize) -> [f64; ACTIONS]) -> [f64; STATES + 1] {
    std::array::from_fn(|next| match left > 1 && next < STATES {
        true => action_values(next).into_iter().fold(f64::MIN, f64::max),
        false => 0.0,
    })
}

fn dot(chances: &[f64], values: &[f64]) -> f64 {
    chances.iter().zip(values).map(|(chance, value)| chance * value).sum()
}

/// Figure 2 of Jaksch, Ortner and Auer 2010.
fn shift(chances: &mut [f64], values: &[f64], radius: f64) {
    let mut order: Vec<usize> = (0..chances.len()).collect();
    order.sort_by(|&left, &right| values[right].total_cmp(&values[left]));
    chances[order[0]] = (chances[order[0]] + radius / 2.0).min(1.0);
    while chances.iter().sum::<f64>() > 1.0 + 1e-12 {
        let worst = order.pop().unwrap();
        chances[worst] = (1.0 - (chances.iter().sum::<f64>() - chances[worst])).max(0.0);
    }
}
