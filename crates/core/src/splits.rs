//! Fixed, disjoint sets of training, validation and test tasks.
//!
//! A split fixes the task of a trial. Its starts and its noise still come from the trial's own key.
//! Two tasks count as one if their `Debug` forms agree in the first 16 kB, which serves tasks of
//! real numbers too.

use std::{
    collections::HashSet,
    fmt::{self, Debug},
    hash::{DefaultHasher, Hash, Hasher},
    io::{Cursor, Write},
    str::FromStr,
    sync::Arc,
};

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::{
    Action, Key, Oracle, Outcome, Rng, SettingError, Spec, TaskFamily,
    evaluation::Gaps,
    family::{task_of, task_rng},
    names,
    settings::within,
};

/// The most tasks that one split can fix.
pub const MOST_TASKS: usize = 100_000;

/// One of the three sets of tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Split {
    Training,
    Validation,
    Test,
}

impl Split {
    /// In the order in which they are drawn, so that the test tasks depend on no other split.
    pub const ALL: [Self; 3] = [Self::Test, Self::Validation, Self::Training];

    fn name(self) -> &'static str {
        self.setting().trim_end_matches("_tasks")
    }

    /// The name of the setting that holds its size.
    pub fn setting(self) -> &'static str {
        ["training_tasks", "validation_tasks", "test_tasks"][self as usize]
    }
}

impl fmt::Display for Split {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

impl FromStr for Split {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|split| split.name() == name);
        found.ok_or_else(|| names::unknown("split", name, Self::ALL.map(Self::name)))
    }
}

/// The number of tasks in each split. A split of size 0 is unlimited: it draws any task that no
/// other split has fixed, so unlimited splits share their tasks with one another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct SplitSettings {
    pub training_tasks: usize,
    pub validation_tasks: usize,
    pub test_tasks: usize,
    /// Decides which tasks they are. Runs with different training seeds can thus share them.
    pub split_seed: u64,
}

impl SplitSettings {
    /// The size of `split`.
    pub fn size(&self, split: Split) -> usize {
        [self.training_tasks, self.validation_tasks, self.test_tasks][split as usize]
    }

    /// Whether no split is fixed.
    pub fn is_unlimited(&self) -> bool {
        Split::ALL.iter().all(|&split| self.size(split) == 0)
    }

    /// Whether training can meet no task of `split`.
    pub fn holds_out(&self, split: Split) -> bool {
        split != Split::Training && (self.training_tasks > 0 || self.size(split) > 0)
    }
}

/// A family with its tasks dealt into splits.
#[derive(Debug)]
pub struct Splits<F> {
    family: Arc<F>,
    key: Key,
    /// For each split, the keys that draw its tasks from the whole family.
    keys: [Arc<[Key]>; 3],
    /// The fingerprints of all those tasks.
    fixed: Arc<HashSet<u64>>,
}

impl<F: TaskFamily<Task: Debug>> Splits<F> {
    /// Draws distinct tasks for each split, and refuses sizes that the family cannot fill.
    /// A larger training split keeps the tasks of a smaller one.
    pub fn new(family: F, settings: SplitSettings) -> Result<Self, SettingError> {
        for split in Split::ALL {
            within(split.setting(), settings.size(split), 0..=MOST_TASKS)?;
        }
        let key = Key::new(settings.split_seed).child("splits");
        let (mut keys, mut fixed) = ([const { Vec::new() }; 3], HashSet::new());
        for split in Split::ALL {
            let (size, chosen) = (settings.size(split), &mut keys[split as usize]);
            let mut draws = (0..).map(|draw| key.child(split.name()).index(draw));
            while chosen.len() < size {
                let (key, fingerprint) = next_new(&family, &fixed, &mut draws).ok_or_else(|| {
                    let (room, all) = (chosen.len(), fixed.len());
                    let expected = format!(
                        "at most {room}, because the splits share no task and the family has only {all} distinct ones"
                    );
                    SettingError::new(split.setting(), size, expected)
                })?;
                chosen.push(key);
                fixed.insert(fingerprint);
            }
        }
        Ok(Self { family: family.into(), key, keys: keys.map(Arc::from), fixed: fixed.into() })
    }

