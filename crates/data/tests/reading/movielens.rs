//! One small set of ratings, in each layout of MovieLens.

use priorwise_data::movielens::{MovieLens, MovieLensError, Traits};

use crate::write;

type Files = Vec<(&'static str, String)>;

fn hundred_thousand() -> Files {
    let item = |start: &str, genres: &[usize]| {
        let flags = (0..19).map(|genre| if genres.contains(&genre) { "|1" } else { "|0" });
        format!("{start}||http://example.org{}\n", String::from_iter(flags))
    };
    let items = item("30|Léon, the \"Cleaner\": 2 (1994) (V)|01-Jan-1994", &[6, 8])
        + &item("4|unknown|", &[0])
        + &item("9|Metropolis (1926)|01-Jan-1926", &[8]);
    vec![
        ("u.data", "7\t30\t5\t881250949\n2\t4\t1\t12\n7\t4\t3\t13\n".into()),
        ("u.item", items),
        ("u.user", "2|23|M|writer|T8H1N\n5|30|M|none|1\n7|47|F|7|05201\n".into()),
    ]
}

fn million() -> Files {
    let films = "30::Léon, the \"Cleaner\": 2 (1994) (V)::Crime|Drama\n4::unknown::\n\
                 9::Metropolis (1926)::Drama\n";
    vec![
        ("ratings.dat", "7::30::5::881250949\n2::4::1::12\n7::4::3::13\n".into()),
        ("movies.dat", films.into()),
        ("users.dat", "2::M::23::writer::T8H1N\n7::F::47::7::05201\n".into()),
    ]
}

fn twenty_million() -> Files {
    let ratings = "userId,movieId,rating,timestamp\n7,30,5.0,881250949\n2,4,1.0,12\n7,4,3.0,13\n";
    let films = "movieId,title,genres\n30,\"Léon, the \"\"Cleaner\"\": 2 (1994) (V)\",Crime|Drama\n\
                 4,unknown,(no genres listed)\n9,Metropolis (1926),Drama\n";
    vec![("ratings.csv", ratings.into()), ("movies.csv", films.into())]
}

fn as_published(name: &str, text: &str) -> Vec<u8> {
    if name.ends_with(".csv") { text.into() } else { text.chars().map(|c| c as u8).collect() }
}

fn saved(files: &Files, save: impl Fn(&str, &str) -> Vec<u8>) -> Result<MovieLens, MovieLensError> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| write(folder.path(), name, save(name, text)));
    MovieLens::read(folder.path())
}

#[test]
fn the_three_layouts_give_the_same_films_and_ratings() {
    let mut set = saved(&hundred_thousand(), as_published).unwrap();
    let films: Vec<_> = set.films.iter().map(|f| (f.id, f.year, f.genres.join("+"))).collect();
    let [none, one, two] = ["", "Drama", "Crime+Drama"].map(String::from);
    assert_eq!(films, [(4, None, none), (9, Some(1926), one), (30, Some(1994), two)]);
    assert_eq!(set.films[2].title, "Léon, the \"Cleaner\": 2 (1994) (V)");
    assert_eq!(set.users[1].traits, Some(Traits { age: 47, female: true, occupation: "7".into() }));
    assert_eq!((set.users[1].id, set.users[1].ratings[1].time), (7, 881_250_949));

    let ratings = set.ratings();
    assert_eq!(Vec::from_iter(ratings.inputs().lengths()), [1, 2]);
    assert_eq!(ratings.inputs().values(), [0., -1., 0., 0., 1., 1., 2., 1., 1.]);
    assert_eq!(ratings.labels().values(), [-2.5, -0.5, 1.5]);
    let age = 68_f64.ln_1p() / 2.0;
    assert_eq!(set.film_features().values(), [0., 0., 0., 0., 1., age, 1., 1., -age]);

    assert_eq!(saved(&million(), as_published).unwrap(), set);
    set.users.iter_mut().for_each(|user| user.traits = None);
    assert_eq!(saved(&twenty_million(), as_published).unwrap(), set);
    assert_eq!(set.ratings().inputs().values(), [0., 0., 2.]);
}

#[test]
fn saving_the_files_again_changes_nothing() {
    let saves: [fn(&str, &str) -> Vec<u8>; 5] = [
        |_, text| format!("\u{feff}{text}").into(),
        |_, text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |name, text| as_published(name, &(text.replace('\n', "\r\n") + "\r\n \r\n")),
        |name, text| as_published(name, &text.replace('\n', "\r")),
        |name, text| as_published(name, text.trim_end()),
    ];
    for files in [hundred_thousand(), million(), twenty_million()] {
        let clean = saved(&files, as_published).unwrap();
        saves.iter().for_each(|save| assert_eq!(saved(&files, save).unwrap(), clean));
    }
    let mut sheet = twenty_million();
    sheet[0].1 = "My ratings;;;\n\"Rating\";movieId;;userId;timestamp\n\
                  3,0;4;;7;13\n;;;;\n1;4;seen;\"2\";12.0\n5;30;;7;881250949\n"
        .into();
    assert_eq!(
        saved(&sheet, as_published).unwrap(),
        saved(&twenty_million(), as_published).unwrap()
    );
}

