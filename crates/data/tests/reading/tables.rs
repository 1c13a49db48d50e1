//! Tables in their many dialects.

use priorwise_data::{DataError, Table};

const CLEAN: &str = "id,dose,site\n007,2.5,Zürich\nNA,,Oslo\n7,-1e3,Oslo\n";

fn parse(text: impl AsRef<[u8]>) -> Result<Table, DataError> {
    Table::parse("t.csv", text.as_ref())
}

fn doses(text: impl AsRef<[u8]>) -> Result<Vec<f64>, DataError> {
    parse(text)?.column("dose")?.numbers()
}

#[test]
fn other_spellings_of_a_file_give_the_same_values() {
    let semicolons = CLEAN.replace(',', ";");
    let mut variants = [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,\n  \n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', " ,\u{a0}"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(",,", ",#N/A,").replace('-', "−"),
        CLEAN.replace("dose", "\"Dose\""),
        format!("Doses by site,,\n\n{CLEAN}"),
        format!("sep=;\n{semicolons}"),
        semicolons.replace('.', ","),
    ]
    .map(String::into_bytes)
    .to_vec();
    variants.push(format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect());
    for bytes in variants {
        let table = parse(&bytes).unwrap();
        let cells = |name| table.column(name).unwrap().cells().collect::<Vec<_>>();
        let shown = String::from_utf8_lossy(&bytes);
        assert_eq!(cells("id"), ["007", "NA", "7"], "{shown}");
        assert_eq!(cells("site"), ["Zürich", "Oslo", "Oslo"], "{shown}");
        assert_eq!(format!("{:?}", doses(&bytes).unwrap()), "[2.5, NaN, -1000.0]", "{shown}");
    }
}

#[test]
fn errors_name_the_cause_and_the_place() {
    let cases: [(&[u8], &str); 13] = [
        (b" \n", "t.csv: the file is empty"),
        (b"dose\n1\n", "no row names two columns"),
        (b"id,dose\nZ\xfcrich,1\n", "t.csv, row 2: the file is not UTF-8"),
        (b"id,dosis\na,1\n", "row 1: unknown column `dose`; did you mean `dosis`?"),
        (b"id,dose,dose\na,1,2\n", "row 1, column `dose`: two columns"),
        (b"id,dose\r\n\r\n\"a\r\nb\",1\r\nc,x\r\n", "row 5, column `dose`: `x` is not"),
        (b"id,dose\ra,1\rb,inf\r", "row 3, column `dose`: `inf` is not"),
        (b"id,dose\na,1,5\n", "row 2: found 3 cells where the header has 2"),
        (b"id,dose\na,1\nb\n", "row 3: found 1 cells"),
        (b"dose,id\n1,\"a\n2,b\n", "row 2: a quotation mark is never closed"),
        (b"id,dose\na,\"1,5\"\n", "`1,5` is not a number; write it like 1234.5"),
        (b"id;dose\na;1,234\n", "`1,234` is not a number"),
        (b"id;dose\na;1.234\nb;0,5\n", "`1.234` is not a number; this file has decimal commas"),
    ];
    for (bytes, expected) in cases {
        let message = doses(bytes).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_column_is_numeric_when_most_cells_look_like_numbers() {
    let is_numeric = |cells: [&str; 3]| {
        let rows = cells.map(|cell| format!("a\t{cell}\n")).concat();
        parse(format!("id\tx\n{rows}")).unwrap().column("x").unwrap().is_numeric()
    };
    assert!(is_numeric(["1", "oops", "3e-2"]));
    assert!(is_numeric(["$1,200.50", "$3", "NA"]));
    assert!(is_numeric(["5%", "1 000", "1.234.567,8"]));
    assert!(!is_numeric(["low", "high", "3"]));
    assert!(!is_numeric(["10-19", "2024-01-31", "31.01.2024"]));
}
