//! Binary tasks whose support set fits three classifiers (Finn, Xu and Levine 2018).
//!
//! A task has three conditions, such as "hat, no glasses, beard". Support positives meet all three
//! and support negatives none, but the true rule uses only two. Query positives meet both of those
//! and query negatives neither, whatever the third attribute is.

use std::array;

use rand::{RngExt, seq::SliceRandom};
use serde::{Deserialize, Serialize};

use crate::{
    Key, Rng,
    episodes::{Episodes, Target, TaskShape, TaskSource},
    fewshot::Labelled,
    images::{Affine, ImageError, ImageShape, Images, View, labelled},
    settings::within,
};

/// The most attributes that images may have. CelebA has 40.
pub const MAX_ATTRIBUTES: usize = 128;

/// A yes-or-no property of each image in a collection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attribute {
    /// What it is called.
    pub name: String,
    /// Whether each image has it.
    pub values: Vec<bool>,
}

/// Images with binary attributes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attributed {
    /// The images.
    pub images: Images,
    /// The attributes, each with one value an image.
    pub attributes: Vec<Attribute>,
}

/// That an attribute is present, or that it is absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    /// An index into [`Attributed::attributes`].
    pub attribute: usize,
    /// The value that positives have.
    pub value: bool,
}

/// The truth behind one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    /// What the support positives have in common.
    pub conditions: [Condition; 3],
    /// The one of them that the true classifier ignores.
    pub ignored: usize,
}

/// Episodes with what is needed to tell which classifiers a learner's samples cover.
#[derive(Clone, Debug, PartialEq)]
pub struct Ambiguous {
    /// The support sets, and the queries of each task's true rule.
    pub episodes: Episodes,
    /// Each task's true rule.
    pub rules: Vec<Rule>,
    /// For every task, the queries of the classifier that ignores condition 0, 1 or 2.
    pub classifiers: [Labelled; 3],
}

/// The size of an ambiguous task. The default is 5 shots and 5 queries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AttributeSettings {
    /// Support positives, and as many negatives.
    pub shots: usize,
    /// Query positives, and as many negatives.
    pub queries: usize,
}

impl Default for AttributeSettings {
    fn default() -> Self {
        Self { shots: 5, queries: 5 }
    }
}

/// Ambiguous tasks over some images and triples. Rows run negatives (0) first, then positives (1).
#[derive(Clone, Debug)]
pub struct AttributeTasks {
    images: Images,
    /// The images in use, and for each attribute a bit for each of them.
    members: Vec<usize>,
    bits: Vec<Vec<u64>>,
    triples: Vec<[Condition; 3]>,
    settings: AttributeSettings,
}

impl AttributeTasks {
    /// Training, validation and test tasks, which share no image and no triple of attributes.
    ///
    /// Images and triples are each split 80:10:10 by `key`, whatever the settings. A triple brings
    /// all eight choices of values with it, less those that have too few images.
    pub fn split(
        data: &Attributed,
        settings: AttributeSettings,
        key: Key,
    ) -> Result<[Self; 3], ImageError> {
        let (images, count) = (data.images.len(), data.attributes.len());
        // Three attributes make one triple, and each part needs its own.
        within("attributes", count, 4..=MAX_ATTRIBUTES)?;
        within("shots", settings.shots, 0..=1000)?;
        within("queries", settings.queries, 1..=1000)?;
        if let Some(odd) = data.attributes.iter().find(|one| one.values.len() != images) {
            let (attribute, found) = (odd.name.clone(), odd.values.len());
            return Err(ImageError::AttributeLength { attribute, found, images });
        }
        let pairs = (0..count).flat_map(|c| (0..c).map(move |b| (b, c)));
        let triples = pairs.flat_map(|(b, c)| (0..b).map(move |a| [a, b, c]));
        let triples = three_parts(triples.collect(), key.child("triples"));
        let members = three_parts((0..images).collect(), key.child("images"));
        let parts = array::from_fn(|at| Self::new(data, &members[at], &triples[at], settings));
        for (tasks, part) in parts.iter().zip(["training", "validation", "test"]) {
            if tasks.triples.is_empty() {
                let (images, needed) = (tasks.members.len(), settings.shots + settings.queries);
                return Err(ImageError::FewTriples { part, images, needed });
            }
        }
        Ok(parts)
    }

    fn new(
        data: &Attributed,
        members: &[usize],
        triples: &[[usize; 3]],
        settings: AttributeSettings,
    ) -> Self {
        let pack = |Attribute { values, .. }: &Attribute| {
            let word = |chunk: &[usize]| {
                chunk.iter().rfold(0, |word, &image| word << 1 | u64::from(values[image]))
            };
            members.chunks(64).map(word).collect()
        };
        let mut tasks = Self {
            images: data.images.clone(),
            members: members.to_vec(),
            bits: data.attributes.iter().map(pack).collect(),
            triples: vec![],
            settings,
        };
        let with_values = |triple: [usize; 3], values: u8| {
            array::from_fn(|at| Condition { attribute: triple[at], value: values >> at & 1 == 1 })
        };
        tasks.triples = (triples.iter())
            .flat_map(|&triple| (0..8).map(move |values| with_values(triple, values)))
            .filter(|triple| tasks.has_enough(triple, true) && tasks.has_enough(triple, false))
            .collect();
        tasks
    }

