//! Our figures beside the published ones.

use priorwise_run::report::{Chart, Plot, Table};

use super::{KNOWN_TASK, LEARNERS, OTHER_BASELINES, PUBLISHED_BASELINES, YARDSTICK, setting};
use crate::reproduce::{Row, cell::Finished};

/// Episodes; the mean returns over 1,000 tasks of the published baselines and then of RL² (Duan et
/// al. 2016, table 2); and SNAIL's normalised score (Mishra et al. 2018, table 4).
const PUBLISHED: [(usize, [f64; 8], f64); 5] = [
    (10, [100.1, 138.1, 144.1, 146.6, 150.2, 132.8, 134.8, 156.2], 0.766),
    (25, [250.2, 408.8, 425.2, 424.1, 427.8, 377.3, 368.8, 445.7], 0.862),
    (50, [499.7, 904.4, 930.7, 918.9, 917.8, 823.3, 769.3, 936.1], 0.908),
    (75, [749.9, 1417.1, 1449.2, 1427.6, 1422.6, 1293.9, 1172.9, 1428.8], 0.930),
    (100, [999.4, 1939.5, 1973.9, 1942.1, 1935.1, 1778.2, 1578.5, 1913.7], 0.941),
];

fn published(name: &str) -> Option<&'static (usize, [f64; 8], f64)> {
    PUBLISHED.iter().find(|(episodes, ..)| setting(*episodes) == name)
}

/// Our return, and the published one in parentheses.
fn entry(rows: &[Row], setting: &str, method: &str) -> String {
    let ours = Row::find(rows, setting, method, "return")
        .map_or("–".into(), |row| row.score.to_string());
    let column = PUBLISHED_BASELINES.iter().chain(&["rl2"]).position(|&name| name == method);
    match published(setting).zip(column) {
        Some(((_, means, _), column)) => format!("{ours} ({:.1})", means[column]),
        None => ours,
    }
}

/// The settings that have results, in their order.
fn settings(rows: &[Row]) -> Vec<&str> {
    let mut settings: Vec<&str> = rows.iter().map(|row| row.setting.as_str()).collect();
    settings.dedup();
    settings
}

fn table(rows: &[Row], columns: &[&str], entry: impl Fn(&str, &str) -> String) -> Table {
    let line = |setting: &str| {
        let entries = columns.iter().map(|column| entry(setting, column));
        [setting.to_owned()].into_iter().chain(entries).collect()
    };
    let header = ["setting"].iter().chain(columns).map(|&name| name.into()).collect();
    Table { header, rows: settings(rows).into_iter().map(line).collect() }
}

pub fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    const GAIN: &str = "gain of learned-index";
    const SNAIL: &str = "SNAIL's fraction";
    let returns = |setting: &str, method: &str| entry(rows, setting, method);
    let headline = |setting: &str, column: &str| {
        let extra = match column {
            GAIN => Row::find(rows, setting, "learned-index", "return_gain")
                .map(|row| row.score.to_string()),
            SNAIL => published(setting).map(|(.., fraction)| format!("({fraction:.3})")),
            method => return returns(setting, method),
        };
        extra.unwrap_or("–".into())
    };
    let seeds = |setting: &str, method: &str| {
        Row::find(rows, setting, method, "return").map_or("–".into(), |row| row.each_seed(1))
    };
    let mut tables = vec![
        (
            "Return per trial of n episodes, with its 95% interval. The gain is over `bonus-planner`, task \
             by task. In parentheses, Duan et al. 2016, and the normalised score of Mishra et al. 2018.",
            table(rows, &[LEARNERS[0], LEARNERS[1], YARDSTICK, GAIN, KNOWN_TASK, SNAIL], headline),
        ),
        (
            "The classical agents of the paper, each tuned for each setting on other tasks.",
            table(rows, &PUBLISHED_BASELINES, returns),
        ),
        ("Other classical agents, tuned alike.", table(rows, &OTHER_BASELINES, returns)),
    ];
    if rows.iter().any(|row| row.by_seed.len() > 1) {
        tables.push(("The return of each training seed.", table(rows, &LEARNERS, seeds)));
    }
    tables
}

pub fn plots(finished: &[Finished]) -> Vec<Plot> {
    let rows: Vec<Row> = finished.iter().flat_map(|cell| cell.rows.clone()).collect();
    let mean =
        |setting: &str, method: &str| Some(Row::find(&rows, setting, method, "return")?.score.mean);
    let regrets = |title: &str, methods: &[&str]| {
        let mut chart =
            Chart::new(title, "episodes in a trial", "return lost against the known task");
        for method in methods {
            let point = |setting: &str| {
                let episodes: f64 = setting.strip_prefix("n=")?.parse().ok()?;
                Some((episodes, mean(setting, KNOWN_TASK)? - mean(setting, method)?))
            };
            let points: Vec<_> = settings(&rows).into_iter().filter_map(point).collect();
            chart = match points.len() {
                0 => chart,
                1 => chart.points(method, points),
                _ => chart.line(method, points),
            };
        }
        chart.into()
    };
    let training = |setting: &str| {
        let mut chart = Chart::new(setting, "share of training", "return while training");
        for cell in
            finished.iter().filter(|cell| cell.rows.iter().any(|row| row.setting == setting))
        {
            if let Some(curve) = cell.curves.get("return") {
                chart = chart.line(&cell.method, curve.clone());
            }
        }
        if let Some(mean) = mean(setting, YARDSTICK) {
            chart = chart.reference(YARDSTICK, [(0.0, mean), (1.0, mean)]);
        }
        chart.into()
    };
    let overviews = [
        regrets("The learners and the others", &[&LEARNERS[..], &OTHER_BASELINES].concat()),
        regrets("The paper's classical agents", &PUBLISHED_BASELINES[1..]),
    ];
    overviews.into_iter().chain(settings(&rows).into_iter().map(training)).collect()
}
