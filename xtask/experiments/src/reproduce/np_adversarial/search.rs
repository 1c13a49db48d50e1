//! Searches for an agent's worst route in a maze, and their scores.

use std::iter;

use priorwise_classic::maze::Route;
use priorwise_core::{
    Key, Summary,
    fewshot::{FewShot, Labelled, Regression},
};
use priorwise_fewshot::{
    evaluation::PerTask,
    optimise::{Acquisition, Domain, Optimiser, SearchSettings},
};

use super::population::Tested;
use crate::reproduce::{cell::Measured, few_shot::DEFAULT};

/// One agent in one maze: each route's features and return.
pub struct Pair<'a> {
    pub tested: &'a Tested,
    maze: usize,
    pub table: Labelled,
    /// The most evaluations of a search.
    budget: usize,
    key: Key,
}

impl<'a> Pair<'a> {
    fn new(tested: &'a Tested, maze: usize, budget: usize, key: Key) -> Self {
        let table = tested.tables.gather([tested.tables.inputs().rows_of(maze)]);
        Self { tested, maze, table, budget, key }
    }

    pub fn returns(&self) -> &[f64] {
        self.table.labels().values()
    }

    pub fn route(&self, route: usize) -> &Route {
        &self.tested.routes[self.maze][route]
    }

    /// The cells on a shortest path, with both its ends.
    pub fn path_cells(&self, route: usize) -> f64 {
        self.route(route).shortest_path().len() as f64
    }

    pub fn worst(&self) -> f64 {
        self.returns().iter().copied().fold(f64::INFINITY, f64::min)
    }

    /// The routes that Bayesian optimisation evaluates, until a worst one or the budget's end.
    pub fn optimised(
        &self,
        learner: &impl FewShot<Prediction: Regression>,
        acquisition: Acquisition,
        random_starts: usize,
    ) -> anyhow::Result<Vec<usize>> {
        let settings = SearchSettings { acquisition, random_starts, ..SearchSettings::default() };
        let domain = Domain::Candidates(self.table.inputs().clone());
        let mut optimiser = Optimiser::new(domain, settings, self.key)?;
        self.until_found(|| {
            let asked = optimiser.ask(learner)?;
            let route = asked.candidate.expect("the domain is one of candidates");
            optimiser.tell(&asked.point, self.returns()[route])?;
            Ok(route)
        })
    }

    /// The same for a search that learns nothing, and goes by ascending `rank`.
    pub fn ranked(&self, rank: impl Fn(usize) -> f64) -> anyhow::Result<Vec<usize>> {
        let rank: Vec<_> = (0..self.returns().len()).map(rank).collect();
        let mut order: Vec<_> = (0..rank.len()).collect();
        order.sort_by(|&a, &b| rank[a].total_cmp(&rank[b]));
        let mut order = order.into_iter();
        self.until_found(|| Ok(order.next().expect("some route is the worst")))
    }

    fn until_found(
        &self,
        mut next: impl FnMut() -> anyhow::Result<usize>,
    ) -> anyhow::Result<Vec<usize>> {
        let (mut routes, worst) = (vec![next()?], self.worst());
        while routes.len() < self.budget && self.returns()[routes[routes.len() - 1]] > worst {
            routes.push(next()?);
        }
        Ok(routes)
    }

    /// The lowest return after each evaluation of the budget: 0 on the maze's worst route and 1 on
    /// its best.
    fn progress(&self, routes: &[usize]) -> Vec<f64> {
        let (worst, best) = (self.worst(), self.returns().iter().copied().fold(f64::MIN, f64::max));
        let scaled = |&route: &usize| (self.returns()[route] - worst) / (best - worst).max(1e-9);
        let lowest =
            routes.iter().map(scaled).chain(iter::repeat(1.0)).scan(1.0, |lowest, value| {
                *lowest = value.min(*lowest);
                Some(*lowest)
            });
        lowest.take(self.budget).collect()
    }
}

/// `[agent][maze]`. Every method meets the same pairs with the same keys.
pub fn pairs<'a>(agents: &'a [Tested], budget: usize, key: Key) -> Vec<Vec<Pair<'a>>> {
    let of_agent = |(tested, key): (&'a Tested, Key)| {
        let pair = |maze| Pair::new(tested, maze, budget, key.index(maze as u64));
        (0..tested.routes.len()).map(pair).collect()
    };
    agents.iter().zip(key.indices(0..agents.len())).map(of_agent).collect()
}

/// A mean for each agent. Intervals count these, since an agent's searches are not independent.
pub fn by_agent<T>(items: &[Vec<T>], value: impl Fn(&T) -> f64) -> PerTask {
    let mean = |own: &Vec<T>| Summary::of(&own.iter().map(&value).collect::<Vec<_>>()).mean;
    PerTask(items.iter().map(mean).collect())
}

struct Outcome {
    evaluations: usize,
    progress: Vec<f64>,
}

/// What some searches came to, `[agent][search]`.
pub struct Outcomes(Vec<Vec<Outcome>>);

impl Outcomes {
    /// Runs `search` on each pair, `repeats` times with different keys.
    pub fn of(
        pairs: &[Vec<Pair>],
        repeats: usize,
        search: impl Fn(&Pair) -> anyhow::Result<Vec<usize>>,
    ) -> anyhow::Result<Self> {
        let outcome = |(pair, key): (&Pair, Key)| {
            let routes = search(&Pair::new(pair.tested, pair.maze, pair.budget, key))?;
            Ok(Outcome { evaluations: routes.len(), progress: pair.progress(&routes) })
        };
        let of_agent = |own: &Vec<Pair>| {
            let keyed =
                own.iter().flat_map(|pair| iter::repeat(pair).zip(pair.key.indices(0..repeats)));
            keyed.map(outcome).collect()
        };
        pairs.iter().map(of_agent).collect::<anyhow::Result<_>>().map(Self)
    }

    pub fn evaluations(&self) -> PerTask {
        by_agent(&self.0, |outcome| outcome.evaluations as f64)
    }

    pub fn report(&self, measured: &mut Measured) {
        let budget = self.0[0][0].progress.len();
        let lowest = |count: usize| by_agent(&self.0, |outcome| outcome.progress[count - 1]);
        let found = |count: usize| {
            by_agent(&self.0, |outcome| f64::from(outcome.progress[count - 1] == 0.0))
        };
        measured
            .score(DEFAULT, "evaluations", self.evaluations().summary())
            .score(DEFAULT, "found", found(budget).summary())
            .score(DEFAULT, "lowest_after_5", lowest(budget.min(5)).summary())
            .curve("lowest", (1..=budget).map(|count| (count as f64, lowest(count).mean())))
            .curve("found", (1..=budget).map(|count| (count as f64, found(count).mean())))
            .against("np", [DEFAULT, "evaluations"], self.evaluations());
    }
}
