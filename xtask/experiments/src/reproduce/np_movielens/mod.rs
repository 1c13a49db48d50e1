//! Film ratings of users who were never seen in training (Galashov et al. 2019).

mod budget;
mod learners;
mod protocol;

use std::rc::Rc;

use anyhow::Context;
use budget::{Budget, Plan, budget};
use learners::{Fold, team, training_name};
use priorwise_core::{Key, fewshot::FewShot};
use priorwise_data::movielens::{Film, MovieLens, Rating, User};
use priorwise_fewshot::{Learner, Prediction, recommend::Users};
use priorwise_run::report::{Chart, Plot, Table};
use protocol::{Errors, Known, Scored, Setting, at_random, name};
use rand::RngExt;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Experiment, Row, Setup, Tier,
    cell::{Cell, Finished, Measured},
    few_shot::{self, Keys},
    workplace::Bench,
};

pub const EXPERIMENT: Experiment = Experiment {
    id: "np-movielens",
    question: "How well are a new user's ratings predicted, and which films should be asked about?",
    headline: false,
    needs_data: Some(|setup| read(setup).map(drop)),
    cells,
    tables,
    plots,
};

const FOLDS: usize = 5;
const COUNTS: [Known; 3] = [Known::Count(5), Known::Count(10), Known::Count(20)];
const SHARES: [Known; 3] = [Known::Percent(20), Known::Percent(50), Known::Percent(80)];

const NP: &str = "np";
const INFORMED: &str = "np-information-gain";

/// RMSE on the remainder at [`SHARES`] (Galashov et al. 2019).
const PUBLISHED: [(&str, &[&str]); 5] = [
    ("svd++", &["1.0517", "1.0217", "1.0124"]),
    ("multitask-mlp", &["0.9831", "0.9679", "0.9507"]),
    ("maml", &["0.9593", "0.9441", "0.9295"]),
    (NP, &["0.9359", "0.9215", "0.9151"]),
    (INFORMED, &["0.9288", "0.8829", "0.8557"]),
];

fn read(setup: &Setup) -> anyhow::Result<Users> {
    let set = match (setup.tier, &setup.data) {
        (Tier::Smoke, _) => noise(),
        (_, folder) => MovieLens::read(&folder.clone().unwrap_or("DIR".into()).join("ml-100k"))
            .context("np-movielens reads ml-100k in the folder of --data DIR or PRIORWISE_DATA")?,
    };
    Ok(Users::new(set.ratings(), set.film_features())?)
}

/// Ten users who rate seven films at random.
fn noise() -> MovieLens {
    let mut rng = Key::new(0).rng();
    let film = |id| Film { id, title: String::new(), year: None, genres: Vec::new() };
    let mut rating = |film| Rating { film, stars: rng.random_range(1.0..5.0), time: 0 };
    let user = |id| User { id, traits: None, ratings: (0..7).map(&mut rating).collect() };
    MovieLens { users: (0..10).map(user).collect(), films: (0..7).map(film).collect() }
}

/// What all the cells share.
struct Study {
    users: Users,
    seed: u64,
    plan: Plan,
}

impl Study {
    fn fold<'a>(&self, bench: &'a Bench, number: usize) -> anyhow::Result<Fold<'a>> {
        let split = Keys::new(self.seed, "movielens").test;
        let [training, validation, test] = self.users.fold(number, FOLDS, split)?;
        let keys = Keys::new(self.seed, &format!("movielens fold {number}"));
        let training =
            training.with_audiences(self.plan.components, keys.weights.child("films"))?;
        Ok(Fold { bench, number, training, validation, test, keys })
    }

    /// Scores random picks. In each fold and setting, the validation users choose among the
    /// learners that `fit` makes.
    fn cell<D: Serialize + 'static, L: FewShot<Prediction = Prediction>>(
        self: &Rc<Self>,
        method: &'static str,
        design: D,
        fit: impl Fn(&Fold, &D) -> anyhow::Result<Vec<L>> + 'static,
    ) -> Cell {
        let (study, names) = (self.clone(), self.plan.settings.iter().copied().map(name));
        Cell::new(method, names, json!([self.plan, design]), move |bench| {
            let mut errors = vec![Errors::default(); study.plan.settings.len()];
            for number in 0..study.plan.folds {
                let fold = study.fold(bench, number)?;
                let (learners, key) = (fit(&fold, &design)?, fold.keys.sampling);
                for (errors, &setting) in errors.iter_mut().zip(&study.plan.settings) {
                    let tasks = [at_random(fold.validation.ratings(), setting)];
                    let error = |at: usize| match learners.len() {
                        1 => anyhow::Ok(0.0),
                        _ => Ok(Errors::of(&learners[at], &tasks, key)?.rmse()?.mean()),
                    };
                    let (best, ()) =
                        few_shot::tune(0..learners.len(), |&at, _| Ok(((), error(at)?)))?;
                    let orders = setting.0.orders(fold.test.ratings(), study.plan.turns);
                    let turns: Vec<_> =
                        orders.iter().map(|order| at_random(order, setting)).collect();
                    errors.extend(Errors::of(&learners[best], &turns, key)?);
                }
            }
            report(json!(design), study.plan.settings.iter().copied().zip(errors))
        })
    }

    /// The members take turns to pick the ratings, and all members predict.
    fn informed(self: &Rc<Self>, Budget { process, searches, .. }: Budget) -> Cell {
        let is_reached = |&(scored, known): &Setting| {
            searches.iter().any(|search| search.scored == scored && search.rounds.contains(&known))
        };
        let settings: Vec<_> = self.plan.settings.iter().copied().filter(is_reached).collect();
        let (study, names) = (self.clone(), settings.clone().into_iter().map(name));
        Cell::new(INFORMED, names, json!([self.plan, process, searches]), move |bench| {
            let mut errors = vec![Errors::default(); settings.len()];
            for number in 0..study.plan.folds {
                let fold = study.fold(bench, number)?;
                let (members, key) = (fold.processes(&process)?, fold.keys.sampling);
                let (all, mut turns) = (team(members.clone())?, vec![Vec::new(); settings.len()]);
                for search in &searches {
                    for (turn, order) in search
                        .scored
                        .orders(fold.test.ratings(), study.plan.turns)
                        .iter()
                        .enumerate()
                    {
                        let picker = Learner::new(members[turn % members.len()].clone());
                        for (setting, tasks) in
                            search.run(&picker, order, key.index(turn as u64))?
                        {
                            if let Some(at) = settings.iter().position(|&other| other == setting) {
                                turns[at].push(tasks);
                            }
                        }
                    }
                }
                for (errors, turns) in errors.iter_mut().zip(turns) {
                    errors.extend(Errors::of(&all, &turns, key)?);
                }
            }
            report(json!([process, searches]), settings.iter().copied().zip(errors))
        })
    }
}

