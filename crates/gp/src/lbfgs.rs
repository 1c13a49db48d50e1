//! Unconstrained minimisation by limited-memory BFGS with a backtracking line search.

use std::collections::VecDeque;

/// Curvature pairs kept.
const MEMORY: usize = 40;
/// Progress is judged over this many steps, since one short step proves little.
const WINDOW: usize = 5;
/// The share of the first-order decrease that a step must achieve (Armijo's condition).
const SUFFICIENT_DECREASE: f64 = 1e-4;
const BACKTRACKS: usize = 12;

/// Settings of the search.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Lbfgs {
    /// The most steps to take.
    pub max_steps: usize,
    /// Stop once five steps together gain less than this.
    pub tolerance: f64,
    /// The most that any coordinate may move in one step.
    pub max_move: f64,
}

/// Where the search ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Minimum {
    /// The best point found.
    pub point: Vec<f64>,
    /// The objective there.
    pub value: f64,
    /// Steps taken.
    pub steps: usize,
    /// Trial points at which the objective was undefined.
    pub undefined: usize,
}

/// A step and the change of gradient across it.
struct Pair {
    step: Vec<f64>,
    change: Vec<f64>,
    curvature: f64,
}

impl Lbfgs {
    /// Minimises `objective`, which returns its value and gradient. Where it returns `None` or
    /// anything non-finite the search backs off; at `start`, that makes the result `None`.
    pub fn minimise(
        &self,
        start: Vec<f64>,
        mut objective: impl FnMut(&[f64]) -> Option<(f64, Vec<f64>)>,
    ) -> Option<Minimum> {
        let mut evaluate = |point: &[f64]| {
            objective(point)
                .filter(|(value, gradient)| (value + dot(gradient, gradient)).is_finite())
        };
        let (value, mut gradient) = evaluate(&start)?;
        let mut best = Minimum { point: start, value, steps: 0, undefined: 0 };
        let mut pairs = VecDeque::new();
        let mut values = vec![value];
        while best.steps < self.max_steps {
            let direction = descent_direction(&gradient, &pairs);
            let Some((point, value, next_gradient)) =
                self.line_search(&mut best, &gradient, &direction, &mut evaluate)
            else {
                if pairs.is_empty() {
                    break;
                }
                pairs.clear();
                continue;
            };
            let step = along(&point, -1.0, &best.point);
            let change = along(&next_gradient, -1.0, &gradient);
            let curvature = dot(&step, &change);
            if curvature > 1e-10 * dot(&change, &change) {
                pairs.truncate(MEMORY - 1);
                pairs.push_front(Pair { step, change, curvature });
            }
            (best.point, best.value, gradient) = (point, value, next_gradient);
            best.steps += 1;
            values.push(value);
            if best.steps >= WINDOW && values[best.steps - WINDOW] - value < self.tolerance {
                break;
            }
        }
        Some(best)
    }

    /// The first of ever shorter steps that lowers the objective enough.
    fn line_search(
        &self,
        from: &mut Minimum,
        gradient: &[f64],
        direction: &[f64],
        evaluate: &mut impl FnMut(&[f64]) -> Option<(f64, Vec<f64>)>,
    ) -> Option<(Vec<f64>, f64, Vec<f64>)> {
        let slope = dot(gradient, direction);
        if slope >= 0.0 {
            return None;
        }
        let longest = direction.iter().fold(0.0, |most, d| d.abs().max(most));
        let mut length = (self.max_move / longest).min(1.0);
        for _ in 0..BACKTRACKS {
            let point = along(&from.point, length, direction);
            match evaluate(&point) {
                Some((value, gradient))
                    if value <= from.value + SUFFICIENT_DECREASE * length * slope =>
                {
                    return Some((point, value, gradient));
                }
                Some(_) => {}
                None => from.undefined += 1,
            }
            length *= 0.35;
        }
        None
    }
}

/// `−H g` by the two-loop recursion, with `pairs` newest first.
fn descent_direction(gradient: &[f64], pairs: &VecDeque<Pair>) -> Vec<f64> {
    let mut direction: Vec<f64> = gradient.iter().map(|g| -g).collect();
    let mut shares = Vec::with_capacity(pairs.len());
    for pair in pairs {
        let share = dot(&pair.step, &direction) / pair.curvature;
        direction = along(&direction, -share, &pair.change);
        shares.push(share);
    }
    if let Some(newest) = pairs.front() {
        let scale = newest.curvature / dot(&newest.change, &newest.change);
        direction.iter_mut().for_each(|d| *d *= scale);
    }
    for (pair, share) in pairs.iter().zip(shares).rev() {
        let excess = share - dot(&pair.change, &direction) / pair.curvature;
        direction = along(&direction, excess, &pair.step);
    }
    direction
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `from + length · direction`.
fn along(from: &[f64], length: f64, direction: &[f64]) -> Vec<f64> {
    from.iter().zip(direction).map(|(x, d)| x + length * d).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEARCH: Lbfgs = Lbfgs { max_steps: 1000, tolerance: 1e-14, max_move: 10.0 };

    #[test]
    fn finds_the_bottom_of_rosenbrocks_valley() {
        let rosenbrock = |point: &[f64]| {
            let (x, gap) = (point[0], point[1] - point[0] * point[0]);
            let gradient = vec![2.0 * (x - 1.0) - 400.0 * x * gap, 200.0 * gap];
            Some(((1.0 - x).powi(2) + 100.0 * gap * gap, gradient))
        };
        let found = SEARCH.minimise(vec![-1.2, 1.0], rosenbrock).unwrap();
        assert!(found.point.iter().all(|x| (x - 1.0).abs() < 1e-5), "{found:?}");
        assert!(found.steps < 100, "{found:?}");
    }

    #[test]
    fn backs_off_from_where_the_objective_is_undefined() {
        let barrier = |x: &[f64]| Some((10.0 * x[0] - x[0].ln(), vec![10.0 - 1.0 / x[0]]));
        let found = SEARCH.minimise(vec![2.0], barrier).unwrap();
        assert!((found.point[0] - 0.1).abs() < 1e-6 && found.undefined > 0, "{found:?}");
        assert_eq!(SEARCH.minimise(vec![-1.0], barrier), None);
    }
}
