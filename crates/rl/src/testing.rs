//! An agent's returns on chosen test cases, and few-shot tasks made of such tables.
//!
//! A few-shot learner that is trained on the tables of some agents can guide the search for the
//! worst case of a new one (Galashov et al. 2019).

use priorwise_core::{
    Agent, End, Environment, EnvironmentError, Key, SettingError, Spec, TaskFamily,
    agent::{agent_keys, play, play_out},
    episodes::{Episodes, Target, TaskShape, TaskSource},
    family::begin_on,
    fewshot::{Labelled, Ragged, ShapeError},
    settings::within,
};
use rand::{RngExt, seq::index};
use rayon::prelude::*;

/// The trials that one thread plays together.
const BLOCK: usize = 128;

/// Why an agent could not be tested.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum TestError {
    #[error("the agent was made for {agent:?}, but the cases have the spaces of {family:?}")]
    Spaces { agent: Box<Spec>, family: Box<Spec> },
    #[error(transparent)]
    Environment(#[from] EnvironmentError),
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error(transparent)]
    Shape(#[from] ShapeError),
}

/// The undiscounted return of one trial on each of `cases`, played in parallel.
pub fn returns<F: TaskFamily<Task: Clone + Sync>>(
    family: &F,
    agent: &dyn Agent,
    cases: &[F::Task],
    key: Key,
) -> Result<Vec<f64>, TestError> {
    let (made_for, spec) = (agent.spec(), family.spec());
    if (&made_for.observation, &made_for.action) != (&spec.observation, &spec.action) {
        return Err(TestError::Spaces { agent: made_for.clone().into(), family: spec.into() });
    }
    let mut totals = vec![0.0; cases.len()];
    let blocks = totals.par_chunks_mut(BLOCK).zip(cases.par_chunks(BLOCK)).enumerate();
    blocks.try_for_each(|(block, (totals, cases))| {
        let keys = key.indices(block * BLOCK..block * BLOCK + cases.len());
        let rngs = keys.iter().map(|key| key.child("environment").rng());
        let trials = begin_on(family, cases.iter().cloned().zip(rngs))?;
        play_out(trials, agent.begin(&agent_keys(&keys)), |_, steps| {
            for (total, &reward) in totals.iter_mut().zip(&steps.reward) {
                *total += f64::from(reward);
            }
        })
    })?;
    Ok(totals)
}

/// How one episode went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Episode {
    /// Its length.
    pub steps: usize,
    /// Its undiscounted return.
    pub reward: f64,
    /// Why it ended.
    pub end: End,
}

/// The episodes of the trial that each of `keys` starts, played in parallel.
pub fn episodes(
    environment: &dyn Environment,
    agent: &dyn Agent,
    keys: &[Key],
) -> Result<Vec<Vec<Episode>>, EnvironmentError> {
    let mut trials = vec![Vec::new(); keys.len()];
    trials.par_chunks_mut(BLOCK).zip(keys.par_chunks(BLOCK)).try_for_each(|(trials, keys)| {
        let mut so_far = vec![(0, 0.0); keys.len()];
        play(environment, agent, keys, |_, step| {
            for (trial, so_far) in so_far.iter_mut().enumerate() {
                let (steps, reward) = (so_far.0 + 1, so_far.1 + f64::from(step.reward[trial]));
                *so_far = if step.end[trial].is_some() { (0, 0.0) } else { (steps, reward) };
                trials[trial].extend(step.end[trial].map(|end| Episode { steps, reward, end }));
            }
        })
    })?;
    Ok(trials)
}

/// One few-shot task for each of `suites`, with a row for each of its cases. The input is the
/// case's `features`, and the label the agent's return over the most steps that a trial can last.
pub fn tabulate<F: TaskFamily<Task: Clone + Sync>, const WIDTH: usize>(
    family: &F,
    agent: &dyn Agent,
    suites: &[Vec<F::Task>],
    features: impl Fn(&F::Task) -> [f64; WIDTH],
    key: Key,
) -> Result<Labelled, TestError> {
    let (cases, steps) = (suites.concat(), family.spec().trial_steps().max(1) as f64);
    let totals = returns(family, agent, &cases, key)?;
    let inputs = cases.iter().flat_map(features).collect();
    let inputs = Ragged::new(WIDTH, suites.iter().map(Vec::len), inputs)?;
    let labels = inputs.map_rows(|row| totals[row] / steps);
    Ok(Labelled::new(inputs, labels)?)
}

/// The tables of [`tabulate`] as a source of episodes. Each draws an agent, one of its suites, and
/// distinct cases of that suite for the support set and the queries.
#[derive(Clone, Debug)]
pub struct ReturnTables {
    agents: Vec<Labelled>,
    most_support: usize,
    queries: usize,
}

impl ReturnTables {
    /// The support sets of a batch have one size, drawn evenly from 0 to `most_support`.
    pub fn new(
        agents: Vec<Labelled>,
        most_support: usize,
        queries: usize,
    ) -> Result<Self, TestError> {
        within("agents", agents.len(), 1..=usize::MAX)?;
        within("queries", queries, 1..=usize::MAX)?;
        for tables in &agents {
            tables.inputs().check_width(agents[0].inputs().width())?;
            tables.labels().check_width(1)?;
            let fewest = tables.inputs().lengths().min().unwrap_or(0);
            if fewest < most_support.saturating_add(queries) {
                let expected =
                    format!("enough for {most_support} support rows and {queries} queries");
                return Err(SettingError::new("cases of a suite", fewest, expected).into());
            }
        }
        Ok(Self { agents, most_support, queries })
    }
}

impl TaskSource for ReturnTables {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: self.agents[0].inputs().width(), target: Target::Real(1) }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        let mut rng = key.rng();
        let support = rng.random_range(0..=self.most_support);
        let rows = support + self.queries;
        let (mut inputs, mut labels) = (Vec::new(), Vec::new());
        for _ in 0..tasks {
            let tables = &self.agents[rng.random_range(0..self.agents.len())];
            let suite = tables.inputs().rows_of(rng.random_range(0..tables.inputs().tasks()));
            for case in index::sample(&mut rng, suite.len(), rows) {
                inputs.extend(tables.inputs().row(suite.start + case));
                labels.extend(tables.labels().row(suite.start + case));
            }
        }
        let array =
            |width, values| Ragged::new(width, vec![rows; tasks], values).expect("full rows");
        let drawn = Labelled::new(array(self.shape().inputs, inputs), array(1, labels));
        let drawn = drawn.expect("each case has a label");
        let part =
            |from, to| drawn.gather((0..tasks).map(move |at| at * rows + from..at * rows + to));
        Episodes { support: part(0, support), query: part(support, rows) }
    }
}