#[test]
fn lines_are_counted_across_the_blocks_of_a_long_file() {
    // Lines of 17 bytes: 17 divides 2²⁰ + 1, so the first block ends inside a CRLF.
    let mut files = twenty_million();
    let line = |user| format!("{user},4,2.5,10\r\n");
    let lines: String = (100_000..170_000).map(line).collect();
    files[0].1 = format!("userId,movieId,rating,timestamp \r\n{lines}");
    assert_eq!(saved(&files, as_published).unwrap().users.len(), 70_000);
    files[0].1 += "1,4,good,10";
    let message = saved(&files, as_published).unwrap_err().to_string();
    assert!(message.contains("ratings.csv, row 70002, column `rating`"), "{message}");
}

#[test]
fn a_malformed_line_is_refused_by_file_line_and_field() {
    let (small, middle, large) = (&hundred_thousand(), &million(), &twenty_million());
    let endless = "1".repeat(3 << 20);
    let cases = [
        (small, 0, "2\t9\tfive\t1", "u.data, row 4, column `rating`: `five` is not a rating"),
        (small, 0, "2\t9\t6\t1", "row 4, column `rating`: `6`"),
        (small, 0, "2\t9\tNaN\t1", "row 4, column `rating`: `NaN`"),
        (small, 0, "2\t9\t3", "u.data, row 4: the field `timestamp` is missing"),
        (small, 0, "2\t9\t3\t1\t1", "row 4: there is a field after `timestamp`"),
        (small, 0, "3\t9\t3\t1", "column `userId`: `3` is not a listed user"),
        (small, 0, &endless, "u.data, row 4: the line is longer than"),
        (small, 1, "5|Up||||0|2|0|0|0|0|0|0|0|0|0|0|0|0|0|0|0|0|0", "row 4, column `Action`"),
        (small, 2, "8|F|30|none|1", "u.user, row 4, column `age`"),
        (middle, 0, "-2::9::3::1", "ratings.dat, row 4, column `userId`: `-2`"),
        (middle, 0, "2::8::3::1", "column `movieId`: `8` is not a listed film"),
        (middle, 1, "9::Again::Drama", "movies.dat, row 4, column `movieId`: `9` is not a new id"),
        (middle, 2, "8::X::30::1::1", "users.dat, row 3, column `gender`"),
        (large, 0, "7,30,2.0,1", "ratings.csv, row 5, column `movieId`: `30` is not new to this"),
        (large, 0, "2,9,2,5,1", "row 5: there is a field after `timestamp`"),
        (large, 0, "2,9,2.5,8.81E+08", "row 5, column `timestamp`"),
        (large, 1, "x,Up,Drama", "movies.csv, row 5, column `movieId`"),
    ];
    for (files, file, line, cause) in cases {
        let mut files = files.clone();
        files[file].1 += line;
        let message = saved(&files, as_published).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_missing_set_says_where_to_get_it_and_where_to_put_it() {
    let message = MovieLens::read("data/ml-100k".as_ref()).unwrap_err().to_string();
    assert!(["grouplens.org", "u.data", "data/ml-100k"].iter().all(|part| message.contains(part)));
    let mut files = million();
    files[0].1.clear();
    assert!(saved(&files, as_published).unwrap_err().to_string().contains("holds no ratings"));
    files.pop();
    assert!(saved(&files, as_published).unwrap_err().to_string().contains("users.dat is in"));
}

#[test]
#[ignore = "writes half a gigabyte, to time the reader"]
fn twenty_million_ratings() {
    use std::{
        fs::File,
        io::{BufWriter, Write},
        time::Instant,
    };

    const FILMS: usize = 27_000;
    const EACH: usize = 125;
    let folder = tempfile::tempdir().unwrap();
    let films = (1..=FILMS).map(|film| format!("{film},Film {film} (1999),Drama|Crime\n"));
    write(
        folder.path(),
        "movies.csv",
        format!("movieId,title,genres\n{}", String::from_iter(films)),
    );
    let mut file = BufWriter::new(File::create(folder.path().join("ratings.csv")).unwrap());
    writeln!(file, "userId,movieId,rating,timestamp").unwrap();
    for row in 0..20_000_000 {
        let (user, film) = (row / EACH + 1, row * 211 % FILMS + 1);
        writeln!(file, "{user},{film},{}.5,1112486027", row % 5).unwrap();
    }
    file.flush().unwrap();

    let start = Instant::now();
    let set = MovieLens::read(folder.path()).unwrap();
    println!("read in {:.1?}", start.elapsed());
    assert_eq!(set.ratings().inputs().rows(), 20_000_000);
}
