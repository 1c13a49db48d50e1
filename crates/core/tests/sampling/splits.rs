//! Training, validation and test tasks.

use std::collections::BTreeSet;

use priorwise_core::{
    Action, Key, Oracle, Outcome, RandomAgent, Rng, Space, Spec, TaskFamily, Trace,
    conformance::check,
    evaluate,
    evaluation::Gaps,
    family::task_of,
    splits::{Split, SplitSettings, Splits, Subfamily},
    trace::record,
};
use rand::RngExt;

/// Its task is a number below the count, and is also every reward. A start is random.
#[derive(Debug)]
struct Numbers(u32);

impl TaskFamily for Numbers {
    type Task = u32;
    type State = f32;

    fn spec(&self) -> Spec {
        let (observation, action) = (Space::Continuous(1), Space::Continuous(2));
        Spec { observation, action, rewards: None, episodes: 2, horizon: 1 }
    }

    fn sample_task(&self, rng: &mut Rng) -> u32 {
        rng.random_range(0..self.0)
    }

    fn start(&self, _: &u32, rng: &mut Rng) -> f32 {
        rng.random()
    }

    fn advance(&self, &task: &u32, _: &mut f32, _: Action<'_>, _: &mut Rng) -> Outcome {
        Outcome { reward: task as f32, terminal: false }
    }

    fn observe(&self, &start: &f32, observation: &mut [f32]) {
        observation[0] = start;
    }
}

/// Gives the task as each gap, so that regret equals return if it sees the right one.
impl Oracle for Numbers {
    fn gaps(&self, key: Key) -> Gaps {
        let task = task_of(self, key);
        Box::new(move |_, _| task.into())
    }
}

fn sizes([training_tasks, validation_tasks, test_tasks]: [usize; 3]) -> SplitSettings {
    SplitSettings { training_tasks, validation_tasks, test_tasks, split_seed: 0 }
}

fn split(settings: SplitSettings, split: Split) -> Subfamily<Numbers> {
    Splits::new(Numbers(21), settings).unwrap().get(split).unwrap()
}

fn play(family: &impl TaskFamily) -> Vec<Trace> {
    record(family, &RandomAgent(family.spec()), &Key::new(0).indices(0..400)).unwrap()
}

fn met(family: &impl TaskFamily) -> BTreeSet<u32> {
    play(family).iter().map(|trace| trace.rewards[0] as u32).collect()
}

#[test]
fn splits_of_a_small_family_share_no_task() {
    for (asked, expected) in
        [([13, 3, 5], [13, 3, 5]), ([0, 3, 5], [13, 3, 5]), ([16, 1, 0], [16, 1, 4])]
    {
        let sets = [Split::Training, Split::Validation, Split::Test]
            .map(|name| met(&split(sizes(asked), name)));
        assert_eq!(sets.each_ref().map(BTreeSet::len), expected);
        assert_eq!(sets.iter().flatten().collect::<BTreeSet<_>>().len(), 21);
    }
}

#[test]
fn the_seed_fixes_the_tasks_and_the_starts_stay_fresh() {
    let test = |settings| split(settings, Split::Test).tasks().collect::<Vec<_>>();
    assert_eq!(test(sizes([16, 0, 5])), test(sizes([2, 4, 5])));
    assert_ne!(test(sizes([16, 0, 5])), test(SplitSettings { split_seed: 1, ..sizes([16, 0, 5]) }));

    let one = split(sizes([1, 0, 0]), Split::Training);
    assert_eq!(met(&one), one.tasks().collect());
    let starts: BTreeSet<u32> =
        play(&one).iter().map(|trace| trace.observations.row(0)[0].to_bits()).collect();
    assert!(starts.len() > 390);
}

#[test]
fn without_sizes_each_split_is_the_whole_family_bit_for_bit() {
    for name in Split::ALL {
        assert_eq!(play(&split(SplitSettings::default(), name)), play(&Numbers(21)));
    }
}

#[test]
fn a_split_conforms_and_its_oracle_sees_its_tasks() {
    for (asked, name) in [[0, 0, 0], [4, 0, 0]].into_iter().flat_map(|a| Split::ALL.map(|s| (a, s)))
    {
        let family = split(sizes(asked), name);
        check(&family).unwrap();
        assert_eq!(family.name(), "Numbers");
        let agent = RandomAgent(family.spec());
        let scores = evaluate(&family, Some(&family), &agent, 99, Key::new(2)).unwrap();
        assert_eq!(scores.regret, Some(scores.total_reward));
    }
}

#[test]
fn what_cannot_be_held_out_is_refused() {
    let error = |count, asked| Splits::new(Numbers(count), sizes(asked)).unwrap_err().to_string();
    assert!(error(21, [17, 0, 5]).contains("`training_tasks` is 17, but must be at most 16"));
    assert!(error(21, [0, 0, 100_000]).contains("has only 21 distinct"));
    assert!(error(u32::MAX, [100_001, 0, 0]).contains("from 0 to 100000"));
    let full = Splits::new(Numbers(21), sizes([16, 0, 5])).unwrap();
    assert!(full.get(Split::Validation).unwrap_err().to_string().contains("take all 21"));
    assert!(Splits::new(Numbers(5000), sizes([4000, 0, 1000])).is_ok());
}