    /// The triples that tasks are drawn from, uniformly.
    pub fn triples(&self) -> &[[Condition; 3]] {
        &self.triples
    }

    /// The shape of the image in each input row.
    pub fn image_shape(&self) -> ImageShape {
        self.images.shape()
    }

    /// [`TaskSource::episodes`], with the true rules and the queries of all three classifiers.
    pub fn draw(&self, tasks: usize, key: Key) -> Ambiguous {
        let plans = self.plans(tasks, key);
        Ambiguous {
            episodes: self.episodes_of(&plans),
            rules: plans.iter().map(|plan| plan.rule).collect(),
            classifiers: array::from_fn(|at| self.render(&plans, |plan| &plan.queries[at])),
        }
    }

    /// Which of 64 members meet every condition if `positive`, or else meet none.
    fn matches(&self, conditions: &[Condition], positive: bool, word: usize) -> u64 {
        let present = u64::MAX >> (64 * (word + 1)).saturating_sub(self.members.len());
        conditions.iter().fold(present, |all, &Condition { attribute, value }| {
            let bits = self.bits[attribute][word];
            all & if value == positive { bits } else { !bits }
        })
    }

    fn has_enough(&self, conditions: &[Condition], positive: bool) -> bool {
        let mut found = 0;
        (0..self.members.len().div_ceil(64)).any(|word| {
            found += self.matches(conditions, positive, word).count_ones() as usize;
            found >= self.settings.shots + self.settings.queries
        })
    }

    /// `count` negatives and `count` positives, distinct and outside `taken`, by rejection.
    fn choose(
        &self,
        conditions: &[Condition],
        count: usize,
        taken: &[usize],
        rng: &mut Rng,
    ) -> Vec<usize> {
        let mut chosen = Vec::with_capacity(2 * count);
        while chosen.len() < 2 * count {
            let at = rng.random_range(0..self.members.len());
            let fits = self.matches(conditions, chosen.len() >= count, at / 64) >> (at % 64) & 1;
            if fits == 1 && !taken.contains(&at) && !chosen.contains(&at) {
                chosen.push(at);
            }
        }
        chosen
    }

    fn plans(&self, tasks: usize, key: Key) -> Vec<Plan> {
        let mut rng = key.rng();
        let plan = |_| {
            let conditions = self.triples[rng.random_range(0..self.triples.len())];
            let rule = Rule { conditions, ignored: rng.random_range(0..3) };
            let support = self.choose(&conditions, self.settings.shots, &[], &mut rng);
            let queries = array::from_fn(|ignored| {
                let pair = [conditions[(ignored + 1) % 3], conditions[(ignored + 2) % 3]];
                self.choose(&pair, self.settings.queries, &support, &mut rng)
            });
            Plan { rule, support, queries }
        };
        (0..tasks).map(plan).collect()
    }

    fn episodes_of(&self, plans: &[Plan]) -> Episodes {
        Episodes {
            support: self.render(plans, |plan| &plan.support),
            query: self.render(plans, |plan| &plan.queries[plan.rule.ignored]),
        }
    }

    fn render(&self, plans: &[Plan], part: impl Fn(&Plan) -> &[usize]) -> Labelled {
        let mut views = vec![];
        for rows in plans.iter().map(part) {
            views.extend(rows.iter().enumerate().map(|(row, &member)| View {
                image: self.images.image(self.members[member]),
                map: Affine::IDENTITY,
                class: 2 * row / rows.len(),
            }));
        }
        labelled(&views, self.image_shape(), plans.len())
    }
}

impl TaskSource for AttributeTasks {
    fn shape(&self) -> TaskShape {
        TaskShape { inputs: self.image_shape().values(), target: Target::Class(2) }
    }

    fn episodes(&self, tasks: usize, key: Key) -> Episodes {
        self.episodes_of(&self.plans(tasks, key))
    }
}

/// The members that one task uses.
struct Plan {
    rule: Rule,
    support: Vec<usize>,
    queries: [Vec<usize>; 3],
}

/// Shuffles, and splits 80:10:10 with the small parts rounded up.
fn three_parts<T>(mut items: Vec<T>, key: Key) -> [Vec<T>; 3] {
    items.shuffle(&mut key.rng());
    let tenth = items.len().div_ceil(10);
    let mut take_tenth = || items.split_off(items.len().saturating_sub(tenth));
    let (test, validation) = (take_tenth(), take_tenth());
    [items, validation, test]
}