fn report(
    design: Value,
    errors: impl Iterator<Item = (Setting, Errors)>,
) -> anyhow::Result<Measured> {
    let (mut measured, mut by_count, mut by_share) =
        (Measured::new(design), Vec::new(), Vec::new());
    for (setting, errors) in errors {
        let rmse = errors.rmse()?;
        match setting {
            (Scored::HeldOut, Known::Count(count)) => by_count.push((count as f64, rmse.mean())),
            (Scored::Remainder, Known::Percent(share)) => {
                by_share.push((share as f64, rmse.mean()))
            }
            _ => {}
        }
        measured.score(&name(setting), "rmse", rmse.summary());
        measured.against(NP, [&name(setting), "rmse"], rmse);
    }
    measured.curve("held-out", by_count).curve("remainder", by_share);
    Ok(measured)
}

fn cells(setup: &Setup) -> anyhow::Result<Vec<Cell>> {
    let budget = budget(setup.tier);
    let Budget { plan, svd_plus_plus, multitask, maml, gp, process, .. } = budget.clone();
    let (members, shared) = (process.0.members, json!([plan, process]));
    let trainings =
        (0..plan.folds).flat_map(|fold| (0..members).map(move |at| training_name(fold, at)));
    let sharing =
        |cell: Cell| trainings.clone().fold(cell, |cell, name| cell.sharing(&name, shared.clone()));
    let study = Rc::new(Study { users: read(setup)?, seed: setup.seed, plan: plan.clone() });
    let mut cells = vec![
        study.cell("svd++", svd_plus_plus, |fold, design| Ok(vec![fold.svd_plus_plus(design)?])),
        study.cell("multitask-mlp", multitask, |fold, design| fold.descending(design)),
        study.cell("maml", maml, |fold, design| fold.descending(design)),
        study.cell("gp", gp, |fold, design| fold.gps(design)),
    ];
    for (method, count) in
        [("np-one-member", 1), (NP, members)].into_iter().skip((members == 1).into())
    {
        cells.push(sharing(study.cell(method, process.clone(), move |fold, design| {
            Ok(vec![team(fold.processes(design)?[..count].to_vec())?])
        })));
    }
    cells.push(sharing(study.informed(budget)));
    Ok(cells)
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let table = |scored, known: &[Known], metric, published| {
        let names: Vec<_> =
            known.iter().map(|&known| (known.title(), name((scored, known)))).collect();
        let columns: Vec<_> = names.iter().map(|(title, at)| (&**title, &**at, metric)).collect();
        // Methods differ by far less than users do.
        let show = |row: &Row| format!("{:.4} ± {:.4}", row.score.mean, row.score.ci95);
        few_shot::table_showing(rows, &columns, published, show)
    };
    let all = [COUNTS, SHARES].concat();
    let tables = [
        (
            "RMSE on the held-out fifth, by the number or the share of ratings that are known.",
            table(Scored::HeldOut, &all, "rmse", &[]),
        ),
        (
            "How far that lies below the RMSE of `np`, paired by user. Negative is worse than `np`.",
            table(Scored::HeldOut, &all, "rmse_gain", &[]),
        ),
        (
            "RMSE on all the ratings that are not known, with the published figure in parentheses.",
            table(Scored::Remainder, &SHARES, "rmse", &PUBLISHED),
        ),
    ];
    tables.into_iter().filter(|(_, table)| !table.rows.is_empty()).collect()
}

fn plots(finished: &[Finished]) -> Vec<Plot> {
    let plot = |title, known, curve| {
        few_shot::compare(Chart::new(title, known, "RMSE"), finished, curve).into()
    };
    vec![
        plot("On the held-out fifth", "known ratings", "held-out"),
        plot("On the remainder", "known ratings, %", "remainder"),
    ]
}
