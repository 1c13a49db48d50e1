//! The plans of the optimistic rules.

use super::{Model, Plan, Posterior, model::greatest};

/// The δ of UCRL2's confidence sets.
const FAILURE_CHANCE: f32 = 0.05;

/// Where rewards have no bound, R-max takes one this many prior deviations above the prior mean.
const DEVIATIONS_TO_BOUND: f32 = 3.0;

/// Writes each pair's posterior mean reward plus `bonus(1 + visits)`.
pub(super) fn add_bonus(posterior: &Posterior, bonus: impl Fn(f32) -> f32, out: &mut Vec<f32>) {
    let pairs = posterior.mean().rewards().iter().zip(posterior.visits());
    out.clear();
    out.extend(pairs.map(|(reward, visits)| reward + bonus(1.0 + visits)));
}

/// R-max: a pair with fewer than `known` visits is worth the most that the steps left could earn.
pub(super) fn r_max(
    posterior: &Posterior,
    known: usize,
    bound: Option<f32>,
    steps: usize,
    plan: &mut Plan,
) {
    let (model, prior) = (posterior.mean(), posterior.prior());
    let plausible = prior.prior_mean + DEVIATIONS_TO_BOUND * prior.prior_deviation;
    let bound = bound.unwrap_or(plausible).max(greatest(model.rewards()));
    plan.solve_with(model, steps, |left, values, out| {
        model.backup(model.rewards(), values, out);
        // If every reward is negative, the best that can happen is that the episode ends at once.
        let most = bound.max(bound * left as f32);
        for (value, &visits) in out.iter_mut().zip(posterior.visits()) {
            *value = if visits < known as f32 { most } else { *value };
        }
    });
}

/// Whether a state whose pairs have these `visits` is unknown to E³.
pub(super) fn is_unknown(visits: &[f32], known: usize) -> bool {
    visits.iter().any(|&visits| visits < known as f32)
}

/// E³'s exploration plan: the greatest chance of acting in an unknown state within `steps`.
pub(super) fn escape(posterior: &Posterior, known: usize, steps: usize, plan: &mut Plan) {
    let model = posterior.mean();
    let nothing = vec![0.0; model.rewards().len()];
    plan.solve_with(model, steps, |_, values, out| {
        model.backup(&nothing, values, out);
        let states = out.chunks_mut(model.actions).zip(posterior.visits().chunks(model.actions));
        states.filter(|(_, visits)| is_unknown(visits, known)).for_each(|(out, _)| out.fill(1.0));
    });
}

/// UCRL2's extended value iteration over `steps` steps, around the posterior mean.
///
/// After t steps the radii of a pair with n visits are scale·√(7 ln(2SAt/δ)/2) posterior deviations
/// for the reward, and scale·√(14 S ln(2At/δ)/(1 + n)) for the transitions (after Jaksch, Ortner and
/// Auer 2010, equations 3 and 4). Optimistic rewards stop at `bound`.
pub(super) fn ucrl2(
    posterior: &Posterior,
    scale: f32,
    bound: Option<f32>,
    steps: usize,
    plan: &mut Plan,
) {
    let (model, visits) = (posterior.mean(), posterior.visits());
    let (states, time) = (model.states as f32, 1.0 + visits.iter().sum::<f32>());
    let log = (2.0 * model.actions as f32 * time / FAILURE_CHANCE).ln();
    let deviations = scale * (3.5 * (log + states.ln())).sqrt();
    let optimistic = |(pair, mean): (usize, &f32)| {
        (mean + deviations * posterior.reward_deviation(pair)).min(bound.unwrap_or(f32::MAX))
    };
    let rewards: Vec<f32> = model.rewards().iter().enumerate().map(optimistic).collect();
    let radius = scale * (14.0 * states * log).sqrt();
    let mut ball = Ball::new(visits.iter().map(|visits| radius / (1.0 + visits).sqrt()).collect());
    plan.solve_with(model, steps, |_, values, out| ball.backup(model, &rewards, values, out));
}

/// The transitions within an L1 distance of a model's, with room to search among them.
pub(super) struct Ball {
    /// `[pair]`.
    radii: Vec<f32>,
    /// The weight that each pair may still move.
    movable: Vec<f32>,
    /// Each outcome's value and number, the worst first.
    ranked: Vec<(f32, usize)>,
}

impl Ball {
    pub(super) fn new(radii: Vec<f32>) -> Self {
        Self { radii, movable: Vec::new(), ranked: Vec::new() }
    }

    /// [`Model::backup`] under the best transitions: half the radius moves from the worst outcomes
    /// to the best one (Jaksch, Ortner and Auer 2010, figure 2).
    pub(super) fn backup(
        &mut self,
        model: &Model,
        rewards: &[f32],
        values: &[f32],
        out: &mut [f32],
    ) {
        let Self { radii, movable, ranked } = self;
        // The last order is nearly right, which makes the sort cheap.
        ranked.extend((ranked.len()..=model.states).map(|outcome| (0.0, outcome)));
        ranked.iter_mut().for_each(|(value, at)| *value = values.get(*at).copied().unwrap_or(0.0));
        ranked.sort_by(|left, right| left.0.total_cmp(&right.0));
        let best = ranked[model.states].0;
        movable.clear();
        movable.extend(radii.iter().zip(&model.totals).map(|(radius, total)| 0.5 * radius * total));
        out.fill(0.0);
        for &(value, outcome) in ranked.iter() {
            let weights = &model.weights[outcome * radii.len()..][..radii.len()];
            for ((sum, movable), &weight) in out.iter_mut().zip(movable.iter_mut()).zip(weights) {
                let moved = if weight < *movable { weight } else { *movable };
                *movable -= moved;
                *sum += weight * value + moved * (best - value);
            }
        }
        for ((sum, reward), total) in out.iter_mut().zip(rewards).zip(&model.totals) {
            *sum = reward + *sum / total;
        }
    }
}
