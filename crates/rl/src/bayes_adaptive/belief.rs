//! A distribution over the candidates, and Bayes' rule.

use super::tables::{Seen, Tables};

/// A logarithm in fixed point, to about 10⁻¹². Unlike floats, these add up to the same bits in any
/// order, so the same evidence always gives the same belief and a planner can recognise it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct LogWeight(i64);

impl LogWeight {
    const ONE_NAT: f64 = (1_u64 << 40) as f64;

    pub fn of(weight: f64) -> Self {
        Self((weight.ln() * Self::ONE_NAT).round() as i64)
    }

    fn times(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    fn weight(self) -> f64 {
        if self.0 == 0 { 1.0 } else { (self.0 as f64 / Self::ONE_NAT).exp() }
    }
}

/// The candidates that are still possible, in order, with weights of which the greatest is 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Belief(Box<[(usize, LogWeight)]>);

impl Belief {
    pub fn prior(tables: &Tables) -> Self {
        let possible = tables.chances.iter().enumerate().filter(|&(_, &chance)| chance > 0.0);
        Self::scaled(possible.map(|(number, &chance)| (number, LogWeight::of(chance))).collect())
    }

    fn scaled(mut weights: Box<[(usize, LogWeight)]>) -> Self {
        let greatest = weights.iter().map(|(_, weight)| weight.0).max().unwrap_or(0);
        weights.iter_mut().for_each(|(_, weight)| weight.0 -= greatest);
        Self(weights)
    }

    /// How many candidates are possible.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn allows(&self, candidate: usize) -> bool {
        self.0.binary_search_by_key(&candidate, |&(number, _)| number).is_ok()
    }

    /// Each possible candidate with its probability.
    pub fn chances(&self) -> impl Iterator<Item = (usize, f64)> {
        let scale = self.0.iter().map(|(_, weight)| weight.weight()).sum::<f64>().recip();
        self.0.iter().map(move |&(number, weight)| (number, weight.weight() * scale))
    }

    /// Bayes' rule, b′(c) ∝ b(c)·P(seen | c, state, action), unless no candidate allows `seen`.
    pub fn after(&self, tables: &Tables, state: usize, action: usize, seen: Seen) -> Option<Self> {
        let updated = |&(number, weight): &(usize, LogWeight)| {
            let edge = tables.edges(number, state, action).iter().find(|edge| edge.seen == seen)?;
            Some((number, weight.times(edge.log_chance)))
        };
        let belief = Self::scaled(self.0.iter().filter_map(updated).collect());
        (belief.len() > 0).then_some(belief)
    }

    /// Everything that the step may show, with its probability and the belief [after](Self::after).
    pub fn branches(&self, tables: &Tables, state: usize, action: usize) -> Vec<(Seen, f64, Self)> {
        let mut joint = Vec::with_capacity(self.len());
        for (&(number, weight), (_, chance)) in self.0.iter().zip(self.chances()) {
            joint.extend(tables.edges(number, state, action).iter().map(|edge| {
                (edge.seen, chance * edge.chance, (number, weight.times(edge.log_chance)))
            }));
        }
        joint.sort_by_key(|&(seen, ..)| seen);
        let branch = |alike: &[(Seen, f64, (usize, LogWeight))]| {
            let belief = Self::scaled(alike.iter().map(|&(.., weight)| weight).collect());
            (alike[0].0, alike.iter().map(|&(_, chance, _)| chance).sum(), belief)
        };
        joint.chunk_by(|left, right| left.0 == right.0).map(branch).collect()
    }
}
