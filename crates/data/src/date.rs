//! ISO 8601 dates as points in time.

use std::ops::RangeInclusive;

/// Days from 1970 to `2024-01`, `2024-01-31` or `2024-01-31T18:30:05.5+01:00`. A space may stand for
/// the `T`, and the seconds and the zone are optional.
pub(crate) fn days(cell: &str) -> Option<f64> {
    let (date, time) = cell.split_once(['T', ' ']).unwrap_or((cell, "00:00"));
    let (time, zone) = time.split_at(time.find(['Z', '+', '-']).unwrap_or(time.len()));
    let ahead = match zone {
        "" | "Z" => 0.0,
        _ if zone.starts_with('-') => -share_of_day(&zone[1..])?,
        _ => share_of_day(zone.strip_prefix('+')?)?,
    };
    Some(f64::from(whole_days(date)?) + share_of_day(time)? - ahead)
}

fn whole_days(date: &str) -> Option<i32> {
    let mut parts = date.splitn(3, '-');
    let year = field(parts.next()?, 4, 1000..=9999)?;
    let month = field(parts.next()?, 2, 1..=12)?;
    let first = first_of(year, month);
    let day = field(parts.next().unwrap_or("01"), 2, 1..=first_of(year, month + 1) - first)?;
    Some(first + day - 1 - first_of(1970, 1))
}

/// The number of a month's first day. Counting years from March puts the leap day last.
fn first_of(year: i32, month: i32) -> i32 {
    let months = 12 * year + month - 3;
    let (year, month) = (months / 12, months % 12);
    365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5
}

fn share_of_day(time: &str) -> Option<f64> {
    let mut parts = time.splitn(3, ':');
    let hours = field(parts.next()?, 2, 0..=24)?;
    let minutes = field(parts.next().unwrap_or("00"), 2, 0..=59)?;
    let seconds: f64 = parts.next().unwrap_or("0").parse().ok()?;
    let total = f64::from(3600 * hours + 60 * minutes) + seconds;
    (0.0..61.0).contains(&seconds).then_some(total / 86_400.0)
}

fn field(text: &str, digits: usize, range: RangeInclusive<i32>) -> Option<i32> {
    text.parse().ok().filter(|value| text.len() == digits && range.contains(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_days_as_the_calendar_does() {
        for (cell, expected) in [
            ("1970-01", 0.0),
            ("1900-03-01", -25_508.0),
            ("2000-02-29", 11_016.0),
            ("2024-12-31 18:00", 20_088.75),
            ("2024-12-31T18:00:00.000Z", 20_088.75),
            ("2025-01-01T00:00:00+06:00", 20_088.75),
            ("2024-12-31 12:00:00-06", 20_088.75),
        ] {
            assert_eq!(days(cell), Some(expected), "{cell}");
        }
        for cell in ["2024", "10-19", "1900-02-29", "2024-13", "2024-01-31 noon", "2024-01-31-7"] {
            assert_eq!(days(cell), None, "{cell}");
        }
    }
}