    /// The tasks of `split`. An unlimited one is refused if the others have left it no task.
    pub fn get(&self, split: Split) -> Result<Subfamily<F>, SettingError> {
        let keys = self.keys[split as usize].clone();
        let mut draws = (0..).map(|draw| self.key.child("rest").index(draw));
        let is_rest = keys.is_empty() && !self.fixed.is_empty();
        if is_rest && next_new(&*self.family, &self.fixed, &mut draws).is_none() {
            let expected = format!(
                "left some tasks to be played, and the other splits take all {} distinct tasks of the family",
                self.fixed.len()
            );
            return Err(SettingError::new(split.setting(), 0, expected));
        }
        Ok(Subfamily { family: self.family.clone(), keys, fixed: self.fixed.clone() })
    }
}

/// The first of `draws` whose task is not among the `fixed`, and that task's fingerprint.
fn next_new<F: TaskFamily<Task: Debug>>(
    family: &F,
    fixed: &HashSet<u64>,
    draws: &mut impl Iterator<Item = Key>,
) -> Option<(Key, u64)> {
    // Among equally likely tasks, this misses the last one with a chance below e⁻²⁰.
    let patience = 1000 + 20 * fixed.len();
    let mut tasks = draws.take(patience).map(|key| (key, fingerprint(&task_of(family, key))));
    tasks.find(|(_, fingerprint)| !fixed.contains(fingerprint))
}

/// A collision only passes over a task. It cannot put one into two splits.
fn fingerprint(task: &impl Debug) -> u64 {
    // Spelling out the whole of a large task would take far longer than playing it.
    let (mut start, mut hasher) = (Cursor::new([0; 1 << 14]), DefaultHasher::new());
    _ = write!(start, "{task:?}");
    start.get_ref()[..start.position() as usize].hash(&mut hasher);
    hasher.finish()
}

/// One split, as a family of its own. Where no split is fixed, it gives the whole family's trials.
#[derive(Debug)]
pub struct Subfamily<F> {
    family: Arc<F>,
    keys: Arc<[Key]>,
    fixed: Arc<HashSet<u64>>,
}

impl<F> Clone for Subfamily<F> {
    fn clone(&self) -> Self {
        Self { family: self.family.clone(), keys: self.keys.clone(), fixed: self.fixed.clone() }
    }
}

impl<F: TaskFamily<Task: Debug>> Subfamily<F> {
    /// The whole family.
    pub fn family(&self) -> &F {
        &self.family
    }

    /// The fixed tasks, or none if the split is unlimited.
    pub fn tasks(&self) -> impl ExactSizeIterator<Item = F::Task> {
        self.keys.iter().map(|&key| task_of(&*self.family, key))
    }

    /// A key that draws, from the whole family, the task that `key` draws from this split.
    /// Give it to whatever looks a task up in the whole family.
    pub fn task_key(&self, key: Key) -> Key {
        self.choose(&mut task_rng(key)).unwrap_or(key)
    }

    /// Draws nothing where no split is fixed.
    fn choose(&self, rng: &mut Rng) -> Option<Key> {
        if self.fixed.is_empty() {
            return None;
        }
        if !self.keys.is_empty() {
            return Some(self.keys[rng.random_range(0..self.keys.len())]);
        }
        // This ends, because `Splits::get` has seen such a task.
        let is_free = |&key: &Key| !self.fixed.contains(&fingerprint(&task_of(&*self.family, key)));
        std::iter::repeat_with(|| Key::new(rng.random())).find(is_free)
    }
}

impl<F: TaskFamily<Task: Debug>> TaskFamily for Subfamily<F> {
    type Task = F::Task;
    type State = F::State;

    fn spec(&self) -> Spec {
        self.family.spec()
    }

    fn name(&self) -> String {
        self.family.name()
    }

    fn sample_task(&self, rng: &mut Rng) -> F::Task {
        match self.choose(rng) {
            Some(key) => task_of(&*self.family, key),
            None => self.family.sample_task(rng),
        }
    }

    #[inline]
    fn start(&self, task: &F::Task, rng: &mut Rng) -> F::State {
        self.family.start(task, rng)
    }

    #[inline]
    fn advance(
        &self,
        task: &F::Task,
        state: &mut F::State,
        action: Action<'_>,
        rng: &mut Rng,
    ) -> Outcome {
        self.family.advance(task, state, action, rng)
    }

    #[inline]
    fn observe(&self, state: &F::State, observation: &mut [f32]) {
        self.family.observe(state, observation);
    }
}

impl<F: TaskFamily<Task: Debug> + Oracle> Oracle for Subfamily<F> {
    fn gaps(&self, key: Key) -> Gaps {
        self.family.gaps(self.task_key(key))
    }
}
