//! The sparse semi-circle of Dorfman et al. 2021, and a task whose dynamics vary.

use priorwise::{Agent, Key};
use priorwise_classic::{SemiCircle, SemiCircleSettings, Wind, WindSettings, semi_circle::Search};
use priorwise_core::{Trace, family::task_of, trace::record};
use priorwise_run::report::{Plot, Table};
use serde_json::json;

use super::{
    keep_rewards, learner, overviews, pictures, recipes, return_table, returns, told, untaught,
};
use crate::reproduce::{Experiment, Row, Setup, Tier, cell::Cell, workplace::Bench};

pub const EXPERIMENT: Experiment = Experiment {
    id: "varibad-semicircle",
    question: "Does VariBAD learn to sweep an arc for a hidden goal, and to infer an unknown wind?",
    headline: false,
    needs_data: None,
    cells,
    tables,
    plots: |finished| {
        [overviews(finished, ARC, "Semi-circle"), overviews(finished, WIND, "Wind")].concat()
    },
};

/// The settings.
const ARC: &str = "default";
const WIND: &str = "wind";

fn cells(setup: &Setup) -> anyhow::Result<Vec<Cell>> {
    let (mut arc, mut wind) = (SemiCircleSettings::default(), WindSettings::default());
    let trials = match setup.tier {
        Tier::Smoke => {
            (arc.radius, arc.horizon, wind.horizon) = (0.3, 2, 2);
            6
        }
        Tier::Quick => 1_000,
        Tier::Full => 4_000,
    };
    let keys = |setting| Key::new(setup.seed).child(setting).child("evaluation").indices(0..trials);
    let mut cells = arc_cells(setup, &SemiCircle::new(arc)?, &keys(ARC))?;
    cells.extend(wind_cells(setup, wind, &keys(WIND))?);
    Ok(cells)
}

/// The learners of a tier. VariBAD comes first.
fn learners<'a>(setup: &Setup, all: &'a [&'static str]) -> &'a [&'static str] {
    if setup.tier == Tier::Quick { &all[..1] } else { all }
}

/// The trials whose goals lie nearest to 25°, 90° and 155°, and for VariBAD its belief in the second.
fn search_plots(
    (method, family): (&str, &SemiCircle),
    keys: &[Key],
    traces: &[Trace],
    agent: &dyn Agent,
) -> anyhow::Result<Vec<Plot>> {
    let goals: Vec<_> = keys.iter().map(|&key| task_of(family, key)).collect();
    let shown = [25_f32, 90.0, 155.0].map(|degrees| {
        let off = |at: &usize| (goals[*at][1].atan2(goals[*at][0]).to_degrees() - degrees).abs();
        (0..goals.len()).min_by(|a, b| off(a).total_cmp(&off(b))).unwrap_or(0)
    });
    let mut plots =
        shown.map(|at| pictures::search(method, family, goals[at], &traces[at])).to_vec();
    if method == "varibad" {
        plots.extend(pictures::reward_maps(family, agent, goals[shown[1]], &traces[shown[1]])?);
    }
    Ok(plots)
}

fn arc_cells(setup: &Setup, family: &SemiCircle, keys: &[Key]) -> anyhow::Result<Vec<Cell>> {
    let mut cells = Vec::new();
    for &method in learners(setup, &["varibad", "rl2"]) {
        let recipes = recipes(setup, ["semi-circle", method], json!(family.settings()))?;
        let (family, keys) = (family.clone(), keys.to_vec());
        cells.push(Cell::new(method, [ARC], json!([recipes, keys.len()]), move |bench: &Bench| {
            learner(ARC, &recipes, bench, |agent, shown| {
                let traces = record(&family, agent, &keys)?;
                if let Some(measured) = shown {
                    keep_rewards(measured, &traces);
                    measured.plots = search_plots((method, &family), &keys, &traces, agent)?;
                }
                Ok(returns(&traces))
            })
        }));
    }
    for (method, search) in [
        ("thompson", Some(Search::Thompson)),
        ("thompson-resampling", Some(Search::ThompsonResampling)),
        ("sweep", Some(Search::Sweep)),
        ("known-goal", None),
    ] {
        let (family, keys) = (family.clone(), keys.to_vec());
        cells.push(Cell::new(method, [ARC], json!([family.settings(), keys.len()]), move |_| {
            let Some(agent) = search.map(|search| family.searching(search)) else {
                let traces = told(&family, &keys, |key| family.knowing(task_of(&family, key)))?;
                return Ok(untaught(ARC, &traces, returns(&traces)));
            };
            let traces = record(&family, &agent, &keys)?;
            let mut measured = untaught(ARC, &traces, returns(&traces));
            measured.plots = search_plots((method, &family), &keys, &traces, &agent)?;
            Ok(measured)
        }));
    }
    Ok(cells)
}

fn wind_cells(setup: &Setup, settings: WindSettings, keys: &[Key]) -> anyhow::Result<Vec<Cell>> {
    const DRAWN: usize = 6;
    let (family, mut cells) = (Wind::new(settings)?, Vec::new());
    for &method in learners(setup, &["varibad", "rl2", "ppo"]) {
        let recipes = recipes(setup, ["wind", method], json!(settings))?;
        let (family, keys) = (family.clone(), keys.to_vec());
        cells.push(Cell::new(
            method,
            [WIND],
            json!([recipes, keys.len()]),
            move |bench: &Bench| {
                learner(WIND, &recipes, bench, |agent, shown| {
                    let traces = record(&family, agent, &keys)?;
                    if let Some(measured) = shown {
                        keep_rewards(
                            measured.plot(pictures::drifts(method, &traces[..DRAWN])),
                            &traces,
                        );
                    }
                    Ok(returns(&traces))
                })
            },
        ));
    }
    for (method, knows) in [("assume-calm", false), ("known-wind", true)] {
        let (family, keys) = (family.clone(), keys.to_vec());
        cells.push(Cell::new(method, [WIND], json!([settings, keys.len()]), move |_| {
            let wind = |key| if knows { task_of(&family, key) } else { [0.0; 2] };
            let traces = told(&family, &keys, |key| family.knowing(wind(key)))?;
            let mut measured = untaught(WIND, &traces, returns(&traces));
            measured.plot(pictures::drifts(method, &traces[..DRAWN]));
            Ok(measured)
        }));
    }
    Ok(cells)
}

fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    vec![
        (
            "Return on the semi-circle, with its 95% interval: over tasks, and over training \
             seeds where there are several.",
            return_table(rows, ARC, 1),
        ),
        ("Return in the wind, likewise.", return_table(rows, WIND, 1)),
    ]
}
