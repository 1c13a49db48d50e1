//! The recommenders, each trained on one fold's training users.

use std::{ops::RangeInclusive, sync::Arc};

use burn::module::ModuleDisplay;
use priorwise_core::{Key, episodes::TaskShape};
use priorwise_fewshot::{
    Ensemble, Error, Learner, MetaTrainer, Method, Training, evaluation,
    gradient::{Adaptation, Maml, MamlSettings},
    recommend::{
        Embedded, EmbeddingSettings, RatingGp, RatingGpSettings, RatingProcess,
        RatingProcessSettings, SvdPlusPlus, UserTasks, Users,
    },
};
use priorwise_ops::{Activation, Network};
use serde::{Deserialize, Serialize};

use super::protocol::{Known, Scored, at_random};
use crate::reproduce::{
    few_shot::{self, Keys},
    workplace::Bench,
};

/// How a method on an embedding of the films is trained.
#[derive(Clone, Serialize, Deserialize)]
pub struct Course {
    pub embedding: EmbeddingSettings,
    pub training: Training,
    pub support: RangeInclusive<usize>,
    pub queries: usize,
    /// They train apart, and their predictions are averaged.
    pub members: usize,
    /// Of the validation users, for early stopping.
    pub checks: usize,
}

/// A perceptron that takes gradient steps on a new user's ratings.
#[derive(Clone, Serialize, Deserialize)]
pub struct Descending {
    pub course: Course,
    pub hidden: Vec<usize>,
    pub adaptation: Adaptation,
    /// The steps and rates that are tried on the validation users.
    pub descents: Vec<(usize, f64)>,
}

pub struct Fold<'a> {
    pub bench: &'a Bench<'a>,
    pub number: usize,
    pub training: Users,
    pub validation: Users,
    pub test: Users,
    pub keys: Keys,
}

type Team<M> = Learner<Ensemble<Embedded<M>>>;

pub fn team<M: Method + ModuleDisplay>(members: Vec<Embedded<M>>) -> anyhow::Result<Team<M>> {
    Ok(Learner::new(Ensemble::of(members, false)?))
}

/// The name of a member's training.
pub fn training_name(fold: usize, member: usize) -> String {
    format!("fold-{fold}-member-{member}")
}

impl Fold<'_> {
    fn members<M: Method + ModuleDisplay>(
        &self,
        course: &Course,
        method: impl Fn(TaskShape, Key) -> Result<M, Error>,
    ) -> anyhow::Result<Vec<Embedded<M>>> {
        let tasks = UserTasks::new(self.training.clone(), course.support.clone(), course.queries)?;
        let validation =
            at_random(self.validation.ratings(), (Scored::Remainder, Known::Percent(50)));
        let (tasks, validation) = (Arc::new(tasks), Arc::new(validation));
        let member = |member: usize| {
            let Keys { weights, training, sampling, .. } = self.keys;
            let [weights, training] = [weights, training].map(|key| key.index(member as u64));
            let method = Embedded::new(
                &self.training,
                course.embedding,
                weights,
                &self.bench.device,
                &method,
            )?;
            let criterion = few_shot::criterion(evaluation::mse, validation.clone(), sampling);
            let trainer = MetaTrainer::new(method, tasks.clone(), course.training, training)?
                .early_stopping(course.checks, criterion);
            let name = training_name(self.number, member);
            Ok(few_shot::train(self.bench, &name, trainer)?.method().clone())
        };
        (0..course.members).map(member).collect()
    }

    pub fn processes(
        &self,
        (course, settings): &(Course, RatingProcessSettings),
    ) -> anyhow::Result<Vec<Embedded<RatingProcess>>> {
        let device = &self.bench.device;
        self.members(course, |shape, key| RatingProcess::new(shape, *settings, key, device))
    }

    pub fn svd_plus_plus(
        &self,
        (course, factors): &(Course, usize),
    ) -> anyhow::Result<Team<SvdPlusPlus>> {
        team(self.members(course, |shape, key| {
            SvdPlusPlus::new(shape, *factors, key, &self.bench.device)
        })?)
    }

    /// A learner for each of the descents.
    pub fn descending(&self, design: &Descending) -> anyhow::Result<Vec<Team<Maml>>> {
        let Descending { course, hidden, adaptation, descents } = design;
        let settings =
            MamlSettings { adaptation: *adaptation, fit_noise: false, ..Default::default() };
        let members = self.members(course, |shape, key| {
            let network =
                Network::dense(&[&[shape.inputs], &hidden[..], &[1]].concat(), Activation::Relu);
            Maml::new(shape, network, settings, key, &self.bench.device)
        })?;
        let with = |&(steps, rate): &(usize, f64)| {
            let each = members.iter().cloned();
            let each = each.map(|member| member.with_method(|maml| maml.with_descent(steps, rate)));
            team(each.collect::<Result<_, _>>()?)
        };
        descents.iter().map(with).collect()
    }

    /// The prior after each step of EM.
    pub fn gps(
        &self,
        &(settings, steps): &(RatingGpSettings, usize),
    ) -> anyhow::Result<Vec<RatingGp>> {
        let mut gp = RatingGp::new(&self.training, settings)?;
        (0..steps).map(|_| Ok(gp.step(&self.training).map(|()| gp.clone())?)).collect()
    }
}
