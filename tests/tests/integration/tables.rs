//! `priorwise fit` and `predict` on generated tables.

use std::fs;
use std::process::Output;

use tempfile::TempDir;

use crate::support::priorwise;

const NEW_SHOPS: &str =
    "shop,week,region,sales\n007,0,north,14\nNA,2,south,\n007,3,north,\n7,3,west,\n";

/// Sales that start at each shop's own level and gain 2 a week, with a little noise.
fn history() -> String {
    let mut text = String::from("shop,week,region,sales\n");
    for row in 0..120_u32 {
        let (shop, week) = (row / 6, row % 6);
        let sales = f64::from(5 + shop + 2 * week) + 0.2 * f64::from(row * row).sin();
        text += &format!("s{shop},{week},{},{sales}\n", ["north", "south"][shop as usize % 2]);
    }
    text
}

/// A scratch folder that holds `history.csv`, `new.csv` and `model`.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn fit_to(&self, out: &str, table: &str, options: &[&str]) -> Output {
        let (file, out) = (self.path("history.csv"), self.path(out));
        fs::write(&file, table).unwrap();
        let call = ["fit", &file, "--task", "shop", "--target", "sales", "--out", &out];
        priorwise(&[&call, options].concat())
    }

    fn fit(&self, table: &str, options: &[&str]) -> Output {
        self.fit_to("model", table, options)
    }

    fn predict(&self, table: &str) -> Output {
        fs::write(self.path("new.csv"), table).unwrap();
        priorwise(&["predict", &self.path("model"), &self.path("new.csv")])
    }

    fn model(&self) -> Vec<u8> {
        fs::read(self.path("model")).unwrap()
    }
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_refused(output: Output, status: i32, expected: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(message.contains(expected), "{message}");
    assert_eq!((output.status.code(), output.stdout.len()), (Some(status), 0), "{message}");
}

#[test]
fn predict_adapts_to_a_context_and_gives_the_prior_without_one() {
    let desk = Desk::new();
    let report = printed(desk.fit(&history(), &[]));
    assert!(
        report.contains("week (number)") && report.contains("region (text, 2 levels)"),
        "{report}"
    );
    let output = desk.predict(NEW_SHOPS);
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("not seen in training, such as `west`")
    );
    let text = printed(output);
    let rows: Vec<Vec<&str>> = text.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(rows[0].join(","), "shop,week,region,sales,mean,sd,median,q05,q95,n_context");
    let ids_and_contexts: Vec<_> = rows[1..].iter().map(|row| (row[0], row[9])).collect();
    assert_eq!(ids_and_contexts, [("NA", "0"), ("007", "1"), ("7", "0")]);

    let [prior, adapted] =
        [1, 2].map(|row| [4, 5].map(|column| rows[row][column].parse::<f64>().unwrap()));
    assert!((prior[0] - 19.0).abs() < 1.5 && (5.0..8.0).contains(&prior[1]), "{prior:?}");
    assert!((adapted[0] - 20.0).abs() < 0.3 && adapted[1] < 0.4, "{adapted:?}");
}

#[test]
fn threads_and_spreadsheet_spellings_change_nothing() {
    let desk = Desk::new();
    printed(desk.fit(&history(), &["--threads", "1"]));
    let (model, predictions) = (desk.model(), printed(desk.predict(NEW_SHOPS)));
    let respell = |text: &str| {
        format!("\u{feff}{}", text.replace(',', " ; ").replace('.', ",").replace('\n', "\r\n\r\n"))
    };
    printed(desk.fit(&respell(&history()), &["--threads", "5", "--force"]));
    assert!(desk.model() == model);
    assert_eq!(printed(desk.predict(&respell(NEW_SHOPS))), predictions);
}

#[test]
fn features_can_be_none_or_forced_to_be_categories() {
    let report = printed(Desk::new().fit(&history(), &["--features", ""]));
    assert!(report.contains("120 with a target") && !report.contains("feature"), "{report}");
    let coded = history().replace(",5,", ",5+,");
    let report = printed(Desk::new().fit(&coded, &["--categorical", "week"]));
    assert!(report.contains("week (text, 6 levels)"), "{report}");
}

#[test]
fn dates_are_read_as_time_and_a_bad_one_is_refused() {
    let desk = Desk::new();
    let dated = (0..6).fold(history(), |text, week| {
        text.replace(&format!(",{week},"), &format!(",2024-01-0{},", week + 1))
    });
    assert!(printed(desk.fit(&dated, &[])).contains("week (date)"));
    assert_refused(desk.predict(NEW_SHOPS), 1, "new.csv, row 2, column `week`: `0` is not a date");
}

#[test]
fn a_bad_table_is_refused_with_its_file_row_and_column() {
    let desk = Desk::new();
    let with_row = |row: &str| format!("{}{row}\n", history());
    for (table, expected) in [
        (String::new(), "history.csv: the file is empty"),
        ("shop,sales\n".into(), "history.csv: fitting needs at least 2 tasks"),
        (
            history().replace("sales", "sale"),
            "history.csv, row 1: unknown column `sales`; did you mean `sale`?",
        ),
        (
            with_row("s1,1,north,lots"),
            "history.csv, row 122, column `sales`: `lots` is not a number",
        ),
        (with_row("s1,l,north,3"), "history.csv, row 122, column `week`: `l` is not a number"),
        (with_row("s1,1,north,1e300"), "history.csv, row 122, column `sales`: the value is beyond"),
        (with_row("Total,,,2400"), "row 122, column `shop`: this looks like a row of totals"),
        (with_row(",1,north,3"), "history.csv, row 122, column `shop`: the cell is empty"),
    ] {
        assert_refused(desk.fit(&table, &[]), 1, expected);
    }
    assert_refused(
        desk.fit(&history(), &["--features", "week,sales"]),
        2,
        "`sales` is named twice",
    );
    assert_refused(desk.fit(&history(), &["--categorical", "shop"]), 2, "not among the features");
    assert!(!fs::exists(desk.path("model")).unwrap());

    printed(desk.fit(&history(), &[]));
    assert_refused(
        desk.predict("shop,region,sales\na,north,\n"),
        1,
        "new.csv, row 1: unknown column `week`",
    );
}

#[test]
fn fit_checks_its_destination_first_and_predict_checks_its_model() {
    let desk = Desk::new();
    fs::write(desk.path("model"), "precious").unwrap();
    assert_refused(desk.fit("", &[]), 1, "already exists; pass --force");
    assert_refused(desk.fit_to("missing/model", "", &[]), 1, "there is no folder");
    assert_refused(desk.fit_to("history.csv", &history(), &["--force"]), 2, "is the table itself");
    assert_eq!(desk.model(), b"precious");
    assert_refused(desk.predict(NEW_SHOPS), 1, "is not a priorwise table model");
}
