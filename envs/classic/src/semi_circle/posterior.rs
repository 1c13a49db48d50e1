//! The exact posterior over the goal's angle.

use std::f64::consts::TAU;

use super::SemiCircleSettings;
use crate::point_robot::Position;

/// What the rewards so far say about the goal's angle: it is uniform on some arcs.
#[derive(Clone, Debug, PartialEq)]
pub struct GoalPosterior {
    settings: SemiCircleSettings,
    arcs: Vec<[f64; 2]>,
}

impl GoalPosterior {
    /// The prior of the family with these settings.
    pub fn new(settings: SemiCircleSettings) -> Self {
        Self { settings, arcs: vec![settings.arc()] }
    }

    /// The arcs that may still hold the goal, in radians, ascending.
    pub fn arcs(&self) -> &[[f64; 2]] {
        &self.arcs
    }

    /// Takes in whether a step that ended on `reached` was paid.
    /// Evidence that would rule out every angle, as under a shifted family, is ignored.
    pub fn update(&mut self, reached: Position, paid: bool) {
        let SemiCircleSettings { radius, goal_radius, .. } = self.settings;
        let [x, y] = reached.map(f64::from);
        let (range, bearing) = (x.hypot(y), y.atan2(x));
        // By the law of cosines, the goals within `half` of the bearing are near enough to pay.
        let cosine =
            (range.powi(2) + radius.powi(2) - goal_radius.powi(2)) / (2.0 * range * radius);
        if cosine.is_nan() || cosine >= 1.0 {
            return;
        }
        let half = cosine.acos();
        let [from, to] = if paid { [-half, half] } else { [half, TAU - half] };
        let overlaps = |&[first, last]: &[f64; 2]| {
            let centres = (-2..=2).map(move |turns| bearing + f64::from(turns) * TAU);
            centres.map(move |centre| [first.max(centre + from), last.min(centre + to)])
        };
        let kept: Vec<_> =
            self.arcs.iter().flat_map(overlaps).filter(|[first, last]| first < last).collect();
        if !kept.is_empty() {
            self.arcs = kept;
        }
    }

    /// The angle below which the goal lies with the chance `share`.
    pub fn quantile(&self, share: f64) -> f64 {
        let mut left = share * self.arcs.iter().map(|[first, last]| last - first).sum::<f64>();
        for &[first, last] in &self.arcs {
            if left <= last - first {
                return first + left;
            }
            left -= last - first;
        }
        self.arcs[self.arcs.len() - 1][1]
    }

    /// Whether the goal may lie at `angle`.
    pub fn allows(&self, angle: f64) -> bool {
        self.arcs.iter().any(|&[first, last]| (first..=last).contains(&angle))
    }
}
