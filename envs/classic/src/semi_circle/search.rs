//! Ways to look for the goal, given the exact posterior.

use priorwise_core::Rng;
use rand::RngExt;

use super::{GoalPosterior, SemiCircleSettings, polar};
use crate::{
    point_robot::{Position, SPEED, position, towards},
    scripted::Script,
};

/// How a scripted agent looks for the goal. Each stays wherever it is paid until the episode ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    /// Runs along the inner edge of the goals' band, from the first angle to the last. Once it
    /// has been paid, it starts each episode for the posterior's median.
    Sweep,
    /// Thompson sampling: draws a goal from the posterior for each episode, and goes there.
    Thompson,
    /// Thompson sampling that draws again as soon as its draw is ruled out.
    ThompsonResampling,
}

#[derive(Clone)]
pub(super) struct Searcher {
    settings: SemiCircleSettings,
    search: Search,
    posterior: GoalPosterior,
    drawn: Option<f64>,
    ever_paid: bool,
    staying: bool,
}

impl Searcher {
    pub(super) fn new(settings: SemiCircleSettings, search: Search) -> Self {
        let posterior = GoalPosterior::new(settings);
        Self { settings, search, posterior, drawn: None, ever_paid: false, staying: false }
    }

    /// Full speed for a point just past the first angle that is not ruled out.
    fn sweep(&self, from: Position) -> [f32; 2] {
        // In goal radii: how far inside the arc the point lies, and how far past that angle.
        const INSIDE: f64 = 0.75;
        const AHEAD: f64 = 0.5;
        let SemiCircleSettings { radius, goal_radius, .. } = self.settings;
        let angle = self.posterior.quantile(0.0) + AHEAD * goal_radius / radius;
        let target = polar(radius - INSIDE * goal_radius, angle);
        let way = [0, 1].map(|axis| target[axis] - from[axis]);
        let longer = way[0].abs().max(way[1].abs()).max(SPEED);
        way.map(|part| part / longer)
    }
}

impl Script for Searcher {
    type Choice = [f32; 2];

    fn act(&mut self, observation: &[f32], rng: &mut Rng) -> [f32; 2] {
        let from = position(observation);
        let angle = match self.search {
            _ if self.staying => return [0.0; 2],
            Search::Sweep if !self.ever_paid => return self.sweep(from),
            Search::Sweep => self.posterior.quantile(0.5),
            Search::Thompson | Search::ThompsonResampling => {
                *self.drawn.get_or_insert_with(|| self.posterior.quantile(rng.random()))
            }
        };
        towards(self.settings.goal_at(angle), from)
    }

    fn observe(&mut self, reward: f32, reached: &[f32], episode_ended: bool) {
        let paid = reward > 0.0;
        self.posterior.update(position(reached), paid);
        self.ever_paid |= paid;
        self.staying = paid && !episode_ended;
        let refuted = |&angle: &f64| {
            self.search == Search::ThompsonResampling && !self.posterior.allows(angle)
        };
        self.drawn = self.drawn.filter(|angle| !episode_ended && !refuted(angle));
    }
}
