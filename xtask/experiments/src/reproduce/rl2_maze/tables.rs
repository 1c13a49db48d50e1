//! The three published tables, and the second episode against the shortest path.

use priorwise_run::report::Table;

use super::{EPISODES, METHODS, SETTINGS};
use crate::reproduce::Row;

/// Duan et al. 2016, for small and then for large mazes.
const STEPS: [[f64; EPISODES]; 2] =
    [[52.4, 39.1, 42.6, 43.5, 43.9], [180.1, 151.8, 169.3, 162.3, 169.3]];
const SUCCESS: [[f64; EPISODES]; 2] =
    [[99.3, 99.6, 99.7, 99.4, 99.6], [97.1, 96.7, 95.8, 95.6, 96.1]];
const IMPROVED: [[f64; 1]; 2] = [[91.7], [71.4]];

/// How the tables name the [`SETTINGS`].
const MAZES: [&str; 3] = ["small, held out", "large", "small, known layouts"];

/// A line for each kind of maze and each method, and a column for each of `metrics`.
fn table<const N: usize>(
    rows: &[Row],
    metrics: [(String, String); N],
    published: [[f64; N]; 2],
) -> Table {
    let mut lines = Vec::new();
    for (at, (setting, mazes)) in SETTINGS.into_iter().zip(MAZES).enumerate() {
        for method in METHODS
            .into_iter()
            .filter(|method| Row::find(rows, setting, method, "return").is_some())
        {
            let entry = |(column, (metric, _)): (usize, &(String, String))| {
                let ours = Row::find(rows, setting, method, metric);
                let published = published.get(at).filter(|_| method == "rl2");
                ours.map_or("–".into(), |row| row.score.to_string())
                    + &published.map_or(String::new(), |line| format!(" ({:.1})", line[column]))
            };
            let names = [mazes, method].map(String::from).into_iter();
            lines.push(names.chain(metrics.iter().enumerate().map(entry)).collect());
        }
    }
    let names = ["mazes", "method"].map(String::from).into_iter();
    Table { header: names.chain(metrics.map(|(_, heading)| heading)).collect(), rows: lines }
}

fn against_shortest(rows: &[Row]) -> Table {
    let line = |(setting, mazes): (&str, &str)| {
        let [second, success] =
            ["all_steps_2", "success_1"].map(|metric| Row::find(rows, setting, "rl2", metric));
        let (second, success) = (second?, success?);
        let mut line = vec![mazes.into(), second.score.to_string()];
        for metric in ["corridor_steps", "fewest_steps"] {
            let shortest = Row::find(rows, setting, "shortest-path", metric)?.score.mean;
            line.push(format!("{:.2} × {shortest:.1}", second.score.mean / shortest));
        }
        line.extend([second.each_seed(1), success.each_seed(1)]);
        Some(line)
    };
    let header = [
        "mazes",
        "steps of episode 2",
        "along the corridors",
        "cutting corners",
        "steps by seed",
        "success of episode 1 by seed",
    ];
    let rows = SETTINGS.into_iter().zip(MAZES).filter_map(line).collect();
    Table { header: header.map(String::from).into(), rows }
}

pub fn tables(rows: &[Row]) -> Vec<(&'static str, Table)> {
    let by_episode = |metric: &str| {
        std::array::from_fn(|at| (format!("{metric}_{}", at + 1), format!("episode {}", at + 1)))
    };
    vec![
        (
            "Steps of the successful episodes, with 95% intervals. In parentheses, Duan et al. 2016.",
            table(rows, by_episode("steps"), STEPS),
        ),
        ("Successes, in per cent.", table(rows, by_episode("success"), SUCCESS)),
        (
            "Mazes in which episode 2 succeeds and is no longer than episode 1, in per cent.",
            table(rows, [("improved".into(), "improved".into())], IMPROVED),
        ),
        (
            "The second episode of `rl2` as a multiple of the shortest path. A failure counts as the time limit.",
            against_shortest(rows),
        ),
    ]
}
